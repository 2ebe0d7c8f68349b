/* TC_PRIM_Softmax and TC_PRIM_LogSoftmax. */
#include "engine/base/float_mode.h"
#include "engine/cpu/kernels/lines.h"
#include "engine/cpu/kernels/transpose.h"

enum { SHORT_LINE = 48 }; /* up to here, lanes are better spent on neighbouring lines */

typedef struct job {
    tc_lines lines;
    bool logarithm;
    bool keeps_subnormals;
    int64_t vectors; /* across `inner` */
} job;

/* The short way gives 0 from -106 to -86, where results are subnormal. Masks lie far below that. */
TC_INLINE tc_vec exponential(tc_vec x, bool keeps_subnormals) {
    if (keeps_subnormals && tc_lane_bits(tc_abs(x + 96) < 10)) return tc_exp_of_negative(x);
    return tc_exp_nearly_everywhere(x);
}

TC_INLINE void exponentiate(const float *x, float *y, int64_t length, float largest,
                            bool keeps_subnormals) {
    for (int64_t i = 0; i < length; i += TC_LANES)
        tc_store_some(y + i,
                      exponential(tc_load_some(x + i, length - i) - largest, keeps_subnormals),
                      length - i);
}

/* A lone peak's term of 1 rounds small ones away, so those are summed again without it. */
static float log_of_sum(float sum, const float *terms, int64_t length, int64_t step) {
    if (!(sum < 1.01F)) return logf(sum);
    float others = 0;
    for (int64_t i = 0; i < length * step; i += step) others += terms[i] < 0.5F ? terms[i] : 0;
    return log1pf(others);
}

static void along_line(const job *j, const float *x, float *y) {
    const int64_t length = j->lines.length;
    const bool logarithm = j->logarithm;
    const float largest = tc_fold_line(TC_REDUCE_MAX, x, length);
    if (j->keeps_subnormals)
        exponentiate(x, y, length, largest, true);
    else
        exponentiate(x, y, length, largest, false);
    const float sum = tc_fold_line(TC_REDUCE_SUM, y, length),
                correction = logarithm ? log_of_sum(sum, y, length, 1) : 1 / sum;
    for (int64_t i = 0; i < length; i += TC_LANES) {
        const tc_vec value = tc_load_some((logarithm ? x : y) + i, length - i);
        tc_store_some(y + i, logarithm ? value - largest - correction : value * correction,
                      length - i);
    }
}

/* A line in each lane, whose elements lie `step` apart. */
TC_INLINE void across_lines(const job *j, const float *x, float *y, int64_t step, int64_t lanes) {
    const int64_t length = j->lines.length;
    const bool logarithm = j->logarithm, keeps_subnormals = j->keeps_subnormals;
    const tc_vec largest = tc_fold_vectors(TC_REDUCE_MAX, x, length, step, lanes);
    for (int64_t i = 0; i < length * step; i += step)
        tc_store_some(y + i, exponential(tc_load_some(x + i, lanes) - largest, keeps_subnormals),
                      lanes);
    const tc_vec sum = tc_fold_vectors(TC_REDUCE_SUM, y, length, step, lanes);
    tc_vec correction = 1 / sum;
    for (int lane = 0; logarithm && lane < TC_MIN(lanes, TC_LANES); lane++)
        correction[lane] = log_of_sum(sum[lane], y + lane, length, step);
    for (int64_t i = 0; i < length * step; i += step) {
        const tc_vec value = tc_load_some((logarithm ? x : y) + i, lanes);
        tc_store_some(y + i, logarithm ? value - largest - correction : value * correction, lanes);
    }
}

static void short_lines(const void *argument, size_t thread TC_UNUSED, int64_t begin, int64_t end) {
    const job *j = argument;
    const tc_lines l = j->lines;
    float x[SHORT_LINE * TC_LANES], y[SHORT_LINE * TC_LANES];
    for (int64_t first = begin * TC_LANES; first < end * TC_LANES; first += TC_LANES) {
        const int64_t count = TC_MIN(l.outer - first, TC_LANES);
        tc_transpose((tc_rows){(float *)l.x + first * l.length, l.length}, count, l.length,
                     (tc_rows){x, TC_LANES}, true);
        across_lines(j, x, y, TC_LANES, TC_LANES);
        tc_transpose((tc_rows){y, TC_LANES}, l.length, count,
                     (tc_rows){l.y + first * l.length, l.length}, false);
    }
}

static void long_lines(const void *argument, size_t thread TC_UNUSED, int64_t begin, int64_t end) {
    const job *j = argument;
    const tc_lines l = j->lines;
    for (int64_t item = begin; item < end; item++) {
        const int64_t lane = item % j->vectors * TC_LANES,
                      at = item / j->vectors * l.length * l.inner + lane;
        if (l.inner == 1)
            along_line(j, l.x + at, l.y + at);
        else
            across_lines(j, l.x + at, l.y + at, l.inner, l.inner - lane);
    }
}

static tc_status run(const tc_launch *launch) {
    const int axis = (int)((const tc_axis_params *)launch->operands.params)->axis;
    const tc_lines l = tc_lines_of(&launch->operands, axis, axis + 1);
    const bool logarithm = tc_node_is(launch->operands.node, TC_PRIM_LogSoftmax);
    const job j = {.lines = l,
                   .logarithm = logarithm,
                   .keeps_subnormals = !tc_flushes_subnormals(),
                   .vectors = tc_divide_up(l.inner, TC_LANES)};
    if (l.inner == 1 && l.length <= SHORT_LINE)
        tc_parallel(launch->queue, tc_divide_up(l.outer, TC_LANES), 100 + 16 * (double)l.length,
                    short_lines, &j);
    else
        tc_parallel(launch->queue, l.outer * j.vectors,
                    60 + (double)l.length * (l.inner == 1 ? 2 : 16), long_lines, &j);
    return TERCEL_OK;
}

TC_CPU_KERNELS(softmax,
               TC_KERNEL(TC_PRIM_Softmax, "softmax", .flags = TC_SKIPS_PADDING,
                         .supports = tc_takes_float32, .run = run),
               TC_KERNEL(TC_PRIM_LogSoftmax, "log_softmax", .flags = TC_SKIPS_PADDING,
                         .supports = tc_takes_float32, .run = run));
