/* Packing weights into the panels that the float32 tile reads. */
#include "engine/cpu/kernels/product/packing.h"
#include "engine/cpu/kernels/transpose.h"

static void pack_row(const float *source, int64_t stride, const float *scale, int64_t columns,
                     int64_t width, float *target) {
    for (int64_t n = 0; n < width; n += TC_LANES) {
        const tc_vec row = stride == 1 ? tc_load_some(source + n, columns - n)
                                       : tc_load_strided(source + n * stride, stride, columns - n);
        tc_store(target + n, scale ? row * tc_load_some(scale + n, columns - n) : row);
    }
}

static void pack_panel(const tc_packing *packing, const tc_weights *w, int64_t column,
                       float *packed) {
    const int64_t width = tc_panel_width(packing->columns - column);
    const int64_t columns = TC_MIN(width, packing->columns - column);
    const float *source = w->data + column * w->column_stride;
    int64_t channel = 0;
    for (int64_t block = 0; block < packing->depth; block += packing->depth_block) {
        float *target = packed + tc_packed_offset(packing, block, column);
        for (int64_t k = block; k < TC_MIN(block + packing->depth_block, packing->depth);
             k++, target += width) {
            pack_row(source + channel * w->channel_stride, w->column_stride,
                     w->scale ? w->scale + column : NULL, columns, width, target);
            if (++channel < w->channels) continue;
            channel = 0;
            source += w->tap_stride;
        }
    }
}

/* A column is one run of memory, with the taps of each channel together: as in a convolution. */
static bool has_runs(const tc_packing *packing, const tc_weights *w) {
    const int64_t taps = packing->depth / w->channels;
    return w->channel_stride == taps && (taps == 1 || w->tap_stride == 1);
}

/* The vector at `column`, of the panel that starts at `first`. */
static void pack_runs(const tc_packing *packing, const tc_weights *w, int64_t first, int64_t column,
                      float *packed) {
    const int64_t width = tc_panel_width(packing->columns - first),
                  lanes = packing->columns - column;
    const tc_vec scale = w->scale ? tc_load_some(w->scale + column, lanes) : tc_splat(1);
    tc_vec rows[TC_LANES];
    for (int64_t at = 0, k = 0; at < packing->depth; at++) {
        if (at % TC_LANES == 0)
            tc_load_transposed(w->data + column * w->column_stride + at, w->column_stride, lanes,
                               packing->depth - at, rows);
        const int64_t inside = k % packing->depth_block;
        tc_store(packed + tc_packed_offset(packing, k - inside, first) + inside * width + column -
                     first,
                 w->scale ? rows[at % TC_LANES] * scale : rows[at % TC_LANES]);
        k += w->channels;
        if (k >= packing->depth) k -= packing->depth - 1;
    }
}

void tc_pack_columns(const tc_packing *packing, const tc_weights *weights, int64_t begin,
                     int64_t end, float *packed) {
    for (int64_t panel = begin; panel < end; panel++) {
        const int64_t first = panel * TC_PANEL, last = tc_panel_start(panel + 1, packing->columns);
        if (!has_runs(packing, weights))
            pack_panel(packing, weights, first, packed);
        else
            for (int64_t column = first; column < last; column += TC_LANES)
                pack_runs(packing, weights, first, column, packed);
    }
}

void tc_unpack_row(const tc_packing *packing, const tc_weights *layout, const float *packed,
                   int64_t k, float *matrix) {
    float *row = matrix + k % layout->channels * layout->channel_stride +
                 k / layout->channels * layout->tap_stride;
    for (int64_t panel = 0; panel < tc_panel_count(packing->columns); panel++) {
        const int64_t first = panel * TC_PANEL, end = tc_panel_start(panel + 1, packing->columns);
        const float *source = packed + tc_packed_row(packing, k, first);
        for (int64_t n = first; n < end; n++)
            row[n * layout->column_stride] =
                layout->scale ? source[n - first] / layout->scale[n] : source[n - first];
    }
}
