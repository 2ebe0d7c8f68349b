/* TC_PRIM_PaddedNonZero on the GPU. Each block counts a stretch of the input; in a second launch it
 * writes the stretch's positions after those of the blocks ahead of it. */
#include "plugins/common/block.cuh"
#include "plugins/common/launchers.h"

namespace {

constexpr int RUN = 4; /* neighbouring elements that a thread takes at a time */
constexpr int ROUND = RUN * TC_BLOCK_SIZE;

template <typename T> __device__ uint64_t bits_at(const void *x, int64_t index) {
    return static_cast<const T *>(x)[index];
}

/* Bit k says whether element `first + k` is nonzero. */
__device__ unsigned read_run(const tc_non_zero_problem &p, int64_t first) {
    unsigned set = 0;
    for (int k = 0; k < RUN && first + k < p.total; k++) {
        const uint64_t bits = p.element_bytes == 1   ? bits_at<uint8_t>(p.x, first + k)
                              : p.element_bytes == 2 ? bits_at<uint16_t>(p.x, first + k)
                              : p.element_bytes == 4 ? bits_at<uint32_t>(p.x, first + k)
                                                     : bits_at<uint64_t>(p.x, first + k);
        set |= (unsigned)((bits & p.magnitude) != 0) << k;
    }
    return set;
}

__device__ int64_t run_start(int64_t rounds, int64_t round) {
    return (blockIdx.x * rounds + round) * ROUND + threadIdx.x * RUN;
}

/* Each row of the grid has a list of its own. */
__device__ void move_to_own_list(tc_non_zero_problem &p) {
    p.x = static_cast<const char *>(p.x) + blockIdx.y * p.total * p.element_bytes;
    p.positions += blockIdx.y * p.total;
    p.count += blockIdx.y;
    p.block_counts += blockIdx.y * gridDim.x;
}

__global__ void count_stretches(tc_non_zero_problem p, int64_t rounds) {
    tc_await_earlier_kernels();
    move_to_own_list(p);
    long long count = 0;
    for (int64_t round = 0; round < rounds; round++)
        count += __popc(read_run(p, run_start(rounds, round)));
    count = tc_block_prefix(count).total;
    if (threadIdx.x == 0) p.block_counts[blockIdx.x] = count;
}

__device__ void write_position(const tc_non_zero_problem &p, int64_t column, int64_t index) {
    for (int axis = p.rank - 1; axis > 0; axis--) {
        p.positions[axis * p.total + column] = index % p.dims[axis];
        index /= p.dims[axis];
    }
    if (p.rank > 0) p.positions[column] = index;
}

__global__ void list_stretches(tc_non_zero_problem p, int64_t rounds) {
    tc_await_earlier_kernels();
    move_to_own_list(p);
    long long listed = 0;
    for (unsigned block = threadIdx.x; block < blockIdx.x; block += blockDim.x)
        listed += p.block_counts[block];
    listed = tc_block_prefix(listed).total;
    for (int64_t round = 0; round < rounds; round++) {
        const int64_t first = run_start(rounds, round);
        unsigned set = read_run(p, first);
        const tc_prefix<int> prefix = tc_block_prefix(__popc(set));
        for (int64_t column = listed + prefix.before; set; set &= set - 1)
            write_position(p, column++, first + __ffs((int)set) - 1);
        listed += prefix.total;
    }
    if (blockIdx.x == gridDim.x - 1 && threadIdx.x == 0) *p.count = listed;
}

} // namespace

cudaError_t tc_launch_non_zero(const tc_non_zero_problem *p, cudaStream_t stream) {
    /* A few rounds in one block take less time than a second launch. */
    enum { FEW_ROUNDS = 8 };
    const int64_t blocks = p->total < FEW_ROUNDS * ROUND ? 1 : TC_NON_ZERO_MOST_BLOCKS;
    const int64_t rounds = p->total / (ROUND * blocks) + 1;
    const tc_grid grid = {dim3((unsigned)(p->total / (rounds * ROUND) + 1), (unsigned)p->lists),
                          TC_BLOCK_SIZE};
    const cudaError_t error =
        grid.blocks.x > 1 ? tc_launch(count_stretches, grid, stream, *p, rounds) : cudaSuccess;
    return error ? error : tc_launch(list_stretches, grid, stream, *p, rounds);
}
