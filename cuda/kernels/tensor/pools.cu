/* The common poolings. They lie in this folder because Ampere has a maximum of two float16 pairs.
 *
 * A maximum passes over NaN, unless there is nothing else. It does not mind meeting a pixel twice,
 * so a tap outside the image reads the nearest pixel inside, which its window also covers. */
#include "cuda/kernels/squares.cuh"
#include "cuda/kernels/tensor/ptx.cuh"

namespace {

/* On Turing, __hmax2() would go through float32 and back. */
__device__ unsigned larger_pairs(unsigned a, unsigned b) {
    const __half2 first = tc_bits_as<__half2>(a), second = tc_bits_as<__half2>(b);
    if (!tc_is_turing()) return tc_bits_as<unsigned>(__hmax2(first, second));
    const unsigned takes_second = __hgt2_mask(second, first) | __hneu2_mask(first, first);
    return (b & takes_second) | (a & ~takes_second);
}

template <typename Vector> __device__ Vector larger(Vector a, const Vector &b) {
    for (int i = 0; i < 4; i++) {
        unsigned &word = a.words.lanes[i];
        word = Vector::IS_HALF ? larger_pairs(word, b.words.lanes[i])
                               : __float_as_uint(fmaxf(a[i], b[i]));
    }
    return a;
}

__device__ int nearest_inside(int at, int size) {
    return min(max(at, 0), size - 1);
}

/* ---- One small window ------------------------------------------------------------------------ */

struct square_pool {
    tc_square_grid grid;
    tc_vector_pixels y;
    tc_pooling_kind kind;
    int counted_from[2], counted_to[2]; /* the rows and columns that an average divides by */

    template <int SIZE> __device__ int counted(int axis, int first) const {
        return min(first + SIZE, counted_to[axis]) - max(first, counted_from[axis]);
    }
};

template <typename T, int SIZE>
__device__ void store_average(const square_pool &pool, const tc_corner &at,
                              const tc_wide<T> (&taps)[SIZE * SIZE]) {
    float sums[16 / sizeof(T)] = {};
    TC_UNROLL
    for (int k = 0; k < SIZE * SIZE; k++) {
        if (!pool.grid.has(at.top + k / SIZE, at.left + k % SIZE)) continue;
        for (int i = 0; i < (int)TC_COUNT(sums); i++) sums[i] += taps[k][i];
    }
    const float count = (float)(pool.counted<SIZE>(0, at.top) * pool.counted<SIZE>(1, at.left));
    for (float &sum : sums) sum /= count;
    tc_store_floats(pool.y.of_vector(at.vector).at<T>(at.pixel), sums);
}

template <typename T, int SIZE>
__global__ void pool_squares(const __grid_constant__ square_pool pool) {
    tc_await_earlier_kernels();
    const tc_square_grid &grid = pool.grid;
    const int index = tc_int_thread_index();
    if (index >= grid.count) return;
    const tc_corner at = grid.corner<1>(index);
    tc_wide<T> taps[SIZE * SIZE];
    TC_UNROLL
    for (int k = 0; k < SIZE * SIZE; k++) {
        const int row = at.image_row + nearest_inside(at.top + k / SIZE, grid.height);
        const int column = nearest_inside(at.left + k % SIZE, grid.width);
        taps[k] = grid.x.of_vector(at.vector).load<T>(row * grid.width + column);
    }
    if (pool.kind != TC_POOLING_MAX) return store_average<T, SIZE>(pool, at, taps);
    TC_UNROLL
    for (int k = 1; k < SIZE * SIZE; k++) taps[0] = larger(taps[0], taps[k]);
    tc_store_vector(pool.y.of_vector(at.vector).at<unsigned>(at.pixel), taps[0].words);
}

/* ---- A pyramid -------------------------------------------------------------------------------
 *
 * A square's maximum is that of its columns' maxima, and a taller column holds a shorter one.
 *
 *   a block for each row of pixels by up to 4 vectors, with a thread for each vector of a pixel
 *     walk up and down from the pixel      at each level's radius, keep the maximum so far
 *     barrier                              shared memory is [level][column][vector]
 *     for each level                       walk left and right through what was kept */

struct pyramid {
    tc_vector_pixels x, outputs[TC_PYRAMID_LEVELS];
    tc_pyramid_params params;
    tc_int_divisor slabs, rows; /* a slab is the vectors that one block takes */
};

template <typename T> __global__ void pool_pyramid(const __grid_constant__ pyramid p) {
    constexpr int ROWS_AT_ONCE = 6; /* on either side; enough for a window of 13 */
    tc_await_earlier_kernels();
    tc_wide<T> *const kept = tc_dynamic_shared<tc_wide<T>>() + threadIdx.x;
    const int slab = (int)blockDim.x, width = (int)blockDim.y, column = (int)threadIdx.y;
    int index = (int)blockIdx.x;
    const int vector = p.slabs.split(index) * slab + (int)threadIdx.x;
    const int pixel = index * width + column;
    const int above = p.rows.split(index), below = p.rows.value - 1 - above;
    const int reach = p.params.radii[p.params.levels - 1];

    const tc_vector_pixels x = p.x.of_vector(vector);
    tc_wide<T> largest = x.load<T>(pixel);
    for (int first = 1, level = 0; first <= reach; first += ROWS_AT_ONCE) {
        tc_wide<T> up[ROWS_AT_ONCE], down[ROWS_AT_ONCE];
        TC_UNROLL
        for (int i = 0; i < ROWS_AT_ONCE; i++) {
            up[i] = x.load<T>(pixel - min(first + i, above) * width);
            down[i] = x.load<T>(pixel + min(first + i, below) * width);
        }
        TC_UNROLL
        for (int i = 0; i < ROWS_AT_ONCE; i++) {
            largest = larger(largest, larger(up[i], down[i]));
            if (level < p.params.levels && first + i == p.params.radii[level])
                kept[(level++ * width + column) * slab] = largest;
        }
    }
    __syncthreads();

    for (int level = 0; level < p.params.levels; level++) {
        const tc_wide<T> *row = kept + level * width * slab;
        largest = row[column * slab];
        for (int distance = 1; distance <= p.params.radii[level]; distance++)
            largest = larger(largest, larger(row[max(column - distance, 0) * slab],
                                             row[min(column + distance, width - 1) * slab]));
        tc_store_vector(p.outputs[level].of_vector(vector).at<unsigned>(pixel), largest.words);
    }
}

} // namespace

cudaError_t tc_launch_square_pool(const tc_pooling_params *params, const tc_tensor *x,
                                  const tc_tensor *y, cudaStream_t stream) {
    const tc_window2d &window = params->window;
    square_pool pool = {};
    if (!tc_describe_grid(window, 1, x, &pool.grid) || !tc_describe_pixels(y, &pool.y))
        return cudaErrorInvalidValue;
    pool.kind = params->kind;
    const bool counts_padding = params->kind == TC_POOL_AVERAGE_PADDED;
    for (int k = 0; k < 2; k++) {
        pool.counted_from[k] = counts_padding ? -(int)window.pad_begin[k] : 0;
        pool.counted_to[k] = (int)(x->shape.dims[1 + k] + (counts_padding ? window.pad_end[k] : 0));
    }
    return tc_with_float(y->type, [&](auto element) {
        using T = decltype(element);
        return tc_launch(window.kernel[0] == 2 ? pool_squares<T, 2> : pool_squares<T, 3>,
                         tc_grid_for(pool.grid.count), stream, pool);
    });
}

cudaError_t tc_launch_pool_pyramid(const tc_pyramid_params *params, const tc_tensor *x,
                                   tc_tensor *const *outputs, cudaStream_t stream) {
    const int64_t *dims = x->shape.dims;
    const int64_t vectors = dims[3] * (int64_t)tc_type_size(x->type) / 16;
    int slab = 4;
    while (slab > 1 && (vectors % slab != 0 || slab * dims[2] > TC_PYRAMID_WIDEST)) slab /= 2;
    pyramid p = {{}, {}, *params, tc_int_divisor_for(vectors / slab), tc_int_divisor_for(dims[1])};
    bool fits = tc_describe_pixels(x, &p.x);
    for (int i = 0; i < params->levels; i++) fits &= tc_describe_pixels(outputs[i], &p.outputs[i]);
    if (!fits) return cudaErrorInvalidValue;
    const tc_grid grid = {dim3((unsigned)(dims[0] * dims[1] * p.slabs.value)),
                          dim3(slab, (unsigned)dims[2]),
                          (size_t)(params->levels * dims[2] * slab * 16)};
    return tc_with_float(x->type, [&](auto element) {
        return tc_launch(pool_pyramid<decltype(element)>, grid, stream, p);
    });
}
