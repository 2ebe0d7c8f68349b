/* The register tile of the int8 product, and the table of its microkernels.
 *
 *   for each 6 pixels
 *     for each run of a window             the taps that lie side by side in the image
 *       for each group of 2 or 4 levels    prefetches a little of the next panel
 *         sum[pixel][vector] += dot(broadcast(window[pixel][group]), panel[group][vector]) */
#include "engine/cpu/kernels/product/int8.h"
#include "engine/cpu/kernels/product/strip.h"

enum { SHORT_ROWS = 2 };

#if defined(TC_NEON)
#include "engine/cpu/kernels/product/neon/lanes.h"

TC_INLINE void tile(tc_dot_kind dot, int rows, int vectors, tc_panel_product *p, int64_t row) {
    tc_lane_walk walk = {.w = (const float *)p->panel, .ahead = (const float *)p->ahead};
    tc_float_sums sum;
    TC_FOR (r, rows) walk.rows[r] = p->windows[row + r];
    tc_clear_sums(rows, vectors, sum);
    for (const int64_t *run = p->run_offsets; run < p->run_offsets + p->runs; run++)
        tc_add_run(dot, rows, vectors, sum, &walk, *run, *run + p->run_groups * TC_GROUP_BYTES);
    tc_sort_sums(dot, rows, vectors, sum);
    if ((const char *)walk.ahead < p->ahead_end) p->ahead = (const char *)walk.ahead;
    const int64_t pitch = tc_sum_pitch(vectors * TC_LANES);
    int32_t *target = p->sums + row * pitch;
    TC_FOR (v, vectors) {
        const tc_uvec start = (tc_uvec)tc_load_integers(p->start + v * TC_LANES);
        TC_FOR (r, rows)
            tc_store_integers(target + r * pitch + v * TC_LANES,
                              (tc_ivec)((tc_uvec)sum[r][v] + start));
    }
}

void tc_arrange_int8_panel(const tc_int8_microkernel *m, int32_t *panel, int64_t groups,
                           int64_t width) {
    tc_arrange_panel(m->dot, panel, groups, width);
}

#else

void tc_arrange_int8_panel(const tc_int8_microkernel *m TC_UNUSED, int32_t *panel TC_UNUSED,
                           int64_t groups TC_UNUSED, int64_t width TC_UNUSED) {}

typedef tc_ivec sums[TC_INT8_ROWS][TC_MOST_VECTORS];

/* With 16 registers, vpmaddubsw leaves room for only one vector of weights. */
TC_INLINE void multiply_add(tc_dot_kind dot, int rows, int vectors, sums sum,
                            const uint8_t *const *windows, int64_t at, const int32_t *w) {
    const int held = dot == TC_SMALL_QUADS && TC_REGISTERS == 16 ? 1 : vectors;
    tc_ivec weights[TC_MOST_VECTORS];
    TC_FOR (v, held) weights[v] = tc_load_integers(w + v * TC_LANES);
    TC_FOR (r, rows) {
        int32_t group;
        memcpy(&group, windows[r] + at, sizeof group);
        const tc_ivec levels = group + (tc_ivec){0};
        TC_FOR (v, vectors)
            sum[r][v] = v < held ? tc_dot(dot, sum[r][v], levels, weights[v])
                                 : tc_dot_small_quads_at(sum[r][v], levels, w + v * TC_LANES);
    }
}

TC_INLINE void tile(tc_dot_kind dot, int rows, int vectors, tc_panel_product *p, int64_t row) {
    const uint8_t *windows[TC_INT8_ROWS];
    const int32_t *w = p->panel;
    const char *ahead = p->ahead;
    sums sum;
    TC_FOR (r, rows) windows[r] = p->windows[row + r];
    TC_FOR (r, rows)
        TC_FOR (v, vectors) sum[r][v] = tc_load_integers(p->start + v * TC_LANES);
    for (const int64_t *run = p->run_offsets; run < p->run_offsets + p->runs; run++) {
        const int64_t end = *run + p->run_groups * TC_GROUP_BYTES;
        int64_t at = *run;
        do {
            __builtin_prefetch(ahead, 0, 2);
            multiply_add(dot, rows, vectors, sum, windows, at, w);
            ahead += vectors * TC_VECTOR_BYTES / 8;
            w += vectors * TC_LANES;
        } while ((at += TC_GROUP_BYTES) != end);
    }
    if (ahead < p->ahead_end) p->ahead = ahead;
    const int64_t pitch = tc_sum_pitch(vectors * TC_LANES);
    int32_t *target = p->sums + row * pitch;
    TC_FOR (r, rows)
        TC_FOR (v, vectors) tc_store_integers(target + r * pitch + v * TC_LANES, sum[r][v]);
}

#endif

TC_INLINE void tiles(tc_dot_kind dot, int vectors, tc_panel_product *p) {
    const int rows = TC_MIN(tc_tile_rows(vectors), TC_INT8_ROWS);
    int64_t row = 0;
    for (; p->rows - row > rows - SHORT_ROWS; row += rows) tile(dot, rows, vectors, p, row);
    for (; row < p->rows; row += SHORT_ROWS) tile(dot, SHORT_ROWS, vectors, p, row);
}

/* Each in a function of its own, so that the register allocator sees one loop nest at a time. */
#define STRIP(dot, vectors)                                                                        \
    static void strip_##dot##_##vectors(tc_panel_product *p) {                                     \
        tiles(dot, vectors, p);                                                                    \
    }
#define STRIP_NAME(dot, vectors) strip_##dot##_##vectors,
#define DOT(kind) .dot = (kind), .multiply = {TC_EACH_WIDTH(STRIP_NAME, kind)}

TC_EACH_WIDTH(STRIP, TC_PAIRS)
#if defined(__AVX2__)
TC_EACH_WIDTH(STRIP, TC_VNNI_QUADS)
TC_EACH_WIDTH(STRIP, TC_VNNI_PAIRS)
TC_EACH_WIDTH(STRIP, TC_SMALL_QUADS)
#elif defined(TC_NEON)
TC_EACH_WIDTH(STRIP, TC_SIGNED_MATRICES)
TC_EACH_WIDTH(STRIP, TC_SIGNED_QUADS)
#endif

/* The quickest first. */
static const tc_int8_microkernel microkernels[] = {
#if defined(__AVX2__)
    {.name = "int8_vnni", .most = TC_BYTE_WEIGHTS, .needs = TC_DOT_PRODUCTS, DOT(TC_VNNI_QUADS)},
    {.name = "int8_vnni_wide",
     .most = TC_WIDE_WEIGHTS,
     .needs = TC_DOT_PRODUCTS,
     DOT(TC_VNNI_PAIRS)},
    {.name = "int8_narrow", .most = TC_SMALL_WEIGHTS, DOT(TC_SMALL_QUADS)},
#elif defined(TC_NEON)
    {.name = "int8_i8mm",
     .most = TC_BYTE_WEIGHTS,
     .needs = TC_MATRIX_PRODUCTS,
     DOT(TC_SIGNED_MATRICES)},
    {.name = "int8_dotprod",
     .most = TC_BYTE_WEIGHTS,
     .needs = TC_DOT_PRODUCTS,
     DOT(TC_SIGNED_QUADS)},
#endif
    {.name = "int8", .most = TC_WIDE_WEIGHTS, DOT(TC_PAIRS)},
};

const tc_int8_microkernel *tc_choose_int8_microkernel(const tc_device *device,
                                                      tc_weight_range range) {
    const tc_int8_microkernel *m = microkernels;
    while (range > m->most || m->needs > tc_cpu_integer_products(device)) m++;
    return m;
}
