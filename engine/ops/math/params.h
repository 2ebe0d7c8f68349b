/* The parameters of the mathematical operators that a backend may implement directly. Axes may be
 * negative; the shape rule has checked them. */
#pragma once

#include "engine/base/types.h"

/* "Mod". The result has the divisor's sign, or with `fmod` the dividend's. */
typedef struct tc_mod_params {
    bool fmod;
} tc_mod_params;

/* "BitShift". A shift that is negative, or the type's width or more, leaves only the sign's
 * fill. */
typedef struct tc_bit_shift_params {
    bool right;
} tc_bit_shift_params;

/* "IsInf". */
typedef struct tc_is_inf_params {
    bool negative, positive;
} tc_is_inf_params;

/* "ArgMax" and "ArgMin". NaN beats every number in both. */
typedef struct tc_arg_params {
    int64_t axis;
    bool keep_dims;
    bool last; /* of equal elements, the last is chosen rather than the first */
} tc_arg_params;

/* "TopK". K is the size of the outputs along the axis. They are always sorted, equal elements by
 * lower index; -0 equals 0, and NaN is greater than every number. */
typedef struct tc_topk_params {
    int64_t axis;
    bool largest;
} tc_topk_params;

/* "CumSum" and "CumProd". The axis is input 1, whose data is known when the node is planned. */
typedef struct tc_cumulative_params {
    bool exclusive, reverse;
} tc_cumulative_params;

/* How a value becomes a power of two, the only kind that float8e8m0 has. */
typedef enum tc_power_rounding {
    TC_POWER_ROUND_UP,
    TC_POWER_ROUND_DOWN,
    TC_POWER_ROUND_NEAREST
} tc_power_rounding;

/* "Cast". */
typedef struct tc_cast_params {
    tercel_type to;
    bool overflows; /* float8 does not saturate */
    tc_power_rounding rounding;
} tc_cast_params;
