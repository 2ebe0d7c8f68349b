/* Launchers of the kernels that test the rig's tensor cores. */
#pragma once

#include <cuda_runtime_api.h>
#include <stdint.h>

#include "tests/gpu_sim/kernel/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

enum { LANES = 32 };

/* One lane's registers. A smaller shape uses the first of each. */
typedef struct lane_registers {
    unsigned a[4], b[2];
    union {
        float reals[4];
        int integers[4];
    } sums;
} lane_registers;

/* One warp executes one mma. */
cudaError_t launch_mma(sim_mma_shape shape, lane_registers *lanes);

/* Each lane puts its `a` into shared memory as a row, and names that for an ldmatrix into `a`. */
cudaError_t launch_ldmatrix(bool transposed, lane_registers *lanes);

typedef enum {
    NO_MISTAKE,
    SHORT_WAIT,
    NO_BARRIER,
    SWAPPED_FRAGMENT,
    ROWS_IN_ONE_BANK,
    COPY_LEFT_UNDER_WAY,
    COPY_OF_AMPERE,
    MISALIGNED_ROW,
    ABSENT_LANE_IN_MMA
} tile_mistake;

enum { TILE_ROWS = 32, TILE_COLUMNS = 16, TILE_DEPTH = 48 };

/* sums[row][column] from float16 a[row][depth] and b[column][depth], by two warps in a pipeline. */
cudaError_t launch_tile_product(float *sums, const uint16_t *a, const uint16_t *b,
                                tile_mistake mistake);

#ifdef __cplusplus
}
#endif
