/* Small layers wait for memory far longer than they compute. So a block fetches all that it will
 * need in one go, and then runs its layers without leaving shared memory.
 *
 *   a block for each patch of the last layer's output
 *     copy every layer's weights and bias                           while the kernel before runs
 *     copy the input patch                                          patches are [pixel][channel]
 *     for each layer
 *       dense: a warp for each 16 pixels by 16 or 32 filters
 *         for each two chunks of the depth                          a table says where they lie
 *           sums += A * B                                           ldmatrix unfolds the window
 *       depthwise: a thread for each pixel by 4 channels
 *       the epilogue writes the next patch, or the output
 *
 * Neighbouring blocks both compute the pixels that their windows share. */
#include "cuda/kernels/tensor/chain.h"

#include "cuda/kernels/finisher.cuh"
#include "cuda/kernels/tensor/divisor.cuh"
#include "cuda/kernels/tensor/mma.cuh"

namespace {

constexpr int THREADS = TC_CHAIN_THREADS, WARPS = THREADS / TC_WARP_SIZE, LANES = TC_CHAIN_LANES;

struct patch : tc_patch {
    int pixels;
    tc_int_divisor width;
};

struct layer : tc_chain_weights {
    tc_finisher finisher;
    const char *weights;
    int is_depthwise, channels;
    int depth; /* in chunks, or for a depthwise layer in taps */
    int stride[2], dilation[2];
    tc_int_divisor pixel_chunks, kernel_width;
    tc_int_divisor even_depth, column_groups; /* the latter of LANES channels, if depthwise */
};

struct arguments {
    const char *x;
    int64_t x_pitch; /* in bytes */
    int count;
    tc_int_divisor blocks[2];
    patch patches[TC_CHAIN_LAYERS + 1];
    layer layers[TC_CHAIN_LAYERS];
    tc_needed_rows live;
};

/* Of the block's last patch. */
struct corner {
    int image, top, left;

    /* The pixel's number in its whole tensor, or -1 if it is padding. */
    __device__ int locate(const patch &p, int pixel) const {
        const unsigned x = left * p.scale[1] - p.reach[1] + p.width.split(pixel);
        const unsigned y = top * p.scale[0] - p.reach[0] + pixel;
        const bool is_inside = y < (unsigned)p.image[0] && x < (unsigned)p.image[1];
        return is_inside ? (image * p.image[0] + (int)y) * p.image[1] + (int)x : -1;
    }
};

__device__ char *shared_at(int offset) {
    return tc_dynamic_shared<char>() + offset;
}

/* ---- Fetching -------------------------------------------------------------------------------- */

struct chunk_copy {
    int target;
    const char *source; /* NULL for zeros */
};

template <typename CopyOf>
__device__ void copy_chunks(const arguments &args, int count, CopyOf copy_of) {
    constexpr int AT_ONCE = 4;
    TC_KEEP_LOOP
    for (int first = (int)threadIdx.x; first < count; first += AT_ONCE * THREADS) {
        tc_copies<AT_ONCE> copies;
        TC_UNROLL
        for (int i = 0; i < AT_ONCE; i++) {
            if (first + i * THREADS >= count) continue;
            const chunk_copy c = copy_of(first + i * THREADS);
            copies.start(i, shared_at(c.target), c.source ? c.source : args.x, c.source, true);
        }
        copies.finish();
    }
}

__device__ void fetch_input(const arguments &args, corner at) {
    const patch &p = args.patches[0];
    const tc_int_divisor chunks = args.layers[0].pixel_chunks;
    copy_chunks(args, p.pixels * chunks.value, [&](int pixel) {
        const int offset = chunks.split(pixel) * TC_CHUNK, row = at.locate(p, pixel);
        return chunk_copy{p.at + pixel * p.pitch + offset,
                          row < 0 ? nullptr : args.x + row * args.x_pitch + offset};
    });
}

__device__ void fetch_floats(const arguments &args, int target, const void *source, int count) {
    copy_chunks(args, count / LANES, [&](int chunk) {
        return chunk_copy{target + chunk * TC_CHUNK,
                          source ? static_cast<const char *>(source) + chunk * TC_CHUNK : nullptr};
    });
}

/* Each 16 filters are shuffled, so that a lane's sums are those of four adjacent channels. */
__device__ void fetch_filters(const arguments &args, const layer &l) {
    copy_chunks(args, (l.channels + 15) / 16 * 16 * l.even_depth.value, [&](int row) {
        const int chunk = l.even_depth.split(row);
        const int filter = row / 16 * 16 + row % 8 / 2 * 4 + row / 8 % 2 * 2 + row % 2;
        const bool exists = filter < l.channels && chunk < l.depth;
        return chunk_copy{l.at + row * l.pitch + chunk * TC_CHUNK,
                          exists ? l.weights + (filter * l.depth + chunk) * TC_CHUNK : nullptr};
    });
}

__device__ int tap_offset(const layer &l, const patch &input, int tap) {
    const int across = l.kernel_width.split(tap);
    return (tap * l.dilation[0] * input.size[1] + across * l.dilation[1]) * input.pitch;
}

/* How far each chunk of the depth, or each tap, lies from its window's corner; -1 for zeros. */
__device__ void list_offsets(const layer &l, const patch &input) {
    int *offsets = reinterpret_cast<int *>(shared_at(l.offsets_at));
    for (int i = (int)threadIdx.x; i < l.even_depth.value; i += THREADS) {
        int tap = i;
        const int chunk = l.is_depthwise ? 0 : l.pixel_chunks.split(tap);
        offsets[i] = i < l.depth ? tap_offset(l, input, tap) + chunk * TC_CHUNK : -1;
    }
}

__device__ void fetch_all(const arguments &args, corner at) {
    TC_KEEP_LOOP
    for (int i = 0; i < args.count; i++) {
        const layer &l = args.layers[i];
        if (l.is_depthwise)
            fetch_floats(args, l.at, l.weights, l.depth * l.channels);
        else
            fetch_filters(args, l);
        fetch_floats(args, l.bias_at, l.finisher.bias, l.channels);
        list_offsets(l, args.patches[i]);
    }
    if (threadIdx.x == 0) *reinterpret_cast<uint4 *>(shared_at(0)) = uint4{};
    tc_await_earlier_kernels();
    fetch_input(args, at);
    tc_await_copies<0>();
}

/* ---- Computing ------------------------------------------------------------------------------- */

struct stage {
    const layer &l;
    const patch &input, &output;
    corner at;
    bool is_last;

    __device__ const char *window_of(int pixel) const {
        const int across = output.width.split(pixel);
        return shared_at(input.at + (pixel * l.stride[0] * input.size[1] + across * l.stride[1]) *
                                        input.pitch);
    }

    /* Of R pixels that lie `step` apart, of which the first exists. */
    template <int R>
    __device__ void finish(float (&sums)[R][LANES], int first, int step, int channel) const {
        int rows[R];
        TC_UNROLL
        for (int i = 0; i < R; i++)
            rows[i] = first + i * step < output.pixels ? at.locate(output, first + i * step) : -1;
        tc_finisher finisher = l.finisher;
        finisher.bias = reinterpret_cast<const float *>(shared_at(l.bias_at));
        finisher.finish(sums, rows, channel);
        if (is_last) return finisher.y.store(rows, channel, sums, finisher.overflow);
        TC_UNROLL
        for (int i = 0; i < R; i++) {
            /* Outside the image a patch holds the next layer's padding. */
            tc_map(sums[i], [&](float x) { return rows[i] < 0 ? 0 : x; });
            if (first + i * step < output.pixels) keep(sums[i], first + i * step, channel);
        }
    }

    __device__ void keep(const float (&values)[LANES], int pixel, int channel) const {
        tc_watch_range(values, l.finisher.overflow);
        tc_vector<__half, LANES> halves;
        for (int lane = 0; lane < LANES; lane++)
            halves.lanes[lane] = tc_from_float<__half>(values[lane]);
        reinterpret_cast<decltype(halves) *>(
            shared_at(output.at + pixel * output.pitch))[channel / LANES] = halves;
    }

    template <int SIXTEENS>
    __device__ void multiply(int first_pixel, int first_column, float (&sums)[4][4]) const {
        const int lane = (int)threadIdx.x % TC_WARP_SIZE;
        const char *window = window_of(TC_MIN(first_pixel + tc_a_row(lane), output.pixels - 1));
        const int *offsets =
            reinterpret_cast<const int *>(shared_at(l.offsets_at)) + tc_a_chunk(lane);
        const int pitch = l.pitch, depth = l.depth;
        const char *filters = shared_at(l.at + (first_column + tc_b_column(lane)) * pitch +
                                        tc_b_chunk(lane) * TC_CHUNK);
        TC_UNROLL_BY_FOUR
        for (int chunk = 0; chunk < depth; chunk += 2) {
            unsigned a[4], b[4];
            tc_ptx_ldmatrix(a, offsets[chunk] < 0 ? shared_at(0) : window + offsets[chunk]);
            TC_UNROLL
            for (int i = 0; i < SIXTEENS; i++) {
                tc_ptx_ldmatrix(b, filters + i * 16 * pitch + chunk * TC_CHUNK);
                tc_mma(sums[2 * i], a, b[0], b[1]);
                tc_mma(sums[2 * i + 1], a, b[2], b[3]);
            }
        }
    }

    /* The loop stays rolled, so that the epilogue's code is there only once. */
    __device__ void finish_fragments(int first_pixel, int first_column,
                                     const float (&sums)[4][4]) const {
        const int lane = (int)threadIdx.x % TC_WARP_SIZE;
        TC_KEEP_LOOP
        for (int part = 0; part < l.columns_at_once / 16; part++) {
            float values[2][LANES];
            TC_UNROLL
            for (int i = 0; i < 2 * LANES; i++) {
                const int eight = i % LANES / 2, place = i / LANES * 2 + i % 2;
                values[i / LANES][i % LANES] = part ? sums[2 + eight][place] : sums[eight][place];
            }
            const int pixel = first_pixel + lane / 4;
            const int channel = first_column + part * 16 + lane % 4 * LANES;
            if (pixel < output.pixels && channel < l.channels) finish(values, pixel, 8, channel);
        }
    }

    __device__ void run_dense() const {
        const int items = (output.pixels + 15) / 16 * l.column_groups.value;
        TC_KEEP_LOOP
        for (int item = (int)threadIdx.x / TC_WARP_SIZE; item < items; item += WARPS) {
            int sixteens = item;
            const int column = l.column_groups.split(sixteens) * l.columns_at_once;
            float sums[4][4] = {};
            if (l.columns_at_once == 32 && column + 16 < l.channels)
                multiply<2>(16 * sixteens, column, sums);
            else
                multiply<1>(16 * sixteens, column, sums);
            finish_fragments(16 * sixteens, column, sums);
        }
    }

    __device__ void run_depthwise() const {
        const int *offsets = reinterpret_cast<const int *>(shared_at(l.offsets_at));
        const int taps = l.depth, channels = l.channels;
        TC_KEEP_LOOP
        for (int item = (int)threadIdx.x; item < output.pixels * l.column_groups.value;
             item += THREADS) {
            int pixel = item;
            const int channel = l.column_groups.split(pixel) * LANES;
            const char *window = window_of(pixel) + channel * sizeof(__half);
            const float *filters = reinterpret_cast<const float *>(shared_at(l.at)) + channel;
            float sums[1][LANES] = {}, x[LANES], w[LANES];
            TC_UNROLL_BY_FOUR
            for (int tap = 0; tap < taps; tap++) {
                tc_load_floats(reinterpret_cast<const __half *>(window + offsets[tap]), x);
                tc_load_floats(filters + tap * channels, w);
                for (int lane = 0; lane < LANES; lane++)
                    sums[0][lane] = fmaf(x[lane], w[lane], sums[0][lane]);
            }
            finish(sums, pixel, 0, channel);
        }
    }
};

/* As tc_clear_if_padding() does for a tile. */
__device__ bool clear_if_padding(const arguments &args, corner at) {
    const patch &last = args.patches[args.count];
    const layer &l = args.layers[args.count - 1];
    if (args.live.count) tc_await_earlier_kernels();
    if (!tc_is_spare_row(args.live, at.locate(last, 0))) return false;
    TC_KEEP_LOOP
    for (int cell = (int)threadIdx.x; cell < last.pixels * l.channels; cell += THREADS) {
        const int row = at.locate(last, cell / l.channels);
        float zero[1] = {};
        if (row >= 0) l.finisher.y.store(row, cell % l.channels, zero, nullptr);
    }
    return true;
}

__global__ void __launch_bounds__(THREADS, 2) run_chain(const __grid_constant__ arguments args) {
    const patch &last = args.patches[args.count];
    corner at = {(int)blockIdx.x};
    at.left = args.blocks[1].split(at.image) * last.size[1];
    at.top = args.blocks[0].split(at.image) * last.size[0];
    if (clear_if_padding(args, at)) return;
    fetch_all(args, at);
    TC_KEEP_LOOP
    for (int i = 0; i < args.count; i++) {
        __syncthreads();
        const stage s = {args.layers[i], args.patches[i], args.patches[i + 1], at,
                         i + 1 == args.count};
        if (s.l.is_depthwise)
            s.run_depthwise();
        else
            s.run_dense();
    }
}

layer layer_for(const tc_chain_layout *layout, const tc_chain_operands *o, int index) {
    const tc_layer &given = o->fused->layers[index];
    const tc_window2d &w = given.window;
    const int64_t chunks = given.inputs * sizeof(__half) / TC_CHUNK;
    layer l = {layout->weights[index], tc_finisher_for(&o->finish[index], o->y),
               static_cast<const char *>(o->weights[index]), given.form == TC_DEPTHWISE,
               (int)tc_kept_channels(&given)};
    l.depth = (int)(w.kernel[0] * w.kernel[1] * (l.is_depthwise ? 1 : chunks));
    for (int axis = 0; axis < 2; axis++) {
        l.stride[axis] = (int)w.stride[axis];
        l.dilation[axis] = (int)w.dilation[axis];
    }
    l.pixel_chunks = tc_int_divisor_for(chunks);
    l.kernel_width = tc_int_divisor_for(w.kernel[1]);
    l.even_depth = tc_int_divisor_for(tc_round_up(l.depth, 2));
    l.column_groups =
        tc_int_divisor_for(tc_divide_up(l.channels, l.is_depthwise ? LANES : l.columns_at_once));
    return l;
}

} // namespace

cudaError_t tc_launch_chain(const tc_chain_layout *layout, const tc_chain_operands *operands,
                            cudaStream_t stream) {
    arguments args = {static_cast<const char *>(operands->x->data),
                      tc_pitch(operands->x) * (int64_t)sizeof(__half), operands->fused->count};
    args.live = operands->live;
    for (int i = 0; i < args.count; i++) args.layers[i] = layer_for(layout, operands, i);
    for (int i = 0; i <= args.count; i++) {
        const tc_patch &p = layout->patches[i];
        args.patches[i] = {p, p.size[0] * p.size[1], tc_int_divisor_for(p.size[1])};
    }
    const tc_patch &last = layout->patches[args.count];
    for (int axis = 0; axis < 2; axis++)
        args.blocks[axis] = tc_int_divisor_for(tc_divide_up(last.image[axis], last.size[axis]));
    const dim3 blocks(layout->images * args.blocks[0].value * args.blocks[1].value);
    return tc_launch(run_chain, {blocks, dim3(THREADS), layout->shared_bytes}, stream, args);
}
