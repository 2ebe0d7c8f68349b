/* What cuDNN leaves to us of quantized networks: conversions, pooling, depthwise and small layers,
 * and the epilogues that it cannot fuse. */
#include "cuda/kernels/integer.h"

#include "cuda/kernels/levels.cuh"

namespace {

constexpr int WIDE = 4; /* channels for each thread, where the tensors allow it */

bool is_wide(const tc_tensor *x, const tc_tensor *y, const tc_tensor *residual = nullptr) {
    return tc_rows_have_vectors(x, WIDE) && tc_rows_have_vectors(y, WIDE) &&
           (!residual || tc_rows_have_vectors(residual, WIDE));
}

template <int N>
__global__ void finish_reals(const float *reals, int64_t pitch, int64_t count, tc_divisor vectors,
                             const tc_level_finisher finish) {
    tc_await_earlier_kernels();
    int64_t row = tc_thread_index();
    if (row >= count) return;
    const int64_t channel = vectors.split(row) * N;
    float values[N];
    tc_load_floats(reals + row * pitch + channel, values);
    finish.store(values, row, channel);
}

struct conv_arguments {
    tc_image_grid grid;
    tc_level_image x;
    const int8_t *weights;
    const float *scale, *bias;
    int64_t outputs, group_inputs;
    tc_divisor group_outputs;
    tc_window2d window;
    int zero;
    tc_level_finisher finish;
};

/* With more than one lane the layer is depthwise, so that input and output channels line up. */
template <int N> __global__ void convolve(const __grid_constant__ conv_arguments args) {
    tc_await_earlier_kernels();
    const int64_t index = tc_thread_index();
    if (index >= args.grid.count) return;
    const tc_position at = args.grid.position<N>(index);
    const tc_taps down = tc_taps_inside(args.window, 0, at.row, args.x.height),
                  across = tc_taps_inside(args.window, 1, at.column, args.x.width);
    int64_t group = at.channel;
    args.group_outputs.split(group);
    int sums[N] = {}, levels[N];
    for (int64_t i = down.first; i < down.end; i++)
        for (int64_t j = across.first; j < across.end; j++) {
            const uint8_t *x =
                args.x.at(at.image, down.at(i), across.at(j), group * args.group_inputs);
            const int8_t *w = args.weights + at.channel +
                              (i * args.window.kernel[1] + j) * args.group_inputs * args.outputs;
            for (int64_t k = 0; k < args.group_inputs; k++, w += args.outputs) {
                const auto weights = *reinterpret_cast<const tc_vector<int8_t, N> *>(w);
                args.x.load(x + k, levels);
                for (int lane = 0; lane < N; lane++)
                    sums[lane] += (levels[lane] - args.zero) * weights.lanes[lane];
            }
        }
    float values[N];
    for (int lane = 0; lane < N; lane++)
        values[lane] =
            fmaf((float)sums[lane], args.scale[at.channel + lane], args.bias[at.channel + lane]);
    args.finish.store(values, at.pixel, at.channel);
}

template <int N>
__global__ void copy_signed(tc_image_grid grid, tc_level_image x, int64_t top, int64_t left,
                            int zero, uint8_t *y, int64_t pitch) {
    tc_await_earlier_kernels();
    const int64_t index = tc_thread_index();
    if (index >= grid.count) return;
    const tc_position at = grid.position<N>(index);
    int levels[N];
    for (int &level : levels) level = zero;
    if (tc_is_inside(at.row - top, x.height) && tc_is_inside(at.column - left, x.width))
        x.load(x.at(at.image, at.row - top, at.column - left, at.channel), levels);
    tc_store_levels(y + at.pixel * pitch + at.channel, levels, 0);
}

template <int N>
__global__ void pool_levels(tc_image_grid grid, tc_level_image x, const tc_window2d window,
                            uint8_t *y, int64_t pitch) {
    tc_await_earlier_kernels();
    const int64_t index = tc_thread_index();
    if (index >= grid.count) return;
    const tc_position at = grid.position<N>(index);
    const tc_taps down = tc_taps_inside(window, 0, at.row, x.height),
                  across = tc_taps_inside(window, 1, at.column, x.width);
    int best[N], levels[N];
    for (int &level : best) level = INT8_MIN;
    for (int64_t i = down.first; i < down.end; i++)
        for (int64_t j = across.first; j < across.end; j++) {
            x.load(x.at(at.image, down.at(i), across.at(j), at.channel), levels);
            for (int lane = 0; lane < N; lane++) best[lane] = TC_MAX(best[lane], levels[lane]);
        }
    tc_store_levels(y + at.pixel * pitch + at.channel, best, x.flip);
}

} // namespace

cudaError_t tc_launch_integer_finish(const tc_integer_finish *finish, const tc_tensor *reals,
                                     cudaStream_t stream) {
    const bool wide = is_wide(reals, finish->y, finish->residual);
    const int64_t lanes = wide ? WIDE : 1, count = tc_count(finish->y) / lanes;
    return tc_launch(wide ? finish_reals<WIDE> : finish_reals<1>, tc_grid_for(count), stream,
                     static_cast<const float *>(reals->data), tc_pitch(reals), count,
                     tc_divisor_for(tc_shape_last(&reals->shape) / lanes),
                     tc_level_finisher_for(finish));
}

cudaError_t tc_launch_integer_conv(const tc_integer_finish *finish, const tc_tensor *x,
                                   const int8_t *weights, const float *scale, const float *bias,
                                   cudaStream_t stream) {
    const tc_conv_params *conv = &finish->params->conv;
    const int64_t inputs = x->shape.dims[3], outputs = finish->y->shape.dims[3];
    const bool wide = inputs == conv->groups && outputs == conv->groups &&
                      is_wide(x, finish->y, finish->residual);
    const conv_arguments args = {tc_image_grid_for(finish->y, wide ? WIDE : 1),
                                 tc_levels_of(x),
                                 weights,
                                 scale,
                                 bias,
                                 outputs,
                                 inputs / conv->groups,
                                 tc_divisor_for(outputs / conv->groups),
                                 conv->window,
                                 finish->params->x_zero - tc_flip_of(x->type),
                                 tc_level_finisher_for(finish)};
    return tc_launch(wide ? convolve<WIDE> : convolve<1>, tc_grid_for(args.grid.count), stream,
                     args);
}

cudaError_t tc_launch_signed_image(const tc_tensor *x, const int64_t *top_left, int32_t zero,
                                   const tc_tensor *y, cudaStream_t stream) {
    const bool wide = is_wide(x, y);
    const tc_image_grid grid = tc_image_grid_for(y, wide ? WIDE : 1);
    return tc_launch(wide ? copy_signed<WIDE> : copy_signed<1>, tc_grid_for(grid.count), stream,
                     grid, tc_levels_of(x), top_left[0], top_left[1], zero,
                     static_cast<uint8_t *>(y->data), tc_pitch(y));
}

cudaError_t tc_launch_level_pool(const tc_window2d *window, const tc_tensor *x, const tc_tensor *y,
                                 cudaStream_t stream) {
    const bool wide = is_wide(x, y);
    const tc_image_grid grid = tc_image_grid_for(y, wide ? WIDE : 1);
    return tc_launch(wide ? pool_levels<WIDE> : pool_levels<1>, tc_grid_for(grid.count), stream,
                     grid, tc_levels_of(x), *window, static_cast<uint8_t *>(y->data), tc_pitch(y));
}
