/* Takes what follows an integer layer into its epilogue. */
#include "engine/passes/integer/integer.h"

#include <string.h>

bool tc_match_integer_layer(const tc_value *value, tc_integer_layer *l) {
    const tc_value *made = tc_before_reshape(value);
    const tc_node *node = tc_made_by(made, TC_PRIM_IntegerConv);
    if (!node || (made != value && made->use_count != 1)) return false;
    *l = (tc_integer_layer){*(const tc_integer_conv_params *)node->params, .node = node};
    memcpy(l->inputs, node->inputs, node->input_count * sizeof *l->inputs);
    return true;
}

/* The layer whose result only this value's one reader sees. */
static bool match_layer(const tc_value *value, tc_integer_layer *l) {
    return value->use_count == 1 && tc_match_integer_layer(value, l);
}

static bool is_activated(const tc_integer_layer *l) {
    return l->params.conv.epilogue.activation.code != TC_COPY;
}

/* The same for a float value, which may be the layer's levels dequantized again. */
static bool match_float_layer(const tc_value *value, tc_integer_layer *l) {
    tc_dequantized d;
    if (!tc_match_dequantized(value, &d)) return match_layer(value, l);
    if (value->use_count != 1 || !match_layer(d.source, l) || is_activated(l) ||
        l->inputs[TC_IN_RESIDUAL] || l->inputs[TC_IN_TABLE_OF_LEVELS] || l->params.round.type ||
        !tc_same_levels(l->params.y, d.levels))
        return false;
    l->params.round = d.levels;
    l->params.y = tc_as_floats;
    return true;
}

tc_value *tc_emit_integer_layer(tc_builder *b, tc_integer_layer *l, const tc_value *like) {
    const char *name = b->name;
    b->name = l->node->name;
    tc_value *y = tc_emit(b, TC_PRIM_IntegerConv, &l->params, l->inputs, TC_INTEGER_INPUTS);
    b->name = name;
    return tc_emit_reshape(b, y, like->tensor.shape);
}

static tc_value *absorb_residual(tc_builder *b, const tc_value *value, const tc_value *other,
                                 tc_dequantized residual) {
    tc_integer_layer l;
    if (!tc_shape_equal(&value->tensor.shape, &other->tensor.shape) ||
        !match_float_layer(value, &l) || l.inputs[TC_IN_RESIDUAL])
        return NULL;
    l.params.conv.epilogue.residual_last = is_activated(&l);
    l.params.residual = residual.levels;
    l.inputs[TC_IN_RESIDUAL] =
        tc_emit_reshape(b, residual.source, l.node->outputs[0]->tensor.shape);
    return tc_emit_integer_layer(b, &l, value);
}

/* A copy of SCALE or BIAS, or of zeros, with `operand` multiplied in or added. */
static tc_value *combine(tc_builder *b, const tc_integer_layer *l, size_t input, tc_opcode code,
                         const tc_tensor *operand) {
    const tc_value *old = l->inputs[input];
    const int64_t channels = tc_shape_last(&l->node->outputs[0]->tensor.shape);
    tc_value *result =
        tc_emit_constant(b, TERCEL_FLOAT32, TC_SHAPE(channels), old ? old->tensor.data : NULL);
    float *numbers = result->tensor.data;
    for (int64_t c = 0; b->status == TERCEL_OK && c < channels; c++) {
        numbers[c] = (float)tc_apply_opcode(code, numbers[c],
                                            tc_real_at(operand, c % tc_count(operand)), 0, 0);
        if (!tc_is_moderate_factor(numbers[c])) return NULL;
    }
    return result;
}

/* Whether `value` is the layer's scaled sums and its bias, with the channels along the last axis.
 */
static bool is_plain(const tc_integer_layer *l, const tc_value *value) {
    return tc_shape_last(&value->tensor.shape) ==
               tc_shape_last(&l->node->outputs[0]->tensor.shape) &&
           !is_activated(l) && !l->inputs[TC_IN_RESIDUAL] && !l->params.round.type;
}

/* Models trained with quantization keep their BatchNormalization. */
static tc_value *absorb_constant(tc_builder *b, tc_opcode code, const tc_value *value,
                                 const tc_value *operand) {
    tc_integer_layer l;
    if (!tc_is_per_channel(operand, &value->tensor.shape) || !match_layer(value, &l) ||
        !is_plain(&l, value))
        return NULL;
    l.inputs[TC_IN_BIAS] = combine(b, &l, TC_IN_BIAS, code, &operand->tensor);
    if (code == TC_MULTIPLY)
        l.inputs[TC_IN_SCALE] = combine(b, &l, TC_IN_SCALE, code, &operand->tensor);
    return l.inputs[TC_IN_BIAS] && l.inputs[TC_IN_SCALE] ? tc_emit_integer_layer(b, &l, value)
                                                         : NULL;
}

/* The sums of a dynamically quantized layer are multiplied by the input's scale, which a run finds,
 * times that of the weights. */
static tc_value *absorb_scale(tc_builder *b, const tc_value *value, tc_value *factor) {
    tc_integer_layer l;
    tc_operation product;
    if (!match_layer(value, &l) || !is_plain(&l, value) || l.inputs[TC_IN_BIAS] ||
        l.inputs[TC_IN_X_SCALE] || factor->tensor.shape.rank > value->tensor.shape.rank)
        return NULL;
    if (tc_match_opcode(factor, TC_MULTIPLY, &product) &&
        tc_is_per_channel(product.b, &value->tensor.shape)) {
        l.inputs[TC_IN_SCALE] = combine(b, &l, TC_IN_SCALE, TC_MULTIPLY, &product.b->tensor);
        factor = product.a;
    }
    l.inputs[TC_IN_X_SCALE] = factor;
    if (!l.inputs[TC_IN_SCALE] || tc_count(&factor->tensor) != 1) return NULL;
    return tc_emit_integer_layer(b, &l, value);
}

static tc_value *absorb_operand(tc_builder *b, tc_opcode code, const tc_value *value,
                                const tc_value *other) {
    tc_dequantized residual;
    if (other->constant) return absorb_constant(b, code, value, other);
    if (code != TC_ADD || !tc_match_dequantized(other, &residual)) return NULL;
    return absorb_residual(b, value, other, residual);
}

static tc_value *absorb_floats(tc_builder *b, tc_opcode code, const tc_value *value,
                               tc_value *other) {
    if (code == TC_MULTIPLY) return absorb_scale(b, value, other);
    return absorb_residual(b, value, other, (tc_dequantized){other, tc_as_floats});
}

/* Levels are a quarter of the size, so they are tried first. */
static tc_value *absorb_either(tc_builder *b, const tc_operation *o, bool takes_floats) {
    tc_value *fused = absorb_operand(b, o->f.code, o->a, o->b);
    if (!fused) fused = absorb_operand(b, o->f.code, o->b, o->a);
    if (fused || !takes_floats || o->a->constant || o->b->constant) return fused;
    fused = absorb_floats(b, o->f.code, o->b, o->a);
    return fused ? fused : absorb_floats(b, o->f.code, o->a, o->b);
}

tc_value *tc_absorb_cast(tc_builder *b, const tc_node *cast) {
    tc_integer_layer l;
    if (cast->outputs[0]->tensor.type != TERCEL_FLOAT32 || !match_layer(cast->inputs[0], &l) ||
        l.params.y.type != TERCEL_INT32)
        return NULL;
    const tc_shape channels = TC_SHAPE(tc_shape_last(&l.node->outputs[0]->tensor.shape));
    l.params.y = tc_as_floats;
    l.inputs[TC_IN_SCALE] = tc_emit_constant(b, TERCEL_FLOAT32, channels, NULL);
    for (int64_t c = 0; b->status == TERCEL_OK && c < channels.dims[0]; c++)
        tc_set_real(&l.inputs[TC_IN_SCALE]->tensor, c, 1);
    return tc_emit_integer_layer(b, &l, cast->inputs[0]);
}

tc_value *tc_absorb_operation(tc_builder *b, const tc_operation *o,
                              const tc_device_traits *traits) {
    if (o->f.code == TC_ADD || o->f.code == TC_MULTIPLY)
        return absorb_either(b, o, traits->dynamic_levels);
    tc_integer_layer l;
    if (o->b || !(traits->fused_activations >> o->f.code & 1) || !match_float_layer(o->a, &l) ||
        is_activated(&l))
        return NULL;
    l.params.conv.epilogue = (tc_epilogue){o->f};
    return tc_emit_integer_layer(b, &l, o->a);
}

tc_value *tc_absorb_quantize(tc_builder *b, const tc_value *x, tc_levels levels) {
    tc_integer_layer l;
    if (!match_float_layer(x, &l)) return NULL;
    l.params.y = levels;
    return tc_emit_integer_layer(b, &l, x);
}
