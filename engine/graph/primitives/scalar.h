/* Exact operations on scalars of any type, which are computed in double or in int64: in double if
 * any operand is a float. The result is then cast to the output's type. */
#pragma once

#include "engine/base/types.h"

/* The types that a double or an int64 holds without loss. */
static inline bool tc_is_scalar_operand(tercel_type type) {
    return type >= TERCEL_FLOAT32 && type <= TERCEL_UINT32 && type != TERCEL_STRING;
}

typedef enum tc_scalar_code {
    TC_SCALAR_CAST,
    TC_SCALAR_NEGATE,
    TC_SCALAR_ABS,
    TC_SCALAR_SIGN,
    TC_SCALAR_NOT,
    TC_SCALAR_IS_NAN,
    TC_SCALAR_IS_INFINITE,
    TC_SCALAR_IS_POSITIVE_INFINITY,
    TC_SCALAR_IS_NEGATIVE_INFINITY,
    TC_SCALAR_EQUAL,
    TC_SCALAR_LESS,
    TC_SCALAR_LESS_OR_EQUAL,
    TC_SCALAR_GREATER,
    TC_SCALAR_GREATER_OR_EQUAL,
    TC_SCALAR_MINIMUM,
    TC_SCALAR_MAXIMUM,
    TC_SCALAR_CLIP,
    TC_SCALAR_WHERE,
    TC_SCALAR_ADD,
    TC_SCALAR_SUBTRACT,
    TC_SCALAR_MULTIPLY,
    TC_SCALAR_DIVIDE,
    TC_SCALAR_MODULO,    /* with the divisor's sign */
    TC_SCALAR_REMAINDER, /* with the dividend's */
    TC_SCALAR_POWER,
    TC_SCALAR_EXP, /* from here to the bit operations, for floats only */
    TC_SCALAR_LOG,
    TC_SCALAR_LOG1P,
    TC_SCALAR_SQRT,
    TC_SCALAR_RECIPROCAL,
    TC_SCALAR_FLOOR,
    TC_SCALAR_CEIL,
    TC_SCALAR_NEAREST, /* half to even */
    TC_SCALAR_SIN,
    TC_SCALAR_COS,
    TC_SCALAR_TAN,
    TC_SCALAR_ASIN,
    TC_SCALAR_ACOS,
    TC_SCALAR_ATAN,
    TC_SCALAR_SINH,
    TC_SCALAR_COSH,
    TC_SCALAR_TANH,
    TC_SCALAR_ASINH,
    TC_SCALAR_ACOSH,
    TC_SCALAR_ATANH,
    TC_SCALAR_BIT_NOT, /* from here on, for integers only */
    TC_SCALAR_BIT_AND,
    TC_SCALAR_BIT_OR,
    TC_SCALAR_BIT_XOR,
    TC_SCALAR_SHIFT_LEFT,
    TC_SCALAR_SHIFT_RIGHT
} tc_scalar_code;

enum { TC_SCALAR_OPERANDS = 3 };
