/* The implicit product. A row is an output pixel, a column is a filter, and the depth runs over the
 * window's taps and then the channels, in chunks of 16 bytes. The unfolded image never exists: each
 * thread works out where its chunks lie.
 *
 *   a block for each tile of ROWS by COLUMNS
 *     copy the first steps' filters                  while the kernel before is still running
 *     for each step of CHUNKS along the depth        STAGES - 1 steps are already on their way
 *       copy a later step into shared memory         [row or column][CHUNKS], swizzled
 *       each warp, for its share of rows, columns and chunks
 *         sums += A * B                              ldmatrix and mma
 *     the sums go to shared memory                   [depth warp][row][COLUMNS + 8]
 *     each thread adds up 8 columns of a few rows, and hands them to the epilogue
 *
 * So one short epilogue serves every tile, and its loads and stores are whole vectors. */
#pragma once

#include "cuda/kernels/tensor/divisor.cuh"
#include "cuda/kernels/tensor/mma.cuh"
#include "cuda/kernels/tensor/product.h"

#include <type_traits>

constexpr int TC_SUM_LANES = 8, TC_SUM_PADDING = 8, TC_TURING_STAGES = 2;

template <int ROWS_, int COLUMNS_, int ROW_WARPS, int COLUMN_WARPS, int DEPTH_WARPS_, int CHUNKS_,
          int STAGES_>
struct tc_tile {
    static constexpr int ROWS = ROWS_, COLUMNS = COLUMNS_, DEPTH_WARPS = DEPTH_WARPS_;
    static constexpr int CHUNKS = CHUNKS_, STAGES = STAGES_;
    static constexpr int THREADS = ROW_WARPS * COLUMN_WARPS * DEPTH_WARPS * TC_WARP_SIZE;
    static constexpr int PITCH = CHUNKS * TC_CHUNK, STAGE_BYTES = (ROWS + COLUMNS) * PITCH;
    static constexpr int SUM_PITCH = COLUMNS + TC_SUM_PADDING;
    /* A thread copies the same chunk of every LINES_AT_ONCE-th row and column. */
    static constexpr int LINES_AT_ONCE = THREADS / CHUNKS;
    static constexpr int ROW_COPIES = ROWS / LINES_AT_ONCE, COLUMN_COPIES = COLUMNS / LINES_AT_ONCE;
    /* A warp's share, in sixteens. */
    static constexpr int ROW_PARTS = ROWS / ROW_WARPS / 16,
                         COLUMN_PARTS = COLUMNS / COLUMN_WARPS / 16;
    static_assert(ROWS % LINES_AT_ONCE == 0 && COLUMNS % LINES_AT_ONCE == 0 &&
                  CHUNKS % (2 * DEPTH_WARPS) == 0 && LINES_AT_ONCE % 8 == 0);

    /* Where a chunk of a row or a column lies in a stage. Any eight lines in a row have theirs in
     * different banks. Padding the lines would do that too, but would slow the copies down. */
    __device__ static int offset_of(int line, int chunk) {
        return line * PITCH + (chunk ^ (CHUNKS < 8 ? line / 2 % 4 : line % 8)) * TC_CHUNK;
    }

    struct warp_place {
        int lane, row, column, depth;
    };

    __device__ static warp_place place() {
        const int thread = (int)threadIdx.x, warp = thread / TC_WARP_SIZE;
        return {thread % TC_WARP_SIZE, warp % ROW_WARPS * ROW_PARTS * 16,
                warp / ROW_WARPS % COLUMN_WARPS * COLUMN_PARTS * 16,
                warp / (ROW_WARPS * COLUMN_WARPS)};
    }
};

template <typename Tile> __device__ int tc_stages_of() {
    return tc_is_turing() ? TC_TURING_STAGES : Tile::STAGES;
}

struct tc_unfolded_source {
    const char *data; /* less the bytes of the chunks before this source's first */
    unsigned pitch;   /* in bytes */
    int shift;
};

/* The left matrix. */
struct tc_unfolded {
    tc_unfolded_source sources[2];
    const char *padding; /* a chunk that stands for what lies outside the image; NULL for zeros */
    unsigned flip;       /* of bytes' top bits, which makes uint8 signed */
    int rows, depth, first_chunks; /* the last two in chunks: in all, and of the first source */
    int height, width;
    int stride[2], dilation[2], pad[2];
    tc_int_divisor pixel_chunks, kernel_width, output_height, output_width, column_tiles;
    tc_needed_rows live;
};

inline tc_unfolded tc_unfolded_for(const tc_product_input *input, int64_t column_tiles) {
    const tc_tensor *x = input->sources[0];
    const tc_window2d &w = input->window;
    const int64_t size = (int64_t)tc_type_size(x->type), *dims = x->shape.dims;
    tc_unfolded u = {};
    u.live = input->live;
    int64_t chunks = 0;
    for (int i = 0; i < 2 && input->sources[i]; i++) {
        const tc_tensor *source = input->sources[i];
        u.sources[i] = {static_cast<const char *>(source->data) - chunks * TC_CHUNK,
                        (unsigned)(tc_pitch(source) * size), input->shifts[i]};
        chunks += tc_shape_last(&source->shape) * size / TC_CHUNK;
    }
    u.rows = (int)((input->is_matrix ? 1 : dims[0]) * w.output[0] * w.output[1]);
    u.depth = (int)(chunks * w.kernel[0] * w.kernel[1]);
    u.first_chunks = (int)(tc_shape_last(&x->shape) * size / TC_CHUNK);
    u.height = input->is_matrix ? 1 : (int)dims[1] << input->shifts[0];
    u.width = input->is_matrix ? u.rows : (int)dims[2] << input->shifts[0];
    for (int axis = 0; axis < 2; axis++) {
        u.stride[axis] = (int)w.stride[axis];
        u.dilation[axis] = (int)w.dilation[axis];
        u.pad[axis] = (int)w.pad_begin[axis];
    }
    u.pixel_chunks = tc_int_divisor_for(chunks);
    u.kernel_width = tc_int_divisor_for(w.kernel[1]);
    u.output_height = tc_int_divisor_for(w.output[0]);
    u.output_width = tc_int_divisor_for(w.output[1]);
    u.column_tiles = tc_int_divisor_for(column_tiles);
    return u;
}

template <typename Arguments>
cudaError_t tc_launch_tiles(void (*kernel)(Arguments), const tc_tiling *tiling,
                            const tc_product_input *input, const Arguments &args,
                            cudaStream_t stream) {
    for (const tc_tensor *source : input->sources)
        if (source && tc_pitch(source) > INT32_MAX) return cudaErrorInvalidPitchValue;
    const int64_t blocks =
        tc_divide_up(args.x.rows, tiling->shape.rows) * args.x.column_tiles.value;
    return tc_launch(kernel, {dim3((unsigned)blocks), dim3(tiling->threads), tiling->shared_bytes},
                     stream, args);
}

struct tc_tile_origin {
    int row, column;
};

/* Neighbouring blocks take the same pixels, which the L2 cache then holds. */
template <typename Tile> __device__ tc_tile_origin tc_origin_of_tile(const tc_unfolded &x) {
    int index = (int)blockIdx.x;
    const int column = x.column_tiles.split(index);
    return {index * Tile::ROWS, column * Tile::COLUMNS};
}

/* One of a layer's filters, or none if its number is too high. */
struct tc_filter {
    const char *first;
    int number, count;
};

/* One thread's share of the copying. */
template <typename Tile, bool HAS_PADDING> struct tc_tile_loader {
    using copies = tc_copies<Tile::ROW_COPIES + Tile::COLUMN_COPIES>;

    int chunk, line;
    int top[Tile::ROW_COPIES], left[Tile::ROW_COPIES];
    unsigned corners[2][Tile::ROW_COPIES]; /* in each source, the pixel of the window's first tap */
    const char *filters[Tile::COLUMN_COPIES];
    unsigned real_filters = 0; /* a bit for each; the others are zeros */

    /* A row past the last lies far above the image. */
    template <typename FilterOf>
    __device__ tc_tile_loader(const tc_unfolded &x, tc_tile_origin origin, FilterOf filter_of)
        : chunk((int)threadIdx.x % Tile::CHUNKS), line((int)threadIdx.x / Tile::CHUNKS) {
        TC_UNROLL
        for (int i = 0; i < Tile::ROW_COPIES; i++) {
            const int row = origin.row + line + i * Tile::LINES_AT_ONCE;
            int image = row < x.rows ? row : 0;
            left[i] = x.output_width.split(image) * x.stride[1] - x.pad[1];
            top[i] = x.output_height.split(image) * x.stride[0] - x.pad[0];
            for (int k = 0; k < 2; k++) {
                const int shift = x.sources[k].shift;
                corners[k][i] =
                    (unsigned)((image * x.height + top[i]) >> shift) * (x.width >> shift) +
                    (left[i] >> shift);
            }
            if (row >= x.rows) top[i] = INT32_MIN / 2;
        }
        TC_UNROLL
        for (int i = 0; i < Tile::COLUMN_COPIES; i++) {
            const tc_filter filter = filter_of(origin.column + line + i * Tile::LINES_AT_ONCE);
            filters[i] = filter.first + (int64_t)filter.number * x.depth * TC_CHUNK;
            real_filters |= (unsigned)(filter.number < filter.count) << i;
        }
    }

    __device__ void start_filters(const tc_unfolded &x, int step, char *stage,
                                  copies &under_way) const {
        const int at = step * Tile::CHUNKS + chunk;
        char *target = stage + Tile::ROWS * Tile::PITCH + Tile::offset_of(line, chunk);
        TC_UNROLL
        for (int i = 0; i < Tile::COLUMN_COPIES; i++)
            under_way.start(Tile::ROW_COPIES + i, target + i * Tile::LINES_AT_ONCE * Tile::PITCH,
                            filters[i] + (unsigned)at * TC_CHUNK,
                            at < x.depth && real_filters >> i & 1, true);
    }

    __device__ void start_rows(const tc_unfolded &x, int step, char *stage,
                               copies &under_way) const {
        const int at = step * Tile::CHUNKS + chunk;
        char *target = stage + Tile::offset_of(line, chunk);
        int tap = at;
        const int channel = x.pixel_chunks.split(tap);
        const unsigned across = x.kernel_width.split(tap) * x.dilation[1];
        const unsigned down = at < x.depth ? tap * x.dilation[0] : INT32_MIN / 4;
        const unsigned tap_pixel = down * x.width + across;
        const bool is_second = channel >= x.first_chunks;
        const char *first =
            (is_second ? x.sources[1].data : x.sources[0].data) + (unsigned)channel * TC_CHUNK;
        const unsigned pitch = is_second ? x.sources[1].pitch : x.sources[0].pitch;
        TC_UNROLL
        for (int i = 0; i < Tile::ROW_COPIES; i++) {
            const bool is_inside =
                top[i] + down < (unsigned)x.height && left[i] + across < (unsigned)x.width;
            const unsigned pixel = (is_second ? corners[1][i] : corners[0][i]) + tap_pixel;
            const char *source = first + (uint64_t)pixel * pitch;
            under_way.start(i, target + i * Tile::LINES_AT_ONCE * Tile::PITCH,
                            HAS_PADDING && !is_inside ? x.padding : source,
                            HAS_PADDING || is_inside, true);
        }
    }
};

/* A warp's sums: float for float16, and int for bytes. */
template <typename Tile, typename Sum> struct tc_tile_sums {
    Sum sums[Tile::ROW_PARTS][2 * Tile::COLUMN_PARTS][4] = {};

    __device__ void add_stage(const char *stage, unsigned flip) {
        const auto warp = Tile::place();
        const int rows =
            Tile::offset_of(warp.row + tc_a_row(warp.lane), 2 * warp.depth + tc_a_chunk(warp.lane));
        const int columns = Tile::offset_of(Tile::ROWS + warp.column + tc_b_column(warp.lane),
                                            2 * warp.depth + tc_b_chunk(warp.lane));
        TC_UNROLL
        for (int on = 0; on < Tile::PITCH; on += 2 * Tile::DEPTH_WARPS * TC_CHUNK)
            add_chunks(stage + (rows ^ on), stage + (columns ^ on), flip);
    }

    __device__ void add_chunks(const char *rows, const char *columns, unsigned flip) {
        unsigned a[Tile::ROW_PARTS][4], b[4];
        TC_UNROLL
        for (int i = 0; i < Tile::ROW_PARTS; i++) {
            tc_ptx_ldmatrix(a[i], rows + i * 16 * Tile::PITCH);
            if constexpr (std::is_integral_v<Sum>)
                for (unsigned &bytes : a[i]) bytes ^= flip;
        }
        TC_UNROLL
        for (int j = 0; j < Tile::COLUMN_PARTS; j++) {
            tc_ptx_ldmatrix(b, columns + j * 16 * Tile::PITCH);
            TC_UNROLL
            for (int i = 0; i < Tile::ROW_PARTS; i++) {
                tc_mma(sums[i][2 * j], a[i], b[0], b[1]);
                tc_mma(sums[i][2 * j + 1], a[i], b[2], b[3]);
            }
        }
    }

    __device__ void store(Sum *shared) const {
        const auto warp = Tile::place();
        Sum *corner = shared +
                      (warp.depth * Tile::ROWS + warp.row + warp.lane / 4) * Tile::SUM_PITCH +
                      warp.column + warp.lane % 4 * 2;
        TC_UNROLL
        for (int row = 0; row < 2 * Tile::ROW_PARTS; row++) {
            TC_UNROLL
            for (int j = 0; j < 2 * Tile::COLUMN_PARTS; j++) {
                const Sum *pair = &sums[row / 2][j][row % 2 * 2];
                *reinterpret_cast<tc_vector<Sum, 2> *>(corner + 8 * row * Tile::SUM_PITCH +
                                                       8 * j) = {{pair[0], pair[1]}};
            }
        }
    }
};

/* Fills all stages but the last. Weights are constants, so their copies need not wait. */
template <typename Tile, typename Loader, typename Meanwhile>
__device__ void tc_fill_stages(const tc_unfolded &x, const Loader &loader, int steps,
                               Meanwhile meanwhile) {
    const int count = tc_stages_of<Tile>() - 1;
    char *shared = tc_dynamic_shared<char>();
    typename Loader::copies first[Tile::STAGES - 1];
    TC_UNROLL
    for (int step = 0; step < Tile::STAGES - 1; step++)
        if (step < count && step < steps)
            loader.start_filters(x, step, shared + step * Tile::STAGE_BYTES, first[step]);
    meanwhile();
    tc_await_earlier_kernels();
    TC_UNROLL
    for (int step = 0; step < Tile::STAGES - 1; step++) {
        if (step < count && step < steps)
            loader.start_rows(x, step, shared + step * Tile::STAGE_BYTES, first[step]);
        if (step < count) first[step].finish();
    }
}

/* Leaves the tile's sums in shared memory, for tc_gather_sums(). `filter_of(column)` gives a
 * tc_filter. `meanwhile()` is called once the first
 * copies are under way, and may read only constants. */
template <typename Tile, typename Sum, typename FilterOf, typename Meanwhile>
__device__ void tc_multiply_tile(const tc_unfolded &x, tc_tile_origin origin, FilterOf filter_of,
                                 Meanwhile meanwhile) {
    using loader_type = tc_tile_loader<Tile, std::is_integral_v<Sum>>;
    const loader_type loader(x, origin, filter_of);
    const int stages = tc_stages_of<Tile>(), steps = (x.depth + Tile::CHUNKS - 1) / Tile::CHUNKS;
    char *shared = tc_dynamic_shared<char>();
    tc_fill_stages<Tile>(x, loader, steps, meanwhile);
    tc_tile_sums<Tile, Sum> sums;
    int step = 0, stage = 0, spent = stages - 1;
    const auto advance = [&](bool copies_more) {
        tc_await_copies<Tile::STAGES - 2>();
        __syncthreads(); /* this stage is whole, and every warp has left the one before */
        typename loader_type::copies later;
        const auto start_later = [&] {
            loader.start_rows(x, step + stages - 1, shared + spent * Tile::STAGE_BYTES, later);
            loader.start_filters(x, step + stages - 1, shared + spent * Tile::STAGE_BYTES, later);
        };
        if (copies_more && tc_is_turing()) start_later();
        sums.add_stage(shared + stage * Tile::STAGE_BYTES, x.flip);
        if (copies_more && !tc_is_turing()) start_later();
        later.finish();
        spent = stage;
        stage = stage + 1 == stages ? 0 : stage + 1;
    };
    /* Neither loop has a branch inside, so the tensor cores hide the work on addresses. */
    TC_KEEP_LOOP
    for (; step + stages - 1 < steps; step++) advance(true);
    TC_KEEP_LOOP
    for (; step < steps; step++) advance(false);
    __syncthreads();
    sums.store(reinterpret_cast<Sum *>(shared));
    __syncthreads();
}

template <typename Tile, int LANES> __device__ int tc_own_column() {
    return (int)threadIdx.x % (Tile::COLUMNS / LANES) * LANES;
}

/* Calls `finish(sums, rows)` for this thread's rows of the tile, at most MOST_ROWS at a time, with
 * LANES sums from column tc_own_column() on. A row past the last has the number -1. */
template <typename Tile, typename Sum, int LANES, int MOST_ROWS, typename Finish>
__device__ void tc_gather_sums(const tc_unfolded &x, tc_tile_origin origin, Finish finish) {
    constexpr int ACROSS = Tile::COLUMNS / LANES, DOWN = Tile::THREADS / ACROSS;
    constexpr int AT_ONCE = TC_MAX(TC_MIN(Tile::ROWS / DOWN, MOST_ROWS), 1);
    const Sum *shared = tc_dynamic_shared<Sum>() + tc_own_column<Tile, LANES>();
    const int count = TC_MIN(x.rows - origin.row, Tile::ROWS);
    TC_KEEP_LOOP
    for (int first = (int)threadIdx.x / ACROSS; first < count; first += AT_ONCE * DOWN) {
        Sum sums[AT_ONCE][LANES];
        int rows[AT_ONCE];
        TC_UNROLL
        for (int i = 0; i < AT_ONCE; i++) {
            const int row = first + i * DOWN;
            rows[i] = row < count ? origin.row + row : -1;
            TC_UNROLL
            for (int depth = 0; depth < Tile::DEPTH_WARPS; depth++) {
                const auto part = *reinterpret_cast<const tc_vector<Sum, LANES> *>(
                    shared + (depth * Tile::ROWS + row) * Tile::SUM_PITCH);
                for (int lane = 0; lane < LANES; lane++)
                    sums[i][lane] = depth ? sums[i][lane] + part.lanes[lane] : part.lanes[lane];
            }
        }
        finish(sums, rows);
    }
}

/* A tile of padding is given zeros and no arithmetic. What lay in its memory before could be taken
 * for an overflow by the next layer. `store` takes a row and a column. */
template <typename Tile, typename Store>
__device__ bool tc_clear_if_padding(const tc_unfolded &x, tc_tile_origin origin, Store store) {
    if (x.live.count) tc_await_earlier_kernels();
    if (!tc_is_spare_row(x.live, origin.row)) return false;
    const int cells = TC_MIN(x.rows - origin.row, Tile::ROWS) * Tile::COLUMNS;
    TC_KEEP_LOOP
    for (int cell = (int)threadIdx.x; cell < cells; cell += Tile::THREADS)
        store(origin.row + cell / Tile::COLUMNS, origin.column + cell % Tile::COLUMNS);
    return true;
}
