/* One codec for every float format narrower than 32 bits, driven by a table. */
#include "engine/base/types.h"

#include <math.h>
#include <string.h>

typedef enum specials {
    IEEE,          /* the top exponent holds infinity and NaN */
    FINITE,        /* no infinity; all ones is NaN */
    UNSIGNED_ZERO, /* no infinity; the place of -0 is NaN */
    NUMBERS_ONLY
} specials;

typedef struct format {
    int exponent_bits, mantissa_bits, bias;
    specials specials;
} format;

static const format formats[] = {
    [TERCEL_FLOAT16] = {5, 10, 15, IEEE},
    [TERCEL_BFLOAT16] = {8, 7, 127, IEEE},
    [TERCEL_FLOAT8E4M3FN] = {4, 3, 7, FINITE},
    [TERCEL_FLOAT8E4M3FNUZ] = {4, 3, 8, UNSIGNED_ZERO},
    [TERCEL_FLOAT8E5M2] = {5, 2, 15, IEEE},
    [TERCEL_FLOAT8E5M2FNUZ] = {5, 2, 16, UNSIGNED_ZERO},
    [TERCEL_FLOAT4E2M1] = {2, 1, 1, NUMBERS_ONLY},
    [TERCEL_FLOAT6E2M3] = {2, 3, 1, NUMBERS_ONLY},
    [TERCEL_FLOAT6E3M2] = {3, 2, 3, NUMBERS_ONLY},
};

enum { E8M0_BIAS = 127, E8M0_NAN = 255 };

static uint32_t sign_bit(const format *f) {
    return 1U << (f->exponent_bits + f->mantissa_bits);
}

static uint32_t largest_finite(const format *f) {
    const uint32_t all_ones = sign_bit(f) - 1;
    if (f->specials == IEEE) return all_ones - (1U << f->mantissa_bits);
    return f->specials == FINITE ? all_ones - 1 : all_ones;
}

static uint32_t not_a_number(const format *f, uint32_t sign) {
    if (f->specials == IEEE) return sign | (largest_finite(f) + 1) | 1U << (f->mantissa_bits - 1);
    return f->specials == FINITE ? sign | (sign_bit(f) - 1) : sign_bit(f);
}

/* Cheaper than ldexp, which matters when a model's weights are converted. */
static double power_of_two(int exponent) {
    const uint64_t bits = (uint64_t)(exponent + 1023) << 52;
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

double tc_narrow_float_decode(tercel_type type, uint32_t bits) {
    if (type == TERCEL_FLOAT8E8M0)
        return bits == E8M0_NAN ? NAN : power_of_two((int)bits - E8M0_BIAS);
    const format *f = &formats[type];
    const uint32_t magnitude = bits & (sign_bit(f) - 1), one = 1U << f->mantissa_bits;
    const double sign = bits & sign_bit(f) ? -1 : 1;
    if (f->specials == UNSIGNED_ZERO && bits == sign_bit(f)) return NAN;
    if (magnitude > largest_finite(f))
        return f->specials == IEEE && magnitude % one == 0 ? sign * INFINITY : NAN;
    const int exponent = (int)(magnitude >> f->mantissa_bits);
    const uint32_t significand = (magnitude & (one - 1)) | (exponent ? one : 0);
    return sign * significand * power_of_two(TC_MAX(exponent, 1) - f->bias - f->mantissa_bits);
}

static uint32_t encode_power_of_two(double value, bool saturate) {
    if (isnan(value)) return E8M0_NAN;
    const double biased = ceil(log2(fabs(value))) + E8M0_BIAS;
    if (biased >= 0 && biased < E8M0_NAN) return (uint32_t)biased;
    if (!saturate) return E8M0_NAN;
    return biased < 0 ? 0 : E8M0_NAN - 1;
}

/* Codes count up through the magnitudes, so a mantissa that rounds up carries by itself. */
static uint32_t round_magnitude(const format *f, double magnitude) {
    uint64_t bits;
    memcpy(&bits, &magnitude, sizeof bits);
    const int exponent = TC_MAX((int)(bits >> 52) - 1023, 1 - f->bias);
    if (exponent + f->bias > 1 << f->exponent_bits) return UINT32_MAX;
    const double steps = rint(magnitude * power_of_two(f->mantissa_bits - exponent));
    return ((uint32_t)(exponent + f->bias - 1) << f->mantissa_bits) + (uint32_t)steps;
}

uint32_t tc_narrow_float_encode(tercel_type type, double value, bool saturate) {
    if (type == TERCEL_FLOAT8E8M0) return encode_power_of_two(value, saturate);
    const format *f = &formats[type];
    const uint32_t sign = signbit(value) ? sign_bit(f) : 0;
    if (isnan(value)) return not_a_number(f, sign);
    const uint32_t magnitude = round_magnitude(f, fabs(value));
    if (magnitude == 0 && f->specials == UNSIGNED_ZERO) return 0;
    if (magnitude <= largest_finite(f)) return sign | magnitude;
    if (saturate || f->specials == NUMBERS_ONLY) return sign | largest_finite(f);
    return f->specials == IEEE ? sign | (largest_finite(f) + 1) : not_a_number(f, sign);
}
