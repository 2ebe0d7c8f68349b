/* Turns a preset into nodes before and after a network, in a graph as written. */
#pragma once

#include "engine/graph/onnx_shorthand.h"
#include "internal/pipeline.h"
#include "tools/edit/inference.h"

/* A detector's inputs. The first is TC_PRIM_Pixels' table, and the second is empty, with the shape
 * [height,width,0] of the network's picture. The others are the way back, below. */
enum { TC_IN_TABLE, TC_IN_CANVAS, TC_IN_OFFSETS, TC_IN_SCALES, TC_IN_SIDES, TC_PIPELINE_INPUTS };
extern const char *const tc_pipeline_input_names[TC_PIPELINE_INPUTS];

typedef struct tc_pipeline {
    tc_builder *b;
    const tc_preset *preset;
    /* For a file that other runtimes can run: standard operators only, and frames as a tensor. */
    bool is_standard;
    int64_t batch;    /* -1 if free */
    tc_value *canvas; /* int64 [2]: the width and height of the network's picture */
    /* The way back, float32 [B or 1,1,4] each, as x, y, x, y: a position p in the network's picture
     * is (p - offset) / scale in a frame with those sides. */
    tc_value *offsets, *scales, *sides;
    TC_LIST(tc_value *) outputs;
} tc_pipeline;

static inline tc_value *tc_as_double(tc_builder *b, tc_value *x) {
    return tc_emit_onnx_cast(b, x, TERCEL_FLOAT64);
}

/* api.c: gives a model that is being loaded a detector's outputs, in the pixels of the network's
 * own picture. It keeps its inputs. */
tc_status tc_add_decoding(tercel_model *model, const tc_preset *preset);

/* inputs.c: replaces the graph's inputs. With `as_outputs`, what they become are the outputs. */
tc_status tc_add_pipeline_inputs(tc_pipeline *p, bool as_outputs);
/* outputs.c: reads the graph's outputs, which must be declared. */
tc_status tc_add_pipeline_outputs(tc_pipeline *p);

/* ports.c. In a shape, axis 0 is the batch. */
tc_value *tc_new_pipeline_input(tc_pipeline *p, const char *name, tercel_type type, tc_shape shape,
                                const char *const *dim_names);
void tc_add_pipeline_output(tc_pipeline *p, const char *name, tc_value *value, tercel_type type,
                            tc_shape shape);

/* standard_picture.c: sets the canvas and the way back, and gives the normalized picture,
 * float32 [B,C,H,W]. */
tc_value *tc_emit_standard_picture(tc_pipeline *p, tc_value *frames);

/* Resamples axis 2 or 3 of a float32 tensor of rank 4 linearly. `centres` lists the
 * positions to take, where 0 is the middle of the first element. */
tc_value *tc_emit_resampled(tc_builder *b, tc_value *x, int axis, tc_value *centres);
/* Resizes float32 [B,C,H,W] to a width and a height, to the whole levels that OpenCV or Pillow
 * gives. */
tc_value *tc_emit_resized_levels(tc_builder *b, tc_filter filter, tc_value *x, tc_value *sides);
/* 0.5, 1.5 and so on, as many as the int64 scalar says. */
tc_value *tc_emit_cell_centres(tc_builder *b, tc_value *count);

/* The detections that were chosen: the outputs of TC_PRIM_Select. */
typedef struct tc_picks {
    tc_value *count, *boxes, *scores, *classes, *rows;
} tc_picks;

/* selection.c. `boxes` is [B,N,4] or, with an angle, [B,N,5]; `scores` has a column for each class,
 * or one if the preset gives the classes. */
tc_picks tc_emit_selection(tc_pipeline *p, tc_value *boxes, tc_value *scores);

/* int64 [1]: the count of the frame that has most, and at least 1. */
tc_value *tc_emit_most_picks(tc_builder *b, tc_picks picks);

/* masks.c: adds the outputs for masks. `terms` is [B,N,terms], or NULL. */
void tc_add_mask_outputs(tc_pipeline *p, tc_value *masks, const tercel_port *port, tc_value *terms,
                         tc_picks picks);
