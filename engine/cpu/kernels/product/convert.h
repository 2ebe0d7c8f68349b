/* Weights for a microkernel that converts. They are made once for the model from the packed float32
 * ones, which stay for the rows that it declines. */
#pragma once

#include "engine/cpu/kernels/product/product.h"

#define tc_convert_weights TC_ISA(tc_convert_weights)

typedef struct tc_conversion {
    const tc_product *source; /* with constant weights */
    const tc_product *target; /* for its microkernel, its packing and its number of matrices */
    /* NULL if each matrix of the target is that of the source. Otherwise the source has only one,
     * and this makes from it the target's panels at `column`, for `depth` rows from `k`: one for
     * each matrix, in float32. */
    void (*derive)(const struct tc_conversion *c, int64_t k, int64_t depth, int64_t column,
                   tc_rows panels);
} tc_conversion;

tc_status tc_convert_weights(tc_setup *setup, const tc_conversion *conversion, const float **words);
