/* The shape rules that all kinds of NMS share, and the writing of their results on the host. */
#include "plugins/nms/host.h"

#include "plugins/nms/results.h"

static tc_status check_scores(const tc_tensor *scores, const tc_nms_params *nms) {
    const tc_shape *shape = &scores->shape;
    TC_REQUIRE(shape->rank == 3 || (shape->rank == 4 && shape->dims[3] == 1 && !nms->class_major),
               "scores must be %s, but are %s",
               nms->class_major ? "[images,classes,boxes]" : "[images,boxes,classes]",
               TC_TENSOR_TEXT(scores));
    /* Groups and candidates are counted in 32 bits, with room to step past the last. */
    const double images = (double)TC_MAX(shape->dims[0], 1);
    const double rows = (double)TC_MAX(shape->dims[1], 1);
    const double columns = (double)TC_MAX(shape->dims[2], 1);
    if (rows * columns > 0x1p30 || images * (nms->class_major ? rows : columns) > 0x1p30)
        return TC_UNSUPPORTED("scores are %s, but NMS takes at most 2^30 for each image, and 2^30 "
                              "images times classes",
                              TC_TENSOR_TEXT(scores));
    return TERCEL_OK;
}

tc_status tc_nms_check_inputs(const tc_call *call) {
    const tc_nms_params *nms = call->params;
    const tc_tensor *boxes = call->inputs[TC_NMS_BOXES], *scores = call->inputs[TC_NMS_SCORES];
    TC_TRY(tc_expect_type(boxes, "boxes", TC_FLOATS));
    TC_TRY(tc_expect_same_type(scores, "scores", boxes->type));
    TC_TRY(tc_expect_rank(boxes, "boxes", 3, nms->form == TC_NMS_SELECTED ? 3 : 4));
    TC_TRY(check_scores(scores, nms));
    const int64_t *dims = scores->shape.dims;
    const int64_t count = dims[nms->class_major ? 2 : 1];
    const int64_t classes =
        nms->sliced_classes ? nms->sliced_classes : dims[nms->class_major ? 1 : 2];
    const int columns = tc_nms_box_columns(nms);
    const tc_shape expected =
        boxes->shape.rank == 3
            ? TC_SHAPE(dims[0], count, columns)
            : TC_SHAPE(dims[0], count, boxes->shape.dims[2] == 1 ? 1 : classes, columns);
    TC_REQUIRE(tc_shape_equal(&boxes->shape, &expected),
               "boxes must have shape %s to go with the scores %s, but are %s",
               TC_SHAPE_TEXT(&expected), TC_TENSOR_TEXT(scores), TC_TENSOR_TEXT(boxes));
    return TERCEL_OK;
}

void tc_nms_set_detections(const tc_call *call) {
    const tc_nms_params *nms = call->params;
    const tercel_type type = call->inputs[TC_NMS_BOXES]->type;
    const int64_t images = call->inputs[TC_NMS_BOXES]->shape.dims[0];
    const tc_shape rows = TC_SHAPE(images, nms->most_kept);
    tc_set_output(call, 0, TERCEL_INT32, nms->flat_count ? TC_SHAPE(images) : TC_SHAPE(images, 1));
    tc_set_output(call, 1, type, TC_SHAPE(images, nms->most_kept, tc_nms_box_columns(nms)));
    tc_set_output(call, 2, type, rows);
    tc_set_output(call, 3, nms->form == TC_NMS_MERGED ? type : TERCEL_INT32, rows);
    tc_set_output(call, 4, TERCEL_INT32, rows);
}

tc_status tc_nms_check_tolerance(const tc_nms_params *nms, const char *attribute) {
    TC_REQUIRE(nms->iou_threshold >= 0, "%s is %g, but must be at least 0", attribute,
               nms->iou_threshold);
    return TERCEL_OK;
}

tc_status tc_nms_check_iou_threshold(const tc_nms_problem *p) {
    TC_REQUIRE(tc_nms_iou_input_is_valid(p), "iou_threshold is %g, but must be from 0 to 1",
               *p->iou_threshold);
    return TERCEL_OK;
}

static void write_list(const tc_nms_problem *p) {
    int64_t total = 0;
    for (int32_t group = 0; group < p->groups; group++) {
        tc_nms_list_group(p, group, total, 0, 1);
        total += p->counts[group];
    }
    tc_nms_end_list(p, total, 0, 1);
}

void tc_nms_write_results(const tc_nms_problem *p) {
    if (p->params.form == TC_NMS_DETECTIONS) {
        for (int32_t image = 0; image < p->images; image++)
            tc_nms_write_image(p, image, p->counts[image], 0, 1);
    } else if (p->params.form == TC_NMS_MERGED) {
        for (int32_t group = 0; group < p->groups; group++) tc_nms_merge_group(p, group, 0, 1);
        for (int32_t image = 0; image < p->images; image++) tc_nms_pad_image(p, image, 0, 1);
    } else {
        write_list(p);
    }
}
