/* TC_PRIM_GridSample on the CPU: a point's pixels are found once and summed a vector at a time. */
#include "engine/cpu/cpu.h"
#include "engine/cpu/kernels/vector.h"
#include "plugins/grid_sample/problem.h"

typedef struct terms {
    const float *pixel[TC_GRID_MOST_TAPS * TC_GRID_MOST_TAPS];
    float weight[TC_GRID_MOST_TAPS * TC_GRID_MOST_TAPS];
} terms;

TC_INLINE void sum_lanes(const terms *t, int count, float *target, int64_t c, int64_t lanes) {
    tc_vec sum = {0};
    for (int k = 0; k < count; k++)
        sum = tc_fma(tc_splat(t->weight[k]), tc_load_some(t->pixel[k] + c, lanes), sum);
    tc_store_some(target + c, sum, lanes);
}

TC_INLINE void sum_channels(const terms *t, int count, float *target, int64_t channels) {
    int64_t c = 0;
    for (; c + TC_LANES <= channels; c += TC_LANES) sum_lanes(t, count, target, c, TC_LANES);
    if (c < channels) sum_lanes(t, count, target, c, channels - c);
}

TC_INLINE void sample_point(const tc_grid_problem *p, int taps, const float *image, int64_t point) {
    const float *at = p->grid + point * p->grid_pitch;
    const tc_grid_taps x = tc_grid_locate(&p->params, taps, at[0], p->width);
    const tc_grid_taps y = tc_grid_locate(&p->params, taps, at[1], p->height);
    terms t;
    int count = 0;
    for (int i = 0; i < taps; i++) {
        for (int j = 0; j < taps; j++) {
            if (y.pixel[i] < 0 || x.pixel[j] < 0) continue;
            t.pixel[count] = image + ((int64_t)y.pixel[i] * p->width + x.pixel[j]) * p->x_pitch;
            t.weight[count++] = y.weight[i] * x.weight[j];
        }
    }
    float *target = (float *)p->output + point * p->output_pitch;
    if (count == taps * taps)
        sum_channels(&t, taps * taps, target, p->channels);
    else
        sum_channels(&t, count, target, p->channels);
}

static void sample_points(const void *argument, size_t thread TC_UNUSED, int64_t begin,
                          int64_t end) {
    const tc_grid_problem p = *(const tc_grid_problem *)argument;
    for (int64_t point = begin, n = begin / p.image_points; point < end; n++) {
        const float *image = (const float *)p.x + n * p.height * p.width * p.x_pitch;
        for (const int64_t last = TC_MIN((n + 1) * p.image_points, end); point < last; point++) {
            if (p.params.taps == 2)
                sample_point(&p, 2, image, point);
            else
                sample_point(&p, p.params.taps, image, point);
        }
    }
}

static tc_status run(const tc_launch *launch) {
    const tc_grid_problem p = tc_grid_describe(&launch->operands);
    const double cost = 40 + p.params.taps * p.params.taps * (double)p.channels / TC_LANES;
    tc_parallel(launch->queue, p.points, cost, sample_points, &p);
    return TERCEL_OK;
}

TC_CPU_KERNELS(grid_sample, TC_KERNEL(TC_PRIM_GridSample, "grid_sample",
                                      .flags = TC_PITCHED_INPUTS | TC_PITCHED_OUTPUT, .run = run));
