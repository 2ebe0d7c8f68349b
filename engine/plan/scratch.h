/* Places the threads' scratch. Steps have it in common, at the end of the host's arena, so that it
 * stays in each thread's cache. Scratch that no cache would keep is not worth that memory, and
 * follows its step's workspace instead. */
#pragma once

#include "engine/plan/planner.h"

/* What follows the step's workspace, for all threads. */
size_t tc_own_scratch_bytes(const tc_step *step);

/* Once all else has its place in the arena. */
tc_status tc_bind_scratch(tc_planner *p);
