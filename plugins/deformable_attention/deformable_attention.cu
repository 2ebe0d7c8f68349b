/* Deformable attention in two trips to memory. An item is one head of one query.
 *
 *     block: as many items of one image as have 32 runs of channels, or 128 points
 *       thread for each item and point: location, then its four corners' places and shares, and
 *                                       the point's weight, into shared memory
 *       thread for each item, run and corner: that corner of every point, all loads under way at
 *                                       once; then the four corners' sums meet by shuffles
 *
 * In the second part, lane 8 * corner + r has run r of its warp's eight, so neighbouring lanes read
 * neighbouring bytes of a pixel. */
#include "cuda/kernels/heads.cuh"
#include "cuda/kernels/walk.cuh"
#include "plugins/deformable_attention/launcher.h"

namespace {

constexpr int CORNERS = 4, THREADS = TC_DEFORMABLE_RUNS * CORNERS, RUNS_IN_WARP = 8;
constexpr int POINTS_AT_ONCE = 12;
static_assert(THREADS >= TC_MOST_POINTS, "an item's points each need a thread");

struct problem {
    tc_deformable_params params;
    tc_divisor points, runs, heads;
    int block_items;
    tc_head_operand maps, weights, terms[TC_MOST_LOCATION_TERMS], output;
    int *overflow;
};

/* A thread's item, and which of that item's points or runs it has. */
struct place {
    int item_in_block, part, head, query;
    bool exists;
};

__device__ place place_of(const problem &p, unsigned thread, const tc_divisor &parts) {
    int64_t index = thread % THREADS;
    const int part = (int)parts.split(index), item = (int)index;
    index = (blockIdx.x * p.block_items + item) & INT32_MAX;
    const int head = (int)p.heads.split(index), query = (int)index;
    return {item, part, head, query, item < p.block_items && query < p.params.queries};
}

struct alignas(8) corner {
    int index; /* in the maps' tensor; negative in the padding */
    float share;
};

/* The first term is added to zero. */
__device__ float2 combine(tc_opcode code, float2 a, float2 b) {
    if (code == TC_DIVIDE) return {__fdividef(a.x, b.x), __fdividef(a.y, b.y)};
    if (code == TC_MULTIPLY) return {a.x * b.x, a.y * b.y};
    const float sign = code == TC_SUBTRACT ? -1 : 1;
    return {fmaf(sign, b.x, a.x), fmaf(sign, b.y, a.y)};
}

__device__ float2 locate(const problem &p, const place &at, const tc_feature_map &map) {
    uint2 bits[TC_MOST_LOCATION_TERMS];
    TC_UNROLL
    for (int i = 0; i < TC_MOST_LOCATION_TERMS; i++) {
        const tc_head_operand &term = p.terms[i];
        bits[i].x = bits[i].y = __float_as_uint(p.params.terms[i].number);
        if (!term.data) continue;
        const int index = term.start((int)blockIdx.y, at.head, at.query) + map.terms[i].offset +
                          (at.part - map.first_point) * map.terms[i].point_stride;
        bits[i] = {term.fetch(index), term.fetch(index + term.layout.element)};
    }
    float2 location = {};
    TC_UNROLL
    for (int i = 0; i < TC_MOST_LOCATION_TERMS; i++) {
        if (i == p.params.term_count) break;
        location = combine(p.params.terms[i].code, location,
                           {p.terms[i].decode(bits[i].x), p.terms[i].decode(bits[i].y)});
    }
    return location;
}

__device__ void find_corners(const problem &p, const place &at, corner (&corners)[CORNERS]) {
    int which = 0;
    TC_UNROLL
    for (int i = 1; i < TC_MOST_MAPS; i++)
        if (i < p.params.map_count && at.part >= p.params.maps[i].first_point) which = i;
    const tc_feature_map &map = p.params.maps[which];
    const float2 location = locate(p, at, map);
    const tc_grid_taps x = tc_grid_locate(&p.params.sampling, 2, location.x, map.width);
    const tc_grid_taps y = tc_grid_locate(&p.params.sampling, 2, location.y, map.height);
    const int start = p.maps.start((int)blockIdx.y, at.head, 0) + map.offset;
    TC_UNROLL
    for (int i = 0; i < CORNERS; i++) {
        const int row = y.pixel[i / 2], column = x.pixel[i % 2];
        const int index = start + row * map.row_stride + column * map.column_stride;
        corners[i] = {row < 0 || column < 0 ? -1 : index, y.weight[i / 2] * x.weight[i % 2]};
    }
}

/* The padding is multiplied too, so that a weight that is not finite shows in the result. */
template <typename T, int N>
__device__ void sum_points(const problem &p, const T *channels, const corner *corners,
                           const float *weights, float (&sums)[N]) {
    const int points = p.params.points;
    const bool has_softmax = p.params.has_softmax;
    float peak = -INFINITY, total = 0;
    for (int i = 0; has_softmax && i < points; i++) peak = fmaxf(peak, weights[i]);
    TC_KEEP_LOOP
    for (int first = 0; first < points; first += POINTS_AT_ONCE) {
        uint4 pixels[POINTS_AT_ONCE];
        float shares[POINTS_AT_ONCE];
        TC_UNROLL
        for (int i = 0; i < POINTS_AT_ONCE; i++) {
            const corner c = corners[min(first + i, points - 1) * CORNERS];
            const bool reads = first + i < points && c.index >= 0;
            pixels[i] = reads ? *reinterpret_cast<const uint4 *>(channels + c.index) : uint4{};
            shares[i] = c.share;
        }
        TC_UNROLL
        for (int i = 0; i < POINTS_AT_ONCE; i++) {
            const float given = weights[min(first + i, points - 1)];
            const float power = __expf(given - peak), weight = has_softmax ? power : given;
            const float counted = first + i < points ? weight : 0;
            total += counted;
            shares[i] *= counted;
        }
        TC_UNROLL
        for (int i = 0; i < POINTS_AT_ONCE; i++) {
            T pixel[N];
            memcpy((void *)pixel, &pixels[i], sizeof pixel);
            for (int k = 0; k < N; k++) sums[k] = fmaf(shares[i], tc_to_float(pixel[k]), sums[k]);
        }
    }
    const float factor = has_softmax ? __fdividef(1, total) : 1;
    for (float &sum : sums) sum *= factor;
}

template <typename T>
__global__ void __launch_bounds__(THREADS, 3) sample_and_sum(const problem p) {
    constexpr int N = TC_RUN_BYTES / sizeof(T);
    __shared__ corner corners[THREADS][CORNERS];
    __shared__ float weights[THREADS];
    tc_await_earlier_kernels();
    const int batch = (int)blockIdx.y;

    const place point = place_of(p, threadIdx.x, p.points);
    if (point.exists) {
        const unsigned weight = p.weights.fetch(p.weights.start(batch, point.head, point.query) +
                                                point.part * p.weights.layout.element);
        find_corners(p, point, corners[threadIdx.x]);
        weights[threadIdx.x] = p.weights.decode(weight);
    }
    __syncthreads();

    const unsigned warp = threadIdx.x / TC_WARP_SIZE, lane = threadIdx.x % TC_WARP_SIZE;
    const unsigned which = lane / RUNS_IN_WARP;
    const place run = place_of(p, warp * RUNS_IN_WARP + lane % RUNS_IN_WARP, p.runs);
    const int first = run.item_in_block * p.params.points, channel = run.part * N;
    float sums[N] = {};
    if (run.exists)
        sum_points(p, static_cast<const T *>(p.maps.data) + channel,
                   &corners[0][0] + (first * CORNERS + which), weights + first, sums);
    for (float &sum : sums) {
        sum += __shfl_xor_sync(TC_FULL_WARP, sum, RUNS_IN_WARP);
        sum += __shfl_xor_sync(TC_FULL_WARP, sum, 2 * RUNS_IN_WARP);
    }
    if (!run.exists || which > 0) return;
    if (p.output.is_half) tc_watch_range(sums, p.overflow);
    p.output.store(p.output.start(batch, run.head, run.query), channel, sums);
}

} // namespace

cudaError_t tc_launch_deformable_attention(const tc_deformable_params *params,
                                           const tc_tensor *const *inputs, const tc_tensor *output,
                                           int *overflow, cudaStream_t stream) {
    const tercel_type type = inputs[TC_IN_MAPS]->type;
    const int runs = params->channels * (int)tc_type_size(type) / TC_RUN_BYTES;
    problem p = {*params,
                 tc_divisor_for(params->points),
                 tc_divisor_for(runs),
                 tc_divisor_for(params->heads),
                 TC_MIN(TC_DEFORMABLE_RUNS / runs, THREADS / params->points),
                 tc_head_operand_of(inputs[TC_IN_MAPS], params->pixels),
                 tc_head_operand_of(inputs[TC_IN_POINT_WEIGHTS], params->weights),
                 {},
                 tc_head_operand_of(output, params->output),
                 overflow};
    for (int i = 0; i < params->term_count; i++)
        p.terms[i] = tc_head_operand_of(inputs[TC_IN_LOCATION_TERMS + i], params->terms[i].layout);
    const int64_t blocks = tc_divide_up((int64_t)params->queries * params->heads, p.block_items);
    const tc_grid grid = {dim3((unsigned)blocks, params->batch), dim3(THREADS)};
    return tc_with_float(type, [&](auto element) {
        return tc_launch(sample_and_sum<decltype(element)>, grid, stream, p);
    });
}
