/* Which kernel runs each node, on which side, and the transfers that follow from that. */
#include "engine/graph/builder.h"
#include "engine/graph/evaluate.h"
#include "engine/graph/primitives/primitives.h"
#include "engine/plan/planner.h"

static const tc_op transfer = {.name = "tercel.Transfer",
                               .domain = TC_DOMAIN_PRIM,
                               .inputs = {1, 1},
                               .outputs = {1, 1},
                               .infer = tc_infer_like_input};

bool tc_is_transfer(const tc_node *node) {
    return node->op == &transfer;
}

typedef struct fallback {
    const tc_device *device;
    const tc_node *node;
} fallback;

static tc_status warn_of_fallback(void *argument, tc_cached *cached TC_UNUSED) {
    const fallback *f = argument;
    tc_log(f->device->settings, TERCEL_LOG_WARNING,
           "node '%s' (%s) has no kernel on %s, so it and its like run on the CPU between copies",
           tc_node_label(f->node), f->node->op_type, f->device->info.name);
    return TERCEL_OK;
}

tc_status tc_report_fallback(const tc_device *device, const tc_node *node, tc_pool *pool) {
    if (device->settings->strict_device)
        return tc_node_blame(node, TC_UNSUPPORTED("it has no kernel on %s, and the strict option "
                                                  "forbids running it on the CPU",
                                                  device->info.name));
    tc_digest key = {0};
    tc_digest_add_text(&key, "fallback warning");
    tc_digest_add_text(&key, node->op->name);
    void *unused;
    return tc_cache_get(device->cache, pool, key, warn_of_fallback, &(fallback){device, node},
                        &unused);
}

/* Each output is written straight to memory of its own, so none may show an input or another. */
static tc_status separate_outputs(tc_planner *p) {
    tc_node *sink = p->graph->sink;
    bool *taken;
    TC_NEW(taken, &p->scratch, p->graph->value_count);
    for (size_t i = 0; i < p->plan->output_count; i++) {
        tc_value *output = sink->inputs[i], *owner = tc_before_reshapes(output);
        if (output->constant) continue;
        const bool shared = !owner->producer || taken[owner->id];
        taken[owner->id] = true;
        if (!shared) continue;
        const bool is_named = p->segment && i < p->segment->outputs.count;
        tc_builder b = {p->graph, .name = is_named ? p->segment->outputs.items[i]->name : ""};
        const tc_copy_params whole = tc_copy_whole(&output->tensor.shape);
        tc_value *copy = TC_EMIT(&b, TC_PRIM_Copy, &whole, output);
        TC_TRY(b.status);
        tc_node_set_input(sink, i, copy);
    }
    return TERCEL_OK;
}

static bool holds_pointers(const tc_node *node) {
    for (size_t i = 0; i < node->input_count; i++)
        if (node->inputs[i] && tc_type_is(node->inputs[i]->tensor.type, TC_STRINGS | TC_CONTAINERS))
            return true;
    return tc_type_is(node->outputs[0]->tensor.type, TC_STRINGS | TC_CONTAINERS);
}

static tc_status choose_kernel(tc_planner *p, const tc_node *node) {
    tc_node_notes *notes = &p->nodes[node->id];
    const tc_device *device = p->devices->on[TC_DEVICE];
    if (device && !holds_pointers(node))
        notes->kernel = node->kernel ? node->kernel : tc_find_kernel(device, node);
    notes->side = notes->kernel ? TC_DEVICE : TC_HOST;
    if (notes->kernel) return TERCEL_OK;
    if (device && !tc_node_has_trait(node, TC_OP_OBSERVES))
        TC_TRY(tc_report_fallback(device, node, &p->plan->pool));
    notes->kernel = tc_find_kernel(p->devices->on[TC_HOST], node);
    if (notes->kernel || tc_has_reference(node->op)) return TERCEL_OK;
    return tc_node_blame(
        node, TC_UNSUPPORTED("no kernel takes %s", TC_TENSOR_TEXT(&node->inputs[0]->tensor)));
}

/* An input is asked for on the device if any kernel there reads it. */
static void choose_input_sides(tc_planner *p) {
    TC_FOR_NODES (node, p->graph)
        for (size_t i = 0; p->nodes[node->id].side == TC_DEVICE && i < node->input_count; i++) {
            const tc_value *owner = node->inputs[i] ? tc_before_reshapes(node->inputs[i]) : NULL;
            if (owner && !owner->producer && !owner->constant)
                p->values[owner->id].side = TC_DEVICE;
        }
}

static tc_status bring_inputs(tc_planner *p, tc_node *node, tc_value **across) {
    const tc_side side = p->nodes[node->id].side;
    for (size_t i = 0; i < node->input_count; i++) {
        tc_value *input = node->inputs[i];
        if (!input || input->constant || p->values[input->id].side == side) continue;
        if (!across[input->id]) {
            tc_builder b = tc_builder_at(p->graph, node);
            tc_emit_outputs(&b, &transfer, NULL, &input, 1, &across[input->id], 1);
            TC_TRY(b.status);
            p->values[across[input->id]->id].side = side;
        }
        tc_node_set_input(node, i, across[input->id]);
    }
    return TERCEL_OK;
}

static tc_status add_transfers(tc_planner *p) {
    tc_value **across; /* by value: its copy on the other side */
    TC_NEW(across, &p->scratch, p->graph->value_count);
    TC_FOR_NODES (node, p->graph) {
        tc_node_notes *notes = &p->nodes[node->id];
        if (tc_is_reshape(node))
            notes->side = p->values[node->inputs[0]->id].side;
        else
            TC_TRY(bring_inputs(p, node, across));
        for (size_t i = 0; i < node->output_count; i++)
            p->values[node->outputs[i]->id].side = notes->side;
    }
    return TERCEL_OK;
}

static void note_port(tc_planner *p, tc_plan_port *port, size_t base) {
    port->side = p->values[port->value->id].side;
    if (port->value->constant) return;
    tc_value_notes *owner = &p->values[tc_before_reshapes(port->value)->id];
    owner->external = true;
    owner->base = base;
}

tc_status tc_place(tc_planner *p) {
    TC_TRY(separate_outputs(p));
    /* With room for a transfer of every value. */
    const size_t spare = p->devices->on[TC_DEVICE] ? p->graph->value_count : 0;
    TC_NEW(p->nodes, &p->scratch, p->graph->node_count + spare);
    TC_NEW(p->values, &p->scratch, p->graph->value_count + spare);
    TC_FOR_NODES (node, p->graph)
        if (!tc_is_reshape(node)) TC_TRY(choose_kernel(p, node));
    choose_input_sides(p);
    TC_TRY(add_transfers(p));
    size_t base = TC_SIDES;
    for (size_t i = 0; i < p->plan->input_count; i++) note_port(p, &p->plan->inputs[i], base++);
    for (size_t i = 0; i < p->plan->output_count; i++) {
        p->plan->outputs[i].value = p->graph->sink->inputs[i];
        note_port(p, &p->plan->outputs[i], base++);
    }
    return TERCEL_OK;
}
