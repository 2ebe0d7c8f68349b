/* The host side of deformable_attention.cu. */
#include "cuda/cost.h"
#include "plugins/deformable_attention/launcher.h"

static int64_t pixel_bytes(const tc_node *node) {
    return ((const tc_deformable_params *)node->params)->channels *
           (int64_t)tc_type_size(node->inputs[TC_IN_MAPS]->tensor.type);
}

static bool supports(const tc_device *device TC_UNUSED, const tc_node *node) {
    enum { MOST_BLOCKS_ALONG_Y = 65535 };
    return pixel_bytes(node) / TC_RUN_BYTES <= TC_DEFORMABLE_RUNS &&
           ((const tc_deformable_params *)node->params)->batch <= MOST_BLOCKS_ALONG_Y;
}

/* The pixels are read only once the locations have come, and memory gives whole sectors. */
static double estimate(const tc_device *device, const tc_node *node, unsigned variant TC_UNUSED) {
    enum { CORNERS = 4, SECTOR_BYTES = 32 };
    const tc_deformable_params *p = node->params;
    const double pixels = (double)p->batch * p->heads * p->queries * p->points * CORNERS;
    return TC_READ_MICROSECONDS +
           tc_cost_of_moving(device, pixels * (double)tc_round_up(pixel_bytes(node), SECTOR_BYTES));
}

static tc_status run(const tc_launch *launch) {
    const tc_operands *o = &launch->operands;
    const tc_tensor *inputs[TC_DEFORMABLE_INPUTS];
    for (size_t i = 0; i < TC_DEFORMABLE_INPUTS; i++) inputs[i] = tc_operand(o, i);
    return tc_cuda_launched(tc_launch_deformable_attention(
        o->params, inputs, o->outputs[0], tc_cuda_overflow(launch), tc_cuda_stream(launch)));
}

TC_CUDA_KERNELS(deformable_attention,
                TC_KERNEL(TC_PRIM_DeformableAttention, "deformable_attention", .flags = TC_ON_TRIAL,
                          .supports = supports, .run = run, .estimate = estimate));
