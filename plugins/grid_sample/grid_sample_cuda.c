/* The host side of grid_sample.cu. */
#include "cuda/device.h"
#include "plugins/common/launchers.h"
#include "plugins/grid_sample/problem.h"

static tc_status run(const tc_launch *launch) {
    const tc_grid_problem p = tc_grid_describe(&launch->operands);
    return tc_cuda_launched(
        tc_launch_grid_sample(&p, tc_cuda_overflow(launch), tc_cuda_stream(launch)));
}

TC_CUDA_KERNELS(grid_sample, TC_KERNEL(TC_PRIM_GridSample, "grid_sample",
                                       .flags = TC_PITCHED_INPUTS | TC_PITCHED_OUTPUT, .run = run));
