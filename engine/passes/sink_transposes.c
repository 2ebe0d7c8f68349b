/* Moves each transpose later, past every node that can work in the other order of axes, until it
 * meets its inverse. Since each convolution comes wrapped in a pair, this is what makes the whole
 * network channels-last; it removes a TensorFlow export's own transposes in the same sweep. */
#include "engine/passes/match.h"
#include "engine/passes/passes.h"

#include <string.h>

/* A value seen as tc_emit_transpose(source, order). */
typedef struct transposed {
    tc_value *source;
    int rank, order[TC_MAX_RANK];
} transposed;

static bool match_transposed(const tc_value *value, transposed *t) {
    if (!value || !tc_match_transpose(value->producer, t->order)) return false;
    t->source = value->producer->inputs[0];
    t->rank = value->tensor.shape.rank;
    return true;
}

static transposed then_transpose(tc_value *x, const int *order) {
    transposed before, after = {x, x->tensor.shape.rank};
    const bool merges = match_transposed(x, &before);
    if (merges) after.source = before.source;
    for (int k = 0; k < after.rank; k++)
        after.order[k] = merges ? before.order[order[k]] : order[k];
    return after;
}

static void invert(const transposed *t, int *inverse) {
    for (int k = 0; k < t->rank; k++) inverse[t->order[k]] = k;
}

static tc_shape with_rank(tc_shape shape, int rank) {
    const int missing = rank - shape.rank;
    memmove(shape.dims + missing, shape.dims, (size_t)shape.rank * sizeof *shape.dims);
    for (int axis = 0; axis < missing; axis++) shape.dims[axis] = 1;
    shape.rank = rank;
    return shape;
}

/* An operand of the node, in the order of axes that t's source has. */
static tc_value *untransposed(tc_builder *b, tc_value *x, const transposed *t) {
    if (!x || (x->tensor.shape.rank < t->rank && tc_count(&x->tensor) == 1)) return x;
    int inverse[TC_MAX_RANK] = {0};
    invert(t, inverse);
    x = tc_emit_reshape(b, x, with_rank(x->tensor.shape, t->rank));
    if (b->status != TERCEL_OK) return x;
    const transposed undone = then_transpose(x, inverse);
    return tc_emit_transpose(b, undone.source, undone.order);
}

/* Elements that must be moved to bring an operand into t's source order, less those that were moved
 * to bring it to the node and now need not be. */
static int64_t extra_moves(tc_value *x, const transposed *t) {
    if (!x || x->constant) return 0;
    int inverse[TC_MAX_RANK] = {0};
    invert(t, inverse);
    const int64_t count = tc_count(&x->tensor);
    const tc_shape shape = with_rank(x->tensor.shape, t->rank);
    transposed own;
    if (x->tensor.shape.rank < t->rank || !match_transposed(x, &own))
        return tc_is_free_transpose(&shape, inverse) ? 0 : count;
    const transposed undone = then_transpose(x, inverse);
    return tc_is_free_transpose(&undone.source->tensor.shape, undone.order) ? -count : 0;
}

/* Such a transpose completes a reordering whose first half a reshape has held up, as when heads are
 * joined. No inverse awaits it. */
static bool follows_held_transpose(const transposed *t) {
    const tc_node *reshape = tc_made_by(t->source, TC_PRIM_Reshape);
    transposed held;
    return reshape && match_transposed(reshape->inputs[0], &held);
}

/* The transpose of the largest operand that has one, if taking its order saves work. */
static bool choose_order(const tc_node *node, transposed *chosen) {
    const tc_tensor *output = &node->outputs[0]->tensor;
    int64_t largest = 0;
    for (size_t i = 0; i < node->input_count; i++) {
        transposed t;
        if (!match_transposed(node->inputs[i], &t) || t.rank != output->shape.rank ||
            tc_count(&t.source->tensor) <= largest)
            continue;
        largest = tc_count(&t.source->tensor);
        *chosen = t;
    }
    if (largest == 0 || (!tc_node_is(node, TC_ONNX_Concat) && 2 * largest < tc_count(output)))
        return false;
    int64_t moves = 0;
    for (size_t i = 0; i < node->input_count; i++) moves += extra_moves(node->inputs[i], chosen);
    return moves < 0 || (moves == 0 && !follows_held_transpose(chosen));
}

/* The node again with these parameters and its first `moved` inputs untransposed, then `t`. */
static tc_value *sink(tc_builder *b, const tc_node *node, const void *params, size_t moved,
                      const transposed *t) {
    tc_value **inputs =
                 tc_pool_copy(b->graph->pool, node->inputs, node->input_count, sizeof *inputs),
             *y;
    if (!inputs) return b->status = TERCEL_ERROR_MEMORY, NULL;
    for (size_t i = 0; i < moved; i++) inputs[i] = untransposed(b, inputs[i], t);
    tc_emit_outputs(b, node->op, params, inputs, node->input_count, &y, 1);
    return tc_emit_transpose(b, y, t->order);
}

static tc_value *sink_past_axis(tc_builder *b, const tc_node *node, size_t moved,
                                const transposed *t) {
    const int64_t axis = ((const tc_axis_params *)node->params)->axis;
    return sink(b, node, &(tc_axis_params){t->order[axis < 0 ? axis + t->rank : axis]}, moved, t);
}

static tc_value *sink_past_pad(tc_builder *b, const tc_node *node, const transposed *t) {
    const tc_pad_params *pad = node->params;
    tc_pad_params moved = {pad->mode};
    for (int k = 0; k < t->rank; k++) {
        moved.begin[t->order[k]] = pad->begin[k];
        moved.end[t->order[k]] = pad->end[k];
    }
    return sink(b, node, &moved, 1, t);
}

static tc_value *sink_past_reduce(tc_builder *b, const tc_node *node, const transposed *t) {
    const tc_reduce_params *reduce = node->params;
    const tc_shape *from = &t->source->tensor.shape;
    tc_reduce_params moved = {reduce->kind, t->rank, 0};
    for (int k = reduce->first; k < reduce->end; k++) {
        if (from->dims[t->order[k]] == 1) continue;
        moved.first = TC_MIN(moved.first, t->order[k]);
        moved.end = TC_MAX(moved.end, t->order[k] + 1);
    }
    const int64_t length =
        tc_shape_span(&node->inputs[0]->tensor.shape, reduce->first, reduce->end);
    if (length == 1 || tc_shape_span(from, moved.first, moved.end) != length) return NULL;
    return sink(b, node, &moved, 1, t);
}

/* Where each axis goes when sorted by `keys`; those of size 1 stay where they are. */
static void order_by_keys(const tc_shape *shape, const int64_t *keys, int *order) {
    int places[TC_MAX_RANK], count = 0;
    for (int k = 0; k < shape->rank; k++) {
        order[k] = k;
        if (shape->dims[k] != 1) places[count++] = k;
    }
    for (int i = 0; i < count; i++) {
        int before = 0;
        for (int j = 0; j < count; j++)
            before +=
                keys[places[j]] < keys[places[i]] || (keys[places[j]] == keys[places[i]] && j < i);
        order[places[i]] = places[before];
    }
}

/* A slice is taken in the source's order, and leaves the reordering for later. */
static tc_value *sink_past_copy(tc_builder *b, const tc_node *node, const transposed *t) {
    int order[TC_MAX_RANK] = {0};
    if (tc_match_transpose(node, order)) {
        const transposed both = then_transpose(node->inputs[0], order);
        return tc_emit_transpose(b, both.source, both.order);
    }
    const tc_copy_params both = tc_compose_copies(node->inputs[0]->producer->params, node->params);
    int64_t keys[TC_MAX_RANK] = {0};
    bool repeats = false, keeps_axes = both.shape.rank == t->rank;
    for (int k = 0; k < both.shape.rank; k++) {
        keys[k] = order[k] = both.source[k];
        repeats |= both.step[k] == 0 && both.shape.dims[k] > 1;
        keeps_axes &= both.step[k] != 0;
    }
    if (repeats) return TC_EMIT(b, TC_PRIM_Copy, &both, t->source);
    if (!keeps_axes) order_by_keys(&both.shape, keys, order);
    tc_copy_params slice = both;
    for (int k = 0; k < both.shape.rank; k++) {
        slice.shape.dims[order[k]] = both.shape.dims[k];
        slice.source[order[k]] = both.source[k];
        slice.step[order[k]] = both.step[k];
    }
    return tc_emit_transpose(b, TC_EMIT(b, TC_PRIM_Copy, &slice, t->source), order);
}

/* A reshape falls into groups of axes that it merges and splits. Keys each axis on both sides by
 * where its group starts in the source. */
static void key_groups(const tc_shape *from, const tc_shape *to, const int *order,
                       int64_t *from_keys, int64_t *to_keys) {
    for (int i = 0, k = 0; i < from->rank;) {
        if (from->dims[i] == 1) {
            i++;
            continue;
        }
        const int first_i = i, first_k = k;
        int64_t taken = 1, given = 1, key = TC_MAX_RANK;
        do {
            if (taken > given) {
                given *= to->dims[k++];
                continue;
            }
            if (from->dims[i] != 1) key = TC_MIN(key, order[i]);
            taken *= from->dims[i++];
        } while (taken != given);
        for (int j = first_i; j < i; j++) from_keys[j] = key;
        for (int j = first_k; j < k; j++) to_keys[j] = key;
    }
}

/* If a group's own axes are out of order, as in a channel shuffle, they need a copy first. That is
 * worth it only when the result is a channels-last image again. */
static tc_value *sink_past_reshape(tc_builder *b, const tc_node *node, const transposed *t) {
    const tc_shape *from = &node->inputs[0]->tensor.shape, *to = &node->outputs[0]->tensor.shape;
    int64_t from_keys[TC_MAX_RANK] = {0}, to_keys[TC_MAX_RANK] = {0};
    int grouped[TC_MAX_RANK] = {0}, order[TC_MAX_RANK] = {0}, inner[TC_MAX_RANK] = {0};
    key_groups(from, to, t->order, from_keys, to_keys);
    order_by_keys(from, from_keys, grouped);
    order_by_keys(to, to_keys, order);
    for (int k = 0; k < t->rank; k++) inner[grouped[k]] = t->order[k];
    tc_value *source = t->source;
    if (!tc_is_free_transpose(&source->tensor.shape, inner)) {
        if (to->rank != 4 || memcmp(order, (int[]){0, 3, 1, 2}, 4 * sizeof *order) != 0)
            return NULL;
        source = tc_emit_transpose(b, source, inner);
    }
    tc_shape shape = {to->rank};
    for (int k = 0; k < to->rank; k++) shape.dims[order[k]] = to->dims[k];
    return tc_emit_transpose(b, tc_emit_reshape(b, source, shape), order);
}

static tc_value *sink_past(tc_builder *b, const tc_node *node, const void *argument TC_UNUSED) {
    transposed t;
    if (node->op->traits & TC_OP_POINTWISE)
        return choose_order(node, &t) ? sink(b, node, node->params, node->input_count, &t) : NULL;
    if (tc_node_is(node, TC_ONNX_Concat))
        return choose_order(node, &t) ? sink_past_axis(b, node, node->input_count, &t) : NULL;
    if (!match_transposed(tc_node_input(node, 0), &t)) return NULL;
    if (tc_node_is(node, TC_PRIM_Copy)) return sink_past_copy(b, node, &t);
    if (tc_node_is(node, TC_PRIM_Reshape)) return sink_past_reshape(b, node, &t);
    if (tc_node_is(node, TC_PRIM_Pad)) return sink_past_pad(b, node, &t);
    if (tc_node_is(node, TC_PRIM_Reduce)) return sink_past_reduce(b, node, &t);
    if (TC_NODE_IS_ANY(node, TC_PRIM_Softmax, TC_PRIM_LogSoftmax) ||
        (tc_node_is(node, TC_ONNX_Gather) && node->inputs[1]->tensor.shape.rank == 1))
        return sink_past_axis(b, node, 1, &t);
    return NULL;
}

TC_PASS(tc_sink_transposes, graph, traits) {
    return tc_rewrite_nodes(graph, sink_past, NULL);
}
