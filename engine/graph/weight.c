/* Reading weights, caching what is made of them, and releasing originals. */
#include "engine/graph/weight.h"

#include "engine/graph/last_bits.h"

bool tc_is_weight_like(const tc_tensor *tensor) {
    enum { FEWEST_ELEMENTS = 64 };
    int long_axes = 0;
    for (int axis = 0; axis < tensor->shape.rank; axis++) long_axes += tensor->shape.dims[axis] > 1;
    const bool holds_levels =
        tc_type_is(tensor->type, TC_INTEGERS) && tc_type_size(tensor->type) == 1;
    return long_axes >= 2 && tc_count(tensor) >= FEWEST_ELEMENTS &&
           (holds_levels || tc_type_is(tensor->type, TC_FLOATS));
}

static tc_status restore_half(const tc_original *original, void *data) {
    const size_t count = original->bytes / tc_type_size(original->type);
    float *wide = tc_allocate(original->memory.allocator, count * sizeof *wide);
    TC_TRY_MEMORY(wide);
    original->unpack(original->packed, wide);
    tc_convert(TERCEL_FLOAT32, wide, original->type, data, (int64_t)count);
    tc_release(original->memory.allocator, wide);
    return TERCEL_OK;
}

static tc_status read_original(const tc_weight *weight, tc_pool *pool, void **data) {
    const tc_original *original = weight->original;
    *data = original->data;
    if (*data) return TERCEL_OK;
    if (!original->unpack)
        return TC_FAIL(TERCEL_ERROR_INTERNAL, "a weight is needed after it was released");
    void *restored = tc_pool_uninitialized(pool, original->bytes, 1);
    TC_TRY_MEMORY(restored);
    if (original->type == TERCEL_FLOAT16)
        TC_TRY(restore_half(original, restored));
    else
        original->unpack(original->packed, restored);
    if (original->last_bits)
        tc_restore_last_bits(restored, original->bytes / sizeof(float), original->last_bits);
    *data = restored;
    return TERCEL_OK;
}

void tc_original_init(tc_original *original, tc_weight_store *store, const tc_tensor *tensor) {
    *original = (tc_original){.base = {.store = store, .original = original, .read = read_original},
                              .type = tensor->type,
                              .data = tensor->data,
                              .bytes = tc_bytes(tensor),
                              .memory.allocator = store->holder.allocator};
    TC_DIGEST_INTEGERS(&original->base.identity, (intptr_t)original);
}

static void release(tc_original *original) {
    tc_pool_free(&original->memory);
    original->data = NULL;
}

/* Makes up for an unpacking that rounds, if that can be done and is needed. Float16 has digits to
 * spare, and an original that only the sole plan reads is about to go in any case. */
static tc_status save_last_bits(tc_original *original, bool *is_exact) {
    *is_exact = original->type == TERCEL_FLOAT16;
    if (*is_exact || original->base.in_sole_plan || original->has_extremes) return TERCEL_OK;
    const size_t count = original->bytes / sizeof(float);
    original->has_extremes = !tc_are_moderate_or_zero(original->data, count);
    if (original->has_extremes) return TERCEL_OK;
    TC_NEW(original->last_bits, &original->base.store->holder, tc_last_bits_bytes(count));
    tc_save_last_bits(original->data, count, original->last_bits);
    *is_exact = true;
    return TERCEL_OK;
}

/* The model holds an entry too if it may have to do without the original that it was built from. */
static tc_status get_locked(tc_weight *weight, tc_pool *holder, const tc_derivative *d,
                            void **item) {
    tc_weight_store *store = weight->store;
    tc_original *original = weight->original;
    TC_TRY(tc_cache_get(store->cache, holder, d->key, d->build, d->argument, item));
    bool replaces = d->unpack && tc_is_releasable(original);
    if (replaces && d->unpack_rounds) TC_TRY(save_last_bits(original, &replaces));
    if (replaces || (weight->in_sole_plan && !store->has_sole_plan))
        TC_TRY(tc_cache_get(store->cache, &store->holder, d->key, d->build, d->argument, item));
    if (replaces) {
        original->unpack = d->unpack;
        original->packed = *item;
        release(original);
    }
    return TERCEL_OK;
}

tc_status tc_cache_get_from_weight(tc_cache *cache, tc_pool *holder, const tc_value *constant,
                                   const tc_derivative *derivative, void **item) {
    if (!constant->weight)
        return tc_cache_get(cache, holder, derivative->key, derivative->build, derivative->argument,
                            item);
    tc_cache_lock(cache);
    const tc_status status = get_locked(constant->weight, holder, derivative, item);
    tc_cache_unlock(cache);
    return status;
}

static tc_status pin(tc_original *original, void **data) {
    tc_cache *cache = original->base.store->cache;
    tc_cache_lock(cache);
    const tc_status status = read_original(&original->base, &original->memory, data);
    if (status == TERCEL_OK) {
        original->data = *data;
        original->pinned = true;
    }
    tc_cache_unlock(cache);
    return status;
}

static tc_status compute_elements(void *argument, tc_cached *cached) {
    const tc_weight *weight = argument;
    return weight->read(weight, &cached->pool, &cached->item);
}

tc_status tc_constant_load(tc_value *constant, tc_pool *holder) {
    tc_weight *weight = constant ? constant->weight : NULL;
    if (!weight || constant->tensor.data) return TERCEL_OK;
    if (weight->recipe_length == 0) return pin(weight->original, &constant->tensor.data);
    tc_derivative elements = {
        .key = weight->identity, .build = compute_elements, .argument = weight};
    tc_digest_add_text(&elements.key, "elements");
    return tc_cache_get_from_weight(weight->store->cache, holder, constant, &elements,
                                    &constant->tensor.data);
}

void tc_release_after_sole_plan(tc_weight_store *store) {
    tc_cache_lock(store->cache);
    for (size_t i = 0; !store->has_sole_plan && i < store->originals.count; i++) {
        tc_original *original = store->originals.items[i];
        if (original->base.in_sole_plan && tc_is_releasable(original)) release(original);
    }
    store->has_sole_plan = true;
    tc_cache_unlock(store->cache);
}
