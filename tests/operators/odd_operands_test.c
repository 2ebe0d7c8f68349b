/* The operators of tensors on operands and attributes that no exporter would write: empty,
 * scalar, of mixed types, out of range. Each must be refused or run alike everywhere. */
#include "tests/support/harness.h"

#include "engine/api/lists/catalog.h"
#include "engine/graph/attributes.h"

enum { CASES_EACH = 60, MOST_OPERANDS = 9 };

/* Mostly like `usual`, so that some cases get past the checks. */
static test_value *odd_operand(test_graph *g, tc_tensor usual) {
    if (test_pick(g, 0, 7) == 0)
        usual.type = (tercel_type)TEST_ONE_OF(g, TERCEL_INT64, TERCEL_BOOL, TERCEL_FLOAT64);
    if (test_pick(g, 0, 2) == 0) usual.shape.rank = (int)test_pick(g, 0, 4);
    if (test_pick(g, 0, 3) == 0) usual.shape.dims[test_pick(g, 0, 3)] = test_pick(g, 0, 2);
    return (test_pick(g, 0, 2) ? test_input : test_constant)(g, usual.type, usual.shape, 1, 2);
}

static tc_attribute *odd_attributes(test_graph *g) {
    static const char *const names[] = {
        "axis",        "keepdims",     "size",        "num_groups",
        "q_num_heads", "kv_num_heads", "num_heads",   "rotary_embedding_dim",
        "transA",      "transB",       "transBatchA", "training_mode",
        "is_causal",   "layout",       "broadcast"};
    static const int64_t values[] = {1, 1, 1, 1, 2, 0, -1, -3, INT64_MAX, INT64_MIN};
    static const tercel_string texts[] = {{"...a,...a", 9}, {"Relu", 4}, {"linear", 6}};
    static const int64_t to = TERCEL_FLOAT32;
    tc_attribute *attributes = test_allocate(g, TC_COUNT(names) + 5, sizeof *attributes),
                 *next = attributes;
    for (size_t i = 0; i < TC_COUNT(names); i++)
        if (test_pick(g, 0, 2))
            *next++ = (tc_attribute){names[i], TC_ATTRIBUTE_INT, 1,
                                     &values[test_pick(g, 0, TC_COUNT(values) - 1)]};
    *next++ = (tc_attribute){"to", TC_ATTRIBUTE_INT, 1, &to};
    *next++ = (tc_attribute){"equation", TC_ATTRIBUTE_STRING, 1, .strings = &texts[0]};
    *next++ = (tc_attribute){"update_rule", TC_ATTRIBUTE_STRING, 1, .strings = &texts[2]};
    if (test_pick(g, 0, 1))
        *next = (tc_attribute){"activation", TC_ATTRIBUTE_STRING, 1, .strings = &texts[1]};
    return attributes;
}

/* Any other would have the node refused before its operands are looked at. */
static const tc_attribute *keep_those_read(test_graph *g, const tc_op *op, int64_t opset,
                                           tc_attribute *attributes) {
    tc_node node = {.op = op, .attributes = attributes, .output_count = 1};
    while (attributes[node.attribute_count].name) node.attribute_count++;
    tc_pool *pool;
    const tc_settings *settings;
    cr_assert_eq(tc_settings_open(NULL, tc_builtin_catalog(), &pool, &settings), TERCEL_OK);
    tc_parse parse = {
        .graph = tc_graph_create(pool, settings, TC_AS_WRITTEN), .node = &node, .opset = opset};
    if (op->parse) (void)op->parse(&parse, test_allocate(g, 1, op->params_size));
    tc_pool_free(pool);
    size_t kept = 0;
    for (size_t i = 0; i < node.attribute_count; i++)
        if (parse.read >> i & 1) attributes[kept++] = attributes[i];
    attributes[kept].name = NULL;
    return attributes;
}

static size_t pick_count(test_graph *g, tc_arity arity) {
    const size_t most = test_pick(g, 0, 1) ? arity.least : TC_MIN(arity.most, MOST_OPERANDS);
    return (size_t)test_pick(g, (int64_t)arity.least, (int64_t)most);
}

/* Returns whether the node ran. */
static bool try_odd_node(test_graph *g, const tc_op *op) {
    const int64_t side = TEST_ONE_OF(g, 1, 1, 2, 2, 0);
    tc_tensor usual = {
        (tercel_type)TEST_ONE_OF(g, TERCEL_FLOAT32, TERCEL_FLOAT32, TERCEL_FLOAT32, TERCEL_INT32),
        TC_SHAPE(side, side, side, side)};
    usual.shape.rank = (int)test_pick(g, 0, 4);
    test_value *inputs[MOST_OPERANDS];
    const size_t count = pick_count(g, op->inputs);
    for (size_t i = 0; i < count; i++)
        inputs[i] = i > 0 && test_pick(g, 0, 15) == 0 ? NULL : odd_operand(g, usual);
    const int64_t opset = op->since <= 6 && test_pick(g, 0, 3) == 0 ? 6 : TC_NEWEST_OPSET;
    test_set_opset(g, "", opset);
    test_add_node(g, op->name, keep_those_read(g, op, opset, odd_attributes(g)),
                  pick_count(g, op->outputs), inputs, count);

    const test_result expected = test_run_reference(g), result = test_run_target(g);
    cr_assert(expected.status != TERCEL_ERROR_INTERNAL && result.status == expected.status,
              "ref says '%s' and the target '%s' to %s", expected.message, result.message,
              test_describe(g));
    for (size_t i = 0; expected.status == TERCEL_OK && i < expected.output_count; i++) {
        /* Loose, since a normalization of two close numbers magnifies their rounding. */
        const char *difference = test_difference(g, &result.outputs[i], &expected.outputs[i],
                                                 (test_tolerance){1e-2, 1e-2});
        cr_assert(!difference, "output %zu: %s in %s", i, difference, test_describe(g));
    }
    return expected.status == TERCEL_OK;
}

Test(odd_operands, are_refused_or_run_alike) {
    uint64_t cases = 0, runs = 0;
    for (size_t i = 0; i < TC_COUNT(tc_builtin_catalog()->by_name); i++) {
        const tc_op *op = tc_builtin_catalog()->by_name[i];
        if ((op->domain != TC_DOMAIN_ONNX && op->domain != TC_DOMAIN_MS) ||
            (op->traits & (TC_OP_DYNAMIC | TC_OP_NO_FOLD)))
            continue;
        for (int n = 0; n < CASES_EACH; n++) {
            test_graph *g = test_graph_create(cases++);
            runs += try_odd_node(g, op);
            test_graph_free(g);
        }
    }
    cr_assert(runs > cases / 8 && runs < cases - cases / 8, "both outcomes must be common");
}
