/* The reference kernels of convolution. Both work on four positions at a time, which gives the
 * processor independent sums to overlap and reads the weights a quarter as often. */
#include "engine/ops/image/convolution.h"

#include <string.h>

enum { LANES = 4 };

typedef struct workspace {
    const tc_convolution *conv;
    int64_t pixels, positions, taps;
    double *weights;
    double (*patch)[LANES]; /* what one group's weights multiply */
    tc_tap *inside[LANES];
    int64_t inside_count[LANES];
    int lanes; /* those in use */
} workspace;

static tc_status open_workspace(tc_pool *pool, const tc_convolution *conv, const tc_tensor *w,
                                int64_t depth, workspace *work) {
    const tc_window *window = &conv->window;
    *work = (workspace){.conv = conv,
                        .pixels = tc_shape_count(&window->image),
                        .positions = tc_shape_count(&window->positions),
                        .taps = tc_shape_count(&window->kernel)};
    TC_TRY_MEMORY(work->weights = tc_pool_uninitialized(pool, (size_t)tc_count(w), sizeof(double)));
    TC_NEW(work->patch, pool, (size_t)depth);
    for (int lane = 0; lane < LANES; lane++)
        TC_TRY_MEMORY(work->inside[lane] = tc_allocate_taps(pool, window));
    const int64_t count = tc_count(w);
    for (int64_t i = 0; i < count; i++) work->weights[i] = tc_real_at(w, i);
    return TERCEL_OK;
}

static void move_to(workspace *work, int64_t position) {
    work->lanes = (int)TC_MIN(LANES, work->positions - position);
    for (int lane = 0; lane < work->lanes; lane++)
        work->inside_count[lane] =
            tc_list_taps(&work->conv->window, position + lane, work->inside[lane]);
}

static void multiply_patch(const workspace *work, const double *weight, int64_t step, int64_t depth,
                           double *sums) {
    double a = 0, b = 0, c = 0, d = 0;
    for (int64_t k = 0; k < depth; k++) {
        const double factor = weight[k * step], *values = work->patch[k];
        a += factor * values[0];
        b += factor * values[1];
        c += factor * values[2];
        d += factor * values[3];
    }
    memcpy(sums, (const double[LANES]){a, b, c, d}, LANES * sizeof *sums);
}

static void gather_patch(const workspace *work, const tc_tensor *x, int64_t first_plane) {
    const int64_t channels = work->conv->inputs;
    memset(work->patch, 0, (size_t)(channels * work->taps) * sizeof *work->patch);
    for (int64_t c = 0; c < channels; c++) {
        const int64_t plane = (first_plane + c) * work->pixels;
        double(*patch)[LANES] = work->patch + c * work->taps;
        for (int lane = 0; lane < work->lanes; lane++) {
            const tc_tap *tap = work->inside[lane], *end = tap + work->inside_count[lane];
            for (; tap < end; tap++) patch[tap->weight][lane] = tc_real_at(x, plane + tap->pixel);
        }
    }
}

/* `group` counts on through the batch. */
static void convolve_group(const workspace *work, int64_t group, int64_t position,
                           const tc_tensor *bias, const tc_tensor *y) {
    const tc_convolution *conv = work->conv;
    const int64_t depth = conv->inputs * work->taps, first = group % conv->groups * conv->outputs;
    for (int64_t m = 0; m < conv->outputs; m++) {
        const double offset = bias ? tc_real_at(bias, first + m) : 0;
        const int64_t at = (group * conv->outputs + m) * work->positions + position;
        double sums[LANES];
        multiply_patch(work, work->weights + (first + m) * depth, 1, depth, sums);
        for (int lane = 0; lane < work->lanes; lane++)
            tc_set_real(y, at + lane, sums[lane] + offset);
    }
}

tc_status tc_convolve(tc_pool *scratch, const tc_convolution *conv, const tc_tensor *x,
                      const tc_tensor *w, const tc_tensor *bias, const tc_tensor *y) {
    workspace work;
    TC_TRY(open_workspace(scratch, conv, w, tc_shape_span(&w->shape, 1, w->shape.rank), &work));
    for (int64_t n = 0; n < conv->batch; n++)
        for (int64_t position = 0; position < work.positions; position += LANES) {
            move_to(&work, position);
            for (int64_t group = n * conv->groups; group < (n + 1) * conv->groups; group++) {
                gather_patch(&work, x, group * conv->inputs);
                convolve_group(&work, group, position, bias, y);
            }
        }
    return TERCEL_OK;
}

/* Adds the current positions of one group to its output planes. */
static void spread_patch(const workspace *work, const double *weights, double *planes) {
    const tc_convolution *conv = work->conv;
    const int64_t step = conv->outputs * work->taps;
    for (int64_t m = 0; m < conv->outputs; m++) {
        int64_t next[LANES] = {0};
        for (int64_t k = 0; k < work->taps; k++) {
            double sums[LANES];
            multiply_patch(work, weights + m * work->taps + k, step, conv->inputs, sums);
            for (int lane = 0; lane < work->lanes; lane++) {
                const tc_tap *tap = &work->inside[lane][next[lane]];
                if (next[lane] == work->inside_count[lane] || tap->weight != k) continue;
                planes[m * work->pixels + tap->pixel] += sums[lane];
                next[lane]++;
            }
        }
    }
}

static void spread_group(workspace *work, int64_t group, const tc_tensor *x, double *planes) {
    const tc_convolution *conv = work->conv;
    const double *weights =
        work->weights + group % conv->groups * conv->inputs * conv->outputs * work->taps;
    for (int64_t position = 0; conv->inputs > 0 && position < work->positions; position += LANES) {
        move_to(work, position);
        for (int64_t c = 0; c < conv->inputs; c++)
            for (int lane = 0; lane < work->lanes; lane++)
                work->patch[c][lane] =
                    tc_real_at(x, (group * conv->inputs + c) * work->positions + position + lane);
        spread_patch(work, weights, planes);
    }
}

tc_status tc_convolve_transposed(tc_pool *scratch, const tc_convolution *conv, const tc_tensor *x,
                                 const tc_tensor *w, const tc_tensor *bias, const tc_tensor *y) {
    workspace work;
    double *planes;
    TC_TRY(open_workspace(scratch, conv, w, conv->inputs, &work));
    const int64_t count = conv->outputs * work.pixels;
    TC_NEW(planes, scratch, (size_t)count);
    for (int64_t group = 0; group < conv->batch * conv->groups; group++) {
        const int64_t first = group % conv->groups * conv->outputs;
        for (int64_t i = 0; i < count; i++)
            planes[i] = bias ? tc_real_at(bias, first + i / work.pixels) : 0;
        spread_group(&work, group, x, planes);
        for (int64_t i = 0; i < count; i++) tc_set_real(y, group * count + i, planes[i]);
    }
    return TERCEL_OK;
}
