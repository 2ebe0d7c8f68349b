/* The tensor cores, ldmatrix and asynchronous copies, as the PTX manual defines them. */
#pragma once

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

bool sim_is_turing(void);

typedef enum { SIM_HALF_16X8X8, SIM_HALF_16X8X16, SIM_INT8_8X8X16, SIM_INT8_16X8X32 } sim_mma_shape;

/* One lane's registers. */
typedef struct sim_fragments {
    void *sums; /* float or int */
    unsigned a[4], b[2];
} sim_fragments;

void sim_mma(sim_mma_shape shape, sim_fragments fragments);
void sim_ldmatrix(unsigned registers[4], const void *row, bool transposed);

/* A copy lands as late as it may, and its target is NaN until then. */
void sim_start_copy(void *target, const void *source, bool reads);
void sim_commit_copies(void);
void sim_await_copies(int unfinished_groups);

/* For the scheduler, when a thread ends. */
void sim_check_no_copies(int thread);

#ifdef __cplusplus
}
#endif
