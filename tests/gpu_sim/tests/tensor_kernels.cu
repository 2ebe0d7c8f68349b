/* Kernels that test the rig's tensor cores. */
#include "tests/gpu_sim/tests/tensor_kernels.h"

#include "cuda/kernels/tensor/mma.cuh"

namespace {

__global__ void one_mma(sim_mma_shape shape, lane_registers *lanes) {
    lane_registers &r = lanes[threadIdx.x];
    auto &sums = r.sums;
    switch (shape) {
    case SIM_HALF_16X8X8: return tc_ptx_mma_16x8x8(sums.reals, r.a[0], r.a[1], r.b[0]);
    case SIM_HALF_16X8X16: return tc_ptx_mma_16x8x16(sums.reals, r.a, r.b[0], r.b[1]);
    case SIM_INT8_8X8X16:
        return tc_ptx_mma_8x8x16(sums.integers[0], sums.integers[1], r.a[0], r.b[0]);
    case SIM_INT8_16X8X32: return tc_ptx_mma_16x8x32(sums.integers, r.a, r.b[0], r.b[1]);
    }
}

__global__ void one_ldmatrix(bool transposed, lane_registers *lanes) {
    __shared__ uint4 rows[LANES];
    unsigned(&a)[4] = lanes[threadIdx.x].a;
    rows[threadIdx.x] = {a[0], a[1], a[2], a[3]};
    __syncwarp();
    (transposed ? tc_ptx_ldmatrix_transposed : tc_ptx_ldmatrix)(a, &rows[threadIdx.x]);
}

/* A step takes two chunks of each of A's rows and B's columns. All steps are copied at once. */
constexpr int STEPS = TILE_DEPTH / 16, LINES = TILE_ROWS + TILE_COLUMNS, WIDEST_PITCH = 8;

struct tile {
    const uint4 *a, *b;
    tile_mistake mistake;

    __device__ uint4 *chunk(int line, int step, int half) const {
        const int pitch = mistake == ROWS_IN_ONE_BANK ? WIDEST_PITCH : 2 * STEPS + 1;
        return tc_dynamic_shared<uint4>() + line * pitch + 2 * step + half;
    }

    __device__ void copy(int step) const {
        const int line = threadIdx.x / 2, half = threadIdx.x % 2;
        const auto source = [&](int of) { return 2 * (of * STEPS + step) + half; };
        tc_copies<2> copies;
        copies.start(0, chunk(line, step, half), a + source(line), true);
        if (line % 2) /* so that each warp needs half of B from the other */
            copies.start(1, chunk(TILE_ROWS + line / 2, step, half), b + source(line / 2), true);
        copies.finish();
    }

    template <int STEP> __device__ void multiply(float (&sums)[2][4]) const {
        const int lane = threadIdx.x % LANES, first_row = threadIdx.x / LANES * 16;
        if (mistake == SHORT_WAIT && STEP == 1)
            tc_await_copies<STEPS - STEP>();
        else
            tc_await_copies<STEPS - STEP - 1>();
        if (mistake != NO_BARRIER) __syncthreads();
        unsigned x[4], w[4];
        const char *row = (char *)chunk(first_row + tc_a_row(lane), STEP, tc_a_chunk(lane));
        tc_ptx_ldmatrix(x, mistake == MISALIGNED_ROW ? row + 8 : row);
        tc_ptx_ldmatrix(w, chunk(TILE_ROWS + tc_b_column(lane), STEP, tc_b_chunk(lane)));
        if (mistake == ABSENT_LANE_IN_MMA && lane == 5) return;
        const bool swaps = mistake == SWAPPED_FRAGMENT;
        tc_mma(sums[0], x, w[0], w[1]);
        tc_mma(sums[1], x, w[2 + swaps], w[3 - swaps]);
    }
};

__global__ void tile_product(float *out, tile t) {
    float sums[2][4] = {};
    if (t.mistake == COPY_OF_AMPERE) tc_ptx_copy(t.chunk(0, 0, 0), t.a, true);
    for (int step = 0; step < STEPS; step++) t.copy(step);
    if (t.mistake == COPY_LEFT_UNDER_WAY) return;
    t.multiply<0>(sums);
    t.multiply<1>(sums);
    t.multiply<2>(sums);
    const int lane = threadIdx.x % LANES, row = threadIdx.x / LANES * 16 + lane / 4;
    for (int i = 0; i < 8; i++)
        out[(row + i % 4 / 2 * 8) * TILE_COLUMNS + i / 4 * 8 + lane % 4 * 2 + i % 2] =
            sums[i / 4][i % 4];
}

} // namespace

cudaError_t launch_mma(sim_mma_shape shape, lane_registers *lanes) {
    return tc_launch(one_mma, {1, LANES}, nullptr, shape, lanes);
}

cudaError_t launch_ldmatrix(bool transposed, lane_registers *lanes) {
    return tc_launch(one_ldmatrix, {1, LANES}, nullptr, transposed, lanes);
}

cudaError_t launch_tile_product(float *sums, const uint16_t *a, const uint16_t *b,
                                tile_mistake mistake) {
    return tc_launch(tile_product, {1, 2 * LANES, LINES * WIDEST_PITCH * TC_CHUNK}, nullptr, sums,
                     tile{(const uint4 *)a, (const uint4 *)b, mistake});
}
