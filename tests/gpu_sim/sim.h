/* What tests can ask of the simulated GPU. Link tercel_gpu_sim, or under simulate-gpu look these
 * functions up in dlopen("libcuda.so.1"). */
#pragma once

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define SIM_COUNTERS(X)                                                                            \
    X(calls)             /* calls that can be made to fail: all but releases */                    \
    X(injected_failures) /* how many of them sim_fail_call has failed */                           \
    X(refusals)          /* calls that broke a rule of NVIDIA's and got an error */                \
    X(allocations)       /* of device or pinned memory */                                          \
    X(device_bytes)      /* now allocated, over all devices */                                     \
    X(pinned_bytes)      /* now allocated */                                                       \
    X(live_objects)      /* streams, events, graphs and descriptors */                             \
    X(contexts)          /* of the driver, ever created */                                         \
    X(library_handles)   /* of cuDNN and cuBLASLt, ever created */                                 \
    X(captures)          /* begun */                                                               \
    X(waits_in_captures) /* device-wide waits and frees while a stream was being captured */       \
    X(kernel_launches)   /* made or put in a graph; replays do not count, here or below */         \
    X(early_starts)      /* of those, with a programmatic edge from the kernel before */           \
    X(copies)            /* in any direction */                                                    \
    X(matmuls)           /* cublasLtMatmul */                                                      \
    X(graph_launches)    /* cudaGraphLaunch */                                                     \
    X(executed_kernels)  /* and calls of libraries, each time that one runs, in a graph or not */  \
    X(longest_chain)     /* of kernels that wait for each other, in the graph launched last */     \
    X(graph_edges)       /* between that graph's nodes */                                          \
    X(synchronizations)  /* calls in which the host waited for the device */                       \
    X(cudnn_plans)       /* finalized */                                                           \
    X(cudnn_tensor_core_plans) /* finalized, with an engine that uses tensor cores */              \
    X(cudnn_compilations)      /* of kernels, for plans that had none saved or shared */           \
    X(cudnn_executions)        /* cudnnBackendExecute */                                           \
    X(matrix_loads)            /* 8x8 matrices that ldmatrix has read */                           \
    X(bank_conflicts)          /* of those, the ones with two rows in the same banks */            \
    X(uploaded_bytes)          /* by copies from the host to a device */                           \
    X(overlapped_bytes) /* of those, queued beside unfinished work that they do not wait for */    \
    X(downloaded_bytes) /* by copies from a device to the host */

typedef struct sim_counters {
#define SIM_FIELD(name) int64_t name;
    SIM_COUNTERS(SIM_FIELD)
#undef SIM_FIELD
} sim_counters;

void sim_read_counters(sim_counters *counters);

typedef enum { SIM_FORWARD, SIM_REVERSE, SIM_SHUFFLED } sim_order;

/* The order of a graph's independent nodes, of blocks, and of threads between barriers, in work
 * that runs from now on. */
void sim_set_order(sim_order order);

/* The card, as TERCEL_SIM_ARCH names it, for kernels that run from now on. */
void sim_set_architecture(int architecture);

/* The memory of each device. */
void sim_set_memory_limit(int64_t bytes);

/* Has every cudaStreamBeginCapture end by calling `hook`, in which a test can let other threads
 * meet the capture. Null removes it. */
void sim_set_capture_hook(void (*hook)(void *), void *argument);

/* Fails the nth call from now (1 is the next, 0 is none) of the named function, or of any if it is
 * null. The runtime returns `error`, a cudaError_t; cuDNN and cuBLASLt return a status of their
 * own. Errors that NVIDIA documents as sticky then come from every call, until this is called
 * again. */
void sim_fail_call(const char *function, int64_t nth, int error);

#ifdef __cplusplus
}
#endif
