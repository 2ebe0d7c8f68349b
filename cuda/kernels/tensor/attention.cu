/* Attention in one launch, with an online softmax. A detector has a few hundred tokens and few
 * heads, so the keys are shared out too, or most of the card would idle:
 *
 *     block: one head of one image, and query_warps x TILES x 16 queries
 *       warp: TILES x 16 queries, and every key_warps-th step of 32 keys (16 for heads above 64)
 *         step: scores = queries x keys', then start loading the next keys
 *               scores = exp(scores - peak), and fade the sums if a row's peak has risen
 *               sums += scores x values, then start loading the next values
 *       the warps' peaks, totals and sums meet in shared memory, and are merged and stored
 *
 * Operands go from device memory straight into the registers of mma, since a product does not care
 * in which order a head's elements come. Lane 4 * g + t loads:
 *
 *     of queries g and g + 8, and of key g       elements 8t to 8t + 7 of every 32
 *     of the values of keys 2t and 2t + 1        the g-th eighth of the head, or of each 64
 *
 * Elements past a head's size and keys past the last are zeros. The result is a mean of the values,
 * so it cannot leave their range. */
#include "cuda/kernels/heads.cuh"
#include "cuda/kernels/tensor/mma.cuh"

namespace {

struct problem {
    tc_attention_sizes sizes;
    float scale;
    bool clears_nan;
    tc_head_operand queries, keys, values, mask, output;
    __half *gathered_values;
};

template <int WORDS> using words = tc_vector<unsigned, WORDS>;

template <int WORDS>
__device__ words<WORDS> load_words(const tc_head_operand &operand, int index, bool is_inside) {
    const __half *source = static_cast<const __half *>(operand.data) + index;
    return is_inside ? *reinterpret_cast<const words<WORDS> *>(source) : words<WORDS>{};
}

__device__ unsigned pack(float low, float high) {
    const __half2_raw pair = __floats2half2_rn(low, high);
    return pair.x | (unsigned)pair.y << 16;
}

/* The first or the second float16 of both words. */
__device__ unsigned interleave(unsigned a, unsigned b, int which) {
    return which ? a >> 16 | (b & 0xffff0000) : (a & 0xffff) | b << 16;
}

/* Over the four lanes that hold one row. */
template <typename Combine> __device__ float across_row(float x, Combine combine) {
    x = combine(x, __shfl_xor_sync(TC_FULL_WARP, x, 1));
    return combine(x, __shfl_xor_sync(TC_FULL_WARP, x, 2));
}

/* What is taken from scores before the exponential. If all are hidden, they must give zeros. */
__device__ float shift_for(float peak) {
    return peak == -INFINITY ? 0 : peak;
}

/* One warp's share, in the registers of its lanes. A lane has a part in the rows g + 8 * r. */
template <int SIZE, int TILES> struct share {
    static constexpr int STEP = TC_KEYS_IN_STEP(SIZE), ROWS = 2 * TILES;
    /* A lane loads a value in pieces of so many elements. */
    static constexpr int PIECE = SIZE < 64 ? SIZE / 8 : 8, PIECES = SIZE / 8 / PIECE;

    const problem &p;
    const int batch, head, first_query, g, t;
    words<4> queries[ROWS][SIZE / 32], keys[STEP / 8][SIZE / 32];
    words<PIECE / 2> values[STEP / 8][2][PIECES];
    float scores[TILES][STEP / 8][4], sums[TILES][SIZE / 8][4];
    float peaks[ROWS], totals[ROWS];

    /* Rows past the last query repeat it, and are never stored. */
    __device__ int query_of(int r) const {
        return min(first_query + g + 8 * r, p.sizes.queries - 1);
    }

    __device__ float &score(int r, int n, int e) {
        return scores[r / 2][n][r % 2 * 2 + e];
    }

    __device__ float &sum(int r, int j, int e) {
        return sums[r / 2][j][r % 2 * 2 + e];
    }

    __device__ void load_head(words<4> (&head_words)[SIZE / 32], const tc_head_operand &operand,
                              int token, bool exists) const {
        const int start = operand.start(batch, head, exists ? token : 0);
        TC_UNROLL
        for (int d = 0; d < SIZE / 32; d++) {
            const int element = 32 * d + 8 * t;
            head_words[d] =
                load_words<4>(operand, start + element, exists && element < p.sizes.key_size);
        }
    }

    __device__ void begin() {
        TC_UNROLL
        for (int r = 0; r < ROWS; r++) {
            load_head(queries[r], p.queries, query_of(r), true);
            peaks[r] = -INFINITY;
        }
    }

    __device__ void load_keys(int first_key) {
        TC_UNROLL
        for (int n = 0; n < STEP / 8; n++) {
            const int key = first_key + 8 * n + g;
            load_head(keys[n], p.keys, key, key < p.sizes.keys);
        }
    }

    template <typename Visit> __device__ void visit_values(int first_key, Visit visit) {
        TC_UNROLL
        for (int i = 0; i < STEP / 4; i++) {
            const int key = first_key + i / 2 * 8 + 2 * t + i % 2;
            TC_UNROLL
            for (int piece = 0; piece < PIECES; piece++) {
                const int element = (8 * piece + g) * PIECE;
                const bool exists = key < p.sizes.keys && element < p.sizes.value_size;
                visit(values[i / 2][i % 2][piece], exists ? key : 0, element, exists);
            }
        }
    }

    __device__ void load_values(int first_key) {
        visit_values(first_key, [&](words<PIECE / 2> &piece, int key, int element, bool exists) {
            piece =
                load_words<PIECE / 2>(p.values, p.values.start(batch, head, key) + element, exists);
        });
    }

    __device__ void store_values(int first_key) {
        const tc_attention_sizes &n = p.sizes;
        visit_values(first_key, [&](words<PIECE / 2> &piece, int key, int element, bool exists) {
            const int index = ((batch * n.keys + key) * n.heads + head) * n.value_size + element;
            if (exists)
                tc_store_vector(reinterpret_cast<unsigned *>(p.gathered_values + index), piece);
        });
    }

    __device__ void multiply_keys() {
        memset(scores, 0, sizeof scores);
        TC_UNROLL
        for (int k = 0; k < SIZE / 16; k++) {
            const int d = k / 2, w = k % 2 * 2;
            TC_UNROLL
            for (int tile = 0; tile < TILES; tile++) {
                const unsigned *upper = queries[2 * tile][d].lanes;
                const unsigned *lower = queries[2 * tile + 1][d].lanes;
                const unsigned a[] = {upper[w], lower[w], upper[w + 1], lower[w + 1]};
                TC_UNROLL
                for (int n = 0; n < STEP / 8; n++)
                    tc_mma(scores[tile][n], a, keys[n][d].lanes[w], keys[n][d].lanes[w + 1]);
            }
        }
    }

    /* Calls change(score, row, key) for each of this lane's scores. */
    template <typename Change> __device__ void change_scores(int first_key, Change change) {
        TC_UNROLL
        for (int r = 0; r < ROWS; r++) {
            TC_UNROLL
            for (int i = 0; i < STEP / 4; i++)
                change(score(r, i / 2, i % 2), r, first_key + i / 2 * 8 + 2 * t + i % 2);
        }
    }

    __device__ void scale_and_mask(int first_key) {
        const int last_key = p.sizes.keys - 1;
        change_scores(first_key, [&](float &x, int, int) { x *= p.scale; });
        if (TILES == 1 && p.mask.data)
            change_scores(first_key, [&](float &x, int r, int key) {
                x += p.mask.decode(p.mask.fetch(p.mask.start(batch, head, query_of(r)) +
                                                min(key, last_key) * p.mask.layout.element));
            });
        if (first_key + STEP > p.sizes.keys)
            change_scores(first_key,
                          [&](float &x, int, int key) { x = key > last_key ? -INFINITY : x; });
    }

    /* A NaN or a positive infinity among the scores makes the row's total NaN. */
    __device__ void exponentiate(int r) {
        float peak = peaks[r];
        TC_UNROLL
        for (int i = 0; i < STEP / 4; i++) peak = fmaxf(peak, score(r, i / 2, i % 2));
        peak = across_row(peak, [](float a, float b) { return fmaxf(a, b); });
        const float shift = shift_for(peak), fade = __expf(peaks[r] - shift);
        peaks[r] = peak;
        totals[r] *= fade;
        TC_UNROLL
        for (int i = 0; i < SIZE / 4; i++) sum(r, i / 2, i % 2) *= fade;
        TC_UNROLL
        for (int i = 0; i < STEP / 4; i++) {
            float &x = score(r, i / 2, i % 2);
            x = __expf(x - shift);
            totals[r] += x;
        }
    }

    /* Two blocks of sums of mma, side by side, are laid out like its A. */
    __device__ void multiply_values() {
        TC_UNROLL
        for (int n = 0; n < STEP / 8; n += 2) {
            unsigned a[TILES][4];
            TC_UNROLL
            for (int i = 0; i < 4 * TILES; i++) {
                const float *pair = &scores[i / 4][n + i / 2 % 2][i % 2 * 2];
                a[i / 4][i % 4] = pack(pair[0], pair[1]);
            }
            TC_UNROLL
            for (int j = 0; j < SIZE / 8; j++) {
                const unsigned b0 = value_pair(n, j), b1 = value_pair(n + 1, j);
                TC_UNROLL
                for (int tile = 0; tile < TILES; tile++) tc_mma(sums[tile][j], a[tile], b0, b1);
            }
        }
    }

    /* This lane's j-th element of its two keys among the n-th eight. */
    __device__ unsigned value_pair(int n, int j) const {
        const int piece = j / PIECE, word = j % PIECE / 2;
        return interleave(values[n][0][piece].lanes[word], values[n][1][piece].lanes[word], j % 2);
    }

    __device__ void attend(int first_key, int stride) {
        load_keys(first_key);
        load_values(first_key);
        TC_KEEP_LOOP
        for (int key = first_key; key < p.sizes.keys; key += stride) {
            multiply_keys();
            load_keys(key + stride);
            scale_and_mask(key);
            TC_UNROLL
            for (int r = 0; r < ROWS; r++) exponentiate(r);
            multiply_values();
            if (p.gathered_values && first_query == 0) store_values(key);
            load_values(key + stride);
        }
    }

    /* Writes each row as its sums in the order of the head's elements, its peak and its total. */
    __device__ void leave(float *partials) {
        TC_UNROLL
        for (int r = 0; r < ROWS; r++) {
            float *row = partials + (g + 8 * r) * TC_PARTIAL_PITCH(SIZE);
            TC_UNROLL
            for (int i = 0; i < SIZE / 16; i++) {
                const int j = i / 2 * 4, e = i % 2;
                const int element = (j / PIECE * 8 + 2 * t + e) * PIECE + j % PIECE;
                *reinterpret_cast<float4 *>(row + element) = {sum(r, j, e), sum(r, j + 1, e),
                                                              sum(r, j + 2, e), sum(r, j + 3, e)};
            }
            const float total = across_row(totals[r], [](float a, float b) { return a + b; });
            if (t == 0) *reinterpret_cast<float2 *>(row + SIZE) = {peaks[r], total};
        }
    }
};

/* Four elements of the result, from the rows of `count` warps that lie `pitch` apart. A row whose
 * keys are all hidden has a total of 0, which gives NaN as Softmax does. */
template <int SIZE>
__device__ void merge(const float *row, int pitch, int count, int element, bool clears_nan,
                      float (&result)[4]) {
    float sums[TC_MOST_ATTENTION_WARPS][4] = {}, peak = -INFINITY, total = 0;
    float2 ends[TC_MOST_ATTENTION_WARPS]; /* the peak and the total */
    TC_UNROLL
    for (int w = 0; w < TC_MOST_ATTENTION_WARPS; w++) {
        ends[w] = {-INFINITY, 0};
        if (w < count) ends[w] = *reinterpret_cast<const float2 *>(row + w * pitch + SIZE);
        if (w < count) tc_load_floats(row + w * pitch + element, sums[w]);
        peak = fmaxf(peak, ends[w].x);
    }
    TC_UNROLL
    for (int w = 0; w < TC_MOST_ATTENTION_WARPS; w++) {
        const float weight = __expf(ends[w].x - shift_for(peak));
        total = fmaf(weight, ends[w].y, total);
        for (int i = 0; i < 4; i++) result[i] = fmaf(weight, sums[w][i], result[i]);
    }
    const float factor = __fdividef(1, total);
    for (float &x : result) x = total > 0 ? x * factor : clears_nan ? 0 : NAN;
}

/* threadIdx is the lane, the warp among the keys, and the warp among the queries. */
template <int SIZE, int TILES>
__global__ void __launch_bounds__(TC_MOST_ATTENTION_WARPS *TC_WARP_SIZE, SIZE *TILES == 32 ? 2 : 1)
    attention(const problem p) {
    constexpr int QUERIES = TILES * TC_TILE_QUERIES, PITCH = TC_PARTIAL_PITCH(SIZE);
    constexpr int STEP = TC_KEYS_IN_STEP(SIZE), RUNS = SIZE / 4;
    tc_await_earlier_kernels();
    const int lane = (int)threadIdx.x, key_warp = (int)threadIdx.y, key_warps = (int)blockDim.y;
    const int batch = (int)blockIdx.z, head = (int)blockIdx.y;
    const int first_query = (int)(blockIdx.x * blockDim.z + threadIdx.z) * QUERIES;
    float *partials = tc_dynamic_shared<float>() + (int)threadIdx.z * key_warps * QUERIES * PITCH;

    if (first_query < p.sizes.queries) {
        share<SIZE, TILES> mine = {p, batch, head, first_query, lane / 4, lane % 4};
        mine.begin();
        mine.attend(key_warp * STEP, key_warps * STEP);
        mine.leave(partials + key_warp * QUERIES * PITCH);
    }
    __syncthreads();
    TC_KEEP_LOOP
    for (int i = key_warp * TC_WARP_SIZE + lane; i < QUERIES * RUNS;
         i += key_warps * TC_WARP_SIZE) {
        const int row = i / RUNS, element = i % RUNS * 4, query = first_query + row;
        if (query >= p.sizes.queries || element >= p.sizes.value_size) continue;
        float result[4] = {};
        merge<SIZE>(partials + row * PITCH, QUERIES * PITCH, key_warps, element, p.clears_nan,
                    result);
        p.output.store(p.output.start(batch, head, query), element, result);
    }
}

auto kernel_for(int size, int tiles) {
    if (size == 32) return tiles == 1 ? attention<32, 1> : attention<32, 2>;
    if (size == 64) return tiles == 1 ? attention<64, 1> : attention<64, 2>;
    return attention<TC_LARGEST_HEAD, 1>;
}

} // namespace

cudaError_t tc_launch_attention(const tc_fused_attention_params *params, tc_attention_tiling tiling,
                                const tc_tensor *const *inputs, const tc_tensor *output,
                                void *gathered_values, cudaStream_t stream) {
    const tc_attention_sizes &n = params->sizes;
    const auto input = [&](int i) { return tc_head_operand_of(inputs[i], params->inputs[i]); };
    const problem p = {n,
                       params->scale,
                       params->clears_nan,
                       input(TC_IN_QUERIES),
                       input(TC_IN_KEYS),
                       input(TC_IN_VALUES),
                       input(TC_IN_MASK),
                       tc_head_operand_of(output, params->output),
                       static_cast<__half *>(gathered_values)};
    const int queries = tiling.query_warps * tiling.tiles * TC_TILE_QUERIES;
    const tc_grid grid = {dim3((unsigned)tc_divide_up(n.queries, queries), n.heads, n.batch),
                          dim3(TC_WARP_SIZE, tiling.key_warps, tiling.query_warps),
                          tc_attention_shared_bytes(&n, tiling)};
    return tc_launch(kernel_for(tc_padded_head(&n), tiling.tiles), grid, stream, p);
}
