/* Folds what scales and shifts a convolution's channels into its weights and its bias, so that no
 * float arithmetic is left between the layer and its activation. */
#include "engine/graph/onnx_shorthand.h"
#include "tools/quantize/quantize.h"

#include <math.h>

enum { X, W, BIAS };
enum { GAIN = 1, SHIFT, MEAN, VARIANCE, NORM_INPUTS };

/* What a node does to one channel. */
typedef struct affine {
    double scale, shift;
} affine;

static bool is_foldable_conv(const tc_node *conv) {
    const tc_value *w = tc_node_input(conv, W), *bias = tc_node_input(conv, BIAS);
    return tc_node_is(conv, TC_ONNX_Conv) && conv->output_count == 1 && tc_is_float_constant(w) &&
           w->tensor.shape.rank > 2 && tc_count(&w->tensor) > 0 &&
           (!bias ||
            (tc_is_float_constant(bias) && tc_count(&bias->tensor) == w->tensor.shape.dims[0]));
}

static bool is_inference_norm(const tc_node *node, int64_t channels) {
    if (!tc_node_is(node, TC_ONNX_BatchNormalization) || node->input_count != NORM_INPUTS ||
        tc_written_number(node, "training_mode", 0) != 0)
        return false;
    for (size_t i = GAIN; i < NORM_INPUTS; i++)
        if (!tc_is_float_constant(node->inputs[i]) ||
            tc_count(&node->inputs[i]->tensor) != channels)
            return false;
    return true;
}

/* The other operand of an Add or Mul, if it is a constant that varies only by channel. */
static const tc_tensor *channel_operand(const tc_node *node, const tc_node *conv) {
    if ((!TC_NODE_IS_ANY(node, TC_ONNX_Add, TC_ONNX_Mul)) || node->input_count != 2) return NULL;
    const tc_value *other = node->inputs[node->inputs[0] == conv->outputs[0]];
    tc_shape channels = conv->inputs[W]->tensor.shape;
    const int64_t count = channels.dims[0];
    for (int axis = 0; axis < channels.rank; axis++) channels.dims[axis] = axis == 1 ? count : 1;
    return tc_is_float_constant(other) && tc_shape_broadcasts_to(&other->tensor.shape, &channels)
               ? &other->tensor
               : NULL;
}

static affine affine_at(const tc_node *node, const tc_node *conv, int64_t c) {
    const tc_tensor *operand = channel_operand(node, conv);
    if (operand) {
        const double number = tc_real_at(operand, c % tc_count(operand));
        return tc_node_is(node, TC_ONNX_Add) ? (affine){1, number} : (affine){number, 0};
    }
    double at[NORM_INPUTS];
    for (size_t i = GAIN; i < NORM_INPUTS; i++) at[i] = tc_real_at(&node->inputs[i]->tensor, c);
    const double scale = at[GAIN] / sqrt(at[VARIANCE] + tc_written_number(node, "epsilon", 1e-5));
    return (affine){scale, at[SHIFT] - at[MEAN] * scale};
}

/* The convolution takes over the name of the node's output. */
static tc_status fold(tc_graph *graph, tc_node *conv, tc_node *node) {
    const tc_tensor *old = &conv->inputs[W]->tensor;
    const tc_value *old_bias = tc_node_input(conv, BIAS);
    const int64_t channels = old->shape.dims[0], depth = tc_count(old) / channels;
    float *biases;
    TC_NEW(biases, graph->pool, (size_t)channels);
    tc_builder b = {.graph = graph, .before = conv, .name = tc_node_label(conv)};
    tc_value *w = tc_emit_constant(&b, TERCEL_FLOAT32, old->shape, old->data);
    TC_TRY(b.status);
    float *weights = w->tensor.data;
    for (int64_t c = 0; c < channels; c++) {
        const affine a = affine_at(node, conv, c);
        for (int64_t k = 0; k < depth; k++, weights++) *weights = (float)(*weights * a.scale);
        biases[c] = (float)((old_bias ? tc_real_at(&old_bias->tensor, c) : 0) * a.scale + a.shift);
    }
    tc_value *bias = tc_emit_constant(&b, TERCEL_FLOAT32, TC_SHAPE(channels), biases);
    TC_TRY(b.status);
    TC_TRY(tc_take_comments(graph->pool, w, conv->inputs[W]));
    TC_TRY(tc_take_comments(graph->pool, bias, old_bias));
    TC_TRY(tc_node_set_inputs(graph, conv, TC_VALUES(conv->inputs[X], w, bias)));
    conv->name = tc_node_label(conv);
    tc_take_identity(conv->outputs[0], node->outputs[0]);
    tc_value_replace(node->outputs[0], conv->outputs[0]);
    tc_node_remove(graph, node);
    return TERCEL_OK;
}

tc_status tc_fold_scales(tc_graph *graph) {
    TC_FOR_NODES (conv, graph) {
        if (!is_foldable_conv(conv)) continue;
        const int64_t channels = conv->inputs[W]->tensor.shape.dims[0];
        for (tc_node *next; (next = tc_sole_consumer(conv->outputs[0])) &&
                            next->output_count == 1 &&
                            (is_inference_norm(next, channels) || channel_operand(next, conv));)
            TC_TRY(fold(graph, conv, next));
    }
    return TERCEL_OK;
}
