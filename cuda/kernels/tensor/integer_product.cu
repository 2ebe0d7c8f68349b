/* Quantized layers on tiles.cuh. Levels are multiplied as they are, padding included, and what the
 * zero point has added comes off the whole sum. So the sums are exact. */
#include "cuda/kernels/levels.cuh"
#include "cuda/kernels/tensor/tiles.cuh"

namespace {

constexpr int WIDE = 4;

struct arguments {
    tc_unfolded x;
    tc_integer_weights weights;
    tc_level_finisher finisher;
    int channels, has_vectors;
};

template <typename T, int LANES>
__device__ tc_vector<T, LANES> vector_at(const void *data, int index) {
    return *reinterpret_cast<const tc_vector<T, LANES> *>(static_cast<const T *>(data) + index);
}

template <typename Tile, int LANES>
__device__ void finish_tile(const arguments &args, tc_tile_origin origin) {
    const int channel = origin.column + tc_own_column<Tile, LANES>();
    if (channel >= args.channels) return;
    const auto excess = vector_at<int, LANES>(args.weights.excess, channel);
    const auto scale = vector_at<float, LANES>(args.weights.scale, channel);
    const auto bias = vector_at<float, LANES>(args.weights.bias, channel);
    tc_gather_sums<Tile, int, LANES, 1>(args.x, origin, [&](auto &sums, const auto &rows) {
        float values[LANES];
        for (int lane = 0; lane < LANES; lane++)
            values[lane] = fmaf((float)(sums[0][lane] - excess.lanes[lane]), scale.lanes[lane],
                                bias.lanes[lane]);
        args.finisher.store(values, rows[0], channel);
    });
}

template <typename Tile>
__global__ void __launch_bounds__(Tile::THREADS, 1)
    multiply_levels(const __grid_constant__ arguments args) {
    const tc_tile_origin origin = tc_origin_of_tile<Tile>(args.x);
    const auto clear = [&](int row, int column) {
        float zero[1] = {};
        if (column < args.channels) args.finisher.store(zero, row, column);
    };
    if (tc_clear_if_padding<Tile>(args.x, origin, clear)) return;
    const char *filters = static_cast<const char *>(args.weights.filters);
    tc_multiply_tile<Tile, int>(
        args.x, origin,
        [&](int column) {
            return tc_filter{filters, column, args.channels};
        },
        [] {});
    if (args.has_vectors)
        finish_tile<Tile, WIDE>(args, origin);
    else
        finish_tile<Tile, 1>(args, origin);
}

} // namespace

cudaError_t tc_launch_integer_product(const tc_tiling *tiling, const tc_product_input *input,
                                      const tc_integer_weights *weights,
                                      const tc_integer_finish *finish, cudaStream_t stream) {
#define KERNEL(...) multiply_levels<tc_tile<__VA_ARGS__>>,
    static void (*const kernels[])(arguments) = {TC_INTEGER_TILES(KERNEL)};
    const int64_t channels = tc_shape_last(&finish->y->shape);
    arguments args = {tc_unfolded_for(input, tc_divide_up(channels, tiling->shape.columns)),
                      *weights, tc_level_finisher_for(finish), (int)channels,
                      tc_rows_have_vectors(finish->y, WIDE) &&
                          (!finish->residual || tc_rows_have_vectors(finish->residual, WIDE))};
    args.x.padding = static_cast<const char *>(weights->padding);
    args.x.flip = tc_flip_of(input->sources[0]->type) * 0x01010101U;
    return tc_launch_tiles(kernels[tiling->index], tiling, input, args, stream);
}
