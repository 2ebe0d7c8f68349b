/* window.cuh for the images of tc_is_vector_image(): 16-byte vectors, and 32-bit arithmetic in
 * which the address of a pixel is one multiply-add. */
#pragma once

#include "cuda/kernels/int_walk.cuh"
#include "cuda/kernels/packed.cuh"
#include "cuda/kernels/squares.h"

template <typename T> using tc_wide = tc_packed<T, 16 / sizeof(T)>;

/* Pixels are counted over the whole batch, and a pixel's channels in vectors. */
struct tc_vector_pixels {
    char *data;
    unsigned pitch; /* in bytes */

    __device__ tc_vector_pixels of_vector(unsigned vector) const {
        return {data + (size_t)vector * 16, pitch};
    }

    template <typename T> __device__ T *at(unsigned pixel) const {
        return reinterpret_cast<T *>(data + (size_t)pixel * pitch);
    }

    template <typename T> __device__ tc_wide<T> load(unsigned pixel) const {
        tc_wide<T> vector;
        vector.load(at<T>(pixel));
        return vector;
    }
};

/* False for a slice of more than 2 GiB of channels. */
inline bool tc_describe_pixels(const tc_tensor *image, tc_vector_pixels *pixels) {
    const int64_t pitch = tc_pitch(image) * (int64_t)tc_type_size(image->type);
    *pixels = {static_cast<char *>(image->data), (unsigned)pitch};
    return pitch <= INT32_MAX;
}

/* A thread's first output, and the corner of its window. */
struct tc_corner {
    int vector, pixel, column;
    int top, left;
    int image_row; /* the rows of X before this image */
};

/* A thread for each vector of `span` pixels in a row. Neighbours take neighbouring vectors. */
struct tc_square_grid {
    tc_vector_pixels x;
    int height, width; /* of X */
    int count, output_width;
    tc_int_divisor vectors, spans, rows;
    int stride[2], pad[2];

    template <int SPAN> __device__ tc_corner corner(int index) const {
        tc_corner at;
        at.vector = vectors.split(index);
        at.column = spans.split(index) * SPAN;
        at.pixel = index * output_width + at.column;
        at.top = rows.split(index) * stride[0] - pad[0];
        at.left = at.column * stride[1] - pad[1];
        at.image_row = index * height;
        return at;
    }

    __device__ bool has(int row, int column) const {
        return (unsigned)row < (unsigned)height && (unsigned)column < (unsigned)width;
    }
};

inline bool tc_describe_grid(const tc_window2d &window, int span, const tc_tensor *x,
                             tc_square_grid *grid) {
    const int64_t *dims = x->shape.dims;
    const int64_t vectors = dims[3] * (int64_t)tc_type_size(x->type) / 16;
    const int64_t spans = tc_divide_up(window.output[1], span);
    *grid = {{},
             (int)dims[1],
             (int)dims[2],
             (int)(dims[0] * window.output[0] * spans * vectors),
             (int)window.output[1],
             tc_int_divisor_for(vectors),
             tc_int_divisor_for(spans),
             tc_int_divisor_for(window.output[0]),
             {(int)window.stride[0], (int)window.stride[1]},
             {(int)window.pad_begin[0], (int)window.pad_begin[1]}};
    return tc_describe_pixels(x, &grid->x);
}
