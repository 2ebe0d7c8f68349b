/* Turns placed nodes into steps: prepares their kernels and uploads their constants. */
#include "engine/graph/evaluate.h"
#include "engine/graph/primitives/bounded.h"
#include "engine/graph/weight.h"
#include "engine/passes/needs.h"
#include "engine/plan/planner.h"

typedef struct upload {
    tc_queue *queue;
    const tc_tensor *tensor;
    void *memory;
    size_t bytes;
    tc_device *device;
} upload;

static void release_upload(void *argument) {
    const upload *u = argument;
    u->device->backend->release(u->device, u->memory, u->bytes);
}

static tc_status build_upload(void *argument, tc_cached *cached) {
    upload *u = tc_pool_copy(&cached->pool, argument, 1, sizeof *u);
    TC_TRY_MEMORY(u);
    const tc_backend *backend = u->device->backend;
    cached->device_bytes = u->bytes = tc_bytes(u->tensor);
    TC_TRY(backend->allocate(u->device, cached->device_bytes, &u->memory));
    TC_TRY(tc_pool_defer(&cached->pool, release_upload, u));
    cached->item = u->memory;
    TC_TRY(backend->upload(u->queue, u->memory, u->tensor->data, cached->device_bytes));
    return backend->wait(u->queue); /* other contexts will read it from their own queues */
}

static tc_status upload_constant(tc_planner *p, const tc_value *constant,
                                 const tc_tensor **uploaded) {
    tc_queue *queue = p->queues[TC_DEVICE];
    tc_tensor *tensor = tc_pool_copy(&p->plan->pool, &constant->tensor, 1, sizeof *tensor);
    TC_TRY_MEMORY(tensor);
    *uploaded = tensor;
    tc_digest key = {0};
    tc_digest_add_text(&key, "uploaded constant");
    tc_digest_add_constant(&key, constant);
    return tc_cache_get(queue->device->cache, &p->plan->pool, key, build_upload,
                        &(upload){queue, &constant->tensor, .device = queue->device},
                        &tensor->data);
}

static tc_status upload_constants(tc_planner *p, tc_step *step, unsigned baked) {
    const tc_node *node = step->node;
    const tc_tensor **inputs =
        tc_pool_copy(&p->plan->pool, step->call.inputs, node->input_count, sizeof *inputs);
    TC_TRY_MEMORY(inputs);
    step->launch.operands.inputs = inputs;
    for (size_t i = 0; i < node->input_count; i++) {
        const tc_value *input = node->inputs[i];
        if (input && input->constant && tc_bytes(&input->tensor) && !(i < 32 && baked & TC_BIT(i)))
            TC_TRY(upload_constant(p, input, &inputs[i]));
    }
    return TERCEL_OK;
}

/* All but those whose bits are set in `skipped`. */
static tc_status load_constants(tc_planner *p, const tc_node *node, unsigned skipped) {
    for (size_t i = 0; i < node->input_count; i++)
        if (!(i < 32 && skipped & TC_BIT(i)))
            TC_TRY(tc_constant_load(node->inputs[i], &p->plan->pool));
    return TERCEL_OK;
}

static tc_status prepare_kernel(tc_planner *p, tc_step *step) {
    const tc_call *call = &step->call;
    tc_setup setup = {{.node = step->node,
                       .params = call->params,
                       .inputs = call->inputs,
                       .outputs = call->outputs,
                       .input_count = call->input_count,
                       .output_count = call->output_count},
                      p->queues[step->side],
                      &p->plan->pool,
                      .variant = step->node->variant,
                      .name = step->kernel->name};
    if (!(step->kernel->flags & TC_PACKS_WEIGHTS)) TC_TRY(load_constants(p, step->node, 0));
    if (step->kernel->prepare) TC_TRY(step->kernel->prepare(&setup));
    TC_TRY(load_constants(p, step->node, setup.baked_inputs));
    p->nodes[step->node->id].may_overwrite = setup.may_overwrite;
    step->kernel_name = setup.name;
    step->declined = setup.declined;
    step->workspace_bytes = setup.workspace_bytes;
    step->scratch_bytes = setup.scratch_bytes;
    step->launch = (tc_launch){setup.operands, setup.queue, setup.state};
    return step->side == TC_DEVICE ? upload_constants(p, step, setup.baked_inputs) : TERCEL_OK;
}

static tc_status add_live_dim(tc_planner *p, tc_step *step, tc_value *value) {
    tc_shape *shape = &value->tensor.shape;
    TC_PUSH(&p->plan->pool, &step->live_dims, &shape->dims[tc_leading_axis(shape)]);
    return TERCEL_OK;
}

/* Reference kernels read every size from their operands, but for the Copy's. */
static tc_status skip_padding(tc_planner *p, tc_step *step) {
    const tc_node *node = step->node;
    const tc_value *count = tc_live_count(p->graph, node);
    const bool can_skip = step->kernel ? (step->kernel->flags & TC_SKIPS_PADDING) != 0
                                       : !tc_node_is(node, TC_PRIM_Copy);
    if (!count || !can_skip || p->values[count->id].side != step->side) return TERCEL_OK;
    if (step->side == TC_DEVICE) {
        step->launch.live_count = &count->tensor;
        return TERCEL_OK;
    }
    step->live_count = &count->tensor;
    for (size_t i = 0; i < node->output_count; i++) TC_TRY(add_live_dim(p, step, node->outputs[i]));
    for (size_t i = 0; i < node->input_count; i++)
        if (node->live.inputs & TC_BIT(i)) TC_TRY(add_live_dim(p, step, node->inputs[i]));
    return TERCEL_OK;
}

static tc_status add_step(tc_planner *p, const tc_node *node) {
    const tc_node_notes *notes = &p->nodes[node->id];
    tc_step step = {.kind = TC_STEP_REFERENCE,
                    .side = notes->side,
                    .node = node,
                    .kernel_name = "reference",
                    .kernel = notes->kernel};
    TC_TRY(tc_node_call(p->graph, node, &p->plan->pool, &step.call));
    if (tc_outputs_are_empty(&step.call)) return TERCEL_OK;
    if (tc_is_transfer(node)) {
        const bool up = p->values[node->outputs[0]->id].side == TC_DEVICE;
        step.kind = up ? TC_STEP_UPLOAD : TC_STEP_DOWNLOAD;
        step.kernel_name = up ? "upload" : "download";
        step.side = TC_DEVICE;
    } else if (step.kernel) {
        step.kind = TC_STEP_KERNEL;
        step.flushes_subnormals = step.side == TC_HOST && tc_may_flush(node);
        TC_TRY(prepare_kernel(p, &step));
    } else {
        TC_TRY(load_constants(p, node, 0));
    }
    TC_TRY(skip_padding(p, &step));
    TC_PUSH(&p->plan->pool, &p->plan->steps, step);
    return TERCEL_OK;
}

static void find_launch_groups(tc_plan *plan) {
    tc_step *first = NULL;
    for (size_t i = 0; i < plan->steps.count; i++) {
        tc_step *step = &plan->steps.items[i];
        first = !tc_is_device_kernel(step) ? NULL : first ? first : step;
        if (first) first->group_size++;
    }
}

size_t tc_count_waits(const tc_planner *p) {
    size_t waits = 0;
    bool downloading = false;
    TC_FOR_NODES (node, p->graph) {
        if (p->nodes[node->id].needs_no_step) continue;
        if (tc_is_transfer(node)) {
            downloading |= p->values[node->outputs[0]->id].side == TC_HOST;
        } else if (p->nodes[node->id].side == TC_HOST) {
            waits += downloading;
            downloading = false;
        }
    }
    return waits;
}

tc_status tc_prepare_steps(tc_planner *p) {
    TC_FOR_NODES (node, p->graph)
        if (!p->nodes[node->id].needs_no_step) TC_TRY(tc_node_blame(node, add_step(p, node)));
    TC_TRY(load_constants(p, p->graph->sink, 0));
    p->plan->recorder = p->devices->on[TC_DEVICE];
    find_launch_groups(p->plan);
    return TERCEL_OK;
}
