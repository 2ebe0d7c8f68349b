/* Sums and extremes along lines, in float32. The tensor is read as [outer, length, inner] vectors.
 * Where the lines are contiguous, a vector's lanes belong to one line and are joined at the end.
 * Otherwise each lane is a line of its own. */
#include "cuda/kernels/axes.h"
#include "cuda/kernels/finisher.cuh"
#include "cuda/kernels/lines.cuh"

namespace {

constexpr int LANES = 4, BATCH = 4; /* the second counts the loads in flight */

struct reducer {
    tc_reduce_kind kind;

    __device__ float operator()(float a, float b) const {
        if (kind == TC_REDUCE_MAX) return tc_maximum(a, b);
        return kind == TC_REDUCE_MIN ? tc_minimum(a, b) : a + b;
    }

    template <typename T, int N>
    __device__ tc_packed<float, N> operator()(tc_packed<float, N> a, tc_packed<T, N> b) const {
        const auto with_each = [&](auto combine) {
            for (int i = 0; i < N; i++) a.words.lanes[i] = __float_as_uint(combine(a[i], b[i]));
            return a;
        };
        if (kind == TC_REDUCE_MAX) return with_each(tc_maximum);
        if (kind == TC_REDUCE_MIN) return with_each(tc_minimum);
        return with_each([](float x, float y) { return x + y; });
    }

    __device__ float identity() const {
        return kind == TC_REDUCE_MAX ? -INFINITY : kind == TC_REDUCE_MIN ? INFINITY : 0;
    }
};

struct reduction {
    tc_lines lines;
    int lanes, joins_lanes;
    reducer combine;
    float divisor;
    tc_float_rows y; /* [outer, gridDim.y, inner] */
};

/* With several blocks along y, each takes its share of the line. */
template <typename T, int N>
__device__ tc_packed<float, N> reduce_part(const reduction &r, const tc_line &line, const T *x) {
    const int stride = (int)gridDim.y * r.lines.team;
    const int first = (int)blockIdx.y * r.lines.team + line.member;
    const int64_t step = stride * line.step * N;
    tc_packed<float, N> result;
    result.fill(r.combine.identity());
    x += line.at(first) * N;
    for (int64_t left = line.length - first; left > 0; left -= BATCH * stride, x += BATCH * step) {
        tc_packed<T, N> vectors[BATCH] = {};
        TC_UNROLL
        for (int i = 0; i < BATCH; i++)
            if (i * stride < left) vectors[i].load(x + i * step);
        TC_UNROLL
        for (int i = 0; i < BATCH; i++)
            if (i * stride < left) result = r.combine(result, vectors[i]);
    }
    return result;
}

template <int N>
__device__ void finish(const reduction &r, const tc_line &line, tc_packed<float, N> part) {
    part = r.lines.reduce(part, r.combine);
    if (line.member > 0 || line.number >= r.lines.count) return;
    float results[N];
    for (int lane = 0; lane < N; lane++) results[lane] = part[lane];
    if (r.divisor != 1) tc_map(results, [&](float sum) { return sum / r.divisor; });
    r.y.store(line.outer * gridDim.y + blockIdx.y, line.inner * N, results, nullptr);
}

template <typename T, int N>
__global__ void reduce_lines(const __grid_constant__ reduction r, const T *x) {
    tc_await_earlier_kernels();
    const tc_line line = r.lines.mine();
    const tc_packed<float, N> part = reduce_part<T, N>(r, line, x);
    if (N == 1 || !r.joins_lanes) return finish(r, line, part);
    tc_packed<float, 1> joined;
    joined.fill(part[0]);
    for (int lane = 1; lane < N; lane++) joined.fill(r.combine(joined[0], part[lane]));
    finish(r, line, joined);
}

reduction reduction_of(const tc_reduce_params &params, const tc_shape &shape) {
    tc_shape vectors = {3,
                        {tc_shape_span(&shape, 0, params.first),
                         tc_shape_span(&shape, params.first, params.end),
                         tc_shape_span(&shape, params.end, shape.rank)}};
    reduction r = {};
    r.combine = {params.kind};
    r.divisor = params.kind == TC_REDUCE_MEAN ? (float)vectors.dims[1] : 1;
    r.y.pitch = vectors.dims[2];
    r.joins_lanes = vectors.dims[2] == 1;
    int64_t &contiguous = vectors.dims[r.joins_lanes ? 1 : 2];
    r.lanes = contiguous % LANES == 0 ? LANES : 1;
    contiguous /= r.lanes;
    r.lines = tc_lines_for(&vectors, 1, 2);
    return r;
}

tc_shape shape_of_parts(const reduction &r) {
    return {3, {r.lines.count / r.lines.inner.value, r.lines.parts(), r.y.pitch}};
}

cudaError_t launch(reduction r, int64_t parts, const tc_tensor *x, const tc_tensor *y,
                   cudaStream_t stream) {
    r.y.data = y->data;
    r.y.is_half = y->type == TERCEL_FLOAT16;
    tc_grid grid = r.lines.grid();
    grid.blocks.y = (unsigned)parts;
    return tc_with_float(x->type, [&](auto element) {
        using T = decltype(element);
        return tc_launch(r.lanes > 1 ? reduce_lines<T, LANES> : reduce_lines<T, 1>, grid, stream, r,
                         static_cast<const T *>(x->data));
    });
}

} // namespace

size_t tc_reduce_workspace(const tc_reduce_params *reduce, const tc_shape *shape) {
    const tc_shape parts = shape_of_parts(reduction_of(*reduce, *shape));
    return parts.dims[1] > 1 ? tc_shape_count(&parts) * sizeof(float) : 0;
}

cudaError_t tc_launch_reduce(const tc_reduce_params *reduce, const tc_tensor *x, const tc_tensor *y,
                             void *workspace, cudaStream_t stream) {
    reduction whole = reduction_of(*reduce, x->shape);
    const tc_tensor parts = {TERCEL_FLOAT32, shape_of_parts(whole), workspace};
    if (parts.shape.dims[1] == 1) return launch(whole, 1, x, y, stream);
    reduction rest = reduction_of({reduce->kind, 1, 2}, parts.shape);
    rest.divisor = whole.divisor;
    whole.divisor = 1;
    const cudaError_t error = launch(whole, parts.shape.dims[1], x, &parts, stream);
    return error ? error : launch(rest, 1, &parts, y, stream);
}
