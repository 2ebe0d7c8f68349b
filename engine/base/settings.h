/* The caller's options, copied and with every default filled in. */
#pragma once

#include "engine/base/memory.h"

/* Here `limits` and `allocator` are never NULL, and `device` and `disable` never NULL either.
 * The allocator is the caller's behind a meter. */
typedef tercel_options tc_settings;

/* Copies a struct that starts with its size, from a caller built against any release: fields that
 * it lacks become zero, and fields that we lack must be zero. NULL gives all zeros. */
tc_status tc_read_sized(const char *what, const void *theirs, void *ours, size_t our_size);

/* Starts the pool of a new model or graph, and puts the settings in it. On success the pool is
 * inside its own memory: tc_pool_free() releases everything. */
struct tc_catalog;
tc_status tc_settings_open(const tercel_options *options, const struct tc_catalog *catalog,
                           tc_pool **pool, const tc_settings **settings);

/* What was given to tc_settings_open(): see engine/graph/catalog.h. */
const struct tc_catalog *tc_catalog_of(const tc_settings *settings);

/* For such a pool when others may need what it holds. It starts with one reference, and is freed
 * with the last. Safe from any thread. */
void tc_root_retain(tc_pool *pool);
void tc_root_release(tc_pool *pool);
/* Keeps `pool` until `holder` has run the cleanups that are deferred after this. */
tc_status tc_root_keep(tc_pool *holder, tc_pool *pool);

/* Whether `disable` lists the optimization, or "all". */
bool tc_is_disabled(const tc_settings *settings, const char *optimization);

/* False for NULL. */
static inline bool tc_is_raised(const tercel_cancel_flag *flag) {
    return flag && __atomic_load_n(&flag->raised, __ATOMIC_RELAXED);
}

void tc_log(const tc_settings *settings, tercel_log_level level, const char *format, ...)
    TC_PRINTF(3);
