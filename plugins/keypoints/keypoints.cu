/* TC_PRIM_FindKeypoints on the GPU. A block searches one heatmap.
 *
 *     for each band of rows         whose taps are in shared memory; each warp takes a part of it
 *       for each strip of columns   one to a lane
 *         for each row              a sum of four rows of the map, which are resized along x as the
 *                                   lane comes to them, and stay in registers */
#include "cuda/kernels/elements.cuh"
#include "plugins/common/launchers.h"

namespace {

constexpr int WARPS = TC_BLOCK_SIZE / TC_WARP_SIZE;
constexpr int BAND_ROWS = 1024;

/* `taps` are those of the rows from `top` on. */
__device__ tc_peak search_column(const tc_heatmap &h, const tc_cubic_tap *taps, int top, int rows,
                                 int column) {
    const tc_cubic_tap x = tc_cubic_tap_at(&h.x, column);
    float window[TC_CUBIC_TAPS] = {}, highest = -INFINITY;
    int found_at = 0, next = INT32_MIN; /* the row of the map after the window */
    for (int i = 0; i < rows; i++) {
        const tc_cubic_tap y = taps[i];
        for (next = max(next, y.first); next < y.first + TC_CUBIC_TAPS; next++) {
            for (int k = 0; k < TC_CUBIC_TAPS - 1; k++) window[k] = window[k + 1];
            window[TC_CUBIC_TAPS - 1] = tc_heatmap_across(&h, next, &x);
        }
        const float value = TC_CUBIC_SUM(y, window);
        if (value > highest) found_at = i;
        highest = tc_greater(value, highest);
    }
    return {highest, (top + found_at) * h.x.pixels + column};
}

__device__ tc_peak search_band(const tc_heatmap &h, int top, tc_peak best) {
    __shared__ tc_cubic_tap taps[BAND_ROWS];
    const int rows = min(h.y.pixels - top, BAND_ROWS), thread = (int)threadIdx.x;
    for (int i = thread; i < rows; i += TC_BLOCK_SIZE) taps[i] = tc_cubic_tap_at(&h.y, top + i);
    __syncthreads();
    const int warp = thread / TC_WARP_SIZE;
    const int first = rows * warp / WARPS, own = rows * (warp + 1) / WARPS - first;
    for (int column = thread % TC_WARP_SIZE; own > 0 && column < h.x.pixels; column += TC_WARP_SIZE)
        best = tc_higher_peak(best, search_column(h, taps + first, top + first, own, column));
    __syncthreads();
    return best;
}

/* Only the first thread gets the answer. */
__device__ tc_peak highest_in_block(tc_peak best) {
    __shared__ tc_peak of_warps[WARPS];
    for (int distance = TC_WARP_SIZE / 2; distance > 0; distance /= 2)
        best = tc_higher_peak(best, {__shfl_xor_sync(TC_FULL_WARP, best.value, distance),
                                     __shfl_xor_sync(TC_FULL_WARP, best.position, distance)});
    if (threadIdx.x % TC_WARP_SIZE == 0) of_warps[threadIdx.x / TC_WARP_SIZE] = best;
    __syncthreads();
    for (int warp = 1; threadIdx.x == 0 && warp < WARPS; warp++)
        best = tc_higher_peak(best, of_warps[warp]);
    return best;
}

__global__ void search_maps(tc_keypoints_problem p, tc_needed_rows live) {
    tc_await_earlier_kernels();
    const int64_t map = blockIdx.x;
    if (tc_is_spare_row(live, map / p.keypoints)) {
        if (threadIdx.x == 0) tc_store_keypoint(&p, map, 0, 0, 0, 0);
        return;
    }
    const tc_heatmap h = tc_heatmap_of(&p, map);
    tc_peak best = tc_heatmap_pixel(&h, 0, 0);
    for (int top = 0; top < h.y.pixels; top += BAND_ROWS) best = search_band(h, top, best);
    best = highest_in_block(best);
    if (threadIdx.x == 0) tc_store_peak(&p, map, &h, best);
}

} // namespace

cudaError_t tc_launch_find_keypoints(const tc_keypoints_problem *p, tc_needed_rows live,
                                     cudaStream_t stream) {
    const dim3 blocks = tc_grid_for(p->regions * p->keypoints, 1).blocks;
    return tc_launch(search_maps, {blocks, dim3(TC_BLOCK_SIZE)}, stream, *p, live);
}
