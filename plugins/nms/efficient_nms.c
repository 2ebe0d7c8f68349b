/* TensorRT's EfficientNMS_TRT and EfficientNMS_ONNX_TRT, and the two that TensorRT-YOLO has
 * derived from the first. */
#include "plugins/common/fields.h"
#include "plugins/nms/host.h"

static tc_status parse_common(tc_parse *p, tc_nms_params *nms) {
    const size_t cap = p->graph->settings->nms_max_candidates;
    nms->corners = TC_CORNERS_SHIFTED;
    nms->keeps_equal_score = nms->drops_equal_iou = true;
    nms->most_considered = cap > 0 && cap < INT32_MAX ? (int32_t)cap : INT32_MAX;
    nms->score_threshold = tc_field_float(p, "score_threshold", 0.5F);
    nms->iou_threshold = tc_field_float(p, "iou_threshold", 0.5F);
    TC_REQUIRE(nms->score_threshold >= 0, "score_threshold is %g, but must be at least 0",
               nms->score_threshold);
    TC_REQUIRE(nms->iou_threshold > 0, "iou_threshold is %g, but must be above 0",
               nms->iou_threshold);
    return tc_check_plugin_version(p, 1);
}

static tc_status parse_detections(tc_parse *p, void *params) {
    tc_nms_params *nms = params;
    TC_TRY(parse_common(p, nms));
    nms->form = TC_NMS_DETECTIONS;
    nms->most_kept = tc_field_int(p, "max_output_boxes", 100, 1, INT32_MAX);
    nms->background = tc_field_int(p, "background_class", -1, INT32_MIN, INT32_MAX);
    nms->centres = tc_field_flag(p, "box_coding", false);
    nms->class_agnostic = tc_field_flag(p, "class_agnostic", false);
    if (tc_field_flag(p, "score_activation", false)) {
        const float probability = nms->score_threshold;
        nms->activation = TC_SCORES_SIGMOID_AFTER;
        nms->score_threshold = probability > 0 ? logf(probability / (1 - probability)) : -32768;
    }
    return TERCEL_OK;
}

static tc_status parse_rotated(tc_parse *p, void *params) {
    ((tc_nms_params *)params)->overlap = TC_OVERLAP_GAUSSIANS;
    return parse_detections(p, params);
}

static tc_status parse_triples(tc_parse *p, void *params) {
    tc_nms_params *nms = params;
    nms->form = TC_NMS_TRIPLES;
    tc_require_attribute(p, "max_output_boxes_per_class");
    nms->most_kept = tc_field_int(p, "max_output_boxes_per_class", 1, 1, INT32_MAX);
    nms->background = -1;
    nms->centres = tc_field_flag(p, "center_point_box", false);
    return parse_common(p, nms);
}

static tc_status check_anchors(const tc_tensor *anchors, const tc_tensor *boxes) {
    if (!anchors) return TERCEL_OK;
    TC_TRY(tc_expect_same_type(anchors, "anchors", boxes->type));
    const int64_t images = anchors->shape.dims[0] == 1 ? 1 : boxes->shape.dims[0];
    return tc_expect_shape(anchors, "anchors",
                           TC_SHAPE(images, boxes->shape.dims[1], tc_shape_last(&boxes->shape)));
}

static tc_status infer_detections(const tc_call *call) {
    TC_TRY(tc_nms_check_inputs(call));
    TC_TRY(check_anchors(tc_input(call, TC_NMS_ANCHORS), call->inputs[TC_NMS_BOXES]));
    tc_nms_set_detections(call);
    return TERCEL_OK;
}

static tc_status infer_triples(const tc_call *call) {
    TC_TRY(tc_nms_check_inputs(call));
    const int64_t images = call->inputs[TC_NMS_BOXES]->shape.dims[0];
    const int64_t rows = images * ((const tc_nms_params *)call->params)->most_kept;
    tc_set_output(call, 0, TERCEL_INT32, TC_SHAPE(rows, 3));
    return TERCEL_OK;
}

#define EFFICIENT_NMS(type, most_inputs, least_outputs, most_outputs, parser, form)                \
    TC_OPERATOR(TRT, type, .inputs = {2, most_inputs}, .outputs = {least_outputs, most_outputs},   \
                .params_size = sizeof(tc_nms_params), .parse = (parser), .infer = infer_##form,    \
                .run = tc_nms_reference, .lower = tc_lower_nms)

EFFICIENT_NMS(EfficientNMS_TRT, 3, 4, 5, parse_detections, detections);
EFFICIENT_NMS(EfficientIdxNMS_TRT, 3, 4, 5, parse_detections, detections);
EFFICIENT_NMS(EfficientRotatedNMS_TRT, 3, 4, 5, parse_rotated, detections);
EFFICIENT_NMS(EfficientNMS_ONNX_TRT, 2, 1, 1, parse_triples, triples);
