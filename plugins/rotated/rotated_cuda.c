/* The host side of rotated.cu. */
#include "cuda/device.h"
#include "plugins/common/launchers.h"
#include "plugins/rotated/problem.h"

static tc_status prepare(tc_setup *setup) {
    setup->workspace_bytes = tc_count(setup->operands.outputs[0]) * sizeof(tc_gaussian);
    return TERCEL_OK;
}

static tc_status run(const tc_launch *launch) {
    const tc_operands *o = &launch->operands;
    const tc_rotated_problem p =
        tc_rotated_describe(o->params, o->inputs, o->outputs[0], launch->workspace);
    return tc_cuda_launched(tc_launch_drop_rotated(&p, tc_cuda_stream(launch)));
}

TC_CUDA_KERNELS(rotated,
                TC_KERNEL(TC_PRIM_DropRotated, "drop_rotated", .prepare = prepare, .run = run));
