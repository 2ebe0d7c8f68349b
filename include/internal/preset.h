/* A preset as it applies to one model: how pixels become its input, and its outputs detections.
 * The vision library fills it in, and the core turns it into nodes. docs/presets.md describes each
 * setting as a user writes it. This header is not installed. */
#pragma once

#include "tercel/tercel.h"

enum { TC_X, TC_Y };

typedef enum tc_resize_mode {
    TC_RESIZE_STRETCH,
    TC_RESIZE_LETTERBOX, /* keeps the proportions, and pads on both sides */
    TC_RESIZE_PAD,       /* the same, at the right and the bottom only */
    /* Keeps the proportions with no padding, and so stretches to an input of fixed size. `size`
     * bounds the longer and the shorter side; without it, the frame keeps its own size. */
    TC_RESIZE_FIT
} tc_resize_mode;

/* How the sides of a frame that keeps its proportions become whole pixels. */
typedef enum tc_rounding {
    TC_ROUND_NEAREST,
    TC_ROUND_YOLOX, /* down, and boxes come back by the unrounded ratio */
    TC_ROUND_DETR,  /* the shorter side to the nearest, and the longer down */
    TC_ROUND_YOLOV5 /* to the nearest, and boxes come back by the unrounded ratio and padding */
} tc_rounding;

/* Three libraries' bilinear resizing. A model does best with the one that it was trained on. */
typedef enum tc_filter {
    TC_FILTER_OPENCV, /* two pixels along each axis, rounded to a byte */
    TC_FILTER_PILLOW, /* widened when it shrinks, so that nothing aliases; rounded to a byte */
    TC_FILTER_TORCH   /* two pixels along each axis, not rounded */
} tc_filter;

typedef struct tc_picture_rule {
    /* The model's input. */
    size_t input;
    tercel_type type;
    bool has_batch_axis, channels_last;
    int64_t batch, sides[2]; /* -1 where they are free; `batch` is 1 without that axis */
    int channels;            /* 3, or 1 for grey */

    tc_resize_mode resize;
    int64_t size[2]; /* stands in for free sides; 0 for the frame's own */
    int64_t stride;  /* if above 0, a free side is padded only to a multiple of this */
    tc_rounding rounding;
    tc_filter filter;
    bool bgr;
    float padding[3], mean[3], std[3]; /* levels of 0 to 255, in the model's order of channels */
} tc_picture_rule;

/* An input or an output of the model, if the preset has it. */
typedef struct tc_port_choice {
    bool given;
    size_t index;
} tc_port_choice;

static inline bool tc_is_chosen_port(tc_port_choice choice, size_t index) {
    return choice.given && choice.index == index;
}

/* Numbers for each of the model's rows, which are anchors, queries or detections. They are columns
 * [first,end) of an output that is [batch,rows,columns]. It may lack the last axis if there is one
 * column, and it lacks the first if `unbatched` is set. */
typedef struct tc_field {
    bool given;
    size_t output;
    int64_t first, end; /* a negative one counts from the end; INT64_MAX is the end */
} tc_field;

typedef enum tc_box_format { TC_BOX_XYXY, TC_BOX_YXYX, TC_BOX_CXCYWH } tc_box_format;

typedef enum tc_score_form { TC_SCORE_PLAIN, TC_SCORE_SIGMOID, TC_SCORE_SOFTMAX } tc_score_form;

typedef enum tc_background {
    TC_BACKGROUND_NONE,
    TC_BACKGROUND_FIRST, /* the other classes keep their numbers */
    TC_BACKGROUND_LAST
} tc_background;

typedef enum tc_mask_form {
    TC_MASK_BY_SIZE, /* one of the input's own size covers the input, and any other its box */
    TC_MASK_COVERS_INPUT,
    TC_MASK_COVERS_BOX
} tc_mask_form;

enum { TC_MOST_GRIDS = 8 };

typedef struct tc_output_rule {
    bool unbatched;
    bool transposed; /* the outputs of the fields are [batch,columns,rows] */

    tc_field boxes;
    tc_box_format box_format;
    bool fractions; /* boxes and keypoints are fractions of the input, rather than its pixels */
    /* YOLOX's: boxes are offsets from the cells of grids with these strides, and logarithms. */
    size_t grid_count;
    int64_t grid_strides[TC_MOST_GRIDS];
    bool unclipped; /* boxes may reach outside the frame */

    /* A column for each class, or one if `classes` says which class each row is of. */
    tc_field scores, classes;
    tc_field objectness; /* multiplies the scores */
    tc_score_form score_form;
    tc_background background;
    bool every_class;     /* each class of a row is a candidate, rather than its best alone */
    tc_port_choice count; /* an output with each frame's number of real rows */

    bool nms, class_agnostic; /* only without `classes` */
    float score_threshold, iou_threshold;
    int64_t max_detections;

    tc_field angle; /* radians; boxes are then TC_BOX_CXCYWH */

    /* The output may also be [batch,rows,keypoints,keypoint_size], and is then taken whole. */
    tc_field keypoints;
    int64_t keypoint_count, keypoint_size; /* x and y, and a score if the size is 3 */

    /* [batch,rows,height,width], or with a 1 before the height. With `mask_terms` it is
     * [batch,terms,height,width]: prototypes, whose sums are logits and are cut to the box. */
    tc_port_choice masks;
    tc_field mask_terms;
    tc_mask_form mask_form;
    bool mask_logits;      /* rather than probabilities */
    bool drop_empty_masks; /* and their detections */
} tc_output_rule;

typedef struct tc_preset {
    tc_picture_rule picture;
    /* Further inputs. The first gets [batch,2], the width and height of the model's picture, so
     * that boxes come in its pixels. The second gets ones, as a mask of the real pixels. */
    tc_port_choice size_input, mask_input;
    bool size_is_height_first;
    int64_t most_frames; /* in one run, where the batch is free but the model has a limit; or 0 */
    tc_output_rule outputs;
} tc_preset;
