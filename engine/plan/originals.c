/* Takes over the memory of a model's constant matrices, so that each can be released by itself. */
#include "engine/graph/op.h"
#include "engine/plan/load.h"

#include <stdlib.h>

typedef enum role {
    ORPHANED,     /* folding has read it, and perhaps nothing else will */
    IN_SOLE_PLAN, /* an input of a node in the segment with fixed shapes */
    IN_ANY_PLAN,
    READ_DIRECTLY /* by runs, with no plan in between */
} role;

/* Reshapes and subgraphs make several values of the same data, and each can have many uses. */
typedef struct sighting {
    tc_tensor tensor;
    tc_value *value; /* NULL for an attribute */
    role role;
} sighting;

typedef struct adoption {
    tc_weight_store *store;
    tc_pool *pool, scratch;
    TC_LIST(sighting) sightings;
    TC_LIST(tc_original *) orphans;
    bool has_graph_reader;
} adoption;

static tc_status note_values(adoption *a, tc_value *const *values, size_t count, role use) {
    for (size_t i = 0; i < count; i++) {
        tc_value *value = values[i];
        if (!value || !value->constant || tc_bytes(&value->tensor) == 0) continue;
        const bool is_lazy = use == ORPHANED || tc_is_weight_like(&value->tensor);
        TC_PUSH(&a->scratch, &a->sightings,
                ((sighting){value->tensor, value, is_lazy ? use : READ_DIRECTLY}));
    }
    return TERCEL_OK;
}

static tc_status note_node(adoption *a, const tc_node *node, role use) {
    a->has_graph_reader |= (node->op->traits & TC_OP_READS_GRAPH) != 0;
    for (size_t i = 0; i < node->attribute_count; i++)
        if (node->attributes[i].tensor)
            TC_PUSH(&a->scratch, &a->sightings,
                    ((sighting){*node->attributes[i].tensor, NULL, READ_DIRECTLY}));
    return note_values(a, node->inputs, node->input_count, use);
}

static tc_status note_schedule(adoption *a, const tc_schedule *schedule) {
    const tc_graph *graph = schedule->graph;
    TC_TRY(note_values(a, graph->folded_inputs.items, graph->folded_inputs.count, ORPHANED));
    TC_TRY(note_values(a, graph->sink->inputs, graph->sink->input_count, READ_DIRECTLY));
    for (size_t s = 0; s < schedule->length; s++) {
        const tc_stage *stage = schedule->stages.items[s];
        if (stage->dynamic) TC_TRY(note_node(a, stage->dynamic, READ_DIRECTLY));
        for (size_t i = 0; i < stage->nodes.count; i++)
            TC_TRY(note_node(a, stage->nodes.items[i],
                             stage == a->store->sole_segment ? IN_SOLE_PLAN : IN_ANY_PLAN));
        for (size_t i = 0; i < stage->subgraphs.count; i++)
            TC_TRY(note_schedule(a, stage->subgraphs.items[i]));
    }
    return TERCEL_OK;
}

static int compare_addresses(const void *a, const void *b) {
    return ((uintptr_t)a > (uintptr_t)b) - ((uintptr_t)a < (uintptr_t)b);
}

static int by_data(const void *a, const void *b) {
    return compare_addresses(((const sighting *)a)->tensor.data,
                             ((const sighting *)b)->tensor.data);
}

/* The sightings [first, end) are all those of one piece of data. */
static tc_status adopt(adoption *a, const sighting *first, const sighting *end) {
    role strongest = ORPHANED;
    bool is_matrix = false;
    for (const sighting *s = first; s < end; s++) {
        strongest = TC_MAX(strongest, s->role);
        is_matrix |= tc_is_weight_like(&s->tensor);
    }
    if (!is_matrix) return TERCEL_OK;
    tc_original *original;
    TC_NEW(original, a->pool, 1);
    tc_original_init(original, a->store, &first->tensor);
    original->pinned = strongest == READ_DIRECTLY;
    original->base.in_sole_plan = strongest == IN_SOLE_PLAN;
    TC_PUSH(a->pool, &a->store->originals, original);
    if (strongest == ORPHANED) TC_PUSH(&a->scratch, &a->orphans, original);
    for (const sighting *s = first; s < end; s++)
        if (s->value) s->value->weight = &original->base;
    return TERCEL_OK;
}

static int to_original(const void *data, const void *element) {
    return compare_addresses(data, (*(tc_original *const *)element)->data);
}

/* The originals are in the order of their addresses. */
static tc_pool *owner_of_block(void *argument, const void *block, size_t bytes) {
    const tc_weight_store *store = argument;
    tc_original **found =
        bsearch(block, store->originals.items, store->originals.count, sizeof *found, to_original);
    return found && (*found)->bytes == bytes ? &(*found)->memory : NULL;
}

static tc_status adopt_all(adoption *a, const tc_schedule *schedule) {
    TC_TRY(note_schedule(a, schedule));
    /* Gradient keeps pointers to constants in its parameters, where they cannot be seen. */
    if (a->has_graph_reader || a->sightings.count == 0) return TERCEL_OK;
    qsort(a->sightings.items, a->sightings.count, sizeof(sighting), by_data);
    const sighting *last = a->sightings.items + a->sightings.count;
    for (const sighting *first = a->sightings.items, *end = first; first < last; first = end) {
        while (end < last && end->tensor.data == first->tensor.data) end++;
        TC_TRY(adopt(a, first, end));
    }
    if (a->store->originals.count) tc_pool_hand_over(a->pool, owner_of_block, a->store);
    for (const sighting *s = a->sightings.items; s < last; s++)
        if (s->value && s->value->weight && tc_is_releasable(s->value->weight->original))
            s->value->tensor.data = NULL;
    for (size_t i = 0; i < a->orphans.count; i++) tc_pool_free(&a->orphans.items[i]->memory);
    return TERCEL_OK;
}

static void free_store(void *argument) {
    tc_weight_store *store = argument;
    tc_pool_free(&store->holder);
    for (size_t i = 0; i < store->originals.count; i++)
        tc_pool_free(&store->originals.items[i]->memory);
}

tc_status tc_adopt_originals(const tc_schedule *schedule, const tc_stage *sole_segment,
                             tc_cache *cache) {
    tc_pool *pool = schedule->graph->pool;
    adoption a = {.pool = pool, .scratch.allocator = pool->allocator};
    TC_NEW(a.store, pool, 1);
    *a.store = (tc_weight_store){
        .cache = cache, .holder.allocator = pool->allocator, .sole_segment = sole_segment};
    TC_TRY(tc_pool_defer(pool, free_store, a.store));
    const tc_status status = adopt_all(&a, schedule);
    tc_pool_free(&a.scratch);
    return status;
}
