/* Tensor cores as every card from Turing on has them.
 *
 * A warp multiplies A, 16 rows of 32 bytes, by B, 8 columns of 32 bytes. The bytes are float16 or
 * int8, and both operands are loaded in the same way for either. A lane holds these of the sums:
 *
 *     sums[0], sums[1]    row lane / 4,        columns 2 * (lane % 4) and the next
 *     sums[2], sums[3]    row lane / 4 + 8,    the same columns
 *
 * Only files in this folder are compiled apart for Turing, so no other may include this. */
#pragma once

#include "cuda/kernels/elements.cuh"
#include "cuda/kernels/tensor/ptx.cuh"

#ifdef __CUDACC__
#define TC_UNROLL_BY_FOUR _Pragma("unroll 4")
#else
#define TC_UNROLL_BY_FOUR
#endif

/* What one copy moves, and one row of a matrix of ldmatrix. Eight rows are read at once without a
 * bank conflict if they lie an odd number of chunks apart. */
constexpr int TC_CHUNK = 16;

/* For tc_ptx_ldmatrix() of A, the row that a lane names and which of that row's two chunks. */
__device__ inline int tc_a_row(int lane) {
    return lane % 16;
}

__device__ inline int tc_a_chunk(int lane) {
    return lane / 16;
}

/* The same for two B side by side, whose columns lie in memory as rows. Registers 0 and 1 are the
 * first B, and 2 and 3 the second. */
__device__ inline int tc_b_column(int lane) {
    return lane % 8 + lane / 16 * 8;
}

__device__ inline int tc_b_chunk(int lane) {
    return lane / 8 % 2;
}

__device__ inline void tc_mma(float (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
    if (!tc_is_turing()) return tc_ptx_mma_16x8x16(sums, a, b0, b1);
    tc_ptx_mma_16x8x8(sums, a[0], a[1], b0);
    tc_ptx_mma_16x8x8(sums, a[2], a[3], b1);
}

__device__ inline void tc_mma(int (&sums)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
    if (!tc_is_turing()) return tc_ptx_mma_16x8x32(sums, a, b0, b1);
    tc_ptx_mma_8x8x16(sums[0], sums[1], a[0], b0);
    tc_ptx_mma_8x8x16(sums[2], sums[3], a[1], b0);
    tc_ptx_mma_8x8x16(sums[0], sums[1], a[2], b1);
    tc_ptx_mma_8x8x16(sums[2], sums[3], a[3], b1);
}

/* Copies of up to COUNT chunks into shared memory, which are under way while the thread works:
 *
 *     start(0, ...), start(1, ...); other work; finish(); tc_await_copies<N>(); __syncthreads();
 *
 * Turing has no such copy, so there they wait in registers until finish(). */
template <int COUNT> struct tc_copies {
    uint4 held[COUNT];
    void *targets[COUNT] = {};

    /* `index` must be known at compile time. Unless it `reads`, the source may be anywhere. A
     * source that the block `rereads` is kept in the L1 cache. */
    __device__ void start(int index, void *target, const void *source, bool reads,
                          bool rereads = false) {
        if (!tc_is_turing())
            return (rereads ? tc_ptx_copy_cached : tc_ptx_copy)(target, source, reads);
        held[index] = reads ? *static_cast<const uint4 *>(source) : uint4{};
        targets[index] = target;
    }

    __device__ void finish() const {
        if (!tc_is_turing()) return tc_ptx_commit_copies();
        TC_UNROLL
        for (int i = 0; i < COUNT; i++)
            if (targets[i]) *static_cast<uint4 *>(targets[i]) = held[i];
    }
};

/* Waits for this thread's copies, but for those of its latest UNFINISHED calls of finish(). */
template <int UNFINISHED> __device__ inline void tc_await_copies() {
    if (!tc_is_turing()) tc_ptx_await_copies<UNFINISHED>();
}
