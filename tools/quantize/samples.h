/* The samples that a quantizer keeps, to judge its candidates on.
 *
 * The first five calibrate. Of the rest every third is held out, and whenever those fill their
 * room, every other one goes and half as many are held out from then on. So they spread over a
 * folder of any size. While few are held out, the first five are kept too. */
#pragma once

#include "engine/base/tensor.h"

enum { TC_MOST_SAMPLES = 24 };

typedef struct tc_sample {
    tc_pool pool;
    tc_tensor *inputs; /* as the graph has them. One that was not given has no type */
    bool is_held_out;
} tc_sample;

/* Start it with the first two set. */
typedef struct tc_samples {
    const tercel_allocator *allocator;
    size_t input_count;
    tc_sample items[TC_MOST_SAMPLES];
    size_t count, held_out;
    size_t seen, halvings;
    tc_sample *current; /* that the run in progress fills; NULL if it is not kept */
} tc_samples;

tc_status tc_begin_sample(tc_samples *samples);
tc_status tc_keep_input(tc_samples *samples, size_t index, const tc_tensor *tensor);
/* For a run that has failed. */
void tc_forget_sample(tc_samples *samples);
void tc_free_samples(tc_samples *samples);

static inline bool tc_sample_calibrates(const tc_samples *samples) {
    return !samples->current || !samples->current->is_held_out;
}
