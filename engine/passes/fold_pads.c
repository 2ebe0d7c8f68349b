/* Makes a zero Pad part of the window of the convolution or pooling that follows it. */
#include "engine/passes/match.h"
#include "engine/passes/passes.h"

#include <string.h>

static const tc_node *zero_pad_of_image(const tc_value *value) {
    const tc_node *node = tc_made_by(value, TC_PRIM_Pad);
    if (!node || tc_count(&node->inputs[0]->tensor) == 0) return NULL;
    const tc_pad_params *pad = node->params;
    const tc_value *fill = tc_node_input(node, 1);
    const bool spatial = !pad->begin[0] && !pad->end[0] && !pad->begin[3] && !pad->end[3];
    return spatial && pad->mode == TC_PAD_CONSTANT && (!fill || tc_is_all_zeros(fill)) ? node
                                                                                       : NULL;
}

static void widen(tc_window2d *window, const tc_pad_params *pad) {
    for (int axis = 0; axis < 2; axis++) {
        window->pad_begin[axis] += pad->begin[axis + 1];
        window->pad_end[axis] += pad->end[axis + 1];
    }
}

static tc_value *fold_into_conv(tc_builder *b, const tc_node *conv, const tc_node *pad) {
    tc_conv_params params = *(const tc_conv_params *)conv->params;
    widen(&params.window, pad->params);
    tc_value *inputs[TC_LINEAR_INPUTS] = {0};
    memcpy(inputs, conv->inputs, conv->input_count * sizeof *inputs);
    inputs[TC_IN_X] = pad->inputs[0];
    return tc_emit(b, TC_PRIM_Conv, &params, inputs, TC_LINEAR_INPUTS);
}

static bool every_window_has_a_pixel(const tc_window2d *w, const tc_shape *image) {
    for (int axis = 0; axis < 2; axis++)
        if (w->dilation[axis] != 1 || w->pad_begin[axis] >= w->kernel[axis] ||
            (w->output[axis] - 1) * w->stride[axis] - w->pad_begin[axis] >= image->dims[axis + 1])
            return false;
    return true;
}

static bool is_never_negative(const tc_value *value) {
    tc_operation clamp;
    return tc_match_opcode(value, TC_CLAMP, &clamp) && clamp.f.alpha >= 0 && clamp.f.beta >= 0;
}

/* Zeros count in an average, and cannot win a maximum over values that are never negative. */
static tc_value *fold_into_pool(tc_builder *b, const tc_node *pool, const tc_node *pad) {
    tc_pooling_params params = *(const tc_pooling_params *)pool->params;
    const tc_window2d *w = &params.window;
    const bool has_own_padding =
        w->pad_begin[0] || w->pad_begin[1] || w->pad_end[0] || w->pad_end[1];
    if (params.kind == TC_POOLING_AVERAGE && !has_own_padding) params.kind = TC_POOL_AVERAGE_PADDED;
    widen(&params.window, pad->params);
    const bool same = params.kind == TC_POOLING_MAX ? is_never_negative(pad->inputs[0])
                                                    : params.kind == TC_POOL_AVERAGE_PADDED;
    if (!same || !every_window_has_a_pixel(w, &pad->inputs[0]->tensor.shape)) return NULL;
    return TC_EMIT(b, TC_PRIM_Pool, &params, pad->inputs[0]);
}

static tc_value *fold(tc_builder *b, const tc_node *node, const void *argument TC_UNUSED) {
    const bool is_conv = tc_node_is(node, TC_PRIM_Conv);
    const tc_node *pad =
        is_conv || tc_node_is(node, TC_PRIM_Pool) ? zero_pad_of_image(node->inputs[0]) : NULL;
    if (!pad) return NULL;
    return is_conv ? fold_into_conv(b, node, pad) : fold_into_pool(b, node, pad);
}

TC_PASS(tc_fold_pads, graph, traits) {
    return tc_rewrite_nodes(graph, fold, NULL);
}
