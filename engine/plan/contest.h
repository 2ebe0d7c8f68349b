/* A contest finds the fastest of the ways to compute something that give the usual way's result. */
#pragma once

#include "engine/plan/planner.h"

typedef struct tc_contestant {
    const tc_kernel *kernel; /* NULL for the usual way */
    unsigned variant;
    double handicap;     /* microseconds that it would cost the steps around it */
    double microseconds; /* with the handicap: first by the cost model, and then as measured */
} tc_contestant;

typedef struct tc_contest {
    tc_planner *planner;
    tc_node *node;                /* which takes each contestant's kernel in turn */
    const tc_excerpt *challenger; /* holds that node */
    const tc_excerpt *usual;      /* the same excerpt, or a fusion's parts */
    tc_contestant holder;         /* the usual way; its kernel is set if the node is in `usual` */
    TC_LIST(tc_contestant) contestants;
} tc_contest;

/* `decided` stays false if the device lacks the memory for it. A winner without a kernel is the
 * usual way. */
tc_status tc_hold_contest(tc_contest *contest, tc_contestant *winner, bool *decided);
