/* The tuned CPU backend as its kernels see it.
 *
 * Files under kernels/, and the plugins' *_cpu.c, are compiled once for each instruction set. Each
 * ends in a TC_CPU_KERNELS table that cpu_kernels.def lists. A function that such files share takes
 * its name through TC_ISA(). */
#pragma once

#include "engine/backend/backend.h"

#define TC_PASTE_(a, b) a##_##b
#define TC_PASTE(a, b) TC_PASTE_(a, b)
#define TC_ISA(name) TC_PASTE(name, TC_ISA_NAME)

/* TC_CPU_KERNELS(pool, TC_KERNEL(TC_PRIM_Pool, "pool", ...), ...); */
#define TC_CPU_KERNELS(family, ...)                                                                \
    extern const tc_kernel TC_ISA(tc_cpu_##family)[];                                              \
    const tc_kernel TC_ISA(tc_cpu_##family)[] = {__VA_ARGS__, {0}}

typedef enum tc_instruction_set {
    TC_PORTABLE,
    TC_AVX2,
    TC_AVX512,
    TC_ARM_NEON,
    TC_INSTRUCTION_SETS
} tc_instruction_set;

/* For tc_device.kernels; NULL for an instruction set that the build leaves out. */
typedef struct tc_cpu_kernels {
    const tc_kernel *const *lists[TC_INSTRUCTION_SETS];
} tc_cpu_kernels;

extern const tc_backend tc_cpu_backend;

tc_status tc_open_cpu(tc_pool *pool, const tc_settings *settings, const tc_cpu_kernels *kernels,
                      tc_device **device);

/* Bytes of cache that one core can count on. */
typedef struct tc_cache_sizes {
    int64_t level1, level2, level3;
} tc_cache_sizes;

tc_cache_sizes tc_cpu_caches(const tc_queue *queue);

/* Instructions that multiply small integers and add them to a sum. Dot products are VNNI on x86 and
 * dotprod on Arm, and matrix products are Arm's i8mm. A processor with one has those before it. */
typedef enum tc_integer_products {
    TC_PLAIN_PRODUCTS,
    TC_DOT_PRODUCTS,
    TC_MATRIX_PRODUCTS
} tc_integer_products;

/* The best that are there, and allowed. */
tc_integer_products tc_cpu_integer_products(const tc_device *device);

static inline bool tc_cpu_uses_dot_products(const tc_device *device) {
    return tc_cpu_integer_products(device) >= TC_DOT_PRODUCTS;
}

/* A `supports` for kernels that take float32 alone. */
static inline bool tc_takes_float32(const tc_device *device TC_UNUSED, const tc_node *node) {
    return node->inputs[0]->tensor.type == TERCEL_FLOAT32;
}

/* Does items [begin, end). `thread` is below tc_cpu_threads(), and picks a share of a workspace. */
typedef void tc_task(const void *argument, size_t thread, int64_t begin, int64_t end);

size_t tc_cpu_threads(const tc_queue *queue);

/* Covers [0, count) with calls of `task`, and returns when all have. `item_cost` is a rough count
 * of cycles; work too small to repay waking other threads stays on this one. Call it only
 * inside the backend's `enclose`. */
void tc_parallel(tc_queue *queue, int64_t count, double item_cost, tc_task *task,
                 const void *argument);
