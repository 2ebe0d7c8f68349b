/* The cost model of kernels that use no tensor cores. Their counts of instructions are rounded from
 * the machine code for sm_90. */
#pragma once

#include "cuda/cost.h"
#include "engine/backend/trials.h"

typedef struct tc_threads {
    double count;
    double instructions; /* that each issues */
    double reads;        /* that each waits for, one after another */
} tc_threads;

/* With too few threads to fill the card, the time is that of one thread. */
static inline double tc_cost_of_threads(const tc_device *device, const tc_node *node,
                                        tc_threads threads) {
    const double of_one_warp = 800; /* instructions in a microsecond, at one in two cycles */
    const tc_rates rates = tc_rates_of(device);
    const double of_the_card = 2 * rates.plain_products * rates.multiprocessors;
    return tc_cost_of_moving(device, (double)tc_node_bytes(node)) +
           (threads.reads - 1) * TC_READ_MICROSECONDS +
           threads.instructions * TC_MAX(threads.count / of_the_card, 1 / of_one_warp);
}
