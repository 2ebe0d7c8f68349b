/* TC_PRIM_DeformableAttention (offered; no reference). For each image, head and query, it samples
 * feature maps at some points as a bilinear GridSample would, and sums the samples with weights.
 * The operands are floats, and lie anywhere in their tensors, whose shapes mean nothing here. */
#pragma once

#include "engine/graph/primitives/attention.h"
#include "engine/graph/primitives/primitives.h"
#include "plugins/grid_sample/grid_sample.h"

enum { TC_MOST_MAPS = 8, TC_MOST_POINTS = 128, TC_MOST_LOCATION_TERMS = 8 };

/* The maps hold each pixel's channels in aligned runs of 16 bytes. The weights have an element for
 * each point. An input for each term of the locations follows, which is omitted for a number. */
enum {
    TC_IN_MAPS,
    TC_IN_POINT_WEIGHTS,
    TC_IN_LOCATION_TERMS,
    TC_DEFORMABLE_INPUTS = TC_IN_LOCATION_TERMS + TC_MOST_LOCATION_TERMS
};

/* A point's location is computed in float32, as engine/passes/terms.h says. */
typedef struct tc_location_term {
    tc_opcode code;
    float number;
    tc_head_layout layout; /* of the elements x and y, but for its offset, which each map has */
} tc_location_term;

/* A map, and the points on it, which go up to the next map's first. */
typedef struct tc_feature_map {
    int32_t first_point, height, width;
    int32_t offset, row_stride, column_stride;
    struct {
        int32_t offset, point_stride;
    } terms[TC_MOST_LOCATION_TERMS];
} tc_feature_map;

typedef struct tc_deformable_params {
    int32_t batch, heads, queries, channels, points, map_count, term_count;
    tc_grid_sample_params sampling;
    bool has_softmax;      /* over the weights */
    tc_head_layout pixels; /* only the strides of the batch and the heads */
    tc_head_layout weights, output;
    tc_location_term terms[TC_MOST_LOCATION_TERMS];
    tc_feature_map maps[TC_MOST_MAPS];
    tercel_type output_type;
    tc_shape output_shape;
} tc_deformable_params;
