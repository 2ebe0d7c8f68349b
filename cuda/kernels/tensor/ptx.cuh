/* The PTX instructions that tensor-core kernels use, one function for each and nothing else. The
 * simulated GPU has its own functions of these names, in tests/gpu_sim/kernel/tensor.cuh. */
#pragma once

#include "cuda/kernels/launch.cuh"

#ifdef __CUDACC__

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 800
#define TC_SINCE_AMPERE(...) __trap()
__device__ inline bool tc_is_turing() {
    return true;
}
#else
#define TC_SINCE_AMPERE(...) asm volatile(__VA_ARGS__)
__device__ inline bool tc_is_turing() {
    return false;
}
#endif

__device__ inline unsigned tc_shared_address(const void *shared) {
    return (unsigned)__cvta_generic_to_shared(shared);
}

/* Four 8x8 matrices of 16-bit elements. Lane 8 * i + r names row r of matrix i, in shared memory.
 */
__device__ inline void tc_ptx_ldmatrix(unsigned (&r)[4], const void *row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                 : "r"(tc_shared_address(row))
                 : "memory");
}

__device__ inline void tc_ptx_ldmatrix_transposed(unsigned (&r)[4], const void *row) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(r[0]), "=r"(r[1]), "=r"(r[2]), "=r"(r[3])
                 : "r"(tc_shared_address(row))
                 : "memory");
}

__device__ inline void tc_ptx_mma_16x8x8(float (&d)[4], unsigned a0, unsigned a1, unsigned b) {
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 "
                 "{%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
                 : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
                 : "r"(a0), "r"(a1), "r"(b));
}

__device__ inline void tc_ptx_mma_8x8x16(int &d0, int &d1, unsigned a, unsigned b) {
    asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0,%1}, {%2}, {%3}, {%0,%1};"
                 : "+r"(d0), "+r"(d1)
                 : "r"(a), "r"(b));
}

/* ---- Not on Turing --------------------------------------------------------------------------- */

__device__ inline void tc_ptx_mma_16x8x16([[maybe_unused]] float (&d)[4],
                                          [[maybe_unused]] const unsigned (&a)[4],
                                          [[maybe_unused]] unsigned b0,
                                          [[maybe_unused]] unsigned b1) {
    TC_SINCE_AMPERE("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
                    "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                    : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])
                    : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

__device__ inline void tc_ptx_mma_16x8x32([[maybe_unused]] int (&d)[4],
                                          [[maybe_unused]] const unsigned (&a)[4],
                                          [[maybe_unused]] unsigned b0,
                                          [[maybe_unused]] unsigned b1) {
    TC_SINCE_AMPERE("mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
                    "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                    : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3])
                    : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

/* Starts a copy of 16 bytes from device to shared memory. Unless it `reads`, it gives zeros. */
__device__ inline void tc_ptx_copy([[maybe_unused]] void *target,
                                   [[maybe_unused]] const void *source,
                                   [[maybe_unused]] bool reads) {
    TC_SINCE_AMPERE("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                    :
                    : "r"(tc_shared_address(target)), "l"(__cvta_generic_to_global(source)),
                      "r"(reads ? 16 : 0)
                    : "memory");
}

/* The same through the L1 cache. */
__device__ inline void tc_ptx_copy_cached([[maybe_unused]] void *target,
                                          [[maybe_unused]] const void *source,
                                          [[maybe_unused]] bool reads) {
    TC_SINCE_AMPERE("cp.async.ca.shared.global [%0], [%1], 16, %2;"
                    :
                    : "r"(tc_shared_address(target)), "l"(__cvta_generic_to_global(source)),
                      "r"(reads ? 16 : 0)
                    : "memory");
}

__device__ inline void tc_ptx_commit_copies() {
    TC_SINCE_AMPERE("cp.async.commit_group;" : : : "memory");
}

/* Waits for all of this thread's groups of copies but the latest GROUPS. */
template <int GROUPS> __device__ inline void tc_ptx_await_copies() {
    TC_SINCE_AMPERE("cp.async.wait_group %0;" : : "n"(GROUPS) : "memory");
}

#endif
