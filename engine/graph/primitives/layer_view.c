/* Sees a lone layer as a fusion of one. The CUDA library has a copy of this file. */
#include "engine/graph/primitives/fused_layers.h"

bool tc_has_small_indices(const tc_window2d *window, const tc_shape *x, const tc_shape *y) {
    enum { MOST_PIXELS = 1 << 29, MOST_CHANNELS = 1 << 24, LARGEST_STEP = 1 << 10 };
    for (int axis = 0; axis < 2; axis++)
        if (window->kernel[axis] > LARGEST_STEP || window->stride[axis] > LARGEST_STEP ||
            window->dilation[axis] > LARGEST_STEP || window->pad_begin[axis] > LARGEST_STEP ||
            window->pad_end[axis] > LARGEST_STEP)
            return false;
    return tc_shape_span(x, 0, x->rank - 1) < MOST_PIXELS &&
           tc_shape_span(y, 0, y->rank - 1) < MOST_PIXELS && tc_shape_last(y) < MOST_CHANNELS &&
           tc_shape_last(x) * window->kernel[0] * window->kernel[1] < MOST_PIXELS;
}

static bool describe_convolution(const tc_node *node, tc_layer *layer) {
    const tc_conv_params *conv = node->params;
    layer->window = conv->window;
    layer->outputs = node->inputs[TC_IN_W]->tensor.shape.dims[0];
    layer->form = conv->groups == 1 ? TC_FILTERS : TC_DEPTHWISE;
    return conv->groups == 1 || (conv->groups == layer->inputs && conv->groups == layer->outputs);
}

static bool describe_matmul(const tc_node *node, tc_layer *layer) {
    const tc_tensor *y = &node->outputs[0]->tensor;
    const bool is_transposed = ((const tc_matmul_params *)node->params)->transpose_w;
    layer->outputs = tc_shape_last(&y->shape);
    layer->window = (tc_window2d){.kernel = {1, 1},
                                  .stride = {1, 1},
                                  .dilation = {1, 1},
                                  .output = {1, tc_shape_span(&y->shape, 0, y->shape.rank - 1)}};
    layer->form = is_transposed ? TC_TRANSPOSED_MATRIX : TC_MATRIX;
    return tc_count(&node->inputs[TC_IN_W]->tensor) == layer->inputs * layer->outputs;
}

bool tc_layers_of(const tc_node *node, tc_fused_layers *layers) {
    if (tc_node_has_trait(node, TC_OP_FUSED_LAYERS)) {
        *layers = *(const tc_fused_layers *)node->params;
        return true;
    }
    if (!TC_NODE_IS_ANY(node, TC_PRIM_Conv, TC_PRIM_MatMul)) return false;
    const tc_tensor *x = &node->inputs[TC_IN_X]->tensor, *y = &node->outputs[0]->tensor;
    const tc_value *bias = tc_node_input(node, TC_IN_BIAS);
    tc_layer *layer = &layers->layers[0];
    *layers = (tc_fused_layers){.count = 1};
    *layer = (tc_layer){.epilogue = *(const tc_epilogue *)node->params,
                        .inputs = tc_shape_last(&x->shape)};
    return x->type == TERCEL_FLOAT16 && node->inputs[TC_IN_W]->constant &&
           (!bias || bias->constant) && layer->inputs % TC_CHANNEL_MULTIPLE == 0 &&
           (tc_node_is(node, TC_PRIM_Conv) ? describe_convolution : describe_matmul)(node, layer) &&
           tc_has_small_indices(&layer->window, &x->shape, &y->shape);
}
