/* The host side of keypoints.cu. */
#include "cuda/device.h"
#include "plugins/common/launchers.h"
#include "plugins/common/live_launch.h"
#include "plugins/keypoints/problem.h"

static tc_status run(const tc_launch *launch) {
    const tc_operands *operands = &launch->operands;
    const tc_keypoints_problem p = tc_keypoints_describe(operands->inputs, operands->outputs);
    return tc_cuda_launched(
        tc_launch_find_keypoints(&p, tc_live_regions_of(launch), tc_cuda_stream(launch)));
}

TC_CUDA_KERNELS(keypoints, TC_KERNEL(TC_PRIM_FindKeypoints, "find-keypoints",
                                     .flags = TC_SKIPS_PADDING, .run = run));
