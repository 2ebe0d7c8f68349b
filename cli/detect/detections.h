/* A model's detections as a list, in the pixels of the photo that they were found in. */
#pragma once

#include "cli/data/array.h"
#include "cli/model/feed.h"
#include "tercel/vision.h"

/* The outputs of a run in which the library sees detections, until the context's next run. */
typedef struct tc_detector_outputs {
    const tercel_context *context;
    size_t items; /* of the batch; 0 if the outputs are not detections */
    const tercel_port *boxes;
    tc_array *masks; /* in float32, or NULL; the owner frees them */
    int64_t mask_width, mask_height;
} tc_detector_outputs;

tc_exit tc_recognise_outputs(const tercel_model *model, const tercel_context *context,
                             tc_detector_outputs *found);

typedef struct tc_detection_settings {
    tc_amount min_score;
    const char *box_order; /* NULL: worked out from the model and the boxes, as are the units */
    const char *box_units;
} tc_detection_settings;

extern const tc_flag tc_detection_flags[];

typedef struct tc_detection {
    int64_t class_index;
    double score;
    double box[4];       /* left, top, right, bottom; within the photo */
    const float *mask;   /* probabilities, or NULL */
    double mask_area[4]; /* the box that the mask is stretched over */
} tc_detection;

typedef struct tc_detections {
    tc_detection *items; /* the best first; the owner frees them */
    size_t count;
    size_t hidden; /* by `min_score` */
    double min_score;
    int64_t mask_width, mask_height;
    /* If they are a detector's, its result, with their masks, keypoints and rotated boxes. */
    const tercel_detections *result;
} tc_detections;

/* The photo that was item `item` of the batch, or NULL. */
const tc_photo *tc_photo_of_item(const tc_feed *feed, size_t item);

/* Without a photo, boxes keep the model's own numbers and order. */
tc_detections tc_list_detections(const tc_detection_settings *settings, const tc_feed *feed,
                                 const tc_detector_outputs *outputs, size_t item);
