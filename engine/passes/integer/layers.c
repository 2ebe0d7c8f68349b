/* Makes integer layers, and takes what follows them into their epilogues. */
#include "engine/passes/integer/integer.h"

#include <math.h>
#include <string.h>

static const tc_levels as_floats = {TERCEL_FLOAT32, .scale = 1};

typedef struct layer {
    tc_integer_conv_params params;
    tc_value *inputs[TC_INTEGER_INPUTS];
    const tc_node *node;
} layer;

static const tc_value *before_reshape(const tc_value *value) {
    return tc_made_by(value, TC_PRIM_Reshape) ? value->producer->inputs[0] : value;
}

/* Small enough to be divided by any scale and multiplied by any sum. */
static bool is_moderate(float factor) {
    return fabsf(factor) < 0x1p40F;
}

/* ---- From a float layer ---------------------------------------------------------------------- */

/* Sets W and SCALE, if the weights have one scale or one for each output, along `axis`. */
static bool match_weights(tc_builder *b, layer *l, int axis, float x_scale) {
    const tc_value *w = l->node->inputs[TC_IN_W];
    const tc_node *source = tc_made_by(before_reshape(w), TC_PRIM_Weights);
    if (!source || !source->inputs[1]->constant) return false;
    const tc_quantization_params *linear = source->params;
    const tc_tensor *scales = &source->inputs[1]->tensor;
    const tc_shape *shape = &source->inputs[0]->tensor.shape;
    const int64_t outputs = w->tensor.shape.dims[axis], step = tc_count(scales) > 1;
    if (tc_count(&w->tensor) / outputs > TC_MOST_INTEGER_DEPTH ||
        (step && (linear->block_size || (linear->axis + shape->rank) % shape->rank != axis ||
                  tc_count(scales) != outputs)))
        return false;
    tc_value *centred = tc_centre_weights(b, source->inputs[0], tc_node_input(source, 2), axis);
    if (!centred) return false;
    l->inputs[TC_IN_W] = tc_emit_reshape(b, centred, w->tensor.shape);
    l->inputs[TC_IN_SCALE] = tc_emit_constant(b, TERCEL_FLOAT32, TC_SHAPE(outputs), NULL);
    if (b->status != TERCEL_OK) return false;
    float *products = l->inputs[TC_IN_SCALE]->tensor.data;
    for (int64_t c = 0; c < outputs; c++) {
        products[c] = (float)(tc_real_at(scales, c * step) * x_scale);
        if (!is_moderate(products[c])) return false;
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
static int match_form(layer *l) {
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

tc_value *tc_make_integer_layer(tc_builder *b, const tc_node *node) {
    tc_value *bias = tc_node_input(node, TC_IN_BIAS), *floats = tc_node_input(node, TC_IN_RESIDUAL);
    layer l = {{.y = as_floats}, .node = node};
    tc_dequantized x, residual;
    if (!tc_match_dequantized(node->inputs[TC_IN_X], &x) || (bias && !bias->constant)) return NULL;
    const int axis = match_form(&l);
    if (axis < 0 || !match_weights(b, &l, axis, x.levels.scale)) return NULL;
    const tc_epilogue epilogue = l.params.conv.epilogue;
    l.params.x_zero = x.levels.zero;
    l.inputs[TC_IN_X] = x.source;
    l.inputs[TC_IN_BIAS] = bias;
    if (tc_match_dequantized(floats, &residual)) {
        l.params.residual = residual.levels;
        l.inputs[TC_IN_RESIDUAL] = residual.source;
        floats = NULL;
    }
    if (floats) l.params.conv.epilogue = (tc_epilogue){0};
    tc_value *y = tc_node_is(node, TC_PRIM_Conv)
                      ? tc_emit(b, TC_PRIM_IntegerConv, &l.params, l.inputs, TC_INTEGER_INPUTS)
                      : tc_emit_integer_product(b, l.params, l.inputs);
    y = tc_emit_reshape(b, y, node->outputs[0]->tensor.shape);
    return floats ? emit_float_epilogue(b, y, epilogue, floats) : y;
}

/* ---- Growing the epilogue -------------------------------------------------------------------- */

/* The integer layer whose result only this value's one reader sees. */
static bool match_layer(const tc_value *value, layer *l) {
    const tc_node *node = tc_made_by(before_reshape(value), TC_PRIM_IntegerConv);
    if (!node || value->use_count != 1 || node->outputs[0]->use_count != 1) return false;
    *l = (layer){*(const tc_integer_conv_params *)node->params, .node = node};
    memcpy(l->inputs, node->inputs, node->input_count * sizeof *l->inputs);
    return true;
}

static bool is_activated(const layer *l) {
    return l->params.conv.epilogue.activation.code != TC_COPY;
}

/* The same for a float value, which may be the layer's levels dequantized again. */
static bool match_float_layer(const tc_value *value, layer *l) {
    tc_dequantized d;
    if (!tc_match_dequantized(value, &d)) return match_layer(value, l);
    if (value->use_count != 1 || !match_layer(d.source, l) || is_activated(l) ||
        l->inputs[TC_IN_RESIDUAL] || l->params.round.type || !tc_same_levels(l->params.y, d.levels))
        return false;
    l->params.round = d.levels;
    l->params.y = as_floats;
    return true;
}

static tc_value *emit_again(tc_builder *b, layer *l, const tc_value *like) {
    const char *name = b->name;
    b->name = l->node->name;
    tc_value *y = tc_emit(b, TC_PRIM_IntegerConv, &l->params, l->inputs, TC_INTEGER_INPUTS);
    b->name = name;
    return tc_emit_reshape(b, y, like->tensor.shape);
}

static tc_value *absorb_residual(tc_builder *b, const tc_value *value, const tc_value *other) {
    tc_dequantized residual;
    layer l;
    if (!tc_shape_equal(&value->tensor.shape, &other->tensor.shape) ||
        !tc_match_dequantized(other, &residual) || !match_float_layer(value, &l) ||
        l.inputs[TC_IN_RESIDUAL])
        return NULL;
    l.params.conv.epilogue.residual_last = is_activated(&l);
    l.params.residual = residual.levels;
    l.inputs[TC_IN_RESIDUAL] =
        tc_emit_reshape(b, residual.source, l.node->outputs[0]->tensor.shape);
    return emit_again(b, &l, value);
}

/* A copy of SCALE or BIAS, or of zeros, with `operand` multiplied in or added. */
static tc_value *combine(tc_builder *b, const layer *l, size_t input, tc_opcode code,
                         const tc_tensor *operand) {
    const tc_value *old = l->inputs[input];
    const int64_t channels = tc_shape_last(&l->node->outputs[0]->tensor.shape);
    tc_value *result =
        tc_emit_constant(b, TERCEL_FLOAT32, TC_SHAPE(channels), old ? old->tensor.data : NULL);
    float *numbers = result->tensor.data;
    for (int64_t c = 0; b->status == TERCEL_OK && c < channels; c++) {
        numbers[c] = (float)tc_apply_opcode(code, numbers[c],
                                            tc_real_at(operand, c % tc_count(operand)), 0, 0);
        if (!is_moderate(numbers[c])) return NULL;
    }
    return result;
}

/* Models trained with quantization keep their BatchNormalization. */
static tc_value *absorb_constant(tc_builder *b, tc_opcode code, const tc_value *value,
                                 const tc_value *operand) {
    layer l;
    if (!tc_is_per_channel(operand, &value->tensor.shape) || !match_layer(value, &l) ||
        tc_shape_last(&value->tensor.shape) != tc_shape_last(&l.node->outputs[0]->tensor.shape) ||
        is_activated(&l) || l.inputs[TC_IN_RESIDUAL] || l.params.round.type)
        return NULL;
    l.inputs[TC_IN_BIAS] = combine(b, &l, TC_IN_BIAS, code, &operand->tensor);
    if (code == TC_MULTIPLY)
        l.inputs[TC_IN_SCALE] = combine(b, &l, TC_IN_SCALE, code, &operand->tensor);
    return l.inputs[TC_IN_BIAS] && l.inputs[TC_IN_SCALE] ? emit_again(b, &l, value) : NULL;
}

static tc_value *absorb_operand(tc_builder *b, tc_opcode code, const tc_value *value,
                                const tc_value *other) {
    if (other->constant) return absorb_constant(b, code, value, other);
    return code == TC_ADD ? absorb_residual(b, value, other) : NULL;
}

tc_value *tc_absorb_operation(tc_builder *b, const tc_operation *o,
                              const tc_device_traits *traits) {
    if (o->f.code == TC_ADD || o->f.code == TC_MULTIPLY) {
        tc_value *fused = absorb_operand(b, o->f.code, o->a, o->b);
        return fused ? fused : absorb_operand(b, o->f.code, o->b, o->a);
    }
    layer l;
    if (o->b || !(traits->fused_activations >> o->f.code & 1) || !match_float_layer(o->a, &l) ||
        is_activated(&l))
        return NULL;
    l.params.conv.epilogue = (tc_epilogue){o->f};
    return emit_again(b, &l, o->a);
}

tc_value *tc_absorb_quantize(tc_builder *b, const tc_value *x, tc_levels levels) {
    layer l;
    if (!match_float_layer(x, &l)) return NULL;
    l.params.y = levels;
    return emit_again(b, &l, x);
}
