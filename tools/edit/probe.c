/* A model that shares the weights of the graph that is being edited. */
#include "tools/edit/probe.h"

#include "engine/api/handles.h"
#include "engine/passes/passes.h"
#include "tools/edit/inference.h"

static void free_model(void *model) {
    tercel_model_free(model);
}

static void free_context(void *context) {
    tercel_context_free(context);
}

static tc_status cut_at(tc_pool *pool, const tc_graph *graph, tc_value *const *values, size_t count,
                        tc_graph **cut) {
    tc_graph whole = *graph;
    whole.sink = &(tc_node){.inputs = (tc_value **)values, .input_count = count};
    TC_TRY(tc_graph_copy_to(pool, graph->settings, &whole, cut));
    for (size_t i = 0; i < count; i++) {
        tc_value *output = (*cut)->sink->inputs[i];
        if (!output->producer && output->declared) continue;
        tercel_port *port;
        TC_NEW(port, pool, 1);
        *port = (tercel_port){.name = output->name, .producer = "", .producer_name = ""};
        output->declared = port;
    }
    return tc_remove_dead_nodes(*cut, NULL);
}

tc_status tc_open_probe(tc_pool *pool, const tc_edit *edit, const tc_graph *graph,
                        tc_value *const *values, size_t count, tc_probe *probe) {
    const tc_settings *settings = graph->settings;
    tercel_limits limits = *settings->limits;
    limits.struct_size = sizeof limits;
    tercel_allocator allocator = *settings->allocator;
    allocator.struct_size = sizeof allocator;
    const tercel_options options = {
        TERCEL_INIT(tercel_options),    .device = "cpu",           .threads = 1,
        .disable = "winograd",          .limits = &limits,         .allocator = &allocator,
        .registry = settings->registry, .cancel = settings->cancel};
    tc_document document = edit->document;
    tercel_model *model;
    TC_TRY(cut_at(pool, graph, values, count, &document.graph));
    TC_TRY(tc_create_model(&(tc_model_source){.document = &document}, &options, &model));
    TC_TRY(tc_pool_defer(pool, free_model, model));
    probe->model = model;
    TC_TRY(tercel_context_create(model, NULL, &probe->context));
    return tc_pool_defer(pool, free_context, probe->context);
}

static tc_status keep_result(const tercel_tensor *output, tc_pool *pool, tc_tensor *result) {
    *result = (tc_tensor){output->type};
    TC_TRY(tc_shape_from(output->shape, output->rank, &result->shape));
    if (tc_type_is(output->type, TC_SCALARS))
        TC_TRY_MEMORY(result->data = tc_pool_copy(pool, output->data, tc_bytes(result), 1));
    return TERCEL_OK;
}

tc_status tc_run_probe(const tc_probe *probe, const tc_tensor *inputs, tc_pool *pool,
                       tc_tensor **results) {
    for (size_t i = 0; i < tercel_model_input_count(probe->model); i++) {
        const tc_tensor *input = &inputs[i];
        const tercel_tensor view = {TERCEL_INIT(tercel_tensor), .type = input->type,
                                    .rank = (size_t)input->shape.rank, .shape = input->shape.dims,
                                    .data = input->data};
        const char *name = tercel_model_input(probe->model, i)->name;
        if (input->type) TC_TRY(tercel_context_set_input(probe->context, name, &view));
    }
    TC_TRY(tercel_context_run(probe->context));
    TC_NEW(*results, pool, tercel_model_output_count(probe->model));
    for (size_t i = 0; i < tercel_model_output_count(probe->model); i++)
        TC_TRY(keep_result(tercel_context_output(probe->context, i), pool, &(*results)[i]));
    return TERCEL_OK;
}

tc_status tc_make_blank_inputs(tc_pool *pool, const tc_graph *graph, bool large, int64_t batch,
                               tc_tensor **inputs) {
    TC_NEW(*inputs, pool, graph->inputs.count);
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const tercel_port *port = graph->inputs.items[i]->declared;
        tc_tensor *input = &(*inputs)[i];
        if (port->optional) continue;
        if (!tc_stand_in(port, large ? TC_LARGE_STAND_INS : TC_SMALL_STAND_INS, input))
            return TC_UNSUPPORTED("input '%s' is not a tensor of known rank", port->name);
        if (batch && port->rank > 0 && port->shape[0] < 0) input->shape.dims[0] = batch;
        TC_TRY(tc_tensor_check(input, graph->settings->limits->tensor_bytes));
        TC_TRY_MEMORY(input->data = tc_pool_zeroed(pool, tc_bytes(input), 1));
    }
    return TERCEL_OK;
}
