/* ONNX's NonMaxSuppression, MMDeploy's NMSRotated, and TC_PRIM_PaddedNMS, the same with a static
 * shape: room for every row that could be selected, and their count, int64 [1]. Tuned kernels leave
 * spare rows alone. */
#include "engine/graph/attributes.h"
#include "plugins/nms/host.h"

static tc_status parse(tc_parse *p, void *params) {
    const int64_t centres = tc_attribute_int(p, "center_point_box", 0);
    TC_REQUIRE(centres == 0 || centres == 1, "center_point_box must be 0 or 1");
    *(tc_nms_params *)params = (tc_nms_params){
        .form = TC_NMS_SELECTED,
        .corners = centres ? TC_CORNERS_KEPT : TC_CORNERS_SWAPPED,
        .score_threshold = -INFINITY,
        .keeps_equal_score = !tc_node_input(p->node, TC_NMS_SCORE_THRESHOLD),
        .centres = centres,
        .class_major = true,
        .background = -1,
        .most_considered = INT32_MAX,
    };
    return TERCEL_OK;
}

static tc_status parse_rotated(tc_parse *p, void *params) {
    const tc_nms_params rotated = {.form = TC_NMS_SELECTED,
                                   .overlap = TC_OVERLAP_POLYGONS,
                                   .score_threshold = tc_attribute_float(p, "score_threshold", 0),
                                   .iou_threshold = tc_attribute_float(p, "iou_threshold", 0),
                                   .class_major = true,
                                   .background = -1,
                                   .most_kept = INT32_MAX,
                                   .most_considered = INT32_MAX};
    *(tc_nms_params *)params = rotated;
    return tc_nms_check_tolerance(&rotated, "iou_threshold");
}

static tc_status check_option(const tc_call *call, size_t index, const char *what,
                              unsigned classes) {
    TC_TRY(tc_expect_type(tc_input(call, index), what, classes));
    return tc_expect_scalar(tc_input(call, index), what);
}

static tc_status infer_padded(const tc_call *call) {
    TC_TRY(tc_nms_check_inputs(call));
    TC_TRY(check_option(call, TC_NMS_LIMIT, "max_output_boxes_per_class", TC_INTEGERS));
    TC_TRY(check_option(call, TC_NMS_IOU_THRESHOLD, "iou_threshold", TC_FLOATS));
    TC_TRY(check_option(call, TC_NMS_SCORE_THRESHOLD, "score_threshold", TC_FLOATS));
    const tc_tensor *limit = tc_input(call, TC_NMS_LIMIT);
    const int64_t *dims = call->inputs[TC_NMS_SCORES]->shape.dims;
    const int64_t asked =
        limit ? tc_integer_at(limit, 0) : ((const tc_nms_params *)call->params)->most_kept;
    tc_set_output(call, 0, TERCEL_INT64,
                  TC_SHAPE(dims[0] * dims[1] * TC_MIN(TC_MAX(asked, 0), dims[2]), 3));
    tc_set_output(call, 1, TERCEL_INT64, TC_SHAPE(1));
    return TERCEL_OK;
}

static tc_status run_padded(const tc_call *call) {
    if (tc_count(call->outputs[0])) memset(call->outputs[0]->data, 0, tc_bytes(call->outputs[0]));
    return tc_nms_reference(call);
}

static tc_status run(const tc_call *call) {
    int64_t count = 0;
    tc_tensor rows = {0}, counter = {.data = &count};
    tc_call padded = *call;
    padded.outputs = (tc_tensor *[]){&rows, &counter};
    padded.output_count = 2;
    TC_TRY(infer_padded(&padded));
    TC_TRY_MEMORY(rows.data =
                      tc_pool_uninitialized(call->scratch, tc_count(&rows), sizeof(int64_t)));
    TC_TRY(tc_nms_reference(&padded));
    tc_set_output(call, 0, TERCEL_INT64, TC_SHAPE(count, 3));
    TC_TRY(tc_allocate_output(call, 0));
    if (count) memcpy(call->outputs[0]->data, rows.data, tc_bytes(call->outputs[0]));
    return TERCEL_OK;
}

TC_OPERATOR(ONNX, NonMaxSuppression, .since = 10, .inputs = {2, 5}, .outputs = {1, 1},
            .params_size = sizeof(tc_nms_params), .parse = parse, .run = run);
TC_OPERATOR(MM, NMSRotated, .inputs = {2, 2}, .outputs = {1, 1},
            .params_size = sizeof(tc_nms_params), .parse = parse_rotated, .run = run,
            .lower = tc_lower_rotated_selection);
TC_OPERATOR(PRIM, PaddedNMS, .inputs = {2, 5}, .outputs = {2, 2},
            .shape_inputs = TC_BIT(TC_NMS_LIMIT), .params_size = sizeof(tc_nms_params),
            .infer = infer_padded, .run = run_padded);
