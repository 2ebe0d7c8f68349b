/* Conversions between element types that have a path of their own. */
#include "engine/base/types.h"

#include <criterion/criterion.h>
#include <math.h>

static double half_by_definition(int bits) {
    const int exponent = bits >> 10 & 31, fraction = bits & 1023;
    const double sign = bits >> 15 ? -1 : 1;
    if (exponent == 31) return fraction ? NAN : sign * INFINITY;
    return sign * (exponent ? ldexp(1024 + fraction, exponent - 25) : ldexp(fraction, -24));
}

Test(types, every_half_widens_exactly) {
    enum { COUNT = 1 << 16 };
    static uint16_t halves[COUNT];
    static float floats[COUNT];
    for (int i = 0; i < COUNT; i++) halves[i] = (uint16_t)i;
    tc_convert(TERCEL_FLOAT16, halves, TERCEL_FLOAT32, floats, COUNT);
    int wrong = 0;
    for (int i = 0; i < COUNT; i++) {
        const double want = half_by_definition(i), got = floats[i];
        wrong += isnan(want) ? !isnan(got) : got != want || !signbit(got) != !signbit(want);
    }
    cr_assert_eq(wrong, 0);
}
