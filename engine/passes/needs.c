/* Finds what later nodes need of each node's results. */
#include "engine/passes/needs.h"

#include "engine/graph/op.h"
#include "engine/ops/math/params.h"
#include "engine/passes/sample.h"

enum {
    STEP = TC_NEED_ROUNDING | TC_NEED_EXACT,
    TINY = TC_NEED_VISIBLE | TC_NEED_SUBNORMALS,
};

static tc_sensitivity sensitivity_of(const tc_node *node) {
    return node && node->op ? node->op->sensitivity : TC_SENSITIVITY_SMOOTH;
}

bool tc_only_selects(const tc_node *node) {
    return sensitivity_of(node) == TC_SENSITIVITY_SELECTS;
}

/* ---- Constants ------------------------------------------------------------------------------- */

static bool swamps_subnormals(const tc_value *value) {
    const tc_sample s = tc_sample_of(value);
    return s.known && !s.any_tiny;
}

static bool has_swamping_input(const tc_node *node) {
    for (size_t i = 0; i < node->input_count; i++)
        if (swamps_subnormals(node->inputs[i])) return true;
    return false;
}

static bool has_huge_input(const tc_node *node) {
    for (size_t i = 0; i < node->input_count; i++)
        if (tc_sample_of(node->inputs[i]).any_huge) return true;
    return false;
}

/* A constant, or the usual guard: an epsilon added or set as a floor, perhaps under a root. */
static bool is_safe_divisor(const tc_value *value) {
    enum { MOST_STEPS = 4 };
    for (int i = 0; i < MOST_STEPS && value->producer; i++) {
        const tc_node *node = value->producer;
        if (sensitivity_of(node) == TC_SENSITIVITY_ADDS || tc_node_is(node, TC_ONNX_Max))
            return has_swamping_input(node);
        if (tc_node_is(node, TC_ONNX_Clip)) return swamps_subnormals(tc_node_input(node, 1));
        if (!TC_NODE_IS_ANY(node, TC_ONNX_Sqrt, TC_ONNX_Expand)) return false;
        value = node->inputs[0];
    }
    return swamps_subnormals(value);
}

/* Trained weights cancel and round, so no way of summing them is exact and their layer blurs what
 * comes before it. Those that a person chose, to count, pick or smooth, do not. */
static bool looks_trained(tc_sample weights) {
    return weights.any_long && weights.any_negative && weights.any_positive;
}

/* ---- One node -------------------------------------------------------------------------------- */

typedef struct verdict {
    unsigned own;    /* for the node itself */
    unsigned inputs; /* for those that make its inputs */
} verdict;

/* A trained layer lands on a step only by chance or, if it has no bias, by giving 0 for zeros. */
static verdict judge_layer(const tc_node *node, unsigned asked) {
    const tc_sample left = tc_sample_weights(node->inputs[0]),
                    right = tc_sample_weights(tc_node_input(node, 1));
    const bool biased =
        (asked & (STEP | TC_NEED_SUBNORMALS)) && swamps_subnormals(tc_node_input(node, 2));
    const unsigned scaled_up = left.any_huge || right.any_huge ? TINY : 0;
    const unsigned tiny = scaled_up | ((asked & TC_NEED_SUBNORMALS) && !biased ? TINY : 0);
    if (looks_trained(left) || looks_trained(right))
        return (verdict){tiny | (asked & (biased ? TC_NEED_ROUNDING : STEP)),
                         scaled_up | (tiny & TC_NEED_VISIBLE)};
    const unsigned passed = tiny | (asked & (TC_NEED_ROUNDING | TC_NEED_ZEROS));
    return (verdict){passed == tiny ? tiny : passed | TC_NEED_EXACT, passed};
}

static verdict judge_arithmetic(unsigned asked) {
    return (verdict){asked, asked & ~TC_NEED_EXACT};
}

static verdict judge_division(const tc_value *divisor, unsigned asked) {
    if (!divisor->constant) asked |= TC_NEED_ZEROS;
    return judge_arithmetic(is_safe_divisor(divisor) ? asked : asked | TINY);
}

static verdict judge_quantization(tc_sample scale) {
    const unsigned tiny = scale.any_tiny ? TINY : scale.known ? 0 : TC_NEED_VISIBLE;
    return (verdict){tiny, tiny | TC_NEED_ROUNDING};
}

static verdict judge_batch_norm(const tc_node *node, unsigned asked) {
    enum { SCALE = 1, BIAS, MEAN };
    if (swamps_subnormals(node->inputs[BIAS]) || swamps_subnormals(node->inputs[MEAN]))
        asked &= ~TC_NEED_SUBNORMALS;
    return judge_arithmetic(tc_sample_of(node->inputs[SCALE]).any_huge ? asked | TINY : asked);
}

static verdict judge_cast(const tc_node *node, unsigned asked) {
    const tercel_type to = ((const tc_cast_params *)node->params)->to;
    if (to == TERCEL_UNDEFINED) /* CastLike, whose type is not known yet */
        asked |= TC_NEED_ROUNDING;
    else if (!tc_type_is(to, TC_FLOATS))
        asked = tc_type_is(to, TC_INTEGERS) ? STEP : STEP | TINY;
    return (verdict){asked, asked};
}

/* Flat at zero, like the square in every decomposed variance. */
static bool is_gentle_power(const tc_node *node) {
    if (!tc_node_is(node, TC_ONNX_Pow)) return false;
    const tc_tensor *exponent = &node->inputs[1]->tensor;
    return tc_sample_of(node->inputs[1]).any_positive && tc_count(exponent) == 1 &&
           tc_real_at(exponent, 0) >= 1;
}

static verdict judge(const tc_node *node, unsigned asked) {
    const unsigned inexact = asked & ~TC_NEED_EXACT;
    /* A function of one element keeps equal numbers equal, as a zero beside a threshold may be. */
    const unsigned passed = node->op && (node->op->traits & TC_OP_POINTWISE) ? inexact : 0;
    switch (sensitivity_of(node)) {
    case TC_SENSITIVITY_SELECTS: return (verdict){asked, asked};
    case TC_SENSITIVITY_CONVERTS: return judge_cast(node, asked);
    case TC_SENSITIVITY_AVERAGES: return judge_arithmetic(asked);
    case TC_SENSITIVITY_ADDS:
        return judge_arithmetic(has_swamping_input(node) ? asked & ~TC_NEED_SUBNORMALS : asked);
    case TC_SENSITIVITY_MULTIPLIES:
        if (has_huge_input(node)) return judge_arithmetic(asked | TINY);
        return judge_arithmetic(has_swamping_input(node) ? asked : asked | TC_NEED_VISIBLE);
    case TC_SENSITIVITY_DIVIDES: return judge_division(node->inputs[1], asked);
    case TC_SENSITIVITY_QUANTIZES: return judge_quantization(tc_sample_of(tc_node_input(node, 1)));
    case TC_SENSITIVITY_BATCH_NORM: return judge_batch_norm(node, asked);
    case TC_SENSITIVITY_LAYER: return judge_layer(node, asked);
    case TC_SENSITIVITY_SATURATES: return (verdict){inexact, passed & ~TINY};
    case TC_SENSITIVITY_MAGNIFIES:
        return judge_arithmetic(is_gentle_power(node) ? asked : asked | TINY | TC_NEED_ZEROS);
    case TC_SENSITIVITY_COMPARES:
        return (verdict){TC_NEED_VISIBLE, has_swamping_input(node) ? STEP : STEP | TINY};
    case TC_SENSITIVITY_STEPS: return (verdict){TINY, STEP | TINY};
    case TC_SENSITIVITY_IGNORES: return (verdict){0};
    default: return (verdict){inexact | TC_NEED_VISIBLE, passed | TC_NEED_VISIBLE};
    }
}

/* ---- Graphs ---------------------------------------------------------------------------------- */

/* `asked` has an entry for each of the graph's values, and comes with those of its outputs. */
static tc_status mark_graph(tc_pool *pool, tc_graph *graph, unsigned *asked, int depth);

static void ask(unsigned *asked, const tc_value *value, unsigned needs) {
    if (value) asked[value->id] |= needs;
}

/* What a trip asks of its inputs, it asks of the outputs of the trip before. */
static void carry_needs(const tc_node *node, const tc_graph *body, unsigned *inner) {
    const size_t first = tc_node_is(node, TC_ONNX_Loop); /* after the trip's number */
    const size_t carried = body->inputs.count - body->capture_count;
    for (size_t i = first; i < carried && i - first < body->sink->input_count; i++)
        ask(inner, body->sink->inputs[i - first], inner[body->inputs.items[i]->id]);
}

/* The body's outputs line up with the node's at their ends, and so do their own inputs.
 * `first_capture` is the place among the node's inputs of the first that this body captures. */
static tc_status mark_body(tc_pool *pool, const tc_node *node, tc_graph *body, size_t first_capture,
                           unsigned *outer, int depth) {
    enum { DEEPEST_SECOND_WALK = 4 }; /* each level of loops doubles the work */
    const size_t own = body->inputs.count - body->capture_count,
                 given = node->input_count - node->capture_count,
                 first_output = tc_node_is(node, TC_ONNX_Loop); /* after the condition */
    unsigned *inner;
    TC_NEW(inner, pool, body->value_count);
    for (size_t i = 0; i < node->output_count && first_output + i < body->sink->input_count; i++)
        ask(inner, body->sink->inputs[first_output + i], outer[node->outputs[i]->id]);
    TC_TRY(mark_graph(pool, body, inner, depth + 1));
    if (own > 0 && depth < DEEPEST_SECOND_WALK) {
        carry_needs(node, body, inner);
        TC_TRY(mark_graph(pool, body, inner, depth + 1));
    }
    for (size_t i = 1; i <= TC_MIN(own, given); i++)
        ask(outer, node->inputs[given - i], inner[body->inputs.items[own - i]->id]);
    for (size_t i = 0; i < body->capture_count; i++)
        ask(outer, node->inputs[first_capture + i], inner[body->inputs.items[own + i]->id]);
    return TERCEL_OK;
}

static tc_status mark_node(tc_pool *pool, tc_node *node, unsigned *asked, int depth) {
    size_t capture = node->input_count - node->capture_count;
    bool has_body = false;
    for (size_t i = 0; i < node->attribute_count; i++) {
        tc_graph *body = node->attributes[i].graph;
        if (!body) continue;
        TC_TRY(mark_body(pool, node, body, capture, asked, depth));
        capture += body->capture_count;
        has_body = true;
    }
    if (has_body) return TERCEL_OK;
    unsigned of_outputs = 0;
    for (size_t i = 0; i < node->output_count; i++) of_outputs |= asked[node->outputs[i]->id];
    const verdict v = judge(node, of_outputs);
    node->needs |= v.own;
    const size_t read = tc_node_is(node, TC_ONNX_CastLike) ? 1 : node->input_count;
    for (size_t i = 0; i < read; i++) ask(asked, node->inputs[i], v.inputs);
    return TERCEL_OK;
}

static tc_status mark_graph(tc_pool *pool, tc_graph *graph, unsigned *asked, int depth) {
    for (tc_node *node = graph->last; node; node = node->previous)
        TC_TRY(mark_node(pool, node, asked, depth));
    return TERCEL_OK;
}

static tc_status mark_model(tc_pool *pool, tc_graph *graph) {
    unsigned *asked;
    TC_NEW(asked, pool, graph->value_count);
    for (size_t i = 0; i < graph->sink->input_count; i++)
        ask(asked, graph->sink->inputs[i], TC_NEED_VISIBLE);
    return mark_graph(pool, graph, asked, 0);
}

tc_status tc_find_needs(tc_graph *graph) {
    tc_pool scratch = {.allocator = graph->settings->allocator};
    const tc_status status = mark_model(&scratch, graph);
    tc_pool_free(&scratch);
    return status;
}

/* Layers are where the time goes, and trained ones often have subnormal weights. */
bool tc_may_flush(const tc_node *node) {
    const bool is_layer =
        tc_node_has_trait(node, TC_OP_PRODUCT) || tc_node_is(node, TC_PRIM_ConvChain);
    return !(node->needs & (is_layer ? TC_NEED_SUBNORMALS : TINY));
}
