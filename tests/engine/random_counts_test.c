/* The differential test of bounded axes: random graphs whose shapes depend on their data, held to
 * `ref`, which finds every shape as it goes. All numbers are small and whole until the last node,
 * so every path selects the same rows. */
#include "tests/engine/layers.h"

#include <stdlib.h>

enum { STEPS = 7, MOST_ROWS = 120, MOST_COLUMNS = 8 };

/* A float32 matrix. Tables of one family have the same number of rows. */
typedef struct table {
    test_value *value;
    int64_t most_rows, columns;
    int family;
} table;

typedef struct web {
    test_graph *g;
    table tables[STEPS + 2];
    int count, families;
} web;

/* ---- Shorthands ------------------------------------------------------------------------------ */

#define ALONG(axis) TC_ATTRIBUTES(TC_INT("axis", axis))

static test_value *integer(test_graph *g, int64_t value) {
    return TEST_CONSTANT(g, TERCEL_INT64, TEST_SCALAR, (double)value);
}

static test_value *cast(test_graph *g, test_value *x, tercel_type type) {
    return TEST_OP_WITH(g, "Cast", TC_ATTRIBUTES(TC_INT("to", type)), x);
}

static test_value *whole_numbers(test_graph *g, tc_shape shape, double bound, bool is_input) {
    test_value *x =
        (is_input ? test_input : test_constant)(g, TERCEL_FLOAT32, shape, -bound, bound);
    float *data = x->tensor.data;
    for (int64_t i = 0; i < tc_count(&x->tensor); i++) data[i] = rintf(data[i]);
    return x;
}

static test_value *kept_small(test_graph *g, test_value *x) {
    return TEST_OP(g, "Clip", x, scalar(g, -9), scalar(g, 9));
}

static test_value *rows_of(test_graph *g, test_value *x) {
    return TEST_OP(g, "Gather", TEST_OP(g, "Shape", x), TEST_INTEGERS(g, 0));
}

static test_value *any_column(test_graph *g, table x) {
    return TEST_OP_WITH(g, "Gather", ALONG(1), x.value, integer(g, test_pick(g, 0, x.columns - 1)));
}

/* Often true for no row, for one, or for all. */
static test_value *any_mask(test_graph *g, table x) {
    const int64_t threshold =
        test_pick(g, 0, 2) ? test_pick(g, -5, 5) : TEST_ONE_OF(g, -10, 7, 8, 9);
    return TEST_OP(g, "Greater", any_column(g, x), scalar(g, (double)threshold + 0.5));
}

static test_value *places_of(test_graph *g, test_value *mask) {
    return TRANSPOSE(g, TEST_OP(g, "NonZero", mask), 1, 0);
}

static test_value *with_columns(test_graph *g, table x, int64_t columns) {
    if (columns == x.columns) return x.value;
    return TEST_OP_WITH(g, "Gather", ALONG(1), x.value,
                        test_constant(g, TERCEL_INT64, TC_SHAPE(columns), (double)-x.columns,
                                      (double)x.columns - 1));
}

static table any_table(web *w) {
    return w->tables[test_pick(w->g, 0, w->count - 1)];
}

static table like(table x, test_value *value) {
    x.value = value;
    return x;
}

static table with_new_rows(web *w, table x, test_value *value, int64_t most_rows) {
    return (table){value, most_rows, x.columns, ++w->families};
}

/* ---- Steps that change the number of rows ---------------------------------------------------- */

static table by_mask(web *w, table x) {
    test_graph *g = w->g;
    test_value *mask = any_mask(g, x), *y;
    switch (test_pick(g, 0, 2)) {
    case 0: y = TEST_OP_WITH(g, "Compress", ALONG(0), x.value, mask); break;
    case 1: y = TEST_OP(g, "GatherND", x.value, places_of(g, mask)); break;
    default:
        y = TEST_OP(g, "Gather", x.value,
                    TEST_OP(g, "Squeeze", places_of(g, mask), TEST_INTEGERS(g, 1)));
    }
    return with_new_rows(w, x, y, x.most_rows);
}

static table by_element(web *w, table x) {
    test_graph *g = w->g;
    test_value *mask = TEST_OP(g, "Greater", x.value, scalar(g, (double)test_pick(g, -3, 8) + 0.5));
    test_value *values = TEST_OP(g, "GatherND", x.value, places_of(g, mask));
    test_value *y =
        CONCAT(g, 1, cast(g, places_of(g, mask), TERCEL_FLOAT32), RESHAPE(g, values, -1, 1));
    return (table){kept_small(g, y), x.most_rows * x.columns, 3, ++w->families};
}

static test_value *suppress(test_graph *g, table x) {
    test_value *boxes = with_columns(g, x, 4);
    if (test_pick(g, 0, 1))
        boxes = TEST_OP(g, "Add", boxes,
                        TEST_OP_WITH(g, "ReduceMax", TC_ATTRIBUTES(TC_INT("keepdims", 0)), boxes));
    test_value *selected =
        TEST_OP(g, "NonMaxSuppression", TEST_OP(g, "Unsqueeze", boxes, TEST_INTEGERS(g, 0)),
                TEST_OP(g, "Unsqueeze", any_column(g, x), TEST_INTEGERS(g, 0, 1)),
                TEST_INTEGERS(g, TEST_ONE_OF(g, 1, 3, INT64_MAX)), scalar(g, 0.2137),
                test_pick(g, 0, 1) ? scalar(g, (double)test_pick(g, -9, 8) + 0.5) : NULL);
    return TEST_OP(g, "Squeeze", TEST_OP_WITH(g, "Gather", ALONG(1), selected, TEST_INTEGERS(g, 2)),
                   TEST_INTEGERS(g, 1));
}

/* As torchvision guards its NMS. */
static test_value *suppress_unless_empty(test_graph *g, table x) {
    test_graph *empty = test_subgraph(g), *full = test_subgraph(g);
    test_output(empty, test_constant(empty, TERCEL_INT64, TC_SHAPE(0), 0, 0));
    test_output(full, suppress(full, x));
    /* A branch may give more than its node takes. */
    if (test_pick(g, 0, 3) == 0) test_output(full, TEST_OP(full, "Neg", x.value));
    test_value *size = TEST_OP(g, "Size", x.value);
    const bool asks_if_empty = test_pick(g, 0, 1);
    return TEST_OP_WITH(
        g, "If",
        TC_ATTRIBUTES(TEST_GRAPH_ATTRIBUTE("then_branch", asks_if_empty ? empty : full),
                      TEST_GRAPH_ATTRIBUTE("else_branch", asks_if_empty ? full : empty)),
        TEST_OP(g, asks_if_empty ? "Equal" : "Greater", size,
                integer(g, test_pick(g, 0, 3) / 3 * 8)));
}

static table by_suppression(web *w, table x) {
    test_graph *g = w->g;
    test_value *kept = (test_pick(g, 0, 1) ? suppress : suppress_unless_empty)(g, x);
    if (test_pick(g, 0, 1))
        kept = TEST_OP(g, "Slice", kept, TEST_INTEGERS(g, 0), TEST_INTEGERS(g, test_pick(g, 1, 5)));
    return with_new_rows(w, x, TEST_OP(g, "Gather", x.value, kept), x.most_rows);
}

static table by_rank(web *w, table x) {
    test_graph *g = w->g;
    test_value *k = test_pick(g, 0, 1)
                        ? TEST_OP(g, "Min", rows_of(g, x.value), integer(g, test_pick(g, 1, 9)))
                        : TEST_OP(g, "ReduceSum", cast(g, any_mask(g, x), TERCEL_INT64));
    const tc_attribute *order =
        TC_ATTRIBUTES(TC_INT("axis", 0), TC_INT("largest", test_pick(g, 0, 1)));
    if (test_pick(g, 0, 1)) {
        test_value **best = TEST_NODE(g, "TopK", order, 2, any_column(g, x), k);
        return with_new_rows(w, x, TEST_OP(g, "Gather", x.value, best[1]), x.most_rows);
    }
    test_value **best = TEST_NODE(g, "TopK", order, 2, x.value, k);
    test_value *again = TEST_OP_WITH(g, "GatherElements", ALONG(0), x.value, best[1]);
    return with_new_rows(w, x, TEST_OP(g, "Min", best[0], again), x.most_rows);
}

static test_value *any_bound(web *w, int64_t usual) {
    test_graph *g = w->g;
    switch (test_pick(g, 0, 4)) {
    case 0: return TEST_INTEGERS(g, test_pick(g, -6, 6));
    case 1:
        return TEST_OP(g, "Sub", rows_of(g, any_table(w).value), integer(g, test_pick(g, 0, 3)));
    case 2: return TEST_OP(g, "Div", rows_of(g, any_table(w).value), integer(g, 2));
    default: return TEST_INTEGERS(g, usual);
    }
}

static table by_slice(web *w, table x) {
    test_graph *g = w->g;
    test_value *start = any_bound(w, 0), *end = any_bound(w, INT64_MAX);
    return with_new_rows(w, x,
                         TEST_OP(g, "Slice", x.value, start, end, TEST_INTEGERS(g, 0),
                                 TEST_INTEGERS(g, TEST_ONE_OF(g, 1, 1, 2, 3))),
                         x.most_rows);
}

/* Sometimes parted again, as the regions of a batch's images are. */
static table joined(web *w, table x) {
    test_graph *g = w->g;
    const table second = any_table(w), third = any_table(w);
    test_value *parts[] = {with_columns(g, second, x.columns), x.value,
                           with_columns(g, third, x.columns)};
    test_value *all = TEST_OP(g, "Neg", CONCAT(g, 0, parts[0], parts[1], parts[2]));
    if (test_pick(g, 0, 1))
        return with_new_rows(w, x, all, second.most_rows + x.most_rows + third.most_rows);
    test_value *sizes =
        CONCAT(g, 0, rows_of(g, parts[0]), rows_of(g, parts[1]), rows_of(g, parts[2]));
    return like(x, TEST_NODE(g, "Split", ALONG(0), 3, all, sizes)[1]);
}

static table padded(web *w, table x) {
    test_graph *g = w->g;
    const int64_t before = test_pick(g, 0, 2), after = test_pick(g, 0, 2);
    test_value *end = test_pick(g, 0, 1)
                          ? TEST_INTEGERS(g, after)
                          : TEST_OP(g, "Sub", integer(g, x.most_rows + after), rows_of(g, x.value));
    test_value *pads = CONCAT(g, 0, TEST_INTEGERS(g, before, 0), end, TEST_INTEGERS(g, 0));
    return with_new_rows(w, x,
                         TEST_OP(g, "Pad", x.value, pads, scalar(g, (double)test_pick(g, -2, 2))),
                         before + x.most_rows + after);
}

static table reshaped(web *w, table x) {
    test_graph *g = w->g;
    const int64_t columns = x.columns % 2 == 0 ? 2 : 1;
    test_value *y = test_pick(g, 0, 1) ? TRANSPOSE(g, x.value, 1, 0) : x.value;
    y = test_pick(g, 0, 1) ? RESHAPE(g, y, -1, columns)
                           : TRANSPOSE(g, RESHAPE(g, y, columns, -1), 1, 0);
    return (table){y, x.most_rows * x.columns / columns, columns, ++w->families};
}

static table summed_over_rows(web *w, table x) {
    test_graph *g = w->g;
    test_value *y = test_pick(g, 0, 1) ? TEST_OP(g, "MatMul", TRANSPOSE(g, x.value, 1, 0), x.value)
                                       : TEST_OP_WITH(g, "Gemm", TC_ATTRIBUTES(TC_INT("transA", 1)),
                                                      x.value, x.value);
    return with_new_rows(w, x, kept_small(g, y), x.columns);
}

/* ---- Steps that keep it ---------------------------------------------------------------------- */

static table with_relative(web *w, table x) {
    test_graph *g = w->g;
    static const char *const ops[] = {"Add", "Mul", "Max", "Sub"};
    table other = any_table(w);
    if (other.family != x.family) other = x;
    test_value *y = TEST_OP(g, ops[test_pick(g, 0, 3)], x.value,
                            with_columns(g, other, test_pick(g, 0, 1) ? 1 : x.columns));
    return like(x, kept_small(g, y));
}

static table with_total(web *w, table x) {
    test_graph *g = w->g;
    static const char *const ops[] = {"ReduceMax", "ReduceMin", "ReduceSum", "ReduceL1",
                                      "ReduceSumSquare"};
    const tercel_type type = TEST_ONE_OF(g, TERCEL_FLOAT32, TERCEL_INT32);
    test_value *total = TEST_OP(g, ops[test_pick(g, 0, 4)], cast(g, x.value, type),
                                test_pick(g, 0, 2) ? TEST_INTEGERS(g, test_pick(g, 0, 1)) : NULL);
    return like(x, kept_small(g, TEST_OP(g, "Sub", x.value, cast(g, total, TERCEL_FLOAT32))));
}

/* Neither divisor is 0 in any row that there is. */
static table divided(web *w, table x) {
    test_graph *g = w->g;
    test_value *numbers = cast(g, x.value, TERCEL_INT64);
    test_value *divisor = test_pick(g, 0, 1)
                              ? rows_of(g, x.value)
                              : TEST_OP(g, "Add", TEST_OP(g, "Abs", numbers), integer(g, 1));
    test_value *y = TEST_OP(g, test_pick(g, 0, 1) ? "Div" : "Mod",
                            TEST_OP(g, "Mul", numbers, integer(g, 5)), divisor);
    return like(x, kept_small(g, cast(g, y, TERCEL_FLOAT32)));
}

static table dense_layer(web *w, table x) {
    test_graph *g = w->g;
    const int64_t columns = test_pick(g, 1, MOST_COLUMNS);
    test_value *matrix = whole_numbers(g, TC_SHAPE(x.columns, columns), 1.4, false);
    test_value *y = test_pick(g, 0, 1) ? TEST_OP(g, "MatMul", x.value, matrix)
                                       : TEST_OP(g, "Gemm", x.value, matrix,
                                                 whole_numbers(g, TC_SHAPE(columns), 2, false));
    return (table){kept_small(g, y), x.most_rows, columns, x.family};
}

static table convolved(web *w, table x) {
    test_graph *g = w->g;
    const int64_t groups = TEST_ONE_OF(g, 1, x.columns), side = TEST_ONE_OF(g, 1, 3);
    test_value *y = TEST_OP(g, "Mul", RESHAPE(g, x.value, -1, x.columns, 1, 1),
                            whole_numbers(g, TC_SHAPE(4, 4), 1.4, false));
    y = TEST_OP_WITH(
        g, test_pick(g, 0, 3) ? "Conv" : "ConvTranspose", TC_ATTRIBUTES(TC_INT("group", groups)), y,
        whole_numbers(g, TC_SHAPE(x.columns, x.columns / groups, side, side), 1.4, false));
    y = TEST_OP_WITH(g, "MaxPool", TC_ATTRIBUTES(TEST_INTS("kernel_shape", 2, 2)), y);
    return like(x, kept_small(g, TEST_OP(g, "Flatten", TEST_OP(g, "GlobalMaxPool", y))));
}

/* By negative indices, which count from the last live row. */
static table reversed(web *w, table x) {
    test_graph *g = w->g;
    test_value *rows = TEST_OP(g, "Squeeze", rows_of(g, x.value));
    test_value *up = TEST_OP(g, "Range", integer(g, 0), rows, integer(g, 1));
    return like(x, TEST_OP(g, "Gather", x.value, TEST_OP(g, "Sub", integer(g, -1), up)));
}

static table scattered(web *w, table x) {
    test_graph *g = w->g;
    test_value *places = places_of(g, any_mask(g, x));
    test_value *updates = TEST_OP(g, "Neg", TEST_OP(g, "GatherND", x.value, places));
    test_value *base =
        test_pick(g, 0, 1) ? x.value : TEST_OP(g, "ConstantOfShape", TEST_OP(g, "Shape", x.value));
    const char *reduction = test_pick(g, 0, 1) ? "none" : "add";
    const tc_attribute *how = TC_ATTRIBUTES(TC_STRING("reduction", reduction));
    if (test_pick(g, 0, 1))
        return like(x, TEST_OP_WITH(g, "ScatterND", how, base, places, updates));
    places = TEST_OP(g, "Expand", places, TEST_OP(g, "Shape", updates));
    return like(x, TEST_OP_WITH(g, "ScatterElements", how, base, places, updates));
}

static table accumulated(web *w, table x) {
    test_graph *g = w->g;
    test_value *y = TEST_OP_WITH(g, "CumSum",
                                 TC_ATTRIBUTES(TC_INT("reverse", test_pick(g, 0, 1)),
                                               TC_INT("exclusive", test_pick(g, 0, 1))),
                                 x.value, integer(g, test_pick(g, 0, 1)));
    return like(x, kept_small(g, y));
}

static table widened(web *w, table x) {
    test_graph *g = w->g;
    test_value *y = test_pick(g, 0, 1) ? TEST_OP(g, "Tile", x.value, TEST_INTEGERS(g, 1, 2))
                                       : CONCAT(g, 1, x.value, TEST_OP(g, "Abs", x.value));
    test_value **halves =
        TEST_NODE(g, "Split", ALONG(1), 2, y, TEST_INTEGERS(g, 1, 2 * x.columns - 1));
    return like(x, with_columns(g, (table){halves[1], .columns = 2 * x.columns - 1}, x.columns));
}

/* ---- Endings, which may round ---------------------------------------------------------------- */

static test_value *cropped(test_graph *g, table x) {
    test_value *images =
        cast(g, TEST_OP(g, "Greater", any_column(g, x), scalar(g, 0.5)), TERCEL_INT64);
    return TEST_OP_WITH(g, "RoiAlign",
                        TC_ATTRIBUTES(TC_INT("output_height", 2), TC_INT("sampling_ratio", 2)),
                        image(g, 2, 3, 10, 10), TEST_OP(g, "Abs", with_columns(g, x, 4)), images);
}

static test_value *ending(web *w, table x) {
    test_graph *g = w->g;
    switch (test_pick(g, 0, 9)) {
    case 0: return TRANSPOSE(g, x.value, 1, 0);
    case 1: return TEST_OP_WITH(g, "Softmax", ALONG(test_pick(g, 0, 1)), x.value);
    case 2: return TEST_OP(g, "ReduceMean", x.value, TEST_INTEGERS(g, test_pick(g, 0, 1)));
    case 3: return TEST_OP(g, "ReduceLogSumExp", x.value, TEST_INTEGERS(g, 0));
    case 4:
        return TEST_OP_WITH(g, test_pick(g, 0, 1) ? "ArgMax" : "ArgMin", ALONG(test_pick(g, 0, 1)),
                            TEST_OP(g, "Pad", x.value, TEST_INTEGERS(g, 0, 0, 1, 0)));
    case 5: return TEST_OP(g, "Shape", x.value);
    case 6: return cropped(g, x);
    default: return TEST_OP(g, "Identity", x.value);
    }
}

/* ---- Graphs ---------------------------------------------------------------------------------- */

static table (*const steps[])(web *, table) = {
    by_mask,       by_suppression, by_rank,   by_element,       by_slice,    joined,
    padded,        reshaped,       reversed,  summed_over_rows, with_total,  divided,
    with_relative, dense_layer,    convolved, scattered,        accumulated, widened};
enum { SELECTING_STEPS = 4 }; /* the first ones */

static void build_web(test_graph *g) {
    const int64_t rows = TEST_ONE_OF(g, 1, 2, 5, 9, 17), columns = test_pick(g, 1, 5);
    web w = {g, {{whole_numbers(g, TC_SHAPE(rows, columns), 9.4, true), rows, columns}}, 1};
    for (const int64_t wanted = test_pick(g, 2, STEPS); w.count <= wanted; w.count++) {
        const table x = test_pick(g, 0, 3) ? w.tables[w.count - 1] : any_table(&w);
        const int64_t choices = w.count == 1 ? SELECTING_STEPS : (int64_t)TC_COUNT(steps);
        const table y = steps[test_pick(g, 0, choices - 1)](&w, x);
        w.tables[w.count] = y.most_rows <= MOST_ROWS ? y : x;
    }
    test_output(g, ending(&w, w.tables[w.count - 1]));
    test_output(g, ending(&w, w.tables[test_pick(g, 1, w.count - 1)]));
}

/* In five parts, which the cores share. The odd graphs have NaN and wild indices in all padding. */
static void try_graphs(int part) {
    enum { GRAPHS = 1000 };
    const char *short_form = getenv("TERCEL_TEST_MODELS");
    const int count =
        short_form ? TC_MIN(atoi(short_form), GRAPHS) : GRAPHS; /* NOLINT(cert-err34-c) */
    int merged = 0;
    for (int i = 0; i < count; i++) {
        test_graph *g = test_graph_create((uint64_t)part * GRAPHS + (uint64_t)i);
        if (i % 2) g->options.disable = "untouched-padding";
        build_web(g);
        test_compare(g);
        merged += test_run_target(g).plan.segments == 1;
        test_graph_free(g);
    }
    cr_assert_geq(merged, count * 99 / 100, "only %d graphs of %d were one segment", merged, count);
}

#define PART(number)                                                                               \
    Test(differential, shapes_that_depend_on_data_##number) {                                      \
        try_graphs(number);                                                                        \
    }
PART(0)
PART(1)
PART(2)
PART(3)
PART(4)
