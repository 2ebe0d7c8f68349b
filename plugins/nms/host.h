/* What the NMS operators and their host kernels share. */
#pragma once

#include "engine/graph/op.h"
#include "plugins/nms/nms.h"

/* Checks the boxes against the scores, in any of the layouts that `params` allow. */
tc_status tc_nms_check_inputs(const tc_call *call);

/* Sets the outputs of TC_NMS_DETECTIONS and TC_NMS_MERGED. */
void tc_nms_set_detections(const tc_call *call);

/* The reference kernel of every form. It computes in float32, whatever the float type. */
tc_status tc_nms_reference(const tc_call *call);

/* For an IoU threshold that is an attribute, by that name. */
tc_status tc_nms_check_tolerance(const tc_nms_params *nms, const char *attribute);

/* For the threshold that NonMaxSuppression takes as an input. */
tc_status tc_nms_check_iou_threshold(const tc_nms_problem *p);

void tc_nms_write_results(const tc_nms_problem *p);

/* For tc_op.lower. */
tc_status tc_lower_nms(tc_builder *b, struct tc_lowering *l);
tc_status tc_lower_rotated_selection(tc_builder *b, struct tc_lowering *l);

/* NMS among rotated boxes [G,K,5] with scores [G,K], as a Loop. Gives the scores, with minus
 * infinity for all but the survivors. With `classes`, only candidates that are a multiple of that
 * many apart compete. */
tc_value *tc_emit_rotated_nms(tc_builder *b, const tc_nms_params *nms, tc_value *boxes,
                              tc_value *scores, tc_value *classes);
