/* Chooses the detections among a network's rows: by score, and by NMS if the preset has it. */
#include "engine/graph/attributes.h"
#include "engine/graph/lowering.h"
#include "plugins/nms/nms.h"
#include "tools/detect/pipeline.h"

/* Ultralytics considers as many. The standard form has a table of all pairs, so it takes fewer. */
enum { ROTATED_CANDIDATES = 30000, STANDARD_ROTATED_CANDIDATES = 5000 };

/* Replaces the node that was just emitted by its standard form. */
static tc_status lower_last(tc_builder *b, tc_value **outputs) {
    tc_node *node = b->graph->last;
    TC_TRY(tc_bind_node(b->graph, node, node->op));
    tc_lowering l = {.params = node->params, .type = TERCEL_FLOAT32};
    for (size_t i = 0; i < node->input_count; i++) l.inputs[i] = node->inputs[i];
    TC_TRY(node->op->lower(b, &l));
    for (size_t i = 0; i < node->output_count; i++) outputs[i] = l.outputs[i];
    tc_node_remove(b->graph, node);
    return b->status;
}

static void emit_own(const tc_pipeline *p, tc_op_id op, const tc_attribute *attributes,
                     tc_value *const *inputs, size_t input_count, tc_value **outputs,
                     size_t output_count) {
    tc_emit_onnx_outputs(p->b, op, attributes, inputs, input_count, outputs, output_count);
    if (p->is_standard && p->b->status == TERCEL_OK) p->b->status = lower_last(p->b, outputs);
}

static tc_picks pick(const tc_pipeline *p, tc_value *boxes, tc_value *scores,
                     const tc_attribute *how) {
    tc_value *made[TC_MOST_PLUGIN_OUTPUTS];
    emit_own(p, TC_PRIM_Select, how, TC_VALUES(boxes, scores), made, TC_COUNT(made));
    return (tc_picks){made[0], made[1], made[2], made[3], made[4]};
}

static tc_picks pick_by_rule(const tc_pipeline *p, tc_value *boxes, tc_value *scores,
                             bool suppresses, int64_t most) {
    const tc_output_rule *rule = &p->preset->outputs;
    const bool by_class = !rule->classes.given;
    return pick(
        p, boxes, scores,
        TC_ATTRIBUTES(
            TC_FLOAT("score_threshold", rule->score_threshold),
            TC_FLOAT("iou_threshold", suppresses ? rule->iou_threshold : TC_NO_SUPPRESSION),
            TC_INT("centres", rule->box_format == TC_BOX_CXCYWH),
            TC_INT("class_agnostic", suppresses && rule->class_agnostic),
            TC_INT("best_class_only", by_class && !rule->every_class),
            TC_INT("background", by_class && rule->background == TC_BACKGROUND_FIRST ? 0 : -1),
            TC_INT("most", most)));
}

tc_value *tc_emit_most_picks(tc_builder *b, tc_picks picks) {
    tc_value *most = TC_OP_WITH(b, TC_ONNX_ReduceMax, TC_ATTRIBUTES(TC_INT("keepdims", 0)),
                                tc_emit_onnx_cast(b, picks.count, TERCEL_INT64));
    return TC_OP(b, TC_ONNX_Max, most, TC_EMIT_LIST(b, 1));
}

static tc_picks without_padding(tc_builder *b, tc_picks picks) {
    tc_value *count = tc_emit_most_picks(b, picks);
    return (tc_picks){.boxes = tc_emit_onnx_prefix(b, picks.boxes, 1, count),
                      .scores = tc_emit_onnx_prefix(b, picks.scores, 1, count),
                      .classes = tc_emit_onnx_prefix(b, picks.classes, 1, count),
                      .rows = tc_emit_onnx_prefix(b, picks.rows, 1, count)};
}

/* Lists the candidates in order, takes the score from those that are overlapped, and picks again.
 */
static tc_picks suppress_rotated(const tc_pipeline *p, tc_value *rotated, tc_value *upright,
                                 tc_value *scores) {
    tc_builder *b = p->b;
    const tc_output_rule *rule = &p->preset->outputs;
    tc_picks all = pick_by_rule(p, upright, scores, false,
                                p->is_standard ? STANDARD_ROTATED_CANDIDATES : ROTATED_CANDIDATES);
    if (p->is_standard) all = without_padding(b, all);
    emit_own(p, TC_PRIM_DropRotated,
             TC_ATTRIBUTES(TC_FLOAT("iou_threshold", rule->iou_threshold),
                           TC_INT("class_agnostic", rule->class_agnostic)),
             TC_VALUES(rotated, all.rows, all.classes, all.scores), &scores, 1);
    tc_picks kept = pick(p, all.boxes, tc_emit_onnx_unsqueeze(b, scores, TC_SHAPE(2)),
                         TC_ATTRIBUTES(TC_INT("most", rule->max_detections)));
    kept.classes = tc_emit_onnx_rows(b, all.classes, kept.rows);
    kept.rows = tc_emit_onnx_rows(b, all.rows, kept.rows);
    return kept;
}

tc_picks tc_emit_selection(tc_pipeline *p, tc_value *boxes, tc_value *scores) {
    const tc_output_rule *rule = &p->preset->outputs;
    const bool suppresses = rule->nms && !rule->classes.given;
    tc_value *upright = rule->angle.given ? tc_emit_onnx_slice(p->b, boxes, 2, 0, 4) : boxes;
    if (suppresses && rule->angle.given) return suppress_rotated(p, boxes, upright, scores);
    return pick_by_rule(p, upright, scores, suppresses, rule->max_detections);
}
