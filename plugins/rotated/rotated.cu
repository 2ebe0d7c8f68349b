/* TC_PRIM_DropRotated on the GPU: two launches, with a thread for each candidate. */
#include "cuda/kernels/launch.cuh"
#include "plugins/common/launchers.h"

namespace {

__global__ void make_gaussians(tc_rotated_problem p) {
    tc_await_earlier_kernels();
    if (tc_thread_index() < p.images * p.candidates) tc_make_gaussian(&p, tc_thread_index());
}

__global__ void judge_candidates(tc_rotated_problem p) {
    tc_await_earlier_kernels();
    if (tc_thread_index() < p.images * p.candidates) tc_judge_rotated(&p, tc_thread_index());
}

} // namespace

cudaError_t tc_launch_drop_rotated(const tc_rotated_problem *p, cudaStream_t stream) {
    const tc_grid grid = tc_grid_for(p->images * p->candidates);
    const cudaError_t error = tc_launch(make_gaussians, grid, stream, *p);
    return error ? error : tc_launch(judge_candidates, grid, stream, *p);
}
