/* Offers one launch for each island of light nodes: box decoding, the conversion of an input, or a
 * few steps around a short softmax or reduction. */
#include "engine/graph/catalog.h"
#include "engine/passes/fusions/rows/islands.h"
#include "engine/passes/fusions/rows/sections.h"
#include "engine/passes/fusions/rows/traceable.h"
#include "engine/passes/offer.h"
#include "engine/passes/passes.h"

/* In traced elements. A detector takes a few ten thousand, and what is left of a graph when the
 * budget is spent stays as it is. */
enum { BUDGET = 2 << 20, WORK_OF_A_NODE = 4, WORK_OF_AN_OFFER = 4 << 10, MOST_DRAFTS = 8 };

typedef struct fusion {
    tc_graph *graph;
    const tc_device_traits *traits;
    tc_pool tables, drafts;
    tc_island_map map;
    tc_tracer *tracer;
} fusion;

/* The referee compares the island with a node that has all of its inputs, even those of which no
 * element reaches an output. */
static tc_status add_unread_inputs(const fusion *f, tc_rows_draft *draft) {
    const tc_island *island = &f->map.island;
    for (size_t n = 0; n < island->node_count; n++)
        for (size_t i = 0; i < island->nodes[n]->input_count; i++) {
            tc_value *value = island->nodes[n]->inputs[i];
            int input;
            if (value && !value->constant &&
                !(value->producer && f->map.absorbed[value->producer->id]))
                TC_TRY(tc_draft_input(draft, value, &input));
        }
    return TERCEL_OK;
}

/* The programs move into the plan only now, so that a refused offer leaves little behind. */
static tc_status settle(tc_graph *graph, tc_node *node, size_t read_inputs) {
    tc_rows_params *params = tc_pool_copy(graph->pool, node->params, 1, sizeof *params);
    TC_TRY_MEMORY(node->params = params);
    for (tc_section *s = params->sections; s < params->sections + params->section_count; s++) {
        TC_TRY_MEMORY(s->scalars = tc_pool_copy(graph->pool, s->scalars, (size_t)s->scalar_count,
                                                sizeof *s->scalars));
        TC_TRY_MEMORY(s->columns = tc_pool_copy(graph->pool, s->columns, (size_t)s->column_count,
                                                sizeof *s->columns));
    }
    while (node->input_count > read_inputs) tc_node_set_input(node, --node->input_count, NULL);
    return TERCEL_OK;
}

static bool reads_a_variable(const tc_rows_draft *draft) {
    for (size_t i = 0; i < draft->inputs.count; i++)
        if (!draft->inputs.items[i].value->constant) return true;
    return false;
}

static tc_status offer_draft(fusion *f, tc_rows_draft *draft, bool *taken) {
    const tc_island *island = &f->map.island;
    const size_t read_inputs = draft->inputs.count;
    if (!reads_a_variable(draft)) return TERCEL_OK;
    TC_TRY(add_unread_inputs(f, draft));
    tc_offer offer = tc_begin_offer(f->graph, island->nodes[0], f->traits);
    tc_value **inputs, *outputs[TC_ROWS_OUTPUTS];
    TC_NEW(inputs, draft->pool, draft->inputs.count);
    for (size_t i = 0; i < draft->inputs.count; i++) {
        tc_value *x = draft->inputs.items[i].value;
        const bool flattens = draft->inputs.items[i].must_be_dense;
        inputs[i] = flattens ? tc_emit_reshape(&offer.b, x, TC_SHAPE(tc_count(&x->tensor))) : x;
    }
    tc_emit_outputs(&offer.b, tc_get_op(f->graph->settings, TC_PRIM_Rows), &draft->params, inputs,
                    draft->inputs.count, outputs, island->output_count);
    f->tracer->work += WORK_OF_AN_OFFER;
    TC_TRY(tc_submit_offer(&offer, island->outputs, outputs, island->output_count));
    *taken = offer.taken;
    return offer.taken ? settle(f->graph, outputs[0]->producer, read_inputs) : TERCEL_OK;
}

/* A node that the rows cannot pass is left out, and its output is loaded instead. */
static tc_status offer_island(fusion *f, tc_node *root, size_t most_outputs, bool *taken) {
    const tc_island *island = &f->map.island;
    for (int attempt = 0; attempt < MOST_DRAFTS; attempt++) {
        tc_grow_island(&f->map, root, most_outputs);
        f->tracer->work += WORK_OF_A_NODE * (int64_t)island->node_count;
        if (island->steps < 2) break;
        tc_pool_rewind(&f->drafts);
        tc_rows_draft draft = {.pool = &f->drafts, .tracer = f->tracer};
        for (size_t i = 0; !draft.culprit && i < island->output_count; i++)
            TC_TRY(tc_draft_output(&draft, (int)i, island->outputs[i]));
        if (!draft.culprit) return offer_draft(f, &draft, taken);
        if (draft.culprit == root) break;
        f->map.barred_from[draft.culprit->id] = root;
    }
    return TERCEL_OK;
}

static tc_status fuse_at(fusion *f, tc_node *root) {
    bool taken = false;
    TC_TRY(offer_island(f, root, TC_ROWS_OUTPUTS, &taken));
    return !taken && f->map.island.output_count > 1 ? offer_island(f, root, 1, &taken) : TERCEL_OK;
}

/* Backwards, so that each island is as large as it can be. */
static tc_status fuse_all(fusion *f) {
    TC_LIST(tc_node *) roots = {0};
    TC_FOR_NODES (node, f->graph)
        if (tc_is_traceable(node)) TC_PUSH(&f->tables, &roots, node);
    if (roots.count < 2) return TERCEL_OK;
    TC_TRY(tc_map_islands(&f->tables, f->graph, &f->map));
    TC_TRY_MEMORY(f->tracer = tc_pool_uninitialized(&f->tables, 1, sizeof *f->tracer));
    f->tracer->absorbed = f->map.absorbed;
    f->tracer->work = 0;
    while (roots.count > 0 && f->tracer->work < BUDGET) {
        tc_node *root = roots.items[--roots.count];
        if (!root->removed && tc_can_be_root(root)) TC_TRY(fuse_at(f, root));
    }
    return TERCEL_OK;
}

TC_PASS(tc_fuse_rows, graph, traits) {
    if (!traits->referee) return TERCEL_OK;
    const tc_pool empty = {.allocator = graph->pool->allocator};
    fusion f = {.graph = graph, .traits = traits, .tables = empty, .drafts = empty};
    const tc_status status = fuse_all(&f);
    tc_pool_free(&f.tables);
    tc_pool_free(&f.drafts);
    return status;
}
