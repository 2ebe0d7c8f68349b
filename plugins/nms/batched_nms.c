/* TensorRT's BatchedNMS_TRT and BatchedNMSDynamic_TRT. Tuned backends run them as
 * TC_PRIM_BatchedNMS, whose scores are [B,C,N], so that each class is read in one sweep. */
#include "engine/graph/builder.h"
#include "engine/graph/catalog.h"
#include "plugins/common/fields.h"
#include "plugins/nms/host.h"

static tc_status parse_thresholds(tc_parse *p, tc_nms_params *nms) {
    nms->score_threshold = tc_field_float(p, "scoreThreshold", 0);
    nms->iou_threshold = tc_field_float(p, "iouThreshold", 0);
    return tc_nms_check_tolerance(nms, "iouThreshold");
}

static tc_status parse_dynamic(tc_parse *p, void *params) {
    static const char *const required[] = {"shareLocation", "backgroundLabelId", "numClasses",
                                           "topK",          "keepTopK",          "scoreThreshold",
                                           "iouThreshold"};
    for (size_t i = 0; i < TC_COUNT(required); i++) tc_require_attribute(p, required[i]);
    tc_nms_params *nms = params;
    nms->form = TC_NMS_MERGED;
    nms->corners = TC_CORNERS_SWAPPED;
    nms->shared_boxes = tc_field_flag(p, "shareLocation", true);
    nms->background = tc_field_int(p, "backgroundLabelId", -1, INT32_MIN, INT32_MAX);
    nms->classes = tc_field_int(p, "numClasses", 1, 1, INT32_MAX);
    nms->most_considered = tc_field_int(p, "topK", 1, 1, INT32_MAX);
    nms->most_kept = tc_field_int(p, "keepTopK", 1, 1, INT32_MAX);
    nms->clip = tc_field_flag(p, "clipBoxes", true);
    nms->area_margin = !tc_field_flag(p, "isNormalized", true);
    nms->overlap_margin = tc_field_flag(p, "caffeSemantics", true) ? nms->area_margin : 0;
    TC_IGNORE_ATTRIBUTES(p, "scoreBits"); /* TensorRT may sort by fewer bits, for speed */
    TC_TRY(parse_thresholds(p, nms));
    return tc_check_plugin_version(p, 1);
}

static tc_status parse_static(tc_parse *p, void *params) {
    ((tc_nms_params *)params)->flat_count = true;
    return parse_dynamic(p, params);
}

static tc_status infer(const tc_call *call) {
    const tc_nms_params *nms = call->params;
    const tc_tensor *boxes = call->inputs[TC_NMS_BOXES], *scores = call->inputs[TC_NMS_SCORES];
    TC_TRY(tc_nms_check_inputs(call));
    TC_REQUIRE(scores->shape.dims[nms->class_major ? 1 : 2] == nms->classes,
               "numClasses is %d, but the scores are %s", nms->classes, TC_TENSOR_TEXT(scores));
    const int64_t sets = boxes->shape.rank == 4 ? boxes->shape.dims[2] : 1;
    TC_REQUIRE(sets == (nms->shared_boxes ? 1 : nms->classes),
               "shareLocation is %d and numClasses %d, but the boxes are %s", nms->shared_boxes,
               nms->classes, TC_TENSOR_TEXT(boxes));
    tc_nms_set_detections(call);
    return TERCEL_OK;
}

static tc_status expand(tc_builder *b, const tc_site *site) {
    tc_nms_params nms = *(const tc_nms_params *)site->params;
    nms.class_major = true;
    tc_value *scores = site->inputs[TC_NMS_SCORES];
    tc_shape shape = scores->tensor.shape;
    shape.rank = 3;
    scores = tc_emit_channels_first(b, tc_emit_reshape(b, scores, shape));
    tc_emit_outputs(b, tc_get_op(b->graph->settings, TC_PRIM_BatchedNMS), &nms,
                    TC_VALUES(site->inputs[TC_NMS_BOXES], scores), site->outputs,
                    site->output_count);
    return TERCEL_OK;
}

#define BATCHED_NMS(domain, name, ...)                                                             \
    TC_OPERATOR(domain, name, .inputs = {2, 2}, .outputs = {4, 5},                                 \
                .params_size = sizeof(tc_nms_params), .infer = infer, .run = tc_nms_reference,     \
                __VA_ARGS__)

BATCHED_NMS(TRT, BatchedNMS_TRT, .parse = parse_static, .expand = expand, .lower = tc_lower_nms);
BATCHED_NMS(TRT, BatchedNMSDynamic_TRT, .parse = parse_dynamic, .expand = expand,
            .lower = tc_lower_nms);
BATCHED_NMS(PRIM, BatchedNMS);
