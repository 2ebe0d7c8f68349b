/* Gives one launch to the small typed steps that are ready at the same point: the gathers, index
 * arithmetic, tests and casts around an NMS, a NonZero or a TopK.
 *
 * A formula loads only from earlier stages, so those of one stage can share a launch without
 * closing a cycle. */
#include "engine/graph/order.h"
#include "engine/passes/fusions/formulas/batch.h"
#include "engine/passes/fusions/formulas/roles.h"
#include "engine/passes/fusions/formulas/translatable.h"
#include "engine/passes/fusions/steps.h"
#include "engine/passes/match.h"
#include "engine/passes/passes.h"

/* Where a node, or a batch, stands among the network's heavy layers. */
typedef struct neighbourhood {
    size_t last_layer; /* the number of the latest that it waits for, or 0 */
    bool feeds_layer;
} neighbourhood;

typedef struct launch {
    tc_formula_batch batch;
    neighbourhood layers;
    tc_value **outputs;
    struct launch *next; /* of the same stage */
} launch;

typedef struct fusion {
    tc_graph *graph;
    tc_pool scratch;
    tc_translation *translation;
    tc_node_role *roles;   /* by node */
    neighbourhood *layers; /* by node */
    launch **stages;
    TC_LIST(launch *) launches;
} fusion;

/* ---- Who may share a launch ------------------------------------------------------------------ */

static bool is_layer(const tc_node *node) {
    return tc_node_has_trait(node, TC_OP_PRODUCT | TC_OP_FUSED_LAYERS) ||
           TC_NODE_IS_ANY(node, TC_PRIM_IntegerConv, TC_PRIM_Attention);
}

static const tc_node *producer_of(const tc_node *node, size_t input) {
    return node->inputs[input] ? node->inputs[input]->producer : NULL;
}

static void find_layers(const fusion *f) {
    size_t count = 0;
    TC_FOR_NODES (node, f->graph) {
        size_t last = is_layer(node) ? ++count : 0;
        for (size_t i = 0; i < node->input_count; i++)
            if (producer_of(node, i))
                last = TC_MAX(last, f->layers[producer_of(node, i)->id].last_layer);
        f->layers[node->id].last_layer = last;
    }
    for (const tc_node *node = f->graph->last; node; node = node->previous) {
        if (!is_layer(node) && !f->layers[node->id].feeds_layer) continue;
        for (size_t i = 0; i < node->input_count; i++)
            if (producer_of(node, i)) f->layers[producer_of(node, i)->id].feeds_layer = true;
    }
}

/* Whether sharing a launch would make a layer wait for a layer on another branch. */
static bool delays(neighbourhood a, neighbourhood b) {
    return a.last_layer != b.last_layer && (a.feeds_layer || b.feeds_layer);
}

static tc_status find_launch(fusion *f, const tc_node *node, launch **found) {
    launch **first = &f->stages[f->roles[node->id].stage];
    for (*found = *first; *found; *found = (*found)->next)
        if (!delays((*found)->layers, f->layers[node->id]) &&
            tc_batch_has_room(&(*found)->batch, f->translation))
            return TERCEL_OK;
    TC_NEW(*found, &f->scratch, 1);
    (*found)->next = *first;
    *first = *found;
    TC_PUSH(&f->scratch, &f->launches, *found);
    return TERCEL_OK;
}

/* ---- Fusing ---------------------------------------------------------------------------------- */

/* An output of the graph has memory of its own, so a slice that is one must be copied. */
static bool is_view(const fusion *f, const tc_node *node) {
    const tc_node *sink = f->graph->sink;
    if (tc_is_step(node)) return false;
    for (size_t i = 0; tc_node_is(node, TC_PRIM_Copy) && i < sink->input_count; i++)
        if (tc_before_reshapes(sink->inputs[i]) == node->outputs[0]) return false;
    return true;
}

static tc_status add_output(fusion *f, const tc_node *node) {
    if (!tc_is_small(node) || is_view(f, node) || !tc_translate_with_gain(f->translation, node)) {
        tc_store_inputs(f->roles, node);
        return TERCEL_OK;
    }
    launch *l;
    TC_TRY(find_launch(f, node, &l));
    l->layers.last_layer = TC_MAX(l->layers.last_layer, f->layers[node->id].last_layer);
    l->layers.feeds_layer |= f->layers[node->id].feeds_layer;
    return tc_add_to_batch(&f->scratch, &l->batch, f->translation, node);
}

/* Batches read each other's old outputs, so none is replaced until all have their nodes. */
static tc_status replace_outputs(fusion *f) {
    launch **const begin = f->launches.items, **const end = begin + f->launches.count;
    for (launch **l = begin; l < end; l++) {
        if (!tc_batch_pays(&(*l)->batch)) continue;
        TC_NEW((*l)->outputs, &f->scratch, (*l)->batch.outputs.count);
        TC_TRY(tc_emit_batch(f->graph, &(*l)->batch, (*l)->outputs));
    }
    for (launch **l = begin; l < end; l++)
        for (size_t i = 0; (*l)->outputs && i < (*l)->batch.outputs.count; i++)
            tc_value_replace((*l)->batch.outputs.items[i], (*l)->outputs[i]);
    return tc_graph_sort(f->graph, &f->scratch);
}

/* Backwards, since a node that keeps its kernel has its inputs stored. */
static tc_status fuse(fusion *f) {
    const size_t nodes = f->graph->node_count;
    TC_NEW(f->translation, &f->scratch, 1);
    TC_NEW(f->roles, &f->scratch, nodes);
    TC_NEW(f->layers, &f->scratch, nodes);
    TC_NEW(f->stages, &f->scratch, nodes);
    f->translation->roles = f->roles;
    TC_TRY(tc_assign_roles(&f->scratch, f->graph, f->translation, f->roles));
    find_layers(f);
    for (const tc_node *node = f->graph->last; node; node = node->previous)
        if (f->roles[node->id].is_light && f->roles[node->id].is_stored)
            TC_TRY(add_output(f, node));
    return f->launches.count ? replace_outputs(f) : TERCEL_OK;
}

/* A node also waits for the count of its live rows, so that is its last input meanwhile. */
static tc_status attach_counts(fusion *f) {
    TC_FOR_NODES (node, f->graph) {
        if (!node->live.factor) continue;
        tc_value **inputs;
        TC_NEW(inputs, &f->scratch, node->input_count + 1);
        for (size_t i = 0; i < node->input_count; i++) inputs[i] = node->inputs[i];
        inputs[node->input_count] = tc_live_count(f->graph, node);
        TC_TRY(tc_node_set_inputs(f->graph, node, inputs, node->input_count + 1));
    }
    return TERCEL_OK;
}

static void detach_counts(tc_graph *graph) {
    TC_FOR_NODES (node, graph)
        if (node->live.factor) tc_node_set_input(node, --node->input_count, NULL);
}

static bool has_typed_node(const tc_graph *graph) {
    TC_FOR_NODES (node, graph)
        if (tc_is_translatable(node) && !tc_is_plain(node)) return true;
    return false;
}

TC_PASS(tc_fuse_formulas, graph, traits) {
    if (!traits->discrete || !has_typed_node(graph)) return TERCEL_OK;
    fusion f = {.graph = graph, .scratch = {.allocator = graph->pool->allocator}};
    tc_status status = attach_counts(&f);
    if (status == TERCEL_OK) status = fuse(&f);
    if (status == TERCEL_OK) detach_counts(graph);
    tc_pool_free(&f.scratch);
    return status;
}
