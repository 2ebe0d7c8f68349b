/* How the numbers that a layer multiplies by its weights vary together. With that, the error of
 * rounding one weight can be made up for by those that are rounded after it.
 *
 * A window has the taps of each channel together, as a convolution's weights do. It is cut into
 * blocks of whole channels, and only products within a block are kept. */
#pragma once

#include "engine/graph/graph.h"

enum { TC_MOST_BLOCK = 256 };

typedef struct tc_moments {
    int64_t groups, depth; /* the latter is a window's length in one group */
    int64_t kernel[2], dilation[2];
    int64_t block;
    bool channels_last;
    float
        *sums; /* for each place in the window of each group, with each earlier one in its block */
    size_t windows;
} tc_moments;

/* For a Conv, Gemm or MatMul whose weights have their outputs along `axis`. */
tc_status tc_start_moments(tc_pool *pool, const tc_node *layer, int axis, tc_moments *moments);

/* Samples some windows of the layer's input. */
tc_status tc_add_moments(tc_moments *moments, tc_pool *scratch, const tc_tensor *x);

/* For the block that starts at place `first` of a group. `gains` has what each place's number has
 * since been multiplied by. Gives the share of weight j's error that weight i takes over, for each
 * i < j, at [j][i]. */
void tc_find_compensation(const tc_moments *moments, int64_t group, int64_t first,
                          const double *gains, float (*shares)[TC_MOST_BLOCK]);

static inline int64_t tc_block_length(const tc_moments *moments, int64_t first) {
    return TC_MIN(moments->block, moments->depth - first);
}
