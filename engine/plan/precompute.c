/* Computes heavy constant nodes at load, each as a plan of its own. No time limit covers a load, so
 * there is a budget. What does not fit it stays in the graph, and is computed in each run. */
#include "engine/graph/evaluate.h"
#include "engine/passes/fold_constants.h"
#include "engine/passes/passes.h"
#include "engine/plan/load.h"
#include "engine/plan/plan.h"

#include <string.h>

/* In operations of a tuned kernel: about a second, and a share for each byte of a result, which
 * lets a large model merge low-rank updates into all of its weights. */
#define BUDGET 0x1p35
enum { FREE_FOR_A_BYTE = 64, REFERENCE_SLOWDOWN = 64 };

typedef struct precomputing {
    tc_devices devices;
    tc_pool pool; /* holds the queue, which is made when it is first needed */
    tc_queue *queues[TC_SIDES];
    double spent;
    /* For the node in hand: */
    tc_graph *graph;
    tc_node *node;
    tc_pool scratch;
    const tc_stage *segment;
    tc_tensor *inputs; /* as the segment orders them */
    tc_plan *plan;
} precomputing;

/* A graph of that node alone. Its inputs are not constant, so that none is folded or cached. */
static tc_status isolate_node(precomputing *p) {
    const tc_node *node = p->node;
    tc_graph *graph = tc_graph_create(&p->scratch, p->graph->settings, TC_SHAPED);
    TC_TRY_MEMORY(graph);
    tc_value **inputs;
    TC_NEW(inputs, &p->scratch, node->input_count);
    for (size_t i = 0; i < node->input_count; i++) {
        if (!node->inputs[i]) continue;
        TC_TRY_MEMORY(inputs[i] = tc_value_create(graph, ""));
        inputs[i]->tensor = node->inputs[i]->tensor;
        TC_PUSH(&p->scratch, &graph->inputs, inputs[i]);
    }
    tc_node *copy = tc_node_create(graph, inputs, node->input_count, node->output_count);
    TC_TRY_MEMORY(copy);
    copy->op = node->op;
    copy->params = node->params;
    tc_node_insert(graph, copy, NULL);
    TC_TRY(tc_node_set_inputs(graph, graph->sink, copy->outputs, copy->output_count));
    tc_schedule *schedule;
    TC_TRY(tc_make_schedule(graph, &schedule));
    p->segment = schedule->stages.items[0];
    TC_NEW(p->inputs, &p->scratch, p->segment->inputs.count);
    for (size_t i = 0; i < p->segment->inputs.count; i++)
        p->inputs[i] = p->segment->inputs.items[i].value->tensor;
    return TERCEL_OK;
}

static bool spend_budget(precomputing *p) {
    const tercel_limits *limits = p->graph->settings->limits;
    size_t largest = 0, produced = 0;
    for (size_t i = 0; i < p->segment->inputs.count; i++)
        largest = TC_MAX(largest, tc_bytes(&p->inputs[i]));
    for (size_t i = 0; i < p->node->output_count; i++) {
        const tc_tensor *output = &p->plan->outputs[i].value->tensor;
        if (!tc_type_is(output->type, TC_SCALARS)) return false;
        produced += tc_bytes(output);
    }
    double work = -FREE_FOR_A_BYTE * (double)produced;
    for (size_t i = 0; i < p->plan->steps.count; i++) {
        const tc_step *step = &p->plan->steps.items[i];
        work += tc_call_work(&step->call) * (step->kernel ? 1 : REFERENCE_SLOWDOWN);
    }
    if (tc_outgrows(produced, largest, limits) || p->spent + work > BUDGET) return false;
    p->spent += TC_MAX(work, 0);
    return true;
}

static tc_status run_steps(precomputing *p) {
    for (size_t i = 0; i < p->plan->steps.count; i++) {
        tc_step *step = &p->plan->steps.items[i];
        step->call.scratch = step->call.payload = &p->scratch;
        TC_TRY(step->kernel ? step->kernel->run(&step->launch) : tc_call_reference(&step->call));
    }
    return TERCEL_OK;
}

static tc_status run_plan(precomputing *p) {
    tc_plan *plan = p->plan;
    void **base = plan->bases + TC_SIDES;
    TC_TRY_MEMORY(plan->bases[TC_HOST] =
                      tc_pool_uninitialized(&p->scratch, plan->arena_bytes[TC_HOST], 1));
    for (size_t i = 0; i < p->segment->inputs.count; i++) *base++ = p->inputs[i].data;
    const tc_tensor **results;
    TC_NEW(results, &p->scratch, p->node->output_count);
    for (size_t i = 0; i < p->node->output_count; i++, base++) {
        tc_value *output = plan->outputs[i].value;
        TC_TRY_MEMORY(*base = tc_pool_uninitialized(p->graph->pool, tc_bytes(&output->tensor), 1));
        if (output->constant && output->tensor.data)
            memcpy(*base, output->tensor.data, tc_bytes(&output->tensor));
        output->tensor.data = *base;
        results[i] = &output->tensor;
    }
    tc_bind_plan(plan);
    TC_TRY(run_steps(p));
    return tc_replace_by_constants(p->graph, p->node, results);
}

static tc_status plan_and_run(void *argument) {
    precomputing *p = argument;
    TC_TRY(isolate_node(p));
    TC_TRY(tc_make_plan(p->segment, p->inputs, &p->devices, p->queues, NULL, &p->plan));
    return spend_budget(p) ? run_plan(p) : TERCEL_OK;
}

/* As in folding, a node that fails stays, and is reported if a run reaches it. */
static tc_status compute_node(precomputing *p, tc_graph *graph, tc_node *node) {
    const tc_backend *backend = p->devices.main->backend;
    tc_queue **queue = &p->queues[TC_HOST];
    if (!*queue) TC_TRY(backend->create_queue(&p->pool, p->devices.main, NULL, queue));
    p->graph = graph;
    p->node = node;
    p->plan = NULL;
    const tc_status status =
        backend->enclose ? backend->enclose(*queue, plan_and_run, p) : plan_and_run(p);
    tc_free_plan(p->plan);
    tc_pool_free(&p->scratch);
    return status == TERCEL_ERROR_MEMORY ? status : TERCEL_OK;
}

static tc_status compute_graph(precomputing *p, tc_graph *graph) {
    TC_FOR_NODES (node, graph) {
        TC_TRY(tc_fold_node(graph, node));
        if (node->removed) continue;
        if (tc_is_constant_node(node) && !(node->op->traits & TC_OP_DYNAMIC))
            TC_TRY(compute_node(p, graph, node));
        for (size_t i = 0; i < node->attribute_count; i++)
            if (node->attributes[i].graph) TC_TRY(compute_graph(p, node->attributes[i].graph));
    }
    return tc_remove_dead_nodes(graph, &p->devices.main->traits);
}

tc_status tc_precompute(tc_graph *graph, tc_device *host) {
    precomputing p = {.devices = {.on[TC_HOST] = host, .main = host},
                      .pool.allocator = graph->pool->allocator,
                      .scratch.allocator = graph->pool->allocator};
    const tc_status status = compute_graph(&p, graph);
    tc_pool_free(&p.pool);
    return status;
}
