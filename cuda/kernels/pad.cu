/* Padding in every mode. A thread fills a vector of the output's last axis. */
#include "cuda/kernels/walk.cuh"

namespace {

struct padded_axis {
    tc_divisor outputs;
    int64_t size, begin, stride;
};

struct padding {
    int64_t count;
    int rank;
    tc_pad_mode mode;
    padded_axis axes[TC_MAX_RANK];
};

/* The input position that an output position shows; negative for the fill. */
__device__ int64_t shown(tc_pad_mode mode, const padded_axis &axis, int64_t output) {
    const int64_t at = output - axis.begin, last = axis.size - 1;
    if (at >= 0 && at <= last) return at;
    if (mode == TC_PAD_CONSTANT) return -1;
    if (mode == TC_PAD_EDGE || last == 0) return at < 0 ? 0 : last;
    if (mode == TC_PAD_WRAP) return at < 0 ? last - (-at - 1) % axis.size : at % axis.size;
    const int64_t folded = (at < 0 ? -at : at) % (2 * last);
    return folded > last ? 2 * last - folded : folded;
}

template <typename T, int N>
__global__ void pad_vectors(const __grid_constant__ padding p, const T *x, const T *fill, T *y) {
    tc_await_earlier_kernels();
    const int64_t index = tc_thread_index();
    if (index >= p.count) return;
    const padded_axis &last = p.axes[p.rank - 1];
    int64_t rest = index, offset = 0;
    const int64_t first = last.outputs.split(rest) * N;
    bool inside = true;
    TC_KEEP_LOOP
    for (int k = p.rank - 2; k >= 0; k--) {
        const int64_t at = shown(p.mode, p.axes[k], p.axes[k].outputs.split(rest));
        inside = inside && at >= 0;
        offset += at * p.axes[k].stride;
    }
    const T outside = fill ? *fill : T();
    tc_vector<T, N> vector;
    TC_UNROLL
    for (int lane = 0; lane < N; lane++) {
        const int64_t at = inside ? shown(p.mode, last, first + lane) : -1;
        vector.lanes[lane] = at >= 0 ? x[offset + at] : outside;
    }
    reinterpret_cast<tc_vector<T, N> *>(y)[index] = vector;
}

/* Neighbouring axes that are not padded become one. */
padding padding_for(const tc_pad_params *pad, const tc_shape &input, const tc_shape &output) {
    padding p = {tc_shape_count(&output), 0, pad->mode};
    bool mergeable = false;
    for (int k = 0; k < input.rank; k++) {
        const bool plain = input.dims[k] == output.dims[k];
        if (!plain || !mergeable) p.axes[p.rank++] = {{1}, 1, pad->begin[k]};
        padded_axis &axis = p.axes[p.rank - 1];
        axis.outputs = tc_divisor_for(axis.outputs.value * output.dims[k]);
        axis.size *= input.dims[k];
        axis.stride = tc_shape_span(&input, k + 1, input.rank);
        mergeable = plain;
    }
    if (p.rank == 0) p.axes[p.rank++] = {tc_divisor_for(1), 1, 0, 1};
    return p;
}

} // namespace

cudaError_t tc_launch_pad(const tc_pad_params *pad, const tc_tensor *x, const void *fill,
                          const tc_tensor *y, cudaStream_t stream) {
    padding p = padding_for(pad, x->shape, y->shape);
    return tc_with_unit(tc_type_size(y->type), [&](auto unit) {
        using T = decltype(unit);
        constexpr int WIDE = TC_MIN(16 / sizeof(T), 8);
        tc_divisor &row = p.axes[p.rank - 1].outputs;
        const int lanes = row.value % WIDE == 0 && tc_is_aligned(y->data, 16) ? WIDE : 1;
        row = tc_divisor_for(row.value / lanes);
        p.count /= lanes;
        return tc_launch(lanes > 1 ? pad_vectors<T, WIDE> : pad_vectors<T, 1>, tc_grid_for(p.count),
                         stream, p, static_cast<const T *>(x->data), static_cast<const T *>(fill),
                         static_cast<T *>(y->data));
    });
}
