/* The one-dimensional transforms of Winograd's F(2,3) and F(4,3), on vectors of channels. `tile` is
 * the number of outputs, and a transformed line has tile + 2 elements.
 *
 * F(4,3) interpolates at 0, +-5/8, +-3/2 and infinity. With FMA those cost the same as the textbook
 * +-1 and +-2, and keep the transforms' entries close to 1, so less is lost to rounding. */
#pragma once

#include "engine/cpu/kernels/vector.h"

enum { TC_WINOGRAD_MOST_SIDE = 6 };

#define TC_NEAR 0.625F
#define TC_FAR 1.5F
#define TC_NEAR2 (TC_NEAR * TC_NEAR)
#define TC_FAR2 (TC_FAR * TC_FAR)

TC_INLINE tc_vec tc_add_scaled(tc_vec base, float factor, tc_vec x) {
    return tc_fma(x, tc_splat(factor), base);
}

TC_INLINE void tc_winograd_input(int tile, const tc_vec *d, tc_vec *v) {
    if (tile == 2) {
        v[0] = d[0] - d[2];
        v[1] = d[1] + d[2];
        v[2] = d[2] - d[1];
        v[3] = d[3] - d[1];
        return;
    }
    const tc_vec near_even = tc_add_scaled(d[4], -TC_FAR2, d[2]),
                 near_odd = tc_add_scaled(d[3], -TC_FAR2, d[1]);
    const tc_vec far_even = tc_add_scaled(d[4], -TC_NEAR2, d[2]),
                 far_odd = tc_add_scaled(d[3], -TC_NEAR2, d[1]);
    v[0] = tc_add_scaled(near_even, -TC_NEAR2, tc_add_scaled(d[2], -TC_FAR2, d[0]));
    v[1] = tc_add_scaled(near_even, TC_NEAR, near_odd);
    v[2] = tc_add_scaled(near_even, -TC_NEAR, near_odd);
    v[3] = tc_add_scaled(far_even, TC_FAR, far_odd);
    v[4] = tc_add_scaled(far_even, -TC_FAR, far_odd);
    v[5] = tc_add_scaled(tc_add_scaled(d[5], -TC_FAR2, d[3]), -TC_NEAR2, near_odd);
}

/* The filter's polynomial at +point and -point, over `divisor`. */
TC_INLINE void tc_winograd_filter_pair(const tc_vec *g, float point, float divisor, tc_vec *u) {
    const tc_vec even = tc_add_scaled(g[0], point * point, g[2]);
    u[0] = tc_add_scaled(even, point, g[1]) * (1 / divisor);
    u[1] = tc_add_scaled(even, -point, g[1]) * (1 / divisor);
}

TC_INLINE void tc_winograd_filter(int tile, const tc_vec *g, tc_vec *u) {
    u[tile + 1] = g[2];
    if (tile == 2) {
        u[0] = g[0];
        tc_winograd_filter_pair(g, 1, 2, u + 1);
        return;
    }
    u[0] = g[0] * (1 / (TC_NEAR2 * TC_FAR2));
    tc_winograd_filter_pair(g, TC_NEAR, 2 * TC_NEAR2 * (TC_NEAR2 - TC_FAR2), u + 1);
    tc_winograd_filter_pair(g, TC_FAR, 2 * TC_FAR2 * (TC_FAR2 - TC_NEAR2), u + 3);
}

/* The reverse, from the first three elements of the transformed filter and the last. */
TC_INLINE void tc_winograd_unfilter(int tile, const tc_vec *u, tc_vec *g) {
    g[0] = u[0] * (tile == 2 ? 1 : TC_NEAR2 * TC_FAR2);
    g[1] = (u[1] - u[2]) * (tile == 2 ? 1 : TC_NEAR * (TC_NEAR2 - TC_FAR2));
    g[2] = u[3];
}

TC_INLINE void tc_winograd_output(int tile, const tc_vec *m, tc_vec *y) {
    const tc_vec near_even = m[1] + m[2], near_odd = m[1] - m[2];
    if (tile == 2) {
        y[0] = m[0] + near_even;
        y[1] = near_odd + m[3];
        return;
    }
    const tc_vec far_even = m[3] + m[4], far_odd = m[3] - m[4];
    y[0] = m[0] + near_even + far_even;
    y[1] = tc_add_scaled(near_odd * TC_NEAR, TC_FAR, far_odd);
    y[2] = tc_add_scaled(near_even * TC_NEAR2, TC_FAR2, far_even);
    y[3] =
        tc_add_scaled(tc_add_scaled(m[5], TC_NEAR * TC_NEAR2, near_odd), TC_FAR * TC_FAR2, far_odd);
}
