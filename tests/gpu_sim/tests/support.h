/* What the rig's own tests share. */
#pragma once

#include <criterion/criterion.h>
#include <criterion/redirect.h>
#include <cuda_runtime_api.h>

#include "tests/gpu_sim/sim.h"

#define GIVES(call, expected)                                                                      \
    do {                                                                                           \
        const int status_ = (call);                                                                \
        cr_assert(status_ == (int)(expected), "%s gave %d", #call, status_);                       \
    } while (0)
#define OK(call) GIVES(call, 0)

/* Device memory with these contents, or fresh if they are null. */
void *upload(const void *contents, size_t bytes);

/* Waits for the whole device first. */
void download(void *host, const void *device, size_t bytes);
int download_int(const int *device);

cudaStream_t new_stream(void);
sim_counters counters(void);

/* Small multiples of 1/8 in no pattern: exact in float16, and so are their sums in float32. */
void fill_with_eighths(float *values, int count, int seed);

uint16_t to_half(float value);

/* Runs the function in a child process, which must die with the text on its standard error. */
void expect_fault(void (*planted)(void), const char *text);
