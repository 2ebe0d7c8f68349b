/* From a segment of the model's graph to a shaped graph of the plan's own. */
#include "engine/graph/builder.h"
#include "engine/graph/weight.h"
#include "engine/plan/planner.h"

typedef struct pairing {
    const tc_value *original;
    tc_value *copy;
} pairing;

/* A hash table, since an array over all values for each of many segments would be quadratic. */
typedef struct copying {
    tc_planner *planner;
    pairing *table;
    int bits; /* of an index into it */
} copying;

static tc_status make_table(copying *c) {
    const tc_stage *segment = c->planner->segment;
    size_t most = segment->inputs.count;
    for (size_t i = 0; i < segment->nodes.count; i++)
        most += segment->nodes.items[i]->input_count + segment->nodes.items[i]->output_count;
    for (c->bits = 1; (size_t)1 << c->bits < 2 * most;) c->bits++;
    TC_NEW(c->table, &c->planner->scratch, (size_t)1 << c->bits);
    return TERCEL_OK;
}

/* Where the copy of a value is kept; NULL is there at first. */
static tc_value **copy_of(const copying *c, const tc_value *value) {
    size_t at = value->id * UINT64_C(0x9e3779b97f4a7c15) >> (64 - c->bits);
    while (c->table[at].original && c->table[at].original != value)
        at = (at + 1) & (((size_t)1 << c->bits) - 1);
    c->table[at].original = value;
    return &c->table[at].copy;
}

static tc_status copy_input(const copying *c, size_t index, const tc_tensor *tensor) {
    tc_graph *graph = c->planner->graph;
    const tc_stage_input *input = &c->planner->segment->inputs.items[index];
    tc_value *value = tc_value_create(graph, input->value->name);
    TC_TRY_MEMORY(value);
    value->tensor = (tc_tensor){tensor->type, tensor->shape};
    value->constant = input->is_key || tc_bytes(tensor) == 0;
    if (value->constant)
        TC_TRY(tc_tensor_clone(graph->pool, tensor, &value->tensor));
    else
        TC_PUSH(graph->pool, &graph->inputs, value);
    c->planner->plan->inputs[index].value = *copy_of(c, input->value) = value;
    return TERCEL_OK;
}

static tc_status find_copy(const copying *c, const tc_value *value, tc_value **copy) {
    if (!value) return TERCEL_OK;
    if (!*copy_of(c, value)) {
        tc_value *constant = tc_constant_create(c->planner->graph, &value->tensor);
        TC_TRY_MEMORY(constant);
        constant->name = value->name;
        constant->model_owned = true;
        constant->weight = value->weight;
        if (value->weight) c->planner->weights = value->weight->store;
        if (value->weight && tc_is_weight_like(&value->tensor)) constant->tensor.data = NULL;
        *copy_of(c, value) = constant;
    }
    *copy = *copy_of(c, value);
    return TERCEL_OK;
}

/* An empty tensor is a constant, which lets whatever handles "no detections" fold away. */
static tc_value *constant_if_empty(tc_builder *b, tc_value *value) {
    if (value->constant || tc_bytes(&value->tensor) > 0) return value;
    return tc_emit_constant(b, value->tensor.type, value->tensor.shape, NULL);
}

static tc_status copy_node(const copying *c, const tc_node *source) {
    tc_graph *graph = c->planner->graph;
    tc_value **values;
    TC_NEW(values, &c->planner->scratch, TC_MAX(source->input_count, source->output_count));
    for (size_t i = 0; i < source->input_count; i++)
        TC_TRY(find_copy(c, source->inputs[i], &values[i]));
    tc_node *node = tc_node_clone(graph, source, values);
    TC_TRY_MEMORY(node);
    node->needs = source->needs;
    node->has_model_params = true;
    for (size_t i = 0; i < node->output_count; i++)
        node->outputs[i]->name = source->outputs[i]->name;
    tc_builder b = {graph, .name = node->name,
                    .must_fold = c->planner->segment->schedule->must_fold[source->id],
                    .float32 = node->float32, .needs = node->needs};
    TC_TRY(tc_add_node(&b, node, values));
    for (size_t i = 0; b.status == TERCEL_OK && i < node->output_count; i++) {
        TC_TRY(tc_rank_check((size_t)values[i]->tensor.shape.rank, graph->settings->limits));
        *copy_of(c, source->outputs[i]) = constant_if_empty(&b, values[i]);
    }
    return b.status;
}

tc_status tc_specialize(tc_planner *p, const tc_tensor *inputs) {
    const tc_stage *segment = p->segment;
    copying c = {p};
    TC_TRY(make_table(&c));
    for (size_t i = 0; i < segment->inputs.count; i++) TC_TRY(copy_input(&c, i, &inputs[i]));
    for (size_t i = 0; i < segment->nodes.count; i++) {
        p->culprit = segment->nodes.items[i];
        TC_TRY(tc_node_blame(p->culprit, copy_node(&c, p->culprit)));
    }
    p->culprit = NULL;
    tc_value **outputs;
    TC_NEW(outputs, &p->scratch, segment->outputs.count);
    for (size_t i = 0; i < segment->outputs.count; i++)
        outputs[i] = *copy_of(&c, segment->outputs.items[i]);
    return tc_node_set_inputs(p->graph, p->graph->sink, outputs, segment->outputs.count);
}
