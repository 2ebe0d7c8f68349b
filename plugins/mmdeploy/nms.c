/* MMDeploy's TRTBatchedNMS and TRTBatchedRotatedNMS. They are TensorRT's BatchedNMS with no extra
 * pixel on a side, and with boxes and scores in one output. */
#include "engine/graph/catalog.h"
#include "engine/graph/lowering.h"
#include "plugins/common/fields.h"
#include "plugins/nms/host.h"

enum { DETS, LABELS, INDICES };
enum { COUNT, BOXES, SCORES, CLASSES, ROWS, PARTS };

static tc_status parse(tc_parse *p, void *params) {
    const bool rotated = tc_node_is(p->node, TC_MM_TRTBatchedRotatedNMS);
    const int32_t considered = tc_field_int(p, "topk", -1, INT32_MIN, INT32_MAX);
    tc_require_attribute(p, "keep_topk");
    tc_nms_params *nms = params;
    *nms = (tc_nms_params){.form = TC_NMS_MERGED,
                           .overlap = rotated ? TC_OVERLAP_POLYGONS : TC_OVERLAP_UPRIGHT,
                           .score_threshold = tc_field_float(p, "score_threshold", 0),
                           .iou_threshold = tc_field_float(p, "iou_threshold", 0),
                           .background =
                               tc_field_int(p, "background_label_id", -1, INT32_MIN, INT32_MAX),
                           .most_kept = tc_field_int(p, "keep_topk", 1, 1, INT32_MAX),
                           .most_considered = considered > 0 ? considered : INT32_MAX,
                           .classes = tc_field_int(p, "num_classes", 0, 1, INT32_MAX),
                           .clip = tc_field_flag(p, "clip_boxes", false)};
    TC_IGNORE_ATTRIBUTES(p, "is_normalized", "return_index");
    return tc_nms_check_tolerance(nms, "iou_threshold");
}

static tc_status check_inputs(const tc_lowering *l) {
    const tc_nms_params *nms = l->params;
    const tc_tensor *scores = &l->given[TC_NMS_SCORES];
    TC_TRY(tc_expect_rank(&l->given[TC_NMS_BOXES], "boxes", 3, 4));
    TC_TRY(tc_expect_floats(l, TC_NMS_SCORES, "scores", 3));
    TC_REQUIRE(nms->classes == 0 || scores->shape.dims[2] == nms->classes,
               "num_classes is %d, but the scores are %s", nms->classes, TC_TENSOR_TEXT(scores));
    return TERCEL_OK;
}

static bool has_own_boxes(const tc_lowering *l) {
    const tc_shape *boxes = &l->given[TC_NMS_BOXES].shape;
    return boxes->rank == 4 && boxes->dims[2] != 1;
}

/* In a plan this is the primitive, and in a file its standard form. All floats are float32. */
static tc_status emit_batched(tc_builder *b, const tc_lowering *l, tc_value **parts) {
    if (b->graph->form == TC_AS_WRITTEN) {
        tc_lowering inner = *l;
        inner.type = TERCEL_FLOAT32;
        TC_TRY(tc_lower_nms(b, &inner));
        memcpy(parts, inner.outputs, PARTS * sizeof *parts);
        return TERCEL_OK;
    }
    tc_nms_params nms = *(const tc_nms_params *)l->params;
    nms.class_major = true;
    nms.classes = (int32_t)l->given[TC_NMS_SCORES].shape.dims[2];
    nms.shared_boxes = !has_own_boxes(l);
    tc_emit_outputs(
        b, tc_get_op(b->graph->settings, TC_PRIM_BatchedNMS), &nms,
        TC_VALUES(l->inputs[TC_NMS_BOXES], tc_emit_channels_first(b, l->inputs[TC_NMS_SCORES])),
        parts, PARTS);
    return TERCEL_OK;
}

/* Where each class has its own boxes, an index counts through them class by class. */
static tc_value *emit_indices(tc_builder *b, const tc_lowering *l, tc_value *const *parts) {
    if (!has_own_boxes(l)) return parts[ROWS];
    tc_value *label = tc_emit_onnx_cast(b, TC_OP(b, TC_ONNX_Relu, parts[CLASSES]), TERCEL_INT32);
    tc_value *count = tc_emit_onnx_size(b, l->inputs[TC_NMS_SCORES], 1);
    return TC_SUM(TC_PRODUCT(label, tc_emit_onnx_cast(b, count, TERCEL_INT32)), parts[ROWS]);
}

static tc_status lower(tc_builder *b, tc_lowering *l) {
    tc_value *parts[PARTS];
    TC_TRY(check_inputs(l));
    TC_TRY(emit_batched(b, l, parts));
    tc_value *scores = tc_emit_onnx_unsqueeze(b, parts[SCORES], TC_SHAPE(2));
    l->outputs[DETS] = tc_emit_result(b, l, TC_EMIT_ONNX_CONCAT(b, 2, parts[BOXES], scores));
    l->outputs[LABELS] = tc_emit_onnx_cast(b, parts[CLASSES], TERCEL_INT32);
    l->outputs[INDICES] = emit_indices(b, l, parts);
    return TERCEL_OK;
}

#define BATCHED_NMS(type)                                                                          \
    TC_OPERATOR(MM, type, .inputs = {2, 2}, .outputs = {2, 3},                                     \
                .params_size = sizeof(tc_nms_params), .parse = parse,                              \
                .expand = tc_expand_as_lowered, .lower = lower)

BATCHED_NMS(TRTBatchedNMS);
BATCHED_NMS(TRTBatchedRotatedNMS);
