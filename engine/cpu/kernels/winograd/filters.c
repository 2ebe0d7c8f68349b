/* Winograd's transform of filters, a vector of output channels at a time. */
#include "engine/cpu/kernels/transpose.h"
#include "engine/cpu/kernels/winograd/transforms.h"
#include "engine/cpu/kernels/winograd/winograd.h"

enum { SIDE = TC_WINOGRAD_MOST_SIDE, TAPS = 9 };

/* `positions` has a row for each. */
TC_INLINE void transform_taps(int tile, const tc_vec *taps, tc_rows positions) {
    tc_vec halfway[3][SIDE];
    TC_FOR (row, 3) tc_winograd_filter(tile, taps + 3 * row, halfway[row]);
    TC_FOR (x, tile + 2) {
        tc_vec u[SIDE];
        tc_winograd_filter(tile, (tc_vec[]){halfway[0][x], halfway[1][x], halfway[2][x]}, u);
        TC_FOR (y, tile + 2)
            tc_store(positions.data + (y * (tile + 2) + x) * positions.pitch, u[y]);
    }
}

TC_INLINE void transform(const tc_product *p, const tc_vec *taps, tc_rows positions) {
    if (p->weight_count == SIDE * SIDE)
        transform_taps(4, taps, positions);
    else
        transform_taps(2, taps, positions);
}

void tc_winograd_pack(const void *repack, size_t thread TC_UNUSED, int64_t begin, int64_t end) {
    const tc_repack *r = repack;
    const tc_winograd *w = r->format;
    const tc_packing *p = &w->product.packing;
    const int64_t stride = p->depth * TAPS;
    for (int64_t first = begin * TC_PANEL; first < end * TC_PANEL; first += TC_PANEL)
        for (int64_t k = 0, width = tc_panel_width(p->columns - first); k < p->depth; k++) {
            const tc_rows target = {r->packed + tc_packed_row(p, k, first), w->position_floats};
            for (int64_t n = 0; n < width; n += TC_LANES) {
                const float *source = r->weights + (first + n) * stride + k * TAPS;
                tc_vec taps[TAPS + TC_LANES];
                TC_UNROLL for (int tap = 0; tap < TAPS; tap += TC_LANES) tc_load_transposed(
                    source + tap, stride, p->columns - first - n, TAPS - tap, taps + tap);
                transform(&w->product, taps, tc_rows_from(target, 0, n));
            }
        }
}

void tc_winograd_derive(const tc_conversion *c, int64_t k, int64_t depth, int64_t column,
                        tc_rows panels) {
    const tc_product *direct = c->source;
    const int64_t width = tc_panel_width(direct->columns - column);
    for (int64_t i = 0; i < depth; i++) {
        const float *rows[TAPS];
        TC_FOR (tap, TAPS)
            rows[tap] = direct->weights.shared +
                        tc_packed_row(&direct->packing, tap * c->target->depth + k + i, column);
        for (int64_t n = 0; n < width; n += TC_LANES) {
            tc_vec taps[TAPS];
            TC_FOR (tap, TAPS) taps[tap] = tc_load(rows[tap] + n);
            transform(c->target, taps, tc_rows_from(panels, 0, i * width + n));
        }
    }
}
