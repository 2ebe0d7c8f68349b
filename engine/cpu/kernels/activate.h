/* The activations that kernels apply to sums in registers. */
#pragma once

#include "engine/cpu/kernels/opcodes.h"
#include "engine/cpu/kernels/vector_math.h"

/* For these two, `count` is known at compile time. The first is for products, which have no SiLU.
 */
TC_INLINE void tc_clamp_sums(const tc_register_activation *f, int count, tc_vec *sums) {
    if (f->kind == TC_KEEPS_SUMS) return;
    TC_FOR (i, count) sums[i] = tc_at_least(sums[i], f->low);
    if (f->kind == TC_CLAMPS_SUMS)
        TC_FOR (i, count) sums[i] = tc_at_most(sums[i], f->high);
}

TC_INLINE void tc_activate(const tc_register_activation *f, int count, tc_vec *sums) {
    if (f->kind != TC_SILU_OF_SUMS)
        tc_clamp_sums(f, count, sums);
    else
        TC_FOR (i, count) sums[i] = tc_logistic(sums[i], sums[i]);
}
