/* What each tc_scalar_code computes. Every kernel that interprets them uses this, so that fusing a
 * node does not change its results. */
#pragma once

#include "cuda/kernels/scalar.cuh"

template <typename V> __device__ V tc_with_sign_of_divisor(V rest, V divisor) {
    return rest != 0 && (rest < 0) != (divisor < 0) ? rest + divisor : rest;
}

/* Out of line, as these are long and rare. */
static __device__ __attribute__((noinline, unused)) double
tc_apply_transcendental(tc_scalar_code code, double a, double b) {
    switch (code) {
    case TC_SCALAR_EXP: return exp(a);
    case TC_SCALAR_LOG: return log(a);
    case TC_SCALAR_LOG1P: return log1p(a);
    case TC_SCALAR_SIN: return sin(a);
    case TC_SCALAR_COS: return cos(a);
    case TC_SCALAR_TAN: return tan(a);
    case TC_SCALAR_ASIN: return asin(a);
    case TC_SCALAR_ACOS: return acos(a);
    case TC_SCALAR_ATAN: return atan(a);
    case TC_SCALAR_SINH: return sinh(a);
    case TC_SCALAR_COSH: return cosh(a);
    case TC_SCALAR_TANH: return tanh(a);
    case TC_SCALAR_ASINH: return asinh(a);
    case TC_SCALAR_ACOSH: return acosh(a);
    case TC_SCALAR_ATANH: return atanh(a);
    default: return pow(a, b);
    }
}

/* The operations that differ between floats and integers. */
__device__ inline double tc_apply_typed(tc_scalar_code code, double a, double b, tc_fault_word *) {
    switch (code) {
    case TC_SCALAR_IS_INFINITE: return fabs(a) == INFINITY;
    case TC_SCALAR_IS_POSITIVE_INFINITY: return a == INFINITY;
    case TC_SCALAR_IS_NEGATIVE_INFINITY: return a == -INFINITY;
    case TC_SCALAR_DIVIDE: return a / b;
    case TC_SCALAR_RECIPROCAL: return 1 / a;
    case TC_SCALAR_SQRT: return sqrt(a);
    case TC_SCALAR_FLOOR: return floor(a);
    case TC_SCALAR_CEIL: return ceil(a);
    case TC_SCALAR_NEAREST: return rint(a);
    case TC_SCALAR_MODULO:
    case TC_SCALAR_REMAINDER: break;
    default: return tc_apply_transcendental(code, a, b);
    }
    const double rest = fmod(a, b);
    return code == TC_SCALAR_MODULO ? copysign(tc_with_sign_of_divisor(rest, b), b) : rest;
}

/* A negative exponent gives the truncated reciprocal. */
__device__ inline int64_t tc_integer_power(int64_t base, int64_t exponent) {
    if (exponent < 0 && base != 1 && base != -1) return 0;
    int64_t result = 1;
    for (uint64_t bits = (uint64_t)exponent; bits; bits >>= 1, base = tc_times(base, base))
        if (bits & 1) result = tc_times(result, base);
    return result;
}

__device__ inline int64_t tc_apply_typed(tc_scalar_code code, int64_t a, int64_t b,
                                         tc_fault_word *fault) {
    switch (code) {
    case TC_SCALAR_POWER: return tc_integer_power(a, b);
    case TC_SCALAR_BIT_NOT: return ~a;
    case TC_SCALAR_BIT_AND: return a & b;
    case TC_SCALAR_BIT_OR: return a | b;
    case TC_SCALAR_BIT_XOR: return a ^ b;
    case TC_SCALAR_SHIFT_LEFT: return (uint64_t)b < 64 ? (int64_t)((uint64_t)a << b) : 0;
    case TC_SCALAR_SHIFT_RIGHT: return a >> ((uint64_t)b < 64 ? b : 63);
    default: break;
    }
    if (b == 0) {
        tc_report_fault(fault, TC_FAULT_ZERO_DIVISOR, a);
        return 0;
    }
    const int64_t quotient = b == -1 ? tc_times(a, b) : a / b;
    if (code == TC_SCALAR_DIVIDE) return quotient;
    const int64_t rest = b == -1 ? 0 : a - quotient * b;
    return code == TC_SCALAR_MODULO ? tc_with_sign_of_divisor(rest, b) : rest;
}

/* V is double or int64_t. */
template <typename V>
__device__ V tc_apply_scalar(tc_scalar_code code, V a, V b, V c, tc_fault_word *fault) {
    switch (code) {
    case TC_SCALAR_CAST: return a;
    case TC_SCALAR_NEGATE: return tc_times(a, V(-1));
    case TC_SCALAR_ABS: return a < 0 ? tc_times(a, V(-1)) : a + 0;
    case TC_SCALAR_SIGN: return a < 0 ? -1 : a > 0 ? 1 : a;
    case TC_SCALAR_NOT: return a == 0;
    case TC_SCALAR_IS_NAN: return tc_is_nan(a);
    case TC_SCALAR_EQUAL: return a == b;
    case TC_SCALAR_LESS: return a < b;
    case TC_SCALAR_LESS_OR_EQUAL: return a <= b;
    case TC_SCALAR_GREATER: return a > b;
    case TC_SCALAR_GREATER_OR_EQUAL: return a >= b;
    case TC_SCALAR_MINIMUM: return tc_extreme(false, a, b);
    case TC_SCALAR_MAXIMUM: return tc_extreme(true, a, b);
    case TC_SCALAR_CLIP: return (a < b ? b : a) > c ? c : a < b ? b : a;
    case TC_SCALAR_WHERE: return a != 0 ? b : c;
    case TC_SCALAR_ADD: return tc_plus(a, b);
    case TC_SCALAR_SUBTRACT: return tc_plus(a, tc_times(b, V(-1)));
    case TC_SCALAR_MULTIPLY: return tc_times(a, b);
    default: return tc_apply_typed(code, a, b, fault);
    }
}

/* For the codes that reductions fold with: ADD, MULTIPLY, MINIMUM and MAXIMUM. */
template <typename V> __device__ V tc_fold(tc_scalar_code code, V a, V b) {
    if (code == TC_SCALAR_ADD) return tc_plus(a, b);
    if (code == TC_SCALAR_MULTIPLY) return tc_times(a, b);
    return tc_extreme(code == TC_SCALAR_MAXIMUM, a, b);
}

template <typename V> __device__ V tc_fold_identity(tc_scalar_code code) {
    if (code == TC_SCALAR_MINIMUM) return tc_highest<V>();
    return code == TC_SCALAR_MAXIMUM ? tc_lowest<V>() : V(code == TC_SCALAR_MULTIPLY);
}

/* The position that an index names in an axis of `size`, or -1 after a fault. With
 * TC_FAULT_LENGTH, the index is a number of elements instead, from 0 to `size`. */
__device__ inline int64_t tc_resolve_index(int64_t index, int64_t size, tc_fault kind,
                                           tc_fault_word *fault) {
    if (kind == TC_FAULT_LENGTH ? index >= 0 && index <= size : index >= -size && index < size)
        return index < 0 ? index + size : index;
    tc_report_fault(fault, kind, index);
    return -1;
}
