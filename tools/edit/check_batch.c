/* A model that was exported for one batch may take the batch axis for granted. This follows that
 * axis from node to node, and refuses one that would mix images or drop some. */
#include "tools/edit/resizing.h"

#include "plugins/nms/thresholds.h"

int tc_batch_axis(const tc_resizing *r, const tc_value *value) {
    for (int axis = 0; axis < TC_MAX_RANK; axis++)
        if (tc_axis_changes(r, value, axis)) return axis;
    return -1;
}

static tc_status mixes_images(void) {
    return TC_INVALID("it would mix the images of a batch");
}

/* Names the sizes or indices that are to blame, where the node has any. */
static tc_status refuse(const tc_resizing *r, const tc_node *node) {
    const size_t index = TC_NODE_IS_ANY(node, TC_ONNX_Slice, TC_ONNX_RoiAlign) ? 2 : 1;
    const tc_value *blamed = tc_node_input(node, index);
    const bool is_named =
        TC_NODE_IS_ANY(node, TC_ONNX_Reshape, TC_ONNX_Slice, TC_ONNX_RoiAlign, TC_ONNX_Gather,
                       TC_ONNX_GatherElements, TC_ONNX_GatherND, TC_ONNX_ScatterND) &&
        tc_hard_coded(r, blamed);
    return is_named ? tc_refuse_constant(r, blamed) : mixes_images();
}

static int rank_of(const tc_resizing *r, const tc_value *value) {
    return tc_inferred(&r->before, value)->shape.rank;
}

static bool lists_axis(const tc_operand *axes, int axis, int rank) {
    for (int64_t i = 0; i < tc_operand_count(axes); i++)
        if ((tc_operand_at(axes, i, 0) + rank) % rank == axis) return true;
    return false;
}

static bool steps_over(const tc_resizing *r, const tc_node *slice, int axis, int rank) {
    const tc_operand axes = tc_find_operand(r, slice, "axes", 3),
                     steps = tc_find_operand(r, slice, NULL, 4);
    for (int64_t i = 0; i < tc_operand_count(&steps); i++)
        if ((tc_operand_at(&axes, i, i) + rank) % rank == axis && tc_operand_at(&steps, i, 1) != 1)
            return true;
    return false;
}

static bool takes_pictures(const tc_node *node) {
    return tc_is_nms(node) ||
           TC_NODE_IS_ANY(node, TC_ONNX_Conv, TC_ONNX_ConvTranspose, TC_ONNX_ConvInteger,
                          TC_ONNX_QLinearConv, TC_ONNX_DeformConv, TC_ONNX_AveragePool,
                          TC_ONNX_MaxPool, TC_ONNX_LpPool, TC_ONNX_InstanceNormalization,
                          TC_ONNX_GroupNormalization, TC_ONNX_LRN, TC_ONNX_GridSample,
                          TC_ONNX_RoiAlign, TC_ONNX_DepthToSpace, TC_ONNX_SpaceToDepth,
                          TC_ONNX_Attention);
}

/* Whether the node computes along this axis of its first input, though no shape shows it. */
static bool works_along(const tc_resizing *r, const tc_node *node, int axis, int rank) {
    const bool is_softmax =
        TC_NODE_IS_ANY(node, TC_ONNX_Softmax, TC_ONNX_LogSoftmax, TC_ONNX_Hardmax);
    const bool is_flattening = is_softmax && node->opset < 13;
    const bool is_norm = TC_NODE_IS_ANY(node, TC_ONNX_LayerNormalization, TC_ONNX_RMSNormalization);
    const bool is_last_by_default =
        is_softmax || is_norm || TC_NODE_IS_ANY(node, TC_ONNX_LpNormalization, TC_ONNX_TopK);
    const double fallback = is_flattening ? 1 : is_last_by_default ? -1 : 0;
    const int own_axis = ((int)tc_written_number(node, "axis", fallback) + rank) % rank;
    if (is_flattening || is_norm) return axis >= own_axis;
    if (is_last_by_default ||
        TC_NODE_IS_ANY(node, TC_ONNX_Split, TC_ONNX_Gather, TC_ONNX_GatherElements,
                       TC_ONNX_ScatterElements, TC_ONNX_Scatter))
        return axis == own_axis;
    if (tc_node_is(node, TC_ONNX_Concat)) return axis == own_axis && node->input_count > 1;
    if (TC_NODE_IS_ANY(node, TC_ONNX_RNN, TC_ONNX_GRU, TC_ONNX_LSTM))
        return axis != (tc_written_number(node, "layout", 0) == 0);
    const tc_operand operand = tc_find_operand(r, node, "axes", 1);
    if (tc_node_is(node, TC_ONNX_CumSum)) return lists_axis(&operand, axis, rank);
    if (tc_node_is(node, TC_ONNX_Tile))
        return operand.is_hard_coded && tc_operand_at(&operand, axis, 1) != 1 &&
               !r->step->frees_batch;
    if (tc_node_is(node, TC_ONNX_MeanVarianceNormalization))
        return operand.list.type ? lists_axis(&operand, axis, rank) : axis != 1;
    if (tc_node_is(node, TC_ONNX_ScatterND))
        return operand.is_hard_coded && axis < tc_shape_last(&operand.list.shape);
    if (tc_node_is(node, TC_ONNX_Slice)) return steps_over(r, node, axis, rank);
    if (tc_node_is(node, TC_ONNX_Trilu)) return axis >= rank - 2;
    return takes_pictures(node) && axis != 0;
}

/* Exactly one axis grows, and as the batch does. */
static bool holds_batch(const tc_resizing *r, const tc_value *value) {
    const int axis = tc_batch_axis(r, value);
    if (axis < 0) return false;
    const tc_shape *was = &tc_inferred(&r->before, value)->shape,
                   *is = &tc_inferred(&r->after, value)->shape;
    for (int k = axis + 1; k < was->rank; k++)
        if (was->dims[k] != is->dims[k]) return false;
    return was->dims[axis] % r->step->old_batch == 0 && is->dims[axis] % r->step->new_batch == 0 &&
           was->dims[axis] / r->step->old_batch == is->dims[axis] / r->step->new_batch;
}

/* A reshape keeps the count of elements that lie outside the batch. 0 if the result's axis that
 * grows is not where the batch lies. */
static int64_t rounds_after_reshape(const tc_resizing *r, const tc_value *x, const tc_value *y) {
    const tc_shape *from = &tc_inferred(&r->after, x)->shape,
                   *to = &tc_inferred(&r->after, y)->shape;
    const int axis = tc_batch_axis(r, y);
    const int64_t outer =
        tc_shape_span(from, 0, tc_batch_axis(r, x)) * TC_MAX(tc_trail_of(r, x).rounds, 1);
    const int64_t before_axis = tc_shape_span(to, 0, axis);
    if (outer == 0 || before_axis == 0) return 1;
    const int64_t rounds = outer % before_axis == 0 ? outer / before_axis : 0;
    return rounds && to->dims[axis] % (rounds * r->step->new_batch) == 0 ? rounds : 0;
}

static int64_t rounds_after(const tc_resizing *r, const tc_node *node, const tc_value *x,
                            const tc_value *y) {
    if (TC_NODE_IS_ANY(node, TC_ONNX_Reshape, TC_ONNX_Flatten))
        return rounds_after_reshape(r, x, y);
    const int64_t rounds = TC_MAX(tc_trail_of(r, x).rounds, 1);
    if (!tc_node_is(node, TC_ONNX_Tile) || !r->step->frees_batch) return rounds;
    const tc_operand repeats = tc_find_operand(r, node, NULL, 1);
    return rounds * tc_operand_at(&repeats, tc_batch_axis(r, x), 1);
}

/* Regions and rows that name their own image need not come in a batch. */
static bool picks_by_image(const tc_resizing *r, const tc_node *node) {
    if (tc_node_is(node, TC_ONNX_RoiAlign)) return !tc_hard_coded(r, tc_node_input(node, 2));
    return tc_node_is(node, TC_ONNX_GatherND) && !tc_hard_coded(r, tc_node_input(node, 1));
}

static tc_status check_known(tc_resizing *r, const tc_node *node, const tc_value *batched) {
    for (size_t i = 0; i < node->output_count; i++) {
        const tc_value *y = node->outputs[i];
        if (!y->use_count || (picks_by_image(r, node) && tc_batch_axis(r, y) < 0)) continue;
        /* An image's own range, when it is quantized on the fly, is a matter of rounding. */
        if (i > 0 && tc_node_is(node, TC_ONNX_DynamicQuantizeLinear)) continue;
        if (!holds_batch(r, y)) return refuse(r, node);
        r->trails[y->id].rounds = rounds_after(r, node, batched, y);
        if (r->trails[y->id].rounds == 0) return refuse(r, node);
    }
    return TERCEL_OK;
}

/* Whether any node looks at the column that says which image a selected box is from. */
static bool image_column_is_read(const tc_resizing *r, const tc_value *selected) {
    enum { COLUMNS = 3 };
    TC_FOR_USES (use, selected) {
        const tc_node *node = use->node;
        if (tc_node_is(node, TC_ONNX_Shape)) continue;
        const tc_operand picks = tc_find_operand(r, node, "starts", 1),
                         axes = tc_find_operand(r, node, "axes", 3);
        const bool slices = tc_node_is(node, TC_ONNX_Slice);
        if (use->index != 0 || !picks.is_hard_coded ||
            !(slices ||
              (tc_node_is(node, TC_ONNX_Gather) && tc_written_number(node, "axis", 0) != 0)))
            return true;
        bool skips_it = !slices;
        for (int64_t i = 0; i < tc_operand_count(&picks); i++) {
            const bool is_first = tc_operand_at(&picks, i, 0) % COLUMNS == 0;
            skips_it = slices ? skips_it || (tc_operand_at(&axes, i, i) != 0 && !is_first)
                              : skips_it && !is_first;
        }
        if (!skips_it) return true;
    }
    return selected->use_count == 0;
}

/* The node reads a batch, and gives something of unknown shape. */
static tc_status check_selection(const tc_resizing *r, const tc_node *node,
                                 const tc_value *batched) {
    const int axis = tc_batch_axis(r, batched);
    const tc_shape *shape = &tc_inferred(&r->before, batched)->shape;
    if (tc_node_is(node, TC_ONNX_NonMaxSuppression))
        return image_column_is_read(r, node->outputs[0]) ? TERCEL_OK : mixes_images();
    if (tc_node_is(node, TC_ONNX_NonZero))
        return shape->rank > 1 && shape->dims[axis] == r->step->old_batch ? TERCEL_OK
                                                                          : mixes_images();
    if (tc_node_is(node, TC_ONNX_Gather))
        return (int)tc_written_number(node, "axis", 0) == axis ? TERCEL_OK : mixes_images();
    return TC_NODE_IS_ANY(node, TC_ONNX_Compress, TC_ONNX_Unique, TC_ONNX_Scan,
                          TC_ONNX_SplitToSequence, TC_ONNX_GatherElements)
               ? mixes_images()
               : TERCEL_OK;
}

/* Behind an unknown shape, only what is hard-coded shows. */
static tc_status check_unknown(const tc_resizing *r, const tc_node *node) {
    const tc_trail x = tc_trail_of(r, tc_node_input(node, 0));
    const tc_operand first = tc_find_operand(r, node, NULL, tc_node_is(node, TC_ONNX_Reshape));
    const bool has_old_batch =
        first.is_hard_coded && tc_operand_at(&first, 0, 0) == r->step->old_batch;
    if (has_old_batch &&
        (tc_node_is(node, TC_ONNX_Loop) || (tc_node_is(node, TC_ONNX_Reshape) && x.opaque)))
        return tc_refuse_operand(r, &first);
    /* Candidates that were picked from all images compete as one image's. */
    const bool is_merged =
        tc_is_nms(node) && x.affected && !x.opaque && tc_batch_axis(r, node->inputs[0]) < 0;
    return is_merged ? mixes_images() : TERCEL_OK;
}

/* What is computed from shapes alone, such as a repeated class token, belongs to no image. */
bool tc_holds_images(const tc_resizing *r, const tc_value *value) {
    return tc_batch_axis(r, value) >= 0 && !tc_inferred(&r->before, value)->data;
}

static const tc_value *first_batched_input(const tc_resizing *r, const tc_node *node) {
    for (size_t i = 0; i < node->input_count - node->capture_count; i++)
        if (tc_holds_images(r, node->inputs[i])) return node->inputs[i];
    return NULL;
}

/* Operands of one shape may still have their images in another order. */
static bool have_one_order(const tc_resizing *r, const tc_node *node, const tc_value *batched) {
    for (size_t i = 0; i < node->input_count - node->capture_count; i++)
        if (tc_holds_images(r, node->inputs[i]) &&
            TC_MAX(tc_trail_of(r, node->inputs[i]).rounds, 1) !=
                TC_MAX(tc_trail_of(r, batched).rounds, 1))
            return false;
    return true;
}

/* The images follow each other, or have an axis to themselves. */
bool tc_suits_output(const tc_resizing *r, const tc_value *value) {
    const int axis = tc_batch_axis(r, value);
    const tc_shape *shape = &tc_inferred(&r->before, value)->shape;
    const bool leads = r->step->frees_batch ? axis == 0 : tc_shape_span(shape, 0, axis) == 1;
    return shape->dims[axis] == r->step->old_batch || (leads && tc_trail_of(r, value).rounds <= 1);
}

static tc_status check_outputs(const tc_resizing *r, const tc_node *sink) {
    for (size_t i = 0; i < sink->input_count; i++) {
        const tc_value *output = sink->inputs[i];
        TC_REQUIRE(tc_batch_axis(r, output) < 0 || tc_suits_output(r, output),
                   "the images of a batch would be interleaved in output '%s'", output->name);
    }
    return TERCEL_OK;
}

tc_status tc_check_batch(tc_resizing *r, const tc_node *node) {
    if (node == r->graph->sink) return check_outputs(r, node);
    if (node->output_count == 0 || TC_NODE_IS_ANY(node, TC_ONNX_Shape, TC_ONNX_Size))
        return TERCEL_OK;
    const tc_value *batched = first_batched_input(r, node);
    const bool is_known =
        tc_inferred(&r->before, node->outputs[0]) && tc_inferred(&r->after, node->outputs[0]);
    if (!is_known) TC_TRY(check_unknown(r, node));
    if (!batched) return TERCEL_OK;
    if (is_known && !have_one_order(r, node, batched)) return mixes_images();
    const bool is_operand = batched == node->inputs[0] || tc_node_is(node, TC_ONNX_Concat);
    /* Rows that a selection has picked may be looked up across the batch. */
    const bool looks_up = !is_known && tc_node_is(node, TC_ONNX_Gather);
    if (is_operand && !looks_up &&
        works_along(r, node, tc_batch_axis(r, batched), rank_of(r, batched)))
        return refuse(r, node);
    return is_known ? check_known(r, node, batched) : check_selection(r, node, batched);
}
