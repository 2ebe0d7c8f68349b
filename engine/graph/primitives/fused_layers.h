/* Float16 layers with constant weights, alone or fused. A lone TC_PRIM_Conv or TC_PRIM_MatMul can
 * be seen as either fusion with a count of one, so kernels and passes meet a single form. */
#pragma once

#include "engine/graph/primitives/products.h"

typedef enum tc_weight_form {
    TC_FILTERS,          /* [M,C,kH,kW] */
    TC_DEPTHWISE,        /* [C,1,kH,kW] */
    TC_MATRIX,           /* [K,N] */
    TC_TRANSPOSED_MATRIX /* [N,K] */
} tc_weight_form;

/* A matrix product is a 1x1 convolution of one line of pixels. */
typedef struct tc_layer {
    tc_epilogue epilogue;
    tc_window2d window;
    tc_weight_form form;
    int64_t inputs, outputs; /* channels, before the epilogue drops any */
    int residual_shift;      /* its RESIDUAL is enlarged as a source is */
} tc_layer;

enum { TC_MOST_LAYERS = 6, TC_SECOND_SOURCE = TC_LINEAR_INPUTS, TC_CHANNEL_MULTIPLE = 8 };

/* Layer i has the inputs from i * TC_LINEAR_INPUTS on, but only the first has an X.
 *
 * TC_PRIM_LayerChain: each layer reads the one before, and only the last has a residual.
 *
 * TC_PRIM_LayerGroup: dense layers with one window read the same image, and each gives an output.
 * That image is X, with the channels of the input TC_SECOND_SOURCE after its own if there is one.
 * A source is first enlarged, by repeating each pixel 2^shift times along both axes. Only
 * a pointwise window reads an enlarged source. */
typedef struct tc_fused_layers {
    int count;
    tc_layer layers[TC_MOST_LAYERS];
    int source_shifts[2];
} tc_fused_layers;

static inline bool tc_is_matrix_layer(const tc_layer *layer) {
    return layer->form == TC_MATRIX || layer->form == TC_TRANSPOSED_MATRIX;
}

static inline int64_t tc_kept_channels(const tc_layer *layer) {
    return layer->epilogue.channels ? layer->epilogue.channels : layer->outputs;
}

/* Multiply-adds for one output. */
static inline int64_t tc_layer_depth(const tc_layer *layer) {
    return layer->window.kernel[0] * layer->window.kernel[1] *
           (layer->form == TC_DEPTHWISE ? 1 : layer->inputs);
}

static inline tc_value *tc_layer_input(const tc_node *node, int layer, int input) {
    return tc_node_input(node, (size_t)layer * TC_LINEAR_INPUTS + (size_t)input);
}

/* False for NULL, for other operators, and for layers whose rows are not whole vectors of 16 bytes
 * or that need more than 32-bit indices. */
bool tc_layers_of(const tc_node *node, tc_fused_layers *layers);

/* Whether kernels with 32-bit indices can walk such an input and output with this window. */
bool tc_has_small_indices(const tc_window2d *window, const tc_shape *x, const tc_shape *y);
