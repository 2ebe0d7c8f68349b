/* Our tensor-core layers, in every variant and across the edges of their tiles. */
#include "tests/cuda/variants.h"

#include <math.h>
#include <string.h>

TestSuite(kernels_tensor_cores, .init = gpu_require);

enum { TILES = 7, INTEGER_TILES = 4, PATCHES = 6 };

typedef struct image {
    test_value *value;
    int64_t batch, channels, size[2];
} image;

static image input_image(test_graph *g, int64_t channels, int64_t height, int64_t width) {
    const int64_t batch = test_pick(g, 1, 2);
    return (image){GPU_INPUT(g, batch, channels, height, width), batch, channels, {height, width}};
}

static test_value *scalar(test_graph *g, double value) {
    return TEST_CONSTANT(g, TERCEL_FLOAT32, TEST_SCALAR, value);
}

static test_value *weights_of(test_graph *g, tc_shape shape, int64_t depth) {
    const double bound = sqrt(3.0 / (double)depth);
    return test_constant(g, TERCEL_FLOAT32, shape, -bound, bound);
}

typedef struct window {
    int64_t kernel[2], strides[2], dilations[2], pads[4];
} window;

static window square(int64_t size) {
    const int64_t pad = size / 2;
    return (window){{size, size}, {1, 1}, {1, 1}, {pad, pad, pad, pad}};
}

/* Its padding leaves at least one output of any image. */
static window any_window(test_graph *g) {
    window w;
    for (int axis = 0; axis < 2; axis++) {
        w.kernel[axis] = TEST_ONE_OF(g, 1, 2, 3, 3, axis ? 5 : 3);
        w.strides[axis] = TEST_ONE_OF(g, 1, 1, 2);
        w.dilations[axis] = TEST_ONE_OF(g, 1, 1, 1, 2);
        const int64_t reach = (w.kernel[axis] - 1) * w.dilations[axis];
        w.pads[axis] = test_pick(g, 0, reach);
        w.pads[axis + 2] = reach - w.pads[axis];
    }
    return w;
}

static const tc_attribute *attributes_of(test_graph *g, const window *w, int64_t groups) {
    const window *kept = tc_pool_copy(g->pool, w, 1, sizeof *w);
    const tc_attribute all[] = {
        TC_INTS("strides", kept->strides, 2),
        TC_INTS("dilations", kept->dilations, 2),
        TC_INTS("pads", kept->pads, 4),
        TC_ATTRIBUTE("group", INT, 1, .ints = tc_pool_copy(g->pool, &groups, 1, sizeof groups)),
        {NULL}};
    return tc_pool_copy(g->pool, all, TC_COUNT(all), sizeof *all);
}

/* No `outputs` makes it depthwise. */
static image convolve(test_graph *g, image x, window w, int64_t outputs) {
    const int64_t inputs = outputs ? x.channels : 1;
    image y = {.batch = x.batch, .channels = outputs ? outputs : x.channels};
    for (int axis = 0; axis < 2; axis++) y.size[axis] = (x.size[axis] - 1) / w.strides[axis] + 1;
    y.value = TEST_OP_WITH(g, "Conv", attributes_of(g, &w, x.channels / inputs), x.value,
                           weights_of(g, TC_SHAPE(y.channels, inputs, w.kernel[0], w.kernel[1]),
                                      inputs * w.kernel[0] * w.kernel[1]),
                           test_pick(g, 0, 3)
                               ? test_constant(g, TERCEL_FLOAT32, TC_SHAPE(y.channels), -0.5, 0.5)
                               : NULL);
    return y;
}

static test_value *activate(test_graph *g, test_value *x) {
    switch (test_pick(g, 0, 4)) {
    case 0: return TEST_OP(g, "Mul", x, TEST_OP(g, "Sigmoid", x));
    case 1: return TEST_OP(g, "Clip", x, scalar(g, -0.25), scalar(g, 1));
    case 2: return TEST_OP(g, "HardSwish", x);
    case 3:
        return TEST_OP(g, "Add", TEST_OP(g, "Mul", TEST_OP(g, "Relu", x), scalar(g, 1.5)),
                       scalar(g, -0.75));
    default: return x;
    }
}

static image activated(test_graph *g, image x) {
    x.value = activate(g, x.value);
    return x;
}

static image with_any_epilogue(test_graph *g, image y) {
    const int64_t residual = test_pick(g, 0, 2);
    test_value *other = residual ? GPU_INPUT(g, y.batch, y.channels, y.size[0], y.size[1]) : NULL;
    if (residual == 1) y.value = TEST_OP(g, "Add", y.value, other);
    y = activated(g, y);
    if (residual == 2) y.value = TEST_OP(g, "Add", y.value, other);
    return y;
}

/* A pool keeps the output in float16; without one the layer itself gives float32. */
static void end(test_graph *g, image y) {
    if (test_pick(g, 0, 1))
        TEST_OP_WITH(g, "MaxPool", TC_ATTRIBUTES(TEST_INTS("kernel_shape", 1, 1)), y.value);
}

static image join(test_graph *g, image a, image b) {
    a.value = TEST_OP_WITH(g, "Concat", TC_ATTRIBUTES(TC_INT("axis", 1)), a.value, b.value);
    a.channels += b.channels;
    return a;
}

static image channels_of(test_graph *g, image x, int64_t first, int64_t count) {
    x.value = TEST_OP(g, "Slice", x.value, TEST_INTEGERS(g, first), TEST_INTEGERS(g, first + count),
                      TEST_INTEGERS(g, 1));
    x.channels = count;
    return x;
}

static image enlarge(test_graph *g, image x, int64_t factor) {
    x.value = TEST_OP_WITH(g, "Resize",
                           TC_ATTRIBUTES(TC_STRING("coordinate_transformation_mode", "asymmetric"),
                                         TC_STRING("nearest_mode", "floor")),
                           x.value, NULL,
                           TEST_CONSTANT(g, TERCEL_FLOAT32, TC_SHAPE(4), 1, 1, factor, factor));
    for (int axis = 0; axis < 2; axis++) x.size[axis] *= factor;
    return x;
}

static size_t count_ops(const test_result *result, const char *op) {
    size_t count = 0;
    for (size_t i = 0; i < result->plan.step_count; i++)
        count += strcmp(result->steps[i].op, op) == 0;
    return count;
}

static test_result expect_steps(test_graph *g, const char *kernel, size_t count) {
    const test_result result = gpu_compare(g, TERCEL_PRECISION_FP16);
    cr_assert_eq(gpu_count_steps(&result, kernel, ""), count, "%s", test_describe(g));
    return result;
}

Test(kernels_tensor_cores, convolutions_of_any_window) {
    TEST_CASES(g, 4 * TILES) {
        gpu_force_variant(g, "mma", test_case % TILES);
        const image x =
            input_image(g, TEST_ONE_OF(g, 9, 16, 24, 40), test_edge(g, 6), test_edge(g, 33));
        end(g, with_any_epilogue(g, convolve(g, x, any_window(g), 8 + test_edge(g, 65))));
        expect_steps(g, "mma", 1);
    }
}

/* The depths go from less than one step of the pipeline to more than all of its stages. */
Test(kernels_tensor_cores, matrix_products_around_every_tile) {
    TEST_CASES(g, 4 * TILES) {
        gpu_force_variant(g, "mma", test_case % TILES);
        const int64_t depth = (const int64_t[]){16, 72, 264, 1096}[test_case / TILES];
        const int64_t rows = test_edge(g, depth > 1000 ? 17 : 130),
                      columns = 8 + test_edge(g, depth > 1000 ? 9 : 130);
        const bool transposed = test_pick(g, 0, 1);
        test_value *w =
            weights_of(g, transposed ? TC_SHAPE(columns, depth) : TC_SHAPE(depth, columns), depth);
        activate(g, TEST_OP_WITH(g, "Gemm", TC_ATTRIBUTES(TC_INT("transB", transposed)),
                                 GPU_INPUT(g, rows, depth), w,
                                 test_constant(g, TERCEL_FLOAT32, TC_SHAPE(columns), -1, 1)));
        expect_steps(g, "mma", 1);
    }
}

Test(kernels_tensor_cores, splits_and_concats_cost_no_step) {
    TEST_CASES(g, TILES) {
        gpu_force_variant(g, "mma", test_case);
        const image both =
            activated(g, convolve(g, input_image(g, 16, 5, test_edge(g, 17)), square(1), 48));
        const image half = channels_of(g, both, 24, 24);
        image last = activated(g, convolve(g, half, square(3), 24));
        last.value = TEST_OP(g, "Add", last.value, half.value);
        convolve(g, join(g, both, last), square(1), 16);
        const test_result result = expect_steps(g, "mma", 3);
        cr_assert_eq(count_ops(&result, "Concat"), 0);
        cr_assert_eq(count_ops(&result, "Copy"), 2, "only the input and the output are transposed");
    }
}

Test(kernels_tensor_cores, siblings_share_a_launch) {
    TEST_CASES(g, 2 * TILES) {
        gpu_force_variant(g, "mma", test_case % TILES);
        const image x = input_image(g, 16, test_edge(g, 5), test_edge(g, 17));
        const window w = any_window(g);
        for (int64_t count = test_pick(g, 2, 6); count > 0; count--)
            end(g, activated(g, convolve(g, x, w,
                                         test_case < TILES ? 8 * test_pick(g, 1, 5)
                                                           : 8 + test_edge(g, 30))));
        expect_steps(g, "mma", 1);
    }
}

Test(kernels_tensor_cores, upsampling_goes_into_its_reader) {
    TEST_CASES(g, 2 * TILES) {
        gpu_force_variant(g, "mma", test_case % TILES);
        const int64_t factor = TEST_ONE_OF(g, 2, 2, 4), form = test_case % 4;
        const image small =
            convolve(g, input_image(g, 16, test_pick(g, 1, 3), test_pick(g, 2, 5)), square(1), 24);
        const image large = enlarge(g, small, factor);
        image other = large;
        other.channels = 16;
        other.value = GPU_INPUT(g, large.batch, 16, large.size[0], large.size[1]);
        other = convolve(g, other, square(1), 16);
        if (form == 3) {
            image sum = convolve(g, other, square(3), large.channels);
            sum.value = TEST_OP(g, "Add", sum.value, large.value);
            convolve(g, sum, square(1), 8);
        } else {
            convolve(g,
                     form == 0   ? large
                     : form == 1 ? join(g, large, other)
                                 : join(g, other, large),
                     square(1), 24);
        }
        const test_result result = expect_steps(g, "mma", form == 3 ? 4 : 3);
        cr_assert_eq(count_ops(&result, "Resize") + count_ops(&result, "Concat"), 0, "%s",
                     test_describe(g));
    }
}

Test(kernels_tensor_cores, a_lone_convolution_on_patches) {
    TEST_CASES(g, 2 * PATCHES) {
        gpu_force_variant(g, "mma_patch", test_case % PATCHES);
        window w = any_window(g);
        if (w.kernel[0] * w.kernel[1] == 1) w = square(3);
        const image x =
            input_image(g, TEST_ONE_OF(g, 8, 16, 24), test_edge(g, 18), test_edge(g, 34));
        end(g, with_any_epilogue(g, convolve(g, x, w, 8 * test_pick(g, 1, 5))));
        expect_steps(g, "mma_patch", 1);
    }
}

/* The biases make padding between the layers differ from a result on padding. */
Test(kernels_tensor_cores, chains_of_dense_and_depthwise_layers) {
    TEST_CASES(g, 5 * PATCHES) {
        gpu_force_variant(g, "mma_chain", test_case % PATCHES);
        image x = input_image(g, TEST_ONE_OF(g, 8, 16, 24), test_edge(g, 18), test_edge(g, 20));
        const int64_t count = test_pick(g, 2, 3), odd_one = test_pick(g, 0, count - 1);
        for (int64_t i = 0; i < count; i++) {
            const window w = i == odd_one ? any_window(g) : square(TEST_ONE_OF(g, 1, 3));
            const bool depthwise =
                x.channels * w.kernel[0] * w.kernel[1] > 64 && test_pick(g, 0, 2) == 0;
            x = convolve(g, x, w, depthwise ? 0 : i + 1 < count ? 16 : 8 * test_pick(g, 2, 5));
            x = i + 1 < count ? activated(g, x) : with_any_epilogue(g, x);
        }
        end(g, x);
        const test_result result = expect_steps(g, "mma_chain", 1);
        cr_assert_eq(count_ops(&result, "Conv"), 0, "%s", test_describe(g));
    }
}

Test(kernels_tensor_cores, a_small_perceptron_is_one_launch) {
    TEST_CASES(g, PATCHES) {
        gpu_force_variant(g, "mma_chain", test_case);
        const int64_t sizes[] = {24, 64, 40, TEST_ONE_OF(g, 4, 36)}, rows = test_edge(g, 140);
        test_value *x = GPU_INPUT(g, 2, rows, sizes[0]);
        for (int i = 0; i < 3; i++) {
            x = activate(g, TEST_OP(g, "MatMul", x,
                                    weights_of(g, TC_SHAPE(sizes[i], sizes[i + 1]), sizes[i])));
            if (i == 0) x = TEST_OP(g, "Reshape", x, TEST_INTEGERS(g, 2 * rows, sizes[1]));
        }
        const test_result result = expect_steps(g, "mma_chain", 1);
        cr_assert_eq(count_ops(&result, "MatMul"), 0);
    }
}

/* Every scale is a power of two, so the results must be exact. */
Test(kernels_tensor_cores, int8_is_exact_with_any_zero_point) {
    TEST_CASES(g, 5 * INTEGER_TILES) {
        gpu_force_variant(g, "mma_int8", test_case % INTEGER_TILES);
        const tercel_type type = (tercel_type)TEST_ONE_OF(g, TERCEL_INT8, TERCEL_UINT8);
        const double least = type == TERCEL_INT8 ? -128 : 0;
        const int64_t inputs = TEST_ONE_OF(g, 3, 16, 24, 80), outputs = test_edge(g, 70);
        const window w = any_window(g);
        test_value *zero = TEST_CONSTANT(g, type, TEST_SCALAR, least + TEST_ONE_OF(g, 0, 77, 128));
        test_value *levels = test_input(
            g, type, TC_SHAPE(test_pick(g, 1, 2), inputs, test_edge(g, 5), test_edge(g, 33)), least,
            least + 255);
        test_value *filters = test_constant(
            g, TERCEL_INT8, TC_SHAPE(outputs, inputs, w.kernel[0], w.kernel[1]), -128, 127);
        test_value *y =
            TEST_OP_WITH(g, "Conv", attributes_of(g, &w, 1),
                         TEST_OP(g, "DequantizeLinear", levels, scalar(g, 0x1p-4), zero),
                         TEST_OP(g, "DequantizeLinear", filters, scalar(g, 0x1p-11)));
        if (test_case % 5) TEST_OP(g, "QuantizeLinear", y, scalar(g, 0x1p-5), zero);
        g->tolerance = TEST_EXACT;
        const test_result result = gpu_compare(g, TERCEL_PRECISION_FP32);
        cr_assert_eq(gpu_count_steps(&result, "mma_int8", ""), 1, "%s", test_describe(g));
    }
}

Test(kernels_tensor_cores, tiles_are_read_without_bank_conflicts, .init = gpu_require_simulated) {
    TEST_CASES(g, TILES) {
        gpu_force_variant(g, "mma", test_case);
        convolve(g, input_image(g, 16, 4, 9), square(3), 24);
        expect_steps(g, "mma", 1);
    }
    cr_assert_gt(gpu_counters().matrix_loads, 0);
    cr_assert_eq(gpu_counters().bank_conflicts, 0);
}
