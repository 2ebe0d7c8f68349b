/* What can be told at load rather than at the first run: wrong shapes, and nodes that must leave
 * the GPU. */
#include "engine/api/handles.h"

typedef enum certainty { UNKNOWN, GUESSED_BATCH, EXACT } certainty;

static certainty declared_input(const tc_stage_input *input, tc_tensor *tensor) {
    const tercel_port *port = input->value->declared;
    if (input->is_key || input->value->producer || !port->has_shape || port->optional ||
        !tc_type_is(port->type, TC_ELEMENTS))
        return UNKNOWN;
    *tensor = (tc_tensor){port->type, {(int)port->rank}};
    for (size_t i = 0; i < port->rank; i++) {
        if (port->shape[i] < 0 && i > 0) return UNKNOWN;
        tensor->shape.dims[i] = port->shape[i] < 0 ? 1 : port->shape[i];
    }
    return port->rank > 0 && port->shape[0] < 0 ? GUESSED_BATCH : EXACT;
}

static bool is_plugin(const tc_node *node) {
    return node && tc_is_plugin(node->op);
}

/* A plugin takes any batch. But if only some inputs have a free one, the rest may decide it. */
static bool may_blame_the_guess(tc_status status, const tc_node *culprit, bool all_are_guessed) {
    return status == TERCEL_ERROR_INVALID && !(all_are_guessed && is_plugin(culprit));
}

static tc_status rehearse_first_segment(const tercel_model *model) {
    if (model->schedule->stages.count == 0) return TERCEL_OK;
    const tc_stage *stage = model->schedule->stages.items[0];
    certainty least = stage->dynamic ? UNKNOWN : EXACT, most = UNKNOWN;
    tc_tensor *inputs;
    TC_NEW(inputs, model->pool, stage->inputs.count);
    for (size_t i = 0; i < stage->inputs.count; i++) {
        const certainty sure = declared_input(&stage->inputs.items[i], &inputs[i]);
        least = TC_MIN(least, sure);
        most = TC_MAX(most, sure);
    }
    if (least == UNKNOWN) return TERCEL_OK;
    tc_plan *plan = NULL;
    const tc_node *culprit;
    const tc_status status = tc_rehearse_plan(stage, inputs, &model->devices, &plan, &culprit);
    tc_free_plan(plan);
    return least != EXACT && may_blame_the_guess(status, culprit, most != EXACT) ? TERCEL_OK
                                                                                 : status;
}

/* Control flow only steers the device; any other dynamic node computes on the host. */
static tc_status report_dynamic_nodes(const tercel_model *model, const tc_schedule *schedule) {
    for (size_t i = 0; i < schedule->stages.count; i++) {
        const tc_stage *stage = schedule->stages.items[i];
        if (stage->dynamic && stage->subgraphs.count == 0)
            TC_TRY(tc_report_fallback(model->devices.main, stage->dynamic, model->pool));
        for (size_t s = 0; s < stage->subgraphs.count; s++)
            TC_TRY(report_dynamic_nodes(model, stage->subgraphs.items[s]));
    }
    return TERCEL_OK;
}

static tc_status check_declared_sizes(const tercel_model *model) {
    for (size_t i = 0; i < model->ports.input_count; i++) {
        const tercel_port *port = model->ports.inputs[i];
        tc_tensor smallest = {port->type};
        for (size_t axis = 0; axis < port->rank; axis++)
            TC_TRY_IN(
                tc_shape_append(&smallest.shape, port->shape[axis] < 0 ? 1 : port->shape[axis]),
                "input '%s'", port->name);
        TC_TRY_IN(tc_tensor_check(&smallest, model->settings->limits->tensor_bytes), "input '%s'",
                  port->name);
    }
    return TERCEL_OK;
}

tc_status tc_check_model(const tercel_model *model) {
    TC_TRY(check_declared_sizes(model));
    if (model->devices.on[TC_DEVICE]) TC_TRY(report_dynamic_nodes(model, model->schedule));
    return rehearse_first_segment(model);
}
