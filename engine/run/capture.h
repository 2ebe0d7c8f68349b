/* Runs inside the caller's own stream capture. The caller's graph holds addresses, and may be
 * launched for as long as the context lives, so the plans and the memory behind them are kept. */
#pragma once

#include "engine/plan/plan.h"

struct tc_runner;

/* Part of a runner; all zero at first. */
typedef struct tc_capture {
    /* A captured run is first walked through with no work for the device, so that one which has
     * to be refused adds nothing to the caller's graph. */
    bool dry_run;
    struct tc_hold *holds;
} tc_capture;

/* Whether the run in progress is being captured. */
bool tc_is_captured(const struct tc_runner *runner);

/* Before a captured run executes a plan whose bases are bound. Refuses one that cannot be. */
tc_status tc_capture_plan(struct tc_runner *runner, tc_plan *plan);

/* The backend's `copy`, for any run. */
tc_status tc_copy_on_device(struct tc_runner *runner, void *target, const void *source,
                            size_t bytes);

/* Takes over device memory that is about to be released, if that has to wait. */
bool tc_keep_for_capture(struct tc_runner *runner, void *memory, size_t bytes);

/* When the context goes, after its frames and arenas. */
void tc_release_captured(struct tc_runner *runner);
