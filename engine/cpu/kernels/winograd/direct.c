/* The way out of Winograd for a tile that holds an infinity, a NaN or a huge number. The transforms
 * mix every pixel of a tile, so such a one would spoil outputs whose windows it is not in. A tile
 * that the microkernel declines comes this way too. */
#include "engine/cpu/kernels/vector_math.h"
#include "engine/cpu/kernels/winograd/transforms.h"
#include "engine/cpu/kernels/winograd/winograd.h"

enum { SIDE = TC_WINOGRAD_MOST_SIDE, MOST_TILE = SIDE - 2 };

/* Past this ratio, the rounding errors of one pixel are no longer small beside another. */
static const float WIDEST_RANGE = 0x1p8F;
/* Past this, the transforms could overflow where a plain sum does not. */
static const float LARGEST_SAFE = 0x1p60F;

/* The largest magnitude in each lane. */
TC_INLINE tc_vec peak_of_pixel(const float *pixel, int64_t channels) {
    tc_vec peak = tc_abs(tc_load_some(pixel, channels));
    for (int64_t c = TC_LANES; c < channels; c += TC_LANES)
        peak = tc_max(peak, tc_abs(tc_load(pixel + TC_MIN(c, channels - TC_LANES))));
    return peak;
}

bool tc_winograd_has_outlier(const tc_winograd *w, const float *const *pixels) {
    tc_vec peaks[SIDE * SIDE], overall = tc_splat(0);
    for (int64_t i = 0; i < w->positions; i++) {
        peaks[i] = peak_of_pixel(pixels[i], w->product.depth);
        overall = tc_max(overall, peaks[i]);
    }
    if (!tc_lane_bits(overall > TC_WINOGRAD_ORDINARY)) return false;
    float peak = 0;
    for (int lane = 0; lane < TC_LANES; lane++) peak = TC_MAX(peak, overall[lane]);
    for (int64_t i = 0; i < w->positions; i++)
        if (pixels[i] != w->zeros && !tc_lane_bits(peaks[i] > peak / WIDEST_RANGE)) return true;
    return peak > LARGEST_SAFE;
}

/* The filters of one input channel for a vector of outputs, from their transforms: the model need
 * not keep its original weights for this. A tap of zero comes back as zero, as it must to meet an
 * infinity or a huge number as it would have. Only the centre's needs help with that. */
static void recover_taps(const tc_winograd *w, const float *packed, tc_vec taps[3][3]) {
    const int64_t side = w->tile + 2, used[4] = {0, 1, 2, side - 1};
    tc_vec u[4][4], halfway[4][3];
    TC_FOR (y, 4) {
        TC_FOR (x, 4) u[y][x] = tc_load(packed + (used[y] * side + used[x]) * w->position_floats);
        tc_winograd_unfilter(w->tile, u[y], halfway[y]);
    }
    tc_vec largest = tc_splat(0);
    TC_FOR (x, 3) {
        tc_vec column[3];
        tc_winograd_unfilter(w->tile,
                             (tc_vec[]){halfway[0][x], halfway[1][x], halfway[2][x], halfway[3][x]},
                             column);
        TC_FOR (y, 3) {
            taps[y][x] = column[y];
            largest = tc_max(largest, tc_abs(column[y]));
        }
    }
    taps[1][1] = tc_select(tc_abs(taps[1][1]) < largest * 0x1p-19F, tc_splat(0), taps[1][1]);
}

/* `packed` is the vector's place in row `k` of the first position. */
static void add_channel(const tc_winograd *w, const float *const *pixels, int64_t k,
                        const float *packed, tc_vec *sums) {
    const int tile = w->tile;
    tc_vec taps[3][3];
    recover_taps(w, packed, taps);
    for (int y = 0; y < tile; y++)
        for (int x = 0; x < tile; x++) {
            const float *const *window = pixels + y * (tile + 2) + x;
            tc_vec sum = tc_splat(0);
            TC_FOR (i, 9)
                sum = tc_fma(tc_splat(window[i / 3 * (tile + 2) + i % 3][k]), taps[i / 3][i % 3],
                             sum);
            sums[y * tile + x] += sum;
        }
}

static void sum_from_transforms(const tc_winograd *w, const float *const *pixels, float *sums) {
    const tc_packing *p = &w->product.packing;
    const float *weights = w->product.weights.shared;
    for (int64_t column = 0, width; column < p->columns; column += width) {
        width = tc_panel_width(p->columns - column);
        for (int64_t n = 0; n < width; n += TC_LANES) {
            tc_vec totals[MOST_TILE * MOST_TILE] = {0};
            for (int64_t k = 0; k < p->depth; k++)
                add_channel(w, pixels, k, weights + tc_packed_row(p, k, column) + n, totals);
            for (int i = 0; i < w->tile * w->tile; i++)
                tc_store(sums + i * w->output_width + column + n, totals[i]);
        }
    }
}

typedef struct input_tile {
    const float *const *pixels;
    int64_t tile, channels;
} input_tile;

static void gather_windows(const tc_factors *f, int64_t row, int64_t rows, int64_t k, int64_t depth,
                           tc_rows target) {
    const input_tile *t = f->source;
    const int64_t side = t->tile + 2;
    for (int64_t r = row; r < row + rows; r++, target.data += target.pitch) {
        const float *const *window = t->pixels + r / t->tile * side + r % t->tile;
        for (int64_t done = 0, count; done < depth; done += count) {
            const int64_t tap = (k + done) / t->channels, channel = (k + done) % t->channels;
            count = TC_MIN(t->channels - channel, depth - done);
            tc_copy_floats(target.data + done, window[tap / 3 * side + tap % 3] + channel, count);
        }
    }
}

void tc_winograd_sum_directly(const tc_winograd *w, const float *const *pixels, float *sums,
                              float *buffer) {
    const tc_product *p = &w->direct;
    if (!w->product.converted) {
        sum_from_transforms(w, pixels, sums);
        return;
    }
    const tc_factors f = {.gather = gather_windows,
                          .source = &(input_tile){pixels, w->tile, w->product.depth},
                          .weights.floats = p->weights.shared,
                          .y = {sums, w->output_width}};
    for (int64_t row = 0; row < p->rows; row += p->blocks.rows)
        tc_product_block(p, &f, row, TC_MIN(p->blocks.rows, p->rows - row), 0,
                         tc_panel_count(p->columns), buffer);
}
