/* Gives each node the earliest round that it can run in, which makes for the fewest segments. A
 * round is one segment and then the dynamic nodes that it makes ready. */
#include "engine/plan/schedule.h"

#include "engine/graph/op.h"

typedef struct value_marks {
    const tc_stage *input_of, *key_of;
    bool is_needed_later;
} value_marks;

typedef struct cutting {
    tc_schedule *schedule;
    tc_pool *pool;
    size_t *rounds;    /* by node */
    value_marks *values;
    size_t round_count;
} cutting;

static bool is_dynamic(const tc_node *node) {
    return (node->op->traits & TC_OP_DYNAMIC) != 0;
}

static bool decides_shape(const tc_node *node, size_t input) {
    return input < 32 && (node->op->shape_inputs & TC_BIT(input));
}

static void find_round(const cutting *c, const tc_node *node) {
    size_t round = 0;
    bool from_shapes = !(node->op->traits & (TC_OP_DYNAMIC | TC_OP_NO_FOLD));
    for (size_t i = 0; i < node->input_count; i++) {
        const tc_value *input = node->inputs[i];
        if (!input || input->constant) continue;
        const tc_node *producer = input->producer;
        const bool known = producer && c->schedule->from_shapes[producer->id];
        from_shapes &= known || (node->op->traits & TC_OP_SHAPE_ONLY);
        if (!producer) continue;
        const bool cuts =
            !is_dynamic(node) && (is_dynamic(producer) || (decides_shape(node, i) && !known));
        round = TC_MAX(round, c->rounds[producer->id] + cuts);
    }
    c->rounds[node->id] = round;
    c->schedule->from_shapes[node->id] = from_shapes;
}

static tc_status give_slot(const cutting *c, const tc_value *value) {
    if (!value || c->schedule->slot_of[value->id]) return TERCEL_OK;
    TC_PUSH(c->pool, &c->schedule->slots, value);
    c->schedule->slot_of[value->id] = c->schedule->slots.count;
    return TERCEL_OK;
}

static tc_status give_slots(const cutting *c, tc_value *const *values, size_t count) {
    for (size_t i = 0; i < count; i++) TC_TRY(give_slot(c, values[i]));
    return TERCEL_OK;
}

static bool is_in_segment(const cutting *c, const tc_node *node, size_t round) {
    return node && node->op && !is_dynamic(node) && c->rounds[node->id] == round;
}

/* Follows what shapes depend on back to the segment's inputs, which become its keys. */
static void mark_keys(const cutting *c, const tc_stage *segment, size_t round) {
    bool *must_fold = c->schedule->must_fold;
    for (size_t n = segment->nodes.count; n-- > 0;) {
        const tc_node *node = segment->nodes.items[n];
        const bool reads_all = must_fold[node->id] && !(node->op->traits & TC_OP_SHAPE_ONLY);
        for (size_t i = 0; i < node->input_count; i++) {
            const tc_value *input = node->inputs[i];
            if (!input || input->constant || !(reads_all || decides_shape(node, i))) continue;
            if (is_in_segment(c, input->producer, round))
                must_fold[input->producer->id] = true;
            else
                c->values[input->id].key_of = segment;
        }
    }
}

static bool leaves_segment(const cutting *c, const tc_value *value, size_t round) {
    TC_FOR_USES (use, value)
        if (!is_in_segment(c, use->node, round)) return true;
    return false;
}

static tc_status note_boundary(const cutting *c, tc_stage *segment, const tc_node *node) {
    const size_t round = c->rounds[node->id];
    for (size_t i = 0; i < node->input_count; i++) {
        const tc_value *input = node->inputs[i];
        if (!input || input->constant || is_in_segment(c, input->producer, round)) continue;
        value_marks *marks = &c->values[input->id];
        if (marks->input_of == segment) continue;
        marks->input_of = segment;
        TC_PUSH(c->pool, &segment->inputs, ((tc_stage_input){input, marks->key_of == segment}));
    }
    for (size_t i = 0; i < node->output_count; i++) {
        if (!leaves_segment(c, node->outputs[i], round)) continue;
        TC_PUSH(c->pool, &segment->outputs, node->outputs[i]);
        TC_TRY(give_slot(c, node->outputs[i]));
    }
    return TERCEL_OK;
}

static tc_status add_stage(const cutting *c, tc_stage *stage) {
    stage->index = c->schedule->length++;
    stage->parts = 1;
    stage->first_part = stage;
    TC_PUSH(c->pool, &c->schedule->stages, stage);
    return TERCEL_OK;
}

static tc_status add_segment(const cutting *c, tc_stage *segment, size_t round) {
    segment->schedule = c->schedule;
    mark_keys(c, segment, round);
    for (size_t n = 0; n < segment->nodes.count; n++)
        TC_TRY(note_boundary(c, segment, segment->nodes.items[n]));
    return segment->outputs.count ? add_stage(c, segment) : TERCEL_OK;
}

static tc_status add_dynamic(const cutting *c, const tc_node *node) {
    tc_stage *stage;
    TC_NEW(stage, c->pool, 1);
    *stage = (tc_stage){c->schedule, .dynamic = node};
    TC_TRY(give_slots(c, node->inputs, node->input_count));
    TC_TRY(give_slots(c, node->outputs, node->output_count));
    for (size_t i = 0; i < node->attribute_count; i++) {
        if (!node->attributes[i].graph) continue;
        tc_schedule *inner;
        TC_TRY(tc_make_schedule(node->attributes[i].graph, &inner));
        TC_PUSH(c->pool, &stage->subgraphs, inner);
    }
    return add_stage(c, stage);
}

static tc_status add_stages(const cutting *c) {
    struct round {
        tc_stage segment;
        TC_LIST(const tc_node *) dynamic;
    } * rounds;
    TC_NEW(rounds, c->pool, c->round_count);
    TC_FOR_NODES (node, c->schedule->graph) {
        struct round *round = &rounds[c->rounds[node->id]];
        if (is_dynamic(node))
            TC_PUSH(c->pool, &round->dynamic, node);
        else
            TC_PUSH(c->pool, &round->segment.nodes, node);
    }
    for (size_t r = 0; r < c->round_count; r++) {
        TC_TRY(add_segment(c, &rounds[r].segment, r));
        for (size_t i = 0; i < rounds[r].dynamic.count; i++)
            TC_TRY(add_dynamic(c, rounds[r].dynamic.items[i]));
    }
    return TERCEL_OK;
}

static tc_status note_last_use(const cutting *c, tc_stage *stage, const tc_value *value) {
    if (!value || c->values[value->id].is_needed_later) return TERCEL_OK;
    c->values[value->id].is_needed_later = true;
    TC_PUSH(c->pool, &stage->dead_slots, tc_slot_index(c->schedule, value));
    return TERCEL_OK;
}

static tc_status note_last_uses(const cutting *c, tc_stage *stage) {
    const tc_node *node = stage->dynamic;
    for (size_t i = 0; i < stage->inputs.count; i++)
        TC_TRY(note_last_use(c, stage, stage->inputs.items[i].value));
    for (size_t i = 0; i < stage->outputs.count; i++)
        TC_TRY(note_last_use(c, stage, stage->outputs.items[i]));
    for (size_t i = 0; node && i < node->input_count; i++)
        TC_TRY(note_last_use(c, stage, node->inputs[i]));
    for (size_t i = 0; node && i < node->output_count; i++)
        TC_TRY(note_last_use(c, stage, node->outputs[i]));
    return TERCEL_OK;
}

static tc_status find_lifetimes(const cutting *c) {
    const tc_node *sink = c->schedule->graph->sink;
    for (size_t i = 0; i < sink->input_count; i++)
        c->values[sink->inputs[i]->id].is_needed_later = true;
    for (size_t i = c->schedule->stages.count; i-- > 0;)
        TC_TRY(note_last_uses(c, c->schedule->stages.items[i]));
    return TERCEL_OK;
}

tc_status tc_make_schedule(const tc_graph *graph, tc_schedule **schedule) {
    cutting c = {.pool = graph->pool};
    TC_NEW(c.schedule, c.pool, 1);
    TC_NEW(c.schedule->must_fold, c.pool, graph->node_count);
    TC_NEW(c.schedule->slot_of, c.pool, graph->value_count);
    TC_NEW(c.rounds, c.pool, graph->node_count);
    TC_NEW(c.schedule->from_shapes, c.pool, graph->node_count);
    TC_NEW(c.values, c.pool, graph->value_count);
    c.schedule->graph = graph;
    TC_FOR_NODES (node, graph) {
        find_round(&c, node);
        c.round_count = TC_MAX(c.round_count, c.rounds[node->id] + 1);
    }
    TC_TRY(give_slots(&c, graph->inputs.items, graph->inputs.count));
    TC_TRY(give_slots(&c, graph->sink->inputs, graph->sink->input_count));
    *schedule = c.schedule;
    TC_TRY(add_stages(&c));
    return find_lifetimes(&c);
}
