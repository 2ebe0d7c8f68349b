/* Normalization, in float32. A team takes a line's mean, then its variance about that mean, and
 * then writes the results. A line is a row, or one group of channels in every pixel of an image:
 *
 *                 group 0   group 1   group 2
 *     pixel 0     . . . .   x x x x   . . . .     `rows` runs, of `width` vectors each
 *     pixel 1     . . . .   x x x x   . . . .                                             */
#include "cuda/kernels/axes.h"
#include "cuda/kernels/finisher.cuh"
#include "cuda/kernels/held_lines.cuh"

#include <float.h>

namespace {

struct arguments {
    tc_lines lines;
    tc_normalize_params params;
    tc_float_rows x, addend, y;
    const float *scale, *bias;
    int *overflow;
    float elements; /* in a line */
};

struct statistics {
    float gain, mean, variance, deviation; /* of the line times `gain` */

    __device__ float centered(float x) const {
        return fmaf(x, gain, -mean);
    }

    /* A power of two that brings the sums back into the range of float32, if they have left it.
     * Squares that underflow do not matter beside a large enough offset or least deviation. */
    __device__ float better_gain() const {
        if (!(variance <= FLT_MAX)) return 0x1p-90f;
        return variance < FLT_MIN && deviation < 0x1p-40f ? 0x1p90f : 1;
    }
};

/* `sum(term)` adds up term(element) over this thread's part of the line. */
template <typename Sum> __device__ statistics measure(const arguments &args, Sum sum, float gain) {
    const tc_normalize_params &params = args.params;
    statistics s = {gain};
    if (!params.uncentered)
        s.mean = args.lines.sum(sum([=](float v) { return v * gain; })) / args.elements;
    const bool may_overflow = params.squares_overflow && gain < 1;
    const float squares = args.lines.sum(sum([=](float v) {
        const float centered = s.centered(v);
        return may_overflow && fabsf(centered) >= 0x1p64f * gain ? INFINITY : centered * centered;
    }));
    s.variance = (params.sums ? squares : squares / args.elements) + params.epsilon * gain * gain;
    if (may_overflow && params.sums && squares >= 0x1p64f * gain * (0x1p64f * gain))
        s.variance = INFINITY;
    s.deviation = tc_maximum(sqrtf(s.variance) + params.offset * gain, params.least * gain);
    return s;
}

/* A line whose sums leave the range of float32 may still have results within it. The whole block
 * measures again then, since its teams share their barriers. */
template <typename Sum>
__device__ statistics measure_in_range(const arguments &args, const tc_line &line, Sum sum) {
    const statistics s = measure(args, sum, 1);
    const float gain = line.length > 0 ? s.better_gain() : 1;
    return __syncthreads_or(gain != 1) ? measure(args, sum, gain) : s;
}

template <typename T> __device__ T *row_of(const tc_float_rows &rows, int64_t row) {
    return static_cast<T *>(rows.data) + row * rows.pitch;
}

/* ---- A short row, in registers --------------------------------------------------------------- */

template <typename T, int N>
__global__ void normalize_held(const __grid_constant__ arguments args) {
    tc_await_earlier_kernels();
    const tc_line line = args.lines.mine();
    const tc_held_part<N> part(args.lines, line);
    float values[TC_HELD], addend[TC_HELD], scale[TC_HELD], bias[TC_HELD] = {};
    /* Spare slots are scaled by 0, so that they cannot look like an overflow. */
    for (int slot = 0; slot < TC_HELD; slot++) scale[slot] = part.has(slot) ? 1 : 0;
    if (args.scale) part.load(args.scale, 1, 0, scale);
    if (args.bias) part.load(args.bias, 1, 0, bias);
    part.load(row_of<T>(args.x, line.number), 1, 0, values);
    if (args.addend.data) {
        part.load(row_of<T>(args.addend, line.number), 1, 0, addend);
        for (int slot = 0; slot < TC_HELD; slot++) values[slot] += addend[slot];
    }
    const statistics s = measure_in_range(args, line, [&](auto term) {
        float sum = 0;
        TC_UNROLL
        for (int slot = 0; slot < TC_HELD; slot++) sum += part.has(slot) ? term(values[slot]) : 0;
        return sum;
    });
    const float factor = 1 / s.deviation;
    TC_UNROLL
    for (int slot = 0; slot < TC_HELD; slot++)
        values[slot] = fmaf(s.centered(values[slot]) * factor, scale[slot], bias[slot]);
    tc_activate_lanes(args.params.activation, values);
    if constexpr (sizeof(T) == sizeof(__half)) tc_watch_range(values, args.overflow);
    part.store(row_of<T>(args.y, line.number), 1, values);
}

/* ---- Any line, from memory ------------------------------------------------------------------- */

struct grouping {
    tc_divisor groups, width;
    int64_t rows;
};

/* A thread's vectors of a line, which lie a team's size apart. */
template <typename T, int N> struct streamed_part {
    static constexpr int BATCH = 4; /* loads in flight */
    const tc_float_rows &x;
    int64_t first_row, end_row, row_step;
    int64_t first_channel, end_channel, channel_step, channels;

    __device__ streamed_part(const arguments &args, const grouping &g, const tc_line &line)
        : x(args.x), first_row(line.member), row_step(args.lines.team),
          channels(g.width.value * N) {
        int64_t image = line.number;
        end_channel = (g.groups.split(image) + 1) * channels;
        first_channel = end_channel - channels + g.width.split(first_row) * N;
        channel_step = g.width.split(row_step) * N;
        first_row += image * g.rows;
        end_row = line.length > 0 ? (image + 1) * g.rows : 0;
    }

    __device__ void advance(int64_t &row, int64_t &channel) const {
        const bool wraps = channel + channel_step >= end_channel;
        row += row_step + wraps;
        channel += channel_step - (wraps ? channels : 0);
    }

    template <typename Use> __device__ void visit(Use use) const {
        int64_t row = first_row, channel = first_channel;
        while (row < end_row) {
            tc_packed<T, N> vectors[BATCH] = {};
            int64_t rows[BATCH], places[BATCH];
            TC_UNROLL
            for (int i = 0; i < BATCH; i++, advance(row, channel)) {
                rows[i] = row;
                places[i] = channel;
                if (row < end_row) vectors[i].load(row_of<T>(x, row) + channel);
            }
            TC_UNROLL
            for (int i = 0; i < BATCH; i++) {
                float values[N];
                for (int lane = 0; lane < N; lane++) values[lane] = vectors[i][lane];
                if (rows[i] < end_row) use(values, rows[i], places[i]);
            }
        }
    }
};

template <typename T, int N>
__global__ void normalize_reread(const __grid_constant__ arguments args, const grouping groups) {
    tc_await_earlier_kernels();
    const tc_line line = args.lines.mine();
    const streamed_part<T, N> part(args, groups, line);
    const statistics s = measure_in_range(args, line, [&](auto term) {
        float sum = 0;
        part.visit([&](const float(&values)[N], int64_t, int64_t) {
            for (const float v : values) sum += term(v);
        });
        return sum;
    });
    const float factor = 1 / s.deviation;
    part.visit([&](float(&values)[N], int64_t row, int64_t channel) {
        float scale[N] = {}, bias[N] = {};
        tc_map(scale, [](float) { return 1.0f; });
        if (args.scale) tc_load_floats(args.scale + channel, scale);
        if (args.bias) tc_load_floats(args.bias + channel, bias);
        for (int lane = 0; lane < N; lane++)
            values[lane] = fmaf(s.centered(values[lane]) * factor, scale[lane], bias[lane]);
        tc_activate_lanes(args.params.activation, values);
        if constexpr (sizeof(T) == sizeof(__half)) tc_watch_range(values, args.overflow);
        tc_store_floats(row_of<T>(args.y, row) + channel, values);
    });
}

cudaError_t launch_held(arguments args, const tc_tensor *y, cudaStream_t stream) {
    args.lines = tc_held_lines_for(&y->shape, y->shape.rank - 1);
    args.elements = (float)args.lines.length;
    return tc_with_float_vectors(y->type, args.lines.length, [&](auto element, auto lanes) {
        return tc_launch(normalize_held<decltype(element), decltype(lanes)::value>,
                         args.lines.grid(), stream, args);
    });
}

cudaError_t launch_reread(arguments args, const tc_tensor *y, cudaStream_t stream) {
    const int64_t groups = TC_MAX(args.params.groups, 1);
    const int64_t rows = args.params.groups ? tc_shape_span(&y->shape, 1, 3) : 1;
    const int64_t channels = tc_shape_last(&y->shape) / groups;
    args.elements = (float)(rows * channels);
    return tc_with_float_vectors(y->type, channels, [&](auto element, auto lanes) {
        constexpr int N = decltype(lanes)::value;
        const tc_shape vectors = {2, {tc_count(y) / (rows * channels), rows * channels / N}};
        args.lines = tc_lines_for(&vectors, 1, 2);
        return tc_launch(normalize_reread<decltype(element), N>, args.lines.grid(), stream, args,
                         grouping{tc_divisor_for(groups), tc_divisor_for(channels / N), rows});
    });
}

const float *vector_of(const tc_tensor *tensor) {
    return tensor ? static_cast<const float *>(tensor->data) : nullptr;
}

} // namespace

cudaError_t tc_launch_normalize(tc_line_access access, const tc_normalize_params *params,
                                const tc_tensor *const *inputs, const tc_tensor *y, int *overflow,
                                cudaStream_t stream) {
    arguments args = {};
    args.params = *params;
    args.x = tc_float_rows_of(inputs[TC_NORM_X]);
    args.addend = tc_float_rows_of(inputs[TC_NORM_ADDEND]);
    args.y = tc_float_rows_of(y);
    args.scale = vector_of(inputs[TC_NORM_SCALE]);
    args.bias = vector_of(inputs[TC_NORM_BIAS]);
    args.overflow = overflow;
    return (access == TC_HOLD_LINES ? launch_held : launch_reread)(args, y, stream);
}
