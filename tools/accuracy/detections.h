/* Recognises detections among a model's outputs, and pairs those of two runs. */
#pragma once

#include "parser/parser.h"
#include "tools/accuracy/distance.h"

/* The outputs of one run. A tensor that is not at hand has no type. */
typedef struct tc_results {
    const tercel_port *const *ports;
    const tc_tensor *tensors;
    size_t count;
} tc_results;

/* ---- roles.c ---- */

enum { TC_ROLE_COUNT = TERCEL_ROLE_PACKED + 1, TC_CORNERS = 4, TC_PACKED_COLUMNS = 6 };

/* By role, the output that has it, or NULL. */
typedef struct tc_roles {
    const tc_tensor *of[TC_ROLE_COUNT];
    bool centres; /* a box is written as its centre and size */
} tc_roles;

tc_roles tc_find_roles(const tc_results *results, const tc_document *document);

/* The boxes or the packed rows; NULL if the outputs are not detections. */
static inline const tc_tensor *tc_boxes_of(const tc_roles *roles) {
    return roles->of[roles->of[TERCEL_ROLE_PACKED] ? TERCEL_ROLE_PACKED : TERCEL_ROLE_BOXES];
}

/* Whether the shape starts with that of the boxes without their corners. */
bool tc_has_row_for_each_box(const tc_tensor *tensor, const tc_tensor *boxes);

/* ---- rows.c ---- */

int64_t tc_image_count(const tc_roles *roles);
tercel_detection_row tc_read_detection(const tc_roles *roles, int64_t row);

/* Steps through an image's rows that are not padding. `next` starts at 0. */
bool tc_next_detection(const tc_roles *roles, int64_t image, int64_t *next,
                       tercel_detection_row *detection);

/* ---- match.c ---- */

/* Rows are counted through the whole batch. */
typedef struct tc_row_pair {
    int64_t got, want;
} tc_row_pair;

typedef struct tc_matching {
    double iou, min_score; /* for the caller to set */
    tercel_detection_match summary;
    TC_LIST(tc_row_pair) pairs;
} tc_matching;

/* Whether both runs have detections, in the same form and for as many images, and the reference's
 * are decoded: corners and whole classes, rather than a head's offsets and logits. */
bool tc_can_match(const tc_roles *got, const tc_roles *want, double min_score);
/* Their intersection over their union. */
double tc_overlap(const tercel_detection_row *a, const tercel_detection_row *b);
tc_status tc_match_detections(tc_pool *pool, const tc_roles *got, const tc_roles *want,
                              tc_matching *matching);
