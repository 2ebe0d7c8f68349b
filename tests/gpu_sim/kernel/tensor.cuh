/* The functions of cuda/kernels/tensor/ptx.cuh, for the host compiler. */
#pragma once

#include "tests/gpu_sim/kernel/tensor.h"

inline bool tc_is_turing() {
    return sim_is_turing();
}

inline void tc_ptx_ldmatrix(unsigned (&r)[4], const void *row) {
    sim_ldmatrix(r, row, false);
}

inline void tc_ptx_ldmatrix_transposed(unsigned (&r)[4], const void *row) {
    sim_ldmatrix(r, row, true);
}

inline void tc_ptx_mma_16x8x8(float (&d)[4], unsigned a0, unsigned a1, unsigned b) {
    sim_mma(SIM_HALF_16X8X8, {d, {a0, a1}, {b}});
}

inline void tc_ptx_mma_16x8x16(float (&d)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
    sim_mma(SIM_HALF_16X8X16, {d, {a[0], a[1], a[2], a[3]}, {b0, b1}});
}

inline void tc_ptx_mma_8x8x16(int &d0, int &d1, unsigned a, unsigned b) {
    int d[] = {d0, d1};
    sim_mma(SIM_INT8_8X8X16, {d, {a}, {b}});
    d0 = d[0];
    d1 = d[1];
}

inline void tc_ptx_mma_16x8x32(int (&d)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
    sim_mma(SIM_INT8_16X8X32, {d, {a[0], a[1], a[2], a[3]}, {b0, b1}});
}

inline void tc_ptx_copy(void *target, const void *source, bool reads) {
    sim_start_copy(target, source, reads);
}

inline void tc_ptx_copy_cached(void *target, const void *source, bool reads) {
    sim_start_copy(target, source, reads);
}

inline void tc_ptx_commit_copies() {
    sim_commit_copies();
}

template <int GROUPS> void tc_ptx_await_copies() {
    sim_await_copies(GROUPS);
}
