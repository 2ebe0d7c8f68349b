/* The shape rule of TC_PRIM_PoolPyramid. */
#include "engine/graph/primitives/pool_pyramid.h"

#include "engine/graph/op.h"

static tc_status infer(const tc_call *call) {
    const tc_tensor *x = call->inputs[0];
    TC_TRY(tc_expect_rank(x, "the image", 4, 4));
    for (size_t i = 0; i < call->output_count; i++) tc_set_output(call, i, x->type, x->shape);
    return TERCEL_OK;
}

TC_OPERATOR(PRIM, PoolPyramid, .inputs = {1, 1}, .outputs = {1, TC_PYRAMID_LEVELS},
            .params_size = sizeof(tc_pyramid_params), .infer = infer);
