/* Finds the stages that counts cut apart, and adds a segment that stands for all of them. */
#include "engine/graph/op.h"
#include "engine/plan/schedule.h"

typedef struct merging {
    tc_schedule *schedule;
    tc_pool *pool;
    const tc_stage **node_of, **input_of, **dead_in; /* by node, value and slot: the latest to */
} merging;

static bool is_known(const merging *m, const tc_value *value) {
    return value->constant || (value->producer && m->schedule->from_shapes[value->producer->id]);
}

static bool can_merge(const merging *m, const tc_stage *stage) {
    return !stage->dynamic ||
           (tc_node_is(stage->dynamic, TC_ONNX_If) && is_known(m, stage->dynamic->inputs[0]));
}

static bool selects(const tc_node *node) {
    for (size_t i = 0; tc_node_is(node, TC_ONNX_If) && i < node->attribute_count; i++)
        for (const tc_node *inner = node->attributes[i].graph ? node->attributes[i].graph->first
                                                              : NULL;
             inner; inner = inner->next)
            if (selects(inner)) return true;
    return tc_node_has_trait(node, TC_OP_COUNTS | TC_OP_RANKS);
}

/* Other sizes that depend on data, such as a position in a text, change seldom or have no bound. */
static bool leads_to_counts(const tc_stage *segment) {
    for (size_t i = 0; i < segment->nodes.count; i++)
        if (selects(segment->nodes.items[i])) return true;
    for (size_t i = 0; i < segment->outputs.count; i++)
        TC_FOR_USES (use, segment->outputs.items[i])
            if (selects(use->node)) return true;
    return false;
}

static tc_status add_input(const merging *m, tc_stage *merged, tc_stage_input input) {
    const tc_value *value = input.value;
    if (!value || value->constant || (value->producer && m->node_of[value->producer->id] == merged))
        return TERCEL_OK;
    if (m->input_of[value->id] != merged) TC_PUSH(m->pool, &merged->inputs, input);
    m->input_of[value->id] = merged;
    for (size_t i = 0; input.is_key && i < merged->inputs.count; i++)
        merged->inputs.items[i].is_key |= merged->inputs.items[i].value == value;
    return TERCEL_OK;
}

static tc_status add_part(const merging *m, tc_stage *merged, const tc_stage *part) {
    const tc_node *branch = part->dynamic;
    for (size_t i = 0; i < part->inputs.count; i++)
        TC_TRY(add_input(m, merged, part->inputs.items[i]));
    for (size_t i = 0; branch && i < branch->input_count; i++)
        TC_TRY(add_input(m, merged, (tc_stage_input){branch->inputs[i]}));
    for (size_t i = 0; i < (branch ? 1 : part->nodes.count); i++) {
        const tc_node *node = branch ? branch : part->nodes.items[i];
        m->node_of[node->id] = merged;
        TC_PUSH(m->pool, &merged->nodes, node);
    }
    for (size_t i = 0; i < part->dead_slots.count; i++)
        m->dead_in[part->dead_slots.items[i]] = merged;
    return TERCEL_OK;
}

static bool dies_in(const merging *m, const tc_stage *merged, const tc_value *value) {
    return m->dead_in[tc_slot_index(m->schedule, value)] == merged;
}

static tc_status find_boundary(const merging *m, tc_stage *merged) {
    for (size_t n = 0; n < merged->nodes.count; n++)
        for (size_t i = 0; i < merged->nodes.items[n]->output_count; i++) {
            const tc_value *value = merged->nodes.items[n]->outputs[i];
            if (m->schedule->slot_of[value->id] && !dies_in(m, merged, value))
                TC_PUSH(m->pool, &merged->outputs, value);
        }
    for (size_t i = 0; i < merged->inputs.count; i++) {
        const tc_value *value = merged->inputs.items[i].value;
        if (dies_in(m, merged, value))
            TC_PUSH(m->pool, &merged->dead_slots, tc_slot_index(m->schedule, value));
    }
    return TERCEL_OK;
}

/* It will be tried before those that were added earlier. */
static tc_status merge(const merging *m, size_t first, size_t end) {
    tc_stage *merged, **stages = m->schedule->stages.items, *start = stages[first];
    if (end < first + 2) return TERCEL_OK;
    TC_NEW(merged, m->pool, 1);
    *merged = (tc_stage){.schedule = m->schedule,
                         .index = m->schedule->stages.count,
                         .parts = end - first,
                         .first_part = start,
                         .wider = start->wider};
    for (size_t i = first; i < end; i++) TC_TRY(add_part(m, merged, stages[i]));
    TC_TRY(find_boundary(m, merged));
    start->wider = merged;
    TC_PUSH(m->pool, &m->schedule->stages, merged);
    return TERCEL_OK;
}

/* The last stage often has the largest results, such as masks of the picture's size. If room for
 * all that it could find costs too much, the others can still be one. */
tc_status tc_merge_stages(tc_schedule *schedule) {
    const tc_graph *graph = schedule->graph;
    merging m = {.schedule = schedule, .pool = graph->pool};
    for (size_t i = 0; i < schedule->length; i++)
        for (size_t s = 0; s < schedule->stages.items[i]->subgraphs.count; s++)
            TC_TRY(tc_merge_stages(schedule->stages.items[i]->subgraphs.items[s]));
    if (schedule->length < 2) return TERCEL_OK;
    TC_NEW(m.node_of, m.pool, graph->node_count);
    TC_NEW(m.input_of, m.pool, graph->value_count);
    TC_NEW(m.dead_in, m.pool, schedule->slots.count);
    for (size_t first = 0, end; first < schedule->length; first = end) {
        end = first + 1;
        if (!leads_to_counts(schedule->stages.items[first])) continue;
        while (end < schedule->length && can_merge(&m, schedule->stages.items[end])) end++;
        TC_TRY(merge(&m, first, end - 1));
        TC_TRY(merge(&m, first, end));
    }
    return TERCEL_OK;
}
