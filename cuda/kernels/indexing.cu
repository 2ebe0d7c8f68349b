/* Every gather and scatter. An index out of range is reported, and touches nothing. */
#include "cuda/kernels/scalar.cuh"

#include <string.h>

namespace {

enum { DATA, INDEX };
using bid = unsigned long long;

struct selection {
    tc_walk<2> walk;
    tc_scalars indices;
    int64_t depth, sizes[TC_MAX_RANK], steps[TC_MAX_RANK];
    char *data;
    int64_t element_bytes;
    tc_fault_word *fault;

    /* Where in the data the thread's element lies; NULL after a fault. */
    template <typename T> __device__ T *find(int64_t thread, tc_fault kind) const {
        int64_t at[2];
        walk.locate(thread, at);
        TC_KEEP_LOOP
        for (int k = 0; k < depth; k++) {
            const int64_t index = indices.integer(at[INDEX] + k);
            if (index < -sizes[k] || index >= sizes[k]) {
                tc_report_fault(fault, kind, index);
                return nullptr;
            }
            at[DATA] += (index < 0 ? index + sizes[k] : index) * steps[k];
        }
        return reinterpret_cast<T *>(data + at[DATA] * element_bytes);
    }
};

template <typename Unit>
__global__ void gather_units(const __grid_constant__ selection s, Unit *y) {
    tc_await_earlier_kernels();
    const int64_t index = tc_thread_index();
    if (index >= s.walk.count) return;
    const Unit *source = s.find<Unit>(index, TC_FAULT_GATHER_INDEX);
    y[index] = source ? *source : Unit();
}

/* Of several updates to one place the last must stay, so all first bid for it with their number. */
__global__ void bid_for_places(const __grid_constant__ selection s, int64_t unit_bytes, bid *bids) {
    tc_await_earlier_kernels();
    const int64_t index = tc_thread_index();
    if (index >= s.walk.count) return;
    if (const char *target = s.find<char>(index, TC_FAULT_SCATTER_INDEX))
        atomicMax(&bids[(target - s.data) / unit_bytes], (bid)index);
}

template <typename Unit>
__global__ void scatter_units(const __grid_constant__ selection s, const bid *bids,
                              const Unit *updates) {
    tc_await_earlier_kernels();
    const int64_t index = tc_thread_index();
    if (index >= s.walk.count) return;
    Unit *target = s.find<Unit>(index, TC_FAULT_SCATTER_INDEX);
    if (target && bids[target - reinterpret_cast<Unit *>(s.data)] == (bid)index)
        *target = updates[index];
}

template <typename V> __device__ V reduced(tc_scatter_reduction reduction, V old, V update) {
    if (reduction == TC_SCATTER_ADD) return tc_plus(old, update);
    if (reduction == TC_SCATTER_MULTIPLY) return tc_times(old, update);
    return tc_extreme(reduction == TC_SCATTER_MAX, old, update);
}

template <typename T> __device__ auto widened(T value) {
    if constexpr (std::is_same_v<T, __half>)
        return (double)__half2float(value);
    else
        return std::conditional_t<std::is_integral_v<T>, int64_t, double>{value};
}

/* Word is what atomicCAS takes for T. */
template <typename T, typename Word>
__global__ void scatter_reduce(const __grid_constant__ selection s, tc_scatter_reduction reduction,
                               const T *updates) {
    tc_await_earlier_kernels();
    const int64_t index = tc_thread_index();
    if (index >= s.walk.count) return;
    Word *target = s.find<Word>(index, TC_FAULT_SCATTER_INDEX);
    if (!target) return;
    Word seen = *target, expected, wanted;
    do {
        expected = seen;
        T value;
        memcpy(static_cast<void *>(&value), &expected, sizeof value);
        value = (T)reduced(reduction, widened(value), widened(updates[index]));
        memcpy(&wanted, &value, sizeof value);
        seen = atomicCAS(target, expected, wanted);
    } while (seen != expected);
}

/* How many neighbouring elements, up to `most`, share their indices and can move as one unit. */
int lanes_for(const tc_layout<2> &layout, const tc_indexing *indexing, const tc_tensor *data,
              const void *dense, int most) {
    const size_t size = tc_type_size(data->type);
    for (int lanes = most; lanes > 1; lanes /= 2) {
        bool fits = layout.last_stride(INDEX) == 0 && tc_is_aligned(dense, size * lanes) &&
                    layout.has_vectors(DATA, data->data, size, lanes);
        for (int k = 0; k < indexing->depth; k++) fits = fits && indexing->steps[k] % lanes == 0;
        if (fits) return lanes;
    }
    return 1;
}

/* `dense` is the gather's output or the scatter's updates. `unit_bytes` comes in as a limit. */
selection select(const tc_indexing *indexing, const tc_tensor *data, const tc_tensor *indices,
                 const void *dense, tc_fault_word *fault, size_t *unit_bytes) {
    const size_t size = tc_type_size(data->type);
    tc_layout<2> layout = {indexing->shape};
    memcpy(layout.strides[DATA], indexing->data_strides, sizeof indexing->data_strides);
    memcpy(layout.strides[INDEX], indexing->index_strides, sizeof indexing->index_strides);
    layout.merge();
    const int lanes = lanes_for(layout, indexing, data, dense, (int)(*unit_bytes / size));
    layout.group(layout.shape.rank - 1, lanes);
    *unit_bytes = size * lanes;
    selection s = {layout.walk(),
                   tc_scalars_of(indices),
                   indexing->depth,
                   {},
                   {},
                   static_cast<char *>(data->data),
                   (int64_t)size,
                   fault};
    memcpy(s.sizes, indexing->sizes, sizeof s.sizes);
    memcpy(s.steps, indexing->steps, sizeof s.steps);
    return s;
}

template <typename T, typename Word>
cudaError_t launch_reduce(const selection &s, tc_scatter_reduction reduction, const void *updates,
                          cudaStream_t stream) {
    return tc_launch(scatter_reduce<T, Word>, tc_grid_for(s.walk.count), stream, s, reduction,
                     static_cast<const T *>(updates));
}

cudaError_t launch_replace(const selection &s, size_t unit_bytes, size_t units, const void *updates,
                           bid *bids, cudaStream_t stream) {
    const tc_grid grid = tc_grid_for(s.walk.count);
    cudaError_t error = tc_clear(bids, units * sizeof(bid), stream);
    if (!error) error = tc_launch(bid_for_places, grid, stream, s, (int64_t)unit_bytes, bids);
    if (error) return error;
    return tc_with_unit(unit_bytes, [&](auto unit) {
        using Unit = decltype(unit);
        return tc_launch(scatter_units<Unit>, grid, stream, s, bids,
                         static_cast<const Unit *>(updates));
    });
}

} // namespace

cudaError_t tc_launch_gather(const tc_indexing *indexing, const tc_tensor *data,
                             const tc_tensor *indices, void *y, tc_fault_word *fault,
                             cudaStream_t stream) {
    size_t bytes = 16;
    const selection s = select(indexing, data, indices, y, fault, &bytes);
    return tc_with_unit(bytes, [&](auto unit) {
        using Unit = decltype(unit);
        return tc_launch(gather_units<Unit>, tc_grid_for(s.walk.count), stream, s,
                         static_cast<Unit *>(y));
    });
}

cudaError_t tc_launch_scatter(const tc_indexing *indexing, tc_scatter_reduction reduction,
                              const tc_tensor *data, const tc_tensor *indices, const void *updates,
                              void *workspace, tc_fault_word *fault, cudaStream_t stream) {
    size_t bytes = reduction == TC_SCATTER_REPLACE ? 16 : tc_type_size(data->type);
    const selection s = select(indexing, data, indices, updates, fault, &bytes);
    if (reduction == TC_SCATTER_REPLACE)
        return launch_replace(s, bytes, tc_bytes(data) / bytes, updates,
                              static_cast<bid *>(workspace), stream);
    switch (data->type) {
    case TERCEL_FLOAT16:
        return launch_reduce<__half, unsigned short>(s, reduction, updates, stream);
    case TERCEL_FLOAT32: return launch_reduce<float, unsigned>(s, reduction, updates, stream);
    case TERCEL_FLOAT64:
        return launch_reduce<double, unsigned long long>(s, reduction, updates, stream);
    case TERCEL_INT32: return launch_reduce<int32_t, unsigned>(s, reduction, updates, stream);
    default: return launch_reduce<int64_t, unsigned long long>(s, reduction, updates, stream);
    }
}
