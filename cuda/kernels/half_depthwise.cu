/* Depthwise convolution of float16, summed in float32. A small layer takes as long as its chain of
 * dependent reads, so the window is unrolled and has no branch: a pixel outside is a load that is
 * predicated off.
 *
 *   a thread for each SPAN pixels by 8 channels    NHWC; neighbours take the next channels
 *     for as many rows as the registers hold       their pixels and taps are all loaded first
 *       for each tap                               the filters are [tap][channel]
 *         sum[pixel][channel] += x[pixel * STRIDE + tap][channel] * filter[tap][channel]
 *
 * A span of 1 spreads a small image over the most threads, and serves any stride. A longer one
 * shares its loads and conversions among its pixels. */
#include "cuda/kernels/finisher.cuh"
#include "cuda/kernels/squares.cuh"

namespace {

constexpr int LANES = 8, THREADS = 128;
using halves = tc_wide<__half>;

struct arguments {
    tc_square_grid grid;
    tc_vector_pixels weights; /* with a tap for a pixel */
    const float *bias;        /* which the sums start from, so it is not the finisher's */
    tc_finisher finisher;
};

template <int SIZE, int STRIDE, int SPAN> struct window_row {
    static constexpr int REACH = (SPAN - 1) * STRIDE + SIZE;
    halves x[REACH], taps[SIZE];

    __device__ void load(const arguments &args, const tc_corner &at, int tap_row) {
        const tc_square_grid &grid = args.grid;
        const int row = at.top + tap_row, first = (at.image_row + row) * grid.width + at.left;
        const tc_vector_pixels pixels = grid.x.of_vector(at.vector);
        const tc_vector_pixels weights = args.weights.of_vector(at.vector);
        TC_UNROLL
        for (int j = 0; j < REACH; j++) {
            const __half *source = pixels.at<__half>(first + j);
            x[j] = {};
            if (grid.has(row, at.left + j)) x[j].load(source);
        }
        TC_UNROLL
        for (int j = 0; j < SIZE; j++) taps[j] = weights.load<__half>(tap_row * SIZE + j);
    }

    __device__ void add_to(float (&sums)[SPAN][LANES]) const {
        TC_UNROLL
        for (int lane = 0; lane < LANES; lane++) {
            TC_UNROLL
            for (int j = 0; j < SIZE; j++) {
                TC_UNROLL
                for (int pixel = 0; pixel < SPAN; pixel++)
                    sums[pixel][lane] =
                        fmaf(x[pixel * STRIDE + j][lane], taps[j][lane], sums[pixel][lane]);
            }
        }
    }
};

template <int SIZE, int STRIDE, int SPAN>
__global__ void __launch_bounds__(THREADS, 1) convolve(const __grid_constant__ arguments args) {
    constexpr int ROWS_AT_ONCE = TC_DEPTHWISE_ROWS_AT_ONCE(SIZE, SPAN);
    tc_await_earlier_kernels();
    const int index = tc_int_thread_index();
    if (index >= args.grid.count) return;
    const tc_corner at = args.grid.template corner<SPAN>(index);
    float bias[LANES] = {}, sums[SPAN][LANES];
    if (args.bias) tc_load_floats(args.bias + (int64_t)at.vector * LANES, bias);
    for (auto &pixel : sums) memcpy(pixel, bias, sizeof bias);
    TC_KEEP_LOOP
    for (int first = 0; first < SIZE; first += ROWS_AT_ONCE) {
        window_row<SIZE, STRIDE, SPAN> rows[ROWS_AT_ONCE];
        TC_UNROLL
        for (int i = 0; i < ROWS_AT_ONCE; i++)
            if (first + i < SIZE) rows[i].load(args, at, first + i);
        TC_UNROLL
        for (int i = 0; i < ROWS_AT_ONCE; i++)
            if (first + i < SIZE) rows[i].add_to(sums);
    }
    TC_UNROLL
    for (int pixel = 0; pixel < SPAN; pixel++)
        if (at.column + pixel < args.grid.output_width)
            args.finisher.store(sums[pixel], at.pixel + pixel, (int64_t)at.vector * LANES);
}

using kernel_pointer = void (*)(arguments);

kernel_pointer kernel_for(const tc_window2d *window, int span) {
    static const struct {
        int size, stride, span;
        kernel_pointer kernel;
    } kernels[] = {{3, 0, 1, convolve<3, 0, 1>}, {3, 1, 4, convolve<3, 1, 4>},
                   {3, 2, 2, convolve<3, 2, 2>}, {5, 0, 1, convolve<5, 0, 1>},
                   {5, 1, 4, convolve<5, 1, 4>}, {7, 0, 1, convolve<7, 0, 1>}};
    for (const auto &k : kernels)
        if (k.size == tc_square_side(window) && k.span == span &&
            (span == 1 || k.stride == window->stride[1]))
            return k.kernel;
    return nullptr;
}

} // namespace

bool tc_has_half_depthwise(const tc_window2d *window, int span) {
    return kernel_for(window, span) != nullptr;
}

cudaError_t tc_launch_half_depthwise(const tc_window2d *window, int span,
                                     const tc_epilogue_operands *finish, const tc_tensor *x,
                                     const void *weights, const tc_tensor *y, cudaStream_t stream) {
    arguments args = {};
    if (!tc_describe_grid(*window, span, x, &args.grid)) return cudaErrorInvalidValue;
    args.weights = {static_cast<char *>(const_cast<void *>(weights)),
                    args.grid.vectors.value * 16U};
    args.bias = finish->bias;
    args.finisher = tc_finisher_for(finish, y);
    args.finisher.bias = nullptr;
    return tc_launch(kernel_for(window, span), tc_grid_for(args.grid.count, THREADS), stream, args);
}
