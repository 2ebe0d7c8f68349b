/* Weights that are derived from others, and computed only when they are read. */
#include "engine/graph/evaluate.h"
#include "engine/graph/identity.h"
#include "engine/graph/weight.h"

/* Bounds a read's recursion, and its work where a recipe uses one result twice. */
enum { LONGEST_RECIPE = 64 };

typedef struct recipe {
    tc_weight base;
    const tc_graph *graph;
    const tc_node *node;
    tc_value *const *inputs; /* a folded node lets go of its own */
    size_t output;
} recipe;

static tc_status run_recipe(const recipe *r, tc_pool *scratch, tc_pool *pool, void **data) {
    const tc_node *node = r->node;
    const tc_tensor **inputs;
    tc_tensor *tensors, **outputs;
    TC_NEW(inputs, scratch, node->input_count);
    TC_NEW(outputs, scratch, node->output_count);
    TC_NEW(tensors, scratch, node->input_count + node->output_count);
    for (size_t i = 0; i < node->input_count; i++) {
        if (!r->inputs[i]) continue;
        TC_TRY(tc_constant_read(r->inputs[i], scratch, tensors));
        inputs[i] = tensors++;
    }
    for (size_t i = 0; i < node->output_count; i++) {
        *tensors = node->outputs[i]->tensor;
        TC_TRY_MEMORY(tensors->data = tc_pool_uninitialized(i == r->output ? pool : scratch,
                                                            tc_bytes(tensors), 1));
        outputs[i] = tensors++;
    }
    tc_call call;
    TC_TRY(tc_node_call(r->graph, node, scratch, &call));
    call.inputs = inputs;
    call.outputs = outputs;
    TC_TRY(tc_call_reference(&call));
    *data = outputs[r->output]->data;
    return TERCEL_OK;
}

static tc_status read_recipe(const tc_weight *weight, tc_pool *pool, void **data) {
    tc_pool scratch = {.allocator = pool->allocator};
    const tc_status status = run_recipe((const recipe *)weight, &scratch, pool, data);
    tc_pool_free(&scratch);
    return status;
}

static bool widens_half(const tc_node *node) {
    const tc_value *input = node->inputs[0];
    return tc_node_is(node, TC_ONNX_Cast) && input && input->tensor.type == TERCEL_FLOAT16 &&
           node->outputs[0]->tensor.type == TERCEL_FLOAT32;
}

/* What the node's outputs have in common as weights; `store` stays NULL if they cannot be any. */
static tc_weight describe(const tc_node *node) {
    tc_weight weight = {.recipe_length = 1, .read = read_recipe};
    for (size_t i = 0; i < node->input_count; i++) {
        const tc_weight *source = node->inputs[i] ? node->inputs[i]->weight : NULL;
        if (!source) continue;
        weight.store = source->store;
        weight.recipe_length += source->recipe_length;
        weight.in_sole_plan |= source->in_sole_plan;
    }
    for (size_t i = 0; i < node->output_count; i++)
        if (!tc_is_weight_like(&node->outputs[i]->tensor)) return (tc_weight){0};
    if (!weight.store || weight.recipe_length > LONGEST_RECIPE ||
        !tc_digest_params(node, &weight.identity))
        return (tc_weight){0};
    const tc_weight *half = widens_half(node) ? node->inputs[0]->weight : NULL;
    if (half) weight.original = half->original;
    tc_digest_operands(node, &weight.identity);
    return weight;
}

tc_status tc_fold_lazily(const tc_graph *graph, const tc_node *node, bool *done) {
    const tc_weight common = describe(node);
    *done = common.store != NULL;
    if (!*done) return TERCEL_OK;
    recipe *recipes;
    TC_NEW(recipes, graph->pool, node->output_count);
    tc_value **inputs = tc_pool_copy(graph->pool, node->inputs, node->input_count, sizeof *inputs);
    TC_TRY_MEMORY(inputs);
    for (size_t i = 0; i < node->output_count; i++) {
        recipes[i] =
            (recipe){.base = common, .graph = graph, .node = node, .inputs = inputs, .output = i};
        TC_DIGEST_INTEGERS(&recipes[i].base.identity, (int64_t)i);
        node->outputs[i]->weight = &recipes[i].base;
    }
    return TERCEL_OK;
}
