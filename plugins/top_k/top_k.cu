/* TopK on the GPU: a block for each lane reads its ranking until it has k. */
#include "cuda/kernels/elements.cuh"
#include "plugins/common/launchers.h"
#include "plugins/common/ranking.cuh"

namespace {

template <typename T> __device__ tc_key key_of(bool largest, T value, int index) {
    return tc_top_k_float_key(largest, tc_to_float(value), index);
}

template <> __device__ tc_key key_of(bool largest, int32_t value, int index) {
    const uint32_t order = (uint32_t)value ^ TC_SIGN_BIT;
    return tc_make_key(largest ? order : ~order, index);
}

template <typename T> struct lane {
    const T *x;
    int stride;
    bool largest;

    __device__ T load(int index) const {
        return x[index * stride];
    }
    __device__ tc_key key(int index, T value) const {
        return key_of(largest, value, index);
    }
};

template <typename T> struct lane_source {
    tc_top_k_problem p;

    __device__ lane<T> list(int index) const {
        return {static_cast<const T *>(p.x) + tc_top_k_start(&p, index, p.length), p.stride,
                p.largest};
    }
};

template <typename T>
__global__ void __launch_bounds__(TC_LARGEST_BLOCK, 1)
    rank_lanes(lane_source<T> source, tc_ranking ranking) {
    __shared__ tc_batch batch;
    tc_await_earlier_kernels();
    const tc_top_k_problem &p = source.p;
    const lane<T> list = source.list((int)blockIdx.x);
    const int64_t start = tc_top_k_start(&p, blockIdx.x, p.k);
    [[maybe_unused]] tc_reader reader; /* nvcc 12.2 misses its use */
    for (int done = 0; done < p.k;) {
        const int count = reader.next(ranking, list, min(p.k - done, TC_BATCH_ROOM / 2), batch);
        for (int i = (int)threadIdx.x; i < min(count, p.k - done); i += (int)blockDim.x) {
            const int index = tc_key_index(batch.keys[i]);
            const int64_t at = start + (done + i) * p.stride;
            static_cast<T *>(p.values)[at] = list.load(index);
            if (p.indices) p.indices[at] = index;
        }
        done += count;
    }
}

template <typename T>
cudaError_t launch(const tc_top_k_problem &p, void *workspace, cudaStream_t stream) {
    const lane_source<T> source = {p};
    unsigned threads = TC_WARP_SIZE;
    while (threads < TC_LARGEST_BLOCK && 2 * threads < (unsigned)p.length) threads *= 2;
    tc_ranking ranking;
    const cudaError_t error =
        tc_start_ranking(source, p.lanes, p.length, workspace, stream, &ranking);
    if (error) return error;
    return tc_launch(rank_lanes<T>, {(unsigned)p.lanes, threads}, stream, source, ranking);
}

} // namespace

cudaError_t tc_launch_top_k(const tc_top_k_problem *p, void *workspace, cudaStream_t stream) {
    if (p->type == TERCEL_INT32) return launch<int32_t>(*p, workspace, stream);
    if (p->type == TERCEL_FLOAT16) return launch<__half>(*p, workspace, stream);
    return launch<float>(*p, workspace, stream);
}
