/* The host side of top_k.cu and sort.cu. */
#include "cuda/device.h"
#include "engine/graph/primitives/scalar.h"
#include "plugins/common/launchers.h"
#include "plugins/common/ranking.h"
#include "plugins/top_k/problem.h"
#include "plugins/top_k/sort.h"

/* A wider element and its index would not fit one key. */
static bool supports(const tc_device *device TC_UNUSED, const tc_node *node) {
    const tercel_type type = node->inputs[0]->tensor.type;
    return (tc_cuda_is_float(type) || type == TERCEL_INT32) && tc_top_k_fits(node);
}

static tc_status prepare(tc_setup *setup) {
    const tc_top_k_problem p = tc_top_k_describe(&setup->operands);
    setup->workspace_bytes = tc_ranking_bytes(p.lanes, p.length);
    setup->baked_inputs = 1U << 1;
    return TERCEL_OK;
}

static tc_status run(const tc_launch *launch) {
    const tc_top_k_problem p = tc_top_k_describe(&launch->operands);
    return tc_cuda_launched(tc_launch_top_k(&p, launch->workspace, tc_cuda_stream(launch)));
}

static bool supports_sorting(const tc_device *device TC_UNUSED, const tc_node *node) {
    const tercel_type type = node->inputs[0]->tensor.type;
    return tc_is_scalar_operand(type) && !tc_cuda_is_float(type) && tc_top_k_fits(node);
}

static tc_status prepare_sorting(tc_setup *setup) {
    const tc_top_k_problem p = tc_top_k_describe(&setup->operands);
    setup->workspace_bytes = tc_sorting_bytes(&p);
    setup->baked_inputs = 1U << 1;
    return TERCEL_OK;
}

static tc_status run_sorting(const tc_launch *launch) {
    const tc_top_k_problem p = tc_top_k_describe(&launch->operands);
    return tc_cuda_launched(tc_launch_sorting_top_k(&p, launch->workspace, tc_cuda_stream(launch)));
}

TC_CUDA_KERNELS(top_k,
                TC_KERNEL(TC_ONNX_TopK, "top_k", .supports = supports, .prepare = prepare,
                          .run = run),
                TC_KERNEL(TC_ONNX_TopK, "sort", .supports = supports_sorting,
                          .prepare = prepare_sorting, .run = run_sorting));
