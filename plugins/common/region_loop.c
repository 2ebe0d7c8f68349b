/* Matching a Loop as a whole, and replacing it. */
#include "plugins/common/region_loop.h"

#include "engine/ops/control/loop.h"
#include "engine/passes/match.h"
#include "plugins/common/origin.h"

static const tc_graph *body_of(const tc_node *loop) {
    return ((const tc_loop_params *)loop->params)->graph;
}

static bool never_stops_early(const tc_node *loop) {
    const tc_graph *body = body_of(loop);
    const tc_value *start = tc_node_input(loop, TC_LOOP_CONDITION);
    const tc_value *going = tc_origin(loop, body->sink->inputs[0]);
    return (!start || TC_CONSTANT_IS(start, 1)) &&
           (TC_CONSTANT_IS(going, 1) || going == body->inputs.items[TC_LOOP_CONDITION]);
}

bool tc_matches_loop(tc_matcher *m, const tc_node *node, const char *trips,
                     const tc_carried_pattern *carried, size_t count) {
    if (!tc_node_is(node, TC_ONNX_Loop) || node->output_count != count ||
        ((const tc_loop_params *)node->params)->carried_count != count)
        return false;
    const tc_graph *body = body_of(node);
    m->loop = node;
    bool matches = never_stops_early(node) && tc_counter_shape(body, 0).rank == 0 &&
                   tc_matches(m, body->inputs.items[0], "trip") &&
                   tc_matches(m, node->inputs[TC_LOOP_TRIP_COUNT], trips);
    for (size_t i = 0; matches && i < count; i++)
        matches = tc_matches(m, node->inputs[TC_LOOP_FIRST_CARRIED + i], carried[i].first) &&
                  tc_matches(m, body->inputs.items[TC_LOOP_FIRST_CARRIED + i], carried[i].given) &&
                  tc_matches(m, body->sink->inputs[1 + i], carried[i].next);
    return matches;
}

static bool belongs_to(const tc_graph *graph, const tc_value *value) {
    for (size_t i = 0; i < graph->inputs.count; i++)
        if (graph->inputs.items[i] == value) return true;
    TC_FOR_NODES (node, graph)
        if (node == value->producer) return true;
    return false;
}

bool tc_is_invariant(const tc_matcher *m, const char *variable, tercel_type type) {
    const tc_value *value = tc_bound(m, variable);
    return !belongs_to(body_of(m->loop), value) && tc_known_type(NULL, value) == type;
}

tc_value *tc_hoist(tc_builder *b, tc_value *value) {
    if (!value->constant) return value;
    return tc_emit_constant(b, value->tensor.type, value->tensor.shape, value->tensor.data);
}

tc_status tc_replace_loop(tc_builder *b, tc_node *loop, tc_value *const *values) {
    TC_TRY(b->status);
    for (size_t i = 1; i < loop->output_count; i++) {
        values[i]->name = loop->outputs[i]->name;
        values[i]->declared = loop->outputs[i]->declared;
        tc_value_replace(loop->outputs[i], values[i]);
    }
    return tc_replace_unshaped_node(b, loop, values[0]);
}
