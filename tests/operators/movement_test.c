/* Operators that move elements: random shapes and types, the older opsets, and bad arguments. */
#include "tests/operators/literals.h"

static test_value *any_input(test_graph *g, tc_shape shape) {
    const int64_t type =
        TEST_ONE_OF(g, TERCEL_FLOAT32, TERCEL_FLOAT32, TERCEL_UINT8, TERCEL_FLOAT16, TERCEL_INT64);
    g->tolerance = TEST_EXACT;
    return test_input(g, (tercel_type)type, shape, 0, 200);
}

static test_value *any_tensor(test_graph *g) {
    return any_input(g, test_shape(g, (int)test_pick(g, 1, 5), 40));
}

Test(movement, transpose) {
    TEST_CASES(g, 40) {
        tc_shape shape = test_shape(g, (int)test_pick(g, 2, 5), 40);
        int64_t perm[TC_MAX_RANK] = {0};
        shape.dims[test_pick(g, 0, shape.rank - 2)] = test_edge(g, 40);
        for (int k = 1; k < shape.rank; k++) {
            const int64_t other = test_pick(g, 0, k);
            perm[k] = perm[other];
            perm[other] = k;
        }
        TEST_OP_WITH(g, "Transpose", TC_ATTRIBUTES(TC_INTS("perm", perm, shape.rank)),
                     any_input(g, shape));
        test_compare(g);
    }
}

Test(movement, planes_of_bytes_become_pixels) {
    TEST_CASES(g, 6) {
        const tc_shape planes = TC_SHAPE(2, 3, test_edge(g, 40), test_edge(g, 70));
        TEST_OP_WITH(g, "Transpose", TC_ATTRIBUTES(TEST_INTS("perm", 0, 2, 3, 1)),
                     test_input(g, TERCEL_UINT8, planes, 0, 255));
        test_compare(g);
    }
}

Test(movement, slice) {
    TEST_CASES(g, 40) {
        test_value *x = any_tensor(g);
        const int rank = x->tensor.shape.rank;
        int64_t starts[TC_MAX_RANK], ends[TC_MAX_RANK], steps[TC_MAX_RANK];
        for (int k = 0; k < rank; k++) {
            steps[k] = TEST_ONE_OF(g, 1, 1, 1, 2, 3, -1, -2);
            const int64_t skipped = test_pick(g, 0, x->tensor.shape.dims[k] / 2);
            starts[k] = steps[k] > 0 ? skipped : -1 - skipped;
            ends[k] = steps[k] > 0 ? TEST_ONE_OF(g, INT64_MAX, skipped + 5) : INT64_MIN;
        }
        TEST_OP(g, "Slice", x, test_integers(g, starts, rank), test_integers(g, ends, rank), NULL,
                test_integers(g, steps, rank));
        test_compare(g);
    }
}

Test(movement, split_and_concat) {
    TEST_CASES(g, 30) {
        test_value *x = any_tensor(g);
        const int64_t axis = test_pick(g, 0, x->tensor.shape.rank - 1),
                      size = x->tensor.shape.dims[axis];
        const int64_t cut = test_pick(g, 0, size);
        const tc_attribute *along = TC_ATTRIBUTES(TC_INT("axis", axis));
        test_value **parts = TEST_NODE(g, "Split", along, 2, x, TEST_INTEGERS(g, cut, size - cut));
        TEST_OP_WITH(g, "Concat", along, parts[1], x, parts[0], parts[1]);
        test_compare(g);
    }
}

Test(movement, pad) {
    static const char *const modes[] = {"constant", "reflect", "edge", "wrap"};
    TEST_CASES(g, 40) {
        test_value *x = any_tensor(g);
        const int rank = x->tensor.shape.rank;
        int64_t pads[2 * TC_MAX_RANK];
        for (int k = 0; k < 2 * rank; k++)
            pads[k] = TEST_ONE_OF(g, 0, 0, 1, 3, x->tensor.shape.dims[k % rank] > 2 ? -1 : 0);
        test_value *fill = test_case % 3 ? test_input(g, x->tensor.type, TEST_SCALAR, 1, 9) : NULL;
        TEST_OP_WITH(g, "Pad", TC_ATTRIBUTES(TC_STRING("mode", modes[test_case % 4])), x,
                     test_integers(g, pads, 2 * rank), fill);
        test_compare(g);
    }
}

Test(movement, expand_and_tile) {
    TEST_CASES(g, 30) {
        tc_shape wide = test_shape(g, (int)test_pick(g, 1, 4), 34), narrow = wide, repeats = wide;
        for (int k = 0; k < wide.rank; k++) {
            if (test_pick(g, 0, 1)) narrow.dims[k] = 1;
            repeats.dims[k] = test_pick(g, 1, 3);
        }
        test_value *x = any_input(g, narrow);
        TEST_OP(g, "Expand", x, test_integers(g, wide.dims, wide.rank));
        TEST_OP(g, "Tile", x, test_integers(g, repeats.dims, repeats.rank));
        test_compare(g);
    }
}

Test(movement, depth_and_space) {
    TEST_CASES(g, 10) {
        const int64_t size = test_pick(g, 2, 3);
        test_value *x =
            any_input(g, TC_SHAPE(2, size * size * test_edge(g, 9), size * 2, size * 3));
        TEST_OP_WITH(g, "DepthToSpace",
                     TC_ATTRIBUTES(TC_INT("blocksize", size),
                                   TC_STRING("mode", test_case % 2 ? "CRD" : "DCR")),
                     x);
        TEST_OP_WITH(g, "SpaceToDepth", TC_ATTRIBUTES(TC_INT("blocksize", size)), x);
        test_compare(g);
    }
}

Test(movement, opset_1_has_attributes_for_inputs) {
    TEST_CASE(g) {
        test_set_opset(g, "", 1);
        test_value *x = TEST_INPUT(g, TERCEL_FLOAT64, TC_SHAPE(1, 3), 1, 2, 3);
        TEST_OP_WITH(g, "Reshape", TC_ATTRIBUTES(TEST_INTS("shape", -1, 1)), x);
        TEST_OP_WITH(
            g, "Slice",
            TC_ATTRIBUTES(TEST_INTS("starts", -2), TEST_INTS("ends", 99), TEST_INTS("axes", 1)), x);
        TEST_OP_WITH(g, "Pad",
                     TC_ATTRIBUTES(TEST_INTS("paddings", 0, 1, 0, -1), TC_FLOAT("value", 9)), x);
        TEST_OP(g, "Concat", x, x);
        test_value *one = TEST_CONSTANT(g, TERCEL_FLOAT64, TEST_SCALAR, 1);
        TEST_OP(g, "Tile", x, TEST_CONSTANT(g, TERCEL_FLOAT64, TEST_SCALAR, 2), one);
        const tc_tensor twice = TEST_TENSOR(g, TERCEL_FLOAT64, TC_SHAPE(1, 6), 1, 2, 3, 1, 2, 3);
        TEST_EXPECT(g, TEST_TENSOR(g, TERCEL_FLOAT64, TC_SHAPE(3, 1), 1, 2, 3),
                    TEST_TENSOR(g, TERCEL_FLOAT64, TC_SHAPE(1, 2), 2, 3),
                    TEST_TENSOR(g, TERCEL_FLOAT64, TC_SHAPE(1, 3), 9, 1, 2), twice, twice);
    }
}

Test(movement, opset_11_has_attributes_for_axes_and_parts) {
    TEST_CASE(g) {
        test_set_opset(g, "", 11);
        test_value *x = TEST_OP_WITH(g, "Unsqueeze", TC_ATTRIBUTES(TEST_INTS("axes", -1, 0)),
                                     FLOAT_VECTOR(TEST_INPUT, g, 1, 2, 3));
        x = TEST_OP_WITH(g, "Squeeze", TC_ATTRIBUTES(TEST_INTS("axes", 0)), x);
        TEST_NODE(g, "Split", TC_ATTRIBUTES(TEST_INTS("split", 1, 2)), 2, x);
        TEST_EXPECT(g, TEST_TENSOR(g, TERCEL_FLOAT32, TC_SHAPE(1, 1), 1),
                    TEST_TENSOR(g, TERCEL_FLOAT32, TC_SHAPE(2, 1), 2, 3));
    }
}

Test(movement, extreme_slices_and_pads) {
    TEST_CASE(g) {
        test_value *x = FLOAT_VECTOR(TEST_INPUT, g, 1, 2, 3);
        test_value *most = TEST_INTEGERS(g, INT64_MAX), *least = TEST_INTEGERS(g, INT64_MIN);
        TEST_OP(g, "Slice", x, most, least, NULL, least);
        TEST_OP(g, "Slice", x, least, most, NULL, most);
        TEST_OP(g, "Pad", x, TEST_INTEGERS(g, -5, 4));
        TEST_OP_WITH(g, "Pad", TC_ATTRIBUTES(TC_STRING("mode", "reflect")), x,
                     TEST_INTEGERS(g, 5, 0));
        TEST_EXPECT(g, FLOAT_VECTOR(TEST_TENSOR, g, 3), FLOAT_VECTOR(TEST_TENSOR, g, 1),
                    FLOAT_VECTOR(TEST_TENSOR, g, 0, 0),
                    FLOAT_VECTOR(TEST_TENSOR, g, 2, 1, 2, 3, 2, 1, 2, 3));
    }
}

Test(movement, empty_tensors) {
    TEST_CASE(g) {
        test_value *none = test_input(g, TERCEL_FLOAT32, TC_SHAPE(0, 2, 3), 0, 0);
        TEST_OP(g, "Reshape", none, TEST_INTEGERS(g, 0, -1));
        TEST_OP(g, "Tile", TEST_OP(g, "Transpose", none), TEST_INTEGERS(g, 2, 1, 5));
        TEST_OP(g, "Pad", none, TEST_INTEGERS(g, 1, -1, -1, 0, 0, 0));
        TEST_OP_WITH(g, "Concat", TC_ATTRIBUTES(TC_INT("axis", 0)), none,
                     FLOAT_VECTOR(TEST_INPUT, g, 4));
        TEST_EXPECT(g, (tc_tensor){TERCEL_FLOAT32, TC_SHAPE(0, 6)},
                    (tc_tensor){TERCEL_FLOAT32, TC_SHAPE(6, 2, 0)}, FLOAT_ROW(TEST_TENSOR, g, 0, 0),
                    FLOAT_VECTOR(TEST_TENSOR, g, 4));
    }
}

Test(movement, concat_skips_an_empty_input_of_another_rank) {
    TEST_CASES(g, 2) {
        const tc_attribute *perm = TC_ATTRIBUTES(TEST_INTS("perm", 0, 2, 1));
        test_value *none =
            (test_case ? test_input : test_constant)(g, TERCEL_FLOAT32, TC_SHAPE(0), 0, 0);
        test_value *x = TEST_OP_WITH(g, "Transpose", perm,
                                     TEST_INPUT(g, TERCEL_FLOAT32, TC_SHAPE(1, 2, 2), 1, 2, 3, 4));
        x = TEST_OP_WITH(g, "Concat", TC_ATTRIBUTES(TC_INT("axis", -1)), none, x, x);
        TEST_OP_WITH(g, "Transpose", perm, x);
        TEST_EXPECT(g, TEST_TENSOR(g, TERCEL_FLOAT32, TC_SHAPE(1, 4, 2), 1, 2, 3, 4, 1, 2, 3, 4));
    }
}

Test(movement, range_spans_all_of_int64) {
    TEST_CASE(g) {
        int64_t expected[] = {INT64_MIN, -1, INT64_MAX - 1};
        test_value *most = TEST_INTEGERS(g, INT64_MAX);
        TEST_OP(g, "Range", TEST_INTEGERS(g, INT64_MIN), most, most);
        TEST_EXPECT(g, (tc_tensor){TERCEL_INT64, TC_SHAPE(3), expected});
    }
}

Test(movement, refuses_bad_lists) {
    static const struct {
        const char *op;
        tc_shape list;
        const char *message;
    } cases[] = {
        {"Reshape", {2, {4, -1}}, "cannot be reshaped"},
        {"Reshape", {2, {-1, -1}}, "more than one -1"},
        {"Reshape", {3, {6, 1, 0}}, "copies axis 2"},
        {"Squeeze", {1, {0}}, "not of size 1"},
        {"Unsqueeze", {2, {1, -3}}, "listed twice"},
        {"Expand", {1, {4}}, "do not broadcast"},
        {"Tile", {2, {INT64_MAX, 1}}, "cannot be repeated"},
        {"Pad", {4, {INT64_MIN, 0, 0, 0}}, "cannot be padded"},
        {"Pad", {2, {1, 1}}, "must hold 4 numbers"},
        {"Split", {1, {1}}, "does not fill axis 0"},
    };
    TEST_CASES(g, TC_COUNT(cases)) {
        const tc_shape *list = &cases[test_case].list;
        TEST_OP(g, cases[test_case].op, any_input(g, TC_SHAPE(2, 3)),
                test_integers(g, list->dims, list->rank));
        test_expect_error(g, TERCEL_ERROR_INVALID, cases[test_case].message);
    }
}
