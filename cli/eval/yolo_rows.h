/* One of YOLO's text files: a line for each object, with its class and then fractions of the
 * picture. A box, a polygon, a rotated box and a pose all give an upright box. */
#pragma once

#include "cli/eval/data_set.h"

/* With `keypoint_count`, which may be 0 for unknown, a row of the right length is a pose. */
tc_exit tc_read_yolo_rows(const char *path, size_t keypoint_count, tc_data_set *set,
                          tc_labelled_picture *picture);
