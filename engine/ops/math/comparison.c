/* Comparisons and tests, and the operators that choose by them: Where and Clip. */
#include "engine/ops/math/broadcast.h"
#include "engine/ops/math/formula.h"
#include "engine/ops/math/params.h"
#include "engine/ops/math/walk.h"

#include <math.h>
#include <string.h>

/* Bits, so that an operator is the set of outcomes for which it holds. NaN gives none. */
enum { LESS = 1, EQUAL = 2, GREATER = 4 };
#define ORDER(x, y) (((x) < (y)) * LESS | ((x) == (y)) * EQUAL | ((x) > (y)) * GREATER)

static unsigned compare(const tc_tensor *x, int64_t i, const tc_tensor *y, int64_t j) {
    if (x->type == TERCEL_STRING) {
        const tercel_string s = ((const tercel_string *)x->data)[i];
        const tercel_string t = ((const tercel_string *)y->data)[j];
        return s.size == t.size && (s.size == 0 || memcmp(s.data, t.data, s.size) == 0) ? EQUAL : 0;
    }
    if (x->type != y->type || (x->type != TERCEL_INT64 && x->type != TERCEL_UINT64)) {
        const double left = tc_real_at(x, i), right = tc_real_at(y, j);
        return ORDER(left, right);
    }
    const int64_t left = tc_integer_at(x, i), right = tc_integer_at(y, j);
    return x->type == TERCEL_INT64 ? ORDER(left, right) : ORDER((uint64_t)left, (uint64_t)right);
}

static tc_status infer_comparison(const tc_call *call) {
    const bool is_equal = *(const unsigned *)call->op->variant == EQUAL;
    TC_TRY(tc_expect_operands(call, is_equal ? TC_SCALARS | TC_STRINGS : TC_SCALARS));
    return tc_infer_broadcast(call, TERCEL_BOOL);
}

static tc_status run_comparison(const tc_call *call) {
    const unsigned outcomes = *(const unsigned *)call->op->variant;
    const tc_tensor *x = call->inputs[0], *y = call->inputs[1];
    uint8_t *holds = call->outputs[0]->data;
    for (tc_walk w = TC_WALK(&call->outputs[0]->shape, x, y); !w.done; tc_walk_next(&w))
        holds[w.position] = (compare(x, w.at[0], y, w.at[1]) & outcomes) != 0;
    return TERCEL_OK;
}

static tc_status parse_is_inf(tc_parse *p, void *params) {
    *(tc_is_inf_params *)params = (tc_is_inf_params){tc_attribute_flag(p, "detect_negative", true),
                                                     tc_attribute_flag(p, "detect_positive", true)};
    return TERCEL_OK;
}

static tc_status infer_float_test(const tc_call *call) {
    TC_TRY(tc_expect_type(call->inputs[0], "X", TC_REALS));
    return tc_infer_broadcast(call, TERCEL_BOOL);
}

static tc_status run_is_inf(const tc_call *call) {
    const tc_is_inf_params *detect = call->params;
    uint8_t *holds = call->outputs[0]->data;
    for (int64_t i = 0, count = tc_count(call->inputs[0]); i < count; i++) {
        const double x = tc_real_at(call->inputs[0], i);
        holds[i] = isinf(x) && (x < 0 ? detect->negative : detect->positive);
    }
    return TERCEL_OK;
}

static tc_status run_is_nan(const tc_call *call) {
    uint8_t *holds = call->outputs[0]->data;
    for (int64_t i = 0, count = tc_count(call->inputs[0]); i < count; i++)
        holds[i] = isnan(tc_real_at(call->inputs[0], i)) != 0;
    return TERCEL_OK;
}

static tc_status infer_where(const tc_call *call) {
    TC_TRY(tc_expect_type(call->inputs[0], "the condition", TC_BOOLS));
    TC_TRY(tc_expect_type(call->inputs[1], "X", TC_ELEMENTS));
    TC_TRY(tc_expect_same_type(call->inputs[2], "Y", call->inputs[1]->type));
    return tc_infer_broadcast(call, call->inputs[1]->type);
}

/* Inlined, so that a constant size makes each copy one move. */
static inline void choose_row(const tc_call *call, const tc_walk *w, size_t size) {
    const uint8_t *condition = (const uint8_t *)call->inputs[0]->data + w->at[0];
    const char *x = (const char *)call->inputs[1]->data + w->at[1] * size,
               *y = (const char *)call->inputs[2]->data + w->at[2] * size;
    char *target = (char *)call->outputs[0]->data + w->position * size;
    const int64_t length = w->row_length, steps[] = {w->step[0], w->step[1], w->step[2]};
    for (int64_t i = 0; i < length; i++)
        memcpy(target + i * size,
               condition[i * steps[0]] ? x + i * steps[1] * size : y + i * steps[2] * size, size);
}

static tc_status run_where(const tc_call *call) {
    const tc_tensor *const *in = call->inputs, *y = call->outputs[0];
    const size_t size = tc_type_size(y->type);
    for (tc_walk w = TC_WALK(&y->shape, in[0], in[1], in[2]); !w.done; tc_walk_skip_row(&w)) {
        if (size == sizeof(float))
            choose_row(call, &w, sizeof(float));
        else
            choose_row(call, &w, size);
    }
    return TERCEL_OK;
}

static tc_status parse_clip(tc_parse *p, void *params TC_UNUSED) {
    if (p->opset >= 11) return TERCEL_OK;
    tc_attribute_to_input(p, "min", 1);
    tc_attribute_to_input(p, "max", 2);
    return TERCEL_OK;
}

/* Bounds that were attributes are float32 whatever the input is, so their type is left free. */
static tc_status infer_clip(const tc_call *call) {
    TC_TRY(tc_expect_type(call->inputs[0], "the input", TC_NUMBERS));
    TC_TRY(tc_expect_scalar(tc_input(call, 1), "min"));
    TC_TRY(tc_expect_scalar(tc_input(call, 2), "max"));
    return tc_infer_like_input(call);
}

static tc_status run_clip(const tc_call *call) {
    const tc_tensor *x = call->inputs[0], *y = call->outputs[0];
    const int64_t count = tc_count(x), size = (int64_t)tc_type_size(x->type);
    memmove(y->data, x->data, tc_bytes(x));
    for (size_t side = 1; side <= 2; side++) {
        const tc_tensor *bound = tc_input(call, side);
        for (int64_t i = 0; bound && i < count; i++)
            if (compare(y, i, bound, 0) == (side == 1 ? LESS : GREATER))
                tc_convert(bound->type, bound->data, y->type, (char *)y->data + i * size, 1);
    }
    return TERCEL_OK;
}

/* A bound of NaN limits nothing. */
static tc_value *emit_bound(tc_builder *b, tc_opcode code, tc_value *x, tc_value *bound) {
    if (!bound) return x;
    bound = tc_emit_reshape(b, tc_emit_cast(b, bound, TERCEL_FLOAT32), (tc_shape){0});
    tc_value *none = tc_emit_scalar(b, TERCEL_FLOAT32, code == TC_MAXIMUM ? -INFINITY : INFINITY);
    bound = TC_OP(b, TC_ONNX_Where, TC_OP(b, TC_ONNX_IsNaN, bound), none, bound);
    return tc_emit_binary(b, code, x, bound);
}

static tc_status expand_clip(tc_builder *b, const tc_site *site) {
    tc_value *x = site->inputs[0], *low = tc_site_input(site, 1), *high = tc_site_input(site, 2);
    if (!tc_is_tunable(x)) return TERCEL_OK;
    if ((low && !low->constant) || (high && !high->constant))
        site->outputs[0] = emit_bound(b, TC_MINIMUM, emit_bound(b, TC_MAXIMUM, x, low), high);
    else
        site->outputs[0] = tc_emit_clamp(b, x, low ? (float)tc_real_at(&low->tensor, 0) : -INFINITY,
                                         high ? (float)tc_real_at(&high->tensor, 0) : INFINITY);
    return TERCEL_OK;
}

#define COMPARISON(name, opset, outcomes)                                                          \
    TC_OPERATOR(ONNX, name, .since = (opset), .inputs = {2, 2}, .outputs = {1, 1},                 \
                .params_size = sizeof(tc_legacy_broadcast),                                        \
                .variant = &(const unsigned){outcomes}, .parse = tc_parse_legacy_axis,             \
                .infer = infer_comparison, .run = run_comparison)
#define POINTWISE(name, opset, least, most, ...)                                                   \
    TC_OPERATOR(ONNX, name, .since = (opset), .inputs = {least, most}, .outputs = {1, 1},          \
                __VA_ARGS__)

COMPARISON(Equal, 1, EQUAL);
COMPARISON(Less, 1, LESS);
COMPARISON(Greater, 1, GREATER);
COMPARISON(LessOrEqual, 12, LESS | EQUAL);
COMPARISON(GreaterOrEqual, 12, GREATER | EQUAL);
POINTWISE(IsInf, 10, 1, 1, .params_size = sizeof(tc_is_inf_params), .parse = parse_is_inf,
          .infer = infer_float_test, .run = run_is_inf);
POINTWISE(IsNaN, 9, 1, 1, .infer = infer_float_test, .run = run_is_nan);
POINTWISE(Where, 9, 3, 3, .infer = infer_where, .run = run_where);
POINTWISE(Clip, 1, 1, 3, .parse = parse_clip, .infer = infer_clip, .run = run_clip,
          .expand = expand_clip);
