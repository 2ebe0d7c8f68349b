/* Behind control flow and shapes that depend on data, only a run tells types and ranks. */
#include "engine/passes/passes.h"
#include "tools/edit/inference.h"

static void free_model(void *model) {
    tercel_model_free(model);
}

static void free_context(void *context) {
    tercel_context_free(context);
}

/* A model with `values` as its outputs, of no declared type. */
static tc_status write_probe(tc_edit *edit, tc_value *const *values, size_t count,
                             tercel_string *bytes) {
    tc_document probe = edit->document;
    tc_graph original = *probe.graph;
    original.sink = &(tc_node){.inputs = (tc_value **)values, .input_count = count};
    TC_TRY(tc_graph_copy(&original, &probe.graph));
    TC_TRY(tc_remove_dead_nodes(probe.graph, NULL));
    return tc_write_memory(&edit->scratch, &probe, bytes);
}

static tc_status feed_zeros(tc_pool *pool, const tercel_port *port, tercel_context *context) {
    tc_tensor *zeros;
    TC_NEW(zeros, pool, 1);
    if (port->optional) return TERCEL_OK;
    if (!tc_stand_in(port, TC_SMALL_STAND_INS, zeros))
        return TC_UNSUPPORTED("input '%s' is not a tensor of known rank", port->name);
    TC_TRY_MEMORY(zeros->data = tc_pool_zeroed(pool, tc_bytes(zeros), 1));
    const tercel_tensor view = {TERCEL_INIT(tercel_tensor), .type = zeros->type, .rank = port->rank,
                                .shape = zeros->shape.dims, .data = zeros->data};
    return tercel_context_set_input(context, port->name, &view);
}

tc_status tc_observe(tc_edit *edit, tc_value *const *values, size_t count, tc_tensor *seen) {
    const tc_settings *settings = edit->document.graph->settings;
    tercel_limits limits = *settings->limits;
    limits.struct_size = sizeof limits;
    tercel_allocator allocator = *settings->allocator;
    allocator.struct_size = sizeof allocator;
    const tercel_options options = {
        TERCEL_INIT(tercel_options), .device = "cpu",         .threads = 1,
        .limits = &limits,           .allocator = &allocator, .registry = settings->registry,
        .cancel = settings->cancel};
    tercel_string bytes;
    tercel_model *model;
    tercel_context *context;
    TC_TRY(write_probe(edit, values, count, &bytes));
    TC_TRY(tercel_model_load_memory(bytes.data, bytes.size, &options, &model));
    TC_TRY(tc_pool_defer(&edit->scratch, free_model, model));
    TC_TRY(tercel_context_create(model, NULL, &context));
    TC_TRY(tc_pool_defer(&edit->scratch, free_context, context));
    for (size_t i = 0; i < tercel_model_input_count(model); i++)
        TC_TRY(feed_zeros(&edit->scratch, tercel_model_input(model, i), context));
    TC_TRY(tercel_context_run(context));
    for (size_t i = 0; i < count; i++) {
        const tercel_tensor *output = tercel_context_output(context, i);
        seen[i] = (tc_tensor){output->type};
        TC_TRY(tc_shape_from(output->shape, output->rank, &seen[i].shape));
    }
    return TERCEL_OK;
}
