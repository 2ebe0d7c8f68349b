/* TC_PRIM_Resize, from its tables of source positions. */
#include "engine/cpu/kernels/opcodes.h"
#include "engine/cpu/kernels/vector.h"

TC_INLINE tc_vec mix(tc_vec first, tc_vec second, float share) {
    return tc_fma(second, tc_splat(share), first * (1 - share));
}

/* Two source positions along an axis, and the share of the second. */
typedef struct pair {
    int64_t first, second;
    float share;
} pair;

/* A pixel with no share may be infinite, so the other one takes its place and each gives half. */
TC_INLINE pair pair_at(const int32_t *positions, const float *shares, int64_t i) {
    const pair p = {positions[2 * i], positions[2 * i + 1], shares[i]};
    if (p.share == 0) return (pair){p.first, p.first, 0.5F};
    return p.share == 1 ? (pair){p.second, p.second, 0.5F} : p;
}

static void blend_pixel(const float *upper, const float *lower, int64_t across, float down_share,
                        float across_share, float *y, int64_t channels) {
    for (int64_t c = 0; c < channels; c += TC_LANES) {
        const int64_t left = channels - c;
        const tc_vec top = mix(tc_load_some(upper + c, left),
                               tc_load_some(upper + across + c, left), across_share);
        const tc_vec bottom = mix(tc_load_some(lower + c, left),
                                  tc_load_some(lower + across + c, left), across_share);
        tc_store_some(y + c, mix(top, bottom, down_share), left);
    }
}

static void resize_rows(const void *argument, size_t thread TC_UNUSED, int64_t begin, int64_t end) {
    const tc_operands *o = argument;
    const bool nearest = ((const tc_resize_params *)o->params)->nearest;
    const int32_t *rows = o->inputs[TC_IN_ROWS]->data, *columns = o->inputs[TC_IN_COLUMNS]->data;
    const float *row_shares = o->inputs[TC_IN_ROW_WEIGHTS]->data,
                *column_shares = o->inputs[TC_IN_COLUMN_WEIGHTS]->data;
    const int64_t *from = o->inputs[0]->shape.dims, *to = o->outputs[0]->shape.dims,
                  channels = to[3];
    const tc_rows x = tc_rows_of(o->inputs[0]), y = tc_rows_of(o->outputs[0]);
    for (int64_t row = begin; row < end; row++) {
        const int64_t r = row % to[1], first_row = row / to[1] * from[1];
        const pair down = nearest ? (pair){rows[2 * r]} : pair_at(rows, row_shares, r);
        const float *upper = x.data + (first_row + down.first) * from[2] * x.pitch;
        const float *lower = x.data + (first_row + down.second) * from[2] * x.pitch;
        for (int64_t i = 0; i < to[2]; i++) {
            float *pixel = y.data + (row * to[2] + i) * y.pitch;
            if (nearest) {
                tc_copy_floats(pixel, upper + columns[2 * i] * x.pitch, channels);
                continue;
            }
            const pair across = pair_at(columns, column_shares, i);
            const int64_t at = across.first * x.pitch;
            blend_pixel(upper + at, lower + at, across.second * x.pitch - at, down.share,
                        across.share, pixel, channels);
        }
    }
}

static tc_status run(const tc_launch *launch) {
    const int64_t *to = launch->operands.outputs[0]->shape.dims;
    tc_parallel(launch->queue, to[0] * to[1], (double)to[2] * (8 + (double)to[3] / 2), resize_rows,
                &launch->operands);
    return TERCEL_OK;
}

TC_CPU_KERNELS(resize,
               TC_KERNEL(TC_PRIM_Resize, "resize", .flags = TC_PITCHED_INPUTS | TC_PITCHED_OUTPUT | TC_SKIPS_PADDING,
                         .supports = tc_takes_float32, .run = run));
