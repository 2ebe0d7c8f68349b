/* Which pixels GridSample reads along one axis, and with what weights.
 *
 * TC_PRIM_GridSample (no reference) is its form for images: X [B,H,W,C] and the float32 GRID
 * [B,h,w,2] give [B,h,w,C]. */
#pragma once

#include "engine/ops/image/grid_params.h"
#include "plugins/common/shared.h"

enum { TC_GRID_LONGEST = 1 << 24, TC_GRID_MOST_TAPS = 4 };

typedef struct tc_grid_taps {
    int32_t pixel[TC_GRID_MOST_TAPS]; /* negative for a zero of the padding */
    float weight[TC_GRID_MOST_TAPS];
} tc_grid_taps;

TC_SHARED int32_t tc_grid_pixel(const tc_grid_sample_params *g, int32_t at, int32_t size) {
    if (at >= 0 && at < size) return at;
    if (g->padding == TC_GRID_ZEROS) return -1;
    if (g->padding == TC_GRID_BORDER || size == 1) return at < 0 ? 0 : size - 1;
    /* The mirror stands on the last pixel's centre with aligned corners, and else on its edge. */
    const int32_t period = 2 * (size - g->align_corners), phase = (at % period + period) % period;
    return phase < size ? phase : period - phase - !g->align_corners;
}

/* Keys' cubic with a = -0.75, at a distance of at most 1 and of 1 to 2. */
TC_SHARED float tc_cubic_near(float distance) {
    return (1.25F * distance - 2.25F) * distance * distance + 1;
}

TC_SHARED float tc_cubic_far(float distance) {
    return ((-0.75F * distance + 3.75F) * distance - 6) * distance + 3;
}

/* `taps` repeats g->taps, for callers that have it as a constant. NaN lies far before the start. */
TC_SHARED tc_grid_taps tc_grid_locate(const tc_grid_sample_params *g, int taps, float coordinate,
                                      int32_t size) {
    const float exact = g->in_pixels       ? coordinate
                        : g->align_corners ? (coordinate + 1) / 2 * (float)(size - 1)
                                           : ((coordinate + 1) * (float)size - 1) / 2;
    const float at = tc_confine(exact, -1e9F, 1e9F), whole = taps == 1 ? rintf(at) : floorf(at);
    const float fraction = at - whole;
    tc_grid_taps result = {{0}, {taps == 1 ? 1 : 1 - fraction, fraction}};
    if (taps == 4) {
        result.weight[0] = tc_cubic_far(1 + fraction);
        result.weight[1] = tc_cubic_near(fraction);
        result.weight[2] = tc_cubic_near(1 - fraction);
        result.weight[3] = tc_cubic_far(2 - fraction);
    }
    for (int k = 0; k < taps; k++)
        result.pixel[k] = tc_grid_pixel(g, (int32_t)whole + k - (taps == 4), size);
    return result;
}

/* The operands of TC_PRIM_GridSample. */
typedef struct tc_grid_problem {
    tc_grid_sample_params params;
    int element_size; /* of X and the output */
    const void *x;
    const float *grid;
    void *output;
    int32_t height, width;
    int64_t channels, points, image_points;
    int64_t x_pitch, grid_pitch, output_pitch;
} tc_grid_problem;
