/* The precision `fast`, on models whose activations really leave float16's range. */
#include "tests/cuda/gpu.h"

#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#define OK(call) cr_assert_eq((call), TERCEL_OK, "%s", tercel_last_error())

TestSuite(overflow, .init = gpu_require_simulated);

enum { CHANNELS = 16, SIDE = 4, COUNT = CHANNELS * SIDE * SIDE };

static struct {
    int count;
    char last[1024];
} warnings;

static void note_warning(void *user TC_UNUSED, tercel_log_level level, const char *message) {
    if (level != TERCEL_LOG_WARNING || !strstr(message, "overflowed")) return;
    warnings.count++;
    snprintf(warnings.last, sizeof warnings.last, "%s", message);
}

static test_value *picture(test_graph *g) {
    return test_input(g, TERCEL_FLOAT32, TC_SHAPE(1, CHANNELS, SIDE, SIDE), 50, 100);
}

/* Its outputs are about `gain` times its inputs, where those have one sign. */
static test_value *layer(test_graph *g, test_value *x, int64_t size, double gain) {
    const double mean = gain / (double)(CHANNELS * size * size);
    const int64_t pad = size / 2;
    return TEST_OP_WITH(g, "Conv", TC_ATTRIBUTES(TEST_INTS("pads", pad, pad, pad, pad)), x,
                        test_constant(g, TERCEL_FLOAT32, TC_SHAPE(CHANNELS, CHANNELS, size, size),
                                      fmin(mean / 2, 1.5 * mean), fmax(mean / 2, 1.5 * mean)));
}

static test_value *times(test_graph *g, test_value *x, double factor) {
    return TEST_OP(g, "Mul", x, TEST_CONSTANT(g, TERCEL_FLOAT32, TEST_SCALAR, factor));
}

static test_value *plus(test_graph *g, test_value *x, double term) {
    return TEST_OP(g, "Add", x, TEST_CONSTANT(g, TERCEL_FLOAT32, TEST_SCALAR, term));
}

static gpu_session open_in(test_graph *g, tercel_precision precision, void *stream) {
    const tercel_string file = test_serialize(g);
    tercel_options options = g->options;
    options.device = "cuda";
    options.precision = precision;
    options.threads = 1;
    options.log = note_warning;
    warnings.count = 0;
    g->tolerance = (test_tolerance){.relative = 16 * 0x1p-11};
    gpu_session s = {g};
    const tercel_context_options how = {TERCEL_INIT(tercel_context_options), .stream = stream};
    OK(tercel_model_load_memory(file.data, file.size, &options, &s.model));
    OK(tercel_context_create(s.model, &how, &s.context));
    return s;
}

static tc_tensor reference(test_graph *g) {
    const test_result result = test_run_reference(g);
    cr_assert(result.status == TERCEL_OK, "%s", result.message);
    return result.outputs[0];
}

static void expect_right_run(const gpu_session *s) {
    const tc_tensor expected = reference(s->g);
    OK(gpu_run(s));
    gpu_expect_output(s, &expected);
}

/* Of the last run, whose operator and whose output's description contain these texts. */
static size_t count_steps(const gpu_session *s, const char *op, const char *output) {
    const tercel_plan_info *plan;
    size_t count = 0;
    OK(tercel_context_plan(s->context, &plan));
    for (size_t i = 0; i < plan->step_count; i++) {
        const tercel_step_info *step = tercel_context_step(s->context, i);
        count += strstr(step->op, op) && strstr(step->output, output);
    }
    return count;
}

/* Runs it until its plans are made. A repetition then uploads the inputs a second time. */
static bool is_repeated(const gpu_session *s) {
    expect_right_run(s);
    const sim_counters before = gpu_counters();
    expect_right_run(s);
    const tercel_plan_info *plan;
    OK(tercel_context_plan(s->context, &plan));
    return gpu_counters().uploaded_bytes - before.uploaded_bytes > (int64_t)plan->upload_bytes;
}

static bool fp16_is_wrong(test_graph *g) {
    gpu_session s = open_in(g, TERCEL_PRECISION_FP16, NULL);
    const tc_tensor expected = reference(g);
    bool is_wrong = gpu_run(&s) != TERCEL_OK;
    if (!is_wrong) {
        const tercel_tensor *output = tercel_context_output(s.context, 0);
        const tc_tensor actual = {expected.type, expected.shape, (void *)output->data};
        is_wrong = tercel_tensor_count(output) != (size_t)tc_count(&expected) ||
                   test_difference(g, &actual, &expected, g->tolerance);
    }
    gpu_close(&s);
    return is_wrong;
}

/* One repetition, with a warning, cures what fp16 gets wrong. The model's first layer is harmless,
 * and so stays in float16. */
static void expect_cure(test_graph *g) {
    cr_assert(fp16_is_wrong(g), "%s", test_describe(g));
    gpu_session s = open_in(g, TERCEL_PRECISION_FAST, NULL);
    expect_right_run(&s);
    cr_assert(warnings.count == 1 && strstr(warnings.last, "these nodes"), "%s", warnings.last);
    cr_assert(!is_repeated(&s));
    cr_assert_eq(warnings.count, 1);
    cr_assert_gt(count_steps(&s, "", "float16"), 0);
    gpu_close(&s);
}

/* From 50 to 100. */
static test_value *harmless(test_graph *g) {
    return TEST_OP(g, "Relu", layer(g, picture(g), 1, 1));
}

/* The libraries' kernels, and then ours, each for a 1x1 and a 3x3 layer. */
#define FOR_LAYERS(g, size)                                                                        \
    TEST_CASES(g, 4)                                                                               \
    for (int64_t size = choose_kernels(g, test_case); (size); (size) = 0)

static int64_t choose_kernels(test_graph *g, int test_case) {
    g->options.disable = test_case < 2 ? "tuning" : "library-kernels";
    return test_case % 2 ? 3 : 1;
}

Test(overflow, behind_a_sigmoid) {
    FOR_LAYERS(g, size) {
        test_value *large = TEST_OP(g, "Relu", layer(g, harmless(g), size, 4000));
        TEST_OP(g, "Sigmoid", layer(g, large, 1, 0.002 / 1000));
        expect_cure(g);
    }
}

Test(overflow, behind_a_relu) {
    FOR_LAYERS(g, size) {
        test_value *negative = layer(g, harmless(g), size, -4000);
        TEST_OP(g, "Relu", plus(g, layer(g, negative, 1, 0.001), 1000));
        expect_cure(g);
    }
}

Test(overflow, behind_a_max_pool) {
    FOR_LAYERS(g, size) {
        test_value *pooled =
            TEST_OP_WITH(g, "MaxPool", TC_ATTRIBUTES(TEST_INTS("kernel_shape", 2, 2)),
                         layer(g, harmless(g), size, -4000));
        layer(g, pooled, 1, 0.001);
        expect_cure(g);
    }
}

Test(overflow, of_a_librarys_sums_before_an_activation_that_brings_them_back) {
    TEST_CASES(g, 2) {
        const int64_t size = choose_kernels(g, test_case);
        test_value *sums = layer(g, harmless(g), size, -4000);
        layer(g, TEST_OP_WITH(g, "LeakyRelu", TC_ATTRIBUTES(TC_FLOAT("alpha", 0.001F)), sums), 1,
              1);
        expect_cure(g);
    }
    TEST_CASE(g) {
        g->options.disable = "tuning";
        test_value *sums = layer(g, harmless(g), 1, -4000);
        layer(g, plus(g, TEST_OP(g, "Mul", sums, TEST_OP(g, "Sigmoid", sums)), 1), 1, 1);
        expect_cure(g); /* the SiLU of minus infinity is NaN */
    }
}

Test(overflow, in_arithmetic_between_layers) {
    TEST_CASE(g) {
        test_value *x = harmless(g);
        layer(g, TEST_OP(g, "Mul", times(g, x, 100), layer(g, x, 1, 1)), 1, 0.001);
        expect_cure(g);
    }
}

Test(overflow, of_an_input) {
    TEST_CASE(g) {
        const tc_shape shape = TC_SHAPE(1, CHANNELS, SIDE, SIDE);
        test_value *x = test_input(g, TERCEL_FLOAT32, shape, 1e5, 2e5);
        layer(g, TEST_OP(g, "Relu", layer(g, layer(g, x, 1, 0.01), 1, 1)), 1, 1);
        expect_cure(g);
    }
}

Test(overflow, a_long_chain_is_cured_at_once) {
    TEST_CASE(g) {
        test_value *x = layer(g, harmless(g), 1, 4000);
        for (int i = 0; i < 50; i++) x = TEST_OP(g, "Relu", layer(g, x, 1, 1));
        expect_cure(g);
        cr_assert(strstr(warnings.last, " more"), "%s", warnings.last);
    }
}

Test(overflow, that_makes_the_run_fail) {
    TEST_CASE(g) {
        test_value *places = layer(g, layer(g, harmless(g), 1, 4000), 1, 0.002 / 1000);
        test_value *indices = TEST_OP_WITH(
            g, "Cast", TC_ATTRIBUTES(TC_INT("to", TERCEL_INT64)),
            TEST_OP(g, "Min", places, TEST_CONSTANT(g, TERCEL_FLOAT32, TEST_SCALAR, 9)));
        TEST_OP(g, "Gather", TEST_CONSTANT(g, TERCEL_FLOAT32, TC_SHAPE(2), 5, 6), indices);
        expect_cure(g);
    }
}

Test(overflow, in_a_later_segment_and_in_one_that_decides_a_shape) {
    TEST_CASES(g, 2) {
        test_value *x = harmless(g), *limit = TEST_CONSTANT(g, TERCEL_FLOAT32, TEST_SCALAR, 1000);
        test_value *tested = test_case ? x : layer(g, layer(g, x, 1, 4000), 1, 0.001);
        test_value *items = TEST_OP_WITH(g, "ReduceMax", TC_ATTRIBUTES(TC_INT("keepdims", 0)),
                                         tested, TEST_INTEGERS(g, 1, 2, 3));
        test_value *kept = TEST_OP_WITH(g, "Compress", TC_ATTRIBUTES(TC_INT("axis", 0)), x,
                                        TEST_OP(g, "Less", items, limit));
        layer(g, layer(g, kept, 1, test_case ? 4000 : 1), 1, 0.001);
        expect_cure(g);
    }
}

Test(overflow, constants_that_would_overflow_need_no_repetition) {
    TEST_CASES(g, 2) {
        g->options.disable = "tuning";
        const tc_shape shape = test_case ? TC_SHAPE(1, CHANNELS, SIDE, SIDE) : TC_SHAPE(1);
        test_value *large = test_constant(g, TERCEL_FLOAT32, shape, 1e5, 2e5);
        TEST_OP(g, "Add", layer(g, harmless(g), 1, 1), large);
        gpu_session s = open_in(g, TERCEL_PRECISION_FAST, NULL);
        expect_right_run(&s);
        cr_assert_eq(warnings.count, 0);
        gpu_close(&s);
    }
}

Test(overflow, an_infinite_input_changes_nothing_for_good) {
    TEST_CASE(g) {
        layer(g, harmless(g), 3, 1);
        float *first = g->inputs.items[0]->tensor.data;
        gpu_session s = open_in(g, TERCEL_PRECISION_FAST, NULL);
        cr_assert(!is_repeated(&s));
        const size_t half_steps = count_steps(&s, "", "float16");
        *first = INFINITY;
        cr_assert(is_repeated(&s));
        *first = 1;
        cr_assert(!is_repeated(&s));
        cr_assert(half_steps > 0 && count_steps(&s, "", "float16") == half_steps);
        cr_assert_eq(warnings.count, 0);
        gpu_close(&s);
    }
}

Test(overflow, with_no_node_to_blame_all_are_widened) {
    TEST_CASE(g) {
        test_value *large = times(g, TEST_OP(g, "Exp", times(g, harmless(g), 0.01)), 1e6);
        TEST_OP_WITH(g, "Cast", TC_ATTRIBUTES(TC_INT("to", TERCEL_FLOAT16)), large);
        gpu_session s = open_in(g, TERCEL_PRECISION_FAST, NULL);
        expect_right_run(&s);
        cr_assert(!is_repeated(&s));
        cr_assert(warnings.count == 1 && strstr(warnings.last, "all layers"), "%s", warnings.last);
        gpu_session plain = open_in(g, TERCEL_PRECISION_TF32, NULL);
        OK(gpu_run(&plain));
        cr_assert_eq(count_steps(&s, "", "float16"), count_steps(&plain, "", "float16"));
        gpu_close(&plain);
        gpu_close(&s);
    }
}

/* On random inputs of about 1, the second layer's sums overflow. */
Test(overflow, trials_on_made_up_data_do_not_count) {
    TEST_CASE(g) {
        g->options.disable = "library-kernels";
        layer(g, TEST_OP(g, "Relu", layer(g, picture(g), 1, 0.0001)), 3, 144 * 20000);
        gpu_session s = open_in(g, TERCEL_PRECISION_FAST, NULL);
        expect_right_run(&s);
        cr_assert_eq(warnings.count, 0, "%s", warnings.last);
        gpu_close(&s);
    }
}

Test(overflow, other_contexts_learn_of_it) {
    TEST_CASE(g) {
        layer(g, layer(g, harmless(g), 1, 4000), 1, 0.001);
        gpu_session first = open_in(g, TERCEL_PRECISION_FAST, NULL), second = first;
        OK(tercel_context_create(first.model, NULL, &second.context));
        const tc_tensor *input = &g->inputs.items[0]->tensor;
        for (int64_t i = 0; i < COUNT; i++) tc_set_real(input, i, tc_real_at(input, i) / 100);
        expect_right_run(&second);
        cr_assert_eq(warnings.count, 0);
        for (int64_t i = 0; i < COUNT; i++) tc_set_real(input, i, tc_real_at(input, i) * 100);
        expect_right_run(&first);
        expect_right_run(&second);
        cr_assert_eq(warnings.count, 1);
        cr_assert_gt(count_steps(&second, "", "float16"), 0);
        tercel_context_free(second.context);
        gpu_close(&first);
    }
}

Test(overflow, a_failure_on_the_way_gives_an_error_or_the_right_result) {
    enum { OUT_OF_MEMORY = 2, UNKNOWN = 999 };
    TEST_CASES(g, 2) {
        g->options.disable = "tuning";
        layer(g, layer(g, harmless(g), 1, 4000), 1, 0.001);
        const tc_tensor expected = reference(g);
        for (int64_t nth = 1, failures = 1; failures; nth++) {
            gpu_session s = open_in(g, TERCEL_PRECISION_FAST, NULL);
            const int64_t before = gpu_counters().injected_failures;
            rig.fail_call(test_case ? "cudaStreamSynchronize" : "cudaMalloc", nth,
                          test_case ? UNKNOWN : OUT_OF_MEMORY);
            if (gpu_run(&s) == TERCEL_OK) gpu_expect_output(&s, &expected);
            failures = gpu_counters().injected_failures - before;
            rig.fail_call(NULL, 0, 0);
            OK(gpu_run(&s));
            gpu_expect_output(&s, &expected);
            cr_assert(!strstr(warnings.last, "all layers"));
            gpu_close(&s);
            cr_assert_eq(gpu_counters().device_bytes, 0);
        }
    }
}

static void bind_input(const gpu_session *s, tercel_memory memory, const void *data) {
    const test_value *input = s->g->inputs.items[0];
    const tercel_tensor tensor = {TERCEL_INIT(tercel_tensor),
                                  .type = TERCEL_FLOAT32,
                                  .memory = memory,
                                  .rank = 4,
                                  .shape = input->tensor.shape.dims,
                                  .data = data};
    OK(tercel_context_set_input(s->context, input->name, &tensor));
}

/* The second case also shows that a run waits although it is on the caller's stream. */
Test(overflow, an_output_that_replaces_its_input) {
    enum { BYTES = COUNT * sizeof(float), ANY_DIRECTION = 4 };
    TEST_CASES(g, 2) {
        layer(g, layer(g, harmless(g), 1, 4000), 1, 0.001);
        const tc_tensor expected = reference(g), *host = &g->inputs.items[0]->tensor;
        const tercel_memory memory = test_case ? TERCEL_DEVICE : TERCEL_HOST;
        void *stream, *on_device;
        cr_assert(!rig.create_stream(&stream) && !rig.allocate(&on_device, BYTES));
        cr_assert(!rig.copy(on_device, host->data, BYTES, ANY_DIRECTION, stream));
        void *state = test_case ? on_device : host->data;
        gpu_session s = open_in(g, TERCEL_PRECISION_FAST, stream);
        bind_input(&s, memory, state);
        OK(tercel_context_bind_output(s.context, tercel_model_output(s.model, 0)->name, memory,
                                      state, BYTES));
        OK(tercel_context_run(s.context));
        cr_assert_eq(warnings.count, 1);
        if (test_case) cr_assert(!rig.copy(host->data, state, BYTES, ANY_DIRECTION, stream));
        cr_assert_null(test_difference(g, host, &expected, g->tolerance));
        gpu_close(&s);
        cr_assert(!rig.release(on_device) && !rig.destroy_stream(stream));
    }
}

Test(overflow, an_output_that_is_fed_back) {
    TEST_CASE(g) {
        layer(g, layer(g, harmless(g), 1, 100), 1, 0.5);
        gpu_session s = open_in(g, TERCEL_PRECISION_FAST, NULL);
        expect_right_run(&s);
        cr_assert_eq(warnings.count, 0);
        const void *state = tercel_context_output(s.context, 0)->data;
        memcpy(g->inputs.items[0]->tensor.data, state, COUNT * sizeof(float));
        const tc_tensor expected = reference(g);
        bind_input(&s, TERCEL_HOST, state);
        OK(tercel_context_run(s.context));
        gpu_expect_output(&s, &expected);
        cr_assert_eq(warnings.count, 1);
        gpu_close(&s);
    }
}

Test(overflow, a_run_in_the_callers_capture_is_refused) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW), *stream, *graph;
    int (*begin)(void *, int), (*end)(void *, void **), (*destroy)(void *);
    *(void **)&begin = dlsym(driver, "cudaStreamBeginCapture");
    *(void **)&end = dlsym(driver, "cudaStreamEndCapture");
    *(void **)&destroy = dlsym(driver, "cudaGraphDestroy");
    TEST_CASE(g) {
        harmless(g);
        cr_assert(!rig.create_stream(&stream));
        gpu_session s = open_in(g, TERCEL_PRECISION_FAST, stream);
        expect_right_run(&s);
        cr_assert(!begin(stream, 0));
        cr_assert_eq(gpu_run(&s), TERCEL_ERROR_ARGUMENT);
        cr_assert(strstr(tercel_last_error(), "use fp16"), "%s", tercel_last_error());
        cr_assert(!end(stream, &graph) && !destroy(graph));
        expect_right_run(&s);
        gpu_close(&s);
        cr_assert(!rig.destroy_stream(stream));
    }
}
