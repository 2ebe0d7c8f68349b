/* The libraries' algorithms as tests see them: each takes a made-up time, and can be given a
 * defect. An algorithm is one place in the heuristics' list for one problem. They are numbered from
 * 0, in the order in which the process first calls them. */
#pragma once

#include <stddef.h>
#include <stdint.h>

typedef enum sim_defect {
    SIM_SOUND,
    SIM_REFUSES, /* the call returns an error, and queues nothing */
    SIM_IS_WRONG /* it leaves the last input channel out of its sums, and is the fastest of all */
} sim_defect;

typedef struct sim_algorithm {
    uint64_t identity;
    int64_t calls; /* made or captured */
    double milliseconds;
    sim_defect defect;
} sim_algorithm;

/* From now on `count` algorithms have the defect, starting with number `first`. Any other is sound.
 * Each still gets through its first `sound_calls` calls. */
void sim_set_defect(sim_defect defect, int first, int count, int64_t sound_calls);

/* Copies the first `capacity` algorithms, and returns how many there are. */
int sim_read_algorithms(sim_algorithm *list, int capacity);

/* ---- For the libraries' doubles -------------------------------------------------------------- */

/* Mixes bytes into a number that stands for a problem. Start from 0. */
uint64_t sim_mix(uint64_t problem, const void *data, size_t bytes);

/* Counts a call, and says how it will go. */
sim_algorithm sim_call_algorithm(uint64_t problem, int place);

/* What a library says that its version is: `real`, unless the environment's `variable` is set. */
size_t sim_library_version(const char *variable, size_t real);
