/* Reading lists from their largest key down, a sorted batch at a time, for NMS and TopK.
 *
 * One block reads each list: a radix select finds where the next batch ends, and shared memory
 * sorts it. A long list is first dealt into bins by its leading bits, by all of the GPU, so that
 * the block looks only at the bins it has reached.
 *
 * A Source gives list i as source.list(i). A List has load(i), which only reads memory, and
 * key(i, loaded), which is TC_NO_KEY for an element to leave out. */
#pragma once

#include "plugins/common/block.cuh"
#include "plugins/common/ranking.h"

constexpr int TC_BATCH_ROOM = 2048;
constexpr int TC_BIN_SHIFT = 64 - TC_RADIX_BITS;
constexpr int TC_DEAL_THREADS = 512, TC_DEAL_KEYS = 8; /* the latter for each thread */

struct tc_ranking {
    int lists, length;
    /* Null for short lists. */
    tc_key *keys;  /* [lists,length], the best bin first */
    int *ends;     /* [lists,TC_RADIX_BINS]: sizes, then starts, and at last ends */
    int *finished; /* [lists] */
};

__device__ inline int tc_bin_of(tc_key key) {
    return (int)(~key >> TC_BIN_SHIFT);
}

/* Keys `first`, `first + blockDim.x` and so on, with all their loads in flight at once. */
template <int N, typename List>
__device__ inline void tc_read_keys(const List &list, int first, int end, tc_key (&keys)[N]) {
    decltype(list.load(0)) loaded[N] = {};
    for (int k = 0, i = first; k < N; k++, i += (int)blockDim.x)
        if (i < end) loaded[k] = list.load(i);
    for (int k = 0, i = first; k < N; k++, i += (int)blockDim.x)
        keys[k] = i < end ? list.key(i, loaded[k]) : TC_NO_KEY;
}

__device__ inline void tc_clear_bins(int *bins) {
    for (unsigned bin = threadIdx.x; bin < TC_RADIX_BINS; bin += blockDim.x) bins[bin] = 0;
    __syncthreads();
}

/* ---- Dealing long lists into bins ------------------------------------------------------------ */

__host__ __device__ inline int tc_deal_tiles(int length) {
    return (length - 1) / (TC_DEAL_THREADS * TC_DEAL_KEYS) + 1;
}

/* Counts this block's tile into `bins`, and gives each key its place among the tile's keys of its
 * bin. False if the tile has no key, which a threshold makes common. */
template <typename Source>
__device__ inline bool tc_count_tile(const Source &source, int length, int *bins,
                                     tc_key (&keys)[TC_DEAL_KEYS], int (&places)[TC_DEAL_KEYS]) {
    const int tiles = tc_deal_tiles(length), tile = (int)blockIdx.x % tiles;
    tc_read_keys(source.list((int)blockIdx.x / tiles),
                 tile * TC_DEAL_THREADS * TC_DEAL_KEYS + (int)threadIdx.x, length, keys);
    bool any = false;
    for (const tc_key key : keys) any |= key != TC_NO_KEY;
    if (!__syncthreads_or(any)) return false;
    tc_clear_bins(bins);
    for (int k = 0; k < TC_DEAL_KEYS; k++)
        places[k] = keys[k] == TC_NO_KEY ? 0 : atomicAdd(&bins[tc_bin_of(keys[k])], 1);
    __syncthreads();
    return true;
}

__device__ inline void tc_sizes_to_starts(volatile int *bins) {
    constexpr int share = TC_RADIX_BINS / TC_DEAL_THREADS;
    int sizes[share], sum = 0;
    for (int k = 0; k < share; k++) sum += sizes[k] = bins[threadIdx.x * share + k];
    int start = tc_block_prefix(sum).before;
    for (int k = 0; k < share; start += sizes[k++]) bins[threadIdx.x * share + k] = start;
}

/* The block that finishes a list last turns its sizes into starts, which saves a launch. */
template <typename Source>
__global__ void __launch_bounds__(TC_DEAL_THREADS, 2) tc_size_bins(Source source, tc_ranking r) {
    __shared__ int bins[TC_RADIX_BINS];
    tc_await_earlier_kernels();
    const int tiles = tc_deal_tiles(r.length), list = (int)blockIdx.x / tiles;
    int *sizes = r.ends + (int64_t)list * TC_RADIX_BINS;
    tc_key keys[TC_DEAL_KEYS];
    int places[TC_DEAL_KEYS];
    if (tc_count_tile(source, r.length, bins, keys, places)) {
        for (unsigned bin = threadIdx.x; bin < TC_RADIX_BINS; bin += TC_DEAL_THREADS)
            if (bins[bin]) atomicAdd(&sizes[bin], bins[bin]);
        __threadfence();
        __syncthreads();
    }
    if (!__syncthreads_or(threadIdx.x == 0 && atomicAdd(&r.finished[list], 1) == tiles - 1)) return;
    __threadfence();
    tc_sizes_to_starts(sizes);
}

template <typename Source>
__global__ void __launch_bounds__(TC_DEAL_THREADS, 2) tc_fill_bins(Source source, tc_ranking r) {
    __shared__ int bins[TC_RADIX_BINS];
    tc_await_earlier_kernels();
    const int64_t list = (int)blockIdx.x / tc_deal_tiles(r.length);
    tc_key keys[TC_DEAL_KEYS];
    int places[TC_DEAL_KEYS];
    if (!tc_count_tile(source, r.length, bins, keys, places)) return;
    for (unsigned bin = threadIdx.x; bin < TC_RADIX_BINS; bin += TC_DEAL_THREADS)
        if (bins[bin]) bins[bin] = atomicAdd(&r.ends[list * TC_RADIX_BINS + bin], bins[bin]);
    __syncthreads();
    for (int k = 0; k < TC_DEAL_KEYS; k++)
        if (keys[k] != TC_NO_KEY)
            r.keys[list * r.length + bins[tc_bin_of(keys[k])] + places[k]] = keys[k];
}

/* Queues what must precede the kernel that reads the lists. `workspace` has
 * tc_ranking_bytes(). */
template <typename Source>
cudaError_t tc_start_ranking(const Source &source, int lists, int length, void *workspace,
                             cudaStream_t stream, tc_ranking *r) {
    *r = {lists, length, nullptr, nullptr, nullptr};
    if (tc_ranking_bytes(lists, length) == 0) return cudaSuccess;
    r->keys = static_cast<tc_key *>(workspace);
    r->ends = reinterpret_cast<int *>(r->keys + (int64_t)lists * length);
    r->finished = r->ends + (int64_t)lists * TC_RADIX_BINS;
    const int64_t blocks = (int64_t)lists * tc_deal_tiles(length);
    const tc_grid grid = tc_grid_for(blocks * TC_DEAL_THREADS, TC_DEAL_THREADS);
    cudaError_t error = tc_clear(r->ends, sizeof(int) * lists * (TC_RADIX_BINS + 1), stream);
    if (!error) error = tc_launch(tc_size_bins<Source>, grid, stream, source, *r);
    return error ? error : tc_launch(tc_fill_bins<Source>, grid, stream, source, *r);
}

/* ---- Reading a list -------------------------------------------------------------------------- */

/* In shared memory. */
struct tc_batch {
    union {
        tc_key keys[TC_BATCH_ROOM];
        int bins[TC_RADIX_BINS];
    };
    int bin, before_bin, through_bin; /* where the radix select reached its number */
    /* Those three are read by one 16-byte load, while another thread may be clearing this. */
    alignas(16) int count;
};

/* The keys from `low` to `high` among elements [begin, end) of a list. */
struct tc_key_range {
    int begin, end;
    tc_key low, high;
};

template <typename List, typename Visit>
__device__ inline void tc_visit_keys(const List &list, const tc_key_range &range, Visit visit) {
    constexpr int step = 4;
    for (int i = range.begin + (int)threadIdx.x; i < range.end; i += step * (int)blockDim.x) {
        tc_key keys[step];
        tc_read_keys(list, i, range.end, keys);
        for (const tc_key key : keys)
            if (key >= range.low && key <= range.high) visit(key);
    }
    __syncthreads();
}

/* Finds the bin in which the running count reaches `wanted`; false if it never does. */
__device__ inline bool tc_find_bin(tc_batch &batch, int wanted) {
    const int share = TC_RADIX_BINS / (int)blockDim.x, first = (int)threadIdx.x * share;
    int sum = 0;
    for (int k = 0; k < share; k++) sum += batch.bins[first + k];
    const tc_prefix<int> prefix = tc_block_prefix(sum);
    if (prefix.before < wanted && prefix.before + sum >= wanted) {
        int bin = first, before = prefix.before;
        for (; before + batch.bins[bin] < wanted; bin++) before += batch.bins[bin];
        batch.bin = bin;
        batch.before_bin = before;
        batch.through_bin = before + batch.bins[bin];
    }
    __syncthreads();
    return prefix.total >= wanted;
}

/* A bound that between `least` and `most` of the range's keys reach, or all if there are fewer.
 * That slack usually ends the select after a pass or two. */
template <typename List>
__device__ inline tc_key tc_select_bound(const List &list, tc_key_range range, int least, int most,
                                         tc_batch &batch) {
    for (int above = 0;; above += batch.before_bin) {
        const int bits = 64 - __clzll((long long)(range.high - range.low));
        const int shift = bits > TC_RADIX_BITS ? bits - TC_RADIX_BITS : 0;
        tc_clear_bins(batch.bins);
        tc_visit_keys(list, range,
                      [&](tc_key key) { atomicAdd(&batch.bins[(range.high - key) >> shift], 1); });
        if (!tc_find_bin(batch, least - above)) return range.low;
        range.high -= (tc_key)batch.bin << shift;
        const tc_key width = ((tc_key)1 << shift) - 1;
        if (range.high - range.low > width) range.low = range.high - width;
        if (above + batch.through_bin <= most) return range.low;
    }
}

template <typename List>
__device__ inline int tc_take_batch(const List &list, tc_key_range range, int least,
                                    tc_batch &batch) {
    constexpr int sorted_outright = 512;
    const int most = tc_power_of_two(2 * least), size = range.end - range.begin;
    if (size > most && size > sorted_outright)
        range.low = tc_select_bound(list, range, least, most, batch);
    if (threadIdx.x == 0) batch.count = 0;
    __syncthreads();
    tc_visit_keys(list, range, [&](tc_key key) { batch.keys[atomicAdd(&batch.count, 1)] = key; });
    const int count = batch.count;
    tc_block_sort(batch.keys, count);
    return count;
}

struct tc_dealt_list {
    const tc_key *keys;
    __device__ tc_key load(int i) const {
        return keys[i];
    }
    __device__ tc_key key(int, tc_key loaded) const {
        return loaded;
    }
};

/* A block's progress through list blockIdx.x. The block's size is a power of two. */
class tc_reader {
  public:
    /* Sorts the next keys into batch.keys and returns their count: at least `least`, which may be
     * up to half of TC_BATCH_ROOM, unless the list ends. */
    template <typename List>
    __device__ int next(const tc_ranking &r, const List &list, int least, tc_batch &batch) {
        __syncthreads(); /* the last batch may still be in use */
        if (high == TC_NO_KEY) return 0;
        const int count = r.keys ? next_dealt(r, least, batch)
                                 : tc_take_batch(list, {0, r.length, 1, high}, least, batch);
        taken += count;
        high = count < least ? TC_NO_KEY : batch.keys[count - 1] - 1;
        return count;
    }

  private:
    __device__ int next_dealt(const tc_ranking &r, int least, tc_batch &batch) const {
        const tc_dealt_list list = {r.keys + (int64_t)blockIdx.x * r.length};
        const int *ends = r.ends + (int64_t)blockIdx.x * TC_RADIX_BINS;
        const int total = ends[TC_RADIX_BINS - 1];
        if (taken == total) return 0;
        const tc_key first = list.keys[taken], last = list.keys[min(taken + least, total) - 1];
        const tc_key within_bin = ((tc_key)1 << TC_BIN_SHIFT) - 1, top = first | within_bin;
        const int bin = tc_bin_of(first);
        const tc_key_range range = {bin ? ends[bin - 1] : 0, ends[tc_bin_of(last)],
                                    last > within_bin ? last & ~within_bin : 1,
                                    top < high ? top : high};
        return tc_take_batch(list, range, least, batch);
    }

    int taken = 0;
    tc_key high = UINT64_MAX; /* no key that is still to come is larger */
};
