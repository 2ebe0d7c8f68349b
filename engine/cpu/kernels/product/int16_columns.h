/* A vector of columns of a float32 panel, on its way to 16-bit levels. */
#pragma once

#include "engine/cpu/kernels/product/int16.h"

#define tc_convert_by_columns TC_ISA(tc_convert_by_columns)

typedef struct tc_columns {
    const float *source, *divisors; /* the latter as reciprocals */
    int64_t depth, width;
    tc_vec peak,
        unit;    /* the latter makes the peak 1. Both are 0 in a column that counts as zeros */
    tc_vec norm; /* once it is multiplied by that */
} tc_columns;

TC_INLINE tc_vec tc_weights_at(const tc_columns *c, int64_t k) {
    return k < c->depth ? tc_load(c->source + k * c->width) * c->divisors[k] : tc_splat(0);
}

/* As tc_conversions.panel. It measures each vector of columns, and has `write` convert it. */
bool tc_convert_by_columns(const float *source, int64_t depth, int64_t width, const float *head,
                           float *target, void (*write)(const tc_columns *c, float *target));
