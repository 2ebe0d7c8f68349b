/* The host side of nms.cu. */
#include "cuda/device.h"
#include "plugins/common/launchers.h"
#include "plugins/nms/problem.h"

static tc_status prepare(tc_setup *setup) {
    const tc_nms_problem p = tc_nms_describe(&setup->operands);
    setup->workspace_bytes = tc_nms_list_bytes(&p) + tc_nms_workspace_bytes(&p);
    return TERCEL_OK;
}

static tc_status run(const tc_launch *launch) {
    tc_nms_problem p = tc_nms_describe(&launch->operands);
    void *workspace = tc_nms_place_lists(&p, launch->workspace);
    return tc_cuda_launched(
        tc_launch_nms(&p, workspace, tc_cuda_fault(launch), tc_cuda_stream(launch)));
}

TC_CUDA_KERNELS(nms, TC_NMS_KERNELS("nms", .flags = TC_PITCHED_INPUTS, .supports = tc_nms_supports,
                                    .prepare = prepare, .run = run));
