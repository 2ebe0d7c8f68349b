/* The host side of paste_masks.cu. */
#include "cuda/device.h"
#include "plugins/common/launchers.h"
#include "plugins/common/live_launch.h"
#include "plugins/paste_masks/problem.h"

static tc_status prepare(tc_setup *setup) {
    setup->baked_inputs = 1U << TC_PASTE_HEIGHT | 1U << TC_PASTE_WIDTH;
    return TERCEL_OK;
}

static tc_status run(const tc_launch *launch) {
    const tc_operands *operands = &launch->operands;
    const tc_paste_problem p = tc_paste_describe(operands->inputs, operands->outputs[0]);
    return tc_cuda_launched(
        tc_launch_paste_masks(&p, tc_live_regions_of(launch), tc_cuda_stream(launch)));
}

TC_CUDA_KERNELS(paste_masks, TC_KERNEL(TC_PRIM_PasteMasks, "paste-masks", .flags = TC_SKIPS_PADDING,
                                       .prepare = prepare, .run = run));
