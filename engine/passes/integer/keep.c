/* Before operators expand: turns conversions with one constant scale, and the nodes of
 * dynamic quantization, into primitives, so that they do not become float arithmetic. */
#include "engine/ops/image/convolution.h"
#include "engine/passes/integer/integer.h"

static bool is_one_constant(const tc_value *value) {
    return value->constant && tc_count(&value->tensor) == 1;
}

/* Scales far from 1 stay on the float path, so that no product or ratio of them overflows. */
static bool match_levels(const tc_node *node, const tc_value *bytes, const tc_value *floats,
                         tc_levels *levels) {
    const tercel_type precision = ((const tc_quantization_params *)node->params)->precision;
    const tc_value *zero = tc_node_input(node, 2);
    *levels = (tc_levels){bytes->tensor.type};
    if (!tc_is_level_type(levels->type) || floats->tensor.type != TERCEL_FLOAT32 ||
        (precision && precision != TERCEL_FLOAT32) || (zero && !is_one_constant(zero)) ||
        !tc_match_scalar(node->inputs[1], &levels->scale))
        return false;
    if (zero) levels->zero = (int32_t)tc_integer_at(&zero->tensor, 0);
    return levels->scale > 0x1p-40F && levels->scale < 0x1p40F;
}

/* Of ConvInteger or MatMulInteger, whose weights have their outputs along `axis`. */
static bool match_sums(tc_builder *b, const tc_node *node, int axis, const tc_device_traits *traits,
                       tc_integer_conv_params *params, tc_value **inputs) {
    tc_value *w = node->inputs[1], *zero = tc_node_input(node, 2);
    if (tc_count(&w->tensor) == 0 || tc_count(&node->inputs[0]->tensor) == 0 ||
        (zero && tc_count(&zero->tensor) != 1))
        return false;
    params->y = (tc_levels){TERCEL_INT32, .scale = 1};
    inputs[TC_IN_X] = node->inputs[0];
    inputs[TC_IN_X_ZERO] = zero;
    inputs[TC_IN_W] = tc_centre_weights(b, w, tc_node_input(node, 3), axis, traits);
    return inputs[TC_IN_W] != NULL;
}

static tc_value *keep_matmul(tc_builder *b, const tc_node *node, const tc_device_traits *traits) {
    tc_integer_conv_params params = {.matrix_weights = true};
    tc_value *inputs[TC_INTEGER_INPUTS] = {NULL};
    if (node->inputs[1]->tensor.shape.rank != 2 || !match_sums(b, node, 1, traits, &params, inputs))
        return NULL;
    return tc_emit_reshape(b, tc_emit_integer_product(b, params, inputs),
                           node->outputs[0]->tensor.shape);
}

static tc_value *keep_conv(tc_builder *b, const tc_node *node, const tc_device_traits *traits) {
    const tc_tensor *w = &node->inputs[1]->tensor;
    tc_integer_conv_params params = {0};
    tc_value *inputs[TC_INTEGER_INPUTS] = {NULL};
    tc_convolution conv;
    if (w->shape.rank > 4 || !match_sums(b, node, 0, traits, &params, inputs)) return NULL;
    b->status = tc_fit_convolution(node->params, &node->inputs[0]->tensor, w, NULL, &conv);
    if (b->status != TERCEL_OK) return NULL;
    params.conv.window = tc_planar_window(&conv.window, &conv.window.positions);
    params.conv.groups = conv.groups;
    const int64_t *kernel = params.conv.window.kernel;
    inputs[TC_IN_X] = tc_emit_to_planar(b, inputs[TC_IN_X]);
    inputs[TC_IN_W] = tc_emit_reshape(
        b, inputs[TC_IN_W], TC_SHAPE(w->shape.dims[0], conv.inputs, kernel[0], kernel[1]));
    if (!tc_has_modest_padding(&params.conv.window, &inputs[TC_IN_X]->tensor.shape)) return NULL;
    return tc_emit_from_planar(
        b, tc_emit(b, TC_PRIM_IntegerConv, &params, inputs, TC_INTEGER_INPUTS), w->shape.rank - 2);
}

static tc_value *keep(tc_builder *b, const tc_node *node, const void *argument) {
    const tc_device_traits *traits = argument;
    tc_value *x = tc_node_input(node, 0);
    tc_levels levels;
    if (TC_IS_LINEAR(node, QuantizeLinear) && match_levels(node, node->outputs[0], x, &levels))
        return TC_EMIT(b, TC_PRIM_Quantize, &levels, x);
    if (TC_IS_LINEAR(node, DequantizeLinear) && match_levels(node, x, node->outputs[0], &levels))
        return TC_EMIT(b, TC_PRIM_Dequantize, &levels, x);
    if (!traits->dynamic_levels) return NULL;
    if (tc_node_is(node, TC_ONNX_MatMulInteger)) return keep_matmul(b, node, traits);
    return tc_node_is(node, TC_ONNX_ConvInteger) ? keep_conv(b, node, traits) : NULL;
}

static tc_status keep_dynamic(tc_graph *graph, tc_node *node) {
    tc_value *x = node->inputs[0], *parts[3];
    if (x->tensor.type != TERCEL_FLOAT32 || x->constant || tc_count(&x->tensor) == 0)
        return TERCEL_OK;
    tc_builder b = tc_builder_at(graph, node);
    tc_emit_outputs(&b, tc_get_op(graph->settings, TC_PRIM_FindLevels), NULL, &x, 1, parts + 1, 2);
    parts[0] = TC_EMIT(&b, TC_PRIM_QuantizeBy, NULL, x, parts[1], parts[2]);
    return tc_replace_node(&b, node, parts);
}

TC_PASS(tc_keep_integers, graph, traits) {
    if (!traits->level_type || !tc_keeps_integers(graph)) return TERCEL_OK;
    TC_FOR_NODES (node, graph)
        if (traits->dynamic_levels && tc_node_is(node, TC_ONNX_DynamicQuantizeLinear))
            TC_TRY(keep_dynamic(graph, node));
    return tc_rewrite_nodes(graph, keep, traits);
}
