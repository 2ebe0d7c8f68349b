/* The boundary between compiled kernels (device.cuh) and the scheduler that runs their threads. */
#pragma once

#include <cuda_runtime_api.h>
#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The running thread's place. The scheduler writes them; kernels see them as constants. */
typedef struct sim_place {
    uint3 thread, block;
    dim3 block_size, grid_size;
    void *dynamic_shared;
} sim_place;

extern sim_place sim_here;

typedef struct sim_kernel {
    const void *function;
    void (*run_thread)(const void *function, const void *arguments);
    /* Makes `arguments` from a pointer to each, as a graph node gives them. */
    void (*pack)(void *arguments, void *const *pointers);
    const void *arguments;
    size_t argument_bytes;
    char *shared_start, *shared_end; /* all __shared__ variables of the kernel's module */
    bool must_await;                 /* each of its threads has to call sim_await_kernels() */
} sim_kernel;

cudaError_t sim_launch(const cudaLaunchConfig_t *config, const sim_kernel *kernel);

/* Runs a whole grid now. */
void sim_run_grid(const cudaLaunchConfig_t *config, const sim_kernel *kernel);

/* Waits for the block's other threads. Returns how many came with a non-zero vote. */
int sim_barrier(int vote, const char *file, int line);

typedef enum { SIM_SYNC, SIM_SHUFFLE, SIM_BALLOT, SIM_MATCH, SIM_INSTRUCTION } sim_collective;

/* Waits for the lanes in the mask, and returns this lane's result. `source` is a shuffle's lane. */
uint64_t sim_warp_collective(sim_collective kind, unsigned mask, uint64_t value, int source);

/* Waits for the whole warp, and has `execute` called once with every lane's operands. */
void sim_warp_instruction(void (*execute)(void *const *lanes), void *operands);

/* The kernels before this one have ended long ago, so this only notes that the thread has waited.
 */
void sim_await_kernels(void);

int sim_thread(void);
int sim_lane(void);

bool sim_is_shared(const void *start, size_t bytes);

/* The running grid has used tensor cores, which take a made-up time. */
void sim_note_tensor_cores(void);

#ifdef __cplusplus
}
#endif
