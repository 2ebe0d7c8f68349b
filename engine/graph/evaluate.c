/* Shape inference and constant folding, one node at a time. */
#include "engine/graph/evaluate.h"

#include "engine/graph/identity.h"
#include "engine/graph/uniform.h"
#include "engine/graph/weight.h"

#include <string.h>

static tc_status allocate_in_payload(const tc_call *call, size_t index) {
    tc_tensor *output = call->outputs[index];
    output->data = tc_pool_uninitialized(call->payload, tc_bytes(output), 1);
    return output->data ? TERCEL_OK : TERCEL_ERROR_MEMORY;
}

tc_status tc_node_call(const tc_graph *graph, const tc_node *node, tc_pool *pool, tc_call *call) {
    const tc_tensor **inputs;
    tc_tensor **outputs;
    TC_NEW(inputs, pool, node->input_count);
    TC_NEW(outputs, pool, node->output_count);
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i]) inputs[i] = &node->inputs[i]->tensor;
    for (size_t i = 0; i < node->output_count; i++) outputs[i] = &node->outputs[i]->tensor;
    *call = (tc_call){.op = node->op,
                      .params = node->params,
                      .inputs = inputs,
                      .outputs = outputs,
                      .input_count = node->input_count,
                      .output_count = node->output_count,
                      .settings = graph->settings,
                      .scratch = pool,
                      .payload = pool,
                      .allocate = allocate_in_payload};
    return TERCEL_OK;
}

/* The shape rule, and a check of the sizes that it gives. */
static tc_status infer_checked(const tc_call *call) {
    for (size_t i = 0; i < call->input_count && i < 32; i++) {
        const tc_tensor *input = call->inputs[i];
        if (input && (call->op->shape_inputs & TC_BIT(i)) && !input->data && tc_count(input))
            return TC_FAIL(TERCEL_ERROR_UNSUPPORTED,
                           "input %zu decides a shape, but is not known before the node runs", i);
    }
    if (call->op->infer) TC_TRY(call->op->infer(call));
    for (size_t i = 0; i < call->output_count; i++)
        TC_TRY(tc_tensor_check(call->outputs[i], call->settings->limits->tensor_bytes));
    return TERCEL_OK;
}

bool tc_has_reference(const tc_op *op) {
    return op->run || (op->traits & TC_OP_RESHAPES);
}

bool tc_outputs_are_empty(const tc_call *call) {
    for (size_t i = 0; i < call->output_count; i++)
        if (tc_bytes(call->outputs[i]) > 0) return false;
    return true;
}

tc_status tc_call_reference(const tc_call *call) {
    if (!(call->op->traits & TC_OP_DYNAMIC) && tc_outputs_are_empty(call)) return TERCEL_OK;
    if (call->op->run) return call->op->run(call);
    memcpy(call->outputs[0]->data, call->inputs[0]->data, tc_bytes(call->outputs[0]));
    return TERCEL_OK;
}

bool tc_is_constant_node(const tc_node *node) {
    if (node->op->traits & TC_OP_NO_FOLD) return false;
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && !node->inputs[i]->constant) return false;
    return true;
}

bool tc_node_is_foldable(const tc_node *node) {
    if (!tc_has_reference(node->op) || (node->op->traits & TC_OP_NO_FOLD)) return false;
    return (node->op->traits & TC_OP_SHAPE_ONLY) || tc_is_constant_node(node);
}

static bool grows_past_limit(const tc_call *call) {
    size_t largest = 0, needed = 0;
    for (size_t i = 0; i < call->input_count; i++)
        if (call->inputs[i]) largest = TC_MAX(largest, tc_bytes(call->inputs[i]));
    for (size_t i = 0; i < call->output_count; i++) needed += tc_bytes(call->outputs[i]);
    return tc_outgrows(needed, largest, call->settings->limits);
}

double tc_call_work(const tc_call *call) {
    double work = call->op->flops ? call->op->flops(call) : 0;
    for (size_t i = 0; !(call->op->traits & TC_OP_SHAPE_ONLY) && i < call->input_count; i++)
        if (call->inputs[i]) work += (double)tc_count(call->inputs[i]);
    return work;
}

/* No time limit covers folding, and the reference kernels are slow. Work in proportion to a result
 * is bounded by the memory that results take. For the rest, a graph has a budget of some 50 ms. */
static bool spend_budget(tc_graph *graph, const tc_call *call) {
    enum { FREE_FOR_A_NODE = 4096, FREE_FOR_AN_ELEMENT = 8, BUDGET = 1 << 25 };
    double work = tc_call_work(call) - FREE_FOR_A_NODE;
    for (size_t i = 0; i < call->output_count; i++)
        work -= FREE_FOR_AN_ELEMENT * (double)tc_count(call->outputs[i]);
    if (work <= 0) return true;
    if (graph->folding_work + work > BUDGET) return false;
    graph->folding_work += work;
    return true;
}

static tc_status load_inputs(const tc_graph *graph, const tc_node *node, unsigned wanted) {
    for (size_t i = 0; i < node->input_count; i++)
        if (wanted & TC_BIT(TC_MIN(i, 31))) TC_TRY(tc_constant_load(node->inputs[i], graph->pool));
    return TERCEL_OK;
}

static tc_status fold_reshape(const tc_graph *graph, const tc_node *node) {
    const tc_value *input = node->inputs[0];
    tc_value *output = node->outputs[0];
    output->tensor.data = input->tensor.data;
    output->model_owned = input->model_owned;
    output->weight = input->weight;
    return tc_is_weight_like(&output->tensor) ? TERCEL_OK : tc_constant_load(output, graph->pool);
}

/* The results go into `pool`. */
static tc_status compute(tc_call call, tc_pool *pool) {
    call.payload = pool;
    for (size_t i = 0; !(call.op->traits & TC_OP_DYNAMIC) && i < call.output_count; i++) {
        TC_TRY(allocate_in_payload(&call, i));
        tc_populate(call.outputs[i]->data, tc_bytes(call.outputs[i]));
    }
    tc_pool scratch = {.allocator = call.settings->allocator};
    call.scratch = &scratch;
    const tc_status status =
        tc_has_uniform_result(&call) ? tc_compute_uniform(&call) : tc_call_reference(&call);
    tc_pool_free(&scratch);
    return status;
}

typedef struct folding {
    tc_graph *graph;
    const tc_call *call;
} folding;

static tc_status compute_for_cache(void *argument, tc_cached *cached) {
    const folding *f = argument;
    TC_TRY(compute(*f->call, &cached->pool));
    cached->item = f->call->outputs[0]->data;
    cached->is_cheap = true;
    f->graph->cached_bytes += cached->pool.bytes;
    return TERCEL_OK;
}

/* A large result is kept in the model's cache. So it is computed once if several layers need it, as
 * they do a mask, or if it stays the same at another shape, as a decoder's first layer does. */
static bool find_shared_key(const tc_graph *graph, const tc_node *node, const tc_call *call,
                            tc_digest *key) {
    enum { LEAST_SHARED_WORK = 4096 };
    const tc_tensor *output = call->outputs[0];
    if (!graph->cache || call->output_count != 1 || !tc_type_is(output->type, TC_SCALARS) ||
        (call->op->traits & (TC_OP_DYNAMIC | TC_OP_SHAPE_ONLY)) ||
        tc_call_work(call) + (double)tc_count(output) < LEAST_SHARED_WORK)
        return false;
    for (size_t i = 0; i < call->input_count; i++)
        if (call->inputs[i] && !tc_type_is(call->inputs[i]->type, TC_SCALARS)) return false;
    if (!tc_digest_params(node, key)) {
        if (!node->has_model_params) return false;
        TC_DIGEST_INTEGERS(key, (intptr_t)node->params);
    }
    tc_digest_add_text(key, "folded");
    tc_digest_operands(node, key);
    return true;
}

static bool keeps_elements(const tc_node *node) {
    return tc_node_has_trait(node, TC_OP_RESHAPES) ||
           (tc_node_is(node, TC_ONNX_Cast) && tc_type_is(node->inputs[0]->tensor.type, TC_FLOATS) &&
            node->inputs[0]->tensor.type == node->outputs[0]->tensor.type);
}

static tc_status fold(tc_graph *graph, const tc_node *node, tc_call *call) {
    if (keeps_elements(node)) return fold_reshape(graph, node);
    if (!(call->op->traits & TC_OP_SHAPE_ONLY)) {
        bool is_lazy;
        TC_TRY(tc_fold_lazily(graph, node, &is_lazy));
        if (is_lazy) return TERCEL_OK;
        TC_TRY(load_inputs(graph, node, ~0U));
    }
    tc_digest key = {0};
    if (!find_shared_key(graph, node, call, &key)) return compute(*call, graph->pool);
    return tc_cache_get(graph->cache, graph->pool, key, compute_for_cache, &(folding){graph, call},
                        &call->outputs[0]->data);
}

tc_status tc_node_evaluate(tc_graph *graph, tc_node *node, bool must_fold, bool *folded) {
    *folded = false;
    tc_call call;
    TC_TRY(tc_node_call(graph, node, graph->pool, &call));
    TC_TRY(load_inputs(graph, node, node->op->shape_inputs));
    TC_TRY(infer_checked(&call));
    if (!tc_node_is_foldable(node)) return TERCEL_OK;
    if (!must_fold && (grows_past_limit(&call) || !spend_budget(graph, &call))) return TERCEL_OK;
    TC_TRY(fold(graph, node, &call));
    for (size_t i = 0; i < node->output_count; i++) {
        node->outputs[i]->constant = true;
        node->outputs[i]->producer = NULL;
    }
    *folded = true;
    return TERCEL_OK;
}
