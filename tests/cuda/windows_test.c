/* Pools and depthwise layers with square windows, at the edges of their images, spans and blocks.
 */
#include "tests/cuda/gpu.h"

#include <math.h>
#include <string.h>

TestSuite(kernels_windows, .init = gpu_require);

#define FP16 TERCEL_PRECISION_FP16
#define FP32 TERCEL_PRECISION_FP32

static test_value *max_pool(test_graph *g, test_value *x, int64_t size) {
    const int64_t pad = size / 2;
    return TEST_OP_WITH(
        g, "MaxPool",
        TC_ATTRIBUTES(TEST_INTS("kernel_shape", size, size), TEST_INTS("pads", pad, pad, pad, pad)),
        x);
}

static test_value *join(test_graph *g, test_value *const *parts, size_t count) {
    return test_first(
        test_add_node(g, "Concat", TC_ATTRIBUTES(TC_INT("axis", 1)), 1, parts, count));
}

/* Keeps each number as it is, so that a maximum can be compared exactly, but makes it float16. For
 * that it needs more than 64 channels. */
static test_value *identity_layer(test_graph *g, test_value *x, int64_t channels) {
    return TEST_OP_WITH(g, "Conv", TC_ATTRIBUTES(TC_INT("group", channels)), x,
                        test_constant(g, TERCEL_FLOAT32, TC_SHAPE(channels, 1, 1, 1), 1, 1));
}

/* Whole numbers, a third of them NaN, and only NaN in the first rows of the first channel. */
static test_value *spotted_image(test_graph *g, tc_shape shape) {
    test_value *x = test_input(g, TERCEL_FLOAT32, shape, -2000, 2000);
    float *numbers = x->tensor.data;
    for (int64_t i = 0; i < tc_count(&x->tensor); i++)
        numbers[i] = i < TC_MIN(shape.dims[2], 8) * shape.dims[3] || test_pick(g, 0, 2) == 0
                         ? NAN
                         : rintf(numbers[i]);
    return x;
}

static test_result compare_exactly(test_graph *g, tercel_precision precision) {
    const test_result result = gpu_compare(g, precision), expected = test_run_reference(g);
    for (size_t i = 0; i < expected.output_count; i++) {
        const char *wrong =
            test_difference(g, &result.outputs[i], &expected.outputs[i], TEST_EXACT);
        cr_assert(!wrong, "%s\n%s", wrong, test_describe(g));
    }
    return result;
}

Test(kernels_windows, a_pyramid_writes_into_its_concat) {
    static const int64_t shapes[][4] = {
        {1, 96, 14, 8}, {2, 80, 3, 5}, {2, 72, 9, 1}, {1, 96, 1, 65}, {1, 72, 1, 15}};
    TEST_CASES(g, 2 * TC_COUNT(shapes)) {
        const int64_t *dims = shapes[test_case / 2];
        const bool is_chain = test_case % 3 != 0;
        test_value *parts[4] = {identity_layer(
            g, spotted_image(g, TC_SHAPE(dims[0], dims[1], dims[2], dims[3])), dims[1])};
        for (int i = 1; i < 4; i++)
            parts[i] = is_chain ? max_pool(g, parts[i - 1], 5) : max_pool(g, parts[0], 17 - 4 * i);
        identity_layer(g, join(g, parts, 4), 4 * dims[1]);
        const test_result result = compare_exactly(g, test_case % 2 ? FP16 : FP32);
        cr_assert_eq(
            gpu_count_steps(&result, "pool_pyramid", test_case % 2 ? "float16" : "float32"), 1);
        cr_assert_eq(gpu_count_steps(&result, "pool", ""), 1);
        cr_assert_eq(gpu_count_steps(&result, "concat", ""), 0);
    }
}

Test(kernels_windows, a_pyramid_leaves_out_what_does_not_fit) {
    static const int64_t widths[] = {6, 256, 257};
    TEST_CASES(g, 3) {
        test_value *x =
            spotted_image(g, TC_SHAPE(1, 4, test_case == 0 ? 30 : 2, widths[test_case]));
        test_value *y = x;
        for (int i = 0; i < (test_case == 0 ? 5 : 2); i++) y = test_output(g, max_pool(g, y, 7));
        if (test_case == 1) test_output(g, max_pool(g, x, 13)); /* as far as the second reaches */
        const test_result result = compare_exactly(g, FP32);
        cr_assert_eq(gpu_count_steps(&result, "pool_pyramid", ""), test_case < 2);
        cr_assert_eq(gpu_count_steps(&result, "pool", ""), 2);
    }
}

Test(kernels_windows, small_pools_with_any_padding) {
    TEST_CASES(g, 24) {
        const int64_t size = 2 + test_case / 2 % 2, kind = test_case / 4 % 3;
        const tc_shape shape = TC_SHAPE(2, 72, test_pick(g, 3, 6), test_pick(g, 3, 7));
        const tc_attribute *attributes = TC_ATTRIBUTES(
            TEST_INTS("kernel_shape", size, size),
            TEST_INTS("strides", test_pick(g, 1, 2), test_pick(g, 1, 3)),
            TEST_INTS("pads", test_pick(g, 0, 1), test_pick(g, 0, size - 1), test_pick(g, 0, 1),
                      test_pick(g, 0, 1)),
            TC_INT("ceil_mode", test_case / 12),
            kind ? TC_INT("count_include_pad", kind - 1) : TC_INT("storage_order", 0));
        test_value *x =
            kind ? test_input(g, TERCEL_FLOAT32, shape, -1, 1) : spotted_image(g, shape);
        identity_layer(
            g,
            TEST_OP_WITH(g, kind ? "AveragePool" : "MaxPool", attributes, identity_layer(g, x, 72)),
            72);
        const test_result result =
            (kind ? gpu_compare : compare_exactly)(g, test_case % 2 ? FP16 : FP32);
        cr_assert_eq(gpu_count_steps(&result, "square_pool", test_case % 2 ? "float16" : "float32"),
                     1, "%s", test_describe(g));
    }
}

static test_value *depthwise(test_graph *g, test_value *x, int64_t channels, int64_t size,
                             int64_t stride) {
    const int64_t pad = test_pick(g, 0, size / 2);
    return TEST_OP_WITH(
        g, "Conv",
        TC_ATTRIBUTES(TC_INT("group", channels), TEST_INTS("strides", stride, stride),
                      TEST_INTS("pads", size / 2, pad, pad, size / 2)),
        x, test_constant(g, TERCEL_FLOAT32, TC_SHAPE(channels, 1, size, size), -1, 1),
        test_constant(g, TERCEL_FLOAT32, TC_SHAPE(channels), -1, 1));
}

/* With `tune`, each variant is timed once it has matched the usual kernel, or else warned of. */
static void note_variant(void *variants, tercel_log_level level, const char *message) {
    static const char timed[] = "; half_depthwise ";
    cr_assert(level != TERCEL_LOG_WARNING, "%s", message);
    const char *found = strstr(message, timed);
    if (found) *(unsigned *)variants |= 1U << (found[sizeof timed - 1] - '0');
}

Test(kernels_windows, depthwise_float16_in_every_span) {
    TEST_CASES(g, 18) {
        const int64_t size = 3 + 2 * (test_case % 3), stride = 1 + test_case / 3 % 2;
        const int64_t channels = TEST_ONE_OF(g, 8, 24);
        g->options.disable = "library-kernels";
        g->options.tune = true;
        unsigned variants = 0;
        g->options.log = note_variant;
        g->options.log_user = &variants;
        test_value *y =
            depthwise(g, GPU_INPUT(g, 2, channels, size, size + test_case), channels, size, stride);
        if (test_case % 2) TEST_OP(g, "Mul", y, TEST_OP(g, "Sigmoid", y));
        const test_result result = gpu_compare(g, FP16);
        cr_assert_eq(gpu_count_steps(&result, "half_depthwise", ""), 1, "%s", test_describe(g));
        const unsigned wider = stride == 1 ? (unsigned)(size < 7) << 2 : (unsigned)(size == 3) << 1;
        cr_assert_eq(variants, 1 | wider, "%s", test_describe(g));
    }
}
