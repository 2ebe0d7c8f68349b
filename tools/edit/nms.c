/* Appends an NMS node, and changes the thresholds of those that are there. */
#include "plugins/nms/nms.h"
#include "engine/graph/onnx_shorthand.h"
#include "plugins/nms/thresholds.h"
#include "tools/edit/inference.h"

#include <math.h>
#include <string.h>

static const char *const output_names[] = {"num_detections", "detection_boxes", "detection_scores",
                                           "detection_classes"};

static tc_status check_thresholds(const float *score, const float *iou) {
    if (score && !(*score >= 0 && isfinite(*score)))
        return TC_BAD_EDIT("the score threshold is %g, but must be at least 0", *score);
    if (iou && !(*iou > 0 && *iou <= 1))
        return TC_BAD_EDIT("the IoU threshold is %g, but must be above 0 and at most 1", *iou);
    return TERCEL_OK;
}

/* By the node's name, `tercel run` knows that these outputs are not TensorFlow's. */
static tc_status add_plugin(tc_edit *edit, const tercel_nms_spec *spec, tc_value **outputs) {
    tc_graph *graph = edit->document.graph;
    tc_value *inputs[3];
    TC_TRY(tc_find_nms_inputs(edit, spec, inputs));
    tc_builder b = {.graph = graph, .name = "nms", .opset = 1};
    tc_emit_onnx_outputs(
        &b, TC_TRT_EfficientNMS_TRT,
        TC_ATTRIBUTES(
            TC_STRING("plugin_version", "1"),
            TC_FLOAT("score_threshold", spec->score_threshold ? *spec->score_threshold : 0.25F),
            TC_FLOAT("iou_threshold", spec->iou_threshold ? *spec->iou_threshold : 0.45F),
            TC_INT("max_output_boxes", spec->max_boxes ? (int64_t)spec->max_boxes : 100),
            TC_INT("background_class", spec->background_class ? *spec->background_class : -1),
            TC_INT("score_activation", spec->sigmoid), TC_INT("box_coding", spec->centres),
            TC_INT("class_agnostic", spec->class_agnostic)),
        inputs, spec->anchors ? 3 : 2, outputs, TC_COUNT(output_names));
    TC_TRY(b.status);
    graph->last->name = "nms";
    for (size_t i = 0; i < TC_COUNT(output_names); i++) outputs[i]->name = output_names[i];
    return TERCEL_OK;
}

tc_status tc_edit_append_nms(tc_edit *edit, const tercel_nms_spec *spec) {
    tc_graph *graph = edit->document.graph;
    tc_value *outputs[TC_COUNT(output_names)];
    tc_inference inference;
    if (!spec->boxes || !spec->scores) return TC_BAD_EDIT("NMS needs both boxes and scores");
    if (spec->max_boxes > INT32_MAX) return TC_BAD_EDIT("%zu boxes are too many", spec->max_boxes);
    TC_TRY(check_thresholds(spec->score_threshold, spec->iou_threshold));
    TC_TRY(add_plugin(edit, spec, outputs));
    TC_TRY(tc_node_set_inputs(graph, graph->sink, outputs, TC_COUNT(outputs)));
    TC_TRY(tc_infer_graph(&inference, &edit->scratch, graph, TC_SMALL_STAND_INS));
    if (inference.culprit == graph->last) return tc_inference_fail(&inference);
    return tc_declare_inferred(edit, outputs, NULL, TC_COUNT(outputs));
}

typedef struct search {
    const char *name;
    tc_thresholds thresholds;
    size_t seen, named;
} search;

/* Lists the NMS nodes in the message as it goes, in case none is the right one. */
static tc_status set_named(search *b, tc_graph *graph) {
    TC_FOR_NODES (node, graph) {
        for (size_t i = 0; i < node->attribute_count; i++)
            if (node->attributes[i].graph) TC_TRY(set_named(b, node->attributes[i].graph));
        if (!tc_is_nms(node)) continue;
        tc_message_append("%s '%s'", b->seen++ ? "," : "; it has", tc_node_label(node));
        if (!b->name || strcmp(b->name, tc_node_label(node)) != 0) continue;
        TC_TRY(tc_set_thresholds(graph, node, b->thresholds));
        b->named++;
    }
    return TERCEL_OK;
}

tc_status tc_edit_set_thresholds(tc_edit *edit, const char *name, const float *score,
                                 const float *iou) {
    search b = {.name = name, .thresholds = {.score = score, .iou = iou}};
    TC_TRY(check_thresholds(score, iou));
    tc_message_set("the model has no NMS node");
    if (name) tc_message_append(" '%s'", name);
    TC_TRY(set_named(&b, edit->document.graph));
    if (name ? !b.named : !b.seen) return TERCEL_ERROR_ARGUMENT;
    return name ? TERCEL_OK : tc_set_last_thresholds(edit->document.graph, b.thresholds);
}
