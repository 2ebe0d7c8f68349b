/* Transposes and programs whose threads take several elements that are no single vector. */
#include "tests/cuda/gpu.h"

TestSuite(kernels_walks, .init = gpu_require);

Test(kernels_walks, transposes_in_whole_and_partial_patches) {
    static const int64_t sides[][2] = {{16, 32}, {20, 36}, {68, 16}, {32, 18}};
    TEST_CASES(g, 2 * TC_COUNT(sides)) {
        const int64_t rows = sides[test_case / 2][0], columns = sides[test_case / 2][1];
        test_value *x = test_input(g, test_case % 2 ? TERCEL_INT16 : TERCEL_FLOAT32,
                                   TC_SHAPE(2, rows, 3, columns + 4), -30000, 30000);
        for (int start = 2; start <= 4; start += 2) { /* only the second is aligned */
            test_value *part = TEST_OP(g, "Slice", x, TEST_INTEGERS(g, start),
                                       TEST_INTEGERS(g, start + columns), TEST_INTEGERS(g, 3));
            TEST_OP_WITH(g, "Transpose", TC_ATTRIBUTES(TEST_INTS("perm", 3, 0, 2, 1)), part);
        }
        g->tolerance = TEST_EXACT;
        g->options.disable = "fuse-formulas";
        const test_result result = gpu_compare(g, TERCEL_PRECISION_FP32);
        cr_assert_eq(gpu_count_steps(&result, "copy", ""), 2);
    }
}

Test(kernels_walks, a_program_spreads_its_lanes_along_any_axis) {
    static const int64_t shapes[][3] = {{4, 4099, 2}, {3, 5468, 2}, {3, 3643, 3}};
    TEST_CASES(g, TC_COUNT(shapes)) {
        const int64_t *dims = shapes[test_case];
        test_value *bytes =
            test_input(g, TERCEL_UINT8, TC_SHAPE(dims[0], dims[1], dims[2]), 0, 255);
        test_value *x = TEST_OP_WITH(g, "Cast", TC_ATTRIBUTES(TC_INT("to", 1)), bytes);
        x = TEST_OP(g, "Add", x, GPU_INPUT(g, dims[1], 1));
        TEST_OP(g, "Mul", x, GPU_INPUT(g, dims[0], 1, dims[2]));
        const test_result result = gpu_compare(g, TERCEL_PRECISION_FP32);
        cr_assert_eq(gpu_count_steps(&result, "elementwise", ""), 1);
    }
}
