/* Finds constants that were made for the old size, yet fit the new one's shapes: bounds, padding,
 * pooling windows, and tables behind shapes that are unknown. No file says what a constant means,
 * so these go by where it is used and by what it equals. */
#include "tools/edit/resizing.h"

#include <stdlib.h>
#include <string.h>

/* A border that is trimmed or padded at any size is no wider than this. */
enum { WIDEST_BORDER = 8 };

static bool was_size(const tc_resizing *r, int64_t size, bool of_input) {
    const tc_resize_step *step = r->step;
    for (size_t i = 0; size > 1 && i < step->changes.count; i++)
        if (step->changes.items[i].from == size && (step->changes.items[i].of_input || !of_input))
            return true;
    return false;
}

static bool has_old_axis(const tc_resizing *r, const tc_tensor *tensor) {
    for (int k = 0; tensor && k < tensor->shape.rank; k++)
        if (was_size(r, tensor->shape.dims[k], false)) return true;
    return false;
}

static bool any_axis_changes(const tc_resizing *r, const tc_value *value) {
    return tc_batch_axis(r, value) >= 0;
}

/* The value's shape is known, and `axis` is one of its own. */
static int64_t old_size(const tc_resizing *r, const tc_value *value, int64_t axis) {
    const tc_shape *shape = &tc_inferred(&r->before, value)->shape;
    return shape->dims[axis < 0 ? axis + shape->rank : axis];
}

/* ---- Nodes whose shapes are known ------------------------------------------------------------ */

static bool is_border(int64_t distance, int64_t size) {
    return distance <= 1 || (distance <= WIDEST_BORDER && 4 * distance < size);
}

/* Whether a bound means the same at both sizes: near one end, or past it. */
static bool is_near_an_end(int64_t bound, int64_t was, int64_t is) {
    const int64_t larger = TC_MAX(was, is);
    return bound >= larger || bound <= -larger || is_border(llabs(bound), was);
}

static tc_status check_slice(const tc_resizing *r, const tc_node *node) {
    const tc_value *x = node->inputs[0];
    const tc_operand bounds[] = {tc_find_operand(r, node, "starts", 1),
                                 tc_find_operand(r, node, "ends", 2)};
    const tc_operand axes = tc_find_operand(r, node, "axes", 3);
    const tc_shape *is = &tc_inferred(&r->after, x)->shape;
    for (const tc_operand *b = bounds; b < bounds + TC_COUNT(bounds); b++)
        for (int64_t i = 0; b->is_hard_coded && i < tc_operand_count(b); i++) {
            const int64_t axis = tc_operand_at(&axes, i, i);
            if (tc_axis_changes(r, x, axis) &&
                !is_near_an_end(tc_operand_at(b, i, 0), old_size(r, x, axis),
                                is->dims[(axis + is->rank) % is->rank]))
                return tc_refuse_operand(r, b);
        }
    return TERCEL_OK;
}

/* The first or the last element, such as a class token, is the same at any size. */
static tc_status check_gather(const tc_resizing *r, const tc_node *node) {
    const tc_tensor *indices = tc_hard_coded(r, node->inputs[1]);
    if (!indices ||
        !tc_axis_changes(r, node->inputs[0], (int64_t)tc_written_number(node, "axis", 0)))
        return TERCEL_OK;
    if (tc_count(indices) == 1 &&
        (tc_integer_at(indices, 0) == 0 || tc_integer_at(indices, 0) == -1))
        return TERCEL_OK;
    return tc_refuse_constant(r, node->inputs[1]);
}

/* Indices or a grid with an entry for each old position. */
static tc_status check_addresses(const tc_resizing *r, const tc_node *node) {
    const tc_value *x = node->inputs[0];
    const tc_tensor *addresses = tc_hard_coded(r, node->inputs[1]);
    if (!addresses || !any_axis_changes(r, x)) return TERCEL_OK;
    const int64_t first = (int64_t)tc_written_number(node, "batch_dims", 0);
    const bool addresses_changed_axis =
        !TC_NODE_IS_ANY(node, TC_ONNX_GatherND, TC_ONNX_ScatterND) ||
        tc_batch_axis(r, x) < first + tc_shape_last(&addresses->shape);
    const bool is_stale =
        tc_node_is(node, TC_ONNX_GridSample) ? has_old_axis(r, addresses) : addresses_changed_axis;
    return is_stale ? tc_refuse_constant(r, node->inputs[1]) : TERCEL_OK;
}

static bool only_feeds_windows(const tc_value *value) {
    TC_FOR_USES (use, value)
        if (!TC_NODE_IS_ANY(use->node, TC_ONNX_Conv, TC_ONNX_MaxPool, TC_ONNX_AveragePool,
                            TC_ONNX_QuantizeLinear))
            return false;
    return true;
}

/* A border is thin, and even unless a window follows. Other padding fills up to some size. */
static tc_status check_pad(const tc_resizing *r, const tc_node *node) {
    const tc_operand pads = tc_find_operand(r, node, "pads", 1),
                     axes = tc_find_operand(r, node, NULL, 3);
    const int64_t count = tc_operand_count(&pads) / 2;
    for (int64_t i = 0; pads.is_hard_coded && i < count; i++) {
        const int64_t lead = tc_operand_at(&pads, i, 0), trail = tc_operand_at(&pads, count + i, 0);
        const bool is_thin = TC_MAX(llabs(lead), llabs(trail)) <= WIDEST_BORDER;
        if (tc_axis_changes(r, node->inputs[0], tc_operand_at(&axes, i, i)) &&
            !(is_thin && (llabs(lead - trail) <= 1 || only_feeds_windows(node->outputs[0]))))
            return tc_refuse_operand(r, &pads);
    }
    return TERCEL_OK;
}

/* Exporters write global and adaptive pooling as a window that divides the old map. */
static tc_status check_pool(const tc_resizing *r, const tc_node *node) {
    enum { FIRST_SIDE = 2, MOST_BINS = 8, USUAL_WINDOW = 3 };
    const tc_operand window = tc_find_operand(r, node, "kernel_shape", SIZE_MAX);
    const tc_operand strides = tc_find_operand(r, node, "strides", SIZE_MAX);
    const tc_operand pads = tc_find_operand(r, node, "pads", SIZE_MAX);
    for (int64_t i = 0; i < tc_operand_count(&window); i++) {
        if (!tc_axis_changes(r, node->inputs[0], FIRST_SIDE + i) || tc_operand_at(&pads, i, 0))
            continue;
        const int64_t side = tc_operand_at(&window, i, 1),
                      bins = old_size(r, node->outputs[0], FIRST_SIDE + i);
        const bool is_global = side > 1 && side == old_size(r, node->inputs[0], FIRST_SIDE + i) &&
                               (side > USUAL_WINDOW || !tc_node_is(node, TC_ONNX_MaxPool));
        const bool is_adaptive = side > USUAL_WINDOW && (side & (side - 1)) && bins <= MOST_BINS &&
                                 tc_operand_at(&strides, i, 1) > 1;
        if (is_global || is_adaptive) return tc_refuse_operand(r, &window);
    }
    return TERCEL_OK;
}

/* Spreads one element over what was a map. */
static tc_status check_spread(const tc_resizing *r, const tc_node *node) {
    const tc_operand sizes = tc_find_operand(r, node, NULL, 1);
    const tc_shape *x = &tc_inferred(&r->before, node->inputs[0])->shape;
    const tc_shape *y = &tc_inferred(&r->before, node->outputs[0])->shape;
    for (size_t i = 0; sizes.is_hard_coded && i < r->step->changes.count; i++) {
        const tc_size_change *c = &r->step->changes.items[i];
        const int own_axis = c->axis - (y->rank - x->rank);
        if (c->rank == y->rank && c->from > 1 && y->dims[c->axis] == c->from &&
            (own_axis < 0 || x->dims[own_axis] == 1))
            return tc_refuse_operand(r, &sizes);
    }
    return TERCEL_OK;
}

/* A flattened map gets its sides back, one of them hard-coded and the other -1. */
static tc_status check_reshape(const tc_resizing *r, const tc_node *node) {
    const tc_value *x = node->inputs[0];
    const tc_operand sizes = tc_find_operand(r, node, NULL, 1);
    const tc_shape *was = &tc_inferred(&r->before, x)->shape;
    const tc_shape *y = &tc_inferred(&r->before, node->outputs[0])->shape;
    const tc_tensor *renewed = tc_inferred(&r->after, sizes.input);
    if (y->rank < 4 || !renewed || !renewed->data || tc_is_repaired(r, sizes.input) ||
        !sizes.list.data || tc_shape_count(was) == 0 ||
        memcmp(renewed->data, sizes.list.data, tc_bytes(renewed)) != 0)
        return TERCEL_OK;
    for (int axis = 0; axis < was->rank; axis++) {
        const int64_t outer = tc_shape_span(was, 0, axis);
        if (!tc_axis_changes(r, x, axis) || tc_axis_holding(y, outer, was->dims[axis]) >= 0)
            continue;
        for (int k = 0; k < y->rank; k++) {
            const bool is_part = tc_shape_span(y, 0, k) >= outer &&
                                 tc_shape_span(y, 0, k + 1) <= outer * was->dims[axis];
            if (is_part && was_size(r, tc_operand_at(&sizes, k, 0), false) &&
                !was_size(r, was->dims[axis], true))
                return tc_refuse_operand(r, &sizes);
        }
    }
    return TERCEL_OK;
}

/* Exporters write "all, if there are fewer than so many" as the old count. */
static tc_status check_top_k(const tc_resizing *r, const tc_node *node) {
    const tc_operand k = tc_find_operand(r, node, "k", 1);
    const int64_t axis = (int64_t)tc_written_number(node, "axis", -1);
    const bool is_stale = k.is_hard_coded && tc_axis_changes(r, node->inputs[0], axis) &&
                          tc_operand_at(&k, 0, 0) == old_size(r, node->inputs[0], axis);
    return is_stale ? tc_refuse_operand(r, &k) : TERCEL_OK;
}

/* An axis that has shrunk to 1 broadcasts against any grid. */
static tc_status check_broadcast(const tc_resizing *r, const tc_node *node) {
    for (size_t c = 0; c < node->input_count; c++) {
        const tc_tensor *constant = tc_hard_coded(r, node->inputs[c]);
        for (int k = 0; constant && k < constant->shape.rank; k++)
            for (size_t i = 0; constant->shape.dims[k] > 1 && i < node->input_count; i++)
                if (tc_axis_changes(r, node->inputs[i], k - constant->shape.rank))
                    return tc_refuse_constant(r, node->inputs[c]);
    }
    return TERCEL_OK;
}

static bool is_arithmetic(const tc_node *node) {
    return TC_NODE_IS_ANY(node, TC_ONNX_Add, TC_ONNX_Sub, TC_ONNX_Mul, TC_ONNX_Div, TC_ONNX_Mod,
                          TC_ONNX_Min, TC_ONNX_Max, TC_ONNX_Clip, TC_ONNX_Sum, TC_ONNX_Where,
                          TC_ONNX_Less, TC_ONNX_LessOrEqual, TC_ONNX_Greater,
                          TC_ONNX_GreaterOrEqual);
}

static tc_status check_known(const tc_resizing *r, const tc_node *node) {
    if (tc_node_is(node, TC_ONNX_Slice)) return check_slice(r, node);
    if (TC_NODE_IS_ANY(node, TC_ONNX_Gather, TC_ONNX_GatherElements, TC_ONNX_ScatterElements,
                       TC_ONNX_Scatter))
        return check_gather(r, node);
    if (TC_NODE_IS_ANY(node, TC_ONNX_GatherND, TC_ONNX_ScatterND, TC_ONNX_GridSample))
        return check_addresses(r, node);
    if (tc_node_is(node, TC_ONNX_Pad)) return check_pad(r, node);
    if (TC_NODE_IS_ANY(node, TC_ONNX_AveragePool, TC_ONNX_MaxPool, TC_ONNX_LpPool))
        return check_pool(r, node);
    if (TC_NODE_IS_ANY(node, TC_ONNX_Expand, TC_ONNX_Tile)) return check_spread(r, node);
    if (tc_node_is(node, TC_ONNX_Reshape)) return check_reshape(r, node);
    if (tc_node_is(node, TC_ONNX_TopK)) return check_top_k(r, node);
    return is_arithmetic(node) ? check_broadcast(r, node) : TERCEL_OK;
}

/* ---- Tables, and nodes whose shapes are unknown ---------------------------------------------- */

/* Anchors that are looked up by the indices of the best scores. */
static tc_status check_lookup(const tc_resizing *r, const tc_node *node) {
    const tc_tensor *table = tc_hard_coded(r, tc_node_input(node, 0));
    const tc_trail indices = tc_trail_of(r, tc_node_input(node, 1));
    const int64_t axis = (int64_t)tc_written_number(node, "axis", 0);
    if (!table || !(indices.positions || indices.opaque) || axis >= table->shape.rank ||
        axis < -table->shape.rank)
        return TERCEL_OK;
    const bool is_stale = tc_node_is(node, TC_ONNX_GatherND)
                              ? has_old_axis(r, table)
                              : was_size(r, old_size(r, node->inputs[0], axis), false);
    return is_stale ? tc_refuse_constant(r, node->inputs[0]) : TERCEL_OK;
}

/* After a selection, small sizes are those of boxes and crops, whatever a map's may have been. */
static tc_status check_unknown(const tc_resizing *r, const tc_node *node) {
    const bool is_opaque = tc_trail_of(r, node->outputs[0]).opaque;
    const bool takes_sizes = TC_NODE_IS_ANY(node, TC_ONNX_Reshape, TC_ONNX_Resize, TC_ONNX_Expand,
                                            TC_ONNX_Tile, TC_ONNX_Slice, TC_ONNX_Split);
    for (size_t i = 0; i < node->input_count - node->capture_count; i++) {
        const tc_tensor *constant = tc_hard_coded(r, node->inputs[i]);
        if (!constant) continue;
        bool is_stale = is_opaque &&
                        (is_arithmetic(node) ||
                         TC_NODE_IS_ANY(node, TC_ONNX_Concat, TC_ONNX_Loop, TC_ONNX_Scan)) &&
                        has_old_axis(r, constant);
        if (i == 0 && tc_node_is(node, TC_ONNX_Loop) && tc_count(constant) == 1)
            is_stale = was_size(r, tc_integer_at(constant, 0), false);
        for (int64_t k = 0; takes_sizes && i > 0 && tc_type_is(constant->type, TC_INTEGERS) &&
                            k < tc_count(constant);
             k++)
            is_stale |= was_size(r, tc_integer_at(constant, k), !is_opaque) &&
                        tc_integer_at(constant, k) > 3;
        if (is_stale) return tc_refuse_constant(r, node->inputs[i]);
    }
    return TERCEL_OK;
}

/* Prior boxes, or the picture's size, that the model hands to its caller. */
static tc_status check_outputs(const tc_resizing *r, const tc_node *sink) {
    enum { FEW_NUMBERS = 16 };
    for (size_t i = 0; i < sink->input_count; i++) {
        const tc_tensor *constant = tc_hard_coded(r, sink->inputs[i]);
        if (constant &&
            (has_old_axis(r, constant) || tc_holds_sizes(r, constant, false) ||
             (tc_count(constant) > FEW_NUMBERS && tc_type_is(constant->type, TC_FLOATS))))
            return tc_refuse_constant(r, sink->inputs[i]);
    }
    return TERCEL_OK;
}

tc_status tc_check_sizes(const tc_resizing *r, const tc_node *node) {
    if (node == r->graph->sink) return check_outputs(r, node);
    if (node->output_count == 0) return TERCEL_OK;
    /* PyramidROIAlign_TRT takes the size that it was exported for, whether it is written or not. */
    if (TC_NODE_IS_ANY(node, TC_TRT_PyramidROIAlign_TRT, TC_TRT_MultilevelCropAndResize_TRT))
        return tc_refuse_attribute("image_size");
    if (is_arithmetic(node)) TC_TRY(tc_check_numbers(r, node));
    if (TC_NODE_IS_ANY(node, TC_ONNX_Gather, TC_ONNX_GatherElements, TC_ONNX_GatherND))
        TC_TRY(check_lookup(r, node));
    const bool is_known =
        tc_inferred(&r->before, node->outputs[0]) && tc_inferred(&r->after, node->outputs[0]);
    return is_known ? check_known(r, node) : check_unknown(r, node);
}
