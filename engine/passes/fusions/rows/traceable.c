/* Movement, elementwise programs, and whatever works along a short line. */
#include "engine/passes/fusions/rows/traceable.h"

#include "engine/graph/primitives/products.h"
#include "engine/passes/needs.h"

#include <float.h>

enum { MOST_PARTS = 64 };

static bool is_loadable(const tc_value *value) {
    const tercel_type type = value->tensor.type;
    const int64_t count = tc_count(&value->tensor);
    return count > 0 && count <= INT32_MAX &&
           (type == TERCEL_FLOAT32 || type == TERCEL_FLOAT16 || type == TERCEL_UINT8 ||
            type == TERCEL_INT8);
}

/* A product of each pixel or row with one small constant matrix. */
static bool is_small_matrix(const tc_node *node) {
    const tc_shape *x = &node->inputs[TC_IN_X]->tensor.shape, *y = &node->outputs[0]->tensor.shape;
    const tc_shape *w = &node->inputs[TC_IN_W]->tensor.shape;
    if (!node->inputs[TC_IN_W]->constant || !tc_is_light_product(node) || x->rank != y->rank ||
        tc_shape_span(x, 0, x->rank - 1) != tc_shape_span(y, 0, y->rank - 1))
        return false;
    if (tc_node_is(node, TC_PRIM_MatMul)) return tc_shape_span(w, 0, w->rank - 2) == 1;
    const tc_conv_params *conv = node->params;
    const tc_window2d *window = &conv->window;
    for (int k = 0; k < 2; k++)
        if (window->kernel[k] != 1 || window->stride[k] != 1 || window->pad_begin[k] != 0)
            return false;
    return conv->groups == 1;
}

/* Without an epsilon, the squares of tiny float32 numbers would need rescuing too. */
static bool is_short_norm(const tc_node *node) {
    const tc_normalize_params *params = node->params;
    const tc_tensor *x = &node->inputs[TC_NORM_X]->tensor;
    return x->shape.rank > 0 && tc_shape_last(&x->shape) <= TC_LONGEST_LINE &&
           params->groups == 0 && !tc_node_input(node, TC_NORM_ADDEND) &&
           (params->epsilon >= FLT_MIN || x->type == TERCEL_FLOAT16);
}

static bool has_short_lines(const tc_node *node) {
    const tc_shape *x = &node->inputs[0]->tensor.shape;
    switch (tc_op_of(node)) {
    case TC_PRIM_Reduce:
        return tc_shape_count(x) <= TC_LONGEST_LINE * tc_count(&node->outputs[0]->tensor);
    case TC_PRIM_Softmax:
        return x->dims[((const tc_axis_params *)node->params)->axis] <= TC_LONGEST_LINE;
    case TC_PRIM_Normalize: return is_short_norm(node);
    default: return is_small_matrix(node);
    }
}

bool tc_is_traceable(const tc_node *node) {
    const bool has_lines = TC_NODE_IS_ANY(node, TC_PRIM_Reduce, TC_PRIM_Softmax, TC_PRIM_Normalize,
                                          TC_PRIM_MatMul, TC_PRIM_Conv);
    if (!has_lines && !TC_NODE_IS_ANY(node, TC_PRIM_Reshape, TC_PRIM_Copy, TC_PRIM_Pad,
                                      TC_ONNX_Concat, TC_ONNX_Cast, TC_PRIM_Elementwise))
        return false;
    if (node->input_count > MOST_PARTS || !is_loadable(node->outputs[0])) return false;
    /* Sums are taken in another order, which a step function could show. */
    if (has_lines && (!has_short_lines(node) || node->needs & TC_NEED_ROUNDING)) return false;
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && !is_loadable(node->inputs[i])) return false;
    return !tc_node_is(node, TC_ONNX_Cast) || tc_type_is(node->outputs[0]->tensor.type, TC_FLOATS);
}
