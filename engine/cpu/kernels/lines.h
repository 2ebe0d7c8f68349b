/* Folding the lines of a tensor that run along one axis, for reductions and softmax. */
#pragma once

#include "engine/cpu/cpu.h"
#include "engine/cpu/kernels/vector_math.h"
#include "engine/graph/primitives/primitives.h"

/* A tensor as [outer, length, inner]. */
typedef struct tc_lines {
    const float *x;
    float *y;
    int64_t outer, length, inner;
} tc_lines;

static inline tc_lines tc_lines_of(const tc_operands *o, int first, int end) {
    const tc_shape *shape = &o->inputs[0]->shape;
    return (tc_lines){.x = o->inputs[0]->data,
                      .y = o->outputs[0]->data,
                      .outer = tc_shape_span(shape, 0, first),
                      .length = tc_shape_span(shape, first, end),
                      .inner = tc_shape_span(shape, end, shape->rank)};
}

TC_INLINE tc_vec tc_fold_identity(tc_reduce_kind kind) {
    return tc_splat(kind == TC_REDUCE_MAX ? -INFINITY : kind == TC_REDUCE_MIN ? INFINITY : 0);
}

/* NaN wins. */
TC_INLINE tc_vec tc_fold(tc_reduce_kind kind, tc_vec so_far, tc_vec next) {
    if (kind != TC_REDUCE_MAX && kind != TC_REDUCE_MIN) return so_far + next;
    return tc_select(tc_is_nan(next), next,
                     kind == TC_REDUCE_MAX ? tc_max(next, so_far) : tc_min(next, so_far));
}

/* Folds `count` vectors of `lanes` that lie `step` apart. In two levels and four chains, which
 * keeps long sums both accurate and fast. */
TC_INLINE tc_vec tc_fold_vectors(tc_reduce_kind kind, const float *x, int64_t count, int64_t step,
                                 int64_t lanes) {
    enum { CHAINS = 4, BATCH = 256 };
    tc_vec total = tc_fold_identity(kind);
    int64_t i = 0;
    while (i + CHAINS <= count) {
        tc_vec part[CHAINS];
        TC_FOR (c, CHAINS) part[c] = tc_fold_identity(kind);
        for (const int64_t end = TC_MIN(i + BATCH, count); i + CHAINS <= end; i += CHAINS)
            TC_FOR (c, CHAINS)
                part[c] = tc_fold(kind, part[c], tc_load_some(x + (i + c) * step, lanes));
        total = tc_fold(
            kind, total,
            tc_fold(kind, tc_fold(kind, part[0], part[1]), tc_fold(kind, part[2], part[3])));
    }
    for (; i < count; i++) total = tc_fold(kind, total, tc_load_some(x + i * step, lanes));
    return total;
}

/* Folds a contiguous line to one number. */
TC_INLINE float tc_fold_line(tc_reduce_kind kind, const float *x, int64_t length) {
    const int64_t whole = length / TC_LANES, rest = length % TC_LANES;
    tc_vec total = tc_fold_vectors(kind, x, whole, TC_LANES, TC_LANES);
    if (rest)
        total = tc_select(tc_lane_numbers() < (int32_t)rest,
                          tc_fold(kind, total, tc_load_some(x + length - rest, rest)), total);
    if (kind != TC_REDUCE_MAX && kind != TC_REDUCE_MIN) return tc_sum_lanes(total);
    if (tc_lane_bits(tc_is_nan(total))) return NAN;
    float best = total[0];
    TC_UNROLL for (int i = 1; i < TC_LANES; i++) best =
        kind == TC_REDUCE_MAX ? TC_MAX(best, total[i]) : TC_MIN(best, total[i]);
    return best;
}
