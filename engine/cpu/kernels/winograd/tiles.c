/* Winograd's two-dimensional transforms of input tiles and of output tiles. */
#include "engine/cpu/kernels/activate.h"
#include "engine/cpu/kernels/winograd/transforms.h"
#include "engine/cpu/kernels/winograd/winograd.h"

enum { SIDE = TC_WINOGRAD_MOST_SIDE };

typedef struct corner {
    int64_t image, top, left;
} corner;

static corner corner_of(const tc_winograd *w, int64_t tile) {
    return (corner){tile / w->tiles_across / w->tiles_down,
                    tile / w->tiles_across % w->tiles_down * w->tile,
                    tile % w->tiles_across * w->tile};
}

/* The first and the last element of a transformed line take in every pixel between them, and the
 * second sees those that cancel there. So a few positions show whether any pixel may be huge. */
TC_INLINE bool is_watched(int side, int position) {
    return position < 2 || position == side - 1;
}

/* Adds the squares of the watched positions to `energy`. */
TC_INLINE void read_channels(int tile, const float *const *pixels, int64_t c, int64_t lanes,
                             float *target, int64_t width, tc_vec *energy) {
    const int side = tile + 2;
    tc_vec halfway[SIDE][SIDE];
    TC_FOR (y, side) {
        tc_vec d[SIDE];
        TC_FOR (x, side) d[x] = tc_load_some(pixels[y * side + x] + c, lanes);
        tc_winograd_input(tile, d, halfway[y]);
    }
    TC_FOR (x, side) {
        tc_vec d[SIDE], v[SIDE];
        TC_FOR (y, side) d[y] = halfway[y][x];
        tc_winograd_input(tile, d, v);
        TC_FOR (y, side) {
            tc_store(target + (y * side + x) * width + c, v[y]);
            if (is_watched(side, x) && is_watched(side, y)) *energy = tc_fma(v[y], v[y], *energy);
        }
    }
}

TC_INLINE void find_pixels(int tile, const tc_winograd *w, const tc_operands *o, corner at,
                           const float **pixels) {
    const tc_window2d *window = &((const tc_conv_params *)o->params)->window;
    const int64_t *dims = o->inputs[TC_IN_X]->shape.dims;
    const tc_rows image =
        tc_rows_from(tc_rows_of(o->inputs[TC_IN_X]), at.image * dims[1] * dims[2], 0);
    for (int i = 0; i < tile + 2; i++)
        for (int j = 0; j < tile + 2; j++) {
            const int64_t y = at.top + i - window->pad_begin[0],
                          x = at.left + j - window->pad_begin[1];
            const bool inside = y >= 0 && y < dims[1] && x >= 0 && x < dims[2];
            pixels[i * (tile + 2) + j] =
                inside ? image.data + (y * dims[2] + x) * image.pitch : w->zeros;
        }
}

TC_INLINE bool read_tile(int tile, const tc_winograd *w, const tc_operands *o, corner at,
                         float *target) {
    const int64_t channels = w->product.depth, width = w->input_width;
    const float *pixels[SIDE * SIDE];
    find_pixels(tile, w, o, at, pixels);
    tc_vec energy = tc_splat(0);
    if (channels < TC_LANES) read_channels(tile, pixels, 0, channels, target, width, &energy);
    for (int64_t c = 0; channels >= TC_LANES && c < channels; c += TC_LANES)
        read_channels(tile, pixels, TC_MIN(c, channels - TC_LANES), TC_LANES, target, width,
                      &energy);
    /* A lone pixel gives some watched position at least three quarters of its magnitude. */
    if (!tc_lane_bits(~(energy < TC_WINOGRAD_ORDINARY * TC_WINOGRAD_ORDINARY / 2))) return true;
    return !tc_lane_bits(tc_is_nan(energy)) && !tc_winograd_has_outlier(w, pixels);
}

bool tc_winograd_read_tile(const tc_winograd *w, const tc_operands *o, int64_t tile,
                           float *transformed) {
    return w->tile == 2 ? read_tile(2, w, o, corner_of(w, tile), transformed)
                        : read_tile(4, w, o, corner_of(w, tile), transformed);
}

/* The part of a tile that lies inside the output. */
typedef struct destination {
    float *data;
    int64_t rows, columns, down, across;
    const float *scale, *bias;
} destination;

/* Turns a row of sums into outputs, but for what tc_finish_rows() does. */
TC_INLINE void finish(int count, const tc_winograd *w, destination to, int64_t c, int64_t lanes,
                      tc_vec *sums) {
    const tc_vec scale = to.scale ? tc_load_some(to.scale + c, lanes) : tc_splat(1),
                 shift = to.bias ? tc_load_some(to.bias + c, lanes) : tc_splat(0);
    TC_FOR (i, count) sums[i] = tc_fma(sums[i], scale, shift);
    tc_activate(&w->finish.early, count, sums);
}

TC_INLINE void write_channels(int tile, const tc_winograd *w, const float *products, int64_t c,
                              int64_t lanes, destination to) {
    const int side = tile + 2;
    tc_vec halfway[SIDE][SIDE];
    TC_FOR (x, side) {
        tc_vec m[SIDE];
        TC_FOR (y, side) m[y] = tc_load(products + (y * side + x) * w->output_width + c);
        tc_winograd_output(tile, m, halfway[x]);
    }
    /* The next tile's lines are claimed now, since another core may hold them. */
    if (c % 16 == 0)
        TC_FOR (y, tile)
            TC_FOR (x, tile)
                __builtin_prefetch(to.data + y * to.down + (x + tile) * to.across + c, 1);
    TC_FOR (y, tile) {
        if (y >= to.rows) break;
        tc_vec m[SIDE], result[SIDE];
        TC_FOR (x, side) m[x] = halfway[x][y];
        tc_winograd_output(tile, m, result);
        finish(tile, w, to, c, lanes, result);
        TC_FOR (x, tile)
            if (x < to.columns)
                tc_store_some(to.data + y * to.down + x * to.across + c, result[x], lanes);
    }
}

TC_INLINE int64_t first_pixel(const tc_operands *o, corner at) {
    const int64_t *dims = o->outputs[0]->shape.dims;
    return (at.image * dims[1] + at.top) * dims[2] + at.left;
}

TC_INLINE destination destination_of(int tile, const tc_operands *o, corner at) {
    const int64_t *dims = o->outputs[0]->shape.dims;
    const tc_rows y = tc_rows_from(tc_rows_of(o->outputs[0]), first_pixel(o, at), 0);
    return (destination){.data = y.data,
                         .rows = TC_MIN(dims[1] - at.top, tile),
                         .columns = TC_MIN(dims[2] - at.left, tile),
                         .down = dims[2] * y.pitch,
                         .across = y.pitch,
                         .scale = tc_floats_of(tc_operand(o, TC_IN_SCALE)),
                         .bias = tc_floats_of(tc_operand(o, TC_IN_BIAS))};
}

TC_INLINE void finish_rows(const tc_winograd *w, const tc_operands *o, corner at, destination to) {
    const int64_t *dims = o->outputs[0]->shape.dims;
    const tc_rows residual = tc_any_rows_of(o, TC_IN_RESIDUAL, first_pixel(o, at), 0);
    for (int64_t row = 0; row < to.rows; row++)
        tc_finish_rows(&w->finish, (tc_rows){to.data + row * to.down, to.across},
                       tc_any_rows_from(residual, row * dims[2], 0), to.columns, dims[3]);
}

TC_INLINE void write_tile(int tile, const tc_winograd *w, const tc_operands *o, corner at,
                          const float *products) {
    const int64_t channels = w->product.columns;
    const destination to = destination_of(tile, o, at);
    if (channels < TC_LANES) write_channels(tile, w, products, 0, channels, to);
    for (int64_t c = 0; channels >= TC_LANES && c < channels; c += TC_LANES)
        write_channels(tile, w, products, TC_MIN(c, channels - TC_LANES), TC_LANES, to);
    finish_rows(w, o, at, to);
}

void tc_winograd_write_tile(const tc_winograd *w, const tc_operands *o, int64_t tile,
                            const float *products) {
    if (w->tile == 2)
        write_tile(2, w, o, corner_of(w, tile), products);
    else
        write_tile(4, w, o, corner_of(w, tile), products);
}

void tc_winograd_direct_tile(const tc_winograd *w, const tc_operands *o, int64_t tile,
                             float *scratch, float *buffer) {
    const corner at = corner_of(w, tile);
    const destination to = destination_of(w->tile, o, at);
    const float *pixels[SIDE * SIDE];
    find_pixels(w->tile, w, o, at, pixels);
    tc_winograd_sum_directly(w, pixels, scratch, buffer);
    for (int64_t c = 0; c < w->product.columns; c += TC_LANES) {
        const int64_t lanes = w->product.columns - c;
        for (int64_t y = 0; y < to.rows; y++)
            for (int64_t x = 0; x < to.columns; x++) {
                tc_vec sum = tc_load_some(scratch + (y * w->tile + x) * w->output_width + c, lanes);
                finish(1, w, to, c, lanes, &sum);
                tc_store_some(to.data + y * to.down + x * to.across + c, sum, lanes);
            }
    }
    finish_rows(w, o, at, to);
}
