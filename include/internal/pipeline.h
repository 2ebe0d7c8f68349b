/* A model with a preset's nodes around it, as the core lends it to the vision library. This header
 * is not installed. */
#pragma once

#include "internal/preset.h"
#include "tercel/vision.h"

/* ---- Where a frame goes in the model's picture ----------------------------------------------- */

typedef struct tc_fitted_axis {
    int64_t resized, offset, canvas; /* the last is the side of the model's picture */
    double origin, scale; /* a position p of the frame is taken to be at origin + p * scale */
} tc_fitted_axis;

typedef struct tc_fit {
    tc_fitted_axis axes[2];
} tc_fit;

TERCEL_API tc_fit tc_fit_frame(const tc_picture_rule *rule, const int64_t sides[2]);

/* ---- Pipelines ------------------------------------------------------------------------------- */

/* Each has M rows for each of B frames, and is float32 unless it says otherwise. Positions are in
 * the frame's pixels. An output that the preset has no use for is left out. */
#define TC_OUTPUT_COUNT "count"           /* int32 [B,1]: the rows that are real */
#define TC_OUTPUT_BOXES "boxes"           /* [B,M,4] */
#define TC_OUTPUT_SCORES "scores"         /* [B,M] */
#define TC_OUTPUT_CLASSES "classes"       /* int32 [B,M] */
#define TC_OUTPUT_KEYPOINTS "keypoints"   /* [B,M,K,3] */
#define TC_OUTPUT_ROTATED "rotated_boxes" /* [B,M,5] */
/* A detector makes masks only of the rows that are real, and only as far as each reaches. */
#define TC_OUTPUT_MASKS "masks"           /* [B,rows or terms,h,w], as the model gives them */
#define TC_OUTPUT_MASK_ROWS "mask_rows"   /* int32 [B,M]: which of those each row has, or */
#define TC_OUTPUT_MASK_TERMS "mask_terms" /* [B,M,terms] */
#define TC_OUTPUT_MASK_BOXES "mask_boxes" /* [B,M,4]: in the model's picture, and not clipped */

typedef struct tc_pipeline_request {
    /* One of these two; or neither, for a model whose one output is the picture. */
    const char *path;
    const tercel_graph *graph;
    /* Called once the file is read, with a graph that lasts only for the call. The preset must last
     * until the load returns. */
    tercel_status (*choose)(void *user, tercel_graph *graph, const tc_preset **preset);
    void *user;
    bool only_inputs; /* the outputs are the file's inputs, and its own nodes are dropped */
} tc_pipeline_request;

/* The model's inputs are for a tc_feeder to bind. */
TERCEL_API tercel_status tc_pipeline_load(const tc_pipeline_request *request,
                                          const tercel_options *options, tercel_model **model);

/* As tercel_graph_apply_preset(). The thresholds are for an NMS in the model, and may be NULL.
 * `metadata` is keys and values in turn, ended by NULL. */
TERCEL_API tercel_status tc_graph_add_pipeline(tercel_graph *graph, const tc_preset *preset,
                                               const float *score_threshold,
                                               const float *iou_threshold,
                                               const char *const *metadata);

/* Whether the masks cover their boxes rather than the picture. A size may be -1 for unknown. */
TERCEL_API bool tc_masks_cover_boxes(const tc_preset *preset, int64_t height, int64_t width,
                                     const int64_t canvas[2]);

/* For tercel_quantizer_use_preset(): the graph that a preset must fit, and then that preset. */
TERCEL_API tercel_graph *tc_quantizer_graph(struct tercel_quantizer *quantizer);
TERCEL_API void tc_quantizer_set_preset(struct tercel_quantizer *quantizer,
                                        const tc_preset *preset);

/* ---- Feeding one ----------------------------------------------------------------------------- */

/* Checks a caller's frame, and fills in its defaults. */
TERCEL_API tercel_status tc_read_frame(const tercel_frame *theirs, tercel_frame *frame);

/* A part of a frame, and where it goes. */
typedef struct tc_frame_view {
    const tercel_frame *frame; /* from tc_read_frame(); NULL only fills up a batch */
    int64_t start[2], sides[2];
    tc_fit fit;
} tc_frame_view;

typedef struct tc_feeder tc_feeder;

/* Free it before its context. */
TERCEL_API tercel_status tc_feeder_create(tercel_context *context, const tc_picture_rule *rule,
                                          tc_feeder **feeder);
TERCEL_API void tc_feeder_free(tc_feeder *feeder);

/* All the views have the canvas of the first, which is there even if `count` is 0. */
typedef struct tc_frame_batch {
    tc_frame_view *views;
    size_t count;
    bool is_uploaded; /* false, unless the feeder's last run has set it */
} tc_frame_batch;

/* Runs the context on the batch. A GPU reads frames on the host until the context next waits.
 * Meanwhile it may also upload `next`, which is NULL or the batch of the run after this. */
TERCEL_API tercel_status tc_feeder_run(tc_feeder *feeder, const tc_frame_batch *batch,
                                       tc_frame_batch *next);
