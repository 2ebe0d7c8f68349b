/* Which steps are certain to have ended when another starts, by vector clocks. Each step is put in
 * one of a few lanes, and the steps of a lane run in order. So the latest step of each lane stands
 * for all before it, and every question takes constant time, however large the plan is. */
#pragma once

#include "engine/backend/backend.h"

enum { TC_LANES = TC_MOST_BRANCHES };

/* The time by which some steps have ended, and with them all that they waited for. */
typedef struct tc_moment {
    uint32_t ended[TC_LANES]; /* 1 + the index of the lane's latest such step, or 0 */
    uint32_t depth;           /* the longest chain among those steps */
} tc_moment;

/* Makes `moment` wait for `other` too. */
static inline void tc_moment_join(tc_moment *moment, const tc_moment *other) {
    for (int lane = 0; lane < TC_LANES; lane++)
        moment->ended[lane] = TC_MAX(moment->ended[lane], other->ended[lane]);
    moment->depth = TC_MAX(moment->depth, other->depth);
}

static inline bool tc_moment_follows(const tc_moment *moment, const tc_moment *other) {
    bool follows = true;
    for (int lane = 0; lane < TC_LANES; lane++)
        follows &= moment->ended[lane] >= other->ended[lane];
    return follows;
}

/* Start one with zeros, and room in `starts` for all steps. */
typedef struct tc_precedence {
    tc_moment *starts;
    uint32_t count;
    tc_moment lane_ends[TC_LANES];
} tc_precedence;

/* Adds the next step, and returns its end. If no lane is free at `start`, it waits for one. */
tc_moment tc_precedence_add(tc_precedence *order, tc_moment start);

/* When all the steps so far have ended. */
tc_moment tc_precedence_end(const tc_precedence *order);

/* Lists the steps from `first` on that a step waits for, but none that it waits for through
 * another. Returns their number. */
size_t tc_direct_predecessors(const tc_precedence *order, size_t step, size_t first,
                              size_t predecessors[TC_LANES]);
