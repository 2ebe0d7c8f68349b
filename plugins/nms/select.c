/* TC_PRIM_Select, with which a preset picks its detections. It has the inputs and outputs of
 * EfficientNMS_TRT, and the comparisons of the detectors' own Python code: a score must be above
 * its threshold, and so must an IoU to suppress. */
#include "engine/graph/attributes.h"
#include "plugins/nms/host.h"

static tc_status parse(tc_parse *p, void *params) {
    *(tc_nms_params *)params = (tc_nms_params){
        .form = TC_NMS_DETECTIONS,
        .score_threshold = tc_attribute_float(p, "score_threshold", 0),
        .iou_threshold = tc_attribute_float(p, "iou_threshold", TC_NO_SUPPRESSION),
        .centres = tc_attribute_flag(p, "centres", false),
        .class_agnostic = tc_attribute_flag(p, "class_agnostic", false),
        .best_class_only = tc_attribute_flag(p, "best_class_only", false),
        .background = (int32_t)tc_attribute_int(p, "background", -1),
        .most_kept = (int32_t)tc_attribute_int(p, "most", 1),
        .most_considered = INT32_MAX,
    };
    return TERCEL_OK;
}

static tc_status infer(const tc_call *call) {
    TC_TRY(tc_nms_check_inputs(call));
    tc_nms_set_detections(call);
    return TERCEL_OK;
}

TC_OPERATOR(PRIM, Select, .inputs = {2, 2}, .outputs = {5, 5}, .params_size = sizeof(tc_nms_params),
            .parse = parse, .infer = infer, .run = tc_nms_reference, .lower = tc_lower_nms);
