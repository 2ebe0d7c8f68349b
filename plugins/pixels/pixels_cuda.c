/* The host side of pixels.cu. */
#include "cuda/device.h"
#include "plugins/common/launchers.h"
#include "plugins/pixels/problem.h"

static tc_status run(const tc_launch *launch) {
    const tc_operands *o = &launch->operands;
    const tc_pixels_problem p = tc_pixels_describe(o->params, o->inputs[0], o->outputs[0]);
    return tc_cuda_launched(tc_launch_pixels(&p, tc_cuda_overflow(launch), tc_cuda_stream(launch)));
}

TC_CUDA_KERNELS(pixels, TC_KERNEL(TC_PRIM_Pixels, "pixels", .run = run));
