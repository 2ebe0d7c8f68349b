/* overlap.h in ONNX's operators, for standard forms. */
#pragma once

#include "engine/graph/lowering.h"

/* Tensors that broadcast against those of another. */
typedef struct tc_rotated_boxes {
    tc_value *x, *y, *width, *height, *cos, *sin;
} tc_rotated_boxes;

/* From [.,.,5], each as [.,.,1]. */
tc_rotated_boxes tc_emit_rotated_boxes(tc_builder *b, tc_value *numbers);

tc_value *tc_emit_gaussian_distance(tc_builder *b, tc_rotated_boxes one, tc_rotated_boxes other);
tc_value *tc_emit_gaussian_iou(tc_builder *b, tc_rotated_boxes one, tc_rotated_boxes other);
tc_value *tc_emit_polygon_iou(tc_builder *b, tc_rotated_boxes one, tc_rotated_boxes other);
