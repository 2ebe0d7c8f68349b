/* TC_PRIM_Bound and TC_PRIM_Position, with a thread for each element. Padding is never read. */
#include "cuda/kernels/formula.h"
#include "cuda/kernels/scalar_codes.cuh"

namespace {

/* X as runs, each of which ends in padding. */
struct runs {
    int64_t total;
    tc_divisor whole;
    int64_t capacity, factor, inner;
    const int64_t *count; /* NULL if all is live */

    __device__ bool is_live(int64_t index) const {
        return !count || whole.split(index) < TC_MIN(*count * factor, capacity) * inner;
    }
};

/* One element, or a vector along the last axis. */
template <typename T> struct repeated {
    const T *data;
    tc_divisor length;

    __device__ T at(int64_t index) const {
        return data[length.split(index)];
    }
};

template <typename T>
__global__ void fill_padding(const runs r, const T *x, const repeated<T> fill, T *y) {
    tc_await_earlier_kernels();
    const int64_t index = tc_thread_index();
    if (index >= r.total) return;
    y[index] = r.is_live(index) ? x[index] : fill.at(index);
}

__global__ void find_positions(const runs r, const tc_scalars x, const repeated<int64_t> fill,
                               const repeated<int64_t> sizes, tc_fault kind, tc_fault_word *fault,
                               int64_t *y) {
    tc_await_earlier_kernels();
    const int64_t index = tc_thread_index();
    if (index >= r.total) return;
    if (!r.is_live(index)) {
        y[index] = fill.at(index);
        return;
    }
    const int64_t position = tc_resolve_index(x.integer(index), sizes.at(index), kind, fault);
    y[index] = TC_MAX(position, 0);
}

runs runs_of(const tc_bound_params *bound, const tc_tensor *const *inputs) {
    const tc_shape *shape = &inputs[TC_BOUND_X]->shape;
    if (!inputs[TC_BOUND_COUNT] || !inputs[TC_BOUND_FILL]) return {tc_shape_count(shape)};
    const int64_t capacity = shape->dims[bound->axis];
    const int64_t inner = tc_shape_span(shape, bound->axis + 1, shape->rank);
    return {tc_shape_count(shape),
            tc_divisor_for(capacity * inner),
            capacity,
            bound->factor,
            inner,
            static_cast<const int64_t *>(inputs[TC_BOUND_COUNT]->data)};
}

template <typename T> repeated<T> repeated_of(const tc_tensor *tensor) {
    if (!tensor) return {};
    return {static_cast<const T *>(tensor->data), tc_divisor_for(tc_count(tensor))};
}

} // namespace

cudaError_t tc_launch_bound(const tc_bound_params *bound, const tc_tensor *const *inputs,
                            const tc_tensor *y, cudaStream_t stream) {
    const runs r = runs_of(bound, inputs);
    return tc_with_unit(tc_type_size(y->type), [&](auto unit) {
        using T = decltype(unit);
        return tc_launch(fill_padding<T>, tc_grid_for(r.total), stream, r,
                         static_cast<const T *>(inputs[TC_BOUND_X]->data),
                         repeated_of<T>(inputs[TC_BOUND_FILL]), static_cast<T *>(y->data));
    });
}

cudaError_t tc_launch_position(const tc_bound_params *bound, const tc_tensor *const *inputs,
                               const tc_tensor *y, tc_fault_word *fault, cudaStream_t stream) {
    const runs r = runs_of(bound, inputs);
    return tc_launch(find_positions, tc_grid_for(r.total), stream, r,
                     tc_scalars_of(inputs[TC_BOUND_X]), repeated_of<int64_t>(inputs[TC_BOUND_FILL]),
                     repeated_of<int64_t>(inputs[TC_BOUND_SIZE]),
                     bound->is_length ? TC_FAULT_LENGTH : TC_FAULT_GATHER_INDEX, fault,
                     static_cast<int64_t *>(y->data));
}
