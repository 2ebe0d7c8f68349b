/* The outputs for masks. A detector gets the parts that its host code needs. A saved pipeline gives
 * probabilities [B,rows,h,w], for only as many rows as some frame has detections. */
#include "tools/detect/pipeline.h"

bool tc_masks_cover_boxes(const tc_preset *preset, int64_t height, int64_t width,
                          const int64_t canvas[2]) {
    const tc_output_rule *rule = &preset->outputs;
    if (rule->mask_terms.given || rule->mask_form == TC_MASK_COVERS_INPUT) return false;
    return rule->mask_form == TC_MASK_COVERS_BOX ||
           (height >= 0 && width >= 0 && (height != canvas[TC_Y] || width != canvas[TC_X]));
}

static void add_parts(tc_pipeline *p, tc_value *masks, tc_value *terms, tc_picks picks) {
    const int64_t rows = p->preset->outputs.max_detections;
    tc_add_pipeline_output(p, TC_OUTPUT_MASKS, masks, TERCEL_FLOAT32,
                           TC_SHAPE(p->batch, -1, -1, -1));
    tc_add_pipeline_output(p, TC_OUTPUT_MASK_BOXES, picks.boxes, TERCEL_FLOAT32,
                           TC_SHAPE(p->batch, rows, 4));
    if (terms)
        tc_add_pipeline_output(p, TC_OUTPUT_MASK_TERMS, tc_emit_onnx_rows(p->b, terms, picks.rows),
                               TERCEL_FLOAT32, TC_SHAPE(p->batch, rows, -1));
    else
        tc_add_pipeline_output(p, TC_OUTPUT_MASK_ROWS, picks.rows, TERCEL_INT32,
                               TC_SHAPE(p->batch, rows));
}

static tc_value *sum_prototypes(tc_builder *b, tc_value *prototypes, tc_value *terms) {
    tc_value *sums =
        TC_OP(b, TC_ONNX_MatMul, terms, tc_emit_onnx_reshape(b, prototypes, TC_SHAPE(0, 0, -1)));
    tc_value *sides = tc_emit_onnx_slice(b, TC_OP(b, TC_ONNX_Shape, prototypes), 0, 2, 4);
    return TC_OP(b, TC_ONNX_Reshape, sums, TC_EMIT_ONNX_CONCAT(b, 0, TC_EMIT_LIST(b, 0, 0), sides));
}

static tc_value *element(tc_builder *b, tc_value *x, int index) {
    x = TC_OP(b, TC_ONNX_Gather, tc_emit_onnx_reshape(b, x, TC_SHAPE(-1)),
              tc_emit_integer(b, index));
    return tc_emit_onnx_cast(b, x, TERCEL_FLOAT32);
}

/* Where the middles of the result's cells, which cover the frame, lie in the network's picture. */
static tc_value *cell_positions(const tc_pipeline *p, tc_value *cells, int axis) {
    tc_builder *b = p->b;
    tc_value *extent =
        TC_OP(b, TC_ONNX_Mul, element(b, p->sides, axis), element(b, p->scales, axis));
    tc_value *positions =
        TC_OP(b, TC_ONNX_Mul, tc_emit_cell_centres(b, cells), TC_OP(b, TC_ONNX_Div, extent, cells));
    return TC_OP(b, TC_ONNX_Add, positions, element(b, p->offsets, axis));
}

/* [B,rows,1,w] or [B,rows,h,1]. */
static tc_value *within_boxes(tc_builder *b, tc_value *positions, tc_value *boxes, int axis) {
    tc_value *low = tc_emit_onnx_slice(b, boxes, 2, axis, axis + 1);
    tc_value *high = tc_emit_onnx_slice(b, boxes, 2, axis + 2, axis + 3);
    tc_value *within = TC_OP(b, TC_ONNX_And, TC_OP(b, TC_ONNX_GreaterOrEqual, positions, low),
                             TC_OP(b, TC_ONNX_Less, positions, high));
    return tc_emit_onnx_unsqueeze(b, within, TC_SHAPE(axis == TC_X ? 2 : 3));
}

/* Leaves out the padding. `within` receives, for each axis, which cells are in their box. */
static tc_value *over_frame(const tc_pipeline *p, tc_value *masks, tc_value *boxes,
                            tc_value *within[2]) {
    tc_builder *b = p->b;
    const bool has_padding =
        p->preset->picture.resize != TC_RESIZE_STRETCH &&
        (p->preset->picture.resize != TC_RESIZE_FIT || p->preset->picture.stride);
    for (int axis = TC_X; axis <= TC_Y; axis++) {
        tc_value *cells = element(b, TC_OP(b, TC_ONNX_Shape, masks), 3 - axis);
        tc_value *positions = cell_positions(p, cells, axis);
        within[axis] = within_boxes(b, positions, boxes, axis);
        if (!has_padding) continue;
        tc_value *centres = TC_OP(b, TC_ONNX_Mul, positions,
                                  TC_OP(b, TC_ONNX_Div, cells, element(b, p->canvas, axis)));
        masks = tc_emit_resampled(b, masks, 3 - axis,
                                  TC_OP(b, TC_ONNX_Sub, centres, tc_emit_float(b, 0.5F)));
    }
    return masks;
}

static tc_value *standard_masks(const tc_pipeline *p, tc_value *masks, bool cover_boxes,
                                tc_value *terms, tc_picks picks) {
    tc_builder *b = p->b;
    tc_value *count = tc_emit_most_picks(b, picks), *within[2] = {0};
    tc_value *rows = tc_emit_onnx_prefix(b, picks.rows, 1, count);
    masks = terms ? sum_prototypes(b, masks, tc_emit_onnx_rows(b, terms, rows))
                  : tc_emit_onnx_rows(b, masks, rows);
    if (!cover_boxes)
        masks = over_frame(p, masks, tc_emit_onnx_prefix(b, picks.boxes, 1, count), within);
    if (terms || p->preset->outputs.mask_logits) masks = TC_OP(b, TC_ONNX_Sigmoid, masks);
    tc_value *zero = tc_emit_float(b, 0);
    tc_value *shows =
        TC_OP(b, TC_ONNX_Greater, tc_emit_onnx_prefix(b, picks.scores, 1, count), zero);
    shows = tc_emit_onnx_unsqueeze(b, shows, TC_SHAPE(2, 3));
    if (terms)
        shows = TC_OP(b, TC_ONNX_And, TC_OP(b, TC_ONNX_And, shows, within[TC_X]), within[TC_Y]);
    return TC_OP(b, TC_ONNX_Where, shows, masks, zero);
}

void tc_add_mask_outputs(tc_pipeline *p, tc_value *masks, const tercel_port *port, tc_value *terms,
                         tc_picks picks) {
    if (!p->is_standard) {
        add_parts(p, masks, terms, picks);
        return;
    }
    const int64_t height = port->shape[port->rank - 2], width = port->shape[port->rank - 1];
    const bool cover_boxes =
        tc_masks_cover_boxes(p->preset, height, width, p->preset->picture.sides);
    tc_add_pipeline_output(p, TC_OUTPUT_MASKS, standard_masks(p, masks, cover_boxes, terms, picks),
                           TERCEL_FLOAT32, TC_SHAPE(p->batch, -1, height, width));
}
