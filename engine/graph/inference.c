/* Shapes a copy of the graph node by node, and goes on past nodes that cannot be shaped. */
#include "engine/graph/inference.h"

#include "engine/graph/attributes.h"
#include "engine/graph/builder.h"
#include "engine/graph/evaluate.h"

/* Multiples of every usual stride. */
enum { SMALL_SIDE = 256, LARGE_SIDE = 384 };

bool tc_stand_in(const tercel_port *port, tc_stand_ins stand_ins, tc_tensor *tensor) {
    if (!port || !port->has_shape || port->rank > TC_MAX_RANK || port->optional ||
        !tc_type_is(port->type, TC_ELEMENTS))
        return false;
    const bool large = stand_ins == TC_LARGE_STAND_INS;
    *tensor = (tc_tensor){port->type, {(int)port->rank}};
    for (size_t i = 0; i < port->rank; i++) {
        const int64_t side = large ? LARGE_SIDE : SMALL_SIDE, stand_in = i ? side : 1 + large;
        tensor->shape.dims[i] = port->shape[i] >= 0 ? port->shape[i] : stand_in;
    }
    return tc_tensor_check(tensor, INT64_MAX) == TERCEL_OK;
}

tc_status tc_inference_start(tc_inference *s, tc_pool *pool, const tc_graph *graph,
                             tc_stand_ins stand_ins) {
    *s = (tc_inference){.graph = graph,
                        .copy = tc_graph_create(pool, graph->settings, TC_SHAPED),
                        .fact_count = graph->value_count};
    TC_TRY_MEMORY(s->copy);
    TC_NEW(s->facts, pool, s->fact_count);
    for (size_t i = 0; stand_ins != TC_NO_INPUTS && i < graph->inputs.count; i++) {
        const tc_value *input = graph->inputs.items[i];
        tc_fact *fact = &s->facts[input->id];
        tc_tensor tensor;
        if (!tc_stand_in(input->declared, stand_ins, &tensor)) continue;
        TC_TRY_MEMORY(fact->shaped = tc_value_create(s->copy, input->name));
        fact->shaped->tensor = tensor;
        for (int k = 0; k < tensor.shape.rank; k++) fact->varies |= input->declared->shape[k] < 0;
    }
    return TERCEL_OK;
}

const tc_tensor *tc_inferred(const tc_inference *s, const tc_value *value) {
    if (!value) return NULL;
    if (value->constant) return &value->tensor;
    const tc_value *shaped = value->id < s->fact_count ? s->facts[value->id].shaped : NULL;
    return shaped ? &shaped->tensor : NULL;
}

bool tc_depends_on_stand_in(const tc_inference *s, const tc_value *value) {
    return value && !value->constant && value->id < s->fact_count && s->facts[value->id].varies;
}

tc_status tc_inference_borrow(tc_inference *s, const tc_value *value, const tc_inference *other,
                              const tc_value *others_value) {
    const tc_tensor *tensor = tc_inferred(other, others_value);
    if (!tensor) return TERCEL_OK;
    tc_value *shaped =
        tensor->data ? tc_constant_create(s->copy, tensor) : tc_value_create(s->copy, value->name);
    TC_TRY_MEMORY(shaped);
    shaped->tensor = *tensor;
    s->facts[value->id] =
        (tc_fact){.shaped = shaped, .varies = tc_depends_on_stand_in(other, others_value)};
    return TERCEL_OK;
}

void tc_inference_forget_content(tc_inference *s, const tc_value *value) {
    tc_value *shaped = s->facts[value->id].shaped;
    if (!shaped) return;
    shaped->constant = false;
    shaped->tensor.data = NULL;
}

tc_status tc_bind_copy(tc_graph *graph, const tc_node *source, tc_value *const *inputs,
                       tc_node **node) {
    const tc_op *op = source->op;
    if (!op) return TC_UNSUPPORTED("the operator is unknown");
    tc_node *copy = *node =
        tc_node_create(graph, inputs, source->input_count, source->output_count);
    TC_TRY_MEMORY(copy);

    copy->op_type = source->op_type;
    copy->domain = source->domain;
    copy->opset = source->opset;
    copy->attributes = source->attributes;
    copy->attribute_count = source->attribute_count;
    return tc_bind_written_node(graph, copy, op);
}

static bool can_be_shaped(const tc_inference *s, const tc_node *node) {
    for (size_t i = 0; i < node->attribute_count; i++)
        if (node->attributes[i].graph) return false;
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && !tc_inferred(s, node->inputs[i])) return false;
    return true;
}

static tc_status shape_node(tc_inference *s, const tc_node *source) {
    tc_value **values;
    bool varies = false;
    TC_NEW(values, s->copy->pool, TC_MAX(source->input_count, source->output_count));
    for (size_t i = 0; i < source->input_count; i++) {
        const tc_value *input = source->inputs[i];
        if (!input) continue;
        varies |= tc_depends_on_stand_in(s, input);
        TC_TRY_MEMORY(values[i] = input->constant ? tc_constant_create(s->copy, &input->tensor)
                                                  : s->facts[input->id].shaped);
    }
    tc_node *node;
    TC_TRY(tc_bind_copy(s->copy, source, values, &node));
    if ((node->op->traits & TC_OP_DYNAMIC) && !tc_node_is_foldable(node)) return TERCEL_OK;
    TC_TRY(tc_add_node(&(tc_builder){.graph = s->copy}, node, values));
    for (size_t i = 0; i < source->output_count; i++)
        if (values[i]->tensor.type) s->facts[source->outputs[i]->id] = (tc_fact){values[i], varies};
    return TERCEL_OK;
}

tc_status tc_infer_node(tc_inference *s, const tc_node *node) {
    if (!can_be_shaped(s, node)) return TERCEL_OK;
    const tc_status status = tc_node_blame(node, shape_node(s, node));
    if (status == TERCEL_ERROR_MEMORY) return status;
    if (status == TERCEL_OK || status == TERCEL_ERROR_UNSUPPORTED || s->culprit) return TERCEL_OK;
    s->culprit = node;
    TC_TRY_MEMORY(s->complaint = tc_pool_format(s->copy->pool, "%s", tc_message_buffer()));
    return TERCEL_OK;
}

tc_status tc_infer_graph(tc_inference *s, tc_pool *pool, const tc_graph *graph,
                         tc_stand_ins stand_ins) {
    TC_TRY(tc_inference_start(s, pool, graph, stand_ins));
    TC_FOR_NODES (node, graph) TC_TRY(tc_infer_node(s, node));
    return TERCEL_OK;
}

bool tc_inference_is_guessing(const tc_inference *s) {
    for (size_t i = 0; i < s->culprit->input_count; i++)
        if (tc_depends_on_stand_in(s, s->culprit->inputs[i])) return true;
    return false;
}

tc_status tc_inference_fail(const tc_inference *s) {
    return TC_INVALID("%s", s->complaint);
}
