/* TC_PRIM_Pool and TC_PRIM_Resize. */
#include "cuda/ops/support.h"

static tc_status run_pool(const tc_launch *launch) {
    const tc_operands *o = &launch->operands;
    return tc_cuda_launched(
        tc_launch_pool(o->params, o->inputs[0], o->outputs[0], tc_cuda_stream(launch)));
}

static tc_status prepare_resize(tc_setup *setup) {
    if (((const tc_resize_params *)setup->operands.params)->nearest)
        setup->baked_inputs = TC_BIT(TC_IN_ROW_WEIGHTS) | TC_BIT(TC_IN_COLUMN_WEIGHTS);
    return TERCEL_OK;
}

static tc_status run_resize(const tc_launch *launch) {
    const tc_operands *o = &launch->operands;
    return tc_cuda_launched(
        tc_launch_resize(o->params, o->inputs, o->outputs[0], tc_cuda_stream(launch)));
}

TC_CUDA_KERNELS(image,
                TC_KERNEL(TC_PRIM_Pool, "pool", .flags = TC_PITCHED, .supports = tc_supports_floats,
                          .run = run_pool),
                TC_KERNEL(TC_PRIM_Resize, "resize", .flags = TC_PITCHED,
                          .supports = tc_supports_floats, .prepare = prepare_resize,
                          .run = run_resize));
