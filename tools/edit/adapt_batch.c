/* Remedies for a node that takes the old batch for granted. Each leaves a graph that is right at
 * the old batch too, and none applies twice. */
#include "engine/graph/onnx_shorthand.h"
#include "tools/edit/free_batch.h"

#include <string.h>

typedef struct adaptation {
    const tc_resizing *r;
    tc_node *node;
    tc_builder b;
    bool adapted;
} adaptation;

static const tc_shape *old_shape(const adaptation *a, const tc_value *value) {
    return &tc_inferred(&a->r->before, value)->shape;
}

/* Of a value that holds images, for one image. */
static tc_shape item_shape(const adaptation *a, const tc_value *value) {
    tc_shape shape = *old_shape(a, value);
    shape.dims[tc_batch_axis(a->r, value)] /= a->r->step->old_batch;
    return shape;
}

static void set_input(adaptation *a, size_t index, tc_value *value) {
    if (a->b.status == TERCEL_OK) tc_node_set_input(a->node, index, value);
    a->adapted = true;
}

static bool broadcasts(const tc_node *node) {
    return tc_node_has_trait(node, TC_OP_POINTWISE);
}

/* ---- The images' place ----------------------------------------------------------------------- */

/* With a batch of 1, a Reshape does not show which of its axes has the batch, and exporters write a
 * Transpose as one. This puts the images one after another in axis 0, of `rank` axes. NULL if they
 * are there already. */
static tc_value *images_first(adaptation *a, tc_value *x, int rank) {
    const tc_shape item = item_shape(a, x);
    const int axis = tc_batch_axis(a->r, x), added = TC_MAX(rank - item.rank, 0);
    const int64_t outer = tc_shape_span(&item, 0, axis) * TC_MAX(tc_trail_of(a->r, x).rounds, 1);
    if (tc_shape_count(&item) == 0 || (outer == 1 && axis + added == 0)) return NULL;
    tc_shape sizes = {.rank = item.rank + added, .dims = {-1}};
    for (int k = 1; k < sizes.rank; k++) sizes.dims[k] = k < added ? 1 : item.dims[k - added];
    if (outer > 1) {
        x = tc_emit_onnx_reshape(&a->b, x, TC_SHAPE(outer, -1, tc_shape_count(&item) / outer));
        x = tc_emit_onnx_transpose(&a->b, x, TC_SHAPE(1, 0, 2));
    }
    return tc_emit_onnx_reshape(&a->b, x, sizes);
}

static void move_operands(adaptation *a) {
    const tc_node *node = a->node;
    const tc_tensor *result = tc_inferred(&a->r->before, node->outputs[0]);
    const int rank = result && broadcasts(node) ? result->shape.rank : 0;
    for (size_t i = 0; i < node->input_count; i++) {
        if (!tc_holds_images(a->r, node->inputs[i])) continue;
        tc_value *moved = images_first(a, node->inputs[i], rank);
        if (moved) set_input(a, i, moved);
    }
}

static void move_outputs(adaptation *a) {
    for (size_t i = 0; i < a->node->input_count; i++) {
        tc_value *output = a->node->inputs[i];
        if (!output->producer || !tc_holds_images(a->r, output) || tc_suits_output(a->r, output))
            continue;
        a->b.name = output->name;
        tc_value *moved = images_first(a, output, 0);
        if (!moved || a->b.status != TERCEL_OK) continue;
        const char *inner_name = moved->name;
        tc_take_identity(moved, output);
        output->name = inner_name;
        output->declared = NULL;
        for (size_t k = i; k < a->node->input_count; k++)
            if (a->node->inputs[k] == output) set_input(a, k, moved);
    }
}

/* ---- Nodes whose operands have the images first ---------------------------------------------- */

/* Rows of all images are looked up by indices that count within one, since the exporter has
 * dropped offsets of zero. */
static void gather_by_image(adaptation *a) {
    enum { BATCH_DIMS_OPSET = 12 };
    tc_node *node = a->node;
    tc_value *table = node->inputs[0], *indices = node->inputs[1];
    if (a->r->step->old_batch != 1 || a->b.opset < BATCH_DIMS_OPSET ||
        tc_written_number(node, "axis", 0) != 0 || !tc_holds_images(a->r, table) ||
        !tc_holds_images(a->r, indices))
        return;
    const tc_shape *rows = old_shape(a, table);
    tc_shape sizes = *old_shape(a, node->outputs[0]);
    sizes.dims[0] = -1;
    table = tc_emit_onnx_reshape(&a->b, table,
                                 TC_SHAPE(-1, rows->dims[0], tc_shape_span(rows, 1, rows->rank)));
    indices =
        tc_emit_onnx_reshape(&a->b, indices, TC_SHAPE(-1, tc_shape_count(old_shape(a, indices))));
    tc_value *result = tc_emit_onnx_reshape(&a->b, tc_emit_onnx_rows(&a->b, table, indices), sizes);
    if (a->b.status != TERCEL_OK) return;
    tc_take_identity(result, node->outputs[0]);
    tc_value_replace(node->outputs[0], result);
    tc_node_remove(a->r->graph, node);
    a->adapted = true;
}

/* Resize and Expand: the first of the sizes is taken from the operand. */
static void follow_leading_size(adaptation *a, size_t index) {
    tc_value *x = a->node->inputs[0], *sizes = tc_node_input(a->node, index);
    const tc_tensor *list = tc_hard_coded(a->r, sizes);
    if (!list || !tc_holds_images(a->r, x) || tc_node_attribute(a->node, "axes")) return;
    const tc_shape *shape = old_shape(a, x);
    if (tc_count(list) != shape->rank || tc_integer_at(list, 0) != shape->dims[0]) return;
    tc_shape others = {.rank = shape->rank - 1};
    for (int k = 0; k < others.rank; k++) others.dims[k] = tc_integer_at(list, k + 1);
    set_input(
        a, index,
        TC_EMIT_ONNX_CONCAT(&a->b, 0, tc_emit_onnx_size(&a->b, x, 0), tc_emit_list(&a->b, others)));
}

static bool is_alike_for_each_image(const tc_tensor *constant, int64_t batch) {
    const size_t bytes = tc_bytes(constant), item_bytes = bytes / (size_t)batch;
    return memcmp(constant->data, (char *)constant->data + item_bytes, bytes - item_bytes) == 0;
}

/* One image's part of the constant, once for each image that `like` holds. */
static tc_value *repeat_for_images(adaptation *a, tc_value *constant, tc_value *like) {
    tc_builder *b = &a->b;
    const tc_shape item = item_shape(a, like);
    tc_value *repeats = tc_emit_onnx_size(b, like, 0);
    if (item.dims[0] > 1) repeats = TC_OP(b, TC_ONNX_Div, repeats, TC_EMIT_LIST(b, item.dims[0]));
    tc_shape ones = {.rank = item.rank - 1};
    for (int k = 0; k < ones.rank; k++) ones.dims[k] = 1;
    if (ones.rank > 0) repeats = TC_EMIT_ONNX_CONCAT(b, 0, repeats, tc_emit_list(b, ones));
    if (a->r->step->old_batch > 1) constant = tc_emit_onnx_slice(b, constant, 0, 0, item.dims[0]);
    return TC_OP(b, TC_ONNX_Tile, constant, repeats);
}

/* Such as a class token, or anchors that were repeated for the old batch. */
static void repeat_constants(adaptation *a) {
    enum { INTEGER_DIVISION_OPSET = 7 };
    const tc_node *node = a->node;
    tc_value *like = NULL;
    for (size_t i = 0; !like && i < node->input_count; i++)
        if (tc_holds_images(a->r, node->inputs[i])) like = node->inputs[i];
    if (!like || a->b.opset < INTEGER_DIVISION_OPSET) return;
    const tc_shape *shape = old_shape(a, like);
    for (size_t i = 0; i < node->input_count; i++) {
        const tc_tensor *constant = tc_hard_coded(a->r, node->inputs[i]);
        if (constant && constant->shape.rank == shape->rank &&
            constant->shape.dims[0] == shape->dims[0] &&
            !(broadcasts(node) && shape->dims[0] == 1) &&
            is_alike_for_each_image(constant, a->r->step->old_batch))
            set_input(a, i, repeat_for_images(a, node->inputs[i], like));
    }
}

/* Axis 0 of each operand goes with that of the others. */
static bool pairs_leading_axes(const adaptation *a) {
    const tc_node *node = a->node;
    const int rank = old_shape(a, node->outputs[0])->rank;
    if (rank == 0) return false;
    if (TC_NODE_IS_ANY(node, TC_ONNX_Concat, TC_ONNX_GatherElements, TC_ONNX_ScatterElements))
        return (int64_t)tc_written_number(node, "axis", 0) % rank != 0;
    if (tc_node_is(node, TC_ONNX_MatMul)) return rank > 2;
    return broadcasts(node) || tc_node_is(node, TC_ONNX_GridSample);
}

static void adapt_node(adaptation *a) {
    enum { EXPAND_SIZES = 1, RESIZE_SIZES = 3 };
    const tc_node *node = a->node;
    if (node->capture_count || node->output_count == 0) return;
    a->b.before = a->node;
    a->b.name = tc_node_label(node);
    move_operands(a);
    if (a->adapted || !tc_inferred(&a->r->before, node->outputs[0])) return;
    if (tc_node_is(node, TC_ONNX_Gather))
        gather_by_image(a);
    else if (tc_node_is(node, TC_ONNX_Resize))
        follow_leading_size(a, RESIZE_SIZES);
    else if (tc_node_is(node, TC_ONNX_Expand))
        follow_leading_size(a, EXPAND_SIZES);
    else if (pairs_leading_axes(a))
        repeat_constants(a);
}

tc_status tc_adapt_to_batch(const tc_resizing *r, tc_node *node, bool *adapted) {
    enum { RESHAPE_SIZES_OPSET = 5 };
    adaptation a = {.r = r, .node = node, .b = {.graph = r->graph, .opset = r->step->opset}};
    if (a.b.opset >= RESHAPE_SIZES_OPSET) (node == r->graph->sink ? move_outputs : adapt_node)(&a);
    *adapted = a.adapted;
    return a.b.status;
}
