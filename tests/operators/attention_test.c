/* Attention and the operators around it. */
#include "tests/support/harness.h"

static test_value *reals(test_graph *g, tc_shape shape) {
    return test_input(g, TERCEL_FLOAT32, shape, -1, 1);
}

static test_value *heads(test_graph *g, bool packed, int64_t count, int64_t length, int64_t size) {
    return reals(g, packed ? TC_SHAPE(2, length, count * size) : TC_SHAPE(2, count, length, size));
}

Test(attention, matches_the_reference) {
    TEST_CASES(g, 16) {
        const bool packed = test_case & 1, has_past = test_case & 2, has_mask = test_case & 4;
        const int64_t key_heads = test_pick(g, 1, 2), query_heads = key_heads * test_pick(g, 1, 3);
        const int64_t queries = test_edge(g, 15), keys = test_edge(g, 17), size = test_edge(g, 17),
                      past = has_past ? 3 : 0;
        test_value *in[6] = {heads(g, packed, query_heads, queries, size)};
        in[1] = heads(g, packed, key_heads, keys, size);
        in[2] = heads(g, packed, key_heads, keys, 8);
        if (has_mask) in[3] = reals(g, TC_SHAPE(queries, past + keys));
        if (has_past) in[4] = heads(g, false, key_heads, past, size);
        if (has_past) in[5] = heads(g, false, key_heads, past, 8);
        test_add_node(g, "Attention",
                      TC_ATTRIBUTES(TC_INT("q_num_heads", query_heads),
                                    TC_INT("kv_num_heads", key_heads),
                                    TC_INT("is_causal", test_case >> 3),
                                    TC_FLOAT("softcap", test_case % 3 ? 0 : 0.5F)),
                      has_past ? 3 : 1, in, TC_COUNT(in));
        /* Rows that a mask shuts out are cleared by Where, which has no tuned kernel. */
        if (has_mask)
            test_compare(g);
        else
            test_compare_tuned(g);
    }
}

/* With equal scores, each query averages the values that it may see. */
Test(attention, joins_a_causal_and_a_short_boolean_mask) {
    TEST_CASE(g) {
        test_value *zeros = test_input(g, TERCEL_FLOAT32, TC_SHAPE(1, 1, 4, 1), 0, 0);
        TEST_OP_WITH(g, "Attention", TC_ATTRIBUTES(TC_INT("is_causal", 1)), zeros, zeros,
                     TEST_INPUT(g, TERCEL_FLOAT32, TC_SHAPE(1, 1, 4, 1), 2, 100, 6, 100),
                     TEST_INPUT(g, TERCEL_BOOL, TC_SHAPE(1, 3), 1, 0, 1));
        TEST_EXPECT(g, TEST_TENSOR(g, TERCEL_FLOAT32, TC_SHAPE(1, 1, 4, 1), 2, 2, 4, 4));
    }
}

Test(attention, refuses_heads_that_do_not_share_evenly) {
    TEST_CASE(g) {
        test_value *keys = heads(g, false, 2, 4, 8);
        TEST_OP(g, "Attention", heads(g, false, 3, 4, 8), keys, keys);
        test_expect_error(g, TERCEL_ERROR_INVALID, "the query is [2,3,4,8]");
    }
}

Test(attention, lets_a_subgraph_read_outer_values) {
    TEST_CASE(g) {
        test_value *zeros = test_input(g, TERCEL_FLOAT32, TC_SHAPE(1, 1, 2, 1), 0, 0);
        test_value *factors = TEST_INPUT(g, TERCEL_FLOAT32, TC_SHAPE(2, 2), 2, 0, 2, 4);
        test_graph *modifier = test_subgraph(g);
        TEST_OP(modifier, "Mul", reals(modifier, TC_SHAPE(1, 1, 2, 2)), factors);
        TEST_OP_WITH(g, "ai.onnx.preview.FlexAttention",
                     TC_ATTRIBUTES(TEST_GRAPH_ATTRIBUTE("prob_mod", modifier)), zeros, zeros,
                     TEST_INPUT(g, TERCEL_FLOAT32, TC_SHAPE(1, 1, 2, 1), 1, 10));
        TEST_EXPECT(g, TEST_TENSOR(g, TERCEL_FLOAT32, TC_SHAPE(1, 1, 2, 1), 1, 21));
    }
}

Test(rotary, matches_the_reference) {
    TEST_CASES(g, 8) {
        const int64_t pairs = test_edge(g, 17), length = test_pick(g, 1, 5), rest = test_case & 4;
        test_value *x = heads(g, test_case & 1, 3, length, 2 * pairs + rest);
        test_value *cosines = test_constant(g, TERCEL_FLOAT32, TC_SHAPE(9, pairs), -1, 1);
        test_value *sines = test_constant(g, TERCEL_FLOAT32, TC_SHAPE(9, pairs), -1, 1);
        TEST_OP_WITH(g, "RotaryEmbedding",
                     TC_ATTRIBUTES(TC_INT("num_heads", 3),
                                   TC_INT("interleaved", test_case >> 1 & 1),
                                   TC_INT("rotary_embedding_dim", 2 * pairs)),
                     x, cosines, sines, test_input(g, TERCEL_INT64, TC_SHAPE(2, length), 0, 8));
        test_compare(g);
    }
}

Test(causal_conv, matches_the_reference) {
    TEST_CASES(g, 6) {
        const int64_t channels = test_edge(g, 33), taps = test_pick(g, 2, 4);
        test_value *x = reals(g, TC_SHAPE(2, channels, test_pick(g, 1, 9)));
        test_value *weight = test_constant(g, TERCEL_FLOAT32, TC_SHAPE(channels, 1, taps), -1, 1);
        TEST_NODE(g, "CausalConvWithState", TC_ATTRIBUTES(TC_STRING("activation", "silu")), 2, x,
                  weight, NULL, test_case % 2 ? reals(g, TC_SHAPE(2, channels, taps - 1)) : NULL);
        test_compare_tuned(g);
    }
}
