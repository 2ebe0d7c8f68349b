/* Arithmetic, logic and bit operations on two or more broadcast operands. Integers wrap around. */
#include "engine/ops/math/broadcast.h"
#include "engine/ops/math/formula.h"
#include "engine/ops/math/params.h"
#include "engine/ops/math/walk.h"

#include <math.h>

/* What has no opcode is numbered after the opcodes, so that one switch serves both. */
enum { MODULO = TC_OPCODE_COUNT, REMAINDER, BIT_AND, BIT_OR, BIT_XOR, SHIFT_LEFT, SHIFT_RIGHT };

typedef struct arithmetic {
    unsigned classes;
    int operation;
    bool averages; /* the result is divided by the number of operands */
} arithmetic;

static int operation_of(const tc_call *call) {
    const int operation = ((const arithmetic *)call->op->variant)->operation;
    if (operation == MODULO && ((const tc_mod_params *)call->params)->fmod) return REMAINDER;
    if (operation == SHIFT_LEFT && ((const tc_bit_shift_params *)call->params)->right)
        return SHIFT_RIGHT;
    return operation;
}

static double apply_real(int operation, double x, double y) {
    if (operation < TC_OPCODE_COUNT) return tc_apply_opcode((tc_opcode)operation, x, y, 0, 0);
    const double rest = fmod(x, y);
    if (operation == REMAINDER) return rest;
    if (rest == 0) return copysign(0, y);
    return (rest < 0) != (y < 0) ? rest + y : rest;
}

static uint64_t divide_integers(int operation, uint64_t x, uint64_t y, bool is_signed) {
    if (!is_signed) return operation == TC_DIVIDE ? x / y : x % y;
    const int64_t dividend = (int64_t)x, divisor = (int64_t)y;
    if (divisor == -1) return operation == TC_DIVIDE ? 0 - x : 0; /* INT64_MIN would trap */
    if (operation == TC_DIVIDE) return (uint64_t)(dividend / divisor);
    const int64_t rest = dividend % divisor;
    const bool flips = operation == MODULO && rest != 0 && (rest < 0) != (divisor < 0);
    return (uint64_t)(flips ? rest + divisor : rest);
}

/* A negative exponent gives the truncated reciprocal. */
static uint64_t integer_power(uint64_t base, int64_t exponent) {
    if (exponent < 0 && base != 1 && base != UINT64_MAX) return 0;
    uint64_t result = 1;
    for (uint64_t bits = (uint64_t)exponent; bits; bits >>= 1, base *= base)
        if (bits & 1) result *= base;
    return result;
}

static uint64_t apply_integer(int operation, uint64_t x, uint64_t y, bool is_signed) {
    const bool less = is_signed ? (int64_t)x < (int64_t)y : x < y;
    switch (operation) {
    case TC_ADD: return x + y;
    case TC_SUBTRACT: return x - y;
    case TC_MULTIPLY: return x * y;
    case TC_MINIMUM: return less ? x : y;
    case TC_MAXIMUM: return less ? y : x;
    case TC_POWER: return integer_power(x, (int64_t)y);
    case TC_PRELU: return is_signed && (int64_t)x < 0 ? x * y : x;
    case BIT_AND: return x & y;
    case BIT_OR: return x | y;
    case BIT_XOR: return x ^ y;
    case SHIFT_LEFT: return y < 64 ? x << y : 0;
    case SHIFT_RIGHT:
        if (is_signed) return (uint64_t)((int64_t)x >> TC_MIN(y, 63));
        return y < 64 ? x >> y : 0;
    default: return divide_integers(operation, x, y, is_signed);
    }
}

/* `result` may be `x`. */
static tc_status combine(int operation, const tc_tensor *x, const tc_tensor *y,
                         const tc_tensor *result) {
    tc_walk w = TC_WALK(&result->shape, x, y);
    if (tc_type_is(x->type, TC_REALS) || tc_type_is(y->type, TC_REALS)) {
        for (; !w.done; tc_walk_next(&w))
            tc_set_real(result, w.position,
                        apply_real(operation, tc_real_at(x, w.at[0]), tc_real_at(y, w.at[1])));
        return TERCEL_OK;
    }
    const bool is_signed = tc_type_is(x->type, TC_SIGNED);
    const bool divides = operation == TC_DIVIDE || operation == MODULO || operation == REMAINDER;
    for (; !w.done; tc_walk_next(&w)) {
        const uint64_t left = (uint64_t)tc_integer_at(x, w.at[0]);
        const uint64_t right = (uint64_t)tc_integer_at(y, w.at[1]);
        TC_REQUIRE(!divides || right != 0, "an integer is divided by zero");
        tc_set_integer(result, w.position,
                       (int64_t)apply_integer(operation, left, right, is_signed));
    }
    return TERCEL_OK;
}

/* Any number of operands. Floats accumulate in double precision. */
static tc_status run_variadic(const tc_call *call) {
    const arithmetic *row = call->op->variant;
    const tc_tensor *y = call->outputs[0], *so_far = call->inputs[0];
    tc_tensor total = *y;
    if (tc_type_is(y->type, TC_REALS)) {
        total.type = TERCEL_FLOAT64;
        TC_TRY_MEMORY(total.data = tc_pool_uninitialized(call->scratch, tc_bytes(&total), 1));
    }
    for (size_t i = 1; i < call->input_count; i++, so_far = &total)
        TC_TRY(combine(row->operation, so_far, call->inputs[i], &total));
    if (row->averages) {
        double count = (double)call->input_count;
        return combine(TC_DIVIDE, so_far, &(tc_tensor){TERCEL_FLOAT64, .data = &count}, y);
    }
    if (so_far->data != y->data)
        tc_convert(so_far->type, so_far->data, y->type, y->data, tc_count(y));
    return TERCEL_OK;
}

static tc_status run_binary(const tc_call *call) {
    return combine(operation_of(call), call->inputs[0], call->inputs[1], call->outputs[0]);
}

static tc_status infer_arithmetic(const tc_call *call) {
    TC_TRY(tc_expect_operands(call, ((const arithmetic *)call->op->variant)->classes));
    return tc_infer_broadcast(call, call->inputs[0]->type);
}

/* Of the types that have no opcodes, a device takes two operands at a time. */
static tc_value *emit_in_pairs(tc_builder *b, const tc_site *site) {
    const bool averages = ((const arithmetic *)site->op->variant)->averages;
    tc_value *y = site->inputs[0];
    const bool is_exact =
        y->tensor.type == TERCEL_FLOAT64 || tc_type_is(y->tensor.type, TC_INTEGERS);
    if (!is_exact || (site->input_count == 2 && !averages)) return NULL;
    for (size_t i = 1; i < site->input_count; i++)
        y = TC_OP(b, averages ? TC_ONNX_Sum : site->op->id, y, site->inputs[i]);
    return averages ? tc_emit_with_number(b, TC_ONNX_Div, y, (double)site->input_count) : y;
}

static tc_status expand_arithmetic(tc_builder *b, const tc_site *site) {
    const arithmetic *row = site->op->variant;
    tc_value *y = site->inputs[0];
    if (!tc_is_tunable(y)) {
        site->outputs[0] = emit_in_pairs(b, site);
        return TERCEL_OK;
    }
    for (size_t i = 1; i < site->input_count; i++)
        y = tc_emit_binary(b, (tc_opcode)row->operation, y, site->inputs[i]);
    if (row->averages)
        y = tc_emit_binary(b, TC_DIVIDE, y,
                           tc_emit_scalar(b, TERCEL_FLOAT32, (double)site->input_count));
    site->outputs[0] = y;
    return TERCEL_OK;
}

static tc_status infer_pow(const tc_call *call) {
    TC_TRY(tc_expect_type(call->inputs[0], "the base", TC_NUMBERS));
    TC_TRY(tc_expect_type(call->inputs[1], "the exponent", TC_NUMBERS));
    return tc_infer_broadcast(call, call->inputs[0]->type);
}

/* NULL unless the exponent has a cheaper form. */
static tc_value *emit_fixed_power(tc_builder *b, tc_value *x, double exponent) {
    if (exponent == 1) return x;
    if (exponent == -1) return tc_emit_unary(b, TC_RECIPROCAL, x);
    if (exponent == 0.5) return tc_emit_unary(b, TC_HALF_POWER, x);
    if (exponent == -0.5)
        return tc_emit_unary(b, TC_RECIPROCAL, tc_emit_unary(b, TC_HALF_POWER, x));
    if (exponent != 2 && exponent != 3) return NULL;
    tc_value *square = tc_emit_binary(b, TC_MULTIPLY, x, x);
    return exponent == 2 ? square : tc_emit_binary(b, TC_MULTIPLY, square, x);
}

static tc_status expand_pow(tc_builder *b, const tc_site *site) {
    tc_value *x = site->inputs[0], *exponent = site->inputs[1], *y = NULL;
    if (!tc_is_tunable(x)) return TERCEL_OK;
    if (exponent->constant && tc_count(&exponent->tensor) == 1)
        y = emit_fixed_power(b, x, tc_real_at(&exponent->tensor, 0));
    if (!y) y = tc_emit_binary(b, TC_POWER, x, tc_emit_cast(b, exponent, TERCEL_FLOAT32));
    tc_shape shape;
    TC_TRY(tc_shape_broadcast(&x->tensor.shape, &exponent->tensor.shape, &shape));
    site->outputs[0] = tc_emit_reshape(b, y, shape);
    return TERCEL_OK;
}

static tc_status parse_mod(tc_parse *p, void *params) {
    ((tc_mod_params *)params)->fmod = tc_attribute_flag(p, "fmod", false);
    return TERCEL_OK;
}

static tc_status parse_bit_shift(tc_parse *p, void *params) {
    tc_require_attribute(p, "direction");
    ((tc_bit_shift_params *)params)->right =
        tc_attribute_choice(p, "direction", TC_CHOICES("LEFT", "RIGHT"));
    return TERCEL_OK;
}

#define TWO_OPERANDS(name, opset, params, parser, shape_rule, expansion, ...)                      \
    TC_OPERATOR(ONNX, name, .since = (opset), .inputs = {2, 2}, .outputs = {1, 1},                 \
                .params_size = sizeof(params), .variant = &(const arithmetic){__VA_ARGS__},        \
                .parse = (parser), .infer = (shape_rule), .run = run_binary,                       \
                .expand = (expansion))
#define BINARY(name, since, ...)                                                                   \
    TWO_OPERANDS(name, since, tc_legacy_broadcast, tc_parse_legacy_axis, infer_arithmetic,         \
                 expand_arithmetic, __VA_ARGS__)
#define BITWISE(name, since, ...)                                                                  \
    TWO_OPERANDS(name, since, tc_legacy_broadcast, tc_parse_legacy_axis, infer_arithmetic, NULL,   \
                 __VA_ARGS__)
#define VARIADIC(name, ...)                                                                        \
    TC_OPERATOR(ONNX, name, .since = 1, .inputs = {1, TC_MANY}, .outputs = {1, 1},                 \
                .variant = &(const arithmetic){__VA_ARGS__}, .infer = infer_arithmetic,            \
                .run = run_variadic, .expand = expand_arithmetic)

BINARY(Add, 1, TC_NUMBERS, TC_ADD);
BINARY(Sub, 1, TC_NUMBERS, TC_SUBTRACT);
BINARY(Mul, 1, TC_NUMBERS, TC_MULTIPLY);
BINARY(Div, 1, TC_NUMBERS, TC_DIVIDE);
BITWISE(And, 1, TC_BOOLS, BIT_AND);
BITWISE(Or, 1, TC_BOOLS, BIT_OR);
BITWISE(Xor, 1, TC_BOOLS, BIT_XOR);
BITWISE(BitwiseAnd, 18, TC_INTEGERS, BIT_AND);
BITWISE(BitwiseOr, 18, TC_INTEGERS, BIT_OR);
BITWISE(BitwiseXor, 18, TC_INTEGERS, BIT_XOR);
TWO_OPERANDS(Pow, 1, tc_legacy_broadcast, tc_parse_legacy_axis, infer_pow, expand_pow, TC_NUMBERS,
             TC_POWER);
TWO_OPERANDS(PRelu, 1, tc_legacy_broadcast, tc_parse_legacy_channels, infer_arithmetic,
             expand_arithmetic, TC_NUMBERS, TC_PRELU);
TWO_OPERANDS(Mod, 10, tc_mod_params, parse_mod, infer_arithmetic, NULL, TC_NUMBERS, MODULO);
TWO_OPERANDS(BitShift, 11, tc_bit_shift_params, parse_bit_shift, infer_arithmetic, NULL,
             TC_INTEGERS, SHIFT_LEFT);
VARIADIC(Sum, TC_NUMBERS, TC_ADD);
VARIADIC(Mean, TC_FLOATS, TC_ADD, true);
VARIADIC(Max, TC_NUMBERS, TC_MAXIMUM);
VARIADIC(Min, TC_NUMBERS, TC_MINIMUM);
