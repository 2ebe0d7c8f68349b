/* Makes integer layers of the float ones whose operands are dequantized. */
#include "engine/passes/integer/integer.h"

/* Sets W and SCALE, if the weights have one scale or one for each output, along `axis`. */
static bool match_weights(tc_builder *b, tc_integer_layer *l, int axis, float x_scale,
                          const tc_device_traits *traits) {
    const tc_value *w = l->node->inputs[TC_IN_W];
    const tc_node *source = tc_made_by(tc_before_reshape(w), TC_PRIM_Weights);
    if (!source || !source->inputs[1]->constant) return false;
    const tc_quantization_params *linear = source->params;
    const tc_tensor *scales = &source->inputs[1]->tensor;
    const tc_shape *shape = &source->inputs[0]->tensor.shape;
    const int64_t outputs = w->tensor.shape.dims[axis], step = tc_count(scales) > 1;
    if (step && (linear->block_size || (linear->axis + shape->rank) % shape->rank != axis ||
                 tc_count(scales) != outputs))
        return false;
    tc_value *centred =
        tc_centre_weights(b, source->inputs[0], tc_node_input(source, 2), axis, traits);
    if (!centred) return false;
    l->inputs[TC_IN_W] = tc_emit_reshape(b, centred, w->tensor.shape);
    l->inputs[TC_IN_SCALE] = tc_emit_constant(b, TERCEL_FLOAT32, TC_SHAPE(outputs), NULL);
    if (b->status != TERCEL_OK) return false;
    float *products = l->inputs[TC_IN_SCALE]->tensor.data;
    for (int64_t c = 0; c < outputs; c++) {
        products[c] = (float)(tc_real_at(scales, c * step) * x_scale);
        if (!tc_is_moderate_factor(products[c])) return false;
    }
    return true;
}

static tc_value *emit_float_epilogue(tc_builder *b, tc_value *y, tc_epilogue e,
                                     tc_value *residual) {
    const tc_activation f = e.activation;
    if (!e.residual_last) y = tc_emit_opcode(b, TC_ADD, 0, 0, y, residual);
    if (f.code != TC_COPY) y = tc_emit_opcode(b, f.code, f.alpha, f.beta, y, NULL);
    return e.residual_last ? tc_emit_opcode(b, TC_ADD, 0, 0, y, residual) : y;
}

/* Sets the window, and gives the axis of the weights that runs along the outputs; or -1. */
static int match_form(tc_integer_layer *l) {
    const tc_node *node = l->node;
    if (tc_node_is(node, TC_PRIM_Conv)) {
        l->params.conv = *(const tc_conv_params *)node->params;
        const tc_shape *image = &node->inputs[TC_IN_X]->tensor.shape;
        return tc_has_modest_padding(&l->params.conv.window, image) ? 0 : -1;
    }
    const tc_matmul_params *matmul = node->params;
    l->params.conv.epilogue = matmul->epilogue;
    l->params.matrix_weights = !matmul->transpose_w;
    return node->inputs[TC_IN_W]->tensor.shape.rank == 2 ? !matmul->transpose_w : -1;
}

tc_value *tc_make_integer_layer(tc_builder *b, const tc_node *node,
                                const tc_device_traits *traits) {
    tc_value *bias = tc_node_input(node, TC_IN_BIAS), *floats = tc_node_input(node, TC_IN_RESIDUAL);
    tc_integer_layer l = {{.y = tc_as_floats}, .node = node};
    tc_dequantized x, residual;
    if (!tc_match_dequantized(node->inputs[TC_IN_X], &x) || (bias && !bias->constant)) return NULL;
    const int axis = match_form(&l);
    if (axis < 0 || !match_weights(b, &l, axis, x.levels.scale, traits)) return NULL;
    const tc_epilogue epilogue = l.params.conv.epilogue;
    l.params.x_zero = x.levels.zero;
    l.inputs[TC_IN_X] = x.source;
    l.inputs[TC_IN_BIAS] = bias;
    if (tc_match_dequantized(floats, &residual)) {
        l.params.residual = residual.levels;
        l.inputs[TC_IN_RESIDUAL] = residual.source;
    } else if (floats && traits->dynamic_levels) {
        l.params.residual = tc_as_floats;
        l.inputs[TC_IN_RESIDUAL] = floats;
    }
    if (l.inputs[TC_IN_RESIDUAL]) floats = NULL;
    if (floats) l.params.conv.epilogue = (tc_epilogue){0};
    tc_value *y = tc_node_is(node, TC_PRIM_Conv)
                      ? tc_emit(b, TC_PRIM_IntegerConv, &l.params, l.inputs, TC_INTEGER_INPUTS)
                      : tc_emit_integer_product(b, l.params, l.inputs);
    y = tc_emit_reshape(b, y, node->outputs[0]->tensor.shape);
    return floats ? emit_float_epilogue(b, y, epilogue, floats) : y;
}
