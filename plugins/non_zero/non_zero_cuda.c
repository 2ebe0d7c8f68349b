/* The host side of non_zero.cu. */
#include "cuda/device.h"
#include "plugins/common/launchers.h"

_Static_assert((int)TC_NON_ZERO_RANK >= (int)TC_MAX_RANK, "every shape must fit");

static bool supports(const tc_device *device TC_UNUSED, const tc_node *node) {
    return tc_type_is(node->inputs[0]->tensor.type, TC_FLOATS | TC_INTEGERS | TC_BOOLS);
}

static tc_status prepare(tc_setup *setup) {
    setup->workspace_bytes = TC_NON_ZERO_MOST_BLOCKS * tc_bytes(setup->operands.outputs[1]);
    return TERCEL_OK;
}

static tc_status run(const tc_launch *launch) {
    const tc_tensor *x = launch->operands.inputs[0];
    tc_non_zero_problem p;
    memset(&p, 0, sizeof p);
    p.x = x->data;
    p.element_bytes = (int)tc_type_size(x->type);
    p.magnitude = UINT64_MAX >> (64 - 8 * p.element_bytes + tc_type_is(x->type, TC_FLOATS));
    const bool by_row = ((const tc_non_zero_params *)launch->operands.params)->by_row;
    p.lists = tc_count(launch->operands.outputs[1]);
    p.rank = x->shape.rank - by_row;
    p.total = tc_count(x) / p.lists;
    memcpy(p.dims, x->shape.dims + by_row, (size_t)p.rank * sizeof *p.dims);
    p.positions = launch->operands.outputs[0]->data;
    p.count = launch->operands.outputs[1]->data;
    p.block_counts = launch->workspace;
    return tc_cuda_launched(tc_launch_non_zero(&p, tc_cuda_stream(launch)));
}

TC_CUDA_KERNELS(non_zero, TC_KERNEL(TC_PRIM_PaddedNonZero, "non_zero", .supports = supports,
                                    .prepare = prepare, .run = run));
