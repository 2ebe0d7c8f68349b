/* What the precision `fast` does when float16 overflows.
 *
 * Kernels raise a flag, and the run fails at its next wait, before the host has read anything that
 * is wrong. It is then repeated with plans that stay in float32 and check the range of all that
 * would be float16. The nodes that these find are float32 in every later plan of the model. */
#pragma once

#include "engine/graph/graph.h"
#include "engine/passes/name_set.h"

struct tc_runner;

/* Part of a runner. */
typedef struct tc_guard {
    bool is_on;         /* until the model has no float16 left to overflow */
    bool checks_ranges; /* the run in progress is the repetition */
    tc_name_set misfits;
    unsigned revision;    /* the device's, when the run began */
    size_t tensors_shown; /* to a caller that watches them, which must not see any twice */
} tc_guard;

/* Whether an overflow would end the run in progress. */
static inline bool tc_is_guarding(const tc_guard *guard) {
    return guard->is_on && !guard->checks_ranges;
}

void tc_begin_guarded_run(struct tc_runner *runner);

/* These bracket the repetition. Only finite inputs say anything about the model. */
void tc_begin_range_check(struct tc_runner *runner);
void tc_end_range_check(struct tc_runner *runner, bool inputs_are_finite, bool is_complete);

/* Ask once for each step that is about to run. */
bool tc_repeats_observation(tc_guard *guard, const tc_node *node);
