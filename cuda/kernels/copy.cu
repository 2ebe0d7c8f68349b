/* Strided copies: slices, broadcasts, transposes and Concat, in the widest units that fit. */
#include "cuda/kernels/int_walk.cuh"

namespace {

enum { SOURCE, TARGET, ROW, COLUMN };
constexpr int TILE = 32, TILE_ROWS_AT_ONCE = TC_BLOCK_SIZE / TILE;

/* The walk counts elements of `size` bytes, and a Unit holds one or more of them. */
template <typename Unit>
__global__ void copy_units(const __grid_constant__ tc_int_walk<2> walk, int size,
                           const char *source, char *target) {
    tc_await_earlier_kernels();
    const int index = tc_int_thread_index();
    if (index >= walk.count) return;
    int at[2];
    walk.locate(index, at);
    *reinterpret_cast<Unit *>(target + (int64_t)at[TARGET] * size) =
        *reinterpret_cast<const Unit *>(source + (int64_t)at[SOURCE] * size);
}

/* The source is contiguous along columns, and the target along rows. */
struct transposition {
    tc_int_walk<4> tiles;
    int rows, columns;
    int64_t source_row_step, target_column_step;
};

/* Turning a tile in shared memory lets both the reads and the writes coalesce. */
template <typename T>
__global__ void transpose_tiles(const __grid_constant__ transposition t, const T *source,
                                T *target) {
    __shared__ T tile[TILE][TILE + 1]; /* the spare column keeps a column off a single bank */
    tc_await_earlier_kernels();
    int at[4];
    t.tiles.locate((int)blockIdx.x, at);
    const int rows = t.rows - at[ROW], columns = t.columns - at[COLUMN];
    const int lane = (int)(threadIdx.x % TILE), first = (int)(threadIdx.x / TILE);
    TC_UNROLL
    for (int pass = 0; pass < TILE; pass += TILE_ROWS_AT_ONCE) {
        const int row = first + pass;
        if (row < rows && lane < columns)
            tile[row][lane] = source[at[SOURCE] + lane + row * t.source_row_step];
    }
    __syncthreads();
    TC_UNROLL
    for (int pass = 0; pass < TILE; pass += TILE_ROWS_AT_ONCE) {
        const int column = first + pass;
        if (column < columns && lane < rows)
            target[at[TARGET] + lane + column * t.target_column_step] = tile[lane][column];
    }
}

/* Each thread turns a patch of 4 by 4 elements in its registers, and moves it as vectors. A warp's
 * tile is 4 patches down and 8 across, so with elements of 2 bytes or more it uses whole sectors.
 */
constexpr int PATCH = 4, PATCHES_ACROSS = TILE / PATCH;
constexpr int WARP_ROWS = TC_WARP_SIZE / PATCHES_ACROSS * PATCH;

template <typename T>
__global__ void transpose_patches(const __grid_constant__ transposition t, const T *source,
                                  T *target) {
    tc_await_earlier_kernels();
    const int warp =
        (int)(blockIdx.x * (TC_BLOCK_SIZE / TC_WARP_SIZE) + threadIdx.x / TC_WARP_SIZE);
    if (warp >= t.tiles.count) return;
    int at[4];
    t.tiles.locate(warp, at);
    const int row = (int)(threadIdx.x % TC_WARP_SIZE / PATCHES_ACROSS) * PATCH;
    const int column = (int)(threadIdx.x % PATCHES_ACROSS) * PATCH;
    if (at[ROW] + row >= t.rows || at[COLUMN] + column >= t.columns) return;
    source += at[SOURCE] + column + row * t.source_row_step;
    target += at[TARGET] + row + column * t.target_column_step;
    tc_vector<T, PATCH> patch[PATCH];
    TC_UNROLL
    for (int i = 0; i < PATCH; i++)
        patch[i] = *reinterpret_cast<const tc_vector<T, PATCH> *>(source + i * t.source_row_step);
    TC_UNROLL
    for (int j = 0; j < PATCH; j++) {
        tc_vector<T, PATCH> turned;
        for (int i = 0; i < PATCH; i++) turned.lanes[i] = patch[i].lanes[j];
        tc_store_vector(target + j * t.target_column_step, turned);
    }
}

/* The axis along which the source is contiguous, if tiles of it and the last axis would pay. */
int tiled_axis(const tc_layout<2> &layout) {
    if (layout.last_stride(TARGET) != 1 || tc_shape_last(&layout.shape) < TILE / 2) return -1;
    for (int axis = 0; axis < layout.shape.rank - 1; axis++)
        if (layout.strides[SOURCE][axis] == 1 && layout.shape.dims[axis] >= TILE / 2) return axis;
    return -1;
}

bool has_patches(const tc_layout<2> &layout, int axis, size_t size, const void *source,
                 const void *target) {
    const int last = layout.shape.rank - 1;
    int64_t counts = layout.shape.dims[axis] | layout.shape.dims[last];
    for (int k = 0; k <= last; k++)
        counts |= (k == axis ? 0 : layout.strides[SOURCE][k]) |
                  (k == last ? 0 : layout.strides[TARGET][k]);
    return (size == 2 || size == 4) && counts % PATCH == 0 && tc_is_aligned(source, size * PATCH) &&
           tc_is_aligned(target, size * PATCH);
}

template <typename T>
cudaError_t transpose(const tc_layout<2> &layout, int axis, const T *source, T *target,
                      cudaStream_t stream) {
    const int last = layout.shape.rank - 1;
    const bool in_patches = has_patches(layout, axis, sizeof(T), source, target);
    auto kernel = transpose_tiles<T>;
    if constexpr (sizeof(T) == 2 || sizeof(T) == 4)
        kernel = in_patches ? transpose_patches<T> : kernel;
    tc_layout<4> tiles = {layout.shape};
    memcpy(tiles.strides, layout.strides, sizeof layout.strides);
    tiles.strides[ROW][last] = tiles.strides[COLUMN][axis] = 1;
    tiles.group(last, in_patches ? WARP_ROWS : TILE);
    tiles.group(axis, TILE);
    return tc_walk_in_parts(tiles, [&](const tc_walk_part<4> &part) {
        const transposition t = {
            part.walk(), (int)TC_MIN(layout.shape.dims[last] - part.origins[ROW], INT32_MAX),
            (int)TC_MIN(layout.shape.dims[axis] - part.origins[COLUMN], INT32_MAX),
            layout.last_stride(SOURCE), layout.strides[TARGET][axis]};
        const int64_t threads = in_patches ? TC_WARP_SIZE : TC_BLOCK_SIZE;
        return tc_launch(kernel, tc_grid_for(t.tiles.count * threads), stream, t,
                         source + part.origins[SOURCE], target + part.origins[TARGET]);
    });
}

cudaError_t copy_in_units(tc_layout<2> layout, int size, const char *source, char *target,
                          cudaStream_t stream) {
    int lanes = 16 / size;
    while (lanes > 1 && !(layout.has_vectors(SOURCE, source, size, lanes) &&
                          layout.has_vectors(TARGET, target, size, lanes)))
        lanes /= 2;
    layout.group(layout.shape.rank - 1, lanes);
    return tc_walk_in_parts(layout, [&](const tc_walk_part<2> &part) {
        const tc_int_walk<2> walk = part.walk();
        return tc_with_unit(size * lanes, [&](auto unit) {
            return tc_launch(copy_units<decltype(unit)>, tc_grid_for(walk.count), stream, walk,
                             size, source + part.origins[SOURCE] * size,
                             target + part.origins[TARGET] * size);
        });
    });
}

/* One input of Concat, as [outer, rows, row]. The steps are in bytes. */
struct part {
    const char *source;
    char *target;
    int64_t first_block, count;
    tc_divisor row_units, rows;
    int64_t source_pitch, target_pitch, target_outer_step;
};

/* Several inputs share a launch. */
struct parts {
    static constexpr int CAPACITY = 16;
    int64_t count;
    part items[CAPACITY];
};

template <typename Unit> __global__ void copy_parts(const __grid_constant__ parts all) {
    tc_await_earlier_kernels();
    int k = (int)all.count - 1;
    while (all.items[k].first_block > blockIdx.x) k--;
    const part &p = all.items[k];
    int64_t index = tc_thread_index() - p.first_block * TC_BLOCK_SIZE;
    if (index >= p.count) return;
    const int64_t unit = p.row_units.split(index);
    const char *source = p.source + index * p.source_pitch;
    const int64_t row = p.rows.split(index);
    char *target = p.target + index * p.target_outer_step + row * p.target_pitch;
    reinterpret_cast<Unit *>(target)[unit] = reinterpret_cast<const Unit *>(source)[unit];
}

/* Until launch_parts() picks the unit, `count` and `row_units` count bytes. */
part part_for(const tc_tensor *x, int axis, int64_t position, const tc_tensor *y) {
    const int64_t size = (int64_t)tc_type_size(y->type);
    const int last = y->shape.rank - 1;
    int64_t strides[TC_MAX_RANK];
    tc_tensor_strides(y, strides);
    int64_t row = x->shape.dims[last], rows = tc_shape_span(&x->shape, axis, last);
    int64_t source_pitch = tc_pitch(x), target_pitch = tc_pitch(y);
    if (source_pitch == row && target_pitch == row) {
        source_pitch = row *= rows;
        rows = 1;
    }
    return {static_cast<const char *>(x->data),
            static_cast<char *>(y->data) + position * strides[axis] * size,
            0,
            tc_count(x) * size,
            {row * size},
            tc_divisor_for(rows),
            source_pitch * size,
            rows > 1 ? target_pitch * size : 0,
            axis > 0 ? strides[axis - 1] * size : 0};
}

cudaError_t launch_parts(parts all, cudaStream_t stream) {
    uint64_t sizes = 0;
    for (int k = 0; k < all.count; k++) {
        const part &p = all.items[k];
        sizes |= reinterpret_cast<uintptr_t>(p.source) | reinterpret_cast<uintptr_t>(p.target) |
                 p.row_units.value | p.source_pitch | p.target_pitch | p.target_outer_step;
    }
    const int64_t bytes = (int64_t)tc_widest_unit(sizes);
    int64_t blocks = 0;
    for (int k = 0; k < all.count; k++) {
        part &p = all.items[k];
        p.first_block = blocks;
        p.count /= bytes;
        p.row_units = tc_divisor_for(p.row_units.value / bytes);
        blocks += tc_divide_up(p.count, TC_BLOCK_SIZE);
    }
    return tc_with_unit(bytes, [&](auto unit) {
        return tc_launch(copy_parts<decltype(unit)>, tc_grid_for(blocks * TC_BLOCK_SIZE), stream,
                         all);
    });
}

} // namespace

cudaError_t tc_launch_copy(const tc_copy_params *copy, const tc_tensor *x, const tc_tensor *y,
                           cudaStream_t stream) {
    const int size = (int)tc_type_size(y->type);
    tc_layout<2> layout = {y->shape};
    const char *source = static_cast<const char *>(x->data) +
                         tc_copy_strides(copy, x, layout.strides[SOURCE]) * size;
    tc_tensor_strides(y, layout.strides[TARGET]);
    layout.merge();
    const int axis = tiled_axis(layout);
    if (axis < 0) return copy_in_units(layout, size, source, static_cast<char *>(y->data), stream);
    return tc_with_unit(size, [&](auto unit) {
        using T = decltype(unit);
        return transpose(layout, axis, reinterpret_cast<const T *>(source),
                         static_cast<T *>(y->data), stream);
    });
}

cudaError_t tc_launch_concat(int axis, const tc_tensor *const *inputs, size_t count,
                             const tc_tensor *y, cudaStream_t stream) {
    parts all = {};
    int64_t position = 0;
    for (size_t i = 0; i < count; i++) {
        if (tc_count(inputs[i]) == 0) continue;
        const part p = part_for(inputs[i], axis, position, y);
        position += inputs[i]->shape.dims[axis];
        if (p.source == p.target) continue;
        all.items[all.count++] = p;
        if (all.count < parts::CAPACITY) continue;
        const cudaError_t error = launch_parts(all, stream);
        if (error) return error;
        all.count = 0;
    }
    return launch_parts(all, stream);
}
