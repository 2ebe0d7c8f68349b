/* NMS among rotated boxes in ONNX's operators. There is no operator for it, so it is a Loop. Each
 * trip keeps the best candidate of every group, and drops those that overlap it. */
#include "plugins/nms/host.h"
#include "plugins/rotated/formulas.h"

/* The body's inputs. From REMAINING on, they are carried from trip to trip. */
enum { TRIP, GOES_ON, REMAINING, KEPT, BOXES, RIVALRIES, INPUTS };

static tc_status add_input(tc_graph *body, size_t index) {
    static const int64_t free_sizes[] = {-1, -1, -1};
    static const char *const no_names[] = {"", "", ""};
#define PORT(label, element, axes)                                                                 \
    {                                                                                              \
        .name = (label), .type = (element), .has_shape = true, .rank = (axes),                     \
        .shape = free_sizes, .dim_names = no_names                                                 \
    }
    static const tercel_port ports[INPUTS] = {
        PORT("trip", TERCEL_INT64, 0),        PORT("goes_on", TERCEL_BOOL, 0),
        PORT("remaining", TERCEL_FLOAT32, 2), PORT("kept", TERCEL_FLOAT32, 2),
        PORT("boxes", TERCEL_FLOAT32, 3),     PORT("rivalries", TERCEL_INT64, 1)};
    tc_value *input = tc_value_create(body, ports[index].name);
    TC_TRY_MEMORY(input);
    input->declared = &ports[index];
    TC_PUSH(body->pool, &body->inputs, input);
    return TERCEL_OK;
}

/* Whether `x` reaches or passes a threshold. */
static tc_value *passes(tc_builder *b, tc_value *x, float threshold, bool inclusive) {
    tc_value *above = TC_OP(b, TC_ONNX_Greater, x, TC_NUMBER(threshold));
    return inclusive ? TC_OP(b, TC_ONNX_Or, above, TC_OP(b, TC_ONNX_Equal, x, TC_NUMBER(threshold)))
                     : above;
}

/* Which candidates the one at `best`, [G,1], suppresses. */
static tc_value *find_clashes(tc_builder *b, const tc_nms_params *nms, tc_value *const *in,
                              tc_value *best) {
    tc_value *places = TC_OP(b, TC_ONNX_Expand, tc_emit_onnx_unsqueeze(b, best, TC_SHAPE(2)),
                             TC_EMIT_LIST(b, 1, 1, 5));
    tc_value *box =
        TC_OP_WITH(b, TC_ONNX_GatherElements, TC_ATTRIBUTES(TC_INT("axis", 1)), in[BOXES], places);
    tc_value *iou =
        (nms->overlap == TC_OVERLAP_POLYGONS ? tc_emit_polygon_iou : tc_emit_gaussian_iou)(
            b, tc_emit_rotated_boxes(b, box), tc_emit_rotated_boxes(b, in[BOXES]));
    tc_value *are_rivals =
        TC_OP(b, TC_ONNX_Equal, in[RIVALRIES], TC_OP(b, TC_ONNX_Gather, in[RIVALRIES], best));
    return TC_OP(b, TC_ONNX_And, are_rivals,
                 passes(b, tc_emit_onnx_reshape(b, iou, TC_SHAPE(0, 0)), nms->iou_threshold,
                        nms->drops_equal_iou));
}

static tc_status fill_body(tc_builder *b, const tc_nms_params *nms) {
    for (size_t i = 0; i < INPUTS; i++) TC_TRY(add_input(b->graph, i));
    tc_value *const *in = b->graph->inputs.items, *no_score = TC_NUMBER(-INFINITY), *out[INPUTS];
    tc_value *best = TC_OP_WITH(b, TC_ONNX_ArgMax, TC_ATTRIBUTES(TC_INT("axis", 1)), in[REMAINING]);
    tc_value *is_best = TC_OP(b, TC_ONNX_Equal, tc_emit_onnx_positions(b, in[REMAINING], 1), best);
    tc_value *goes = TC_OP(b, TC_ONNX_Or, is_best, find_clashes(b, nms, in, best));
    out[REMAINING] = TC_OP(b, TC_ONNX_Where, goes, no_score, in[REMAINING]);
    out[KEPT] =
        TC_OP(b, TC_ONNX_Max, in[KEPT], TC_OP(b, TC_ONNX_Where, is_best, in[REMAINING], no_score));
    tc_value *next =
        TC_OP_WITH(b, TC_ONNX_ReduceMax, TC_ATTRIBUTES(TC_INT("keepdims", 0)), out[REMAINING]);
    out[GOES_ON] = TC_OP(b, TC_ONNX_Greater, next, no_score);
    for (size_t i = BOXES; i < INPUTS; i++) out[i] = TC_OP(b, TC_ONNX_Identity, in[i]);
    TC_TRY(b->status);
    for (size_t i = GOES_ON; i < INPUTS; i++) out[i]->declared = in[i]->declared;
    return tc_node_set_inputs(b->graph, b->graph->sink, out + GOES_ON, INPUTS - GOES_ON);
}

static tc_status make_body(const tc_builder *outer, const tc_nms_params *nms, tc_graph **body) {
    tc_pool *pool = outer->graph->pool;
    TC_TRY_MEMORY(*body = tc_graph_create(pool, outer->graph->settings, TC_AS_WRITTEN));
    tc_builder b = {.graph = *body,
                    .name = tc_pool_format(pool, "%s/body", outer->name),
                    .opset = outer->opset};
    TC_TRY_MEMORY(b.name);
    return fill_body(&b, nms);
}

tc_value *tc_emit_rotated_nms(tc_builder *b, const tc_nms_params *nms, tc_value *boxes,
                              tc_value *scores, tc_value *classes) {
    tc_graph *body = NULL;
    if (b->status == TERCEL_OK) b->status = make_body(b, nms, &body);
    tc_value *no_score = TC_NUMBER(-INFINITY), *results[INPUTS - REMAINING];
    tc_value *passing = passes(b, scores, nms->score_threshold, nms->keeps_equal_score);
    tc_value *rivalries = TC_OP(b, TC_ONNX_Mod, tc_emit_onnx_positions(b, scores, 1),
                                classes ? classes : TC_EMIT_LIST(b, 1));
    tc_emit_onnx_outputs(
        b, TC_ONNX_Loop, TC_ATTRIBUTES(TC_ATTRIBUTE("body", GRAPH, 1, .graph = body)),
        TC_VALUES(tc_emit_integer(b, nms->most_kept), tc_emit_scalar(b, TERCEL_BOOL, true),
                  TC_OP(b, TC_ONNX_Where, passing, scores, no_score),
                  TC_OP(b, TC_ONNX_Expand, no_score, TC_OP(b, TC_ONNX_Shape, scores)), boxes,
                  rivalries),
        results, TC_COUNT(results));
    return results[KEPT - REMAINING];
}

/* Rows of image, class and box, with each class's best first. */
tc_status tc_lower_rotated_selection(tc_builder *b, tc_lowering *l) {
    tc_value *scores = l->inputs[TC_NMS_SCORES], *shape = TC_OP(b, TC_ONNX_Shape, scores);
    tc_value *count = tc_emit_onnx_size(b, scores, 2), *any = TC_EMIT_LIST(b, -1), *ranked[2];
    tc_value *five = TC_EMIT_LIST(b, 5);
    tc_value *boxes =
        TC_OP(b, TC_ONNX_Expand, tc_emit_onnx_unsqueeze(b, l->inputs[TC_NMS_BOXES], TC_SHAPE(1)),
              TC_EMIT_ONNX_CONCAT(b, 0, shape, five));
    tc_value *kept =
        tc_emit_rotated_nms(b, l->params, TC_EMIT_ONNX_RESHAPE(b, boxes, any, count, five),
                            TC_EMIT_ONNX_RESHAPE(b, scores, any, count), NULL);
    tc_emit_onnx_outputs(b, TC_ONNX_TopK, NULL,
                         TC_VALUES(TC_OP(b, TC_ONNX_Reshape, kept, shape), count), ranked, 2);
    tc_value *places =
        TC_OP(b, TC_ONNX_NonZero, TC_OP(b, TC_ONNX_Greater, ranked[0], TC_NUMBER(-INFINITY)));
    places = tc_emit_onnx_transpose(b, places, TC_SHAPE(1, 0));
    tc_value *box = TC_OP(b, TC_ONNX_GatherND, ranked[1], places);
    l->outputs[0] = TC_EMIT_ONNX_CONCAT(b, 1, tc_emit_onnx_slice(b, places, 1, 0, 2),
                                        tc_emit_onnx_unsqueeze(b, box, TC_SHAPE(1)));
    return TERCEL_OK;
}
