/* Reductions, softmax and normalization: sums and extremes along lines, in float32. */
#include "cuda/kernels/activation.cuh"
#include "cuda/kernels/lines.cuh"

#include <float.h>

namespace {

struct reducer {
    tc_reduce_kind kind;

    __device__ float operator()(float a, float b) const {
        if (kind == TC_REDUCE_MAX) return tc_maximum(a, b);
        return kind == TC_REDUCE_MIN ? tc_minimum(a, b) : a + b;
    }

    __device__ float identity() const {
        return kind == TC_REDUCE_MAX ? -INFINITY : kind == TC_REDUCE_MIN ? INFINITY : 0;
    }
};

/* Reduces term(element) over the line. With several blocks along y, each takes its share. */
template <typename T, typename Term>
__device__ float reduce_line(const tc_lines &lines, const tc_line &line, const T *x,
                             tc_reduce_kind kind, Term term) {
    const reducer combine = {kind};
    const int64_t stride = (int64_t)gridDim.y * lines.team;
    float result = combine.identity();
    for (int64_t k = blockIdx.y * lines.team + line.member; k < line.length; k += stride)
        result = combine(result, (float)term(tc_to_float(x[line.at(k)])));
    return lines.reduce(result, combine);
}

struct unchanged {
    __device__ float operator()(float x) const {
        return x;
    }
};

/* Writes [outer, gridDim.y, inner]. */
template <typename In, typename Out>
__global__ void reduce_lines(const tc_lines lines, tc_reduce_kind kind, float divisor, const In *x,
                             Out *y) {
    const tc_line line = lines.mine();
    const float result = reduce_line(lines, line, x, kind, unchanged());
    if (line.member > 0 || line.number >= lines.count) return;
    y[(line.outer * gridDim.y + blockIdx.y) * line.step + line.inner] =
        tc_from_float<Out>(result / divisor);
}

/* A few long lines, as in the global pooling of one image, are first reduced in parts. */
int64_t parts_for(const tc_lines &lines) {
    const int64_t each = lines.length / lines.team;
    if (each < 64) return 1;
    return TC_MAX(TC_MIN(each / 8, TC_BUSY_THREADS / (lines.count * lines.team)), 1);
}

template <typename T>
__global__ void softmax_lines(const tc_lines lines, bool logarithm, const T *x, T *y) {
    const tc_line line = lines.mine();
    const float top = reduce_line(lines, line, x, TC_REDUCE_MAX, unchanged());
    /* For the logarithm, peaks are counted apart: their terms of 1 would round small ones away. */
    const auto is_apart = [=](float v) { return logarithm && v - top == 0; };
    const float sum = reduce_line(lines, line, x, TC_REDUCE_SUM,
                                  [=](float v) { return is_apart(v) ? 0 : expf(v - top); });
    const float peaks = logarithm ? reduce_line(lines, line, x, TC_REDUCE_SUM, is_apart) : 0;
    const float scale = logarithm ? log1pf(sum + (peaks - 1)) : 1 / sum;
    for (int64_t k = line.member; k < line.length; k += lines.team) {
        const float shifted = tc_to_float(x[line.at(k)]) - top;
        y[line.at(k)] = tc_from_float<T>(logarithm ? shifted - scale : expf(shifted) * scale);
    }
}

/* A line is normalized as (x * gain - mean) * factor. */
struct statistics {
    float gain, mean, factor;
};

template <typename T, typename Term>
__device__ float sum_alone(const tc_line &line, const T *x, Term term) {
    float sum = 0;
    TC_KEEP_LOOP
    for (int64_t k = 0; k < line.length; k++) sum += term(tc_to_float(x[line.at(k)]));
    return sum;
}

/* For a line whose sums leave the range of float32, though its results do not. `gain`, a power of
 * two, brings them back. Each thread reads all of the line, since the other teams of the block do
 * not come here to meet a barrier. */
template <typename T>
__device__ statistics measure_rescaled(const tc_normalize_params &params, const tc_line &line,
                                       const T *x, float gain) {
    const float length = (float)line.length;
    const float mean =
        params.uncentered ? 0 : sum_alone(line, x, [=](float v) { return v * gain; }) / length;
    const float largest = params.squares_overflow && gain < 1 ? 0x1p64f * gain : INFINITY;
    const float squares = sum_alone(line, x, [=](float v) {
        const float centered = v * gain - mean;
        return fabsf(centered) >= largest ? INFINITY : centered * centered;
    });
    return {gain, mean, 1 / sqrtf(squares / length + params.epsilon * gain * gain)};
}

template <typename T>
__global__ void normalize_lines(const tc_lines lines, const tc_normalize_params params, const T *x,
                                const float *scale, const float *bias, T *y) {
    const tc_line line = lines.mine();
    const float length = (float)lines.length;
    const float mean =
        params.uncentered ? 0 : reduce_line(lines, line, x, TC_REDUCE_SUM, unchanged()) / length;
    const float squares = reduce_line(lines, line, x, TC_REDUCE_SUM,
                                      [=](float v) { return (v - mean) * (v - mean); });
    const float variance = squares / length + params.epsilon;
    statistics s = {1, mean, 1 / sqrtf(variance)};
    if (!(variance >= FLT_MIN && variance <= FLT_MAX))
        s = measure_rescaled(params, line, x, variance < FLT_MIN ? 0x1p90f : 0x1p-90f);
    for (int64_t k = line.member; k < line.length; k += lines.team) {
        const float normal = fmaf(tc_to_float(x[line.at(k)]), s.gain, -s.mean) * s.factor;
        y[line.at(k)] = tc_from_float<T>(fmaf(normal, scale ? scale[k] : 1, bias ? bias[k] : 0));
    }
}

} // namespace

size_t tc_reduce_workspace(const tc_reduce_params *reduce, const tc_shape *shape) {
    const tc_lines lines = tc_lines_for(shape, reduce->first, reduce->end);
    const int64_t parts = parts_for(lines);
    return parts > 1 ? lines.count * parts * sizeof(float) : 0;
}

cudaError_t tc_launch_reduce(const tc_reduce_params *reduce, const tc_tensor *x, const tc_tensor *y,
                             void *workspace, cudaStream_t stream) {
    const tc_lines lines = tc_lines_for(&x->shape, reduce->first, reduce->end);
    const int64_t parts = parts_for(lines);
    const float divisor = reduce->kind == TC_REDUCE_MEAN ? (float)lines.length : 1;
    return tc_with_float(y->type, [&](auto element) {
        using T = decltype(element);
        const T *source = static_cast<const T *>(x->data);
        T *target = static_cast<T *>(y->data);
        tc_grid grid = lines.grid();
        if (parts == 1)
            return tc_launch(reduce_lines<T, T>, grid, stream, lines, reduce->kind, divisor, source,
                             target);
        float *partial = static_cast<float *>(workspace);
        grid.blocks.y = (unsigned)parts;
        const cudaError_t error = tc_launch(reduce_lines<T, float>, grid, stream, lines,
                                            reduce->kind, 1.0f, source, partial);
        if (error) return error;
        const tc_shape shape = {3, {lines.count / lines.inner.value, parts, lines.inner.value}};
        const tc_lines rest = tc_lines_for(&shape, 1, 2);
        return tc_launch(reduce_lines<float, T>, rest.grid(), stream, rest, reduce->kind, divisor,
                         partial, target);
    });
}

cudaError_t tc_launch_softmax(int axis, bool logarithm, const tc_tensor *x, const tc_tensor *y,
                              cudaStream_t stream) {
    const tc_lines lines = tc_lines_for(&x->shape, axis, axis + 1);
    return tc_with_float(y->type, [&](auto element) {
        using T = decltype(element);
        return tc_launch(softmax_lines<T>, lines.grid(), stream, lines, logarithm,
                         static_cast<const T *>(x->data), static_cast<T *>(y->data));
    });
}

cudaError_t tc_launch_normalize(const tc_normalize_params *normalize, const tc_tensor *x,
                                const float *scale, const float *bias, const tc_tensor *y,
                                cudaStream_t stream) {
    const tc_lines lines = tc_lines_for(&x->shape, TC_MAX(x->shape.rank - 1, 0), x->shape.rank);
    return tc_with_float(y->type, [&](auto element) {
        using T = decltype(element);
        return tc_launch(normalize_lines<T>, lines.grid(), stream, lines, *normalize,
                         static_cast<const T *>(x->data), scale, bias, static_cast<T *>(y->data));
    });
}
