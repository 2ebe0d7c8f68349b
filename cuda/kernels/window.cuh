/* What the kernels over channels-last images share: a thread's output position, and the input. */
#pragma once

#include "cuda/kernels/walk.cuh"

struct tc_position {
    int64_t image, row, column, channel;
    int64_t pixel; /* counted over the whole batch */
};

/* Shares an output [N,H,W,C] among threads, each taking `lanes` channels of `span` pixels in a row.
 * Neighbouring threads take neighbouring channels, so their loads and stores coalesce. */
struct tc_image_grid {
    int64_t count, width;
    tc_divisor vectors, spans, rows;

    template <int LANES, int SPAN = 1> __device__ tc_position position(int64_t index) const {
        tc_position at;
        at.channel = vectors.split(index) * LANES;
        at.column = spans.split(index) * SPAN;
        at.pixel = index * width + at.column;
        at.row = rows.split(index);
        at.image = index;
        return at;
    }
};

inline tc_image_grid tc_image_grid_for(const tc_tensor *y, int lanes, int span = 1) {
    const int64_t *dims = y->shape.dims;
    const int64_t vectors = dims[3] / lanes, spans = tc_divide_up(dims[2], span);
    return {dims[0] * dims[1] * spans * vectors, dims[2], tc_divisor_for(vectors),
            tc_divisor_for(spans), tc_divisor_for(dims[1])};
}

template <typename T> struct tc_image {
    const T *data;
    int64_t height, width, pitch;

    __device__ const T *at(int64_t image, int64_t row, int64_t column, int64_t channel) const {
        return data + ((image * height + row) * width + column) * pitch + channel;
    }
};

template <typename T> tc_image<T> tc_image_for(const tc_tensor *x) {
    return {static_cast<const T *>(x->data), x->shape.dims[1], x->shape.dims[2], tc_pitch(x)};
}

__device__ inline bool tc_is_inside(int64_t at, int64_t size) {
    return (uint64_t)at < (uint64_t)size;
}

/* The taps [first, end) of a window that fall in [0, size); tap k lies at origin + k * step. */
struct tc_taps {
    int64_t origin, step, first, end;

    __device__ int64_t at(int64_t tap) const {
        return origin + tap * step;
    }
};

__device__ inline int64_t tc_taps_before(int64_t distance, int64_t step, int64_t taps) {
    if (distance <= 0) return 0;
    const int64_t count = step == 1 ? distance : (distance + step - 1) / step;
    return count < taps ? count : taps;
}

__device__ inline tc_taps tc_taps_inside(const tc_window2d &window, int axis, int64_t output,
                                         int64_t size) {
    const int64_t origin = output * window.stride[axis] - window.pad_begin[axis];
    const int64_t step = window.dilation[axis], taps = window.kernel[axis];
    return {origin, step, tc_taps_before(-origin, step, taps),
            tc_taps_before(size - origin, step, taps)};
}
