/* Follows the rules of engine/plan/views.c, but knows no kernels. */
#include "engine/passes/fusions/steps.h"

#include "engine/passes/match.h"

static bool is_aligned(const tc_value *value, int64_t elements) {
    enum { VIEW_ALIGNMENT = 16 };
    return elements * (int64_t)tc_type_size(value->tensor.type) % VIEW_ALIGNMENT == 0;
}

/* Whether one of the common readers that take no pitch has the value. */
static bool has_dense_reader(const tc_value *value) {
    TC_FOR_USES (use, value)
        if (TC_NODE_IS_ANY(use->node, TC_PRIM_Reshape, TC_PRIM_Pad, TC_PRIM_Reduce, TC_PRIM_Softmax,
                           TC_ONNX_Gather, TC_ONNX_GatherElements, TC_ONNX_TopK))
            return true;
    return false;
}

static bool copy_is_view(const tc_node *node) {
    const tc_value *y = node->outputs[0];
    int64_t strides[TC_MAX_RANK] = {0};
    tc_shape shape = y->tensor.shape;
    if (!is_aligned(y, tc_copy_strides(node->params, &node->inputs[0]->tensor, strides)))
        return false;
    tc_merge_axes(&shape, &strides, 1);
    if (shape.rank == 1) return strides[0] == 1;
    return shape.rank == 2 && strides[1] == 1 && shape.dims[1] == tc_shape_last(&y->tensor.shape) &&
           strides[0] > 0 && is_aligned(y, strides[0]) && !has_dense_reader(y);
}

static const tc_node *maker_of(const tc_value *value) {
    while (tc_made_by(value, TC_PRIM_Reshape)) value = value->producer->inputs[0];
    return value->producer;
}

/* Whether its maker can write the part straight into its place, which begins at element `start`. */
static bool lies_in_place(const tc_node *concat, const tc_value *part, int64_t start) {
    const tc_shape *shape = &concat->outputs[0]->tensor.shape;
    const int axis = tc_concat_axis(concat);
    const tc_node *maker = maker_of(part);
    const bool is_dense = tc_shape_span(shape, 0, axis) == 1;
    const bool is_pitched =
        axis == shape->rank - 1 && is_aligned(concat->outputs[0], shape->dims[axis]);
    return maker && is_aligned(part, start) &&
           (is_dense || (is_pitched && maker == part->producer));
}

size_t tc_bytes_in_place(const tc_node *concat, bool (*is_left_out)(const tc_node *maker)) {
    const int axis = tc_concat_axis(concat), rank = concat->outputs[0]->tensor.shape.rank;
    size_t bytes = 0;
    int64_t start = 0;
    for (size_t i = 0; i < concat->input_count; i++) {
        const tc_value *part = concat->inputs[i];
        if (tc_count(&part->tensor) == 0) continue;
        if (lies_in_place(concat, part, start) && !(is_left_out && is_left_out(maker_of(part))))
            bytes += tc_bytes(&part->tensor);
        start += tc_shape_span(&part->tensor.shape, axis, rank);
    }
    return bytes;
}

bool tc_is_step(const tc_node *node) {
    if (tc_node_is(node, TC_PRIM_Copy)) return !copy_is_view(node);
    if (tc_node_is(node, TC_ONNX_Concat))
        return tc_bytes_in_place(node, NULL) < tc_bytes(&node->outputs[0]->tensor);
    return !tc_node_is(node, TC_PRIM_Reshape);
}
