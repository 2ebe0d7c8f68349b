/* The kind of numbers that a constant holds. A sample reads only a few runs of a large one, so that
 * weights need not pass through memory. */
#pragma once

#include "engine/graph/graph.h"

typedef struct tc_sample {
    bool known;                                          /* the value is a constant */
    bool any_tiny, any_huge, any_negative, any_positive; /* zero is tiny */
    bool any_long; /* neither a whole number nor a fraction of a few bits */
} tc_sample;

/* `value` may be NULL. */
tc_sample tc_sample_of(const tc_value *value);

/* The same, but weights that cannot be read yet are taken to be like trained ones. */
tc_sample tc_sample_weights(const tc_value *value);

/* Of all the elements of a float32 constant. A weight is read once for its model. */
tc_status tc_largest_magnitude(const tc_value *constant, tc_pool *holder, float *largest);
