/* The device reduces each operand to its largest magnitude, and the host looks at those numbers at
 * the end of the segment. */
#include "engine/passes/range_check.h"

#include "engine/graph/op.h"
#include "engine/graph/primitives/primitives.h"

typedef struct check_params {
    tc_name_set *misfits;
    const char *name;
} check_params;

static tc_status infer(const tc_call *call) {
    tc_set_output(call, 0, TERCEL_BOOL, (tc_shape){0});
    return TERCEL_OK;
}

/* A NaN may hide any other number, so it does not fit either. */
static tc_status run(const tc_call *call) {
    const check_params *check = call->params;
    bool fits = true;
    for (size_t i = 0; i < call->input_count; i++)
        fits &= tc_real_at(call->inputs[i], 0) <= TC_COMFORTABLE_HALF;
    *(bool *)call->outputs[0]->data = fits;
    return fits ? TERCEL_OK : tc_name_set_add(check->misfits, check->name);
}

static const tc_op check_op = {.name = "tercel.RangeCheck",
                               .domain = TC_DOMAIN_PRIM,
                               .traits = TC_OP_NO_FOLD | TC_OP_OBSERVES,
                               .inputs = {1, TC_MANY},
                               .outputs = {1, 1},
                               .params_size = sizeof(check_params),
                               .infer = infer,
                               .run = run};

bool tc_is_range_check(const tc_node *node) {
    return node->op == &check_op;
}

tc_status tc_begin_range_checks(tc_graph *graph, tc_name_set *misfits, tc_range_checks *checks) {
    *checks =
        (tc_range_checks){.graph = graph, .misfits = misfits, .old_values = graph->value_count};
    TC_NEW(checks->magnitudes, graph->pool, checks->old_values);
    for (size_t i = 0; i < graph->sink->input_count; i++)
        TC_PUSH(graph->pool, &checks->outputs, graph->sink->inputs[i]);
    return TERCEL_OK;
}

static tc_value *emit_magnitude(tc_builder *b, tc_value *x) {
    const tc_reduce_params largest = {.kind = TC_REDUCE_MAX, .first = 0, .end = 1};
    const tc_shape flat = TC_SHAPE(tc_count(&x->tensor));
    tc_value *magnitudes = tc_emit_opcode(b, TC_ABS, 0, 0, x, NULL);
    return TC_EMIT(b, TC_PRIM_Reduce, &largest, tc_emit_reshape(b, magnitudes, flat));
}

static tc_value *magnitude_of(const tc_range_checks *checks, tc_builder *b, tc_value *x) {
    if (x->id >= checks->old_values) return emit_magnitude(b, x);
    tc_value **known = &checks->magnitudes[x->id];
    if (!*known) *known = emit_magnitude(b, x);
    return *known;
}

tc_status tc_add_range_check(tc_range_checks *checks, tc_builder *b, tc_value **operands,
                             size_t count) {
    for (size_t i = 0; b->status == TERCEL_OK && i < count; i++)
        operands[i] = magnitude_of(checks, b, operands[i]);
    const check_params params = {.misfits = checks->misfits, .name = b->name};
    tc_value *fits;
    b->before = NULL;
    tc_emit_outputs(b, &check_op, &params, operands, count, &fits, 1);
    TC_TRY(b->status);
    TC_PUSH(checks->graph->pool, &checks->outputs, fits);
    return TERCEL_OK;
}

tc_status tc_end_range_checks(const tc_range_checks *checks) {
    return tc_node_set_inputs(checks->graph, checks->graph->sink, checks->outputs.items,
                              checks->outputs.count);
}
