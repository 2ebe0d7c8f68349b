/* TC_PRIM_PasteMasks on the GPU. A block writes a band of rows of one region's picture. A thread
 * places its column on the mask once and goes down the band, so a warp stores whole cache lines. */
#include "cuda/kernels/elements.cuh"
#include "plugins/common/launchers.h"

namespace {

constexpr int BAND_ROWS = 8;

__global__ void paste_bands(tc_paste_problem p, tc_needed_rows live, unsigned bands) {
    tc_await_earlier_kernels();
    const int64_t region = blockIdx.x / bands;
    if (tc_is_spare_row(live, region)) return;
    const int top = (int)(blockIdx.x % bands) * BAND_ROWS;
    const tc_pasting box = tc_pasting_of(&p, region);
    tc_paste_tap rows[BAND_ROWS];
    TC_UNROLL
    for (int i = 0; i < BAND_ROWS; i++) rows[i] = tc_paste_tap_at(&box.y, top + i);
    float *band = p.output + (region * p.height + top) * p.width;
    for (int x = (int)threadIdx.x; x < p.width; x += (int)blockDim.x) {
        const tc_paste_tap column = tc_paste_tap_at(&box.x, x);
        TC_UNROLL
        for (int i = 0; i < BAND_ROWS; i++) {
            const bool inside = tc_paste_covers(&box.x, x) && tc_paste_covers(&box.y, top + i);
            if (top + i < p.height)
                band[i * p.width + x] = inside ? tc_paste_pixel(&box, rows[i], column) : 0;
        }
    }
}

} // namespace

cudaError_t tc_launch_paste_masks(const tc_paste_problem *p, tc_needed_rows live,
                                  cudaStream_t stream) {
    constexpr int THREADS = 128;
    const unsigned bands = (p->height + BAND_ROWS - 1) / BAND_ROWS;
    return tc_launch(paste_bands, {tc_grid_for(p->regions * bands, 1).blocks, dim3(THREADS)},
                     stream, *p, live, bands);
}
