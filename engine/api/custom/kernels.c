/* The user's kernels, for every device. The CUDA one needs only the queue's stream, so it is called
 * from here and not from the CUDA library. */
#include "engine/api/custom/call.h"
#include "engine/cpu/cpu.h"

typedef struct workspace {
    size_t share_bytes, shares;
} workspace;

static tc_status reserve(tc_setup *setup, size_t share_bytes, size_t shares) {
    const size_t limit = setup->queue->device->settings->limits->tensor_bytes;
    if (share_bytes > TC_MIN(limit, INT64_MAX / 2) / shares)
        return TC_FAIL(TERCEL_ERROR_LIMIT,
                       "a workspace of %zu x %zu bytes is past the limit of %zu for a tensor",
                       shares, share_bytes, limit);
    workspace *w;
    TC_NEW(w, setup->pool, 1);
    *w = (workspace){(size_t)tc_round_up((int64_t)share_bytes, TC_ALIGNMENT), shares};
    setup->workspace_bytes = w->share_bytes * shares;
    setup->state = w;
    return TERCEL_OK;
}

/* NULL on `ref`, which has no threads. */
static tc_queue *team_of(tc_queue *queue) {
    return queue->device->backend == &tc_cpu_backend ? queue : NULL;
}

static tc_status prepare_cpu(tc_setup *setup) {
    tc_custom_call c;
    TC_TRY(tc_custom_call_infer(&c, &setup->operands));
    const tc_queue *team = team_of(setup->queue);
    return reserve(setup, c.view.cpu_workspace_bytes, team ? tc_cpu_threads(team) : 1);
}

static tc_status prepare_cuda(tc_setup *setup) {
    tc_custom_call c;
    TC_TRY(tc_custom_call_infer(&c, &setup->operands));
    return reserve(setup, c.view.cuda_workspace_bytes, 1);
}

static const tercel_operator_spec *start(tc_custom_call *c, const tc_launch *launch,
                                         tercel_memory memory) {
    const tc_custom_params *params = launch->operands.params;
    tc_custom_call_start(c, params);
    tc_custom_call_show(c, &launch->operands, memory);
    c->view.workspace = launch->workspace;
    return params->spec;
}

static tc_status run_cpu(const tc_launch *launch) {
    const workspace *w = launch->state;
    tc_custom_call c;
    const tercel_operator_spec *spec = start(&c, launch, TERCEL_HOST);
    c.team = team_of(launch->queue);
    c.view.threads = w->shares;
    c.view.cpu_workspace_bytes = w->share_bytes;
    return tc_custom_call_end(&c, "CPU kernel", spec->run_cpu(&c.view));
}

static tc_status run_cuda(const tc_launch *launch) {
    if (tc_only_count_call(launch->queue)) return TERCEL_OK;
    const workspace *w = launch->state;
    tc_custom_call c;
    const tercel_operator_spec *spec = start(&c, launch, TERCEL_DEVICE);
    TC_TRY(launch->queue->device->backend->lend_stream(launch->queue, &c.view.stream));
    c.view.cuda_workspace_bytes = w->share_bytes;
    return tc_custom_call_end(&c, "CUDA kernel", spec->run_cuda(&c.view));
}

static bool runs_on_cuda(const tc_node *node) {
    const tercel_operator_spec *spec = node->op->variant;
    if (!spec->run_cuda) return false;
    const tc_tensor *inputs[TERCEL_MAX_OPERANDS];
    for (size_t i = 0; i < node->input_count; i++)
        inputs[i] = node->inputs[i] ? &node->inputs[i]->tensor : NULL;
    const tc_operands operands = {.node = node,
                                  .params = node->params,
                                  .inputs = inputs,
                                  .input_count = node->input_count,
                                  .output_count = node->output_count};
    tc_custom_call c;
    return tc_custom_call_infer(&c, &operands) == TERCEL_OK && !c.view.cpu_only;
}

const tc_kernel *tc_custom_kernel(const tc_device *device, const tc_node *node) {
    static const tc_kernel cpu = {.name = "custom", .prepare = prepare_cpu, .run = run_cpu};
    static const tc_kernel cuda = {
        .name = "custom", .flags = TC_SHARES_STATE, .prepare = prepare_cuda, .run = run_cuda};
    if (!device->traits.discrete) return &cpu;
    return runs_on_cuda(node) ? &cuda : NULL;
}
