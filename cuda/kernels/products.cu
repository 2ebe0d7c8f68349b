/* What the libraries leave to us of convolutions and matrix products: the rest of an epilogue, and
 * plain versions of both for shapes that they refuse or that are too small to be worth rounding. */
#include "cuda/kernels/finisher.cuh"
#include "cuda/kernels/window.cuh"

namespace {

template <typename T, int N>
__global__ void finish_sums(const T *sums, int64_t pitch, int64_t count, tc_divisor vectors,
                            const tc_finisher finisher) {
    /* Around a library's layers, the next is large too. Started early, its blocks would crowd onto
     * the multiprocessors that are free first. */
    tc_await_earlier_kernels(false);
    int64_t row = tc_thread_index();
    if (row >= count) return;
    const int64_t channel = vectors.split(row) * N;
    float values[N];
    tc_load_floats(sums + row * pitch + channel, values);
    /* An activation or a residual could make a finite number, or NaN, of a sum that overflowed. */
    if constexpr (sizeof(T) == sizeof(__half)) tc_watch_range(values, finisher.overflow);
    finisher.store(values, row, channel);
}

template <typename T>
__device__ float dot(const T *x, const T *w, int64_t w_step, int64_t length, float sum) {
    for (int64_t k = 0; k < length; k++)
        sum = fmaf(tc_to_float(x[k]), tc_to_float(w[k * w_step]), sum);
    return sum;
}

template <typename T> struct conv_arguments {
    tc_image_grid grid;
    tc_image<T> x;
    const T *weights;
    int64_t group_inputs;
    tc_divisor group_outputs;
    tc_window2d window;
    tc_finisher finisher;
};

/* The input position that reaches `output` through `tap`, or a negative number. */
template <bool TRANSPOSED>
__device__ int64_t source_of(const tc_window2d &window, int axis, int64_t output, int64_t tap) {
    const int64_t shift = tap * window.dilation[axis] - window.pad_begin[axis];
    const int64_t stride = window.stride[axis];
    if (!TRANSPOSED) return output * stride + shift;
    return (output - shift) % stride == 0 ? (output - shift) / stride : -1;
}

template <typename T, bool TRANSPOSED> __global__ void direct_conv(const conv_arguments<T> args) {
    tc_await_earlier_kernels();
    const int64_t index = tc_thread_index();
    if (index >= args.grid.count) return;
    const tc_position at = args.grid.template position<1>(index);
    int64_t group = at.channel;
    const int64_t member = args.group_outputs.split(group), first = group * args.group_inputs;
    const int64_t width = args.window.kernel[1], taps = args.window.kernel[0] * width;
    const int64_t tap_step = TRANSPOSED ? args.group_outputs.value : args.group_inputs;
    const T *filter = TRANSPOSED ? args.weights + first * taps * tap_step + member
                                 : args.weights + at.channel * taps * tap_step;
    float sum[1] = {};
    for (int64_t i = 0; i < args.window.kernel[0]; i++) {
        const int64_t row = source_of<TRANSPOSED>(args.window, 0, at.row, i);
        for (int64_t j = 0; j < width && tc_is_inside(row, args.x.height); j++) {
            const int64_t column = source_of<TRANSPOSED>(args.window, 1, at.column, j);
            if (!tc_is_inside(column, args.x.width)) continue;
            sum[0] =
                dot(args.x.at(at.image, row, column, first), filter + (i * width + j) * tap_step,
                    TRANSPOSED ? taps * tap_step : 1, args.group_inputs, sum[0]);
        }
    }
    args.finisher.store(sum, at.pixel, at.channel);
}

template <typename T> struct matmul_arguments {
    tc_walk<2> rows; /* of the output; gives the row of x and the matrix of w */
    tc_divisor columns;
    const T *x, *w;
    int64_t depth, depth_step, column_step;
    tc_finisher finisher;
};

template <typename T>
__global__ void direct_matmul(const __grid_constant__ matmul_arguments<T> args) {
    tc_await_earlier_kernels();
    int64_t row = tc_thread_index(), at[2];
    const int64_t column = args.columns.split(row);
    if (row >= args.rows.count) return;
    args.rows.locate(row, at);
    const T *w = args.w + at[1] + column * args.column_step;
    float sum[1] = {dot(args.x + at[0], w, args.depth_step, args.depth, 0)};
    args.finisher.store(sum, row, column);
}

} // namespace

cudaError_t tc_launch_finish(const tc_epilogue_operands *finish, const tc_tensor *sums,
                             const tc_tensor *y, cudaStream_t stream) {
    return tc_with_float(sums->type, [&](auto element) {
        using T = decltype(element);
        constexpr int WIDE = 16 / sizeof(T);
        const bool wide =
            tc_rows_have_vectors(sums, WIDE) && tc_finish_has_vectors(finish, y, WIDE);
        const int64_t lanes = wide ? WIDE : 1, count = tc_count(y) / lanes;
        return tc_launch(wide ? finish_sums<T, WIDE> : finish_sums<T, 1>, tc_grid_for(count),
                         stream, static_cast<const T *>(sums->data), tc_pitch(sums), count,
                         tc_divisor_for(tc_shape_last(&y->shape) / lanes),
                         tc_finisher_for(finish, y));
    });
}

cudaError_t tc_launch_direct_conv(const tc_conv_params *conv, bool transposed,
                                  const tc_epilogue_operands *finish, const tc_tensor *x,
                                  const void *weights, const tc_tensor *y, cudaStream_t stream) {
    return tc_with_float(x->type, [&](auto element) {
        using T = decltype(element);
        const conv_arguments<T> args = {tc_image_grid_for(y, 1),
                                        tc_image_for<T>(x),
                                        static_cast<const T *>(weights),
                                        x->shape.dims[3] / conv->groups,
                                        tc_divisor_for(y->shape.dims[3] / conv->groups),
                                        conv->window,
                                        tc_finisher_for(finish, y)};
        return tc_launch(transposed ? direct_conv<T, true> : direct_conv<T, false>,
                         tc_grid_for(args.grid.count), stream, args);
    });
}

cudaError_t tc_launch_direct_matmul(bool transpose_w, const tc_epilogue_operands *finish,
                                    const tc_tensor *x, const tc_tensor *w, const tc_tensor *y,
                                    cudaStream_t stream) {
    const int64_t depth = tc_shape_last(&x->shape), columns = tc_shape_last(&y->shape);
    tc_layout<2> rows = {y->shape};
    tc_broadcast_strides(x, &y->shape, rows.strides[0]);
    tc_broadcast_strides(w, &y->shape, rows.strides[1]);
    rows.shape.rank--;
    rows.strides[1][rows.shape.rank - 1] = 0;
    rows.merge();
    return tc_with_float(x->type, [&](auto element) {
        using T = decltype(element);
        const matmul_arguments<T> args = {rows.walk(),
                                          tc_divisor_for(columns),
                                          static_cast<const T *>(x->data),
                                          static_cast<const T *>(w->data),
                                          depth,
                                          transpose_w ? 1 : columns,
                                          transpose_w ? depth : 1,
                                          tc_finisher_for(finish, y)};
        return tc_launch(direct_matmul<T>, tc_grid_for(tc_count(y)), stream, args);
    });
}
