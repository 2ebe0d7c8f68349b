/* Joins a depthwise convolution to its neighbours, so that the wide tensors between them need only
 * exist a few rows at a time, in the cache. */
#include "engine/passes/match.h"
#include "engine/passes/passes.h"

#include <string.h>

enum { MOST_WINDOW_ROWS = 7 };

static const tc_conv_params *conv_of(const tc_node *node) {
    const bool fits = tc_node_is(node, TC_PRIM_Conv) && node->inputs[TC_IN_W]->constant &&
                      node->inputs[TC_IN_X]->tensor.type == TERCEL_FLOAT32;
    return fits ? node->params : NULL;
}

static bool is_depthwise(const tc_node *node) {
    const tc_conv_params *conv = conv_of(node);
    return conv && conv->groups > 1 &&
           conv->groups == tc_shape_last(&node->inputs[TC_IN_X]->tensor.shape) &&
           conv->groups == tc_shape_last(&node->outputs[0]->tensor.shape) &&
           conv->window.kernel[0] <= MOST_WINDOW_ROWS && conv->window.dilation[0] == 1;
}

/* Its weights are read again for every band, so they must stay in the cache. */
static bool is_small_and_dense(const tc_node *node, const tc_device_traits *traits) {
    const tc_conv_params *conv = conv_of(node);
    return conv && conv->groups == 1 &&
           (int64_t)tc_bytes(&node->inputs[TC_IN_W]->tensor) <= traits->band_bytes / 4;
}

/* Only its reader sees it, and it is large enough to crowd the cache. */
static bool is_worth_hiding(const tc_value *value, const tc_device_traits *traits) {
    return value->use_count == 1 && value->uses->index == TC_IN_X &&
           !tc_node_input(value->producer, TC_IN_RESIDUAL) &&
           (int64_t)tc_bytes(&value->tensor) > traits->band_bytes * traits->band_threads / 8;
}

static tc_node *layer_before(const tc_node *depthwise, const tc_device_traits *traits) {
    const tc_value *x = depthwise->inputs[TC_IN_X];
    if (!is_small_and_dense(x->producer, traits) || !is_worth_hiding(x, traits)) return NULL;
    /* Where two threads' rows meet, both compute those that their windows share. */
    const tc_window2d *w = &conv_of(depthwise)->window, *earlier = &conv_of(x->producer)->window;
    const int64_t repeated = (traits->band_threads - 1) * (w->kernel[0] - w->stride[0]);
    const bool suits_winograd = earlier->kernel[0] == 3 && earlier->stride[0] == 1;
    return !suits_winograd && 7 * repeated <= tc_shape_span(&x->tensor.shape, 0, 2) ? x->producer
                                                                                    : NULL;
}

static tc_node *layer_after(const tc_node *depthwise, const tc_device_traits *traits) {
    tc_node *next = tc_sole_consumer(depthwise->outputs[0]);
    return is_small_and_dense(next, traits) && tc_is_pointwise(&conv_of(next)->window) &&
                   is_worth_hiding(depthwise->outputs[0], traits)
               ? next
               : NULL;
}

static tc_status chain(tc_graph *graph, tc_node *depthwise, const tc_device_traits *traits) {
    tc_node *layers[] = {layer_before(depthwise, traits), depthwise,
                         layer_after(depthwise, traits)};
    if (!layers[0] && !layers[2]) return TERCEL_OK;
    tc_chain_params params = {.depthwise = layers[0] != NULL};
    tc_value *inputs[TC_CHAIN_LAYERS * TC_LINEAR_INPUTS] = {0};
    for (int i = 0; i < TC_CHAIN_LAYERS; i++) {
        if (!layers[i]) continue;
        tc_value **own = inputs + params.count * TC_LINEAR_INPUTS;
        memcpy(own, layers[i]->inputs, layers[i]->input_count * sizeof *own);
        if (params.count) own[TC_IN_X] = NULL;
        params.layers[params.count++] = *conv_of(layers[i]);
    }
    tc_node *last = layers[2] ? layers[2] : depthwise;
    tc_builder b = tc_builder_at(graph, last);
    b.name = depthwise->name;
    tc_value *y = tc_emit(&b, TC_PRIM_ConvChain, &params, inputs, TC_COUNT(inputs));
    return tc_replace_node(&b, last, &y);
}

TC_PASS(tc_chain_convolutions, graph, traits) {
    TC_FOR_NODES (node, graph)
        if (traits->band_bytes && is_depthwise(node) &&
            tc_shape_span(&node->outputs[0]->tensor.shape, 0, 2) >= 7 * traits->band_threads)
            TC_TRY(tc_node_blame(node, chain(graph, node, traits)));
    return TERCEL_OK;
}
