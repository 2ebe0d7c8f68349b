/* Every operator that cuts regions out of feature maps, as one primitive.
 *
 * Each cell of a region's output reduces a small grid of samples, and each sample blends the four
 * pixels around it. The operators differ only in where the samples lie along an axis, which
 * geometry.h says, and in the reduction.
 *
 * TC_PRIM_Crop (no reference): X [B,H,W,C], float32 ROIS [R,4] (or [R,5], led by the image), int32
 * or int64 IMAGES [R], and for a pyramid three more maps, to [R,h,w,C]. With neither kind of image
 * index, each image has R/B regions in turn. */
#pragma once

#include "plugins/common/shared.h"

enum { TC_CROP_X, TC_CROP_ROIS, TC_CROP_IMAGES, TC_CROP_COARSER, TC_CROP_INPUTS = 6 };
enum { TC_PYRAMID_LEVELS = 4 };

typedef enum tc_crop_kind {
    /* A sample at each point of a grid from corner to corner. These three round its positions
     * differently, which decides whether a region that ends on the border loses its last row. */
    TC_CROP_TENSORRT,
    TC_CROP_MICROSOFT,
    TC_CROP_RESIZE,
    /* Samples spread through each bin. */
    TC_CROP_ALIGN,
    TC_CROP_PYRAMID,
    /* Every pixel of each bin. */
    TC_CROP_PIXELS
} tc_crop_kind;

typedef enum tc_crop_reduction {
    TC_CROP_MAX,
    TC_CROP_MEAN,
    TC_CROP_MAX_TERM /* the largest weighted corner of any sample */
} tc_crop_reduction;

typedef enum tc_crop_rounding {
    TC_CROP_BILINEAR,
    TC_CROP_HALF_UP,
    TC_CROP_HALF_DOWN
} tc_crop_rounding;

/* Of one axis of a grid: a MaxPool that was fused, or one point to each cell. */
typedef struct tc_crop_window {
    int32_t points, size, stride, pad;
} tc_crop_window;

/* Index 0 is vertical and 1 horizontal. */
typedef struct tc_crop_params {
    tc_crop_kind kind;
    tc_crop_reduction reduction;
    tc_crop_rounding rounding;
    int32_t cells[2];
    bool y_first;  /* in a ROI */
    float outside; /* the value of a sample that is off the map */
    tc_crop_window window[2];

    /* Bins. */
    int32_t samples;    /* along each axis of a bin; 0 for about one to a pixel */
    float scale, shift; /* from a ROI's coordinates to pixels */
    float sample_offset;
    bool at_least_a_pixel, nan_without_samples;

    /* Pyramids. */
    int32_t image_size[2];
    float first_level_area;
    bool absolute, plus_one, corner_to_corner;
} tc_crop_params;

TC_SHARED bool tc_crop_is_grid(tc_crop_kind kind) {
    return kind == TC_CROP_TENSORRT || kind == TC_CROP_MICROSOFT || kind == TC_CROP_RESIZE;
}

typedef struct tc_crop_map {
    const void *data;
    int32_t height, width;
    int64_t pitch;
} tc_crop_map;

/* The operands of TC_PRIM_Crop. */
typedef struct tc_crop_problem {
    tc_crop_params params;
    tc_crop_map maps[TC_PYRAMID_LEVELS];
    const float *rois;
    const void *images;
    int element_size, index_size; /* in bytes: of the maps and the output, and of `images` */
    void *output;
    int64_t roi_pitch, output_pitch, batch, regions, channels;
} tc_crop_problem;
