/* The kinds of attention that ONNX Runtime's optimizer writes, as ONNX's Attention, and its
 * RotaryEmbedding as ONNX's. */
#include "engine/ops/attention/attention.h"

#include "engine/graph/catalog.h"
#include "engine/graph/onnx_shorthand.h"
#include "engine/ops/math/formula.h"

enum { Q, K, V, PARTS };

typedef struct fused_params {
    tc_attention_params attention;
    float filter;   /* what a mask adds to a score */
    tc_ints widths; /* of Q, K and V, if they differ */
} fused_params;

typedef struct operands {
    tc_value *of[PARTS], *key_mask, *score_bias, *past[PARTS];
} operands;

static tc_status parse_heads(tc_parse *p, void *params) {
    tc_require_attribute(p, "num_heads");
    const int64_t heads = tc_attribute_int(p, "num_heads", 0);
    const float scale = tc_attribute_float(p, "scale", 0);
    const bool causal = tc_attribute_flag(p, "unidirectional", false);
    *(fused_params *)params =
        (fused_params){.attention = {.query_heads = heads,
                                     .key_heads = heads,
                                     .scale = scale == 0 ? NAN : scale,
                                     .left_window = TC_UNBOUNDED,
                                     .right_window = causal ? 0 : TC_UNBOUNDED},
                       .filter = tc_attribute_float(p, "mask_filter_value", -1e4F)};
    return TERCEL_OK;
}

static tc_status parse_projecting(tc_parse *p, void *params) {
    TC_TRY(parse_heads(p, params));
    const tc_ints widths = ((fused_params *)params)->widths =
        tc_attribute_ints(p, "qkv_hidden_sizes");
    TC_REQUIRE(widths.count == 0 || widths.count == PARTS, "qkv_hidden_sizes needs 3 values");
    TC_IGNORE_ATTRIBUTES(p, "rotary_embedding_dim");
    if (tc_attribute_flag(p, "do_rotary", false) ||
        tc_attribute_flag(p, "past_present_share_buffer", false))
        return TC_UNSUPPORTED("do_rotary and past_present_share_buffer must be 0");
    return TERCEL_OK;
}

/* A mask has each sequence's end, and perhaps then each one's start; or it has a flag for each key,
 * [B,T], or for each query and key, [B,S,T]. Gives [B,1,1 or S,T]. */
static tc_status find_allowed(tc_builder *b, tc_value *mask, int64_t batch, int64_t keys,
                              tc_value **allowed) {
    const tc_shape *shape = &mask->tensor.shape;
    TC_TRY(tc_expect_type(&mask->tensor, "the mask", TC_INTEGERS));
    TC_TRY(tc_expect_rank(&mask->tensor, "the mask", 1, 3));
    if (shape->rank > 1) {
        const int64_t queries = shape->rank == 3 ? shape->dims[1] : 1;
        mask = tc_emit_reshape(b, mask, TC_SHAPE(shape->dims[0], 1, queries, tc_shape_last(shape)));
        *allowed = tc_emit_with_number(b, TC_ONNX_Greater, mask, 0);
        return TERCEL_OK;
    }
    TC_REQUIRE(shape->dims[0] == batch || shape->dims[0] == 2 * batch,
               "the mask must have one or two bounds for each sequence, but is %s",
               TC_TENSOR_TEXT(&mask->tensor));
    tc_value *bounds =
        tc_emit_reshape(b, tc_emit_cast(b, mask, TERCEL_INT64), TC_SHAPE(shape->dims[0], 1, 1, 1));
    tc_value *places = TC_OP(b, TC_ONNX_Range, tc_emit_integer(b, 0), tc_emit_integer(b, keys),
                             tc_emit_integer(b, 1));
    *allowed = TC_OP(b, TC_ONNX_Less, places, tc_emit_slice(b, bounds, 0, 0, batch));
    if (shape->dims[0] > batch)
        *allowed = TC_OP(
            b, TC_ONNX_And, *allowed,
            TC_OP(b, TC_ONNX_GreaterOrEqual, places, tc_emit_slice(b, bounds, 0, batch, batch)));
    return TERCEL_OK;
}

static int64_t length_of(const tc_value *x) {
    return x ? x->tensor.shape.dims[x->tensor.shape.rank == 4 ? 2 : 1] : 0;
}

/* The results are those of ONNX's operator: Y, and all the keys and values. */
static tc_status attend(tc_builder *b, const fused_params *fused, operands in, tc_value **results,
                        size_t count) {
    const tc_tensor *q = &in.of[Q]->tensor;
    tc_value *bias = in.score_bias, *allowed;
    TC_TRY(b->status);
    if (in.key_mask) {
        TC_TRY(find_allowed(b, in.key_mask, q->shape.dims[0],
                            length_of(in.of[K]) + length_of(in.past[K]), &allowed));
        tc_value *filter = TC_OP(b, TC_ONNX_Where, allowed, tc_emit_scalar(b, q->type, 0),
                                 tc_emit_scalar(b, q->type, fused->filter));
        bias = bias ? TC_OP(b, TC_ONNX_Add, bias, filter) : filter;
    }
    tc_emit_outputs(b, tc_get_op(b->graph->settings, TC_ONNX_Attention), &fused->attention,
                    TC_VALUES(in.of[Q], in.of[K], in.of[V], bias, in.past[K], in.past[V]), results,
                    count);
    return b->status;
}

/* ---- Attention and QAttention, which project their input first ------------------------------- */

static tc_status split_projection(tc_builder *b, const fused_params *fused, tc_value *all,
                                  tc_value **parts) {
    TC_TRY(b->status);
    TC_TRY(tc_expect_rank(&all->tensor, "the input", 3, 3));
    tc_value *widths = fused->widths.count ? tc_emit_integers(b, fused->widths.items, PARTS) : NULL;
    tc_emit_onnx_outputs(b, TC_ONNX_Split, TC_ATTRIBUTES(TC_INT("axis", 2)), TC_VALUES(all, widths),
                         parts, PARTS);
    return b->status;
}

/* The past and the present have the keys and the values along their first axis. */
static tc_status project_and_attend(tc_builder *b, const tc_site *site, tc_value *product,
                                    operands in, tc_value *past) {
    tc_value *bias = tc_site_input(site, 2), *results[PARTS];
    TC_TRY(split_projection(b, site->params, bias ? TC_OP(b, TC_ONNX_Add, product, bias) : product,
                            in.of));
    for (int part = K; past && part <= V; part++)
        in.past[part] = tc_emit_onnx_item(b, past, 0, part - K);
    TC_TRY(attend(b, site->params, in, results, site->output_count > 1 ? PARTS : 1));
    site->outputs[0] = results[0];
    if (site->output_count > 1)
        site->outputs[1] =
            TC_EMIT_ONNX_CONCAT(b, 0, tc_emit_onnx_unsqueeze(b, results[K], TC_SHAPE(0)),
                                tc_emit_onnx_unsqueeze(b, results[V], TC_SHAPE(0)));
    return TERCEL_OK;
}

static tc_status expand_float(tc_builder *b, const tc_site *site) {
    enum { X, W, BIAS, MASK, PAST, SCORE_BIAS };
    const operands in = {.key_mask = tc_site_input(site, MASK),
                         .score_bias = tc_site_input(site, SCORE_BIAS)};
    return project_and_attend(b, site, TC_OP(b, TC_ONNX_MatMul, site->inputs[X], site->inputs[W]),
                              in, tc_site_input(site, PAST));
}

static tc_status expand_quantized(tc_builder *b, const tc_site *site) {
    enum { X, W, BIAS, X_SCALE, W_SCALE, MASK, X_ZERO, W_ZERO, PAST };
    tc_value *const *given = site->inputs;
    tc_value *product =
        TC_OP(b, TC_MS_MatMulIntegerToFloat, given[X], given[W], given[X_SCALE], given[W_SCALE],
              tc_site_input(site, X_ZERO), tc_site_input(site, W_ZERO));
    return project_and_attend(b, site, product, (operands){.key_mask = tc_site_input(site, MASK)},
                              tc_site_input(site, PAST));
}

/* ---- MultiHeadAttention ---------------------------------------------------------------------- */

/* [B,S,heads,count,size] holds the parts from `first` on. */
static void unpack(tc_builder *b, tc_value *packed, int first, tc_value **parts) {
    for (int part = first; part < PARTS; part++)
        parts[part] = tc_emit_onnx_reshape(b, tc_emit_onnx_item(b, packed, 3, part - first),
                                           TC_SHAPE(0, 0, -1));
}

/* Keys and values that come by head, [B,heads,T,size], have theirs already. */
static void add_biases(tc_builder *b, tc_value *bias, tc_value **parts) {
    int64_t start = 0;
    for (int part = Q; part < PARTS && parts[part]->tensor.shape.rank == 3; part++) {
        const int64_t end = start + tc_shape_last(&parts[part]->tensor.shape);
        parts[part] =
            TC_OP(b, TC_ONNX_Add, parts[part], tc_emit_onnx_slice(b, bias, 0, start, end));
        start = end;
    }
}

static tc_status expand_multi_head(tc_builder *b, const tc_site *site) {
    enum { BIAS = PARTS, MASK, SCORE_BIAS, PAST_K, PAST_V, PACKED_RANK = 5 };
    operands in = {.of = {site->inputs[Q], tc_site_input(site, K), tc_site_input(site, V)},
                   .key_mask = tc_site_input(site, MASK),
                   .score_bias = tc_site_input(site, SCORE_BIAS),
                   .past = {[K] = tc_site_input(site, PAST_K), [V] = tc_site_input(site, PAST_V)}};
    for (int first = Q; first <= K; first++)
        if (in.of[first] && in.of[first]->tensor.shape.rank == PACKED_RANK)
            unpack(b, in.of[first], first, in.of);
    TC_REQUIRE(in.of[Q] && in.of[K] && in.of[V],
               "it needs a key and a value, unless they are packed");
    if (tc_site_input(site, BIAS)) add_biases(b, site->inputs[BIAS], in.of);
    return attend(b, site->params, in, site->outputs, site->output_count);
}

/* ---- RotaryEmbedding ------------------------------------------------------------------------- */

typedef struct rotary_params {
    int64_t heads, turned;
    bool interleaved;
} rotary_params;

static tc_status parse_rotary(tc_parse *p, void *params) {
    *(rotary_params *)params =
        (rotary_params){.heads = tc_attribute_int(p, "num_heads", 0),
                        .turned = tc_attribute_int(p, "rotary_embedding_dim", 0),
                        .interleaved = tc_attribute_flag(p, "interleaved", false)};
    if (tc_attribute_flag(p, "is_packed_batching", false) || tc_attribute_float(p, "scale", 1) != 1)
        return TC_UNSUPPORTED("is_packed_batching must be 0, and scale 1");
    return TERCEL_OK;
}

/* One position is that of the first token. Without `num_heads`, the tables give a head's size. */
static tc_status expand_rotary(tc_builder *b, const tc_site *site) {
    enum { X, POSITIONS, COSINES, SINES };
    const rotary_params *rotary = site->params;
    tc_value *x = site->inputs[X], *positions = site->inputs[POSITIONS];
    TC_TRY(tc_expect_rank(&x->tensor, "input", 3, 4));
    TC_TRY(tc_expect_rank(&site->inputs[COSINES]->tensor, "cos_cache", 2, 2));
    if (positions->tensor.shape.rank < 2) {
        tc_value *steps = tc_emit_onnx_positions(b, x, x->tensor.shape.rank - 2);
        positions = TC_OP(b, TC_ONNX_Add, positions, tc_emit_onnx_unsqueeze(b, steps, TC_SHAPE(0)));
    }
    const int64_t size = TC_MAX(2 * site->inputs[COSINES]->tensor.shape.dims[1], 1);
    const int64_t heads = rotary->heads ? rotary->heads : tc_shape_last(&x->tensor.shape) / size;
    site->outputs[0] = TC_OP_WITH(b, TC_ONNX_RotaryEmbedding,
                                  TC_ATTRIBUTES(TC_INT("num_heads", heads),
                                                TC_INT("rotary_embedding_dim", rotary->turned),
                                                TC_INT("interleaved", rotary->interleaved)),
                                  x, site->inputs[COSINES], site->inputs[SINES], positions);
    return TERCEL_OK;
}

#define ATTENTION(type, least, most, results, parser, expansion)                                   \
    TC_OPERATOR(MS, type, .since = 1, .inputs = {least, most}, .outputs = {1, results},            \
                .params_size = sizeof(fused_params), .parse = (parser), .expand = (expansion))

ATTENTION(Attention, 2, 6, 2, parse_projecting, expand_float);
ATTENTION(QAttention, 5, 9, 2, parse_projecting, expand_quantized);
ATTENTION(MultiHeadAttention, 1, 8, 3, parse_heads, expand_multi_head);
TC_OPERATOR(MS, RotaryEmbedding, .since = 1, .inputs = {4, 4}, .outputs = {1, 1},
            .params_size = sizeof(rotary_params), .parse = parse_rotary, .expand = expand_rotary);
