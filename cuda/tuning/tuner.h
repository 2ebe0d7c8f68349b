/* Choosing among a library's candidates for a convolution or a product by timing them. */
#pragma once

#include "cuda/ops/linear.h"
#include "cuda/tuning/table.h"

typedef struct tc_tunable {
    uint32_t ranks[TC_FUSION_LEVELS]; /* how many candidates to time at each level */
    /* Like a kernel's, but leaves the setup fit for another try if the choice is not `possible`.
     * It moves the rank on past candidates that refuse or are wrong. */
    tc_status (*prepare)(tc_setup *setup, tc_choice *choice, bool *possible);
    tc_status (*run)(const tc_launch *launch);
} tc_tunable;

/* Prepares the node with its timed choice, if that is known or the caller asked for tuning. */
tc_status tc_prepare_tuned(tc_setup *setup, const tc_tunable *tunable, bool *prepared);

enum { TC_SMALL_BATCH = 16 };

/* Whether the node's batch is worth work of its own: it is small, or the first that this model has
 * seen for such a layer. Any other is taken for a count of regions, which varies from run to
 * run. */
tc_status tc_is_usual_batch(tc_setup *setup, bool *usual);
