/* Launchers of the kernels that test the rig, some with a fault that a flag turns on. */
#pragma once

#include <cuda_runtime_api.h>
#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { SUM_THREADS = 96, WARP_RESULTS = 10 };

/* out[i] = in[i] + amount. */
cudaError_t launch_add(int *out, const int *in, int amount, int64_t count, cudaStream_t stream);

/* Adds the values to *total, through shuffles, shared memory and an atomic. */
cudaError_t launch_sum(int *total, const int *values, int count, bool with_barrier);

/* Each thread appends its index in the grid to a list, whose length is list[0]. */
cudaError_t launch_roll_call(int *list, dim3 blocks, dim3 threads, size_t shared_bytes);

/* One block of 40 threads; each writes WARP_RESULTS results of collectives and votes. */
cudaError_t launch_collectives(unsigned *results);

/* Reverses the values through that many bytes of dynamic shared memory. */
cudaError_t launch_reverse(int *values, int count, size_t shared_bytes);

/* Reads element `index` of 32 shared ints, then writes it. */
cudaError_t launch_peek_shared(int *out, int index);

/* Loads a float4 and stores its squares in float16. */
cudaError_t launch_square(uint16_t *out, const float *in);

typedef enum { DIVERGENT_BARRIER, ABSENT_LANE, WRONG_MASK } sync_mistake;
cudaError_t launch_mistake(sync_mistake mistake);

#ifdef __cplusplus
}
#endif
