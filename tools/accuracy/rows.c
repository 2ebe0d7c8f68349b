/* Reads detections from the outputs that hold them. */
#include "tools/accuracy/detections.h"

int64_t tc_image_count(const tc_roles *roles) {
    const tc_tensor *boxes = tc_boxes_of(roles);
    return !boxes ? 0 : boxes->shape.rank == 3 ? boxes->shape.dims[0] : 1;
}

tercel_detection_row tc_read_detection(const tc_roles *roles, int64_t row) {
    const tc_tensor *boxes = tc_boxes_of(roles), *scores = roles->of[TERCEL_ROLE_SCORES],
                    *classes = roles->of[TERCEL_ROLE_CLASSES];
    const int64_t at = row * tc_shape_last(&boxes->shape);
    tercel_detection_row d = {.row = (size_t)row};
    for (int corner = 0; corner < TC_CORNERS; corner++)
        d.box[corner] = tc_real_at(boxes, at + corner);
    for (int axis = 0; roles->centres && axis < 2; axis++) {
        const double centre = d.box[axis], half = d.box[axis + 2] / 2;
        d.box[axis] = centre - half;
        d.box[axis + 2] = centre + half;
    }
    if (roles->of[TERCEL_ROLE_PACKED]) {
        d.score = tc_real_at(boxes, at + TC_CORNERS);
        d.class_index = tc_real_at(boxes, at + TC_CORNERS + 1);
    } else {
        d.score = scores ? tc_real_at(scores, row) : 1;
        d.class_index = classes ? tc_real_at(classes, row) : 0;
    }
    return d;
}

bool tc_next_detection(const tc_roles *roles, int64_t image, int64_t *next,
                       tercel_detection_row *detection) {
    const tc_tensor *boxes = tc_boxes_of(roles), *counts = roles->of[TERCEL_ROLE_COUNTS];
    const int64_t rows = boxes->shape.dims[boxes->shape.rank - 2];
    while (*next < rows && (!counts || (double)*next + 1 <= tc_real_at(counts, image))) {
        *detection = tc_read_detection(roles, image * rows + (*next)++);
        /* Without a count, padding shows as a score of 0. */
        if (counts || detection->score != 0) return true;
    }
    return false;
}
