/* The CPU's precision `fast`: products of 16-bit integers, and the ways back to float32. */
#include "tests/engine/layers.h"

#include <string.h>
#include <sys/auxv.h>

/* Of a row of results, in the 2-norm. Rounding 512 activations to a norm of 24,000 gives 2.7e-4,
 * the weights add a third of that, and Winograd's transforms multiply it by up to four. */
static const double ROW_ERROR = 6e-4, WINOGRAD_ERROR = 2.4e-3, FLOAT32_ERROR = 1e-5;

TestSuite(int16, .init = test_require_cpu);

static const char *const sets[] = {"portable", "avx2", "avx512", "neon"};

#define FOR_EACH_SET(set)                                                                          \
    for (const char *const *(set) = sets; (set) < sets + TC_COUNT(sets); (set)++)                  \
        if (test_machine_has(*(set)))

static test_result run_in(test_graph *g, const char *set, tercel_precision precision,
                          size_t threads) {
    tercel_options options = g->options;
    options.device = "cpu";
    options.instruction_set = set;
    options.precision = precision;
    options.threads = threads;
    const test_result result = test_run(g, &options, NULL, 0);
    cr_assert_eq(result.status, TERCEL_OK, "%s", result.message);
    return result;
}

static bool has_step(const test_result *result, const char *kernel) {
    for (size_t i = 0; i < result->plan.step_count; i++)
        if (strstr(result->steps[i].kernel, kernel)) return true;
    return false;
}

static bool has_int16(const char *set) {
#ifdef __x86_64__
    return strcmp(set, "avx512") != 0 || __builtin_cpu_supports("avx512vnni");
#elif defined(__aarch64__)
    return strcmp(set, "neon") == 0 && getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
#else
    return !set;
#endif
}

static test_result run_fast(test_graph *g, const char *set, const char *kernel) {
    const test_result result = run_in(g, set, TERCEL_PRECISION_FAST, 1 + g->seed % 3);
    cr_assert(!kernel || !has_int16(set) || has_step(&result, kernel), "%s has no %s in %s", set,
              kernel, test_describe(g));
    return result;
}

/* Infinite unless the numbers that are not finite agree. */
static double row_error(const float *got, const float *want, int64_t count) {
    double error = 0, size = 0;
    for (int64_t i = 0; i < count; i++) {
        if (!isfinite(want[i]) && (got[i] == want[i] || (isnan(got[i]) && isnan(want[i]))))
            continue;
        if (!isfinite(want[i]) || !isfinite(got[i])) return INFINITY;
        error += pow((double)got[i] - want[i], 2);
        size += pow(want[i], 2);
    }
    return error > 0 ? sqrt(error / size) : 0;
}

/* Holds each run of `length` results to the reference's, or the whole output if that is 0. */
static void expect_rows(test_graph *g, const char *kernel, int64_t length, double bound) {
    const tc_tensor want = test_run_reference(g).outputs[0];
    if (length == 0) length = tc_count(&want);
    FOR_EACH_SET(set) {
        const float *got = run_fast(g, *set, kernel).outputs[0].data;
        for (int64_t at = 0; at < tc_count(&want); at += length) {
            const double error = row_error(got + at, (const float *)want.data + at, length);
            cr_assert_leq(error, bound, "%s is off by %g in row %d of %s", *set, error,
                          (int)(at / length), test_describe(g));
        }
    }
}

typedef struct product {
    test_value *x, *w, *y;
    int64_t rows, depth, columns;
} product;

static product multiply(test_graph *g, int64_t rows, int64_t depth, int64_t columns) {
    product p = {.x = test_input(g, TERCEL_FLOAT32, TC_SHAPE(rows, depth), -1, 1),
                 .w = weights(g, TC_SHAPE(depth, columns), -1, 1),
                 .rows = rows,
                 .depth = depth,
                 .columns = columns};
    p.y = TEST_OP(g, "MatMul", p.x, p.w);
    return p;
}

static float *row_of(const test_value *matrix, int64_t row) {
    return (float *)matrix->tensor.data + row * tc_shape_last(&matrix->tensor.shape);
}

static void scale_row(const test_value *matrix, int64_t row, float factor) {
    for (int64_t i = 0; i < tc_shape_last(&matrix->tensor.shape); i++)
        row_of(matrix, row)[i] *= factor;
}

static void scale_column(const test_value *matrix, int64_t column, float factor) {
    for (int64_t row = 0; row < matrix->tensor.shape.dims[0]; row++)
        row_of(matrix, row)[column] *= factor;
}

/* ---- Accuracy -------------------------------------------------------------------------------- */

Test(int16, products_are_close_at_every_edge_of_a_tile) {
    TEST_CASES(g, 40) {
        const int64_t depth = test_case % 4 ? 96 + test_case : 370 + 23 * test_case;
        const product p = multiply(g, test_edge(g, 70), depth, 64 + test_edge(g, 70));
        for (int64_t row = 0; row < p.rows; row++)
            scale_row(p.x, row, (float)pow(10, test_pick_real(g, -9, 9)));
        expect_rows(g, "gemm_int16", p.columns, ROW_ERROR);
    }
}

static test_value *with_epilogue(test_graph *g, test_value *y, tc_shape shape, int kind) {
    test_value *residual = TEST_OP(g, "Neg", test_input(g, TERCEL_FLOAT32, shape, -1, 1));
    switch (kind % 4) {
    case 0: return TEST_OP(g, "Relu", TEST_OP(g, "Add", y, residual));
    case 1: return TEST_OP(g, "Add", TEST_OP(g, "Mul", y, TEST_OP(g, "Sigmoid", y)), residual);
    case 2: return TEST_OP(g, "Add", TEST_OP(g, "Clip", y, scalar(g, -1), scalar(g, 2)), residual);
    default: return TEST_OP(g, "Add", y, residual);
    }
}

Test(int16, convolutions_are_close_with_every_epilogue) {
    TEST_CASES(g, 16) {
        const int64_t groups = test_case % 5 ? 1 : 2, side = test_case / 4 % 2 ? 3 : 1;
        const int64_t inputs = groups * (side == 1 ? 96 + test_case : 28 + 3 * test_case),
                      outputs = groups * (64 + test_edge(g, 24)), batch = 1 + test_case % 2;
        const int64_t height = test_pick(g, 1, 9), width = test_pick(g, 1, 13);
        test_value *y =
            CONV(g, image(g, batch, inputs, height, width), inputs, outputs, side, 2, groups);
        with_epilogue(g, y, TC_SHAPE(batch, outputs, (height + 1) / 2, (width + 1) / 2), test_case);
        expect_rows(g, "_int16", 0, ROW_ERROR);
    }
}

/* Their rows are converted where they lie, unless they cross an edge, or the image has a pitch. */
Test(int16, wide_windows_are_close) {
    static const int64_t channels[] = {64, 200, 256, 72};
    TEST_CASES(g, 3 * TC_COUNT(channels)) {
        const int64_t inputs = channels[test_case / 3], side = test_case / 3 == 1 ? 1 : 3;
        const int64_t height = test_pick(g, 3, 9), width = test_pick(g, 3, 40);
        test_value *x = image(g, 2, inputs, height, width);
        if (test_case % 3 == 1) {
            x = CONV(g, x, inputs, inputs, 1, 1, inputs);
            test_value *both = CONCAT(g, 1, x, TEST_OP(g, "Neg", x));
            CONV(g, both, 2 * inputs, 64, 1);
        }
        CONV(g, x, inputs, 128, side, 2, test_case % 3 == 2 ? 2 : 1);
        expect_rows(g, "conv_int16", 0, ROW_ERROR);
    }
}

Test(int16, winograd_is_close_with_every_epilogue) {
    TEST_CASES(g, 5) {
        const int64_t inputs = test_case == 4 ? 530 : 88 + test_case, outputs = 64 + 5 * test_case;
        const int64_t height = test_case == 4 ? 8 : 13 + test_case, width = 16 - test_case;
        test_value *y = CONV(g, image(g, 1, inputs, height, width), inputs, outputs, 3);
        with_epilogue(g, y, TC_SHAPE(1, outputs, height, width), test_case);
        expect_rows(g, test_case == 4 ? "_int16" : "winograd_4x4_int16", 0, WINOGRAD_ERROR);
    }
}

Test(int16, chains_and_transposed_convolutions_are_close) {
    TEST_CASE(g) {
        test_value *wide = TEST_OP(g, "Relu", CONV(g, image(g, 1, 80, 48, 36), 80, 96, 1));
        CONV(g, TEST_OP(g, "Relu", CONV(g, wide, 96, 96, 3, 1, 96)), 96, 64, 1);
        expect_rows(g, "_int16", 0, 2 * ROW_ERROR);
    }
    TEST_CASE(g) {
        TEST_OP_WITH(g, "ConvTranspose", TC_ATTRIBUTES(TEST_INTS("strides", 2, 2)),
                     image(g, 2, 100, 5, 7), weights(g, TC_SHAPE(100, 72, 2, 2), -1, 1));
        expect_rows(g, "conv_transpose_int16", 0, ROW_ERROR);
    }
}

/* Each row is one of the columns, or its negative, which makes a sum as large as it can be. A few
 * large weights make the levels as large as they can be too. */
Test(int16, no_sum_overflows) {
    TEST_CASES(g, 6) {
        const product p = multiply(g, 128, test_case % 2 ? 384 : 512, 64);
        for (int64_t k = 0; k < p.depth; k++)
            for (int64_t n = 0; n < p.columns; n++) {
                const bool is_large = test_case < 2 || (k + n) % 64 < test_case - 1;
                const float weight = copysignf(is_large ? 1 : 1e-3F, row_of(p.w, k)[n]);
                row_of(p.w, k)[n] = row_of(p.x, n)[k] = weight;
                row_of(p.x, 64 + n)[k] = -weight;
            }
        expect_rows(g, "gemm_int16", p.columns, 2 * ROW_ERROR);
    }
}

Test(int16, channels_may_share_their_scale_in_any_way) {
    TEST_CASES(g, 4) {
        const product p = multiply(g, 20, 200 + 100 * test_case, 80);
        for (int64_t k = 0; k < p.depth; k++) {
            const float factor = (float)pow(10, test_pick_real(g, -4, 4));
            scale_column(p.x, k, factor);
            scale_row(p.w, k, 1 / factor);
        }
        expect_rows(g, "gemm_int16", p.columns, 2 * ROW_ERROR);
    }
}

Test(int16, columns_may_have_any_scale) {
    TEST_CASE(g) {
        const product p = multiply(g, 64, 128, 80);
        for (int64_t n = 0; n < p.columns; n++)
            scale_column(p.w, n, n % 9 ? (float)pow(10, test_pick_real(g, -12, 6)) : 0);
        TRANSPOSE(g, p.y, 1, 0);
        expect_rows(g, "gemm_int16", p.rows, ROW_ERROR);
    }
}

Test(int16, a_row_has_the_same_bits_on_any_threads_and_in_any_batch) {
    TEST_CASE(g) {
        const product p = multiply(g, 301, 150, 96);
        memcpy(row_of(p.x, 300), row_of(p.x, 0), (size_t)p.depth * sizeof(float));
        FOR_EACH_SET(set) {
            const tc_tensor one = run_in(g, *set, TERCEL_PRECISION_FAST, 1).outputs[0],
                            three = run_in(g, *set, TERCEL_PRECISION_FAST, 3).outputs[0];
            cr_assert_null(test_difference(g, &one, &three, TEST_EXACT));
            const float *y = one.data;
            cr_assert_eq(row_error(y + 300 * p.columns, y, p.columns), 0);
        }
    }
}

/* ---- The ways back to float32 ---------------------------------------------------------------- */

enum { KINDS_OF_ROW = 6 };

static void spoil_row(const product *p, int64_t row, int kind) {
    static const float factors[KINDS_OF_ROW] = {1e-30F, 1e30F, 0, 1, 1, 1},
                       elements[KINDS_OF_ROW] = {0, 0, 0, INFINITY, NAN, 1e6F};
    scale_row(p->x, row, factors[kind]);
    row_of(p->x, row)[row % p->depth] = elements[kind];
}

Test(int16, rows_that_would_be_inexact_get_float32) {
    TEST_CASES(g, 4) {
        const product p = multiply(g, 150, 160, 70);
        if (test_case > 0) with_epilogue(g, p.y, TC_SHAPE(p.rows, p.columns), test_case - 1);
        /* Alone, and then so many together that they must be taken in turns. */
        for (int64_t row = 0; row < p.rows; row += row < 60 ? 5 : 1)
            spoil_row(&p, row, (int)(row % KINDS_OF_ROW));
        FOR_EACH_SET(set) {
            const float *got = run_fast(g, *set, "gemm_int16").outputs[0].data,
                        *want = run_in(g, *set, TERCEL_PRECISION_FP32, 1).outputs[0].data;
            for (int64_t row = 0, at = 0; row < p.rows; row++, at += p.columns)
                cr_assert_leq(row_error(got + at, want + at, p.columns),
                              row < 60 && row % 5 ? ROW_ERROR : 0, "%s, row %d", *set, (int)row);
        }
    }
}

Test(int16, a_huge_channel_leaves_alone_the_outputs_that_ignore_it) {
    TEST_CASES(g, 2) {
        const product p = multiply(g, 40, test_case ? 900 : 128, 64);
        scale_column(p.x, 100, 1e6F);
        for (int64_t n = 0; n < p.columns; n += 2) row_of(p.w, 100)[n] *= 1e-6F;
        TRANSPOSE(g, p.y, 1, 0);
        expect_rows(g, "gemm_int16", p.rows, test_case ? ROW_ERROR : FLOAT32_ERROR);
    }
}

Test(int16, windows_and_tiles_that_would_be_inexact_get_float32) {
    static const float values[] = {INFINITY, NAN, 1e30F, 1e3F};
    TEST_CASES(g, 2 * TC_COUNT(values)) {
        enum { SIDE = 14, CHANNELS = 88 };
        const int64_t stride = 1 + test_case % 2;
        test_value *x = image(g, 1, CHANNELS, SIDE, SIDE);
        for (int i = 0; i < SIDE; i += 6)
            ((float *)x->tensor.data)[(i * SIDE + i) * SIDE + i] = values[test_case / 2];
        TRANSPOSE(g, CONV(g, x, CHANNELS, 64, 3, stride), 0, 2, 3, 1);
        expect_rows(g, stride == 1 ? "winograd_4x4_int16" : "conv_int16", 64, 2 * WINOGRAD_ERROR);
    }
}

Test(int16, weights_that_cannot_be_converted_get_float32) {
    static const float values[] = {INFINITY, NAN, 1e30F};
    TEST_CASES(g, TC_COUNT(values)) {
        const product p = multiply(g, 30, 400, 64);
        row_of(p.w, 7)[9] = values[test_case];
        TRANSPOSE(g, p.y, 1, 0);
        expect_rows(g, NULL, p.rows, FLOAT32_ERROR);
    }
}

static void expect_float32(test_graph *g) {
    FOR_EACH_SET(set) {
        const test_result result = run_fast(g, *set, NULL);
        cr_assert(!has_step(&result, "int16"), "%s: %s", *set, test_describe(g));
    }
}

Test(int16, layers_that_would_lose_by_it_stay_in_float32) {
    TEST_CASES(g, 2) {
        multiply(g, 50, test_case ? 4 : 256, test_case ? 256 : 2);
        expect_float32(g);
    }
    TEST_CASE(g) {
        test_value *x = test_input(g, TERCEL_FLOAT32, TC_SHAPE(128, 128), -1, 1);
        TEST_OP(g, "MatMul", x, x);
        expect_float32(g);
    }
}

Test(int16, a_count_before_a_step_stays_in_float32) {
    TEST_CASE(g) {
        test_value *x = test_input(g, TERCEL_FLOAT32, TC_SHAPE(8, 128), 0, 9);
        TEST_OP(g, "Floor", TEST_OP(g, "MatMul", x, weights(g, TC_SHAPE(128, 128), 1, 1)));
        expect_float32(g);
    }
}

Test(int16, a_pinned_node_stays_in_float32) {
    TEST_CASE(g) {
        multiply(g, 8, 128, 128);
        g->options.float32_nodes = (const char *const[]){"*"};
        g->options.float32_node_count = 1;
        expect_float32(g);
    }
}
