/* The coordinate transforms and interpolation kernels of Resize. */
#include "engine/ops/image/resample.h"

#include <math.h>

static double to_float32(double x) {
    return (float)x;
}

static double unrounded(double x) {
    return x;
}

/* A given scale such as 0.7 is slightly off, which matters where the nearest pixel is a close call.
 * Rounding each step to float32 mostly cancels that, and is what ONNX Runtime does. */
static bool steps_in_float32(const tc_resized_axis *axis) {
    return axis->scale_is_given && axis->from <= 1 << 24 && axis->to <= 1 << 23;
}

/* `step` rounds the result of each operation. */
static double source_position(const tc_resampling *how, const tc_resized_axis *axis, double x,
                              double (*step)(double)) {
    const double from = (double)axis->from, to = (double)axis->to;
    const double centre = (x + 0.5) * axis->unscaled / axis->scaled;
    switch (how->coordinates) {
    case TC_HALF_PIXEL: return step(step(centre) - 0.5);
    case TC_HALF_PIXEL_SYMMETRIC: {
        const double filled = step(to / step(from * axis->scaled / axis->unscaled));
        return step(step(from / 2 * step(1 - filled)) + centre - 0.5);
    }
    case TC_PYTORCH_HALF_PIXEL: return to > 1 ? step(step(centre) - 0.5) : 0;
    case TC_ALIGN_CORNERS: return to > 1 ? x * (from - 1) / (to - 1) : 0;
    case TC_ASYMMETRIC: return step(x * axis->unscaled / axis->scaled);
    case TC_TF_HALF_PIXEL: return step(centre);
    case TC_TF_CROP: break;
    }
    if (to == 1) return step(step(axis->start + axis->end) / 2 * (from - 1));
    const double offset =
        step(step(step(x * step(axis->end - axis->start)) * (from - 1)) / (to - 1));
    return step(step(axis->start * (from - 1)) + offset);
}

static double nearest_position(const tc_resampling *how, const tc_resized_axis *axis,
                               double target) {
    const bool in_float32 = steps_in_float32(axis);
    const double x = source_position(how, axis, target, in_float32 ? to_float32 : unrounded);
    const double near_tie = in_float32 ? 1e-6 : 0;
    switch (how->nearest) {
    case TC_HALF_DOWN: return ceil(x - 0.5 - near_tie);
    case TC_HALF_UP: return floor(x + 0.5 + near_tie);
    case TC_ALWAYS_DOWN: return floor(x);
    case TC_ALWAYS_UP: return ceil(x);
    case TC_UP_WHEN_SHRINKING: break;
    }
    return axis->scaled < axis->unscaled ? ceil(x) : floor(x);
}

static double kernel_at(const tc_resampling *how, double distance) {
    const double x = fabs(distance), a = how->cubic_a;
    if (how->interpolation == TC_LINEAR) return fmax(1 - x, 0);
    if (x <= 1) return ((a + 2) * x - (a + 3)) * x * x + 1;
    return x < 2 ? a * (((x - 5) * x + 8) * x - 4) : 0;
}

static int64_t clamp_inside(const tc_resized_axis *axis, double position) {
    return (int64_t)fmax(fmin(position, (double)(axis->from - 1)), 0);
}

/* Antialiasing widens the kernel by this much when the axis shrinks. */
static double stretch(const tc_resampling *how, const tc_resized_axis *axis) {
    return how->antialias ? fmax(fmin(axis->unscaled / axis->scaled, 2 * (double)axis->from), 1)
                          : 1;
}

static void weigh_neighbours(const tc_resampling *how, const tc_resized_axis *axis, double x,
                             int64_t width, int64_t *sources, double *weights) {
    const double first = floor(x) + 1 - 0.5 * (double)width;
    double total = 0;
    for (int64_t k = 0; k < width; k++) {
        const double position = first + (double)k;
        sources[k] = clamp_inside(axis, position);
        const bool excluded = how->exclude_outside && (double)sources[k] != position;
        weights[k] = excluded ? 0 : kernel_at(how, (position - x) / stretch(how, axis));
        total += weights[k];
    }
    for (int64_t k = 0; total != 0 && k < width; k++) weights[k] /= total;
}

static int64_t filter_width(const tc_resampling *how, const tc_resized_axis *axis) {
    if (how->interpolation == TC_NEAREST) return 1;
    return 2 * (int64_t)ceil((how->interpolation == TC_CUBIC ? 2 : 1) * stretch(how, axis));
}

tc_status tc_make_filter(tc_pool *pool, const tc_resampling *how, const tc_resized_axis *axis,
                         tc_filter *filter) {
    const int64_t width = filter_width(how, axis);
    *filter = (tc_filter){width};
    TC_TRY_MEMORY(filter->sources = tc_pool_zeroed(pool, axis->to, width * sizeof(int64_t)));
    TC_TRY_MEMORY(filter->weights = tc_pool_zeroed(pool, axis->to, width * sizeof(double)));
    TC_NEW(filter->outside, pool, axis->to);
    for (int64_t i = 0; i < axis->to; i++) {
        const double x = source_position(how, axis, (double)i, unrounded);
        filter->outside[i] =
            how->coordinates == TC_TF_CROP && !(x >= 0 && x <= (double)(axis->from - 1));
        filter->extrapolates |= filter->outside[i];
        if (filter->outside[i]) continue;
        if (how->interpolation == TC_NEAREST) {
            filter->sources[i] = clamp_inside(axis, nearest_position(how, axis, (double)i));
            filter->weights[i] = 1;
        } else {
            weigh_neighbours(how, axis, x, width, filter->sources + i * width,
                             filter->weights + i * width);
        }
    }
    return TERCEL_OK;
}
