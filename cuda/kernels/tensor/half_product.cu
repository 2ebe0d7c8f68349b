/* Float16 layers on tiles.cuh. Sibling layers lie side by side along the columns, each from a
 * multiple of 8 on, so that they share the loads of the image. */
#include "cuda/kernels/finisher.cuh"
#include "cuda/kernels/tensor/tiles.cuh"

namespace {

constexpr int ROWS_AT_ONCE = 4;

struct member {
    tc_finisher finisher;
    const char *weights;
    int first_column, channels, residual_shift;
};

struct arguments {
    tc_unfolded x;
    member members[TC_MOST_LAYERS];
    int count;
    int has_vectors; /* in every output and residual */

    __device__ const member &member_at(int column) const {
        int index = 0;
        TC_UNROLL
        for (int i = 1; i < TC_MOST_LAYERS; i++)
            index += i < count && column >= members[i].first_column;
        return members[index];
    }
};

__device__ int row_before_enlarging(const tc_unfolded &x, int row, int shift) {
    const int column = x.output_width.split(row);
    return (row >> shift) * (x.output_width.value >> shift) + (column >> shift);
}

template <typename Tile, int LANES>
__device__ void finish_tile(const arguments &args, tc_tile_origin origin, const float *biases) {
    const int column = tc_own_column<Tile, LANES>();
    const member &m = args.member_at(origin.column + column);
    const int channel = origin.column + column - m.first_column, shift = m.residual_shift;
    if (channel >= m.channels) return;
    tc_finisher finisher = m.finisher;
    finisher.bias = nullptr;
    float bias[LANES];
    tc_load_floats(biases + column, bias);
    const auto finish = [&](auto &sums, const auto &rows) {
        int residual_rows[sizeof rows / sizeof *rows];
        TC_UNROLL
        for (size_t i = 0; i < sizeof rows / sizeof *rows; i++) {
            tc_add(sums[i], bias);
            residual_rows[i] = row_before_enlarging(args.x, TC_MAX(rows[i], 0), shift);
        }
        finisher.finish(sums, residual_rows, channel);
        finisher.y.store(rows, channel, sums, finisher.overflow);
    };
    tc_gather_sums<Tile, float, LANES, LANES == 1 ? 1 : ROWS_AT_ONCE>(args.x, origin, finish);
}

template <typename Tile>
__global__ void __launch_bounds__(Tile::THREADS, 1)
    multiply_halves(const __grid_constant__ arguments args) {
    __shared__ __align__(16) float biases[Tile::COLUMNS];
    const tc_tile_origin origin = tc_origin_of_tile<Tile>(args.x);
    const auto clear = [&](int row, int column) {
        const member &m = args.member_at(column);
        float zero[1] = {};
        if (column - m.first_column < m.channels)
            m.finisher.y.store(row, column - m.first_column, zero, nullptr);
    };
    if (tc_clear_if_padding<Tile>(args.x, origin, clear)) return;
    const auto filter_of = [&](int column) {
        const member &m = args.member_at(column);
        return tc_filter{m.weights, column - m.first_column, m.channels};
    };
    /* Read now, the biases cost no wait of their own at the end. */
    const auto fetch_biases = [&] {
        if (threadIdx.x >= Tile::COLUMNS) return;
        const member &m = args.member_at(origin.column + (int)threadIdx.x);
        const int channel = origin.column + (int)threadIdx.x - m.first_column;
        biases[threadIdx.x] =
            m.finisher.bias && channel < m.channels ? m.finisher.bias[channel] : 0;
    };
    tc_multiply_tile<Tile, float>(args.x, origin, filter_of, fetch_biases);
    if (args.has_vectors)
        finish_tile<Tile, TC_SUM_LANES>(args, origin, biases);
    else
        finish_tile<Tile, 1>(args, origin, biases);
}

} // namespace

tc_tiling tc_tiling_for(unsigned index, int64_t depth_bytes, bool is_turing) {
#define SHAPE(...) {__VA_ARGS__},
    static const tc_tile_shape shapes[TC_TILE_COUNT] = {TC_TILES(SHAPE)};
    tc_tiling tiling = {index, shapes[index]};
    tc_tile_shape &s = tiling.shape;
    if (is_turing) s.stages = TC_TURING_STAGES;
    tiling.threads = s.row_warps * s.column_warps * s.depth_warps * TC_WARP_SIZE;
    tiling.steps = (int)tc_divide_up(depth_bytes, s.chunks * TC_CHUNK);
    const size_t stage = (size_t)(s.rows + s.columns) * s.chunks * TC_CHUNK;
    const size_t sums = sizeof(float) * s.depth_warps * s.rows * (s.columns + TC_SUM_PADDING);
    tiling.shared_bytes = TC_MAX(stage * TC_MIN(s.stages, tiling.steps), sums);
    return tiling;
}

cudaError_t tc_launch_half_product(const tc_tiling *tiling, const tc_product_input *input,
                                   const tc_product_member *members, int count,
                                   cudaStream_t stream) {
#define KERNEL(...) multiply_halves<tc_tile<__VA_ARGS__>>,
    static void (*const kernels[])(arguments) = {TC_TILES(KERNEL)};
    arguments args = {};
    int columns = 0;
    args.count = count;
    args.has_vectors = true;
    for (int i = 0; i < count; i++) {
        const tc_product_member &m = members[i];
        const int channels = (int)tc_shape_last(&m.y->shape);
        args.members[i] = {tc_finisher_for(&m.finish, m.y), static_cast<const char *>(m.weights),
                           columns, channels, m.residual_shift};
        args.has_vectors &= tc_finish_has_vectors(&m.finish, m.y, TC_SUM_LANES);
        columns += (int)tc_round_up(channels, TC_SUM_LANES);
    }
    args.x = tc_unfolded_for(input, tc_divide_up(columns, tiling->shape.columns));
    return tc_launch_tiles(kernels[tiling->index], tiling, input, args, stream);
}
