/* Attention, as two matrix products around a softmax. */
#include "engine/ops/attention/attention.h"

#include "engine/ops/attention/heads.h"
#include "engine/ops/math/formula.h"

#include <inttypes.h>
#include <string.h>

enum { IN_Q, IN_K, IN_V, IN_MASK, IN_PAST_K, IN_PAST_V, IN_KEY_COUNTS, INPUTS };
enum { OUT_Y, OUT_PRESENT_K, OUT_PRESENT_V, OUT_SCORES, OUTPUTS };
enum { AFTER_PRODUCT, AFTER_SOFTCAP, AFTER_MASK, AFTER_SOFTMAX, STAGES };

tc_status tc_parse_plain_attention(tc_parse *p, tc_attention_params *attention) {
    *attention = (tc_attention_params){
        .scale = tc_attribute_float(p, "scale", NAN),
        .left_window = TC_UNBOUNDED,
        .right_window = TC_UNBOUNDED,
        .softmax_type = tc_attribute_type(p, "softmax_precision", TERCEL_UNDEFINED),
    };
    TC_REQUIRE(attention->softmax_type == TERCEL_UNDEFINED ||
                   tc_type_is(attention->softmax_type, TC_FLOATS),
               "softmax_precision must be a float type, not %s",
               tc_type_name(attention->softmax_type));
    return TERCEL_OK;
}

static tc_status parse_window(tc_parse *p, const char *name, int64_t *size) {
    *size = tc_attribute_int(p, name, TC_UNBOUNDED);
    TC_REQUIRE(*size >= TC_UNBOUNDED, "%s must be -1 or more, but is %" PRId64, name, *size);
    return TERCEL_OK;
}

static tc_status parse_attention(tc_parse *p, void *params) {
    tc_attention_params *attention = params;
    TC_TRY(tc_parse_plain_attention(p, attention));
    TC_TRY(parse_window(p, "left_window_size", &attention->left_window));
    TC_TRY(parse_window(p, "right_window_size", &attention->right_window));
    if (tc_attribute_flag(p, "is_causal", false)) attention->right_window = 0;
    attention->query_heads = tc_attribute_int(p, "q_num_heads", 0);
    attention->key_heads = tc_attribute_int(p, "kv_num_heads", 0);
    attention->softcap = tc_attribute_float(p, "softcap", 0);
    attention->shown_stage = tc_attribute_int(p, "qk_matmul_output_mode", AFTER_PRODUCT);
    TC_REQUIRE(attention->shown_stage >= 0 && attention->shown_stage < STAGES,
               "qk_matmul_output_mode must be 0 to 3, but is %" PRId64, attention->shown_stage);
    return TERCEL_OK;
}

/* What adds 0 to a score where `allowed` holds, and shuts it out elsewhere. */
static tc_value *emit_barrier(tc_builder *b, tc_value *allowed, tercel_type type) {
    return TC_OP(b, TC_ONNX_Where, allowed, tc_emit_scalar(b, type, 0),
                 tc_emit_scalar(b, type, -INFINITY));
}

/* Counts up from `first` along the only long axis of `shape`. */
static tc_value *emit_positions(tc_builder *b, tc_shape shape, int64_t first) {
    tc_value *positions = tc_emit_constant(b, TERCEL_INT64, shape, NULL);
    for (int64_t i = 0; b->status == TERCEL_OK && i < tc_count(&positions->tensor); i++)
        tc_set_integer(&positions->tensor, i, first + i);
    return positions;
}

/* A mask that is shorter than the keys shuts out the rest. */
static tc_status convert_mask(tc_builder *b, tc_value *mask, const tc_tensor *scores,
                              tc_value **bias) {
    TC_TRY(tc_expect_type(&mask->tensor, "attn_mask", TC_SCALARS));
    tc_shape missing = mask->tensor.shape;
    mask = mask->tensor.type == TERCEL_BOOL ? emit_barrier(b, mask, scores->type)
                                            : tc_emit_cast(b, mask, scores->type);
    if (missing.rank == 0) {
        mask = tc_emit_reshape(b, mask, TC_SHAPE(1));
    } else if (tc_shape_last(&missing) < tc_shape_last(&scores->shape)) {
        missing.dims[missing.rank - 1] = tc_shape_last(&scores->shape) - tc_shape_last(&missing);
        tc_value *closed =
            tc_emit_broadcast(b, tc_emit_scalar(b, scores->type, -INFINITY), missing);
        mask = TC_EMIT(b, TC_ONNX_Concat, &(tc_axis_params){-1}, mask, closed);
    }
    TC_TRY(b->status);
    TC_REQUIRE(tc_shape_broadcasts_to(&mask->tensor.shape, &scores->shape),
               "attn_mask does not broadcast to the scores, %s", TC_SHAPE_TEXT(&scores->shape));
    *bias = mask;
    return TERCEL_OK;
}

/* Either may be NULL. */
static tc_value *emit_joined(tc_builder *b, tc_op_id op, tc_value *x, tc_value *y) {
    return x && y ? TC_OP(b, op, x, y) : x ? x : y;
}

/* Which keys lie in each query's window, or NULL for all. */
static tc_value *emit_window(tc_builder *b, const tc_attention_params *attention, tc_value *queries,
                             tc_value *keys) {
    const int64_t left = attention->left_window, right = attention->right_window;
    tc_value *inside = NULL;
    if (left != TC_UNBOUNDED)
        inside =
            TC_OP(b, TC_ONNX_GreaterOrEqual, keys,
                  tc_emit_with_number(b, TC_ONNX_Sub, queries, (double)TC_MIN(left, INT32_MAX)));
    if (right == TC_UNBOUNDED) return inside;
    tc_value *last = tc_emit_with_number(b, TC_ONNX_Add, queries, (double)TC_MIN(right, INT32_MAX));
    return emit_joined(b, TC_ONNX_And, inside, TC_OP(b, TC_ONNX_LessOrEqual, keys, last));
}

/* Which keys each query may see by their positions, or NULL for all. The queries follow the past
 * or, in a cache that is kept outside the node, are the last of its tokens. */
static tc_status find_visible(tc_builder *b, const tc_site *site, const tc_shape *scores,
                              int64_t past_length, tc_value **visible) {
    const int64_t batch = scores->dims[0], length = scores->dims[2];
    tc_value *counts = tc_site_input(site, IN_KEY_COUNTS), *is_token = NULL;
    tc_value *keys = emit_positions(b, TC_SHAPE(scores->dims[3]), 0);
    tc_value *queries = emit_positions(b, TC_SHAPE(length, 1), past_length);
    if (counts) {
        TC_TRY(tc_expect_same_type(&counts->tensor, "nonpad_kv_seqlen", TERCEL_INT64));
        TC_TRY(tc_expect_shape(&counts->tensor, "nonpad_kv_seqlen", TC_SHAPE(batch)));
        counts = tc_emit_reshape(b, counts, TC_SHAPE(batch, 1, 1, 1));
        is_token = TC_OP(b, TC_ONNX_Less, keys, counts);
        if (!tc_site_input(site, IN_PAST_K))
            queries =
                TC_OP(b, TC_ONNX_Add, counts, emit_positions(b, TC_SHAPE(length, 1), -length));
    }
    *visible = emit_joined(b, TC_ONNX_And, is_token, emit_window(b, site->params, queries, keys));
    return b->status;
}

/* All that is added to the scores, or NULL for nothing. */
static tc_status find_bias(tc_builder *b, const tc_site *site, const tc_tensor *scores,
                           int64_t past_length, tc_value **bias) {
    tc_value *mask = tc_site_input(site, IN_MASK), *visible = NULL;
    TC_TRY(b->status);
    if (mask) TC_TRY(convert_mask(b, mask, scores, &mask));
    TC_TRY(find_visible(b, site, &scores->shape, past_length, &visible));
    *bias =
        emit_joined(b, TC_ONNX_Add, mask, visible ? emit_barrier(b, visible, scores->type) : NULL);
    return b->status;
}

/* Which queries see no key at all, or NULL if it is known that each sees one. */
static tc_value *emit_masked_rows(tc_builder *b, const tc_site *site, tc_value *bias) {
    const tc_attention_params *attention = site->params;
    if (!tc_site_input(site, IN_MASK) && !tc_site_input(site, IN_KEY_COUNTS) &&
        attention->left_window == TC_UNBOUNDED)
        return NULL;
    tc_value *most =
        TC_OP(b, TC_ONNX_ReduceMax, bias, tc_emit_integers(b, (const int64_t[]){-1}, 1));
    tc_value *masked = tc_emit_with_number(b, TC_ONNX_Equal, most, -INFINITY);
    const bool none =
        masked->constant && !memchr(masked->tensor.data, true, tc_bytes(&masked->tensor));
    return none ? NULL : masked;
}

/* Softmax gives NaN for such rows, and a product keeps rows apart, so they are cleared last. */
static tc_value *emit_cleared(tc_builder *b, tc_value *masked_rows, tc_value *x) {
    return masked_rows
               ? TC_OP(b, TC_ONNX_Where, masked_rows, tc_emit_scalar(b, x->tensor.type, 0), x)
               : x;
}

/* x [batch, heads, length, depth] times w [batch, key heads, depth, size]. The heads that share
 * one of w's are stacked into one taller matrix, so that w is never repeated. */
static tc_value *emit_grouped_product(tc_builder *b, tc_value *x, tc_value *w) {
    if (b->status != TERCEL_OK) return x;
    const int64_t *dims = x->tensor.shape.dims, groups = w->tensor.shape.dims[1];
    x = tc_emit_reshape(b, x, TC_SHAPE(dims[0], groups, dims[1] / groups * dims[2], dims[3]));
    return tc_emit_reshape(b, TC_OP(b, TC_ONNX_MatMul, x, w),
                           TC_SHAPE(dims[0], dims[1], dims[2], w->tensor.shape.dims[3]));
}

/* Concat would let an empty operand have any shape. */
static tc_status prepend_past(tc_builder *b, tc_value *past, const char *what, tc_value **operand) {
    TC_TRY(b->status);
    TC_TRY(tc_expect_rank(&past->tensor, what, 4, 4));
    tc_shape expected = (*operand)->tensor.shape;
    expected.dims[2] = past->tensor.shape.dims[2];
    TC_TRY(tc_expect_shape(&past->tensor, what, expected));
    *operand = TC_EMIT(b, TC_ONNX_Concat, &(tc_axis_params){2}, past, *operand);
    return b->status;
}

/* Leaves Q, K and V unpacked, the last two behind their past. */
static tc_status gather_operands(tc_builder *b, const tc_site *site, tc_value **operands,
                                 tc_heads *heads) {
    static const char *const names[] = {"Q", "K", "V"};
    const tc_attention_params *attention = site->params;
    for (size_t i = IN_Q; i <= IN_V; i++) {
        const int64_t count = i == IN_Q ? attention->query_heads : attention->key_heads;
        TC_TRY(tc_measure_heads(&site->inputs[i]->tensor, names[i], count, &heads[i]));
        operands[i] = tc_emit_unpacked_heads(b, site->inputs[i], &heads[i]);
    }
    TC_TRY(tc_match_heads(&heads[IN_Q], &heads[IN_K], &heads[IN_V]));
    tc_value *past_k = tc_site_input(site, IN_PAST_K), *past_v = tc_site_input(site, IN_PAST_V);
    TC_REQUIRE(!past_k == !past_v, "past_key and past_value must be given together");
    if (!past_k) return b->status;
    TC_TRY(prepend_past(b, past_k, "past_key", &operands[IN_K]));
    return prepend_past(b, past_v, "past_value", &operands[IN_V]);
}

static tc_status expand_attention(tc_builder *b, const tc_site *site) {
    const tc_attention_params *attention = site->params;
    const tc_tensor *query = &site->inputs[IN_Q]->tensor;
    tc_value *in[3], *scores[STAGES], *bias;
    tc_heads heads[3];
    TC_TRY(gather_operands(b, site, in, heads));
    const bool is_double =
        query->type == TERCEL_FLOAT64 || attention->softmax_type == TERCEL_FLOAT64;
    const tercel_type working = is_double ? TERCEL_FLOAT64 : TERCEL_FLOAT32;

    tc_value *q = tc_emit_with_number(b, TC_ONNX_Mul, tc_emit_cast(b, in[IN_Q], working),
                                      tc_attention_scale(attention, heads[IN_Q].size));
    tc_value *k =
        tc_emit_transpose(b, tc_emit_cast(b, in[IN_K], working), (const int[]){0, 1, 3, 2});
    scores[AFTER_SOFTCAP] = scores[AFTER_PRODUCT] = emit_grouped_product(b, q, k);
    if (attention->softcap > 0) {
        tc_value *squashed =
            TC_OP(b, TC_ONNX_Tanh,
                  tc_emit_with_number(b, TC_ONNX_Div, scores[AFTER_PRODUCT], attention->softcap));
        scores[AFTER_SOFTCAP] = tc_emit_with_number(b, TC_ONNX_Mul, squashed, attention->softcap);
    }
    const int64_t past_length = in[IN_K]->tensor.shape.dims[2] - heads[IN_K].length;
    TC_TRY(find_bias(b, site, &scores[AFTER_SOFTCAP]->tensor, past_length, &bias));
    scores[AFTER_MASK] = emit_joined(b, TC_ONNX_Add, scores[AFTER_SOFTCAP], bias);
    scores[AFTER_SOFTMAX] = TC_OP(b, TC_ONNX_Softmax, scores[AFTER_MASK]);
    tc_value *masked_rows = emit_masked_rows(b, site, bias);
    tc_value *y = emit_cleared(
        b, masked_rows,
        emit_grouped_product(b, scores[AFTER_SOFTMAX], tc_emit_cast(b, in[IN_V], working)));

    site->outputs[OUT_Y] =
        tc_emit_cast(b, query->shape.rank == 3 ? tc_emit_packed_heads(b, y) : y, query->type);
    tc_site_set_output(site, OUT_PRESENT_K, in[IN_K]);
    tc_site_set_output(site, OUT_PRESENT_V, in[IN_V]);
    if (site->output_count <= OUT_SCORES) return TERCEL_OK;
    tc_value *shown = scores[attention->shown_stage];
    if (attention->shown_stage == AFTER_SOFTMAX) shown = emit_cleared(b, masked_rows, shown);
    site->outputs[OUT_SCORES] = tc_emit_cast(b, shown, query->type);
    return TERCEL_OK;
}

TC_OPERATOR(ONNX, Attention, .since = 23, .inputs = {3, INPUTS}, .outputs = {1, OUTPUTS},
            .params_size = sizeof(tc_attention_params), .parse = parse_attention,
            .expand = expand_attention);
