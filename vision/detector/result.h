/* From the outputs of a pipeline's run to a result for each frame. */
#pragma once

#include "internal/pipeline.h"

/* NULL where the pipeline has none. internal/pipeline.h describes them. */
typedef struct tc_pipeline_outputs {
    const tercel_tensor *count, *boxes, *scores, *classes, *keypoints, *rotated_boxes;
    const tercel_tensor *masks, *mask_rows, *mask_terms, *mask_boxes;
} tc_pipeline_outputs;

/* Also checks that each has `batch` items. */
tercel_status tc_find_outputs(const tercel_model *model, const tercel_context *context,
                              size_t batch, tc_pipeline_outputs *outputs);

/* The start of row `row` of an output of 4-byte elements, [B,rows,...]. */
const void *tc_output_row(const tercel_tensor *output, size_t item, size_t row);

/* Free the result even after a failure. */
tercel_status tc_make_result(const tc_preset *preset, const tc_pipeline_outputs *outputs,
                             size_t item, const tc_frame_view *view,
                             const tercel_detections **result);
