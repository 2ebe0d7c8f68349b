/* Every operator that cuts regions out of feature maps, as one primitive.
 *
 * Each cell of a region's output reduces a small grid of samples, and each sample blends the four
 * pixels around it. The operators differ only in where the samples lie along an axis, which
 * geometry.h says, and in the reduction.
 *
 * TC_PRIM_Crop (no reference): X [B,H,W,C], float32 ROIS [R,4] (or [R,5], led by the image), int32
 * or int64 IMAGES [R], int64 LEVELS [R], and for a pyramid up to three more maps, to [R,h,w,C].
 * With neither kind of image index, each image has equally many regions in turn. LEVELS says which
 * map a region is cut from, and one that names no map gives zeros. */
#pragma once

#include "plugins/common/shared.h"

/* ROIS, IMAGES and LEVELS have a row for each region. */
enum { TC_CROP_X, TC_CROP_ROIS, TC_CROP_IMAGES, TC_CROP_LEVELS, TC_CROP_COARSER };
enum { TC_PYRAMID_LEVELS = 4, TC_CROP_INPUTS = TC_CROP_COARSER + TC_PYRAMID_LEVELS - 1 };

typedef enum tc_crop_kind {
    /* A sample at each point of a grid from corner to corner. These three round its positions
     * differently, which decides whether a region that ends on the border loses its last row. */
    TC_CROP_TENSORRT,
    TC_CROP_MICROSOFT,
    TC_CROP_RESIZE,
    /* Samples spread through each bin. */
    TC_CROP_ALIGN,
    TC_CROP_PYRAMID,
    TC_CROP_ROTATED, /* a ROI is a centre, a size and an angle */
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

/* Of one axis: a MaxPool that was fused, over a grid's points or over bins. A grid without one has
 * a point to each cell. */
typedef struct tc_crop_window {
    int32_t points, size, stride, pad;
} tc_crop_window;

/* Index 0 is vertical and 1 horizontal. */
typedef struct tc_crop_params {
    tc_crop_kind kind;
    tc_crop_reduction reduction;
    tc_crop_rounding rounding;
    int32_t cells[2];
    bool y_first, led_by_image; /* of a ROI */
    int64_t regions_per_image;  /* if they name none; set by tc_emit_crop() */
    float outside;              /* the value of a sample that is off the map */
    tc_crop_window window[2];

    /* Bins. */
    int32_t samples; /* along each axis of a bin; 0 for about one to a pixel */
    float scales[TC_PYRAMID_LEVELS], shift; /* from a ROI's coordinates to each map's pixels */
    float sample_offset;
    bool at_least_a_pixel, nan_without_samples;
    bool clockwise;  /* of a rotated ROI's angle */
    bool pools_bins; /* a cell is the largest of the bins in its `window` */

    /* Pyramids. */
    int32_t image_size[2];
    float first_level_area;
    bool absolute, plus_one, corner_to_corner;
} tc_crop_params;

TC_SHARED bool tc_crop_is_grid(tc_crop_kind kind) {
    return kind == TC_CROP_TENSORRT || kind == TC_CROP_MICROSOFT || kind == TC_CROP_RESIZE;
}

TC_SHARED int tc_crop_roi_columns(const tc_crop_params *crop) {
    return crop->led_by_image + (crop->kind == TC_CROP_ROTATED ? 5 : 4);
}

/* The place of a level's map among the inputs. */
TC_SHARED int tc_crop_map_input(int level) {
    return level ? TC_CROP_COARSER + level - 1 : TC_CROP_X;
}

typedef struct tc_crop_map {
    const void *data;
    int32_t height, width;
    float scale;
    int64_t pitch;
} tc_crop_map;

/* The operands of TC_PRIM_Crop. */
typedef struct tc_crop_problem {
    tc_crop_params params;
    tc_crop_map maps[TC_PYRAMID_LEVELS];
    const float *rois;
    const void *images;
    const int64_t *levels;
    int map_count;
    int element_size, index_size; /* in bytes: of the maps and the output, and of `images` */
    void *output;
    int64_t roi_pitch, output_pitch, batch, regions, channels;
} tc_crop_problem;
