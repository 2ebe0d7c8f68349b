/* Softmax and its logarithm along lines, in float32. A team finds its line's largest element, sums
 * the exponentials below that, and scales. A NaN reaches every result through the sum. */
#include "cuda/kernels/activation.cuh"
#include "cuda/kernels/axes.h"
#include "cuda/kernels/held_lines.cuh"

namespace {

__device__ float largest_in_team(const tc_lines &lines, float value) {
    return lines.reduce(value, [](float a, float b) { return fmaxf(a, b); });
}

/* Peaks are counted apart, since their terms of 1 would round small ones away. */
struct logarithm_of_sum {
    float sum = 0, peaks = 0;

    __device__ void add(float shifted) {
        sum += shifted == 0 ? 0 : expf(shifted);
        peaks += shifted == 0 ? 1.0f : 0.0f;
    }

    __device__ float of_team(const tc_lines &lines) const {
        const float others = lines.sum(sum);
        return log1pf(others + (lines.sum(peaks) - 1));
    }
};

template <typename T>
__global__ void softmax_reread(const tc_lines lines, bool logarithm, const T *x, T *y) {
    tc_await_earlier_kernels();
    const tc_line line = lines.mine();
    const auto visit = [&](auto use) {
        for (int64_t k = line.member; k < line.length; k += lines.team)
            use(tc_to_float(x[line.at(k)]), y[line.at(k)]);
    };
    float top = -INFINITY;
    visit([&](float v, T &) { top = fmaxf(top, v); });
    top = largest_in_team(lines, top);
    if (logarithm) {
        logarithm_of_sum terms;
        visit([&](float v, T &) { terms.add(v - top); });
        const float offset = terms.of_team(lines);
        return visit([&](float v, T &result) { result = tc_from_float<T>(v - top - offset); });
    }
    float sum = 0;
    visit([&](float v, T &) { sum += expf(v - top); });
    const float scale = 1 / lines.sum(sum);
    visit([&](float v, T &result) { result = tc_from_float<T>(expf(v - top) * scale); });
}

template <typename T, int N>
__global__ void softmax_held(const tc_lines lines, bool logarithm, const T *x, T *y) {
    tc_await_earlier_kernels();
    const tc_line line = lines.mine();
    const tc_held_part<N> part(lines, line);
    const int64_t start = N == 1 ? line.start : line.number * lines.length;
    const int stride = N == 1 ? (int)line.step : 1;
    float values[TC_HELD], top = -INFINITY;
    part.load(x + start, stride, -INFINITY, values);
    for (const float v : values) top = fmaxf(top, v);
    top = largest_in_team(lines, top);
    tc_map(values, [=](float v) { return v - top; });
    if (logarithm) {
        logarithm_of_sum terms;
        TC_UNROLL
        for (const float v : values) terms.add(v);
        const float offset = terms.of_team(lines);
        tc_map(values, [=](float v) { return v - offset; });
    } else {
        float sum = 0;
        tc_map(values, [](float v) { return expf(v); });
        for (const float v : values) sum += v;
        const float scale = 1 / lines.sum(sum);
        tc_map(values, [=](float v) { return v * scale; });
    }
    part.store(y + start, stride, values);
}

} // namespace

/* Where a warp reads across lines, it keeps at least 8 of them side by side. Offsets within a line
 * are ints. */
bool tc_can_hold_lines(const tc_shape *shape, int axis) {
    if (axis < 0) return false;
    const int64_t inner = tc_shape_span(shape, axis + 1, shape->rank);
    const int longest = (inner == 1 ? TC_BLOCK_SIZE : TC_WARP_SIZE) * TC_HELD;
    return shape->dims[axis] <= longest && inner <= INT32_MAX / longest;
}

cudaError_t tc_launch_softmax(tc_line_access access, int axis, bool logarithm, const tc_tensor *x,
                              const tc_tensor *y, cudaStream_t stream) {
    const bool holds = access == TC_HOLD_LINES;
    const tc_lines lines =
        holds ? tc_held_lines_for(&x->shape, axis) : tc_lines_for(&x->shape, axis, axis + 1);
    const int64_t contiguous = lines.inner.value == 1 ? lines.length : 1;
    return tc_with_float_vectors(y->type, contiguous, [&](auto element, auto lanes) {
        using T = decltype(element);
        return tc_launch(holds ? softmax_held<T, decltype(lanes)::value> : softmax_reread<T>,
                         lines.grid(), stream, lines, logarithm, static_cast<const T *>(x->data),
                         static_cast<T *>(y->data));
    });
}
