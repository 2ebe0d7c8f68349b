/* Pads the channels of dense convolutions to the multiple that tensor cores need.
 *
 * A convolution gets more filters, and its readers get a slice of its wider output. A reader that
 * can work on the wider tensor takes that instead, so a chain of layers is padded once where it
 * starts and sliced once where it ends.
 *
 * Spare channels repeat the real ones from the first on, and the next convolution shares a weight
 * among a channel's copies. Zeros would be simpler, but a zero times an infinity is NaN. */
#include "engine/graph/builder.h"
#include "engine/graph/primitives/products.h"
#include "engine/passes/passes.h"

#include <string.h>

typedef struct widening {
    tc_builder b;
    int64_t multiple;
    size_t old_nodes; /* what was there before the pass has ids below this */
} widening;

static int64_t channels_of(const tc_value *value) {
    return tc_shape_last(&value->tensor.shape);
}

static bool is_ours(const widening *w, const tc_node *node, tc_op_id op) {
    return tc_node_is(node, op) && node->id >= w->old_nodes;
}

/* The wider tensor of which `value` is a slice, or NULL. */
static tc_value *wide_source(const widening *w, const tc_value *value) {
    return is_ours(w, value->producer, TC_PRIM_Copy) ? value->producer->inputs[0] : NULL;
}

/* Repeats an axis from its start, up to the multiple. */
static tc_value *wrap(widening *w, tc_value *value, int axis) {
    const int64_t size = value->tensor.shape.dims[axis];
    tc_pad_params pad = {.mode = TC_PAD_WRAP};
    pad.end[axis] = tc_round_up(size, w->multiple) - size;
    return pad.end[axis] ? TC_EMIT(&w->b, TC_PRIM_Pad, &pad, value) : value;
}

/* What copy number `copy` of `copies` gets of a weight: a power of two, so that nothing rounds. */
static float share_of(int64_t copy, int64_t copies) {
    int64_t power = 1;
    while (2 * power <= copies) power *= 2;
    return 1.0F / (float)(copy < 2 * power - copies ? power : 2 * power);
}

/* Widens the axis of the weights that runs along the input's channels. */
static tc_value *share_weights(widening *w, tc_value *weights, int axis) {
    const int64_t real = weights->tensor.shape.dims[axis], wide = tc_round_up(real, w->multiple);
    if (wide == real) return weights;
    tc_shape along = TC_SHAPE(1, 1, 1, 1);
    along.dims[axis] = wide;
    tc_value *shares = tc_emit_constant(&w->b, TERCEL_FLOAT32, along, NULL);
    for (int64_t c = 0; w->b.status == TERCEL_OK && c < wide; c++)
        tc_set_real(&shares->tensor, c, share_of(c / real, tc_divide_up(wide - c % real, real)));
    return TC_OP(&w->b, TC_ONNX_Mul, wrap(w, weights, axis), shares);
}

static tc_value *widen(widening *w, tc_value *value) {
    if (!value || channels_of(value) % w->multiple == 0) return value;
    if (wide_source(w, value)) return wide_source(w, value);
    TC_FOR_USES (use, value)
        if (is_ours(w, use->node, TC_PRIM_Pad)) return use->node->outputs[0];
    return wrap(w, value, value->tensor.shape.rank - 1);
}

static tc_status replace_by_wide(widening *w, tc_node *node, const void *params,
                                 tc_value *const *inputs) {
    const tc_value *narrow = node->outputs[0];
    tc_value *wide;
    tc_emit_outputs(&w->b, node->op, params, inputs, node->input_count, &wide, 1);
    TC_TRY(w->b.status);
    tc_value *slice =
        tc_emit_slice(&w->b, wide, narrow->tensor.shape.rank - 1, 0, channels_of(narrow));
    return tc_replace_node(&w->b, node, &slice);
}

static tc_status widen_convolution(widening *w, tc_node *node) {
    tc_conv_params conv = *(const tc_conv_params *)node->params;
    tc_value *x = node->inputs[TC_IN_X], *weights = node->inputs[TC_IN_W];
    const int64_t inputs = channels_of(x), outputs = channels_of(node->outputs[0]);
    const bool dense = conv.groups == 1 && !tc_is_light_product(node);
    const bool depthwise = conv.groups == inputs && conv.groups == outputs && wide_source(w, x);
    if (!weights->constant || !(dense || depthwise) ||
        (inputs % w->multiple == 0 && outputs % w->multiple == 0))
        return TERCEL_OK;
    const int output_axis = dense && tc_node_is(node, TC_PRIM_ConvTranspose);
    tc_value *wide[TC_LINEAR_INPUTS] = {[TC_IN_W] = wrap(w, weights, output_axis)};
    for (size_t i = 0; i < node->input_count; i++)
        if (i != TC_IN_W) wide[i] = widen(w, node->inputs[i]);
    TC_TRY(w->b.status);
    if (dense)
        wide[TC_IN_W] = share_weights(w, wide[TC_IN_W], !output_axis);
    else
        conv.groups = tc_round_up(conv.groups, w->multiple);
    return replace_by_wide(w, node, &conv, wide);
}

/* Only if that needs no padding step. */
static tc_status widen_program(widening *w, tc_node *node) {
    bool any_wide = false;
    for (size_t i = 0; i < node->input_count; i++) {
        const tc_value *input = node->inputs[i];
        if (channels_of(input) == 1) continue;
        if (!input->constant && !wide_source(w, input)) return TERCEL_OK;
        any_wide |= !input->constant;
    }
    if (!any_wide) return TERCEL_OK;
    tc_value *wide[TC_PROGRAM_INPUTS];
    for (size_t i = 0; i < node->input_count; i++)
        wide[i] = channels_of(node->inputs[i]) == 1 ? node->inputs[i] : widen(w, node->inputs[i]);
    return replace_by_wide(w, node, node->params, wide);
}

static bool treats_channels_alike(const tc_node *node) {
    if (tc_node_is(node, TC_PRIM_Reduce))
        return ((const tc_reduce_params *)node->params)->end < node->inputs[0]->tensor.shape.rank;
    return TC_NODE_IS_ANY(node, TC_PRIM_Pool, TC_PRIM_Resize);
}

static tc_status widen_node(widening *w, tc_node *node) {
    if (TC_NODE_IS_ANY(node, TC_PRIM_Conv, TC_PRIM_ConvTranspose))
        return widen_convolution(w, node);
    if (tc_node_is(node, TC_PRIM_Elementwise)) return widen_program(w, node);
    if (!treats_channels_alike(node) || !wide_source(w, node->inputs[0])) return TERCEL_OK;
    tc_value *wide[TC_IN_COLUMN_WEIGHTS + 1];
    memcpy(wide, node->inputs, node->input_count * sizeof *wide);
    wide[0] = wide_source(w, node->inputs[0]);
    return replace_by_wide(w, node, node->params, wide);
}

TC_PASS(tc_pad_channels, graph, traits) {
    if (traits->channel_multiple == 0) return TERCEL_OK;
    widening w = {.multiple = traits->channel_multiple, .old_nodes = graph->node_count};
    TC_FOR_NODES (node, graph) {
        w.b = tc_builder_at(graph, node);
        w.b.must_fold = true; /* weights must stay constant, however large */
        TC_TRY(widen_node(&w, node));
    }
    return TERCEL_OK;
}
