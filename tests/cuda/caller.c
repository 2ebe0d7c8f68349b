/* Finds the driver's functions, and does the caller's side of a run with them. */
#include "tests/cuda/caller.h"

#include <dlfcn.h>
#include <time.h>

caller_driver driver;

#define FIND(field, name) cr_assert((*(void **)&driver.field = dlsym(library, name)), "no %s", name)

static void find_driver(void) {
    void *library = dlopen("libcuda.so.1", RTLD_NOW);
    FIND(retain_primary, "cuDevicePrimaryCtxRetain");
    FIND(primary_state, "cuDevicePrimaryCtxGetState");
    FIND(create_context, "cuCtxCreate_v2");
    FIND(get_context, "cuCtxGetCurrent");
    FIND(set_context, "cuCtxSetCurrent");
    FIND(pop_context, "cuCtxPopCurrent_v2");
    FIND(wait_for_device, "cuCtxSynchronize");
    FIND(allocate, "cuMemAlloc_v2");
    FIND(copy, "cuMemcpyAsync");
    FIND(call_on_host, "cuLaunchHostFunc");
    FIND(create_stream, "cuStreamCreate");
    FIND(wait, "cuStreamSynchronize");
    FIND(begin_capture, "cuStreamBeginCapture_v2");
    FIND(end_capture, "cuStreamEndCapture");
    FIND(instantiate, "cuGraphInstantiateWithFlags");
    FIND(launch, "cuGraphLaunch");
    FIND(destroy_graph, "cuGraphDestroy");
    FIND(destroy_instance, "cuGraphExecDestroy");
}

void caller_start(void) {
    gpu_require();
    find_driver();
    void *primary;
    OK(driver.retain_primary(&primary, 0));
    OK(driver.set_context(primary));
}

void caller_start_simulated(void) {
    gpu_require_simulated();
    find_driver();
}

void *caller_stream(unsigned flags) {
    void *stream;
    OK(driver.create_stream(&stream, flags));
    return stream;
}

static void sleep_briefly(void *unused) {
    (void)unused;
    nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
}

void caller_delay(void *stream) {
    OK(driver.call_on_host(stream, sleep_briefly, NULL));
}

void *caller_end_capture(void *stream) {
    void *graph, *instance;
    OK(driver.end_capture(stream, &graph));
    OK(driver.instantiate(&instance, graph, 0));
    OK(driver.destroy_graph(graph));
    return instance;
}

tc_tensor *caller_network(test_graph *g, int64_t batch) {
    test_value *x = GPU_INPUT(g, batch, 4, 3, 3);
    x->has_no_shape = true;
    test_value *y = TEST_OP(g, "LeakyRelu", TEST_OP(g, "Add", gpu_conv(g, x, 4, 4, 3, 1), x));
    gpu_conv(g, y, 4, 20, 1, 1);
    return &x->tensor;
}

static tc_tensor *input_of(const test_graph *g) {
    return &g->inputs.items[0]->tensor;
}

static void copy_now(void *target, const void *source, size_t bytes, void *stream) {
    OK(driver.copy(target, source, bytes, stream));
    OK(driver.wait(stream));
}

caller_buffers caller_allocate(test_graph *g) {
    const tc_tensor *x = input_of(g);
    caller_buffers made = {.output_bytes = tc_bytes(test_run_reference(g).outputs)};
    OK(driver.allocate(&made.input, tc_bytes(x)));
    OK(driver.allocate(&made.next_input, tc_bytes(x)));
    OK(driver.allocate(&made.output, made.output_bytes));
    copy_now(made.input, x->data, tc_bytes(x), DEFAULT_STREAM);
    return made;
}

void caller_bind(const gpu_session *s, const caller_buffers *buffers) {
    const tc_tensor *x = input_of(s->g);
    const tercel_tensor bound = {TERCEL_INIT(tercel_tensor), .type = x->type,
                                 .memory = TERCEL_DEVICE,    .rank = (size_t)x->shape.rank,
                                 .shape = x->shape.dims,     .data = buffers->input};
    OK(tercel_context_set_input(s->context, tercel_model_input(s->model, 0)->name, &bound));
    OK(tercel_context_bind_output(s->context, tercel_model_output(s->model, 0)->name, TERCEL_DEVICE,
                                  buffers->output, buffers->output_bytes));
}

/* A copy from the host might wait for the delay. One between device buffers is only queued. */
void caller_change_input(test_graph *g, const caller_buffers *buffers, void *stream) {
    const tc_tensor *x = input_of(g);
    ((float *)x->data)[0] += 1;
    copy_now(buffers->next_input, x->data, tc_bytes(x), stream);
    caller_delay(stream);
    OK(driver.copy(buffers->input, buffers->next_input, tc_bytes(x), stream));
}

void caller_expect(test_graph *g, const void *output, void *stream) {
    const tc_tensor *expected = test_run_reference(g).outputs;
    const tc_tensor actual = {expected->type, expected->shape,
                              test_allocate(g, tc_bytes(expected), 1)};
    copy_now(actual.data, output, tc_bytes(expected), stream);
    const char *wrong = test_difference(g, &actual, expected, g->tolerance);
    cr_assert(!wrong, "%s", wrong);
}
