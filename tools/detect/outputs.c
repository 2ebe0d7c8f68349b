/* From a network's outputs to detections in the frame's pixels. Tables are float32 [B,N,columns],
 * with a row for each anchor, query or detection of the network's. */
#include "tools/detect/pipeline.h"

typedef struct decoding {
    tc_pipeline *p;
    tc_builder *b;
    const tc_output_rule *rule;
    tc_value *const *network; /* its outputs */
} decoding;

/* ---- Reading the network's outputs ----------------------------------------------------------- */

static int rank_of(const decoding *d, size_t output) {
    return (int)d->network[output]->declared->rank + d->rule->unbatched;
}

/* In float32, and with a batch axis. */
static tc_value *read_output(const decoding *d, size_t output) {
    tc_value *x = d->network[output];
    x = tc_emit_onnx_convert(d->b, x, x->declared->type, TERCEL_FLOAT32);
    return d->rule->unbatched ? tc_emit_onnx_unsqueeze(d->b, x, TC_SHAPE(0)) : x;
}

/* A network that chooses its own detections may give none. A further row of zeros, whose score
 * passes no threshold, leaves something for the padding to be gathered from. */
static tc_value *never_empty(const decoding *d, tc_value *x, int rank) {
    if (!d->rule->classes.given) return x;
    int64_t pads[2 * TC_MAX_RANK] = {0};
    pads[rank + 1] = 1;
    return TC_OP(d->b, TC_ONNX_Pad, x,
                 tc_emit_constant(d->b, TERCEL_INT64, TC_SHAPE(2 * (int64_t)rank), pads));
}

static tc_value *read_field(const decoding *d, const tc_field *field) {
    tc_builder *b = d->b;
    tc_value *x = read_output(d, field->output);
    const int rank = rank_of(d, field->output), column_axis = d->rule->transposed ? 1 : 2;
    if (rank == 2) return never_empty(d, tc_emit_onnx_unsqueeze(b, x, TC_SHAPE(2)), 3);
    if (rank > 3) return never_empty(d, x, rank);
    if (field->first != 0 || field->end != INT64_MAX)
        x = tc_emit_onnx_slice(b, x, column_axis, field->first, field->end);
    if (d->rule->transposed) x = tc_emit_onnx_transpose(b, x, TC_SHAPE(0, 2, 1));
    return never_empty(d, x, rank);
}

/* Of the last axis. */
static tc_value *columns(tc_builder *b, tc_value *x, int64_t first, int64_t end) {
    return tc_emit_onnx_slice(b, x, -1, first, end);
}

static tc_value *reordered(tc_builder *b, tc_value *x, tc_shape order) {
    return TC_OP_WITH(b, TC_ONNX_Gather, TC_ATTRIBUTES(TC_INT("axis", -1)), x,
                      tc_emit_list(b, order));
}

/* ---- Boxes and scores ------------------------------------------------------------------------ */

/* [cells,3]: each cell's column, its row, and the stride. */
static tc_value *grid_cells(const decoding *d, int64_t stride) {
    tc_builder *b = d->b;
    tc_value *counts = TC_OP(b, TC_ONNX_Div, d->p->canvas, tc_emit_integer(b, stride));
    tc_value *across = TC_OP(b, TC_ONNX_Gather, counts, tc_emit_integer(b, TC_X));
    tc_value *down = TC_OP(b, TC_ONNX_Gather, counts, tc_emit_integer(b, TC_Y));
    tc_value *cells = TC_OP(b, TC_ONNX_Range, tc_emit_integer(b, 0),
                            TC_OP(b, TC_ONNX_Mul, across, down), tc_emit_integer(b, 1));
    cells = tc_emit_onnx_unsqueeze(b, cells, TC_SHAPE(1));
    return TC_EMIT_ONNX_CONCAT(
        b, 1, TC_OP(b, TC_ONNX_Mod, cells, across), TC_OP(b, TC_ONNX_Div, cells, across),
        TC_OP(b, TC_ONNX_Expand, tc_emit_integer(b, stride), TC_OP(b, TC_ONNX_Shape, cells)));
}

static tc_value *from_grids(const decoding *d, tc_value *boxes) {
    tc_builder *b = d->b;
    tc_value *grids[TC_MOST_GRIDS];
    for (size_t i = 0; i < d->rule->grid_count; i++)
        grids[i] = grid_cells(d, d->rule->grid_strides[i]);
    tc_value *cells = tc_emit_onnx(b, TC_ONNX_Concat, TC_ATTRIBUTES(TC_INT("axis", 0)), grids,
                                   d->rule->grid_count);
    cells = tc_emit_onnx_cast(b, cells, TERCEL_FLOAT32);
    boxes = TC_EMIT_ONNX_CONCAT(
        b, 2, TC_OP(b, TC_ONNX_Add, columns(b, boxes, 0, 2), columns(b, cells, 0, 2)),
        TC_OP(b, TC_ONNX_Exp, columns(b, boxes, 2, 4)));
    return TC_OP(b, TC_ONNX_Mul, boxes, columns(b, cells, 2, 3));
}

/* For pairs of x and y along the last axis, `order` long. */
static tc_value *in_pixels(const decoding *d, tc_value *x, tc_shape order) {
    if (!d->rule->fractions) return x;
    tc_value *sides = reordered(d->b, d->p->canvas, order);
    return TC_OP(d->b, TC_ONNX_Mul, x, tc_emit_onnx_cast(d->b, sides, TERCEL_FLOAT32));
}

static tc_value *read_boxes(const decoding *d) {
    tc_value *boxes = read_field(d, &d->rule->boxes);
    if (d->rule->grid_count) boxes = from_grids(d, boxes);
    if (d->rule->box_format == TC_BOX_YXYX) boxes = reordered(d->b, boxes, TC_SHAPE(1, 0, 3, 2));
    boxes = in_pixels(d, boxes, TC_SHAPE(TC_X, TC_Y, TC_X, TC_Y));
    if (!d->rule->angle.given) return boxes;
    return TC_EMIT_ONNX_CONCAT(d->b, 2, boxes, read_field(d, &d->rule->angle));
}

/* Rows past a frame's count, and the one that never_empty() adds, get 0. */
static tc_value *of_real_rows(const decoding *d, tc_value *scores) {
    tc_builder *b = d->b;
    tc_value *count;
    if (d->rule->count.given)
        count = tc_emit_onnx_reshape(b, read_output(d, d->rule->count.index), TC_SHAPE(-1, 1, 1));
    else if (d->rule->classes.given && d->rule->score_form != TC_SCORE_PLAIN)
        count = TC_OP(b, TC_ONNX_Sub, tc_emit_onnx_size(b, scores, 1), tc_emit_integer(b, 1));
    else
        return scores;
    tc_value *rows = tc_emit_onnx_unsqueeze(b, tc_emit_onnx_positions(b, scores, 1), TC_SHAPE(1));
    tc_value *is_real = TC_OP(b, TC_ONNX_Less, tc_emit_onnx_cast(b, rows, TERCEL_FLOAT32),
                              tc_emit_onnx_cast(b, count, TERCEL_FLOAT32));
    return TC_OP(b, TC_ONNX_Where, is_real, scores, tc_emit_float(b, 0));
}

static tc_value *read_scores(const decoding *d) {
    tc_builder *b = d->b;
    const tc_output_rule *rule = d->rule;
    const bool are_logits = rule->score_form == TC_SCORE_SIGMOID;
    tc_value *scores = read_field(d, &rule->scores);
    if (are_logits) scores = TC_OP(b, TC_ONNX_Sigmoid, scores);
    if (rule->score_form == TC_SCORE_SOFTMAX) scores = TC_OP(b, TC_ONNX_Softmax, scores);
    if (rule->background == TC_BACKGROUND_LAST && !rule->classes.given)
        scores = columns(b, scores, 0, -1);
    if (rule->objectness.given) {
        tc_value *objectness = read_field(d, &rule->objectness);
        if (are_logits) objectness = TC_OP(b, TC_ONNX_Sigmoid, objectness);
        scores = TC_OP(b, TC_ONNX_Mul, scores, objectness);
    }
    return of_real_rows(d, scores);
}

/* ---- The way back to the frame --------------------------------------------------------------- */

/* The last axis of `x` is pairs of x and y, or the first `count` numbers of such. */
static tc_value *in_frame(const decoding *d, tc_value *x, int rank, int64_t count, bool clips) {
    tc_builder *b = d->b;
    tc_value *way[] = {d->p->offsets, d->p->scales, d->p->sides};
    for (size_t i = 0; i < TC_COUNT(way); i++) {
        if (count < 4) way[i] = columns(b, way[i], 0, count);
        if (rank == 4) way[i] = tc_emit_onnx_unsqueeze(b, way[i], TC_SHAPE(1));
    }
    x = TC_OP(b, TC_ONNX_Div, TC_OP(b, TC_ONNX_Sub, x, way[0]), way[1]);
    if (!clips) return x;
    return TC_OP(b, TC_ONNX_Min, TC_OP(b, TC_ONNX_Max, x, tc_emit_float(b, 0)), way[2]);
}

/* The rest of a saved pipeline's rows are zeros. A detector never reads them. */
static void add_rows(const decoding *d, tc_picks picks, const char *name, tc_value *x,
                     tercel_type type, tc_shape row) {
    tc_builder *b = d->b;
    tc_shape shape = TC_SHAPE(d->p->batch, d->rule->max_detections);
    tc_value *is_real = TC_OP(b, TC_ONNX_Greater, picks.scores, tc_emit_float(b, 0));
    for (int k = 0; k < row.rank; k++) {
        shape.dims[shape.rank++] = row.dims[k];
        is_real = tc_emit_onnx_unsqueeze(b, is_real, TC_SHAPE(-1));
    }
    if (d->p->is_standard) x = TC_OP(b, TC_ONNX_Where, is_real, x, tc_emit_scalar(b, type, 0));
    tc_add_pipeline_output(d->p, name, x, type, shape);
}

static tc_value *rotated_in_frame(const decoding *d, tc_value *boxes) {
    tc_builder *b = d->b;
    tc_value *sizes =
        TC_OP(b, TC_ONNX_Div, columns(b, boxes, 2, 4), columns(b, d->p->scales, 0, 2));
    return TC_EMIT_ONNX_CONCAT(b, 2, in_frame(d, columns(b, boxes, 0, 2), 3, 2, false), sizes,
                               columns(b, boxes, 4, 5));
}

static tc_value *enclosing_boxes(tc_builder *b, tc_value *rotated) {
    tc_value *centres = columns(b, rotated, 0, 2), *angles = columns(b, rotated, 4, 5);
    tc_value *halves = TC_OP(b, TC_ONNX_Mul, columns(b, rotated, 2, 4), tc_emit_float(b, 0.5F));
    tc_value *along = TC_OP(b, TC_ONNX_Mul, halves, TC_OP(b, TC_ONNX_Cos, angles));
    tc_value *across =
        TC_OP(b, TC_ONNX_Mul, reordered(b, halves, TC_SHAPE(1, 0)), TC_OP(b, TC_ONNX_Sin, angles));
    tc_value *reach =
        TC_OP(b, TC_ONNX_Add, TC_OP(b, TC_ONNX_Abs, along), TC_OP(b, TC_ONNX_Abs, across));
    return TC_EMIT_ONNX_CONCAT(b, 2, TC_OP(b, TC_ONNX_Sub, centres, reach),
                               TC_OP(b, TC_ONNX_Add, centres, reach));
}

static tc_value *keypoints_in_frame(const decoding *d, tc_picks picks) {
    tc_builder *b = d->b;
    const int64_t size = d->rule->keypoint_size;
    tc_value *points = tc_emit_onnx_rows(b, read_field(d, &d->rule->keypoints), picks.rows);
    points = tc_emit_onnx_reshape(b, points, TC_SHAPE(0, 0, -1, size));
    tc_value *places = in_pixels(d, columns(b, points, 0, 2), TC_SHAPE(TC_X, TC_Y));
    places = in_frame(d, places, 4, 2, !d->rule->unclipped);
    if (size > 2) return TC_EMIT_ONNX_CONCAT(b, 3, places, columns(b, points, 2, 3));
    return TC_OP(b, TC_ONNX_Pad, places, TC_EMIT_LIST(b, 0, 0, 0, 0, 0, 0, 0, 1),
                 tc_emit_float(b, 1));
}

static void add_masks(const decoding *d, tc_picks picks) {
    const size_t output = d->rule->masks.index;
    tc_value *masks = read_output(d, output), *terms = NULL;
    if (rank_of(d, output) == 5) masks = TC_OP(d->b, TC_ONNX_Squeeze, masks, TC_EMIT_LIST(d->b, 2));
    if (d->rule->mask_terms.given)
        terms = read_field(d, &d->rule->mask_terms);
    else if (d->p->is_standard)
        masks = never_empty(d, masks, 4);
    tc_add_mask_outputs(d->p, masks, d->network[output]->declared, terms, picks);
}

static tc_value *picked_classes(const decoding *d, tc_picks picks) {
    if (!d->rule->classes.given) return picks.classes;
    tc_value *classes = tc_emit_onnx_rows(d->b, read_field(d, &d->rule->classes), picks.rows);
    return tc_emit_onnx_cast(d->b, tc_emit_onnx_reshape(d->b, classes, TC_SHAPE(0, -1)),
                             TERCEL_INT32);
}

tc_status tc_add_pipeline_outputs(tc_pipeline *p) {
    tc_builder *b = p->b;
    const tc_output_rule *rule = &p->preset->outputs;
    const decoding d = {p, b, rule, b->graph->sink->inputs};
    tc_value *table = read_boxes(&d);
    const tc_picks picks = tc_emit_selection(p, table, read_scores(&d));
    tc_value *rotated =
        rule->angle.given ? rotated_in_frame(&d, tc_emit_onnx_rows(b, table, picks.rows)) : NULL;
    tc_value *boxes =
        rotated ? enclosing_boxes(b, rotated) : in_frame(&d, picks.boxes, 3, 4, !rule->unclipped);
    tc_add_pipeline_output(p, TC_OUTPUT_COUNT, picks.count, TERCEL_INT32, TC_SHAPE(p->batch, 1));
    add_rows(&d, picks, TC_OUTPUT_BOXES, boxes, TERCEL_FLOAT32, TC_SHAPE(4));
    add_rows(&d, picks, TC_OUTPUT_SCORES, picks.scores, TERCEL_FLOAT32, (tc_shape){0});
    add_rows(&d, picks, TC_OUTPUT_CLASSES, picked_classes(&d, picks), TERCEL_INT32, (tc_shape){0});
    if (rotated) add_rows(&d, picks, TC_OUTPUT_ROTATED, rotated, TERCEL_FLOAT32, TC_SHAPE(5));
    if (rule->keypoints.given)
        add_rows(&d, picks, TC_OUTPUT_KEYPOINTS, keypoints_in_frame(&d, picks), TERCEL_FLOAT32,
                 TC_SHAPE(rule->keypoint_count > 0 ? rule->keypoint_count : -1, 3));
    if (rule->masks.given) add_masks(&d, picks);
    return b->status;
}
