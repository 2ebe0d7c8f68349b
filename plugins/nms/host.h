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

/* For the threshold that NonMaxSuppression takes as an input. */
tc_status tc_nms_check_iou_threshold(const tc_nms_problem *p);

void tc_nms_write_results(const tc_nms_problem *p);

/* For tc_op.lower. */
tc_status tc_lower_nms(tc_builder *b, struct tc_lowering *l);
