/* Moves what follows a convolution or a matrix product into it: constant scales and shifts (so
 * BatchNormalization), a residual, and an activation. The weights are left alone, since a scale is
 * multiplied in when they are packed; so folding costs no second copy of them. */
#include "engine/passes/match.h"
#include "engine/passes/needs.h"
#include "engine/passes/passes.h"

#include <string.h>

typedef struct layer {
    const tc_node *node;
    union {
        tc_epilogue epilogue;
        tc_conv_params conv;
        tc_matmul_params matmul;
    } params;
    tc_value *inputs[TC_LINEAR_INPUTS];
    const tc_shape *shape;
} layer;

/* The layer whose result only this value's one reader sees, perhaps under another shape. */
static bool match_layer(const tc_value *value, layer *l) {
    if (!value || value->use_count != 1) return false;
    const tc_node *reshape = tc_made_by(value, TC_PRIM_Reshape);
    if (reshape) value = reshape->inputs[0];
    const tc_node *node = value->producer;
    if (!node || value->use_count != 1 || !tc_node_has_trait(node, TC_OP_PRODUCT)) return false;
    *l = (layer){node, .shape = &value->tensor.shape};
    memcpy(&l->params, node->params, node->op->params_size);
    memcpy(l->inputs, node->inputs, node->input_count * sizeof *l->inputs);
    return true;
}

static bool is_activated(const layer *l) {
    return l->params.epilogue.activation.code != TC_COPY;
}

/* Whether every element is above `low` and below `high`. */
static bool is_between(const tc_value *vector, float low, float high) {
    const float *numbers = vector->tensor.data;
    for (int64_t i = 0, count = tc_count(&vector->tensor); i < count; i++)
        if (!(numbers[i] > low && numbers[i] < high)) return false;
    return true;
}

/* A huge scale could overflow a weight, and a huge bias swallow the sum that starts from it. */
static bool is_moderate(const tc_value *vector) {
    return !vector || is_between(vector, -0x1p22F, 0x1p22F);
}

/* A vector over the channels: `old`, or `absent` for each, combined with `operand`. */
static tc_value *combine(tc_builder *b, const layer *l, tc_opcode code, const tc_value *old,
                         float absent, const tc_value *operand) {
    const int64_t channels = tc_shape_last(l->shape), step = tc_count(&operand->tensor) > 1;
    tc_value *result = tc_emit_constant(b, TERCEL_FLOAT32, TC_SHAPE(channels), NULL);
    const float *olds = old ? old->tensor.data : NULL, *operands = operand->tensor.data;
    for (int64_t c = 0; b->status == TERCEL_OK && c < channels; c++)
        ((float *)result->tensor.data)[c] =
            (float)tc_apply_opcode(code, olds ? olds[c] : absent, operands[c * step], 0, 0);
    return result;
}

/* Scaled weights round otherwise than a scaled sum, may underflow, and give zeros another sign. */
static bool can_scale_weights(const tc_builder *b, const layer *l, const tc_value *factor) {
    return l->node->inputs[TC_IN_W]->constant && !l->inputs[TC_IN_RESIDUAL] &&
           !(b->needs & TC_NEED_EXACT) &&
           (!(b->needs & TC_NEED_SUBNORMALS) || is_between(factor, 0x1p-22F, 0x1p22F));
}

static bool absorb_constant(tc_builder *b, layer *l, tc_opcode code, const tc_value *operand) {
    tc_value **bias = &l->inputs[TC_IN_BIAS], **scale = &l->inputs[TC_IN_SCALE];
    const bool scales = code == TC_MULTIPLY || code == TC_DIVIDE;
    if (is_activated(l) || (*bias && !(*bias)->constant) || (l->node->needs & TC_NEED_EXACT) ||
        !(scales ? can_scale_weights(b, l, operand) : code == TC_ADD || code == TC_SUBTRACT))
        return false;
    if (scales) *scale = combine(b, l, code, *scale, 1, operand);
    if (*bias || !scales) *bias = combine(b, l, code, *bias, 0, operand);
    return b->status != TERCEL_OK || (is_moderate(*scale) && is_moderate(*bias));
}

static bool absorb_residual(tc_builder *b, layer *l, tc_value *residual,
                            const tc_device_traits *traits) {
    if (l->inputs[TC_IN_RESIDUAL] || (is_activated(l) && !traits->fused_residual_last))
        return false;
    l->inputs[TC_IN_RESIDUAL] = tc_emit_reshape(b, residual, *l->shape);
    l->params.epilogue.residual_last = is_activated(l);
    return true;
}

static bool absorb_activation(layer *l, tc_activation f, const tc_device_traits *traits) {
    if (is_activated(l) || !(traits->fused_activations >> f.code & 1)) return false;
    l->params.epilogue = (tc_epilogue){f};
    return true;
}

static bool absorb(tc_builder *b, layer *l, const tc_operation *o, const tc_device_traits *traits) {
    const tc_shape *shape = &o->a->tensor.shape;
    if (!o->b) return absorb_activation(l, o->f, traits);
    if (tc_is_per_channel(o->b, shape) &&
        (tc_count(&o->b->tensor) == 1 || tc_shape_last(shape) == tc_shape_last(l->shape)))
        return absorb_constant(b, l, o->f.code, o->b);
    return o->f.code == TC_ADD && tc_count(&o->b->tensor) == tc_shape_count(shape) &&
           absorb_residual(b, l, o->b, traits);
}

/* `o->a` is the operand that is to be the layer. */
static tc_value *fuse_operand(tc_builder *b, const tc_node *node, const tc_operation *o,
                              const tc_device_traits *traits) {
    const tc_shape *shape = &node->outputs[0]->tensor.shape;
    layer l;
    if (!match_layer(o->a, &l) || tc_shape_count(l.shape) != tc_shape_count(shape) ||
        !absorb(b, &l, o, traits))
        return NULL;
    b->name = l.node->name;
    b->needs &= ~TC_NEED_EXACT; /* only the layer's own mark says whether its sums can be exact */
    return tc_emit_reshape(b, tc_emit(b, l.node->op->id, &l.params, l.inputs, TC_LINEAR_INPUTS),
                           *shape);
}

static tc_value *fuse(tc_builder *b, const tc_node *node, const void *traits) {
    tc_operation o;
    if (!tc_match_operation(node->outputs[0], &o)) return NULL;
    if (o.f.code != TC_ADD && o.f.code != TC_MULTIPLY) return fuse_operand(b, node, &o, traits);
    /* Of two layers, the one that ran last takes the other as its residual. */
    const tc_operation swapped = {o.f, o.b, o.a};
    const bool second_is_later = o.b->producer && o.b->producer == node->previous;
    tc_value *fused = fuse_operand(b, node, second_is_later ? &swapped : &o, traits);
    return fused ? fused : fuse_operand(b, node, second_is_later ? &o : &swapped, traits);
}

TC_PASS(tc_fuse_epilogues, graph, traits) {
    return tc_rewrite_nodes(graph, fuse, traits);
}
