/* The CUDA backend as the host side of its kernels sees it.
 *
 * A kernel has two halves. A .c file holds `supports`, `prepare` and `run`, and ends in a
 * TC_CUDA_KERNELS table that cuda_kernels.def lists. A .cu file holds the device code, behind
 * extern "C" functions that return a cudaError_t; it does not include this header. */
#pragma once

#include "cuda/kernels/fault.h"
#include "cuda/kernels/needed_rows.h"
#include "engine/backend/backend.h"

#include <cuda_runtime_api.h>

/* TC_CUDA_KERNELS(pool, TC_KERNEL(TC_PRIM_Pool, "pool", ...), ...); */
#define TC_CUDA_KERNELS(family, ...)                                                               \
    extern const tc_kernel tc_cuda_kernels_##family[];                                             \
    const tc_kernel tc_cuda_kernels_##family[] = {__VA_ARGS__, {0}}

typedef struct tc_cuda_device {
    tc_device base;
    int index;
    struct CUctx_st *context; /* the GPU's primary context, in which everything is done */
    struct cudaDeviceProp properties;
    cudaStream_t upload_stream;   /* for constants, so that preparing waits for no context's work */
    struct cudnnContext *planner; /* the handle that makes plans, under the cache's lock */
    struct cublasLtContext *cublas;
} tc_cuda_device;

/* In mapped host memory: see faults.h. */
typedef struct tc_fault_words {
    tc_fault_word current;  /* for kernels that we launch */
    tc_fault_word captured; /* for kernels in the caller's graphs */
    tc_fault_word queued;   /* what `current` held after runs that did not wait */
} tc_fault_words;

typedef struct tc_cuda_queue {
    tc_queue base;
    /* Where our kernels go; read it anew in every `run`. It may stand for a graph that is being
     * built, so only tc_launch() and tc_clear() may be given it there: see
     * tc_cuda_lend_stream(). */
    cudaStream_t stream;
    tc_fault_words *faults;
    int *overflow; /* two flags, of runs and of planning; see tc_cuda_overflow() */
    struct tc_staging *staging;
    struct tc_bulk *bulk;
    struct cudnnContext *cudnn;
    cudaStream_t cudnn_stream; /* what that handle was last given */
    cudaStream_t own_stream;   /* records graphs, and is `stream` unless the caller gave one */
    struct CUctx_st *callers_context; /* what the thread had current when the run began, or NULL */
} tc_cuda_queue;

tc_status tc_open_cuda(tc_pool *pool, const tc_settings *settings, int index,
                       const tc_kernel *const *kernels, tc_device **opened);

static inline tc_cuda_device *tc_cuda_device_of(const tc_queue *queue) {
    return (tc_cuda_device *)queue->device;
}

static inline cudaStream_t tc_cuda_stream(const tc_launch *launch) {
    return ((const tc_cuda_queue *)launch->queue)->stream;
}

/* The stream for one call of a library in a kernel's `run`. It serves until our next launch. */
tc_status tc_cuda_lend_stream(tc_cuda_queue *queue, cudaStream_t *stream);

/* For tc_report_fault() in a kernel. */
static inline tc_fault_word *tc_cuda_fault(const tc_launch *launch) {
    tc_fault_words *words = ((const tc_cuda_queue *)launch->queue)->faults;
    return launch->queue->captured ? &words->captured : &words->current;
}

/* For a kernel with TC_SKIPS_PADDING, whose rows are the first `axes` axes of its output. */
static inline tc_needed_rows tc_cuda_needed_rows(const tc_launch *launch, int axes) {
    const tc_live_rows *live = &launch->operands.node->live;
    if (!launch->live_count || live->axis >= axes) return (tc_needed_rows){0};
    const int64_t each = tc_shape_span(&launch->operands.outputs[0]->shape, live->axis + 1, axes);
    return (tc_needed_rows){launch->live_count->data, live->factor * each};
}

/* For tc_watch_range() in a kernel. NULL unless the precision is `fast`. */
static inline int *tc_cuda_overflow(const tc_launch *launch) {
    int *flags = ((const tc_cuda_queue *)launch->queue)->overflow;
    return flags ? &flags[launch->queue->is_planning] : NULL;
}

/* TERCEL_OK for cudaSuccess. Otherwise sets the message; `doing` reads "launching a kernel". */
tc_status tc_cuda_status(cudaError_t error, const char *doing);

/* For the result of a .cu file's function: `return tc_cuda_launched(tc_launch_pool(...));` */
static inline tc_status tc_cuda_launched(cudaError_t error) {
    return tc_cuda_status(error, "launching a kernel");
}

/* Gives the device address of a constant that `prepare` derives, such as packed weights. `fill`
 * writes it into `bytes` of zeroed host memory, unless the model has it under `key` already. */
tc_status tc_cuda_constant(tc_setup *setup, tc_digest key, size_t bytes,
                           tc_status (*fill)(const void *argument, void *host),
                           const void *argument, const void **constant);

/* The same for bytes that are at hand, keyed by their content. */
tc_status tc_cuda_constant_copy(tc_setup *setup, const void *data, size_t bytes,
                                const void **constant);

/* Whether products of this type may go to the tensor cores, which round float32 to TF32. `pinned`
 * is the node's `float32`. */
static inline bool tc_cuda_may_round(const tc_cuda_device *device, tercel_type type, bool pinned) {
    const bool has_tf32 = device->properties.major >= 8;
    return type == TERCEL_FLOAT16 ||
           (has_tf32 && device->base.info.precision != TERCEL_PRECISION_FP32 && !pinned);
}

/* What our kernels call a float. */
static inline bool tc_cuda_is_float(tercel_type type) {
    return type == TERCEL_FLOAT32 || type == TERCEL_FLOAT16;
}
