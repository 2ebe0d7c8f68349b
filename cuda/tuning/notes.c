/* Describes a layer by what bears on its speed, so that like layers read alike in any model. */
#include "cuda/tuning/notes.h"

#include <inttypes.h>
#include <stdio.h>

typedef struct label {
    char text[128];
} label;

static label product_label(const tc_operands *o) {
    label made;
    if (tc_node_is(o->node, TC_PRIM_MatMul)) {
        snprintf(made.text, sizeof made.text, "MatMul%s",
                 o->node->inputs[TC_IN_W]->constant ? "" : " without weights");
        return made;
    }
    const tc_conv_params *conv = o->params;
    const tc_window2d *w = &conv->window;
    snprintf(made.text, sizeof made.text,
             "%s %" PRId64 "x%" PRId64 " stride %" PRId64 " dilation %" PRId64 " groups %" PRId64,
             tc_node_is(o->node, TC_PRIM_Conv) ? "Conv" : "ConvTranspose", w->kernel[0],
             w->kernel[1], w->stride[0], w->dilation[0], conv->groups);
    return made;
}

static const char *activation_name(tc_activation activation) {
    switch (activation.code) {
    case TC_COPY: return "";
    case TC_CLAMP: return tc_is_relu(activation) ? " Relu" : " Clip";
    case TC_LEAKY_RELU: return " LeakyRelu";
    case TC_SIGMOID: return " Sigmoid";
    case TC_SILU: return " SiLU";
    case TC_HARD_SIGMOID: return " HardSigmoid";
    case TC_HARD_SWISH: return " HardSwish";
    case TC_GELU:
    case TC_GELU_TANH: return " Gelu";
    case TC_TANH: return " Tanh";
    default: return " activation";
    }
}

static label epilogue_label(const tc_operands *o) {
    const tc_epilogue *epilogue = o->params;
    const char *residual = tc_operand(o, TC_IN_RESIDUAL) ? " residual" : "";
    label made;
    snprintf(made.text, sizeof made.text, "%s%s%s%s", tc_operand(o, TC_IN_BIAS) ? " bias" : "",
             epilogue->residual_last ? "" : residual, activation_name(epilogue->activation),
             epilogue->residual_last ? residual : "");
    return made;
}

void tc_note_timing(const tc_setup *trial, tc_choice choice, float milliseconds) {
    static const char *const levels[TC_FUSION_LEVELS] = {[TC_FUSE_PRECOMPILED] = "precompiled",
                                                         [TC_FUSE_NOTHING] = "bare",
                                                         [TC_FUSE_ALL] = "compiled"};
    const tc_operands *o = &trial->operands;
    const label epilogue = epilogue_label(o);
    tc_log(trial->queue->device->settings, TERCEL_LOG_INFO,
           "timed %s from %s to %s%s%s; %s; %s %" PRIu32 "; %.2f us", product_label(o).text,
           TC_TENSOR_TEXT(o->inputs[TC_IN_X]), TC_TENSOR_TEXT(o->outputs[0]),
           *epilogue.text ? " with" : "", epilogue.text, trial->name, levels[choice.level],
           choice.rank, 1000.0 * milliseconds);
}
