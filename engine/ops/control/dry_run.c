/* Applies the shape rules of a subgraph's nodes. Only small tensors are computed, since shapes may
 * follow from them, and zeros stand in for data that is not at hand.
 *
 * A body that never runs usually picks rows out of empty tensors, so empty axes get a stand-in size
 * too. Two passes with different stand-ins show which axes of the results depend on it. */
#include "engine/ops/control/dry_run.h"

#include "engine/graph/builder.h"
#include "engine/graph/subgraph.h"
#include "engine/ops/control/loop.h"
#include "engine/ops/sequence/values.h"

enum { MOST_COMPUTED_ELEMENTS = 256 };

typedef struct dry_run {
    tc_pool *pool;
    const tc_settings *settings;
    int64_t stand_in; /* for the size of an empty axis */
} dry_run;

/* Fails only when memory runs out: any other failure just leaves its outputs unknown. */
static tc_status pass_over(const dry_run *run, const tc_graph *graph, const tc_tensor *inputs,
                           tc_tensor *outputs);

static tc_status fill_with_zeros(const dry_run *run, tc_tensor *tensor) {
    if (tensor->data || !tc_type_is(tensor->type, TC_SCALARS)) return TERCEL_OK;
    TC_TRY(tc_tensor_check(tensor, run->settings->limits->tensor_bytes));
    TC_TRY_MEMORY(tensor->data = tc_pool_zeroed(run->pool, tc_bytes(tensor), 1));
    return TERCEL_OK;
}

static void enlarge_empty_axes(const dry_run *run, tc_tensor *tensor) {
    tc_tensor larger = {tensor->type, tensor->shape};
    if (!tc_type_is(tensor->type, TC_SCALARS) || tc_count(tensor) > 0) return;
    for (int axis = 0; axis < larger.shape.rank; axis++)
        if (larger.shape.dims[axis] == 0) larger.shape.dims[axis] = run->stand_in;
    if (tc_tensor_check(&larger, run->settings->limits->tensor_bytes) == TERCEL_OK)
        *tensor = larger;
}

/* Shape arithmetic has empty lists of its own, which must stay empty. */
static bool may_be_a_shape(const tc_tensor *tensor) {
    return tensor->type == TERCEL_INT64 && tensor->shape.rank == 1;
}

static tc_status make_operand(const dry_run *run, tc_graph *graph, tc_tensor tensor,
                              bool needs_data, tc_value **value) {
    if (needs_data || !tc_type_is(tensor.type, TC_ELEMENTS) ||
        tc_count(&tensor) <= MOST_COMPUTED_ELEMENTS)
        TC_TRY(fill_with_zeros(run, &tensor));
    else
        tensor.data = NULL;
    TC_REQUIRE(tensor.type && (tensor.data || !needs_data), "an input is unknown");
    TC_TRY_MEMORY(*value = tensor.data ? tc_constant_create(graph, &tensor)
                                       : tc_value_create(graph, ""));
    (*value)->tensor = tensor;
    return TERCEL_OK;
}

static tc_status shape_operator(const dry_run *run, const tc_node *node, const tc_tensor *inputs,
                                tc_tensor *outputs) {
    const bool is_dynamic = node->op->traits & TC_OP_DYNAMIC;
    tc_builder b = {.graph = tc_graph_create(run->pool, run->settings, TC_SHAPED)};
    tc_value **operands, **results;
    TC_TRY_MEMORY(b.graph);
    TC_NEW(operands, run->pool, node->input_count);
    TC_NEW(results, run->pool, node->output_count);
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i])
            TC_TRY(make_operand(run, b.graph, inputs[i], is_dynamic, &operands[i]));
    tc_emit_outputs(&b, node->op, node->params, operands, node->input_count, results,
                    node->output_count);
    for (size_t i = 0; b.status == TERCEL_OK && i < node->output_count; i++)
        outputs[i] = results[i]->tensor;
    return b.status;
}

/* The captures of the branches follow the condition in the order of the attributes. */
static tc_status shape_if(const dry_run *run, const tc_node *node, const tc_tensor *inputs,
                          tc_tensor *outputs) {
    bool condition = true;
    if (inputs[0].data) TC_TRY(tc_read_condition(&inputs[0], &condition));
    const tc_attribute *branch = tc_node_attribute(node, condition ? "then_branch" : "else_branch");
    const tc_tensor *captures = inputs + 1;
    for (const tc_attribute *earlier = node->attributes; earlier != branch; earlier++)
        if (earlier->graph) captures += earlier->graph->capture_count;
    tc_tensor *results;
    TC_NEW(results, run->pool, tc_subgraph_output_count(branch->graph));
    TC_TRY(pass_over(run, branch->graph, captures, results));
    for (size_t i = 0; i < node->output_count; i++) outputs[i] = results[i];
    return TERCEL_OK;
}

/* An inner loop's carried values are as after one trip, and the number of its trips is unknown. */
static tc_status shape_loop(const dry_run *run, const tc_node *node, const tc_tensor *inputs,
                            tc_tensor *outputs) {
    const tc_body *body = node->params;
    const size_t passed = body->carried_count + node->capture_count;
    tc_tensor *arguments, *results;
    TC_NEW(arguments, run->pool, TC_LOOP_FIRST_CARRIED + passed);
    TC_NEW(results, run->pool, tc_subgraph_output_count(body->graph));
    arguments[TC_LOOP_TRIP_COUNT] =
        (tc_tensor){TERCEL_INT64, tc_counter_shape(body->graph, TC_LOOP_TRIP_COUNT)};
    arguments[TC_LOOP_CONDITION] =
        (tc_tensor){TERCEL_BOOL, tc_counter_shape(body->graph, TC_LOOP_CONDITION)};
    for (size_t i = 0; i < passed; i++)
        arguments[TC_LOOP_FIRST_CARRIED + i] = inputs[node->input_count - passed + i];
    TC_TRY(pass_over(run, body->graph, arguments, results));
    for (size_t i = 0; i < node->output_count; i++) {
        tc_tensor output = results[body->first_carried_output + i];
        if (i >= body->carried_count) {
            output.data = NULL;
            TC_TRY(tc_shape_insert(&output.shape, 0, run->stand_in));
        }
        outputs[i] = output;
    }
    return TERCEL_OK;
}

static tc_status shape_node(const dry_run *run, const tc_node *node, const tc_tensor *inputs,
                            tc_tensor *outputs) {
    if (tc_node_is(node, TC_ONNX_If)) return shape_if(run, node, inputs, outputs);
    if (tc_node_is(node, TC_ONNX_Loop)) return shape_loop(run, node, inputs, outputs);
    if ((node->op->traits & TC_OP_CONTROL) == TC_OP_CONTROL) return TERCEL_OK;
    return shape_operator(run, node, inputs, outputs);
}

/* `known` has a tensor for each value of the node's graph. */
static void read_inputs(const tc_node *node, const tc_tensor *known, tc_tensor *inputs) {
    for (size_t i = 0; i < node->input_count; i++) {
        const tc_value *input = node->inputs[i];
        if (input) inputs[i] = input->constant ? input->tensor : known[input->id];
    }
}

static tc_status pass_over(const dry_run *run, const tc_graph *graph, const tc_tensor *inputs,
                           tc_tensor *outputs) {
    tc_tensor *known;
    TC_NEW(known, run->pool, graph->value_count);
    for (size_t i = 0; i < graph->inputs.count; i++) known[graph->inputs.items[i]->id] = inputs[i];
    TC_FOR_NODES (node, graph) {
        tc_tensor *operands, *results;
        TC_NEW(operands, run->pool, node->input_count);
        TC_NEW(results, run->pool, node->output_count);
        read_inputs(node, known, operands);
        if (shape_node(run, node, operands, results) == TERCEL_ERROR_MEMORY)
            return TERCEL_ERROR_MEMORY;
        for (size_t i = 0; i < node->output_count; i++) {
            if (!may_be_a_shape(&results[i])) enlarge_empty_axes(run, &results[i]);
            known[node->outputs[i]->id] = results[i];
        }
    }
    read_inputs(graph->sink, known, outputs);
    return TERCEL_OK;
}

static tc_status pass_with_stand_in(const tc_call *call, const tc_graph *body,
                                    const tc_tensor *inputs, int64_t stand_in,
                                    tc_tensor **outputs) {
    const dry_run run = {call->scratch, call->settings, stand_in};
    const size_t own_count = tc_subgraph_input_count(body);
    tc_tensor *arguments;
    TC_NEW(arguments, run.pool, body->inputs.count);
    TC_NEW(*outputs, run.pool, tc_subgraph_output_count(body));
    for (size_t i = 0; i < body->inputs.count; i++) {
        arguments[i] = i < own_count ? inputs[i] : call->subgraphs->captured(call, i - own_count);
        enlarge_empty_axes(&run, &arguments[i]);
    }
    return pass_over(&run, body, arguments, *outputs);
}

static tc_tensor what_both_share(tc_tensor first, const tc_tensor *second) {
    if (first.type != second->type || first.shape.rank != second->shape.rank)
        return (tc_tensor){TERCEL_UNDEFINED};
    for (int axis = 0; axis < first.shape.rank; axis++)
        if (first.shape.dims[axis] != second->shape.dims[axis]) first.shape.dims[axis] = 0;
    return (tc_tensor){first.type, first.shape};
}

tc_status tc_dry_run(const tc_call *call, const tc_graph *body, const tc_tensor *inputs,
                     tc_tensor *outputs) {
    /* Not 1, which broadcasts and squeezes away. */
    tc_tensor *smaller, *larger, *as_given = NULL;
    TC_TRY(pass_with_stand_in(call, body, inputs, 2, &smaller));
    TC_TRY(pass_with_stand_in(call, body, inputs, 3, &larger));
    for (size_t i = 0; i < tc_subgraph_output_count(body); i++) {
        outputs[i] = what_both_share(smaller[i], &larger[i]);
        if (outputs[i].type) continue;
        /* The stand-ins may have contradicted a count that the body was given as a number. */
        if (!as_given) TC_TRY(pass_with_stand_in(call, body, inputs, 0, &as_given));
        outputs[i] = (tc_tensor){as_given[i].type, as_given[i].shape};
    }
    return TERCEL_OK;
}
