/* FlexAttention: attention whose scores and probabilities pass through subgraphs. A node without
 * them becomes Attention, and so runs on the tuned kernels. */
#include "engine/graph/catalog.h"
#include "engine/graph/subgraph.h"
#include "engine/ops/attention/attention.h"
#include "engine/ops/attention/heads.h"

#include <string.h>

typedef struct flex_params {
    tc_attention_params attention; /* first, for the node that becomes Attention */
    const tc_graph *score_modifier, *probability_modifier;
} flex_params;

static tc_status parse_modifier(tc_parse *p, const char *name, const tc_graph **graph) {
    *graph = tc_attribute_graph(p, name);
    TC_REQUIRE(!*graph ||
                   (tc_subgraph_input_count(*graph) == 1 && tc_subgraph_output_count(*graph) == 1),
               "%s must have one input and one output", name);
    return TERCEL_OK;
}

static tc_status parse_flex(tc_parse *p, void *params) {
    flex_params *flex = params;
    TC_TRY(parse_modifier(p, "score_mod", &flex->score_modifier));
    TC_TRY(parse_modifier(p, "prob_mod", &flex->probability_modifier));
    if (!flex->score_modifier && !flex->probability_modifier && p->node->capture_count == 0)
        p->node->op = tc_get_op(p->graph->settings, TC_ONNX_Attention);
    return tc_parse_plain_attention(p, &flex->attention);
}

static tc_status modify(const tc_call *call, const tc_graph *graph, const char *name,
                        const tc_tensor *scores) {
    if (!graph) return TERCEL_OK;
    tc_tensor result;
    TC_TRY_IN(call->subgraphs->run(call, graph, scores, &result), "%s", name);
    TC_REQUIRE(result.type == scores->type && tc_shape_equal(&result.shape, &scores->shape),
               "%s must give %s, not %s", name, TC_TENSOR_TEXT(scores), TC_TENSOR_TEXT(&result));
    if (tc_bytes(scores) > 0) memmove(scores->data, result.data, tc_bytes(scores));
    return TERCEL_OK;
}

/* y = scale * x times w, which is transposed if `dot`. Each head of w serves several of x. */
static void multiply_heads(const tc_tensor *x, const tc_tensor *w, bool dot, double scale,
                           const tc_tensor *y) {
    const int64_t depth = x->shape.dims[3], columns = y->shape.dims[3];
    const int64_t rows_per_head = x->shape.dims[1] / w->shape.dims[1] * x->shape.dims[2];
    for (int64_t i = 0, count = tc_count(y); i < count; i++) {
        const int64_t row = i / columns, column = i % columns;
        const int64_t start = row / rows_per_head * depth * columns + column * (dot ? depth : 1);
        double sum = 0;
        for (int64_t k = 0; k < depth; k++)
            sum += tc_real_at(x, row * depth + k) * tc_real_at(w, start + k * (dot ? 1 : columns));
        tc_set_real(y, i, scale * sum);
    }
}

static void softmax_rows(const tc_tensor *scores) {
    const int64_t length = tc_shape_last(&scores->shape), count = tc_count(scores);
    for (int64_t start = 0, end = length; start < count; start = end, end += length) {
        double peak = -INFINITY, total = 0;
        for (int64_t i = start; i < end; i++) peak = fmax(peak, tc_real_at(scores, i));
        for (int64_t i = start; i < end; i++) total += exp(tc_real_at(scores, i) - peak);
        for (int64_t i = start; i < end; i++)
            tc_set_real(scores, i, exp(tc_real_at(scores, i) - peak) / total);
    }
}

static tc_status run_flex(const tc_call *call) {
    static const char *const names[] = {"Q", "K", "V"};
    const flex_params *flex = call->params;
    const tc_tensor *const *in = call->inputs;
    tc_heads heads[3];
    for (size_t i = 0; i < TC_COUNT(heads); i++) {
        TC_TRY(tc_expect_rank(in[i], names[i], 4, 4));
        TC_TRY(tc_measure_heads(in[i], names[i], 0, &heads[i]));
    }
    const tc_heads *q = &heads[0];
    TC_TRY(tc_match_heads(q, &heads[1], &heads[2]));
    tc_set_output(call, 0, in[0]->type, TC_SHAPE(q->batch, q->count, q->length, heads[2].size));
    TC_TRY(tc_allocate_output(call, 0));

    tc_tensor scores = {flex->attention.softmax_type,
                        TC_SHAPE(q->batch, q->count, q->length, heads[1].length)};
    if (scores.type == TERCEL_UNDEFINED)
        scores.type = in[0]->type == TERCEL_FLOAT64 ? TERCEL_FLOAT64 : TERCEL_FLOAT32;
    TC_TRY(tc_tensor_check(&scores, call->settings->limits->tensor_bytes));
    TC_TRY_MEMORY(scores.data = tc_pool_uninitialized(call->scratch, tc_bytes(&scores), 1));
    multiply_heads(in[0], in[1], true, tc_attention_scale(&flex->attention, q->size), &scores);
    TC_TRY(modify(call, flex->score_modifier, "score_mod", &scores));
    softmax_rows(&scores);
    TC_TRY(modify(call, flex->probability_modifier, "prob_mod", &scores));
    multiply_heads(&scores, in[2], false, 1, call->outputs[0]);
    return TERCEL_OK;
}

TC_OPERATOR(PREVIEW, FlexAttention, .since = 1, .inputs = {3, 3}, .outputs = {1, 1},
            .params_size = sizeof(flex_params), .parse = parse_flex, .run = run_flex);
