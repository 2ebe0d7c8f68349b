/* Lets tensors stay levels while they are only moved, joined or pooled by their maximum. */
#include "engine/passes/integer/integer.h"

/* Whether the node only picks from its first input. */
static bool picks_from_one(const tc_node *node) {
    if (tc_node_is(node, TC_PRIM_Pool))
        return ((const tc_pooling_params *)node->params)->kind == TC_POOLING_MAX;
    return TC_NODE_IS_ANY(node, TC_PRIM_Reshape, TC_PRIM_Copy, TC_ONNX_Gather);
}

static tc_value *emit_like(tc_builder *b, const tc_node *node, tc_value *const *inputs,
                           size_t count) {
    tc_value *y;
    const char *name = b->name;
    b->name = node->name;
    tc_emit_outputs(b, node->op, node->params, inputs, count, &y, 1);
    b->name = name;
    return y;
}

static tc_value *pick_like(tc_builder *b, const tc_node *node, tc_value *x) {
    return emit_like(b, node, TC_VALUES(x, tc_node_input(node, 1)));
}

static tc_value **new_inputs(tc_builder *b, const tc_node *node) {
    tc_value **inputs = tc_pool_zeroed(b->graph->pool, node->input_count, sizeof *inputs);
    if (!inputs) b->status = TERCEL_ERROR_MEMORY;
    return inputs;
}

static tc_value *concatenate(tc_builder *b, const tc_node *node, tc_levels levels) {
    tc_value **parts = new_inputs(b, node);
    for (size_t i = 0; parts && i < node->input_count; i++) {
        tc_dequantized part;
        if (!tc_match_dequantized(node->inputs[i], &part) || !tc_same_levels(part.levels, levels))
            return NULL;
        parts[i] = part.source;
    }
    return parts ? emit_like(b, node, parts, node->input_count) : NULL;
}

static tc_value *pad(tc_builder *b, const tc_node *node, const tc_dequantized *x) {
    const tc_value *fill = tc_node_input(node, 1);
    if (fill && !tc_is_all_zeros(fill)) return NULL;
    return emit_like(b, node,
                     TC_VALUES(x->source, tc_emit_scalar(b, x->levels.type, x->levels.zero)));
}

/* `sources` is TC_PRIM_Resize's table for this axis. */
static tc_value *gather_nearest(tc_builder *b, tc_value *x, int axis, tc_value *sources) {
    const tc_shape list = TC_SHAPE(sources->tensor.shape.dims[0]);
    return TC_EMIT(b, TC_ONNX_Gather, &(tc_axis_params){axis}, x,
                   tc_emit_reshape(b, tc_emit_slice(b, sources, 1, 0, 1), list));
}

static tc_value *move(tc_builder *b, const tc_node *node, const tc_dequantized *x) {
    if (picks_from_one(node)) return pick_like(b, node, x->source);
    if (tc_node_is(node, TC_ONNX_Concat)) return concatenate(b, node, x->levels);
    if (tc_node_is(node, TC_PRIM_Pad)) return pad(b, node, x);
    if (!tc_node_is(node, TC_PRIM_Resize) || !((const tc_resize_params *)node->params)->nearest)
        return NULL;
    return gather_nearest(b, gather_nearest(b, x->source, 2, node->inputs[TC_IN_COLUMNS]), 1,
                          node->inputs[TC_IN_ROWS]);
}

/* MaxPool of bytes expands to a cast, a pool, and the cast back that `node` is. */
static tc_value *pool_bytes(tc_builder *b, const tc_node *node) {
    const tercel_type type = node->outputs[0]->tensor.type;
    const tc_node *pool = tc_made_by(node->inputs[0], TC_PRIM_Pool);
    const tc_node *cast = pool ? tc_made_by(pool->inputs[0], TC_PRIM_Elementwise) : NULL;
    const tc_program *program = cast ? cast->params : NULL;
    if (!program || !tc_is_level_type(type) || !picks_from_one(pool) || program->length != 1 ||
        program->code[0].code != TC_COPY || cast->inputs[0]->tensor.type != type)
        return NULL;
    return pick_like(b, pool, cast->inputs[0]);
}

tc_value *tc_move_levels(tc_builder *b, const tc_node *node) {
    if (tc_node_is(node, TC_ONNX_Cast)) return pool_bytes(b, node);
    tc_dequantized x;
    tc_value *moved = tc_match_dequantized(tc_node_input(node, 0), &x) ? move(b, node, &x) : NULL;
    return moved ? TC_EMIT(b, TC_PRIM_Dequantize, &x.levels, moved) : NULL;
}

/* Whether the value is, or is moved from, something that can give levels for nothing. */
static bool comes_from_levels(const tc_value *x, int depth) {
    const tc_node *node = x->producer;
    if (TC_NODE_IS_ANY(node, TC_PRIM_Dequantize, TC_PRIM_IntegerConv)) return true;
    if (depth == 0 || x->use_count != 1 ||
        !(picks_from_one(node) || tc_node_is(node, TC_ONNX_Concat)))
        return false;
    for (size_t i = 0; i < node->input_count; i++)
        if (comes_from_levels(node->inputs[i], depth - 1)) return true;
    return false;
}

static tc_value *quantize_constant(tc_builder *b, tc_value *x, tc_levels levels) {
    return tc_emit_quantize(b, x, tc_emit_scalar(b, TERCEL_FLOAT32, levels.scale),
                            tc_emit_scalar(b, levels.type, levels.zero), 0, levels.type);
}

static tc_value *quantize(tc_builder *b, tc_value *x, tc_levels levels, int depth) {
    const tc_node *node = x->producer;
    tc_dequantized d;
    if (tc_match_dequantized(x, &d) && tc_same_levels(d.levels, levels)) return d.source;
    if (x->constant) return quantize_constant(b, x, levels);
    tc_value *fused = tc_absorb_table(b, x, levels);
    if (!fused) fused = tc_absorb_quantize(b, x, levels);
    if (fused) return fused;
    if (!(picks_from_one(node) || tc_node_is(node, TC_ONNX_Concat)) || !comes_from_levels(x, depth))
        return TC_EMIT(b, TC_PRIM_Quantize, &levels, x);
    if (picks_from_one(node))
        return pick_like(b, node, quantize(b, node->inputs[0], levels, depth - 1));
    tc_value **parts = new_inputs(b, node);
    for (size_t i = 0; parts && i < node->input_count; i++)
        parts[i] = quantize(b, node->inputs[i], levels, depth - 1);
    return emit_like(b, node, parts, node->input_count);
}

tc_value *tc_quantize_early(tc_builder *b, tc_value *x, tc_levels levels) {
    enum { MOST_MOVES = 8 };
    return quantize(b, x, levels, MOST_MOVES);
}
