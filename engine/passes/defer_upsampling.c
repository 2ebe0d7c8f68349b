/* A feature pyramid upsamples a map, joins it to a finer one, and mixes them in a pointwise layer.
 * That layer's part for the coarse map can come first, on a quarter of the pixels:
 *
 *     Conv(Concat(Up(a), b), [u v]) = Conv(b, v) + Up(Conv(a, u))
 *
 * A GPU has group-layers for this, whose kernel reads the coarse map in place. */
#include "engine/passes/match.h"
#include "engine/passes/needs.h"
#include "engine/passes/passes.h"

#include <string.h>

/* With fewer, the arithmetic that is saved does not pay for the extra step. */
enum { FEWEST_CHANNELS = 32 };

static bool is_plain_pointwise(const tc_node *node) {
    if (!tc_node_is(node, TC_PRIM_Conv) || !node->inputs[TC_IN_W]->constant ||
        tc_node_input(node, TC_IN_RESIDUAL) || (node->needs & TC_NEED_EXACT))
        return false;
    const tc_conv_params *conv = node->params;
    return conv->groups == 1 && tc_is_pointwise(&conv->window);
}

static bool is_upsampled(const tc_value *value) {
    const tc_node *resize = tc_made_by(value, TC_PRIM_Resize);
    if (!resize || value->use_count != 1 || !((const tc_resize_params *)resize->params)->nearest)
        return false;
    return tc_shape_last(&value->tensor.shape) >= FEWEST_CHANNELS &&
           tc_count(&value->tensor) >= 4 * tc_count(&resize->inputs[0]->tensor);
}

/* Which of the two parts of `joined` is upsampled; -1 if neither, or if it is needed anyway. */
static int upsampled_part(const tc_value *joined) {
    const tc_node *concat = tc_made_by(joined, TC_ONNX_Concat);
    if (!concat || concat->input_count != 2 || tc_concat_axis(concat) != 3) return -1;
    TC_FOR_USES (use, joined)
        if (use->index != TC_IN_X || !is_plain_pointwise(use->node)) return -1;
    for (int part = 0; part < 2; part++)
        if (is_upsampled(concat->inputs[part]) && tc_count(&concat->inputs[1 - part]->tensor) > 0)
            return part;
    return -1;
}

static tc_value *weights_for(tc_builder *b, const tc_node *conv, int part) {
    tc_value *const *parts = conv->inputs[TC_IN_X]->producer->inputs;
    return tc_emit_slice(b, conv->inputs[TC_IN_W], 1,
                         part ? tc_shape_last(&parts[0]->tensor.shape) : 0,
                         tc_shape_last(&parts[part]->tensor.shape));
}

static tc_value *mix_and_upsample(tc_builder *b, const tc_node *conv, int part) {
    const tc_node *resize = conv->inputs[TC_IN_X]->producer->inputs[part]->producer;
    tc_value *inputs[TC_IN_COLUMN_WEIGHTS + 1];
    memcpy(inputs, resize->inputs, sizeof inputs);
    tc_conv_params params = {.window = ((const tc_conv_params *)conv->params)->window, .groups = 1};
    memcpy(params.window.output, inputs[0]->tensor.shape.dims + 1, sizeof params.window.output);
    inputs[0] = TC_EMIT(b, TC_PRIM_Conv, &params, inputs[0], weights_for(b, conv, part), NULL,
                        tc_node_input(conv, TC_IN_SCALE));
    return tc_emit(b, TC_PRIM_Resize, resize->params, inputs, TC_COUNT(inputs));
}

static tc_value *defer(tc_builder *b, const tc_node *node, const void *argument TC_UNUSED) {
    const int part = is_plain_pointwise(node) ? upsampled_part(node->inputs[TC_IN_X]) : -1;
    if (part < 0) return NULL;
    tc_conv_params params = *(const tc_conv_params *)node->params;
    params.epilogue.residual_last = false;
    tc_value *coarse = mix_and_upsample(b, node, part);
    return TC_EMIT(b, TC_PRIM_Conv, &params, node->inputs[TC_IN_X]->producer->inputs[1 - part],
                   weights_for(b, node, 1 - part), tc_node_input(node, TC_IN_BIAS),
                   tc_node_input(node, TC_IN_SCALE), coarse);
}

TC_PASS(tc_defer_upsampling, graph, traits) {
    return traits->discrete ? TERCEL_OK : tc_rewrite_nodes(graph, defer, NULL);
}
