/* Depthwise convolution with its whole epilogue. It is bound by memory, not arithmetic, so the
 * common windows compute several pixels of a row from one set of loads.
 *
 *   a thread for each 4 pixels by 4 channels    NHWC; neighbouring threads take the next channels
 *     for each row of the window                its pixels are loaded into registers once
 *       for each tap of that row                the filters are [tap][channel]
 *         sum[pixel][channel] += x[pixel * stride + tap][channel] * filter[tap][channel] */
#include "cuda/kernels/finisher.cuh"
#include "cuda/kernels/window.cuh"

namespace {

/* Small blocks spread the small images of a network's last stages over more of the GPU. */
constexpr int LANES = 4, SPAN = 4, THREADS = 128;

template <typename T> struct arguments {
    tc_image_grid grid;
    tc_image<T> x;
    const float *weights;
    int64_t channels;
    tc_window2d window;
    tc_finisher finisher;
};

template <int N>
__device__ void accumulate(float (&sums)[N], const float (&x)[N], const float (&w)[N]) {
    for (int lane = 0; lane < N; lane++) sums[lane] = fmaf(x[lane], w[lane], sums[lane]);
}

template <typename T, int N> __global__ void any_window(const arguments<T> args) {
    tc_await_earlier_kernels();
    const int64_t index = tc_thread_index();
    if (index >= args.grid.count) return;
    const tc_position at = args.grid.template position<N>(index);
    const tc_taps rows = tc_taps_inside(args.window, 0, at.row, args.x.height);
    const tc_taps columns = tc_taps_inside(args.window, 1, at.column, args.x.width);
    float sums[N] = {}, x[N], w[N];
    for (int64_t i = rows.first; i < rows.end; i++) {
        const float *weights = args.weights + i * args.window.kernel[1] * args.channels;
        for (int64_t j = columns.first; j < columns.end; j++) {
            tc_load_floats(args.x.at(at.image, rows.at(i), columns.at(j), at.channel), x);
            tc_load_floats(weights + j * args.channels + at.channel, w);
            accumulate(sums, x, w);
        }
    }
    args.finisher.store(sums, at.pixel, at.channel);
}

/* Adds one row of the window to SPAN outputs. */
template <typename T, int SIZE, int STRIDE>
__device__ void add_row(const arguments<T> &args, const tc_position &at, int tap_row,
                        float (&sums)[SPAN][LANES]) {
    constexpr int REACH = (SPAN - 1) * STRIDE + SIZE;
    const int64_t row = at.row * STRIDE - args.window.pad_begin[0] + tap_row;
    const int64_t left = at.column * STRIDE - args.window.pad_begin[1];
    if (!tc_is_inside(row, args.x.height)) return;
    const T *pixels = args.x.at(at.image, row, 0, at.channel);
    float x[REACH][LANES] = {};
    TC_UNROLL
    for (int j = 0; j < REACH; j++)
        if (tc_is_inside(left + j, args.x.width))
            tc_load_floats(pixels + (left + j) * args.x.pitch, x[j]);
    TC_UNROLL
    for (int j = 0; j < SIZE; j++) {
        float w[LANES];
        tc_load_floats(args.weights + (tap_row * SIZE + j) * args.channels + at.channel, w);
        TC_UNROLL
        for (int pixel = 0; pixel < SPAN; pixel++)
            accumulate(sums[pixel], x[pixel * STRIDE + j], w);
    }
}

template <typename T, int SIZE, int STRIDE> __global__ void square_window(const arguments<T> args) {
    tc_await_earlier_kernels();
    const int64_t index = tc_thread_index();
    if (index >= args.grid.count) return;
    const tc_position at = args.grid.template position<LANES, SPAN>(index);
    float sums[SPAN][LANES] = {};
    for (int i = 0; i < SIZE; i++) add_row<T, SIZE, STRIDE>(args, at, i, sums);
    TC_UNROLL
    for (int pixel = 0; pixel < SPAN; pixel++)
        if (at.column + pixel < args.grid.width)
            args.finisher.store(sums[pixel], at.pixel + pixel, at.channel);
}

template <typename T> using kernel_pointer = void (*)(arguments<T>);

template <typename T> kernel_pointer<T> square_kernel(const tc_window2d &window) {
    const int64_t size = window.kernel[0], stride = window.stride[0];
    if (window.kernel[1] != size || window.stride[1] != stride || stride > 2 ||
        window.dilation[0] != 1 || window.dilation[1] != 1)
        return nullptr;
    if (size == 3) return stride == 1 ? square_window<T, 3, 1> : square_window<T, 3, 2>;
    if (size == 5) return stride == 1 ? square_window<T, 5, 1> : square_window<T, 5, 2>;
    return size == 7 && stride == 1 ? square_window<T, 7, 1> : nullptr;
}

} // namespace

cudaError_t tc_launch_depthwise(const tc_window2d *window, const tc_epilogue_operands *finish,
                                const tc_tensor *x, const float *weights, const tc_tensor *y,
                                cudaStream_t stream) {
    const bool vectors = tc_rows_have_vectors(x, LANES) && tc_finish_has_vectors(finish, y, LANES);
    return tc_with_float(x->type, [&](auto element) {
        using T = decltype(element);
        const kernel_pointer<T> square = vectors ? square_kernel<T>(*window) : nullptr;
        const kernel_pointer<T> general = vectors ? any_window<T, LANES> : any_window<T, 1>;
        const arguments<T> args = {tc_image_grid_for(y, vectors ? LANES : 1, square ? SPAN : 1),
                                   tc_image_for<T>(x),
                                   weights,
                                   y->shape.dims[3],
                                   *window,
                                   tc_finisher_for(finish, y)};
        return tc_launch(square ? square : general, tc_grid_for(args.grid.count, THREADS), stream,
                         args);
    });
}
