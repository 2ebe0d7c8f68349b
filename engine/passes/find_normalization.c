/* Recognises layer and RMS normalization where they are decomposed, as before opset 17. */
#include "engine/passes/match.h"
#include "engine/passes/passes.h"

/* What `value` is the mean of over the last axis, or NULL. */
static tc_value *mean_of(const tc_value *value) {
    const tc_node *node = tc_made_by(value, TC_PRIM_Reduce);
    if (!node) return NULL;
    const tc_reduce_params *reduce = node->params;
    const int rank = value->tensor.shape.rank;
    return reduce->kind == TC_REDUCE_MEAN && reduce->first == rank - 1 && reduce->end == rank
               ? node->inputs[0]
               : NULL;
}

/* d / sqrt(mean(d * d) + epsilon), where d may be x - mean(x). */
static tc_value *find_division(tc_builder *b, const tc_operation *division) {
    tc_operation root, square, difference;
    tc_value *variance, *d = division->a;
    tc_normalize_params params = {.squares_overflow = true};
    if (!(tc_match_opcode(division->b, TC_SQRT, &root) ||
          tc_match_opcode(division->b, TC_HALF_POWER, &root)) ||
        !tc_match_with_scalar(root.a, TC_ADD, &variance, &params.epsilon) ||
        !tc_match_opcode(mean_of(variance), TC_MULTIPLY, &square) || square.a != d || square.b != d)
        return NULL;
    params.uncentered =
        !tc_match_opcode(d, TC_SUBTRACT, &difference) || mean_of(difference.b) != difference.a;
    return TC_EMIT(b, TC_PRIM_Normalize, &params, params.uncentered ? d : difference.a);
}

/* A constant vector that follows becomes the scale, and then the bias. */
static tc_value *absorb_vector(tc_builder *b, tc_opcode code, const tc_value *x, tc_value *vector) {
    const tc_node *node = tc_made_by(x, TC_PRIM_Normalize);
    const int64_t length = tc_shape_last(&x->tensor.shape);
    if (!node || x->use_count > 1 || !tc_is_per_channel(vector, &x->tensor.shape) ||
        tc_count(&vector->tensor) != length || tc_node_input(node, 2) ||
        (code == TC_MULTIPLY && tc_node_input(node, 1)))
        return NULL;
    vector = tc_emit_reshape(b, vector, TC_SHAPE(length));
    return TC_EMIT(b, TC_PRIM_Normalize, node->params, node->inputs[0],
                   code == TC_MULTIPLY ? vector : tc_node_input(node, 1),
                   code == TC_ADD ? vector : NULL);
}

static tc_value *find(tc_builder *b, const tc_node *node, const void *argument TC_UNUSED) {
    tc_operation o;
    if (!tc_match_operation(node->outputs[0], &o)) return NULL;
    if (o.f.code == TC_DIVIDE) return find_division(b, &o);
    if (o.f.code != TC_MULTIPLY && o.f.code != TC_ADD) return NULL;
    return o.a->constant ? absorb_vector(b, o.f.code, o.b, o.a)
                         : absorb_vector(b, o.f.code, o.a, o.b);
}

TC_PASS(tc_find_normalization, graph, traits) {
    return tc_rewrite_nodes(graph, find, NULL);
}
