/* Measures how far a tensor is from its reference. */
#pragma once

#include "engine/base/tensor.h"
#include "tercel/accuracy.h"

#include <math.h>

#define TC_NO_DISTANCE ((tercel_distance){NAN, NAN, NAN})

/* Sums over the elements compared so far. Start from {0}. */
typedef struct tc_tally {
    double worst; /* the largest difference */
    double peak;  /* the reference's largest finite magnitude */
    double products, got_squares, want_squares;
    bool overflowed; /* an element is finite in the reference only */
} tc_tally;

/* `count` numbers of each, from these places on. NaN equals NaN, and an infinity only itself. */
void tc_tally_numbers(tc_tally *tally, const tc_tensor *got, int64_t got_at, const tc_tensor *want,
                      int64_t want_at, int64_t count);

/* Whole tensors of any types. What is not a number is either equal or infinitely far. */
void tc_tally_tensors(tc_tally *tally, const tc_tensor *got, const tc_tensor *want);

/* A complex tensor as a list of real numbers. */
tc_tensor tc_as_real_parts(const tc_tensor *t);

tercel_distance tc_tally_distance(const tc_tally *tally);

typedef struct tc_allowance {
    double absolute, relative;
} tc_allowance;

static inline bool tc_tally_within(const tc_tally *tally, tc_allowance allowed) {
    return tally->worst <= allowed.absolute + allowed.relative * tally->peak;
}

void tc_count_non_finite(const tc_tensor *tensor, size_t *nans, size_t *infinities);
