/* What the passes over quantized networks share.
 *
 * `keep-integer-weights` and `keep-integers` hide quantization from folding and from expansion, so
 * that the usual passes see a float network with conversions in it. Once those have chosen the
 * layout and fused the epilogues, `integer-layers` takes the conversions into the layers. */
#pragma once

#include "engine/graph/primitives/integer.h"
#include "engine/ops/quantized/linear.h"
#include "engine/passes/match.h"
#include "engine/passes/passes.h"

/* A float value that a TC_PRIM_Dequantize makes. */
typedef struct tc_dequantized {
    tc_value *source;
    tc_levels levels;
} tc_dequantized;

static inline bool tc_match_dequantized(const tc_value *value, tc_dequantized *d) {
    const tc_node *node = tc_made_by(value, TC_PRIM_Dequantize);
    if (node) *d = (tc_dequantized){node->inputs[0], *(const tc_levels *)node->params};
    return node != NULL;
}

static inline bool tc_same_levels(tc_levels a, tc_levels b) {
    return a.type == b.type && a.zero == b.zero && a.scale == b.scale;
}

/* The same numbers, as levels of the other type or of the same. */
static inline tc_levels tc_levels_as(tc_levels levels, tercel_type type) {
    const int32_t shift = tc_least_level(type) - tc_least_level(levels.type);
    return (tc_levels){.type = type,
                       .zero = levels.zero + shift,
                       .scale = levels.scale,
                       .nan = levels.nan + shift};
}

static const tc_levels tc_as_floats = {.type = TERCEL_FLOAT32, .scale = 1};

/* Small enough to be divided by any scale and multiplied by any sum. */
static inline bool tc_is_moderate_factor(float factor) {
    return fabsf(factor) < 0x1p40F;
}

static inline const tc_value *tc_before_reshape(const tc_value *value) {
    return tc_made_by(value, TC_PRIM_Reshape) ? value->producer->inputs[0] : value;
}

/* Kernels copy an image into its padding, so that must not dwarf it. */
static inline bool tc_has_modest_padding(const tc_window2d *window, const tc_shape *image) {
    enum { ANY_IMAGE = 64 };
    for (int axis = 0; axis < 2; axis++)
        if (tc_window_reach(window, axis) > 2 * image->dims[axis + 1] + ANY_IMAGE) return false;
    return true;
}

/* Whether the node is this operator, in ONNX's domain or in ONNX Runtime's. */
#define TC_IS_LINEAR(node, type) TC_NODE_IS_ANY((node), TC_ONNX_##type, TC_MS_##type)

/* ---- weights.c ---- */

/* Constant levels less their zero point, which is NULL, one level, or a vector along `axis`, as
 * int8 or, where the device takes that, int16. NULL if the operands are not such, if a difference
 * does not fit, or if a sum could overflow. */
tc_value *tc_centre_weights(tc_builder *b, tc_value *levels, const tc_value *zero, int axis,
                            const tc_device_traits *traits);

/* A layer that multiplies the rows of `x` by the matrix in inputs[TC_IN_W], which is [K,N] if
 * `params` says so and otherwise [N,K]. The result is [rows,1,1,N]. */
tc_value *tc_emit_integer_product(tc_builder *b, tc_integer_conv_params params, tc_value **inputs);

/* ---- layers.c ---- */

/* A TC_PRIM_Conv or TC_PRIM_MatMul of dequantized operands, as an integer layer giving floats. */
tc_value *tc_make_integer_layer(tc_builder *b, const tc_node *node, const tc_device_traits *traits);

/* ---- epilogues.c ---- */

/* A TC_PRIM_IntegerConv that is being changed. */
typedef struct tc_integer_layer {
    tc_integer_conv_params params;
    tc_value *inputs[TC_INTEGER_INPUTS];
    const tc_node *node;
} tc_integer_layer;

/* The layer that makes the value, perhaps under another shape, which nothing else then sees. */
bool tc_match_integer_layer(const tc_value *value, tc_integer_layer *layer);

/* The changed layer, in the shape of `like`. */
tc_value *tc_emit_integer_layer(tc_builder *b, tc_integer_layer *layer, const tc_value *like);

/* These give the layer that makes an operand, with the work done too; or NULL. */
tc_value *tc_absorb_cast(tc_builder *b, const tc_node *cast);
tc_value *tc_absorb_operation(tc_builder *b, const tc_operation *operation,
                              const tc_device_traits *traits);
tc_value *tc_absorb_quantize(tc_builder *b, const tc_value *x, tc_levels levels);

/* ---- tables.c ---- */

/* The same as tc_absorb_quantize(), where `x` is any elementwise function of a layer's levels. */
tc_value *tc_absorb_table(tc_builder *b, const tc_value *x, tc_levels levels);

/* ---- movement.c ---- */

/* A node that only moves or picks dequantized values, as a move of their levels; or NULL. */
tc_value *tc_move_levels(tc_builder *b, const tc_node *node);

/* The levels of `x`, made as early as they can be. `x` has one reader, which will go. */
tc_value *tc_quantize_early(tc_builder *b, tc_value *x, tc_levels levels);
