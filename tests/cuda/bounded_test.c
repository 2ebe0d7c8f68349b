/* TC_PRIM_Bound and TC_PRIM_Position on the GPU, alone and in formulas. No file can name them, so a
 * test writes a Sum and a Max, and those are exchanged for them once the model is loaded. */
#include "tests/cuda/gpu.h"

#include "engine/api/handles.h"
#include "engine/graph/catalog.h"
#include "engine/graph/primitives/bounded.h"

#include <math.h>
#include <string.h>

TestSuite(kernels_bounded, .init = gpu_require);

#define BOUND "Sum"
#define POSITION "Max"

static tc_bound_params params;

static void plant_primitives(test_graph *g TC_UNUSED, tercel_model *model) {
    TC_FOR_NODES (node, model->document.graph) {
        if (!TC_NODE_IS_ANY(node, TC_ONNX_Sum, TC_ONNX_Max)) continue;
        node->op = tc_get_op(model->settings,
                             tc_node_is(node, TC_ONNX_Sum) ? TC_PRIM_Bound : TC_PRIM_Position);
        node->params = &params;
    }
}

/* Without shapes, the load does not plan the stand-ins. */
static void prepare(test_graph *g, bool fuses) {
    for (size_t i = 0; i < g->inputs.count; i++) g->inputs.items[i]->has_no_shape = true;
    g->after_load = plant_primitives;
    g->tolerance = TEST_EXACT;
    g->options.disable = fuses ? NULL : "fuse-formulas";
}

static void compare(test_graph *g, bool fuses) {
    prepare(g, fuses);
    const test_result result = gpu_compare(g, TERCEL_PRECISION_FP32);
    cr_assert_eq(gpu_count_steps(&result, "formula", ""), fuses, "%s", test_describe(g));
    cr_assert(!fuses || result.plan.step_count == 1, "%s", test_describe(g));
}

static test_value *count_of(test_graph *g, int64_t count) {
    return TEST_INPUT(g, TERCEL_INT64, TC_SHAPE(1), (double)count);
}

/* Fills what lies past the first `live` positions of axis 1. */
static void spoil_padding(const tc_tensor *x, int64_t live, double wild) {
    const int64_t inner = tc_shape_span(&x->shape, 2, x->shape.rank);
    for (int64_t i = 0; i < tc_count(x); i++)
        if (i / inner % x->shape.dims[1] >= live) tc_set_real(x, i, wild);
}

Test(kernels_bounded, padding_gives_way_to_the_fill) {
    TEST_CASES(g, 16) {
        const tercel_type type =
            (tercel_type)TEST_ONE_OF(g, TERCEL_FLOAT32, TERCEL_FLOAT64, TERCEL_INT8, TERCEL_INT64);
        const int64_t capacity = test_pick(g, 1, 70), width = test_pick(g, 1, 4);
        const int64_t count = TEST_ONE_OF(g, 0, 1, capacity / 2, capacity);
        params = (tc_bound_params){.axis = 1, .factor = test_pick(g, 1, 3)};
        test_value *x = test_input(g, type, TC_SHAPE(2, capacity, width), -9, 9);
        spoil_padding(&x->tensor, count * params.factor, tc_type_is(type, TC_FLOATS) ? NAN : 99);
        test_value *fill = test_constant(g, type, TC_SHAPE(test_pick(g, 0, 1) ? width : 1), 20, 90);
        TEST_OP(g, BOUND, TEST_OP(g, "Neg", x), count_of(g, count), fill);
        compare(g, test_case % 2);
    }
}

Test(kernels_bounded, wild_indices_in_the_padding_never_fault) {
    TEST_CASES(g, 12) {
        const tercel_type type = (tercel_type)TEST_ONE_OF(g, TERCEL_INT32, TERCEL_INT64);
        const int64_t count = test_pick(g, 0, 40);
        params = (tc_bound_params){.axis = 1, .factor = 1};
        test_value *tuples = test_input(g, type, TC_SHAPE(2, 40, 2), -5, 4);
        spoil_padding(&tuples->tensor, count, test_pick(g, 0, 1) ? 2e9 : -2e9);
        test_value *positions = TEST_OP(g, POSITION, tuples, count_of(g, count),
                                        TEST_INTEGERS(g, 1, 2), TEST_INTEGERS(g, 5, 7));
        test_output(g, positions);
        test_output(g, TEST_OP(g, "GatherND", GPU_INPUT(g, 5, 7, 3), positions));
        compare(g, test_case % 2);
    }
}

static void expect_fault(test_graph *g, bool fuses, const char *text) {
    prepare(g, fuses);
    tercel_options options = g->options;
    options.device = "cuda";
    const test_result result = test_run(g, &options, NULL, 0);
    cr_assert_eq(result.status, TERCEL_ERROR_INVALID);
    cr_assert(strstr(result.message, text), "%s", result.message);
}

static void add_checked(test_graph *g, int64_t value, int64_t size) {
    test_value *x = TEST_INPUT(g, TERCEL_INT64, TC_SHAPE(2), 0, (double)value),
               *count = count_of(g, 2);
    TEST_OP(g, "Neg", TEST_OP(g, POSITION, x, count, TEST_INTEGERS(g, 0), count_of(g, size)));
}

Test(kernels_bounded, live_indices_and_lengths_are_checked) {
    static const struct {
        bool is_length;
        int64_t value;
        const char *fault;
    } cases[] = {{false, 4},
                 {false, -5},
                 {false, 5, "index 5 of a gather"},
                 {false, -6, "index -6 of a gather"},
                 {true, 5},
                 {true, 6, "6 elements are wanted"},
                 {true, -1, "-1 elements are wanted"}};
    TEST_CASES(g, 2 * TC_COUNT(cases)) {
        const int row = test_case / 2;
        params = (tc_bound_params){.is_length = cases[row].is_length, .factor = 1};
        add_checked(g, cases[row].value, 5);
        if (cases[row].fault)
            expect_fault(g, test_case % 2, cases[row].fault);
        else
            compare(g, test_case % 2);
    }
}
