/* An ONNX file as written. */
#include "engine/api/handles.h"
#include "engine/base/meter.h"
#include "engine/graph/census.h"

static tc_status read_file(tc_pool *pool, const tc_settings *settings, const char *path,
                           tercel_graph **loaded) {
    tercel_graph *graph;
    TC_TRY(tc_keep_registry(pool, settings->registry));
    TC_NEW(graph, pool, 1);
    graph->pool = pool;
    TC_TRY_IN(tc_parse_file(pool, settings, path, TC_TO_EDIT, &graph->document), "%s", path);
    *loaded = graph;
    return TERCEL_OK;
}

tercel_status tercel_graph_load(const char *path, const tercel_options *options,
                                tercel_graph **graph) {
    TC_REQUIRE_POINTER(graph);
    *graph = NULL;
    TC_REQUIRE_POINTER(path);
    tc_pool *pool;
    const tc_settings *settings;
    TC_TRY(tc_public_status(tc_settings_open(options, tc_builtin_catalog(), &pool, &settings)));
    const tc_status status = read_file(pool, settings, path, graph);
    if (status != TERCEL_OK) tc_pool_free(pool);
    return tc_public_status(status);
}

void tercel_graph_free(tercel_graph *graph) {
    if (graph) tc_root_release(graph->pool);
}

const char *tercel_graph_metadata(const tercel_graph *graph, const char *key) {
    return graph && key ? tc_find_metadata(&graph->document, key) : NULL;
}

static tc_status describe(tercel_graph *graph, const tercel_graph_info **info) {
    const tc_document *document = &graph->document;
    tc_ports ports;
    tc_census census;
    tercel_graph_info *made;
    TC_TRY(tc_list_ports(document->graph, &ports));
    TC_TRY(tc_take_census(document->graph, graph->pool, &census));
    const char *producer =
        tc_pool_format(graph->pool, "%s%s%s", document->producer_name,
                       *document->producer_version ? " " : "", document->producer_version);
    TC_TRY_MEMORY(producer);
    TC_NEW(made, graph->pool, 1);
    *made = (tercel_graph_info){.producer = producer,
                                .ir_version = document->ir_version,
                                .opset = tc_opset_version(document, ""),
                                .node_count = census.node_count,
                                .weight_bytes = census.weight_bytes,
                                .input_count = ports.input_count,
                                .output_count = ports.output_count,
                                .operator_count = census.operators.count,
                                .inputs = ports.inputs,
                                .outputs = ports.outputs,
                                .operators =
                                    (const tercel_operator_use *const *)census.operators.items};
    *info = made;
    return TERCEL_OK;
}

tercel_status tercel_graph_describe(tercel_graph *graph, const tercel_graph_info **info) {
    TC_REQUIRE_POINTER(graph);
    TC_REQUIRE_POINTER(info);
    return tc_public_status(describe(graph, info));
}
