/* Counts the kernels that a plan launches on a discrete device, and the bytes that they move. */
#include "engine/backend/trials.h"
#include "engine/plan/planner.h"

/* Its kernel skips the inputs that already lie in their places. */
static size_t concat_bytes(const tc_node *node) {
    const char *place = node->outputs[0]->tensor.data;
    size_t bytes = 0;
    for (size_t i = 0; i < node->input_count; i++) {
        const tc_tensor *part = &node->inputs[i]->tensor;
        if (part->data != place) bytes += 2 * tc_bytes(part);
        place += tc_concat_advance(node, part);
    }
    return bytes;
}

/* A pass of ours after a library reads and writes the output once more. */
static size_t step_bytes(const tc_node *node, const tc_launch_tally *tally) {
    if (tc_node_is(node, TC_ONNX_Concat)) return concat_bytes(node);
    const size_t pass = tally->finishes_library ? 2 * tc_bytes(&node->outputs[0]->tensor) : 0;
    return tc_node_bytes(node) + pass;
}

tc_status tc_count_workload(tc_plan *plan) {
    const tc_backend *backend = plan->recorder->backend;
    for (size_t i = 0; i < plan->steps.count; i++) {
        const tc_step *step = &plan->steps.items[i];
        if (!tc_is_device_kernel(step)) continue;
        tc_launch_tally tally = {0};
        TC_TRY(tc_node_blame(step->node,
                             backend->count_launches(step->kernel, &step->launch, &tally)));
        tc_add_workload(&plan->workload, (tc_workload){.launches = tally.launches,
                                                       .bytes = step_bytes(step->node, &tally)});
    }
    return TERCEL_OK;
}
