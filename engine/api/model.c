/* Loading a model, and asking about it. */
#include "engine/api/handles.h"
#include "engine/base/meter.h"
#include "engine/graph/copy.h"
#include "engine/graph/patterns.h"
#include "engine/passes/passes.h"
#include "engine/plan/blueprint.h"
#include "engine/plan/load.h"
#include "plugins/nms/thresholds.h"
#include "tercel/devices.h"

#include <string.h>

static tc_status make_empty_document(const tercel_model *model, tc_document *document) {
    *document = (tc_document){.graph = tc_graph_create(model->pool, model->settings, TC_AS_WRITTEN),
                              .producer_name = "",
                              .producer_version = "",
                              .domain = "",
                              .doc_string = "",
                              .graph_doc_string = ""};
    return document->graph ? TERCEL_OK : TERCEL_ERROR_MEMORY;
}

static tc_status read_document(tercel_model *model, const tc_model_source *from) {
    tc_document *document = &model->document;
    if (!from->path && !from->bytes && !from->document) return make_empty_document(model, document);
    if (from->path)
        return tc_parse_file(model->pool, model->settings, from->path, TC_TO_RUN, document);
    if (!from->document)
        return tc_parse_memory(model->pool, model->settings, from->bytes, from->size, document);
    *document = *from->document;
    return tc_graph_copy_to(model->pool, model->settings, from->document->graph, &document->graph);
}

static bool has_free_sides(const tercel_port *port) {
    enum { PICTURE_RANK = 3 };
    size_t free_axes = 0;
    if (!port->has_shape || port->rank < PICTURE_RANK) return false;
    for (size_t axis = 1; axis < port->rank; axis++) free_axes += port->shape[axis] < 0;
    return free_axes >= 2;
}

/* Before any edit, since a detector's input is a table of frames whatever its network takes. */
static void note_free_sides(tercel_model *model) {
    const tc_graph *graph = model->document.graph;
    for (size_t i = 0; i < graph->inputs.count; i++)
        if (has_free_sides(graph->inputs.items[i]->declared))
            model->devices.on[TC_HOST]->traits.free_sides = true;
}

static tercel_model_info describe(const tc_document *document) {
    return (tercel_model_info){.producer_name = document->producer_name,
                               .domain = document->domain,
                               .description = document->doc_string,
                               .graph_name = document->graph->name,
                               .graph_description = document->graph_doc_string,
                               .version = document->model_version};
}

static tc_status read_and_optimize(tercel_model *model, const tc_model_source *from) {
    const tc_document *document = &model->document;
    TC_TRY(read_document(model, from));
    model->info = describe(document);
    TC_TRY(tc_feed_defaults(document));
    note_free_sides(model);
    if (from->edit) TC_TRY(from->edit(model, from->argument));
    TC_TRY(tc_list_ports(document->graph, &model->ports));
    if (model->settings->infer_outputs) TC_TRY(tc_infer_ports(document->graph, &model->ports));
    TC_TRY(tc_pin_nodes(document->graph));
    TC_TRY(tc_apply_threshold_options(document->graph));
    TC_TRY(from->bind ? from->bind(model, from->argument) : tc_bind_graph(document->graph));
    TC_TRY(tc_optimize_model(document->graph, &model->devices, &model->schedule));
    return tc_check_model(model);
}

static tc_status build(tc_pool *pool, const tc_settings *settings, const tc_model_source *from,
                       tercel_model **built) {
    tercel_model *model;
    TC_TRY(tc_keep_registry(pool, settings->registry));
    if (from->owner) TC_TRY(tc_root_keep(pool, from->owner->pool));
    TC_NEW(model, pool, 1);
    *model = (tercel_model){pool, settings};
    TC_NEW(model->contexts, pool, 1);
    TC_TRY(tc_lock_init(&model->contexts->lock));
    TC_TRY(tc_check_disabled(settings));
    TC_TRY(tc_open_devices(pool, settings, &model->devices));
    TC_TRY(tc_open_blueprints(pool, &model->devices));
    if (from->document)
        TC_TRY(read_and_optimize(model, from));
    else
        TC_TRY_IN(read_and_optimize(model, from), "%s", from->path ? from->path : "model");
    *built = model;
    return TERCEL_OK;
}

tc_status tc_create_model(const tc_model_source *from, const tercel_options *options,
                          tercel_model **model) {
    tc_pool *pool;
    const tc_settings *settings;
    TC_TRY(tc_public_status(tc_settings_open(options, tc_builtin_catalog(), &pool, &settings)));
    const tc_status status = build(pool, settings, from, model);
    if (status != TERCEL_OK) tc_pool_free(pool);
    return tc_public_status(status);
}

tercel_status tercel_model_load(const char *path, const tercel_options *options,
                                tercel_model **model) {
    TC_REQUIRE_POINTER(model);
    *model = NULL;
    TC_REQUIRE_POINTER(path);
    return tc_create_model(&(tc_model_source){.path = path}, options, model);
}

tercel_status tercel_model_load_memory(const void *bytes, size_t size,
                                       const tercel_options *options, tercel_model **model) {
    TC_REQUIRE_POINTER(model);
    *model = NULL;
    TC_REQUIRE_POINTER(bytes);
    return tc_create_model(&(tc_model_source){.bytes = bytes, .size = size}, options, model);
}

tercel_status tercel_model_from_graph(const tercel_graph *graph, const tercel_options *options,
                                      tercel_model **model) {
    TC_REQUIRE_POINTER(model);
    *model = NULL;
    TC_REQUIRE_POINTER(graph);
    return tc_create_model(&(tc_model_source){.document = &graph->document, .owner = graph},
                           options, model);
}

tercel_status tercel_model_create_empty(const tercel_options *options, tercel_model **model) {
    TC_REQUIRE_POINTER(model);
    *model = NULL;
    return tc_create_model(&(tc_model_source){0}, options, model);
}

void tercel_model_free(tercel_model *model) {
    if (model) tc_root_release(model->pool);
}

size_t tercel_model_input_count(const tercel_model *model) {
    return model ? model->ports.input_count : 0;
}

size_t tercel_model_output_count(const tercel_model *model) {
    return model ? model->ports.output_count : 0;
}

const tercel_port *tercel_model_input(const tercel_model *model, size_t index) {
    return index < tercel_model_input_count(model) ? model->ports.inputs[index] : NULL;
}

const tercel_port *tercel_model_output(const tercel_model *model, size_t index) {
    return index < tercel_model_output_count(model) ? model->ports.outputs[index] : NULL;
}

const tercel_model_info *tercel_model_describe(const tercel_model *model) {
    return model ? &model->info : NULL;
}

const char *tercel_model_metadata(const tercel_model *model, const char *key) {
    return model && key ? tc_find_metadata(&model->document, key) : NULL;
}

const char *tercel_model_metadata_key(const tercel_model *model, size_t index) {
    if (!model || index >= model->document.metadata.count) return NULL;
    return model->document.metadata.items[index].key;
}

const tercel_device_info *tercel_model_device(const tercel_model *model) {
    return model ? &model->devices.main->info : NULL;
}
