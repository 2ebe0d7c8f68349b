/* Parameters are read field by field, since a struct's padding is not the same in every process. */
#include "engine/tuning/describe.h"

#include "engine/graph/op.h"
#include "engine/graph/primitives/primitives.h"

#include <inttypes.h>
#include <stdio.h>

static bool is_convolution(const tc_node *node) {
    return TC_NODE_IS_ANY(node, TC_PRIM_Conv, TC_PRIM_ConvTranspose, TC_PRIM_IntegerConv);
}

static bool has_epilogue(const tc_node *node) {
    return is_convolution(node) || tc_node_is(node, TC_PRIM_MatMul);
}

static tc_label window_label(const tc_node *node) {
    tc_label made = {""};
    if (tc_node_is(node, TC_PRIM_MatMul) && !node->inputs[TC_IN_W]->constant)
        snprintf(made.text, sizeof made.text, " without weights");
    if (!is_convolution(node)) return made;
    const tc_conv_params *conv = node->params;
    const tc_window2d *w = &conv->window;
    snprintf(made.text, sizeof made.text,
             " %" PRId64 "x%" PRId64 " stride %" PRId64 " dilation %" PRId64 " groups %" PRId64,
             w->kernel[0], w->kernel[1], w->stride[0], w->dilation[0], conv->groups);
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

static tc_label epilogue_label(const tc_node *node) {
    tc_label made = {""};
    if (!has_epilogue(node)) return made;
    const tc_epilogue *epilogue = node->params;
    const char *residual = tc_node_input(node, TC_IN_RESIDUAL) ? " residual" : "";
    snprintf(made.text, sizeof made.text, "%s%s%s%s%s",
             tc_node_input(node, TC_IN_BIAS) ? " bias" : "",
             epilogue->residual_last ? "" : residual, activation_name(epilogue->activation),
             epilogue->rescales ? " rescaling" : "", epilogue->residual_last ? residual : "");
    return made;
}

tc_description tc_describe_node(const tc_node *node) {
    const tc_label epilogue = epilogue_label(node);
    tc_description made;
    snprintf(made.text, sizeof made.text, "%.40s%.200s from %s to %s%s%.100s", tc_op_type(node->op),
             window_label(node).text, TC_TENSOR_TEXT(&node->inputs[0]->tensor),
             TC_TENSOR_TEXT(&node->outputs[0]->tensor), *epilogue.text ? " with" : "",
             epilogue.text);
    return made;
}

static void add_params(tc_digest *digest, const tc_node *node) {
    if (is_convolution(node)) {
        tc_digest_add(digest, &((const tc_conv_params *)node->params)->window, sizeof(tc_window2d));
    } else if (tc_node_is(node, TC_PRIM_MatMul)) {
        TC_DIGEST_INTEGERS(digest, ((const tc_matmul_params *)node->params)->transpose_w);
    } else if (tc_node_is(node, TC_PRIM_Pool)) {
        const tc_pooling_params *pool = node->params;
        TC_DIGEST_INTEGERS(digest, pool->kind);
        tc_digest_add(digest, &pool->window, sizeof pool->window);
    } else if (tc_node_is(node, TC_PRIM_Copy)) {
        int64_t strides[TC_MAX_RANK] = {0};
        TC_DIGEST_INTEGERS(digest,
                           tc_copy_strides(node->params, &node->inputs[0]->tensor, strides));
        tc_digest_add(digest, strides, sizeof strides);
    } else if (tc_node_is(node, TC_PRIM_Elementwise)) {
        const tc_program *program = node->params;
        for (const tc_instruction *i = program->code; i < program->code + program->length; i++)
            TC_DIGEST_INTEGERS(digest, i->code, i->a, i->b);
    } else if (TC_NODE_IS_ANY(node, TC_PRIM_Softmax, TC_PRIM_LogSoftmax)) {
        TC_DIGEST_INTEGERS(digest, ((const tc_axis_params *)node->params)->axis);
    }
}

static void add_values(tc_digest *digest, tc_value *const *values, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (!values[i]) continue;
        const tc_tensor *tensor = &values[i]->tensor;
        TC_DIGEST_INTEGERS(digest, (int64_t)i, values[i]->constant, tensor->type);
        tc_digest_add(digest, tensor->shape.dims, (size_t)tensor->shape.rank * sizeof(int64_t));
    }
}

void tc_digest_add_excerpt(tc_digest *digest, const tc_excerpt *excerpt) {
    for (size_t i = 0; i < excerpt->nodes.count; i++) {
        const tc_node *node = excerpt->nodes.items[i];
        tc_digest_add_text(digest, tc_describe_node(node).text);
        TC_DIGEST_INTEGERS(digest, node->float32);
        add_params(digest, node);
        add_values(digest, node->inputs, node->input_count);
        add_values(digest, node->outputs, node->output_count);
    }
}
