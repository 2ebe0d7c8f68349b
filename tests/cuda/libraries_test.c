/* Whatever a library's algorithm does, a run succeeds and gives the right result. */
#include "tests/cuda/caller.h"
#include "tests/gpu_sim/libraries/algorithms.h"

#include <dlfcn.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define FP32 TERCEL_PRECISION_FP32
#define FP16 TERCEL_PRECISION_FP16

enum { ALL = 1 << 30, MOST_ALGORITHMS = 256 };

static __typeof__(sim_set_defect) *set_defect;
static __typeof__(sim_read_algorithms) *read_algorithms;

static void set_up(void) {
    gpu_require_simulated();
    void *simulator = dlopen("libcuda.so.1", RTLD_NOW);
    cr_assert((*(void **)&set_defect = dlsym(simulator, "sim_set_defect")));
    cr_assert((*(void **)&read_algorithms = dlsym(simulator, "sim_read_algorithms")));
}

TestSuite(libraries, .init = set_up);

/* Gives the defect to the next algorithms that are new to the process. */
static void plant(sim_defect defect, int count, int64_t sound_calls) {
    set_defect(defect, read_algorithms(NULL, 0), count, sound_calls);
}

static void count_warning(void *count, tercel_log_level level, const char *message) {
    *(int *)count += level == TERCEL_LOG_WARNING && strstr(message, "passed over");
}

/* Our own kernels stay out, so that a library gets each layer. */
static void count_warnings(test_graph *g, int *count) {
    g->options.disable = "tuning";
    g->options.log = count_warning;
    g->options.log_user = count;
}

typedef enum kind { CONVOLUTION, GROUPED, TRANSPOSED, POINTWISE, BATCHED, KINDS } kind;

static const char *const LIBRARY[KINDS] = {"cudnn", "cudnn", "cudnn", "cublaslt", "cublaslt"};
static const char *const OURS[KINDS] = {"direct_conv", "direct_conv", "direct_conv",
                                        "direct_matmul", "direct_matmul"};

/* One layer. Each width makes another problem, which has algorithms of its own. */
static void add_layer(test_graph *g, kind of, int64_t width) {
    if (of == BATCHED) {
        TEST_OP(g, "MatMul", GPU_INPUT(g, 3, 1, width, 17), GPU_INPUT(g, 2, 17, 9));
        return;
    }
    test_value *x = GPU_INPUT(g, 2, 16, 3, width);
    if (of == TRANSPOSED) {
        TEST_OP_WITH(g, "ConvTranspose",
                     TC_ATTRIBUTES(TC_INT("group", 2), TEST_INTS("strides", 2, 1),
                                   TEST_INTS("pads", 1, 0, 1, 0)),
                     x, test_constant(g, TERCEL_FLOAT32, TC_SHAPE(16, 4, 3, 2), -0.5, 0.5));
        return;
    }
    test_value *y = gpu_conv(g, x, 16, 16, of == POINTWISE ? 1 : 3, of == GROUPED ? 2 : 1);
    TEST_OP(g, "Relu", TEST_OP(g, "Add", y, x));
}

static void run_and_check(const gpu_session *s) {
    OK(gpu_run(s));
    gpu_expect_output(s, test_run_reference(s->g).outputs);
}

Test(libraries, an_algorithm_that_refuses_or_is_wrong_gives_way_to_the_next) {
    TEST_CASES(g, 4 * KINDS) {
        const kind of = test_case % KINDS;
        int warnings = 0;
        add_layer(g, of, 2 + test_case);
        count_warnings(g, &warnings);
        plant(test_case / KINDS % 2 ? SIM_REFUSES : SIM_IS_WRONG, 1, 0);
        const test_result result =
            gpu_compare(g, test_case < 2 * KINDS ? TERCEL_PRECISION_TF32 : FP16);
        cr_assert_gt(gpu_count_steps(&result, LIBRARY[of], ""), 0, "case %d", test_case);
        cr_assert_eq(gpu_count_steps(&result, "direct", ""), 0, "case %d", test_case);
        cr_assert_eq(warnings, 1, "case %d", test_case);
    }
}

Test(libraries, when_all_refuse_or_are_wrong_our_own_kernel_runs) {
    TEST_CASES(g, 2 * KINDS) {
        const kind of = test_case % KINDS;
        add_layer(g, of, 2 + test_case);
        g->options.tune = test_case % 2;
        plant(test_case < KINDS ? SIM_REFUSES : SIM_IS_WRONG, ALL, 0);
        const test_result result = gpu_compare(g, FP32);
        cr_assert_gt(gpu_count_steps(&result, OURS[of], ""), 0, "case %d", test_case);
        cr_assert_eq(gpu_count_steps(&result, LIBRARY[of], ""), 0, "case %d", test_case);
    }
}

static void prepare(const gpu_session *s) {
    const test_value *input = s->g->inputs.items[0];
    const tc_tensor *x = &input->tensor;
    const tercel_tensor bound = {TERCEL_INIT(tercel_tensor), x->type,       TERCEL_HOST,
                                 (size_t)x->shape.rank,      x->shape.dims, x->data};
    OK(tercel_context_set_input(s->context, input->name, &bound));
    OK(tercel_context_prepare(s->context));
}

static int64_t library_calls(void) {
    return gpu_counters().matmuls + gpu_counters().cudnn_executions;
}

/* The first call is the proof. The next ones are the first run's, and then its recording's. */
Test(libraries, a_refusal_during_a_run_fails_nothing_and_the_next_run_has_another_algorithm) {
    TEST_CASES(g, 2 * KINDS) {
        int warnings = 0;
        add_layer(g, test_case % KINDS, 2 + test_case);
        count_warnings(g, &warnings);
        gpu_session s = gpu_open(g, "cuda", NULL);
        plant(SIM_REFUSES, 1, 1 + test_case / KINDS);
        run_and_check(&s);
        cr_assert_eq(warnings, 1, "case %d", test_case);
        const int algorithms = read_algorithms(NULL, 0);
        run_and_check(&s);
        cr_assert_eq(read_algorithms(NULL, 0), algorithms + 1, "case %d", test_case);
        run_and_check(&s);
        const sim_counters before = gpu_counters();
        run_and_check(&s);
        cr_assert_eq(gpu_counters().graph_launches, before.graph_launches + 1);
        cr_assert_eq(gpu_counters().allocations, before.allocations);
        cr_assert_eq(warnings, 1, "case %d", test_case);
        gpu_close(&s);
    }
}

Test(libraries, our_stand_in_does_the_fused_epilogue_too) {
    TEST_CASES(g, 2 * KINDS) {
        int warnings = 0;
        add_layer(g, test_case % KINDS, 5);
        count_warnings(g, &warnings);
        plant(SIM_REFUSES, 1, 1);
        g->tolerance.relative =
            16 * 0x1p-11; /* between two runs, of which one is on tensor cores */
        gpu_compare(g, test_case < KINDS ? FP16 : TERCEL_PRECISION_TF32);
        cr_assert_eq(warnings, 1, "case %d", test_case);
    }
}

Test(libraries, a_refusal_before_or_inside_the_callers_capture_fails_nothing) {
    caller_start();
    TEST_CASES(g, 2) {
        caller_network(g, 2 + test_case);
        const caller_buffers buffers = caller_allocate(g);
        void *stream = caller_stream(NON_BLOCKING);
        int warnings = 0;
        count_warnings(g, &warnings);
        gpu_session s = gpu_open(g, "cuda", stream);
        caller_bind(&s, &buffers);
        plant(SIM_REFUSES, ALL, test_case ? 3 : 1);
        OK(tercel_context_run(s.context));
        cr_assert_eq(warnings > 0, test_case == 0);
        OK(driver.begin_capture(stream, CAPTURE_GLOBAL));
        OK(tercel_context_run(s.context));
        void *graph = caller_end_capture(stream);
        cr_assert_gt(warnings, 0);
        OK(tercel_context_run(s.context)); /* which plans again */
        caller_change_input(g, &buffers, stream);
        OK(driver.launch(graph, stream));
        caller_expect(g, buffers.output, stream);
        OK(driver.destroy_instance(graph));
        gpu_close(&s);
    }
}

Test(libraries, like_layers_and_contexts_share_one_proof) {
    TEST_CASE(g) {
        test_value *x = GPU_INPUT(g, 1, 16, 4, 4);
        for (int i = 0; i < 6; i++) x = gpu_conv(g, x, 16, 16, i % 2 ? 1 : 3, 1);
        gpu_session s = gpu_open(g, "cuda", NULL), twin = {g};
        prepare(&s);
        cr_assert_eq(library_calls(), 2);
        OK(tercel_context_create(s.model, NULL, &twin.context));
        prepare(&twin);
        cr_assert_eq(library_calls(), 2);
        gpu_close(&twin);
        gpu_close(&s);
    }
}

/* Every scale is a power of two, so the result is exact. */
static void add_integer_layer(test_graph *g, int64_t width, bool residual_last) {
    test_value *step = TEST_CONSTANT(g, TERCEL_FLOAT32, TEST_SCALAR, 1.0 / 16);
    test_value *zero = TEST_CONSTANT(g, TERCEL_INT8, TEST_SCALAR, -4);
    test_value *x =
        TEST_OP(g, "DequantizeLinear",
                test_input(g, TERCEL_INT8, TC_SHAPE(1, 32, 12, width), -128, 127), step, zero);
    test_value *w = TEST_OP(g, "DequantizeLinear",
                            test_constant(g, TERCEL_INT8, TC_SHAPE(32, 32, 3, 3), -128, 127),
                            TEST_CONSTANT(g, TERCEL_FLOAT32, TEST_SCALAR, 0x1p-12));
    test_value *y = TEST_OP_WITH(g, "Conv", TC_ATTRIBUTES(TEST_INTS("pads", 1, 1, 1, 1)), x, w);
    y = residual_last ? TEST_OP(g, "Add", TEST_OP(g, "Relu", y), x)
                      : TEST_OP(g, "Relu", TEST_OP(g, "Add", y, x));
    TEST_OP(g, "QuantizeLinear", y, step, zero);
    g->tolerance = TEST_EXACT;
}

Test(libraries, int8_survives_wrong_engines_and_refusals) {
    TEST_CASES(g, 2) {
        int warnings = 0;
        add_integer_layer(g, 12 + test_case, test_case);
        count_warnings(g, &warnings);
        if (test_case == 0)
            plant(SIM_IS_WRONG, 1, 0);
        else
            plant(SIM_REFUSES, 1, 1);
        const test_result result = gpu_compare(g, FP32);
        cr_assert_eq(gpu_count_steps(&result, "cudnn_int8", ""), 1);
        cr_assert_eq(warnings, 1);
    }
}

/* The time of the one algorithm that a run calls, and the least of all that are sound. */
static void time_run(const gpu_session *s, int first, double *taken, double *least) {
    sim_algorithm before[MOST_ALGORITHMS], after[MOST_ALGORITHMS];
    prepare(s);
    const int count = read_algorithms(before, MOST_ALGORITHMS);
    run_and_check(s);
    cr_assert(count <= MOST_ALGORITHMS && read_algorithms(after, MOST_ALGORITHMS) == count);
    *taken = *least = INFINITY;
    for (int i = first; i < count; i++) {
        if (after[i].calls > before[i].calls) *taken = after[i].milliseconds;
        if (after[i].defect == SIM_SOUND) *least = fmin(*least, after[i].milliseconds);
    }
    cr_assert_gt(count - first, 2);
    cr_assert(isfinite(*taken));
}

Test(libraries, tuning_takes_the_fastest_candidate_that_is_sound) {
    static const struct {
        sim_defect defect;
        int64_t sound_calls;
    } plans[] = {{SIM_SOUND}, {SIM_IS_WRONG}, {SIM_REFUSES}, {SIM_REFUSES, 2}};
    TEST_CASES(g, 2 * TC_COUNT(plans)) {
        const int first = read_algorithms(NULL, 0);
        gpu_conv(g, GPU_INPUT(g, 1, 16, 3, 2 + test_case), 16, 16, test_case % 2 ? 1 : 3, 1);
        g->options.tune = true;
        set_defect(plans[test_case / 2].defect, first + 1, 1, plans[test_case / 2].sound_calls);
        gpu_session s = gpu_open(g, "cuda", NULL);
        double taken, least;
        time_run(&s, first, &taken, &least);
        cr_assert_eq(taken, least, "case %d: %g ms, not %g", test_case, taken, least);
        gpu_close(&s);
    }
}

Test(libraries, a_long_float16_sum_has_all_its_terms) {
    int runtime;
    OK(rig.get_version(&runtime));
    const char *const versions[] = {runtime < 13000 ? "120205" : "130100", "130800"};
    TEST_CASES(g, runtime < 13000 ? 1 : 2) {
        enum { DEPTH = 11528 };
        int warnings = 0;
        OK(setenv("TERCEL_SIM_CUBLAS_VERSION", versions[test_case], 1));
        TEST_OP(g, "MatMul", test_input(g, TERCEL_FLOAT32, TC_SHAPE(1, DEPTH), 1, 1),
                test_constant(g, TERCEL_FLOAT32, TC_SHAPE(DEPTH, 8), 1, 1));
        count_warnings(g, &warnings);
        const test_result result = gpu_compare(g, FP16);
        cr_assert_eq(tc_real_at(result.outputs, 7), DEPTH);
        cr_assert_eq(gpu_count_steps(&result, "cublaslt", ""), 1);
        cr_assert_eq(warnings, 0, "a defect that is known needs no proof");
    }
}

Test(libraries, a_card_that_is_newer_than_they_are_is_refused) {
    int runtime;
    OK(rig.get_version(&runtime));
    if (runtime >= 12080) cr_skip_test("these know every simulated card");
    TEST_CASE(g) {
        TEST_OP(g, "Neg", GPU_INPUT(g, 1));
        rig.set_architecture(100);
        gpu_session s = {g};
        cr_assert_eq(gpu_try_open(&s, "cuda", NULL), TERCEL_ERROR_DEVICE);
        cr_assert(strstr(tercel_last_error(), "CUDA 12.8"), "%s", tercel_last_error());
    }
}

/* ONNX leaves ReLU of NaN open. */
Test(libraries, relu_is_fused_and_gives_zero_for_nan_except_in_strict_float32) {
    static const tercel_precision precisions[] = {0, FP32};
    TEST_CASES(g, 2 * TC_COUNT(precisions)) {
        test_value *x = GPU_INPUT(g, 1, 16, 1, 1);
        tc_set_real(&x->tensor, 3, NAN);
        TEST_OP(g, "Relu", gpu_conv(g, x, 16, 16, test_case % 2 ? 1 : 3, 1));
        g->options.device = "cuda";
        g->options.precision = precisions[test_case / 2];
        const bool strict = g->options.precision == FP32;
        const test_result result = test_run(g, &g->options, NULL, 0);
        cr_assert_eq(result.status, TERCEL_OK, "%s", result.message);
        cr_assert_eq(gpu_count_steps(&result, "+epilogue", ""), strict);
        for (int64_t i = 0; i < 16; i++) {
            const double y = tc_real_at(result.outputs, i);
            cr_assert(strict ? isnan(y) : y == 0, "case %d: %g", test_case, y);
        }
    }
}

Test(libraries, a_sticky_error_inside_a_library_says_that_the_process_must_restart) {
    enum { ILLEGAL_ADDRESS = 700 };
    TEST_CASES(g, 4) {
        const bool is_product = test_case % 2;
        gpu_conv(g, GPU_INPUT(g, 1, 16, 3, 3), 16, 16, is_product ? 1 : 3, 1);
        gpu_session s = gpu_open(g, "cuda", NULL);
        rig.fail_call(is_product ? "cublasLtMatmul" : "cudnnBackendExecute", 1 + test_case / 2,
                      ILLEGAL_ADDRESS);
        cr_assert_eq(gpu_run(&s), TERCEL_ERROR_DEVICE);
        cr_assert(strstr(tercel_last_error(), "process restarts"), "%s", tercel_last_error());
        rig.fail_call(NULL, 0, 0);
        gpu_close(&s);
    }
}

Test(libraries, any_cudnn_9_will_do) {
    TEST_CASE(g) {
        add_layer(g, CONVOLUTION, 3);
        OK(setenv("TERCEL_SIM_CUDNN_VERSION", "90100", 1));
        gpu_compare(g, FP32);
        OK(setenv("TERCEL_SIM_CUDNN_VERSION", "8907", 1));
        gpu_session s = {g};
        cr_assert_eq(gpu_try_open(&s, "cuda", NULL), TERCEL_ERROR_DEVICE);
        cr_assert(strstr(tercel_last_error(), "cuDNN 9 is needed"), "%s", tercel_last_error());
        gpu_close(&s);
    }
}
