/* Checks a kernel launch against the card's limits, and queues it or adds it to a graph. */
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "tests/gpu_sim/kernel/kernel.h"
#include "tests/gpu_sim/runtime/crash.h"
#include "tests/gpu_sim/runtime/memory.h"
#include "tests/gpu_sim/runtime/nodes.h"
#include "tests/gpu_sim/runtime/stream.h"

enum { DEFAULT_SHARED_BYTES = 48 << 10, MAX_ARGUMENT_BYTES = 32764, PAGE = 4096 };

/* Linux maps heaps and stacks above this. AddressSanitizer's heap is left out: its addresses look
 * too much like two everyday 32-bit sizes side by side. */
#ifdef __SANITIZE_ADDRESS__
#define LOWEST_HOST_ADDRESS UINT64_C(0x700000000000)
#else
#define LOWEST_HOST_ADDRESS UINT64_C(0x550000000000)
#endif
#define UNREACHABLE UINT64_C(0xffff800000000000)

typedef struct queued_launch {
    cudaLaunchConfig_t config;
    sim_kernel kernel;
    _Alignas(max_align_t) char arguments[];
} queued_launch;

typedef struct opt_in {
    const void *function;
    int device, bytes;
    struct opt_in *next;
} opt_in;

/* Only a launch tells the types of a kernel's parameters, which a graph node needs. */
typedef struct known_kernel {
    sim_kernel kernel;
    struct known_kernel *next;
} known_kernel;

static opt_in *opt_ins;
static known_kernel *known_kernels;

static const sim_kernel *find_kernel(const void *function) {
    for (const known_kernel *known = known_kernels; known; known = known->next)
        if (known->kernel.function == function) return &known->kernel;
    return NULL;
}

static opt_in *find_opt_in(const void *function) {
    for (opt_in *o = opt_ins; o; o = o->next)
        if (o->function == function && o->device == sim_current_device) return o;
    const opt_in fresh = {function, sim_current_device, DEFAULT_SHARED_BYTES, opt_ins};
    return opt_ins = sim_clone(&fresh, sizeof fresh);
}

cudaError_t cudaFuncGetAttributes(struct cudaFuncAttributes *attributes, const void *function) {
    SIM_CALL();
    *attributes = (struct cudaFuncAttributes){
        .ptxVersion = MIN(sim_setting.card->major * 10 + sim_setting.card->minor, 90),
        .maxThreadsPerBlock = 1024,
        .maxDynamicSharedSizeBytes = find_opt_in(function)->bytes};
    return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void *function, enum cudaFuncAttribute name, int value) {
    SIM_CALL();
    if (name != cudaFuncAttributeMaxDynamicSharedMemorySize)
        sim_fault("function attribute %d is not simulated", name);
    if (value < 0 || value > sim_setting.card->shared_bytes_opt_in)
        return SIM_REFUSE(cudaErrorInvalidValue, "no block can have %d shared bytes", value);
    find_opt_in(function)->bytes = value;
    return cudaSuccess;
}

static bool within(dim3 size, unsigned x, unsigned y, unsigned z) {
    return size.x && size.y && size.z && size.x <= x && size.y <= y && size.z <= z;
}

static cudaError_t check_limits(const cudaLaunchConfig_t *config, const sim_kernel *kernel) {
    const dim3 grid = config->gridDim, block = config->blockDim;
    if (config->numAttrs) sim_fault("launch attributes are not simulated");
    if (!within(grid, INT32_MAX, 65535, 65535) || !within(block, 1024, 1024, 64) ||
        block.x * block.y * block.z > 1024)
        return SIM_REFUSE(cudaErrorInvalidConfiguration,
                          "%ux%ux%u blocks of %ux%ux%u threads are beyond the limits, for %s",
                          grid.x, grid.y, grid.z, block.x, block.y, block.z,
                          sim_locate_code(kernel->function));
    if (config->dynamicSmemBytes > 0 &&
        config->dynamicSmemBytes > (size_t)find_opt_in(kernel->function)->bytes)
        return SIM_REFUSE(cudaErrorInvalidValue, "the kernel may not have %zu shared bytes",
                          config->dynamicSmemBytes);
    if (kernel->argument_bytes > MAX_ARGUMENT_BYTES)
        return SIM_REFUSE(cudaErrorInvalidValue, "the kernel's arguments are too large");
    return cudaSuccess;
}

/* Here a kernel could read pageable memory and get away with it, so pointers to some are moved to
 * where any access faults. Only the top bits change: stale padding that looks like a pointer, or a
 * pointer that is never followed, does no harm. */
static void spoil_host_addresses(char *arguments, size_t bytes) {
    for (size_t at = 0; at + sizeof(char *) <= bytes; at += sizeof(char *)) {
        char *address;
        memcpy(&address, arguments + at, sizeof address);
        if ((uintptr_t)address < LOWEST_HOST_ADDRESS || sim_find_allocation(address)) continue;
        unsigned char resident;
        if (mincore(address - (uintptr_t)address % PAGE, 1, &resident) != 0) continue;
        const uint64_t spoiled = (uintptr_t)address | UNREACHABLE;
        memcpy(arguments + at, &spoiled, sizeof spoiled);
    }
}

static void run_launch(void *payload) {
    const queued_launch *launch = payload;
    sim_open_device(sim_current_device);
    sim_run_grid(&launch->config, &launch->kernel);
}

/* Its arguments are still to be filled in. */
static queued_launch *new_launch(const cudaLaunchConfig_t *config, const sim_kernel *kernel) {
    queued_launch *launch = sim_new(sizeof *launch + kernel->argument_bytes);
    launch->config = *config;
    launch->kernel = *kernel;
    launch->kernel.arguments = launch->arguments;
    sim_count.kernel_launches++;
    return launch;
}

static sim_work work_of(queued_launch *launch) {
    spoil_host_addresses(launch->arguments, launch->kernel.argument_bytes);
    return (sim_work){.run = run_launch, .payload = launch, .kernels = 1};
}

cudaError_t sim_launch(const cudaLaunchConfig_t *config, const sim_kernel *kernel) {
    const cudaError_t entry __attribute__((cleanup(sim_leave))) = sim_enter("cudaLaunchKernelEx");
    SIM_TRY(sim_error(entry));
    sim_stream *stream = sim_find_stream(config->stream);
    SIM_TRY(sim_check_stream_device(stream));
    SIM_TRY(check_limits(config, kernel));
    if (!find_kernel(kernel->function))
        known_kernels = sim_clone(&(known_kernel){*kernel, known_kernels}, sizeof *known_kernels);
    queued_launch *launch = new_launch(config, kernel);
    memcpy(launch->arguments, kernel->arguments, kernel->argument_bytes);
    return sim_submit(stream, work_of(launch));
}

static cudaError_t add_kernel(cudaGraphNode_t *node, cudaGraph_t graph,
                              const cudaGraphNode_t *after, size_t after_count,
                              const struct cudaKernelNodeParams *p, bool starts_early) {
    const sim_kernel *kernel = find_kernel(p->func);
    if (!kernel) sim_fault("a node for a kernel that was never launched is not simulated");
    const cudaLaunchConfig_t config = {
        .gridDim = p->gridDim, .blockDim = p->blockDim, .dynamicSmemBytes = p->sharedMemBytes};
    SIM_TRY(check_limits(&config, kernel));
    queued_launch *launch = new_launch(&config, kernel);
    launch->kernel.must_await |= starts_early;
    sim_count.early_starts += starts_early;
    kernel->pack(launch->arguments, p->kernelParams);
    return sim_add_node(node, graph, after, after_count, work_of(launch));
}

cudaError_t cudaGraphAddKernelNode(cudaGraphNode_t *node, cudaGraph_t graph,
                                   const cudaGraphNode_t *after, size_t after_count,
                                   const struct cudaKernelNodeParams *p) {
    SIM_CALL();
    return add_kernel(node, graph, after, after_count, p, false);
}

#if CUDART_VERSION >= 13000

static bool is_kernel(cudaGraphNode_t node) {
    return sim_work_of_node(node)->run == run_launch;
}

cudaError_t cudaGraphNodeGetType(cudaGraphNode_t node, enum cudaGraphNodeType *type) {
    SIM_CALL();
    *type = is_kernel(node) ? cudaGraphNodeTypeKernel : cudaGraphNodeTypeEmpty; /* or any other */
    return cudaSuccess;
}

cudaError_t cudaGraphAddNode(cudaGraphNode_t *node, cudaGraph_t graph, const cudaGraphNode_t *after,
                             const cudaGraphEdgeData *edges, size_t after_count,
                             struct cudaGraphNodeParams *p) {
    SIM_CALL();
    if (p->type != cudaGraphNodeTypeKernel || after_count != 1 || !edges ||
        edges->type != cudaGraphDependencyTypeProgrammatic)
        sim_fault("cudaGraphAddNode is simulated only for a kernel that starts early");
    if (sim_setting.card->major < 9) sim_fault("no kernel can start early on this card");
    if (!is_kernel(after[0]) || edges->from_port == cudaGraphKernelNodePortDefault)
        return SIM_REFUSE(cudaErrorInvalidValue, "a programmatic edge needs a kernel's port");
    const struct cudaKernelNodeParams kernel = {p->kernel.func, p->kernel.gridDim,
                                                p->kernel.blockDim, p->kernel.sharedMemBytes,
                                                p->kernel.kernelParams};
    return add_kernel(node, graph, after, after_count, &kernel, true);
}

#endif
