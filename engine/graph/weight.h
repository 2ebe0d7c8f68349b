/* Weights: the constant matrices of a loaded model, and whatever a plan derives from them.
 *
 * A plan knows a weight by its identity and does not hold its elements. A cast, a slice or a
 * transpose of a weight is only a recipe, which runs when a kernel packs the result for the first
 * time. So planning another shape repeats no work on weights, and the model can release an original
 * that a packed copy makes needless.
 *
 * Scalars, vectors and indices are never weights: passes may read those at will. */
#pragma once

#include "engine/base/cache.h"
#include "engine/graph/graph.h"

/* What the weights of one model share. All of it changes only under the cache's lock. */
typedef struct tc_weight_store {
    tc_cache *cache;
    tc_pool holder; /* of the cache entries that stand in for released originals */
    TC_LIST(struct tc_original *) originals;
    const struct tc_stage *sole_segment; /* see tc_release_after_sole_plan() */
    bool has_sole_plan;
} tc_weight_store;

struct tc_weight {
    tc_weight_store *store;
    tc_digest identity;
    int recipe_length; /* nodes that a read has to run; 0 for a tc_original */
    /* It comes from an original that only a segment with fixed shapes reads. */
    bool in_sole_plan;
    /* The original whose very numbers it has, as they are or widened from float16; or NULL. */
    struct tc_original *original;
    tc_status (*read)(const tc_weight *weight, tc_pool *pool, void **data);
};

/* Gives back the weights from which a cache entry's item was built. */
typedef void tc_unpack(const void *item, float *weights);

/* A weight as it was loaded. */
typedef struct tc_original {
    tc_weight base;
    void *data; /* NULL once it is released */
    tercel_type type;
    size_t bytes;
    tc_pool memory; /* owns `data`, unless that is mapped or a tercel_graph's */
    bool pinned;    /* runs read `data`, so it stays */
    tc_unpack *unpack;
    const void *packed;
    uint8_t *last_bits; /* if `unpack` rounds: see last_bits.h */
    bool has_extremes;  /* which a scale could take out of range, so that they would be lost */
} tc_original;

static inline bool tc_is_releasable(const tc_original *original) {
    return original && !original->pinned && original->memory.bytes > 0;
}

/* Whether a constant of this type and shape can be a weight. */
bool tc_is_weight_like(const tc_tensor *tensor);

void tc_original_init(tc_original *original, tc_weight_store *store, const tc_tensor *tensor);

/* Makes the outputs of a foldable node recipes, and sets `done`, if it derives weights from
 * weights in a way that has an identity. */
tc_status tc_fold_lazily(const tc_graph *graph, const tc_node *node, bool *done);

/* Gives a constant its data, if it lacks that, for as long as `holder` lives. */
tc_status tc_constant_load(tc_value *constant, tc_pool *holder);

/* The elements of a constant, until `pool` is freed or the cache's lock is released. Only for the
 * `build` of a cache entry, which holds that lock. */
static inline tc_status tc_constant_read(const tc_value *constant, tc_pool *pool,
                                         tc_tensor *tensor) {
    *tensor = constant->tensor;
    const tc_weight *weight = constant->weight;
    return weight && !tensor->data ? weight->read(weight, pool, &tensor->data) : TERCEL_OK;
}

/* Something that is built from a constant, once for the model. */
typedef struct tc_derivative {
    tc_digest key;
    tc_status (*build)(void *argument, tc_cached *cached);
    void *argument;
    tc_unpack *unpack;  /* optional, for float32 weights: lets the item replace their original */
    bool unpack_rounds; /* since it divides by a scale, for which tc_is_moderate() holds */
} tc_derivative;

/* tc_cache_get() for a `build` that calls tc_constant_read() on `constant`. */
tc_status tc_cache_get_from_weight(tc_cache *cache, tc_pool *holder, const tc_value *constant,
                                   const tc_derivative *derivative, void **item);

/* A segment with fixed shapes has only one plan. Once that has been made, later contexts find all
 * that they need in the cache, so the originals that only it reads can go. */
void tc_release_after_sole_plan(tc_weight_store *store);
