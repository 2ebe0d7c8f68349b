/* OneHot and Trilu: each element is one of two, according to its coordinates. */
#include "cuda/kernels/scalar.cuh"

namespace {

template <typename T>
__global__ void one_hot(int64_t count, const tc_divisor inner, const tc_divisor depth, bool wraps,
                        const tc_scalars indices, const T *values, T *y) {
    tc_await_earlier_kernels();
    const int64_t index = tc_thread_index();
    if (index >= count) return;
    int64_t outer = index;
    const int64_t column = inner.split(outer), position = depth.split(outer);
    const int64_t at = outer * inner.value + column;
    const int64_t hot =
        indices.is_real() ? tc_truncate(indices.load<double>(at)) : indices.integer(at);
    y[index] = values[hot == position || (wraps && hot == position - depth.value)];
}

template <typename T>
__global__ void keep_triangle(int64_t count, const tc_divisor width, const tc_divisor height,
                              bool upper, const tc_scalars diagonal, const T *x, T *y) {
    tc_await_earlier_kernels();
    const int64_t index = tc_thread_index();
    if (index >= count) return;
    int64_t rest = index;
    const int64_t column = width.split(rest), above = column - height.split(rest);
    const int64_t edge = diagonal.data ? diagonal.integer(0) : 0;
    y[index] = (upper ? above >= edge : above <= edge) ? x[index] : T();
}

} // namespace

cudaError_t tc_launch_one_hot(int axis, bool wraps, const tc_tensor *indices,
                              const tc_tensor *values, const tc_tensor *y, cudaStream_t stream) {
    const int64_t count = tc_count(y), inner = tc_shape_span(&y->shape, axis + 1, y->shape.rank);
    return tc_with_unit(tc_type_size(y->type), [&](auto unit) {
        using T = decltype(unit);
        return tc_launch(one_hot<T>, tc_grid_for(count), stream, count, tc_divisor_for(inner),
                         tc_divisor_for(y->shape.dims[axis]), wraps, tc_scalars_of(indices),
                         static_cast<const T *>(values->data), static_cast<T *>(y->data));
    });
}

cudaError_t tc_launch_triangle(bool upper, const tc_tensor *x, const tc_tensor *diagonal,
                               const tc_tensor *y, cudaStream_t stream) {
    const int64_t count = tc_count(y), *sides = &y->shape.dims[y->shape.rank - 2];
    return tc_with_unit(tc_type_size(y->type), [&](auto unit) {
        using T = decltype(unit);
        return tc_launch(keep_triangle<T>, tc_grid_for(count), stream, count,
                         tc_divisor_for(sides[1]), tc_divisor_for(sides[0]), upper,
                         diagonal ? tc_scalars_of(diagonal) : tc_scalars{},
                         static_cast<const T *>(x->data), static_cast<T *>(y->data));
    });
}
