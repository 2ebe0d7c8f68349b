/* Pooling and resizing of channels-last images, a vector of channels to a thread. */
#include "cuda/kernels/activation.cuh"
#include "cuda/kernels/window.cuh"

namespace {

template <typename T> struct images {
    tc_image_grid grid;
    tc_image<T> x;
    T *y;
    int64_t pitch;
};

template <typename T> constexpr int WIDE = 16 / sizeof(T);

template <typename T> bool is_wide(const tc_tensor *x, const tc_tensor *y) {
    return tc_rows_have_vectors(x, WIDE<T>) && tc_rows_have_vectors(y, WIDE<T>);
}

template <typename T> images<T> images_for(const tc_tensor *x, const tc_tensor *y) {
    return {tc_image_grid_for(y, is_wide<T>(x, y) ? WIDE<T> : 1), tc_image_for<T>(x),
            static_cast<T *>(y->data), tc_pitch(y)};
}

/* How many of a window's taps along one axis an average divides by. */
__device__ float counted_taps(tc_pooling_kind kind, const tc_window2d &window, int axis,
                              const tc_taps &taps, int64_t size) {
    if (kind == TC_POOLING_AVERAGE) return (float)(taps.end - taps.first);
    const int64_t reach = size + window.pad_end[axis] - taps.origin;
    return (float)tc_taps_before(reach, taps.step, window.kernel[axis]);
}

template <typename T, int N>
__global__ void pool_windows(const images<T> io, tc_pooling_kind kind, const tc_window2d window) {
    tc_await_earlier_kernels();
    const int64_t index = tc_thread_index();
    if (index >= io.grid.count) return;
    const tc_position at = io.grid.template position<N>(index);
    const tc_taps rows = tc_taps_inside(window, 0, at.row, io.x.height);
    const tc_taps columns = tc_taps_inside(window, 1, at.column, io.x.width);
    float result[N] = {}, x[N];
    /* fmaxf() passes over NaN, unless there is nothing else. */
    if (kind == TC_POOLING_MAX) tc_map(result, [](float) { return NAN; });
    for (int64_t i = rows.first; i < rows.end; i++) {
        for (int64_t j = columns.first; j < columns.end; j++) {
            tc_load_floats(io.x.at(at.image, rows.at(i), columns.at(j), at.channel), x);
            for (int k = 0; k < N; k++)
                result[k] = kind == TC_POOLING_MAX ? fmaxf(result[k], x[k]) : result[k] + x[k];
        }
    }
    if (kind != TC_POOLING_MAX) {
        const float count = counted_taps(kind, window, 0, rows, io.x.height) *
                            counted_taps(kind, window, 1, columns, io.x.width);
        tc_map(result, [=](float sum) { return sum / count; });
    }
    tc_store_floats(io.y + at.pixel * io.pitch + at.channel, result);
}

struct resize_tables {
    const int32_t *rows, *columns;
    const float *row_weights, *column_weights; /* NULL for the nearest pixel */
};

/* A pixel with no share is left out, since it may be infinite. */
template <int N> __device__ void blend(float (&first)[N], const float (&second)[N], float weight) {
    if (weight == 0) return;
    for (int k = 0; k < N; k++)
        first[k] = weight == 1 ? second[k] : fmaf(second[k], weight, first[k] * (1 - weight));
}

template <typename T, int N>
__global__ void resize_pixels(const images<T> io, const resize_tables tables) {
    tc_await_earlier_kernels();
    const int64_t index = tc_thread_index();
    if (index >= io.grid.count) return;
    const tc_position at = io.grid.template position<N>(index);
    const int32_t *rows = tables.rows + 2 * at.row, *columns = tables.columns + 2 * at.column;
    float top[N];
    tc_load_floats(io.x.at(at.image, rows[0], columns[0], at.channel), top);
    if (tables.row_weights) {
        float top_right[N], bottom[N], bottom_right[N];
        tc_load_floats(io.x.at(at.image, rows[0], columns[1], at.channel), top_right);
        tc_load_floats(io.x.at(at.image, rows[1], columns[0], at.channel), bottom);
        tc_load_floats(io.x.at(at.image, rows[1], columns[1], at.channel), bottom_right);
        blend(top, top_right, tables.column_weights[at.column]);
        blend(bottom, bottom_right, tables.column_weights[at.column]);
        blend(top, bottom, tables.row_weights[at.row]);
    }
    tc_store_floats(io.y + at.pixel * io.pitch + at.channel, top);
}

} // namespace

cudaError_t tc_launch_pool(const tc_pooling_params *pool, const tc_tensor *x, const tc_tensor *y,
                           cudaStream_t stream) {
    return tc_with_float(y->type, [&](auto element) {
        using T = decltype(element);
        const images<T> io = images_for<T>(x, y);
        return tc_launch(is_wide<T>(x, y) ? pool_windows<T, WIDE<T>> : pool_windows<T, 1>,
                         tc_grid_for(io.grid.count), stream, io, pool->kind, pool->window);
    });
}

cudaError_t tc_launch_resize(const tc_resize_params *resize, const tc_tensor *const *inputs,
                             const tc_tensor *y, cudaStream_t stream) {
    resize_tables tables = {static_cast<const int32_t *>(inputs[TC_IN_ROWS]->data),
                            static_cast<const int32_t *>(inputs[TC_IN_COLUMNS]->data)};
    if (!resize->nearest) {
        tables.row_weights = static_cast<const float *>(inputs[TC_IN_ROW_WEIGHTS]->data);
        tables.column_weights = static_cast<const float *>(inputs[TC_IN_COLUMN_WEIGHTS]->data);
    }
    return tc_with_float(y->type, [&](auto element) {
        using T = decltype(element);
        const images<T> io = images_for<T>(inputs[0], y);
        return tc_launch(is_wide<T>(inputs[0], y) ? resize_pixels<T, WIDE<T>> : resize_pixels<T, 1>,
                         tc_grid_for(io.grid.count), stream, io, tables);
    });
}
