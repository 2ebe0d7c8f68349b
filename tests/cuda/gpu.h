/* What the CUDA backend's tests share. They run on whichever GPU `cuda` finds, and are skipped if
 * there is none: `build/simulate-gpu build/tests/cuda` runs them all. */
#pragma once

#include "tests/gpu_sim/sim.h"
#include "tests/support/harness.h"

/* For a suite's `.init`. The second also skips on a real GPU. */
void gpu_require(void);
void gpu_require_simulated(void);

/* Floats from -1 to 1. */
#define GPU_INPUT(g, ...) test_input((g), TERCEL_FLOAT32, TC_SHAPE(__VA_ARGS__), -1, 1)

/* A padded convolution of an NCHW image with a bias, whose outputs are about as large as its
 * inputs. */
test_value *gpu_conv(test_graph *g, test_value *x, int64_t inputs, int64_t outputs, int64_t size,
                     int64_t groups);

/* For `after_load`: a card chooses its kernels as the simulated GPU does, and not by a clock. */
void gpu_choose_by_estimates(test_graph *g, tercel_model *model);

/* Holds the GPU to `ref`, with every step on the device, and returns its result. Tests ask that for
 * its kernels, so they are chosen by estimates. */
test_result gpu_compare(test_graph *g, tercel_precision precision);

/* Steps whose kernel's name, and whose output's description, contain these texts. */
size_t gpu_count_steps(const test_result *result, const char *kernel, const char *output);

/* A model that stays loaded, for tests of what happens from run to run. */
typedef struct gpu_session {
    test_graph *g;
    tercel_model *model;
    tercel_context *context;
} gpu_session;

/* In strict float32. Fails the test on an error; gpu_try_open() leaves that to the test. */
gpu_session gpu_open(test_graph *g, const char *device, void *stream);
tc_status gpu_try_open(gpu_session *s, const char *device, void *stream);
void gpu_close(gpu_session *s);

/* Binds the graph's inputs as they are now, and runs. */
tc_status gpu_run(const gpu_session *s);
/* The first output must be `expected`, which a float32 run on `ref` gave. */
void gpu_expect_output(const gpu_session *s, const tc_tensor *expected);

/* The simulated GPU's controls, and the few calls of the CUDA runtime that a caller would make. */
typedef struct gpu_rig {
    __typeof__(sim_read_counters) *read_counters;
    __typeof__(sim_set_memory_limit) *set_memory_limit;
    __typeof__(sim_set_architecture) *set_architecture;
    __typeof__(sim_fail_call) *fail_call;
    __typeof__(sim_set_capture_hook) *set_capture_hook;
    int (*reset_device)(void), (*get_version)(int *version);
    int (*get_device)(int *index), (*set_device)(int index);
    int (*allocate)(void **memory, size_t bytes), (*release)(void *memory);
    int (*copy)(void *target, const void *source, size_t bytes, int kind, void *stream);
    int (*create_stream)(void **stream), (*wait)(void *stream), (*destroy_stream)(void *stream);
} gpu_rig;

extern gpu_rig rig;

sim_counters gpu_counters(void);
