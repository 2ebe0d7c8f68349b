/* The CUDA tests' helpers. Nothing here links to CUDA, so the suite builds without the toolkit. */
#include "tests/cuda/gpu.h"

#include "engine/api/handles.h"

#include <dlfcn.h>
#include <math.h>
#include <string.h>

gpu_rig rig;

void gpu_require(void) {
    const char *reason = NULL;
    TEST_CASE(g) {
        test_output(g, GPU_INPUT(g, 1));
        gpu_session s = {g};
        if (gpu_try_open(&s, "cuda", NULL) != TERCEL_OK) reason = tercel_last_error();
        gpu_close(&s);
    }
    /* A simulated GPU that does not open is a failure, not a reason to skip. */
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    cr_assert(!reason || !driver || !dlsym(driver, "sim_read_counters"), "%s", reason);
    if (reason) cr_skip_test("%s", reason);
}

#define FIND(field, name) cr_assert((*(void **)&rig.field = dlsym(driver, name)), "no %s", name)

void gpu_require_simulated(void) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    if (!driver || !dlsym(driver, "sim_read_counters")) cr_skip_test("needs simulate-gpu");
    FIND(read_counters, "sim_read_counters");
    FIND(set_memory_limit, "sim_set_memory_limit");
    FIND(set_architecture, "sim_set_architecture");
    FIND(get_version, "cudaRuntimeGetVersion");
    FIND(fail_call, "sim_fail_call");
    FIND(set_capture_hook, "sim_set_capture_hook");
    FIND(reset_device, "cudaDeviceReset");
    FIND(get_device, "cudaGetDevice");
    FIND(set_device, "cudaSetDevice");
    FIND(allocate, "cudaMalloc");
    FIND(release, "cudaFree");
    FIND(copy, "cudaMemcpyAsync");
    FIND(create_stream, "cudaStreamCreate");
    FIND(wait, "cudaStreamSynchronize");
    FIND(destroy_stream, "cudaStreamDestroy");
}

sim_counters gpu_counters(void) {
    sim_counters counters;
    rig.read_counters(&counters);
    return counters;
}

test_value *gpu_conv(test_graph *g, test_value *x, int64_t inputs, int64_t outputs, int64_t size,
                     int64_t groups) {
    const int64_t depth = inputs / groups, pad = size / 2;
    const double bound = sqrt(3.0 / (double)(depth * size * size));
    return TEST_OP_WITH(
        g, "Conv", TC_ATTRIBUTES(TEST_INTS("pads", pad, pad, pad, pad), TC_INT("group", groups)), x,
        test_constant(g, TERCEL_FLOAT32, TC_SHAPE(outputs, depth, size, size), -bound, bound),
        test_constant(g, TERCEL_FLOAT32, TC_SHAPE(outputs), -0.5, 0.5));
}

void gpu_choose_by_estimates(test_graph *g TC_UNUSED, tercel_model *model) {
    model->devices.main->info.simulated = true;
}

test_result gpu_compare(test_graph *g, tercel_precision precision) {
    const test_result expected = test_run_reference(g);
    cr_assert(expected.status == TERCEL_OK, "%s", expected.message);
    tercel_options options = g->options;
    options.device = "cuda";
    options.precision = precision;
    options.strict_device = true;
    if (!g->after_load) g->after_load = gpu_choose_by_estimates;
    const test_result result = test_run(g, &options, expected.outputs, expected.output_count);
    cr_assert(result.status == TERCEL_OK, "%s\n%s", result.message, test_describe(g));
    /* TF32 and float16 have 11 bits, and are rounded to a few times on the way. */
    const test_tolerance tolerance =
        precision == TERCEL_PRECISION_FP32 ? g->tolerance : (test_tolerance){16 * 0x1p-11};
    for (size_t i = 0; i < expected.output_count; i++) {
        const char *wrong = test_difference(g, &result.outputs[i], &expected.outputs[i], tolerance);
        cr_assert(!wrong, "precision %d, output %zu: %s\n%s", precision, i, wrong,
                  test_describe(g));
    }
    return result;
}

size_t gpu_count_steps(const test_result *result, const char *kernel, const char *output) {
    size_t count = 0;
    for (size_t i = 0; i < result->plan.step_count; i++)
        count += strstr(result->steps[i].kernel, kernel) && strstr(result->steps[i].output, output);
    return count;
}

tc_status gpu_try_open(gpu_session *s, const char *device, void *stream) {
    const tercel_string file = test_serialize(s->g);
    tercel_options options = s->g->options;
    options.device = device;
    options.precision = TERCEL_PRECISION_FP32;
    options.threads = 1;
    TC_TRY(tercel_model_load_memory(file.data, file.size, &options, &s->model));
    return tercel_context_create(
        s->model, &(tercel_context_options){TERCEL_INIT(tercel_context_options), stream},
        &s->context);
}

gpu_session gpu_open(test_graph *g, const char *device, void *stream) {
    gpu_session s = {g};
    cr_assert(gpu_try_open(&s, device, stream) == TERCEL_OK, "%s", tercel_last_error());
    return s;
}

void gpu_close(gpu_session *s) {
    tercel_context_free(s->context);
    tercel_model_free(s->model);
    *s = (gpu_session){s->g};
}

tc_status gpu_run(const gpu_session *s) {
    for (size_t i = 0; i < s->g->inputs.count; i++) {
        const test_value *input = s->g->inputs.items[i];
        const tc_tensor *t = &input->tensor;
        const tercel_tensor tensor = {TERCEL_INIT(tercel_tensor), t->type,       TERCEL_HOST,
                                      (size_t)t->shape.rank,      t->shape.dims, t->data};
        TC_TRY(tercel_context_set_input(s->context, input->name, &tensor));
    }
    return tercel_context_run(s->context);
}

void gpu_expect_output(const gpu_session *s, const tc_tensor *expected) {
    const tercel_tensor *output = tercel_context_output(s->context, 0);
    cr_assert(output, "%s", tercel_last_error());
    tc_tensor actual = {output->type, {(int)output->rank}, (void *)output->data};
    memcpy(actual.shape.dims, output->shape, output->rank * sizeof *output->shape);
    const char *wrong = test_difference(s->g, &actual, expected, s->g->tolerance);
    cr_assert(!wrong, "%s", wrong);
}
