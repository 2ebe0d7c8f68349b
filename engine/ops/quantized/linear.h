/* Linear quantization, for the operators that expand to it. */
#pragma once

#include "engine/graph/builder.h"
#include "engine/graph/primitives/primitives.h"

/* TC_PRIM_QuantizedLayer: a Conv, Gemm or MatMul in one node with the DequantizeLinear of its
 * weights, which so neither folds at load nor lands in another segment. Its inputs are X, the
 * three of DequantizeLinear, and the bias. */
typedef struct tc_quantized_layer_params {
    const tc_op *op;
    const void *params;
    tc_quantization_params weights;
} tc_quantized_layer_params;

static inline bool tc_keeps_integers(const tc_graph *graph) {
    return !tc_is_disabled(graph->settings, "integer-layers");
}

/* (levels - zero) * scale, in float32. `scale` and `zero` may be NULL. Each is one number, a
 * vector along `axis`, or a tensor of higher rank that broadcasts to `levels`. */
tc_value *tc_emit_dequantize(tc_builder *b, tc_value *levels, tc_value *scale, tc_value *zero,
                             int axis);

/* The same for a layer's weights. Constant ones become TC_PRIM_Weights, a DequantizeLinear that
 * does not fold, so that the pass `integer-layers` finds their levels. */
tc_value *tc_emit_weights(tc_builder *b, tc_value *levels, tc_value *scale, tc_value *zero,
                          int axis);

/* The reverse, to the type of `zero` or, if that is NULL, to `type`. */
tc_value *tc_emit_quantize(tc_builder *b, tc_value *x, tc_value *scale, tc_value *zero, int axis,
                           tercel_type type);
