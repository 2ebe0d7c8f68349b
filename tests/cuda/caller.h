/* The application around Tercel, which uses CUDA itself. It speaks the driver's API, since that
 * needs no toolkit and is the same on a real GPU and on the simulated one. */
#pragma once

#include "tests/cuda/gpu.h"

#define OK(call)                                                                                   \
    do {                                                                                           \
        const int status_ = (call);                                                                \
        cr_assert_eq(status_, 0, "%s gave %d; %s", #call, status_, tercel_last_error());           \
    } while (0)

/* CUDA's numbers. */
enum { BLOCKING = 0, NON_BLOCKING = 1 };
enum { CAPTURE_GLOBAL = 0 };
#define DEFAULT_STREAM ((void *)NULL)

typedef struct caller_driver {
    int (*retain_primary)(void **context, int device);
    int (*primary_state)(int device, unsigned *flags, int *active);
    int (*create_context)(void **context, unsigned flags, int device);
    int (*get_context)(void **context), (*set_context)(void *context),
        (*pop_context)(void **context);
    int (*wait_for_device)(void);
    int (*allocate)(void **memory, size_t bytes);
    int (*copy)(void *target, const void *source, size_t bytes, void *stream);
    int (*call_on_host)(void *stream, void (*function)(void *), void *argument);
    int (*create_stream)(void **stream, unsigned flags), (*wait)(void *stream);
    int (*begin_capture)(void *stream, int mode), (*end_capture)(void *stream, void **graph);
    int (*instantiate)(void **instance, void *graph, unsigned long long flags);
    int (*launch)(void *instance, void *stream);
    int (*destroy_graph)(void *graph), (*destroy_instance)(void *instance);
} caller_driver;

extern caller_driver driver;

/* For a suite's `.init`. The first needs some GPU, and makes the primary context of GPU 0 current.
 * The second needs the simulated one, and leaves CUDA untouched. */
void caller_start(void);
void caller_start_simulated(void);

void *caller_stream(unsigned flags);

/* Holds the stream up for long enough that a real GPU runs whatever does not wait for it. */
void caller_delay(void *stream);

/* Ends the capture, which must be intact, and gives the graph, ready to launch. */
void *caller_end_capture(void *stream);

/* It uses cuDNN, cuBLASLt and our own kernels. Returns the input, whose batch may be lowered. */
tc_tensor *caller_network(test_graph *g, int64_t batch);

/* The caller's device memory for a model's one input and one output. */
typedef struct caller_buffers {
    void *input, *output;
    void *next_input; /* see caller_change_input() */
    size_t output_bytes;
} caller_buffers;

/* For the input as it is now, which they are filled with. They last as long as the process. */
caller_buffers caller_allocate(test_graph *g);
void caller_bind(const gpu_session *s, const caller_buffers *buffers);

/* Changes the graph's input, and queues that change on the stream without waiting for it. */
void caller_change_input(test_graph *g, const caller_buffers *buffers, void *stream);

/* After the stream's work, device memory must hold what `ref` gives for the input as it is now. */
void caller_expect(test_graph *g, const void *output, void *stream);
