/* One vector loop for each opcode. */
#include "engine/cpu/kernels/opcodes.h"

#include "engine/cpu/kernels/vector_math.h"

TC_INLINE tc_vec hard_sigmoid(tc_vec a, float alpha, float beta) {
    return tc_clamp(tc_fma(a, tc_splat(alpha), tc_splat(beta)), 0, 1);
}

TC_INLINE tc_vec sigmoid(tc_vec a) {
    const tc_vec y = tc_logistic(tc_splat(1), a);
    const tc_ivec in_tail = a < TC_LOGISTIC_TAIL;
    return tc_lane_bits(in_tail) ? tc_select(in_tail, tc_exp_of_negative(a), y) : y;
}

/* Between -1 and 0 it is -0. */
TC_INLINE tc_vec ceiling(tc_vec a) {
    return tc_with_sign_of(tc_abs(tc_select(tc_round(a) < a, tc_round(a) + 1, tc_round(a))), a);
}

TC_INLINE tc_vec unary(tc_opcode code, tc_vec a, float alpha, float beta) {
    switch (code) {
    case TC_CLAMP: return tc_clamp(a, alpha, beta);
    case TC_LEAKY_RELU: return tc_select(a < 0, a * alpha, a);
    case TC_SILU: return tc_logistic(a, a);
    case TC_HARD_SIGMOID: return hard_sigmoid(a, alpha, beta);
    case TC_HARD_SWISH: return a * hard_sigmoid(a, alpha, beta);
    case TC_GELU: return tc_gelu(a);
    case TC_GELU_TANH: /* (1 + tanh u) / 2 is the sigmoid of 2u */
        return tc_logistic(a, a * TC_POLYNOMIAL(a * a, 1.5957691216F * 0.044715F, 1.5957691216F));
    case TC_TANH: return tc_tanh(a);
    case TC_ERF: return tc_erf(a);
    case TC_EXP: return tc_exp(a);
    case TC_EXPM1: return tc_expm1(a);
    case TC_SQRT: return tc_sqrt(a);
    case TC_HALF_POWER: return tc_sqrt(tc_select(a == -INFINITY, -a, a + 0.0F));
    case TC_RECIPROCAL: return 1 / a;
    case TC_NEGATE: return -a;
    case TC_ABS: return tc_abs(a);
    case TC_FLOOR: return tc_select(tc_round(a) > a, tc_round(a) - 1, tc_round(a));
    case TC_CEIL: return ceiling(a);
    case TC_ROUND: return tc_round(a);
    case TC_REPLACE_NAN: return tc_select(tc_is_nan(a), tc_splat(alpha), a);
    case TC_AS_INTEGER: return tc_select(tc_is_nan(a), tc_splat(alpha), tc_round(a) + 0.0F);
    default: return a;
    }
}

/* Several vectors at once, so that the long chains of the transcendental ones overlap. */
enum { TOGETHER = 4 };

TC_INLINE void unary_loop(tc_opcode code, tc_activation f, const float *a, float *y,
                          int64_t count) {
    int64_t i = 0;
    for (; i + TOGETHER * TC_LANES <= count; i += TOGETHER * TC_LANES) {
        tc_vec v[TOGETHER];
        TC_FOR (j, TOGETHER) v[j] = unary(code, tc_load(a + i + j * TC_LANES), f.alpha, f.beta);
        TC_FOR (j, TOGETHER) tc_store(y + i + j * TC_LANES, v[j]);
    }
    for (; i < count; i += TC_LANES)
        tc_store_some(y + i, unary(code, tc_load_some(a + i, count - i), f.alpha, f.beta),
                      count - i);
}

/* The same, with one look for the sigmoid's tail in several vectors, so their chains overlap. */
static void sigmoid_loop(const float *a, float *y, int64_t count) {
    int64_t i = 0;
    for (; i + TOGETHER * TC_LANES <= count; i += TOGETHER * TC_LANES) {
        tc_vec v[TOGETHER], least = tc_splat(0);
        TC_FOR (j, TOGETHER) {
            v[j] = tc_load(a + i + j * TC_LANES);
            least = tc_min(v[j], least);
        }
        if (tc_lane_bits(least < TC_LOGISTIC_TAIL)) break;
        TC_FOR (j, TOGETHER) v[j] = tc_logistic(tc_splat(1), v[j]);
        TC_FOR (j, TOGETHER) tc_store(y + i + j * TC_LANES, v[j]);
    }
    for (; i < count; i += TC_LANES)
        tc_store_some(y + i, sigmoid(tc_load_some(a + i, count - i)), count - i);
}

/* These are rare in networks, and libm gets their corners right. */
static void scalar_loop(tc_activation f, const float *a, const float *b, float *y, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        y[i] = (float)tc_apply_opcode(f.code, a[i], b[i], f.alpha, f.beta);
}

void tc_apply_unary(tc_activation f, const float *a, float *y, int64_t count) {
#define CASE(code)                                                                                 \
    case code: unary_loop(code, f, a, y, count); break
    switch (f.code) {
        CASE(TC_COPY);
        CASE(TC_CLAMP);
        CASE(TC_LEAKY_RELU);
        CASE(TC_SILU);
        CASE(TC_HARD_SIGMOID);
        CASE(TC_HARD_SWISH);
        CASE(TC_GELU);
        CASE(TC_GELU_TANH);
        CASE(TC_TANH);
        CASE(TC_ERF);
        CASE(TC_EXP);
        CASE(TC_EXPM1);
        CASE(TC_SQRT);
        CASE(TC_HALF_POWER);
        CASE(TC_RECIPROCAL);
        CASE(TC_NEGATE);
        CASE(TC_ABS);
        CASE(TC_FLOOR);
        CASE(TC_CEIL);
        CASE(TC_ROUND);
        CASE(TC_REPLACE_NAN);
        CASE(TC_AS_INTEGER);
    case TC_SIGMOID: sigmoid_loop(a, y, count); break;
    default: scalar_loop(f, a, a, y, count);
    }
#undef CASE
}

TC_INLINE tc_vec binary(tc_opcode code, tc_vec a, tc_vec b) {
    switch (code) {
    case TC_ADD: return a + b;
    case TC_SUBTRACT: return a - b;
    case TC_MULTIPLY: return a * b;
    case TC_DIVIDE: return a / b;
    case TC_MINIMUM: return tc_select(tc_is_nan(a), a, tc_min(a, b));
    case TC_MAXIMUM: return tc_select(tc_is_nan(a), a, tc_max(a, b));
    default: return tc_select(a < 0, a * b, a);
    }
}

TC_INLINE void binary_loop(tc_opcode code, const float *a, const float *b, float *y,
                           int64_t count) {
    int64_t i = 0;
    for (; i + TC_LANES <= count; i += TC_LANES)
        tc_store(y + i, binary(code, tc_load(a + i), tc_load(b + i)));
    if (i < count)
        tc_store_some(y + i,
                      binary(code, tc_load_some(a + i, count - i), tc_load_some(b + i, count - i)),
                      count - i);
}

void tc_apply_binary(tc_opcode code, const float *a, const float *b, float *y, int64_t count) {
#define CASE(code)                                                                                 \
    case code: binary_loop(code, a, b, y, count); break
    switch (code) {
        CASE(TC_ADD);
        CASE(TC_SUBTRACT);
        CASE(TC_MULTIPLY);
        CASE(TC_DIVIDE);
        CASE(TC_MINIMUM);
        CASE(TC_MAXIMUM);
        CASE(TC_PRELU);
    default: scalar_loop((tc_activation){code}, a, b, y, count);
    }
#undef CASE
}

/* Rows within a wider tensor are short, so the commonest activation is set up once for all. */
static void silu_rows(tc_rows y, int64_t rows, int64_t columns) {
    for (; rows > 0; rows--, y.data += y.pitch)
        unary_loop(TC_SILU, (tc_activation){0}, y.data, y.data, columns);
}

static void rescale_rows(tc_rows y, float gain, float offset, int64_t rows, int64_t columns) {
    for (; rows > 0; rows--, y.data += y.pitch) {
        int64_t i = 0;
        for (; i + TC_LANES <= columns; i += TC_LANES)
            tc_store(y.data + i, tc_load(y.data + i) * gain + offset);
        if (i < columns)
            tc_store_some(y.data + i, tc_load_some(y.data + i, columns - i) * gain + offset,
                          columns - i);
    }
}

static void add_rows(tc_rows y, tc_rows residual, int64_t rows, int64_t columns) {
    for (; rows > 0; rows--, y.data += y.pitch, residual.data += residual.pitch)
        binary_loop(TC_ADD, y.data, residual.data, y.data, columns);
}

void tc_finish_rows(const tc_finish *finish, tc_rows y, tc_rows residual, int64_t rows,
                    int64_t columns) {
    const bool adds = finish->adds_first || finish->adds_last,
               activates = finish->activation.code != TC_COPY;
    if (!adds && !activates && !finish->rescales) return;
    if (y.pitch == columns && (!adds || residual.pitch == columns)) {
        columns *= rows;
        rows = 1;
    }
    if (finish->adds_first) add_rows(y, residual, rows, columns);
    if (finish->activation.code == TC_SILU)
        silu_rows(y, rows, columns);
    else
        for (int64_t r = 0; activates && r < rows; r++)
            tc_apply_unary(finish->activation, y.data + r * y.pitch, y.data + r * y.pitch, columns);
    if (finish->rescales) rescale_rows(y, finish->gain, finish->offset, rows, columns);
    if (finish->adds_last) add_rows(y, residual, rows, columns);
}
