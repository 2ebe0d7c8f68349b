/* TC_PRIM_Reduce. */
#include "engine/cpu/kernels/lines.h"

typedef struct job {
    tc_lines lines;
    tc_reduce_kind kind;
    int64_t vectors; /* across `inner` */
} job;

TC_INLINE void reduce_items(tc_reduce_kind kind, const job *j, int64_t begin, int64_t end) {
    const tc_lines l = j->lines;
    const float divisor = j->kind == TC_REDUCE_MEAN ? (float)l.length : 1;
    for (int64_t item = begin; item < end; item++) {
        if (l.inner == 1) {
            l.y[item] = tc_fold_line(kind, l.x + item * l.length, l.length) / divisor;
            continue;
        }
        const int64_t outer = item / j->vectors, at = item % j->vectors * TC_LANES,
                      lanes = l.inner - at;
        const tc_vec result =
            tc_fold_vectors(kind, l.x + outer * l.length * l.inner + at, l.length, l.inner, lanes);
        tc_store_some(l.y + outer * l.inner + at, result / divisor, lanes);
    }
}

static void reduce_some(const void *argument, size_t thread TC_UNUSED, int64_t begin, int64_t end) {
    const job *j = argument;
    switch (j->kind) {
    case TC_REDUCE_MAX: reduce_items(TC_REDUCE_MAX, j, begin, end); break;
    case TC_REDUCE_MIN: reduce_items(TC_REDUCE_MIN, j, begin, end); break;
    default: reduce_items(TC_REDUCE_SUM, j, begin, end);
    }
}

static tc_status run(const tc_launch *launch) {
    const tc_reduce_params *params = launch->operands.params;
    const tc_lines lines = tc_lines_of(&launch->operands, params->first, params->end);
    const job j = {lines, params->kind, tc_divide_up(lines.inner, TC_LANES)};
    const double cycles = 20 + (double)lines.length * (lines.inner == 1 ? 0.25 : 2);
    tc_parallel(launch->queue, lines.outer * j.vectors, cycles, reduce_some, &j);
    return TERCEL_OK;
}

TC_CPU_KERNELS(reduce,
               TC_KERNEL(TC_PRIM_Reduce, "reduce", .flags = TC_SKIPS_PADDING, .supports = tc_takes_float32, .run = run));
