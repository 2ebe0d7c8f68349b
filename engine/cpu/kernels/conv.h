/* Convolution as a matrix product, for any window and any groups. */
#pragma once

#include "engine/cpu/kernels/product/product.h"

#define tc_describe_conv TC_ISA(tc_describe_conv)
#define tc_conv_factors TC_ISA(tc_conv_factors)

typedef struct tc_conv {
    tc_product product;
    tc_window2d window;
    int64_t height, width, channels; /* of the input, and of one group */
} tc_conv;

/* Whether any window reaches outside the images `x`. */
static inline bool tc_overhangs(const tc_window2d *w, const tc_shape *x) {
    return w->pad_begin[0] || w->pad_begin[1] || tc_window_reach(w, 0) > x->dims[1] ||
           tc_window_reach(w, 1) > x->dims[2];
}

/* All that tc_prepare_product() needs. */
tc_conv tc_describe_conv(const tc_conv_params *params, const tc_shape *x, const tc_shape *w,
                         bool has_residual);

/* The factors that concern the input, `x`. */
tc_factors tc_conv_factors(const tc_conv *conv, tc_rows x);
