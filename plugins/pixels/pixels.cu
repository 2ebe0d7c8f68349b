/* TC_PRIM_Pixels on the GPU: a thread for each pixel of the result. */
#include "cuda/kernels/launch.cuh"
#include "plugins/common/launchers.h"

namespace {

template <tc_filter FILTER> __global__ void make_pixels(tc_pixels_problem p) {
    const int64_t pixel = tc_thread_index();
    if (pixel < p.frames * p.height * p.width) tc_make_pixel(&p, FILTER, pixel);
}

} // namespace

cudaError_t tc_launch_pixels(const tc_pixels_problem *p, cudaStream_t stream) {
    const auto kernel = p->params.filter == TC_FILTER_OPENCV   ? make_pixels<TC_FILTER_OPENCV>
                        : p->params.filter == TC_FILTER_PILLOW ? make_pixels<TC_FILTER_PILLOW>
                                                               : make_pixels<TC_FILTER_TORCH>;
    return tc_launch(kernel, tc_grid_for(p->frames * p->height * p->width), stream, *p);
}
