/* Every element is compared. The error allowed grows with the element, and with the tensor's
 * largest, since a small output may be the difference of large sums. Where a table has boxes
 * beside scores, that would let any score pass, so there each line has its own largest. */
#include "cuda/kernels/check.h"

#include "cuda/kernels/elements.cuh"

namespace {

constexpr int EACH = 16; /* elements for each thread */

__global__ void check_guards(const uint8_t *start, const uint8_t *end, int bytes,
                             tc_findings *findings) {
    tc_await_earlier_kernels();
    const int64_t index = tc_thread_index();
    if (index < bytes && (start[-1 - index] != TC_POISON || end[index] != TC_POISON))
        findings->is_wrong = 1;
}

template <typename Visit> __device__ void visit_share(int64_t count, Visit visit) {
    const int64_t threads = (int64_t)gridDim.x * blockDim.x;
    for (int64_t i = tc_thread_index(); i < count; i += threads) visit(i);
}

/* A table's rows, its columns, or the whole as one line. */
struct lines {
    int64_t count, step;

    __device__ int64_t of(int64_t element) const {
        return count == 1 ? 0 : element / step % count;
    }
};

/* Only in a long line does the largest element show how large its terms may be. */
lines lines_of(const tc_tensor *table) {
    constexpr int64_t SHORTEST = 64;
    const int rank = table->shape.rank;
    if (rank < 2) return {1, 1};
    const int64_t rows = table->shape.dims[rank - 2], columns = table->shape.dims[rank - 1];
    const lines found = rows <= columns ? lines{rows, columns} : lines{columns, 1};
    const bool fits = found.count <= TC_MOST_LINES && tc_count(table) >= SHORTEST * found.count;
    return fits ? found : lines{1, 1};
}

template <typename T>
__global__ void find_largest(const T *expected, int64_t count, lines line, tc_findings *findings) {
    tc_await_earlier_kernels();
    visit_share(count, [&](int64_t i) {
        const float magnitude = fabsf(tc_to_float(expected[i]));
        int *largest = &findings->largest[line.of(i)];
        if (magnitude < INFINITY && __float_as_int(magnitude) > *largest)
            atomicMax(largest, __float_as_int(magnitude));
    });
}

struct tolerance {
    float absolute, of_element, of_largest;
};

/* Where the usual kernel overflows or meets a pole, any result will do. */
template <typename T>
__global__ void compare(const T *actual, const T *expected, int64_t count, lines line,
                        tolerance allowed, tc_findings *findings) {
    tc_await_earlier_kernels();
    visit_share(count, [&](int64_t i) {
        const float largest = __int_as_float(findings->largest[line.of(i)]);
        const float least = allowed.absolute + allowed.of_largest * largest;
        const float wanted = tc_to_float(expected[i]);
        const float error = fabsf(tc_to_float(actual[i]) - wanted);
        if (fabsf(wanted) < INFINITY && !(error <= least + allowed.of_element * fabsf(wanted)))
            findings->is_wrong = 1;
    });
}

template <typename T>
cudaError_t compare_as(const tc_tensor *actual, const tc_tensor *expected, lines line,
                       tolerance allowed, tc_findings *findings, cudaStream_t stream) {
    const int64_t count = tc_count(actual);
    const tc_grid grid = tc_grid_for(tc_divide_up(count, EACH));
    const T *wanted = static_cast<const T *>(expected->data);
    const cudaError_t error =
        tc_launch(find_largest<T>, grid, stream, wanted, count, line, findings);
    if (error) return error;
    return tc_launch(compare<T>, grid, stream, static_cast<const T *>(actual->data), wanted, count,
                     line, allowed, findings);
}

} // namespace

cudaError_t tc_launch_guard_check(const tc_tensor *tensor, int bytes, tc_findings *findings,
                                  cudaStream_t stream) {
    const uint8_t *start = static_cast<const uint8_t *>(tensor->data);
    return tc_launch(check_guards, tc_grid_for(bytes), stream, start, start + tc_bytes(tensor),
                     bytes, findings);
}

/* Several times what rounding can do, and less than what one lost term does to some sum. */
cudaError_t tc_launch_comparison(const tc_tensor *actual, const tc_tensor *expected, bool rounded,
                                 bool by_lines, tc_findings *findings, cudaStream_t stream) {
    const float unit = rounded ? 0x1p-8f : 0x1p-15f;
    const tolerance reals = {unit / 64, 2 * unit, unit}, levels = {1, 0, 0};
    const lines line = by_lines ? lines_of(actual) : lines{1, 1};
    switch (actual->type) {
    case TERCEL_FLOAT32: return compare_as<float>(actual, expected, line, reals, findings, stream);
    case TERCEL_FLOAT16: return compare_as<__half>(actual, expected, line, reals, findings, stream);
    case TERCEL_UINT8: return compare_as<uint8_t>(actual, expected, line, levels, findings, stream);
    default: return compare_as<int8_t>(actual, expected, line, levels, findings, stream);
    }
}
