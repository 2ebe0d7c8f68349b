/* Mean average precision of boxes, by COCO's protocol. On the same detections it gives the figures
 * of pycocotools. This header is not installed. */
#pragma once

#include "tercel/tercel.h"

/* As COCO writes them, so that overlaps round as they do there. */
typedef struct tc_extent {
    double x, y, width, height;
} tc_extent;

/* An object that somebody labelled. */
typedef struct tc_true_box {
    tc_extent extent;
    size_t category;
    double area; /* decides if it is small, medium or large; with NaN it is none of them */
    bool crowd;  /* it need not be found, and detections inside it do not count */
} tc_true_box;

typedef struct tc_found_box {
    tc_extent extent;
    size_t category;
    double score;
} tc_found_box;

/* In the order of pycocotools' summary. Unless its name says otherwise, a figure is the mean over
 * overlaps of 0.5 to 0.95, for objects of any size and 100 detections a picture and category. */
typedef enum tc_figure {
    TC_AP,
    TC_AP_50,
    TC_AP_75,
    TC_AP_SMALL,
    TC_AP_MEDIUM,
    TC_AP_LARGE,
    TC_RECALL_OF_1,
    TC_RECALL_OF_10,
    TC_RECALL,
    TC_RECALL_SMALL,
    TC_RECALL_MEDIUM,
    TC_RECALL_LARGE,
    TC_FIGURE_COUNT
} tc_figure;

typedef struct tc_scores {
    double figures[TC_FIGURE_COUNT]; /* fractions; NaN where there was nothing to find */
    size_t objects;                  /* without the crowds */
} tc_scores;

typedef struct tc_scorer tc_scorer;

TERCEL_API TERCEL_CHECKED tercel_status tc_scorer_create(size_t category_count, tc_scorer **scorer);
TERCEL_API void tc_scorer_free(tc_scorer *scorer);

/* Adds one picture, or after a failure nothing. Of equal scores, the one that is given first ranks
 * higher, so add pictures in the order of their ids. */
TERCEL_API TERCEL_CHECKED tercel_status tc_scorer_add(tc_scorer *scorer, const tc_true_box *truths,
                                                      size_t truth_count, const tc_found_box *found,
                                                      size_t found_count);

/* For the pictures so far. `by_category` has room for every category, or is NULL. */
TERCEL_API void tc_scorer_summarise(tc_scorer *scorer, tc_scores *overall, tc_scores *by_category);
