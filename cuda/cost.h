/* The cost model, in microseconds. On a card it only picks the variants that are worth timing. On
 * the simulated GPU it decides. docs/contributing/gpu-kernels.md says where its numbers are from.
 */
#pragma once

#include "cuda/device.h"

/* What one multiprocessor does in a microsecond. */
typedef struct tc_rates {
    double multiprocessors;
    double bytes;          /* to or from the L2 cache */
    double products;       /* multiply-adds of float16 on tensor cores, through mma.sync */
    double plain_products; /* of float32, without tensor cores */
} tc_rates;

tc_rates tc_rates_of(const tc_device *device);

/* A kernel in a graph that does next to nothing, and one read that has to be waited for. */
#define TC_LAUNCH_MICROSECONDS 1.2
#define TC_READ_MICROSECONDS 0.35

/* A launch that only has to move so many bytes. */
double tc_cost_of_moving(const tc_device *device, double bytes);

/* What each block of a kernel does. */
typedef struct tc_block_work {
    double blocks;
    int threads;
    size_t shared_bytes;                    /* that it holds */
    double bytes, products, plain_products; /* as in tc_rates */
    double shared_traffic;                  /* bytes read from or written to shared memory */
    double waiting; /* microseconds that it would take even on an idle multiprocessor */
} tc_block_work;

/* Infinite if such a block does not fit the card. */
double tc_cost_of_blocks(const tc_device *device, tc_block_work work);

/* The multiply-adds of a convolution or a matrix product. */
double tc_products_of(const tc_node *node);
