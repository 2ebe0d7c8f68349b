/* Copies that need not happen. The inputs of a Concat are computed straight into their places in
 * its output, and a slice is read where it lies. Along the last axis both take a pitch, which is
 * allowed if every kernel concerned understands one. */
#include "engine/graph/primitives/primitives.h"
#include "engine/plan/planner.h"

static bool has_kernel_flag(const tc_planner *p, const tc_node *node, unsigned flag) {
    const tc_kernel *kernel = p->nodes[node->id].kernel;
    return kernel && (kernel->flags & flag);
}

static bool is_matrix_operand(const tc_use *use) {
    return use->index == TC_IN_W && tc_node_has_trait(use->node, TC_OP_PRODUCT);
}

static bool readers_take_pitch(const tc_planner *p, const tc_value *value) {
    TC_FOR_USES (use, value)
        if (!has_kernel_flag(p, use->node, TC_PITCHED_INPUTS) || is_matrix_operand(use))
            return false;
    return true;
}

static bool is_free_to_move(const tc_planner *p, const tc_value *value) {
    const tc_value_notes *notes = &p->values[value->id];
    return value->producer && !notes->parent && !notes->external;
}

/* Offset and pitch are in elements. */
static bool make_view(tc_planner *p, tc_value *view, const tc_value *parent, int64_t offset,
                      int64_t pitch) {
    tc_value_notes *notes = &p->values[view->id];
    const size_t size = tc_type_size(view->tensor.type);
    const size_t alignment = TC_MAX(p->devices->on[notes->side]->traits.view_alignment, 1);
    if (!is_free_to_move(p, view) || (size_t)offset * size % alignment ||
        (size_t)pitch * size % alignment || (pitch && !readers_take_pitch(p, view)))
        return false;
    notes->parent = parent;
    notes->offset = (size_t)offset * size;
    view->tensor.pitch = pitch;
    return true;
}

static bool place_in_concat(tc_planner *p, tc_value *part, const tc_value *whole, int axis,
                            int64_t start) {
    const tc_shape *shape = &whole->tensor.shape;
    const bool is_last = axis == shape->rank - 1;
    if (tc_shape_span(shape, 0, axis) == 1 && (is_last || !whole->tensor.pitch))
        return make_view(p, tc_before_reshapes(part), whole,
                         start * tc_shape_span(shape, axis + 1, shape->rank), 0);
    const tc_node *producer = part->producer;
    return is_last && producer && has_kernel_flag(p, producer, TC_PITCHED_OUTPUT) &&
           make_view(p, part, whole, start, tc_pitch(&whole->tensor));
}

size_t tc_concat_advance(const tc_node *concat, const tc_tensor *part) {
    if (tc_count(part) == 0) return 0;
    const tc_tensor *whole = &concat->outputs[0]->tensor;
    const int axis = tc_concat_axis(concat);
    int64_t strides[TC_MAX_RANK] = {0};
    tc_tensor_strides(whole, strides);
    return (size_t)(part->shape.dims[axis] * strides[axis]) * tc_type_size(whole->type);
}

static void share_concat(tc_planner *p, const tc_node *node) {
    const tc_value *whole = node->outputs[0];
    int axis;
    if (tc_resolve_axis(((const tc_axis_params *)node->params)->axis, whole->tensor.shape.rank,
                        &axis))
        return;
    bool all_placed = true;
    int64_t start = 0;
    for (size_t i = 0; i < node->input_count; i++) {
        tc_value *part = node->inputs[i];
        if (tc_count(&part->tensor) == 0) continue;
        all_placed &= place_in_concat(p, part, whole, axis, start);
        start += part->tensor.shape.dims[axis];
    }
    p->nodes[node->id].needs_no_step = all_placed;
}

/* Whether the strides are those of the shape with some pitch, which is 0 if they are dense. */
static bool strides_as_pitch(const tc_shape *shape, const int64_t *strides, int64_t *pitch) {
    const int64_t width = tc_shape_last(shape);
    int64_t expected = 0;
    *pitch = 0;
    if (width > 1 && strides[shape->rank - 1] != 1) return false;
    for (int axis = shape->rank - 2; axis >= 0; axis--) {
        if (shape->dims[axis] == 1) continue;
        if (!expected) *pitch = expected = strides[axis];
        if (strides[axis] != expected || expected < width) return false;
        expected *= shape->dims[axis];
    }
    if (*pitch == width) *pitch = 0;
    return true;
}

static void share_copy(tc_planner *p, const tc_node *node) {
    const tc_value *source = node->inputs[0];
    int64_t strides[TC_MAX_RANK] = {0}, pitch;
    const int64_t offset = tc_copy_strides(node->params, &source->tensor, strides);
    p->nodes[node->id].needs_no_step =
        !source->constant && strides_as_pitch(&node->outputs[0]->tensor.shape, strides, &pitch) &&
        make_view(p, node->outputs[0], source, offset, pitch);
}

void tc_find_views(tc_planner *p) {
    TC_FOR_NODES (node, p->graph) {
        if (!tc_is_reshape(node)) continue;
        p->values[node->outputs[0]->id].parent = node->inputs[0];
        p->nodes[node->id].needs_no_step = true;
    }
    if (!p->devices->main->traits.tuned || tc_is_disabled(p->graph->settings, "views")) return;
    /* Backwards, so that a Concat inside another knows its pitch. */
    for (const tc_node *node = p->graph->last; node; node = node->previous)
        if (tc_node_is(node, TC_ONNX_Concat) && p->nodes[node->id].kernel) share_concat(p, node);
    TC_FOR_NODES (node, p->graph)
        if (tc_node_is(node, TC_PRIM_Copy)) share_copy(p, node);
}
