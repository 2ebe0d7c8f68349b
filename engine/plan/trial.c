/* A trial goes through the planner like any segment, so its slices are views where they would be in
 * the model, and its time is that of the steps that would run. */
#include "engine/plan/trial.h"

#include "engine/backend/pooled.h"
#include "engine/backend/trials.h"
#include "engine/graph/primitives/integer.h"

#include <math.h>

static const tc_trial_tools *tools_of(const tc_device *device) {
    return device->backend->trials;
}

static void close_trial(void *argument) {
    tc_trial *trial = argument;
    tc_pool_free(&trial->planner.scratch);
    tc_free_plan(trial->planner.plan);
}

tc_status tc_trial_open(tc_planner *parent, const tc_excerpt *excerpt, tc_trial **trial) {
    TC_NEW(*trial, &parent->scratch, 1);
    (*trial)->planner = (tc_planner){.devices = parent->devices, .queues = parent->queues};
    TC_TRY(tc_pool_defer(&parent->scratch, close_trial, *trial));
    return tc_place_excerpt(&(*trial)->planner, excerpt);
}

double tc_estimate_node(const tc_device *device, const tc_node *node, const tc_kernel *kernel,
                        unsigned variant) {
    return kernel->estimate ? kernel->estimate(device, node, variant)
                            : tools_of(device)->estimate(device, (double)tc_node_bytes(node));
}

double tc_trial_estimate(const tc_trial *trial) {
    const tc_planner *p = &trial->planner;
    double sum = 0;
    TC_FOR_NODES (node, p->graph)
        if (!p->nodes[node->id].needs_no_step)
            sum +=
                tc_estimate_node(p->devices->main, node, p->nodes[node->id].kernel, node->variant);
    return sum;
}

/* ---- Memory ---------------------------------------------------------------------------------- */

static size_t room_for(const tc_tensor *tensor) {
    return (size_t)tc_round_up((int64_t)tc_bytes(tensor), TC_GUARD_BYTES) + TC_GUARD_BYTES;
}

/* Gives the tensors one poisoned block, so that a read past an input shows too. */
static tc_status allocate(tc_pool *pool, tc_queue *queue, tc_tensor *tensors, size_t count) {
    size_t bytes = TC_GUARD_BYTES;
    void *memory;
    for (size_t i = 0; i < count; i++) bytes += room_for(&tensors[i]);
    TC_TRY(tc_allocate_pooled(pool, queue->device, bytes, &memory));
    char *next = (char *)memory + TC_GUARD_BYTES;
    for (size_t i = 0; i < count; next += room_for(&tensors[i++])) tensors[i].data = next;
    return tools_of(queue->device)->poison(queue, memory, bytes);
}

static bool are_plain(const tc_values *values) {
    for (size_t i = 0; i < values->count; i++) {
        const tercel_type type = values->items[i]->tensor.type;
        if (type != TERCEL_FLOAT32 && type != TERCEL_FLOAT16 && !tc_is_level_type(type))
            return false;
    }
    return true;
}

bool tc_can_randomize(const tc_excerpt *excerpt) {
    return are_plain(&excerpt->inputs) && are_plain(&excerpt->outputs);
}

tc_status tc_testbed_open(tc_pool *pool, tc_queue *queue, const tc_excerpt *excerpt,
                          tc_testbed *testbed) {
    const size_t inputs = excerpt->inputs.count, outputs = excerpt->outputs.count;
    const size_t count = inputs + 2 * outputs + 1;
    tc_tensor *all;
    TC_NEW(all, pool, count);
    for (size_t i = 0; i < inputs; i++) all[i] = excerpt->inputs.items[i]->tensor;
    for (size_t i = 0; i < outputs; i++)
        all[inputs + i] = all[inputs + outputs + i] = excerpt->outputs.items[i]->tensor;
    all[count - 1] = (tc_tensor){.type = TERCEL_UINT8, .shape = TC_SHAPE(TC_CHECK_SCRATCH_BYTES)};
    TC_TRY(allocate(pool, queue, all, count));
    *testbed = (tc_testbed){.queue = queue,
                            .excerpt = excerpt,
                            .inputs = all,
                            .expected = all + inputs,
                            .actual = all + inputs + outputs,
                            .scratch = all[count - 1].data};
    return TERCEL_OK;
}

/* ---- Running --------------------------------------------------------------------------------- */

static tc_status enqueue(void *argument) {
    const tc_plan *plan = argument;
    for (const tc_step *s = plan->steps.items; s < plan->steps.items + plan->steps.count; s++)
        TC_TRY(s->kernel->run(&s->launch));
    return TERCEL_OK;
}

/* The kernel before this one may have been wrong, and have written anywhere. */
static tc_status bind_afresh(tc_trial *trial, const tc_testbed *bed, const tc_tensor *outputs) {
    const tc_trial_tools *tools = tools_of(bed->queue->device);
    tc_plan *plan = trial->planner.plan;
    void **base = plan->bases + TC_SIDES;
    plan->bases[TC_DEVICE] = trial->arena.data;
    for (size_t i = 0; i < plan->input_count; i++) {
        *base++ = bed->inputs[i].data;
        TC_TRY(tools->randomize(bed->queue, &bed->inputs[i], (uint32_t)i));
    }
    for (size_t i = 0; i < plan->output_count; i++) {
        *base++ = outputs[i].data;
        TC_TRY(tools->poison(bed->queue, (char *)outputs[i].data - TC_GUARD_BYTES,
                             room_for(&outputs[i]) + TC_GUARD_BYTES));
    }
    tc_bind_plan(plan);
    return TERCEL_OK;
}

static bool has_products(const tc_excerpt *excerpt) {
    for (size_t i = 0; i < excerpt->nodes.count; i++)
        if (tc_node_has_trait(excerpt->nodes.items[i], TC_OP_PRODUCT | TC_OP_FUSED_LAYERS))
            return true;
    return false;
}

static bool rounds(const tc_excerpt *excerpt) {
    for (size_t i = 0; i < excerpt->nodes.count; i++)
        if (excerpt->nodes.items[i]->outputs[0]->tensor.type == TERCEL_FLOAT16) return true;
    return has_products(excerpt);
}

static tc_status compare(const tc_trial *trial, const tc_testbed *bed, bool *agrees) {
    const tc_trial_tools *tools = tools_of(bed->queue->device);
    tc_output_check check = {.actual = &trial->arena,
                             .rounded = rounds(bed->excerpt),
                             .has_products = has_products(bed->excerpt),
                             .scratch = bed->scratch};
    *agrees = true;
    if (trial->arena.data) TC_TRY(tools->check(bed->queue, &check, agrees));
    for (size_t i = 0; *agrees && i < bed->excerpt->outputs.count; i++) {
        check.actual = &bed->actual[i];
        check.expected = &bed->expected[i];
        TC_TRY(tools->check(bed->queue, &check, agrees));
    }
    return TERCEL_OK;
}

static bool has_declined(const tc_plan *plan) {
    return plan->steps.count == 1 && plan->steps.items[0].declined;
}

tc_status tc_trial_check(tc_pool *pool, tc_trial *trial, tc_testbed *testbed, tc_verdict *verdict) {
    tc_planner *p = &trial->planner;
    *verdict = TC_DECLINES;
    TC_TRY(tc_prepare_steps(p));
    if (testbed->has_expected && has_declined(p->plan)) return TERCEL_OK;
    TC_TRY(tc_lay_out_memory(p));
    trial->arena = (tc_tensor){TERCEL_UINT8, TC_SHAPE((int64_t)p->plan->arena_bytes[TC_DEVICE])};
    if (tc_bytes(&trial->arena)) TC_TRY(allocate(pool, testbed->queue, &trial->arena, 1));
    TC_TRY(
        bind_afresh(trial, testbed, testbed->has_expected ? testbed->actual : testbed->expected));
    TC_TRY(enqueue(p->plan));
    bool agrees = true;
    if (testbed->has_expected) TC_TRY(compare(trial, testbed, &agrees));
    testbed->has_expected = true;
    *verdict = agrees ? TC_AGREES : TC_DIFFERS;
    return TERCEL_OK;
}

/* Launching a graph takes as long as a small layer, so one holds many calls of that. */
tc_status tc_trial_time(tc_trial *trial, double *microseconds) {
    enum { MOST_CALLS = 16, ENOUGH_MICROSECONDS = 200 };
    tc_queue *queue = trial->planner.queues[TC_DEVICE];
    const double calls = fmin(ceil(ENOUGH_MICROSECONDS / tc_trial_estimate(trial)), MOST_CALLS);
    return tools_of(queue->device)
        ->time(queue, enqueue, trial->planner.plan, TC_MAX((int)calls, 1), microseconds);
}
