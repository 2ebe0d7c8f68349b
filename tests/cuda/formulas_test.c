/* Small typed steps as one launch: the chains that detectors have, and random ones. */
#include "tests/cuda/gpu.h"

#include <string.h>

TestSuite(kernels_formulas, .init = gpu_require);
TestSuite(formulas, .init = gpu_require);

#define F32 TERCEL_FLOAT32
#define I32 TERCEL_INT32
#define I64 TERCEL_INT64

#define ALONG(g, op, axis, ...)                                                                    \
    TEST_OP_WITH(g, op, TC_ATTRIBUTES(TC_INT("axis", axis)), __VA_ARGS__)
#define NUMBER(g, type, value) TEST_CONSTANT(g, type, TEST_SCALAR, value)

static test_value *cast(test_graph *g, test_value *x, tercel_type type) {
    return TEST_OP_WITH(g, "Cast", TC_ATTRIBUTES(TC_INT("to", type)), x);
}

static test_value *slice(test_graph *g, test_value *x, int64_t axis, int64_t begin, int64_t end,
                         int64_t step) {
    return TEST_OP(g, "Slice", x, TEST_INTEGERS(g, begin), TEST_INTEGERS(g, end),
                   TEST_INTEGERS(g, axis), TEST_INTEGERS(g, step));
}

static test_result compare_exactly(test_graph *g) {
    g->tolerance = TEST_EXACT;
    return gpu_compare(g, TERCEL_PRECISION_FP32);
}

static void expect_formulas(test_graph *g, size_t formulas, size_t other_steps) {
    const test_result result = compare_exactly(g);
    cr_assert_eq(gpu_count_steps(&result, "formula", ""), formulas, "%s", test_describe(g));
    cr_assert_eq(result.plan.step_count, formulas + other_steps, "%zu steps\n%s",
                 result.plan.step_count, test_describe(g));
}

/* ---- Detectors ------------------------------------------------------------------------------- */

Test(kernels_formulas, survivors_take_one_launch_on_each_side_of_their_top_k) {
    enum { IMAGES = 2, CLASSES = 5, BOXES = 60, SURVIVORS = 150, KEEP = 100 };
    TEST_CASE(g) {
        test_value *rows = test_input(g, I64, TC_SHAPE(SURVIVORS, 3), 0, IMAGES - 1);
        int64_t *row = rows->tensor.data;
        for (int i = 0; i < SURVIVORS; i++, row += 3) {
            row[1] = test_pick(g, 0, CLASSES - 1);
            row[2] = test_pick(g, 0, BOXES - 1);
        }
        test_value *columns[3], *nothing = NUMBER(g, F32, -1e30), *zero = NUMBER(g, F32, 0);
        for (int k = 0; k < 3; k++) columns[k] = ALONG(g, "Gather", 1, rows, NUMBER(g, I64, k));
        test_value *box =
            TEST_OP(g, "Add", TEST_OP(g, "Mul", columns[0], NUMBER(g, I64, BOXES)), columns[2]);
        test_value *own = TEST_OP(
            g, "Where",
            TEST_OP(g, "Equal", TEST_CONSTANT(g, I64, TC_SHAPE(IMAGES, 1), 0, 1), columns[0]),
            TEST_OP(g, "GatherND", GPU_INPUT(g, IMAGES, CLASSES, BOXES), rows), nothing);
        own = TEST_OP(g, "Pad", own, TEST_INTEGERS(g, 0, 0, 0, KEEP), nothing);
        test_value **best = TEST_NODE(g, "TopK", NULL, 2, own, TEST_INTEGERS(g, KEEP));

        test_value *real = TEST_OP(g, "Greater", best[0], nothing),
                   *pads = TEST_INTEGERS(g, 0, KEEP);
        box = TEST_OP(g, "Gather", TEST_OP(g, "Pad", box, pads), best[1]);
        test_value *label = TEST_OP(g, "Gather", TEST_OP(g, "Pad", columns[1], pads), best[1]);
        TEST_OP(g, "ReduceSum", cast(g, real, I32), TEST_INTEGERS(g, 1));
        TEST_OP(g, "Where", TEST_OP(g, "Unsqueeze", real, TEST_INTEGERS(g, 2)),
                TEST_OP(g, "Gather", GPU_INPUT(g, IMAGES * BOXES, 4), box), zero);
        TEST_OP(g, "Where", real, TEST_OP(g, "Abs", best[0]), zero);
        cast(g, TEST_OP(g, "Where", real, label, NUMBER(g, I64, 0)), I32);
        expect_formulas(g, 2, 1);
    }
}

static void add_chain_for_each_class(test_graph *g, int classes) {
    test_value *scores = GPU_INPUT(g, 50, classes);
    for (int k = 0; k < classes; k++) {
        test_value *column = ALONG(g, "Gather", 1, scores, NUMBER(g, I64, k));
        TEST_OP(g, "Gather", column, test_input(g, I64, TC_SHAPE(7), -50, 49));
    }
}

Test(formulas, the_chains_of_all_classes_share_a_launch_while_it_has_room) {
    TEST_CASE(g) {
        add_chain_for_each_class(g, 90);
        expect_formulas(g, 1, 0);
    }
    TEST_CASE(g) {
        add_chain_for_each_class(g, 300);
        expect_formulas(g, 2, 0);
    }
}

static test_value *masked(test_graph *g, test_value *x) {
    test_value *zero = NUMBER(g, F32, 0);
    return TEST_OP(g, "Where", TEST_OP(g, "Less", x, zero), zero, x);
}

Test(formulas, a_layer_does_not_wait_for_another_branch) {
    TEST_CASES(g, 2) {
        const bool layers_follow = test_case == 1;
        for (int branch = 0; branch < 2; branch++) {
            test_value *x = masked(g, gpu_conv(g, GPU_INPUT(g, 1, 8, 4, 4), 8, 8, 3, 1));
            if (layers_follow) gpu_conv(g, x, 8, 8, 3, 1);
        }
        const test_result result = gpu_compare(g, TERCEL_PRECISION_FP32);
        cr_assert_eq(gpu_count_steps(&result, "formula", ""), layers_follow ? 2 : 1);
    }
}

Test(formulas, an_overflow_of_float16_is_noticed) {
    TEST_CASES(g, 2) {
        const bool overflows = test_case == 1;
        test_value *x = test_input(g, F32, TC_SHAPE(3, 16, 4, 4), 1, overflows ? 1e6 : 9);
        gpu_conv(g, TEST_OP(g, "Gather", x, TEST_INPUT(g, I64, TC_SHAPE(1), 2)), 16, 16, 3, 1);
        g->options.disable = "fuse-rows";
        const test_result result = gpu_compare(g, TERCEL_PRECISION_FAST);
        cr_assert_eq(gpu_count_steps(&result, "formula", "float16"), !overflows);
    }
}

/* ---- Limits ---------------------------------------------------------------------------------- */

Test(formulas, large_tensors_keep_their_kernels_unless_little_of_them_is_read) {
    TEST_CASE(g) {
        masked(g, GPU_INPUT(g, 300000));
        expect_formulas(g, 0, 2);
    }
    TEST_CASE(g) {
        TEST_OP(g, "Gather", masked(g, GPU_INPUT(g, 300000)),
                test_input(g, I64, TC_SHAPE(9), 0, 299999));
        expect_formulas(g, 1, 0);
    }
}

Test(formulas, a_long_chain_is_cut_into_few_launches) {
    TEST_CASE(g) {
        test_value *x = test_input(g, I64, TC_SHAPE(5), -9, 9);
        for (int i = 0; i < 100; i++)
            x = TEST_OP(g, "Add", TEST_OP(g, "Mul", x, x), NUMBER(g, I64, i));
        const test_result result = compare_exactly(g);
        cr_assert_leq(result.plan.step_count, 6);
    }
}

/* Each step reads two elements of the last, so recomputing would double the program each time. */
Test(formulas, recomputation_is_bounded) {
    TEST_CASE(g) {
        test_value *x = test_input(g, I32, TC_SHAPE(16), -9, 9);
        for (int i = 0; i < 30; i++)
            x = TEST_OP(g, "Sub", x,
                        TEST_OP(g, "Gather", x, test_input(g, I64, TC_SHAPE(16), 0, 15)));
        const test_result result = compare_exactly(g);
        cr_assert_leq(result.plan.step_count, 15);
    }
}

Test(formulas, what_many_read_is_computed_once_if_it_is_large) {
    TEST_CASES(g, 2) {
        const bool is_large = test_case == 1;
        test_value *x = masked(g, masked(g, GPU_INPUT(g, is_large ? 30000 : 300)));
        for (int i = 0; i < 12; i++) TEST_OP(g, "Less", x, NUMBER(g, F32, i / 12.0));
        expect_formulas(g, 1 + is_large, 0);
    }
}

Test(kernels_formulas, parts_of_a_concat_are_read_and_written_in_place) {
    TEST_CASE(g) {
        test_value *order = test_input(g, I64, TC_SHAPE(6), 0, 5);
        test_value *left = TEST_OP(g, "Gather", masked(g, GPU_INPUT(g, 6, 4)), order);
        test_value *right = TEST_OP(g, "Gather", masked(g, GPU_INPUT(g, 6, 8)), order);
        test_value *joined = TEST_OP(g, "Neg", ALONG(g, "Concat", 1, left, right));
        test_output(g, joined);
        expect_formulas(g, 1, 0);
    }
    TEST_CASE(g) {
        test_value *left = masked(g, GPU_INPUT(g, 6, 4));
        test_value *right = TEST_OP(g, "LayerNormalization", GPU_INPUT(g, 6, 80),
                                    test_constant(g, F32, TC_SHAPE(80), 1, 2));
        ALONG(g, "Concat", 1, left, right);
        masked(g, right);
        const test_result result = gpu_compare(g, TERCEL_PRECISION_FP32);
        cr_assert_eq(gpu_count_steps(&result, "concat", ""), 0);
        cr_assert_eq(gpu_count_steps(&result, "formula", ""), 2);
    }
}

/* ---- Faults ---------------------------------------------------------------------------------- */

static void expect_fault(test_graph *g, const char *text) {
    const tercel_options options = {sizeof options, .device = "cuda", .strict_device = true};
    cr_assert_eq(test_run_reference(g).status, TERCEL_ERROR_INVALID);
    const test_result result = test_run(g, &options, NULL, 0);
    cr_assert_eq(result.status, TERCEL_ERROR_INVALID);
    cr_assert(strstr(result.message, text), "%s", result.message);
}

Test(kernels_formulas, faults_are_reported_even_in_elements_that_nothing_reads) {
    TEST_CASES(g, 4) {
        const bool divides = test_case & 1, is_unread = test_case & 2;
        test_value *x = test_input(g, I64, TC_SHAPE(3), 1, 9);
        x = divides ? TEST_OP(g, "Div", x, TEST_INPUT(g, I64, TC_SHAPE(3), 1, 2, 0))
                    : TEST_OP(g, "Gather", x, TEST_INPUT(g, I64, TC_SHAPE(3), 0, -3, 0x1p40));
        TEST_OP(g, "Neg", is_unread ? slice(g, x, 0, 0, 2, 1) : x);
        expect_fault(g, divides ? "divided by zero" : "index 1099511627776 of a gather");
    }
}

/* ---- Random islands -------------------------------------------------------------------------- */

typedef struct term {
    test_value *value;
    tercel_type type;
    tc_shape shape;
} term;

static tercel_type any_type(test_graph *g) {
    return (tercel_type)TEST_ONE_OF(g, F32, F32, I64, I64, I32, TERCEL_UINT8, TERCEL_INT8,
                                    TERCEL_INT16, TERCEL_UINT32, TERCEL_FLOAT64);
}

static test_value *fresh(test_graph *g, tercel_type type, tc_shape shape, double low, double high) {
    if (tc_type_is(type, TC_UNSIGNED)) low = TC_MAX(low, 0);
    return (test_pick(g, 0, 2) ? test_input : test_constant)(g, type, shape, low, high);
}

static int any_axis(test_graph *g, const term *x) {
    return (int)test_pick(g, 0, x->shape.rank - 1);
}

/* Something to broadcast with `x`: often `other`, which may share nodes with it. */
static test_value *partner(test_graph *g, const term *x, const term *other) {
    if (tc_shape_broadcasts_to(&other->shape, &x->shape)) return cast(g, other->value, x->type);
    tc_shape shape = x->shape;
    for (int axis = 0; axis < shape.rank; axis++)
        if (test_pick(g, 0, 1)) shape.dims[axis] = 1;
    return fresh(g, x->type, shape, -20, 20);
}

static void combine(test_graph *g, term *x, const term *other) {
    static const char *const ops[] = {"Add", "Sub", "Mul", "Min", "Max"};
    x->value = TEST_OP(g, ops[test_pick(g, 0, TC_COUNT(ops) - 1)], x->value, partner(g, x, other));
}

static void divide(test_graph *g, term *x, const term *other TC_UNUSED) {
    const bool is_rest = !tc_type_is(x->type, TC_FLOATS) && test_pick(g, 0, 1);
    x->value = TEST_OP(g, is_rest ? "Mod" : "Div", x->value, fresh(g, x->type, x->shape, 1, 7));
}

static void choose(test_graph *g, term *x, const term *other) {
    test_value *y = partner(g, x, other);
    test_value *holds = TEST_OP(g, test_pick(g, 0, 1) ? "Less" : "GreaterOrEqual", x->value, y);
    if (test_pick(g, 0, 1))
        holds = TEST_OP(g, "Xor", holds, test_input(g, TERCEL_BOOL, x->shape, 0, 1));
    x->value = TEST_OP(g, "Where", holds, x->value, y);
}

static void clip(test_graph *g, term *x, const term *other TC_UNUSED) {
    test_value *limit = fresh(g, x->type, TEST_SCALAR, 0, 5);
    x->value = test_pick(g, 0, 1) ? TEST_OP(g, "Clip", x->value, limit)
                                  : TEST_OP(g, "Clip", x->value, NULL, limit);
}

static void convert(test_graph *g, term *x, const term *other TC_UNUSED) {
    if (test_pick(g, 0, 2) == 0)
        x->value = cast(g, x->value, test_pick(g, 0, 1) ? TERCEL_FLOAT16 : TERCEL_BOOL);
    x->type = any_type(g);
    x->value = cast(g, x->value, x->type);
}

static void cut(test_graph *g, term *x, const term *other TC_UNUSED) {
    const int axis = any_axis(g, x);
    const int64_t size = x->shape.dims[axis], step = TEST_ONE_OF(g, 1, 1, 2, 3, -1, -2);
    const int64_t begin = test_pick(g, 0, size - 1);
    x->value = slice(g, x->value, axis, begin, step > 0 ? size : -size - 1, step);
    x->shape.dims[axis] = step > 0 ? tc_divide_up(size - begin, step) : begin / -step + 1;
}

static void transpose(test_graph *g, term *x, const term *other TC_UNUSED) {
    int64_t order[] = {0, 1, 2};
    const int a = any_axis(g, x), b = any_axis(g, x);
    const tc_shape before = x->shape;
    order[a] = b;
    order[b] = a;
    for (int axis = 0; axis < before.rank; axis++) x->shape.dims[axis] = before.dims[order[axis]];
    x->value =
        TEST_OP_WITH(g, "Transpose", TC_ATTRIBUTES(TC_INTS("perm", order, before.rank)), x->value);
}

static void reshape(test_graph *g, term *x, const term *other TC_UNUSED) {
    int64_t rest = tc_shape_count(&x->shape);
    x->shape.rank = (int)test_pick(g, 1, 3);
    for (int axis = x->shape.rank - 1; axis >= 0; axis--) {
        int64_t size = axis ? test_pick(g, 1, 6) : rest;
        while (rest % size) size--;
        rest /= x->shape.dims[axis] = size;
    }
    x->value =
        TEST_OP(g, "Reshape", x->value, test_integers(g, x->shape.dims, (size_t)x->shape.rank));
}

static void pad(test_graph *g, term *x, const term *other TC_UNUSED) {
    int64_t amounts[2 * TC_MAX_RANK];
    for (int i = 0; i < 2 * x->shape.rank; i++)
        x->shape.dims[i % x->shape.rank] += amounts[i] = TEST_ONE_OF(g, 0, 0, 1, 2);
    x->value = TEST_OP(g, "Pad", x->value, test_integers(g, amounts, 2 * (size_t)x->shape.rank),
                       test_pick(g, 0, 1) ? fresh(g, x->type, TEST_SCALAR, -9, 9) : NULL);
}

static void join(test_graph *g, term *x, const term *other) {
    const int axis = any_axis(g, x);
    term changed = *x;
    combine(g, &changed, other);
    tc_shape middle = x->shape;
    middle.dims[axis] = test_pick(g, 0, 3);
    x->value = ALONG(g, "Concat", axis, x->value, fresh(g, x->type, middle, -9, 9), changed.value);
    x->shape.dims[axis] = 2 * x->shape.dims[axis] + middle.dims[axis];
}

/* Indices are computed from `other`, or are given. */
static void gather(test_graph *g, term *x, const term *other) {
    const int axis = any_axis(g, x);
    const double size = (double)x->shape.dims[axis];
    const bool by_element = test_pick(g, 0, 1);
    x->shape.dims[axis] = test_pick(g, 1, 7);
    const term like = {.type = I64, .shape = by_element ? x->shape : TC_SHAPE(x->shape.dims[axis])};
    test_value *indices = fresh(g, I64, like.shape, -size, size - 1);
    if (test_pick(g, 0, 1))
        indices = TEST_OP(g, "Mod", TEST_OP(g, "Add", indices, partner(g, &like, other)),
                          NUMBER(g, I64, size));
    x->value = ALONG(g, by_element ? "GatherElements" : "Gather", axis, x->value, indices);
}

static void gather_tuples(test_graph *g, term *x, const term *other TC_UNUSED) {
    if (x->shape.rank < 2) return;
    const double size = (double)TC_MIN(x->shape.dims[0], x->shape.dims[1]);
    x->shape.dims[0] = test_pick(g, 1, 4);
    x->shape.dims[1] = test_pick(g, 1, 4);
    const tc_shape tuples = TC_SHAPE(x->shape.dims[0], x->shape.dims[1], 2);
    x->value = TEST_OP(g, "GatherND", x->value, fresh(g, I64, tuples, -size, size - 1));
}

static void reduce(test_graph *g, term *x, const term *other TC_UNUSED) {
    static const char *const ops[] = {"ReduceSum", "ReduceProd", "ReduceMin", "ReduceMax"};
    if (tc_type_is(x->type, TC_FLOATS)) return;
    const int first = any_axis(g, x), second = any_axis(g, x);
    x->value = TEST_OP(g, ops[test_pick(g, 0, TC_COUNT(ops) - 1)], x->value,
                       first == second ? TEST_INTEGERS(g, first) : TEST_INTEGERS(g, first, second));
    x->shape.dims[first] = x->shape.dims[second] = 1;
}

static void add_random_island(test_graph *g) {
    enum { STEPS = 14, MOST_ELEMENTS = 600 };
    static void (*const steps[])(test_graph *, term *, const term *) = {
        combine, divide, choose, clip,   convert,       cut,   transpose,
        reshape, pad,    join,   gather, gather_tuples, reduce};
    term terms[STEPS + 1] = {{.type = any_type(g)}};
    terms[0].shape = TC_SHAPE(test_pick(g, 1, 4), test_pick(g, 1, 6), test_pick(g, 1, 9));
    terms[0].value = test_input(g, terms[0].type, terms[0].shape, 0, 50);
    for (int i = 1; i <= STEPS; i++) {
        terms[i] = terms[test_pick(g, 0, 4) ? i - 1 : test_pick(g, 0, i - 1)];
        const bool is_large = tc_shape_count(&terms[i].shape) > MOST_ELEMENTS;
        (is_large ? cut : steps[test_pick(g, 0, TC_COUNT(steps) - 1)])(
            g, &terms[i], &terms[test_pick(g, 0, i - 1)]);
    }
}

Test(kernels_formulas, random_islands_equal_the_reference) {
    size_t fused = 0, cases = 0;
    TEST_CASES(g, 60) {
        add_random_island(g);
        g->options.disable = "fuse-rows";
        const test_result result = compare_exactly(g);
        fused += gpu_count_steps(&result, "formula", "") > 0;
        cases++;
    }
    cr_assert_geq(fused, cases * 9 / 10);
}
