/* The cards that can be simulated. */
#pragma once

#include <stdbool.h>

typedef struct sim_card {
    const char *name;
    int major, minor;
    int multiprocessors, threads_per_multiprocessor, blocks_per_multiprocessor;
    int shared_bytes_opt_in, reserved_shared_bytes; /* of each block */
    int l2_bytes, clock_khz, memory_clock_khz;
    bool is_integrated; /* it shares the host's memory */
} sim_card;

/* `architecture` is as in 89 for sm_89. Faults if there is no such card. */
const sim_card *sim_find_card(int architecture);
