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

/* All that tc_prepare_product() needs. */
tc_conv tc_describe_conv(const tc_conv_params *params, const tc_shape *x, const tc_shape *w,
                         bool has_residual);

/* The factors that concern the input, `x`. */
tc_factors tc_conv_factors(const tc_conv *conv, tc_rows x);
