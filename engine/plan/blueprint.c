/* The model's list of blueprints, which changes under the lock of its cache. */
#include "engine/plan/blueprint.h"

#include "engine/graph/copy.h"

#include <sys/queue.h>

enum { BUCKET_BITS = 8 };

/* It lies in the pool of its draft. */
struct tc_blueprint {
    struct tc_blueprints *list;
    const tc_stage *segment;
    tc_plan *draft; /* has ports, and no steps */
    const tc_graph *graph;
    struct tc_weight_store *weights;
    size_t shares;
    bool is_kept; /* the model has one of those */
    LIST_ENTRY(tc_blueprint) in_bucket;
};

typedef LIST_HEAD(, tc_blueprint) bucket;

typedef struct tc_blueprints {
    tc_cache *cache;
    tc_pool keeper;                   /* holds what tc_keep_plan() has kept */
    bucket buckets[1 << BUCKET_BITS]; /* by segment */
} tc_blueprints;

tc_status tc_open_blueprints(tc_pool *pool, tc_devices *devices) {
    TC_NEW(devices->blueprints, pool, 1);
    devices->blueprints->cache = devices->main->cache;
    devices->blueprints->keeper.allocator = pool->allocator;
    return tc_pool_defer(pool, tc_pool_cleanup, &devices->blueprints->keeper);
}

static bucket *bucket_of(tc_blueprints *list, const tc_stage *segment) {
    return &list->buckets[(uintptr_t)segment * UINT64_C(0x9e3779b97f4a7c15) >> (64 - BUCKET_BITS)];
}

tc_blueprint *tc_find_blueprint(const tc_devices *devices, const tc_stage *segment,
                                const tc_tensor *inputs) {
    tc_blueprints *list = devices->blueprints;
    tc_cache_lock(list->cache);
    tc_blueprint *b = LIST_FIRST(bucket_of(list, segment));
    while (b && (b->segment != segment || b->draft->revision != devices->main->revision ||
                 !tc_plan_fits(b->draft, segment, inputs)))
        b = LIST_NEXT(b, in_bucket);
    if (b) b->shares++;
    tc_cache_unlock(list->cache);
    return b;
}

tc_status tc_add_blueprint(tc_planner *p, tc_blueprint **blueprint) {
    tc_blueprint *b;
    TC_NEW(b, &p->plan->pool, 1);
    *b = (tc_blueprint){.list = p->devices->blueprints,
                        .segment = p->segment,
                        .draft = p->plan,
                        .graph = p->graph,
                        .weights = p->weights,
                        .shares = 1};
    p->plan = NULL;
    tc_cache_lock(b->list->cache);
    LIST_INSERT_HEAD(bucket_of(b->list, b->segment), b, in_bucket);
    tc_cache_unlock(b->list->cache);
    *blueprint = b;
    return TERCEL_OK;
}

void tc_release_blueprint(tc_blueprint *blueprint) {
    if (!blueprint) return;
    tc_cache *cache = blueprint->list->cache;
    tc_cache_lock(cache);
    const bool is_last = --blueprint->shares == 0;
    if (is_last) LIST_REMOVE(blueprint, in_bucket);
    tc_cache_unlock(cache);
    if (is_last) tc_free_plan(blueprint->draft);
}

size_t tc_plan_bytes(const tc_plan *plan) {
    const tc_blueprint *b = plan->blueprint;
    return plan->pool.bytes + (b ? b->draft->pool.bytes + b->graph->cached_bytes : 0);
}

/* ---- Keeping --------------------------------------------------------------------------------- */

static void release_kept(void *blueprint) {
    tc_release_blueprint(blueprint);
}

static tc_status keep_locked(const tc_plan *plan) {
    tc_blueprint *b = plan->blueprint;
    if (b->is_kept) return TERCEL_OK;
    TC_TRY(tc_cache_keep(b->list->cache, &plan->pool, &b->list->keeper));
    b->shares++;
    TC_TRY(tc_pool_defer(&b->list->keeper, release_kept, b));
    b->is_kept = true;
    return TERCEL_OK;
}

tc_status tc_keep_plan(const tc_plan *plan) {
    if (!plan->blueprint || tc_plan_is_outdated(plan)) return TERCEL_OK;
    tc_cache *cache = plan->blueprint->list->cache;
    tc_cache_lock(cache);
    const tc_status status = keep_locked(plan);
    tc_cache_unlock(cache);
    return status;
}

/* ---- Copying --------------------------------------------------------------------------------- */

tc_status tc_copy_blueprint(const tc_blueprint *blueprint, tc_planner *p) {
    const tc_plan *draft = blueprint->draft;
    tc_plan *plan = p->plan;
    tc_copying c = {p->graph};
    TC_TRY(tc_copy_shaped(&c, &p->scratch, blueprint->graph));
    for (size_t i = 0; i < draft->input_count; i++)
        TC_TRY(tc_find_copy(&c, draft->inputs[i].value, &plan->inputs[i].value));
    for (size_t i = 0; i < draft->output_count; i++)
        plan->outputs[i].extent = draft->outputs[i].extent;
    plan->revision = draft->revision;
    p->weights = blueprint->weights;
    return TERCEL_OK;
}
