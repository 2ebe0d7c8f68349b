/* The tap, and putting taps into a graph. */
#include "engine/api/handles.h"
#include "engine/graph/op.h"
#include "engine/passes/passes.h"
#include "tools/accuracy/watch.h"

typedef struct tap_params {
    const tc_watch *watch;
    const tercel_origin *origin;
} tap_params;

/* Its output is only there to keep it from being dropped as dead. */
static tc_status infer_tap(const tc_call *call) {
    tc_set_output(call, 0, TERCEL_BOOL, (tc_shape){0});
    return TERCEL_OK;
}

static tc_status run_tap(const tc_call *call) {
    const tap_params *tap = call->params;
    tercel_tensor view;
    *(bool *)call->outputs[0]->data = true;
    TC_TRY(tc_export_tensor(call->scratch, call->inputs[0], &view));
    *tc_message_buffer() = '\0';
    const tc_status status = tap->watch->show(tap->watch->user, tap->origin, &view);
    /* A callback that failed in a call of ours has left the better message. */
    if (status != TERCEL_OK && !*tc_message_buffer()) tc_message_set("the callback ended the run");
    return status;
}

static const tc_op tap_op = {.name = "tercel.Tap",
                             .domain = TC_DOMAIN_PRIM,
                             .traits = TC_OP_NO_FOLD | TC_OP_OBSERVES,
                             .inputs = {1, 1},
                             .outputs = {1, 1},
                             .params_size = sizeof(tap_params),
                             .infer = infer_tap,
                             .run = run_tap};

static tc_status add_tap(tc_graph *graph, const tc_watch *watch, size_t index, size_t output) {
    const tc_watched *watched = &watch->tensors.items[index];
    const tc_node *producer = watched->value->producer;
    tc_node *node = tc_node_create(graph, &watched->value, 1, 1);
    TC_TRY_MEMORY(node);
    node->name = watched->origin.name;
    node->op_type = "watched";
    node->op = &tap_op;
    const tap_params params = {watch, &watched->origin};
    TC_TRY_MEMORY(node->params = tc_pool_copy(graph->pool, &params, 1, sizeof params));
    tc_node_insert(graph, node, producer ? producer->next : graph->first);
    tc_node_set_input(graph->sink, output, node->outputs[0]);
    return TERCEL_OK;
}

tc_status tc_bind_with_taps(tc_graph *graph, const tc_watch *watch) {
    /* The values stand in for their taps meanwhile, since binding drops what no output needs. */
    const size_t own = graph->sink->input_count, count = watch->tensors.count;
    tc_value **outputs;
    TC_NEW(outputs, graph->pool, own + count);
    for (size_t i = 0; i < own + count; i++)
        outputs[i] = i < own ? graph->sink->inputs[i] : watch->tensors.items[i - own].value;
    TC_TRY(tc_node_set_inputs(graph, graph->sink, outputs, own + count));
    TC_TRY(tc_bind_graph(graph));
    /* Backwards, since each goes in front of those that share its place. */
    for (size_t i = count; i-- > 0;) TC_TRY(add_tap(graph, watch, i, own + i));
    return TERCEL_OK;
}
