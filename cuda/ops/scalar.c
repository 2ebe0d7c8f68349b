/* The pointwise operators that are no float32 program: casts, tests, logic, integer arithmetic. */
#include "cuda/ops/support.h"
#include "engine/ops/math/scalar_code.h"

static bool supports_scalar(const tc_device *device, const tc_node *node) {
    tc_scalar_code code;
    return tc_supports_scalars(device, node) && tc_find_scalar_code(node, &code);
}

static tc_status prepare_scalar(tc_setup *setup) {
    tc_scalar_code code;
    tc_find_scalar_code(setup->operands.node, &code);
    TC_TRY_MEMORY(setup->state = tc_pool_copy(setup->pool, &code, 1, sizeof code));
    return TERCEL_OK;
}

static tc_status run_scalar(const tc_launch *launch) {
    const tc_tensor *operands[TC_SCALAR_OPERANDS];
    for (size_t i = 0; i < TC_SCALAR_OPERANDS; i++) operands[i] = tc_operand(&launch->operands, i);
    return tc_cuda_launched(tc_launch_scalar(*(const tc_scalar_code *)launch->state, operands,
                                             launch->operands.outputs[0], tc_cuda_fault(launch),
                                             tc_cuda_overflow(launch), tc_cuda_stream(launch)));
}

#define KERNEL(op, code)                                                                           \
    TC_KERNEL(op, "scalar", .flags = TC_PITCHED, .supports = supports_scalar,                      \
              .prepare = prepare_scalar, .run = run_scalar),
TC_CUDA_KERNELS(scalar, TC_SCALAR_OPERATORS(KERNEL){0});
