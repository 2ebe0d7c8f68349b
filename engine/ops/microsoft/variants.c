/* ONNX Runtime's operators that are one of ONNX's, in another layout or with a little around it. */
#include "engine/graph/attributes.h"
#include "engine/graph/onnx_shorthand.h"
#include "engine/ops/math/formula.h"
#include "engine/ops/quantized/linear.h"
#include "engine/ops/recurrent/recurrent.h"
#include "engine/ops/tensor/axes.h"

/* ---- With the attributes of the operator that `variant` names -------------------------------- */

static tc_op_id inner_op(const tc_op *op) {
    return *(const tc_op_id *)op->variant;
}

static tc_status parse_inner(tc_parse *p, void *attributes) {
    return tc_hand_on_attributes(p, inner_op(p->node->op), attributes);
}

static void apply(tc_builder *b, const tc_site *site, tc_value *const *inputs, size_t count) {
    tc_emit_onnx_outputs(b, inner_op(site->op), *(const tc_attribute *const *)site->params, inputs,
                         count, site->outputs, site->output_count);
}

static tc_status expand_alias(tc_builder *b, const tc_site *site) {
    apply(b, site, site->inputs, site->input_count);
    return TERCEL_OK;
}

/* NhwcConv has its weights channels-last too. NhwcFusedConv does not, but its addend is. */
static tc_status expand_channels_last(tc_builder *b, const tc_site *site) {
    enum { X, W, BIAS, ADDEND, INPUTS };
    tc_value *inputs[INPUTS] = {0};
    for (size_t i = 0; i < site->input_count; i++) {
        const bool is_image = i == X || i == ADDEND || (i == W && site->op->id == TC_MS_NhwcConv);
        inputs[i] = is_image ? tc_emit_channels_first(b, site->inputs[i]) : site->inputs[i];
    }
    apply(b, site, inputs, INPUTS);
    site->outputs[0] = tc_emit_channels_last(b, site->outputs[0]);
    return TERCEL_OK;
}

/* Weights are [directions,inputs,gates], with a scale for each direction or each of its gates. Only
 * they are rounded here: ONNX Runtime rounds the activations too, anew in each step. */
static tc_status expand_quantized_lstm(tc_builder *b, const tc_site *site) {
    tc_value *inputs[TC_RNN_INPUTS];
    for (size_t i = 0; i < TC_RNN_INPUTS; i++) inputs[i] = tc_site_input(site, i);
    for (size_t i = TC_RNN_W; i <= TC_RNN_R; i++) {
        tc_value *parts[2];
        TC_TRY(tc_expect_rank(&inputs[i]->tensor, "the weights", 3, 3));
        for (size_t k = 0; k < 2; k++) {
            parts[k] = tc_site_input(site, TC_RNN_INPUTS + 2 * (i - TC_RNN_W) + k);
            TC_REQUIRE(parts[k], "W and R each need a scale and a zero point");
            parts[k] = tc_emit_onnx_reshape(b, parts[k], TC_SHAPE(0, 1, -1));
        }
        inputs[i] = tc_emit_transpose(b, tc_emit_dequantize(b, inputs[i], parts[0], parts[1], 0),
                                      (const int[]){0, 2, 1});
    }
    apply(b, site, inputs, TC_RNN_INPUTS);
    return TERCEL_OK;
}

#define VARIANT(type, least, most, results, inner, expansion)                                      \
    TC_OPERATOR(MS, type, .since = 1, .inputs = {least, most}, .outputs = {1, results},            \
                .params_size = sizeof(void *), .variant = &(const tc_op_id){inner},                \
                .parse = parse_inner, .expand = (expansion))

VARIANT(Trilu, 1, 2, 1, TC_ONNX_Trilu, expand_alias);
VARIANT(GatherND, 2, 2, 1, TC_ONNX_GatherND, expand_alias);
VARIANT(NhwcConv, 2, 3, 1, TC_ONNX_Conv, expand_channels_last);
VARIANT(NhwcFusedConv, 2, 4, 1, TC_MS_FusedConv, expand_channels_last);
VARIANT(NhwcMaxPool, 1, 1, 1, TC_ONNX_MaxPool, expand_channels_last);
VARIANT(DynamicQuantizeLSTM, 3, TC_RNN_INPUTS + 4, 3, TC_ONNX_LSTM, expand_quantized_lstm);

/* ---- GroupNorm ------------------------------------------------------------------------------- */

typedef struct group_params {
    int64_t groups;
    float epsilon;
    bool channels_last, silu;
} group_params;

static tc_status parse_groups(tc_parse *p, void *params) {
    *(group_params *)params =
        (group_params){.groups = tc_attribute_int(p, "groups", 0),
                       .epsilon = tc_attribute_float(p, "epsilon", 1e-5F),
                       .channels_last = tc_attribute_flag(p, "channels_last", true),
                       .silu = tc_attribute_flag(p, "activation", false)};
    return TERCEL_OK;
}

/* SkipGroupNorm first adds a tensor, or a vector for each image, and a bias; it also gives that
 * sum. */
static tc_status expand_groups(tc_builder *b, const tc_site *site) {
    enum { X, GAMMA, BETA, SKIP };
    const group_params *g = site->params;
    tc_value *x = site->inputs[X];
    TC_TRY(tc_expect_rank(&x->tensor, "X", 4, 4));
    if (site->input_count > SKIP && !g->channels_last)
        return TC_UNSUPPORTED("channels_last must be 1");
    for (size_t i = SKIP; i < site->input_count; i++) {
        tc_value *term = site->inputs[i];
        if (term->tensor.shape.rank == 2) term = tc_emit_onnx_unsqueeze(b, term, TC_SHAPE(1, 2));
        x = TC_OP(b, TC_ONNX_Add, x, term);
    }
    tc_site_set_output(site, 1, x);
    tc_value *y =
        TC_OP_WITH(b, TC_ONNX_GroupNormalization,
                   TC_ATTRIBUTES(TC_INT("num_groups", g->groups), TC_FLOAT("epsilon", g->epsilon)),
                   g->channels_last ? tc_emit_channels_first(b, x) : x, site->inputs[GAMMA],
                   site->inputs[BETA]);
    if (g->silu) y = TC_OP(b, TC_ONNX_Swish, y);
    site->outputs[0] = g->channels_last ? tc_emit_channels_last(b, y) : y;
    return TERCEL_OK;
}

TC_OPERATOR(MS, GroupNorm, .since = 1, .inputs = {3, 3}, .outputs = {1, 1},
            .params_size = sizeof(group_params), .parse = parse_groups, .expand = expand_groups);
TC_OPERATOR(MS, SkipGroupNorm, .since = 1, .inputs = {4, 5}, .outputs = {1, 2},
            .params_size = sizeof(group_params), .parse = parse_groups, .expand = expand_groups);

/* ---- With a bias ----------------------------------------------------------------------------- */

static tc_status expand_bias_add(tc_builder *b, const tc_site *site) {
    tc_value *biased = TC_OP(b, TC_ONNX_Add, site->inputs[0], site->inputs[1]);
    site->outputs[0] = TC_OP(b, TC_ONNX_Add, biased, site->inputs[2]);
    return TERCEL_OK;
}

static tc_status expand_split_gelu(tc_builder *b, const tc_site *site) {
    tc_value *biased = TC_OP(b, TC_ONNX_Add, site->inputs[0], site->inputs[1]), *halves[2];
    tc_emit_onnx_outputs(b, TC_ONNX_Split, TC_ATTRIBUTES(TC_INT("axis", -1)), &biased, 1, halves,
                         2);
    site->outputs[0] = TC_OP(b, TC_ONNX_Mul, halves[0], TC_OP(b, TC_ONNX_Gelu, halves[1]));
    return TERCEL_OK;
}

static tc_status parse_softmax(tc_parse *p, void *params) {
    ((tc_axis_params *)params)->axis = tc_attribute_int(p, "axis", 1);
    TC_IGNORE_ATTRIBUTES(p, "is_inner_broadcast"); /* the shapes show that */
    return TERCEL_OK;
}

/* Over all the axes from `axis` on. */
static tc_status expand_softmax(tc_builder *b, const tc_site *site) {
    const tc_shape shape = site->inputs[0]->tensor.shape;
    int axis;
    TC_TRY(tc_resolve_axis(((const tc_axis_params *)site->params)->axis, shape.rank, &axis));
    tc_value *rows = tc_emit_reshape(
        b, TC_OP(b, TC_ONNX_Add, site->inputs[0], site->inputs[1]),
        TC_SHAPE(tc_shape_span(&shape, 0, axis), tc_shape_span(&shape, axis, shape.rank)));
    site->outputs[0] = tc_emit_reshape(b, TC_OP(b, TC_ONNX_Softmax, rows), shape);
    return TERCEL_OK;
}

static tc_status expand_gemm_gelu(tc_builder *b, const tc_site *site) {
    tc_value *product = TC_OP(b, TC_ONNX_MatMul, site->inputs[0], site->inputs[1]);
    site->outputs[0] = TC_OP(b, TC_MS_FastGelu, product, tc_site_input(site, 2));
    return TERCEL_OK;
}

TC_OPERATOR(MS, BiasAdd, .since = 1, .inputs = {3, 3}, .outputs = {1, 1},
            .expand = expand_bias_add);
TC_OPERATOR(MS, BiasSoftmax, .since = 1, .inputs = {2, 2}, .outputs = {1, 1},
            .params_size = sizeof(tc_axis_params), .parse = parse_softmax,
            .expand = expand_softmax);
TC_OPERATOR(MS, BiasSplitGelu, .since = 1, .inputs = {2, 2}, .outputs = {1, 1},
            .expand = expand_split_gelu);
TC_OPERATOR(MS, GemmFastGelu, .since = 1, .inputs = {2, 3}, .outputs = {1, 1},
            .expand = expand_gemm_gelu);
