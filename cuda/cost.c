/* Rates come from NVIDIA's data sheets, and the cost of a launch from bench/results/h200. */
#include "cuda/cost.h"

#include "engine/graph/primitives/primitives.h"

#include <math.h>

enum { CYCLES = 1700 }; /* in a microsecond */

static int major_of(const tc_device *device) {
    return ((const tc_cuda_device *)device)->properties.major;
}

/* The cards for data centres have twice the tensor cores of their generation's others. */
static bool has_large_tensor_cores(const tc_device *device) {
    const struct cudaDeviceProp *card = &((const tc_cuda_device *)device)->properties;
    return card->minor == 0 && card->major >= 8 && card->major <= 10;
}

tc_rates tc_rates_of(const tc_device *device) {
    const bool is_large = has_large_tensor_cores(device);
    return (tc_rates){.multiprocessors =
                          ((const tc_cuda_device *)device)->properties.multiProcessorCount,
                      .bytes = CYCLES * (is_large ? 24 : 12),
                      .products = CYCLES * (!is_large               ? 400
                                            : major_of(device) == 8 ? 850
                                                                    : 1200),
                      .plain_products = CYCLES * (major_of(device) == 7 ? 32 : 64)};
}

double tc_cost_of_moving(const tc_device *device, double bytes) {
    const tc_rates rates = tc_rates_of(device);
    return TC_LAUNCH_MICROSECONDS + TC_READ_MICROSECONDS +
           bytes / (rates.multiprocessors * rates.bytes);
}

/* A multiprocessor can load twice its share of the cache's bandwidth while others are idle. Blocks
 * that are resident together hide each other's waits, though never quite. */
double tc_cost_of_blocks(const tc_device *device, tc_block_work work) {
    enum { STATIC_SHARED_BYTES = 1024, RESIDENT_THREADS = 512, SHARED_BYTES_IN_A_CYCLE = 128 };
    const struct cudaDeviceProp *card = &((const tc_cuda_device *)device)->properties;
    const size_t held = work.shared_bytes + STATIC_SHARED_BYTES;
    if (held > card->sharedMemPerBlockOptin || work.blocks > INT32_MAX) return INFINITY;
    const tc_rates rates = tc_rates_of(device);
    const size_t resident = TC_MIN(card->sharedMemPerBlockOptin / held,
                                   (size_t)TC_MAX(RESIDENT_THREADS / work.threads, 1));
    const double each = ceil(work.blocks / rates.multiprocessors);
    const double loading =
        work.bytes / rates.bytes * fmax(each / 2, work.blocks / rates.multiprocessors);
    const double computing =
        each * fmax(work.products / rates.products + work.plain_products / rates.plain_products,
                    work.shared_traffic / (SHARED_BYTES_IN_A_CYCLE * CYCLES));
    const double busy = fmax(loading, computing);
    const double waiting = ceil(each / (double)resident) * work.waiting;
    return TC_LAUNCH_MICROSECONDS + fmax(busy, waiting) + fmin(busy, waiting) / 2;
}

double tc_products_of(const tc_node *node) {
    const tc_tensor *x = &node->inputs[TC_IN_X]->tensor, *y = &node->outputs[0]->tensor;
    if (tc_node_is(node, TC_PRIM_MatMul)) return (double)tc_count(y) * tc_shape_last(&x->shape);
    const tc_tensor *pixels = tc_node_is(node, TC_PRIM_ConvTranspose) ? x : y;
    return (double)tc_shape_span(&pixels->shape, 0, 3) * tc_count(&node->inputs[TC_IN_W]->tensor);
}
