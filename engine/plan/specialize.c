/* From a segment of the model's graph to a shaped graph of the plan's own. */
#include "engine/bounds/bounds.h"
#include "engine/graph/primitives/primitives.h"
#include "engine/graph/weight.h"
#include "engine/plan/planner.h"

typedef struct pairing {
    const tc_value *original;
    tc_bounded copy;
} pairing;

/* A hash table, since an array over all values for each of many segments would be quadratic. */
typedef struct copies {
    pairing *table;
    int bits; /* of an index into it */
} copies;

typedef struct copying {
    tc_bounds bounds; /* only its builder is used, unless the segment is merged */
    tc_planner *planner;
} copying;

static tc_status make_table(const copying *c, size_t most, copies *made) {
    for (made->bits = 1; (size_t)1 << made->bits < 2 * most;) made->bits++;
    TC_NEW(made->table, &c->planner->scratch, (size_t)1 << made->bits);
    return TERCEL_OK;
}

/* Where the copy of a value is kept; zeros are there at first. */
static tc_bounded *copy_of(const copies *known, const tc_value *value) {
    size_t at = value->id * UINT64_C(0x9e3779b97f4a7c15) >> (64 - known->bits);
    while (known->table[at].original && known->table[at].original != value)
        at = (at + 1) & (((size_t)1 << known->bits) - 1);
    known->table[at].original = value;
    return &known->table[at].copy;
}

static tc_status copy_input(tc_planner *p, size_t index, const tc_tensor *tensor) {
    const tc_stage_input *input = &p->segment->inputs.items[index];
    tc_value *value = p->plan->inputs[index].value = tc_value_create(p->graph, input->value->name);
    TC_TRY_MEMORY(value);
    value->tensor = (tc_tensor){tensor->type, tensor->shape};
    value->constant = input->is_key || tc_bytes(tensor) == 0;
    if (value->constant) return tc_tensor_clone(p->graph->pool, tensor, &value->tensor);
    TC_PUSH(p->graph->pool, &p->graph->inputs, value);
    return TERCEL_OK;
}

tc_status tc_copy_inputs(tc_planner *p, const tc_tensor *inputs) {
    for (size_t i = 0; i < p->segment->inputs.count; i++) TC_TRY(copy_input(p, i, &inputs[i]));
    return TERCEL_OK;
}

static tc_status find_copy(const copying *c, const copies *known, const tc_value *value,
                           tc_bounded **copy) {
    *copy = copy_of(known, value);
    if ((*copy)->value) return TERCEL_OK;
    tc_value *constant = tc_constant_create(c->planner->graph, &value->tensor);
    TC_TRY_MEMORY(constant);
    constant->name = value->name;
    constant->model_owned = true;
    constant->weight = value->weight;
    if (value->weight) c->planner->weights = value->weight->store;
    if (value->weight && tc_is_weight_like(&value->tensor)) constant->tensor.data = NULL;
    (*copy)->value = constant;
    return TERCEL_OK;
}

/* An empty tensor is a constant, which lets whatever handles "no detections" fold away. */
static tc_value *constant_if_empty(tc_builder *b, tc_value *value) {
    if (value->constant || tc_bytes(&value->tensor) > 0) return value;
    return tc_emit_constant(b, value->tensor.type, value->tensor.shape, NULL);
}

static tc_status copy_exactly(copying *c, const tc_node *source, tc_bounded *const *inputs,
                              tc_bounded *outputs) {
    tc_value **values;
    TC_NEW(values, &c->planner->scratch, TC_MAX(source->input_count, source->output_count));
    for (size_t i = 0; i < source->input_count; i++)
        if (inputs[i]) values[i] = inputs[i]->value;
    TC_TRY(tc_add_clone(&c->bounds.b, source, values, values));
    for (size_t i = 0; i < source->output_count; i++) outputs[i].value = values[i];
    return TERCEL_OK;
}

static tc_status copy_node(copying *c, const copies *known, const tc_node *source, bool must_fold) {
    tc_graph *graph = c->planner->graph;
    tc_builder *b = &c->bounds.b;
    tc_bounded **inputs, *outputs;
    TC_NEW(inputs, &c->planner->scratch, source->input_count);
    TC_NEW(outputs, &c->planner->scratch, source->output_count);
    for (size_t i = 0; i < source->input_count; i++)
        if (source->inputs[i]) TC_TRY(find_copy(c, known, source->inputs[i], &inputs[i]));
    *b = (tc_builder){graph, .name = tc_node_label(source), .must_fold = must_fold,
                      .float32 = source->float32, .needs = source->needs};
    TC_TRY(tc_is_merged(c->planner->segment) ? tc_carry_node(&c->bounds, source, inputs, outputs)
                                             : copy_exactly(c, source, inputs, outputs));
    for (size_t i = 0; b->status == TERCEL_OK && i < source->output_count; i++) {
        TC_TRY(tc_rank_check((size_t)outputs[i].value->tensor.shape.rank, graph->settings->limits));
        outputs[i].value = constant_if_empty(b, outputs[i].value);
        *copy_of(known, source->outputs[i]) = outputs[i];
    }
    return b->status;
}

static tc_status copy_branch(tc_bounds *bounds, const tc_graph *branch, tc_bounded *const *captured,
                             tc_bounded *outputs, size_t output_count) {
    copying *c = (copying *)bounds;
    copies known;
    TC_TRY(make_table(c, branch->value_count, &known));
    for (size_t i = 0; i < branch->inputs.count; i++)
        *copy_of(&known, branch->inputs.items[i]) = *captured[i];
    TC_FOR_NODES (node, branch) TC_TRY(tc_node_blame(node, copy_node(c, &known, node, false)));
    for (size_t i = 0; i < output_count; i++) {
        tc_bounded *output;
        TC_TRY(find_copy(c, &known, branch->sink->inputs[i], &output));
        outputs[i] = *output;
    }
    return TERCEL_OK;
}

/* ---- Outputs --------------------------------------------------------------------------------- */

typedef TC_LIST(tc_value *) value_list;

/* Adds the size of a bounded output to those that the run reports. */
static tc_status note_extent(copying *c, const tc_bounded *y, tc_plan_port *port,
                             value_list *sizes) {
    for (int axis = 0; y->extents && axis < y->value->tensor.shape.rank; axis++) {
        if (tc_is_fixed(y->extents[axis])) continue;
        tc_value *size = tc_size_value(&c->bounds.sizes, y->extents[axis]);
        size_t place = 0;
        while (place < sizes->count && sizes->items[place] != size) place++;
        if (place == sizes->count) TC_PUSH(&c->planner->scratch, sizes, size);
        port->extent = (tc_plan_extent){.is_bounded = true, .axis = axis, .place = place};
    }
    return TERCEL_OK;
}

static tc_status copy_outputs(copying *c, const copies *known) {
    const tc_planner *p = c->planner;
    const size_t count = p->segment->outputs.count;
    tc_builder *b = &c->bounds.b;
    value_list sizes = {0};
    tc_value **outputs;
    TC_NEW(outputs, &c->planner->scratch, p->plan->output_count);
    *b = (tc_builder){p->graph, .name = "sizes"};
    for (size_t i = 0; i < count; i++) {
        const tc_bounded *y = copy_of(known, p->segment->outputs.items[i]);
        outputs[i] = tc_emit_dense(&c->bounds, y);
        TC_TRY(note_extent(c, y, &p->plan->outputs[i], &sizes));
    }
    if (count < p->plan->output_count)
        outputs[count] = sizes.count == 0   ? tc_emit_integers(b, NULL, 0)
                         : sizes.count == 1 ? sizes.items[0]
                                            : tc_emit(b, TC_ONNX_Concat, &(tc_axis_params){0},
                                                      sizes.items, sizes.count);
    TC_TRY(b->status);
    return tc_node_set_inputs(p->graph, p->graph->sink, outputs, p->plan->output_count);
}

/* A few such tensors are alive at once, and the segments might have needed far less. */
static size_t most_padded_bytes(const tc_planner *p) {
    enum { SHARES = 16 };
    const tercel_limits *limits = p->graph->settings->limits;
    const size_t memory = p->devices->on[TC_DEVICE] ? limits->device_bytes : limits->host_bytes;
    return TC_MIN(memory / SHARES, limits->tensor_bytes);
}

tc_status tc_specialize(tc_planner *p, const tc_tensor *inputs) {
    const tc_stage *segment = p->segment;
    copying c = {{.most_bytes = most_padded_bytes(p), .copy_branch = copy_branch}, p};
    c.bounds.sizes = (tc_sizes){.b = &c.bounds.b, .pool = &p->scratch};
    size_t values = segment->inputs.count;
    for (size_t i = 0; i < segment->nodes.count; i++)
        values += segment->nodes.items[i]->input_count + segment->nodes.items[i]->output_count;
    copies known;
    TC_TRY(make_table(&c, values, &known));
    TC_TRY(tc_copy_inputs(p, inputs));
    for (size_t i = 0; i < segment->inputs.count; i++) {
        copy_of(&known, segment->inputs.items[i].value)->value = p->plan->inputs[i].value;
        c.bounds.largest_ordinary = TC_MAX(c.bounds.largest_ordinary, tc_bytes(&inputs[i]));
    }
    for (size_t i = 0; i < segment->nodes.count; i++) {
        const tc_node *node = p->culprit = segment->nodes.items[i];
        TC_TRY(tc_node_blame(node,
                             copy_node(&c, &known, node, segment->schedule->must_fold[node->id])));
    }
    p->culprit = NULL;
    return copy_outputs(&c, &known);
}
