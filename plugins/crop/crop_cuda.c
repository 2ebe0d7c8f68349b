/* The host side of crop.cu. */
#include "cuda/device.h"
#include "plugins/common/launchers.h"
#include "plugins/common/live_launch.h"
#include "plugins/crop/problem.h"

static tc_status run(const tc_launch *launch) {
    const tc_crop_problem p = tc_crop_describe(&launch->operands);
    return tc_cuda_launched(tc_launch_crop(&p, tc_live_regions_of(launch), tc_cuda_fault(launch),
                                           tc_cuda_stream(launch)));
}

TC_CUDA_KERNELS(crop, TC_KERNEL(TC_PRIM_Crop, "crop",
                                .flags = TC_PITCHED_INPUTS | TC_PITCHED_OUTPUT | TC_SKIPS_PADDING,
                                .run = run));
