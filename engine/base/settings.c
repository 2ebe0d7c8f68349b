/* Reading options from callers of any release. */
#include "engine/base/settings.h"

#include "engine/base/lock.h"
#include "engine/base/meter.h"
#include "engine/base/system_memory.h"
#include "engine/base/tensor.h"

#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

enum { MOST_NESTING = 128 }; /* each level takes over 1 KiB of stack */

#define OR_DEFAULT(field, fallback) ((field) = (field) ? (field) : (fallback))

/* The first block of the pool, which holds the pool itself. */
typedef struct root {
    tc_pool pool;
    atomic_size_t references;
    tercel_allocator allocator;
    tercel_limits limits;
    tc_settings settings;
    const struct tc_catalog *catalog;
    float score_threshold, iou_threshold;
    tercel_log_fn log; /* the caller's */
    void *log_user;
} root;

typedef struct log_record {
    const root *root;
    tercel_log_level level;
    const char *message;
} log_record;

static void deliver(void *argument) {
    const log_record *record = argument;
    record->root->log(record->root->log_user, record->level, record->message);
}

static void log_without_blocking_forks(void *user, tercel_log_level level, const char *message) {
    tc_allow_fork(deliver, &(log_record){.root = user, .level = level, .message = message});
}

tc_status tc_read_sized(const char *what, const void *theirs, void *ours, size_t our_size) {
    enum { LARGEST_PLAUSIBLE = 4096 };
    memset(ours, 0, our_size);
    if (!theirs) return TERCEL_OK;
    const size_t their_size = *(const size_t *)theirs;
    if (their_size < sizeof(size_t) || their_size > LARGEST_PLAUSIBLE)
        return TC_FAIL(TERCEL_ERROR_ARGUMENT,
                       "%s has no struct_size: start it with TERCEL_INIT(%s)", what, what);
    for (size_t i = our_size; i < their_size; i++)
        if (((const char *)theirs)[i])
            return TC_FAIL(TERCEL_ERROR_ARGUMENT, "%s sets a field that is newer than Tercel %s",
                           what, TERCEL_VERSION);
    memcpy(ours, theirs, TC_MIN(their_size, our_size));
    return TERCEL_OK;
}

static tc_status read_threshold(const char *name, const float *given, float *copy) {
    if (!given) return TERCEL_OK;
    *copy = *given;
    if (*given >= 0 && *given <= 1) return TERCEL_OK;
    return TC_FAIL(TERCEL_ERROR_ARGUMENT, "%s must be from 0 to 1, not %g", name, *given);
}

static tc_status read_options(const tercel_options *options, root *r) {
    tc_settings *s = &r->settings;
    TC_TRY(tc_read_sized("tercel_options", options, s, sizeof *s));
    TC_TRY(tc_read_sized("tercel_limits", s->limits, &r->limits, sizeof r->limits));
    TC_TRY(tc_read_sized("tercel_allocator", s->allocator ? s->allocator : &tc_default_allocator,
                         &r->allocator, sizeof r->allocator));
    if (!r->allocator.allocate || !r->allocator.release)
        return TC_FAIL(TERCEL_ERROR_ARGUMENT, "tercel_allocator needs both allocate and release");
    if ((unsigned)s->precision > TERCEL_PRECISION_FAST)
        return TC_FAIL(TERCEL_ERROR_ARGUMENT, "unknown precision %d", s->precision);
    TC_TRY(read_threshold("score_threshold", s->score_threshold, &r->score_threshold));
    TC_TRY(read_threshold("iou_threshold", s->iou_threshold, &r->iou_threshold));
    OR_DEFAULT(s->device, "auto");
    OR_DEFAULT(s->disable, "");
    OR_DEFAULT(s->plan_cache_size, 16);
    OR_DEFAULT(r->limits.nesting, 32);
    r->limits.nesting = TC_MIN(r->limits.nesting, MOST_NESTING);
    OR_DEFAULT(r->limits.nodes, 2000000);
    OR_DEFAULT(r->limits.tensor_bytes, (size_t)16 << 30);
    OR_DEFAULT(r->limits.folded_bytes, (size_t)64 << 20);
    OR_DEFAULT(r->limits.loop_trips, 10000000);
    OR_DEFAULT(r->limits.rank, TC_MAX_RANK);
    OR_DEFAULT(r->limits.image_pixels, (size_t)1 << 28);
    OR_DEFAULT(r->limits.host_bytes, SIZE_MAX);
    OR_DEFAULT(r->limits.device_bytes, SIZE_MAX);
    if (r->limits.rank > TC_MAX_RANK)
        return TC_FAIL(TERCEL_ERROR_ARGUMENT, "the limit on rank can be at most %d", TC_MAX_RANK);
    return TERCEL_OK;
}

static tc_status own_names(root *r, const char *field, const char *const **list, size_t count) {
    const char **names;
    TC_NEW(names, &r->pool, count);
    for (size_t i = 0; i < count; i++) {
        const char *name = *list ? (*list)[i] : NULL;
        if (!name) return TC_FAIL(TERCEL_ERROR_ARGUMENT, "%s holds a NULL", field);
        names[i] = tc_pool_text(&r->pool, name, strlen(name));
        TC_TRY_MEMORY(names[i]);
    }
    *list = names;
    return TERCEL_OK;
}

static tc_status own_what_options_point_to(root *r) {
    tc_settings *s = &r->settings;
    s->limits = &r->limits;
    s->allocator = &r->allocator;
    r->log = s->log;
    r->log_user = s->log_user;
    s->log = s->log ? log_without_blocking_forks : NULL;
    s->log_user = r;
    if (s->score_threshold) s->score_threshold = &r->score_threshold;
    if (s->iou_threshold) s->iou_threshold = &r->iou_threshold;
    const char **texts[] = {&s->device, &s->instruction_set, &s->disable, &s->tuning_cache};
    for (size_t i = 0; i < TC_COUNT(texts); i++) {
        if (!*texts[i]) continue;
        *texts[i] = tc_pool_text(&r->pool, *texts[i], strlen(*texts[i]));
        TC_TRY_MEMORY(*texts[i]);
    }
    TC_TRY(own_names(r, "fed_defaults", &s->fed_defaults, s->fed_default_count));
    return own_names(r, "float32_nodes", &s->float32_nodes, s->float32_node_count);
}

tc_status tc_settings_open(const tercel_options *options, const struct tc_catalog *catalog,
                           tc_pool **pool, const tc_settings **settings) {
    root first = {.references = 1, .catalog = catalog};
    TC_TRY(read_options(options, &first));
    const tercel_allocator source = first.allocator;
    void *anchor;
    TC_TRY(tc_meter_open(&source, &first.limits, &first.allocator, &anchor));
    first.pool.allocator = &first.allocator;
    root *r = tc_pool_uninitialized(&first.pool, 1, sizeof *r);
    tc_release(&first.allocator, anchor);
    TC_TRY_MEMORY(r);
    *r = first;
    r->pool.allocator = &r->allocator;
    const tc_status status = own_what_options_point_to(r);
    if (status != TERCEL_OK) {
        tc_pool_free(&r->pool);
        return status;
    }
    *pool = &r->pool;
    *settings = &r->settings;
    return TERCEL_OK;
}

const struct tc_catalog *tc_catalog_of(const tc_settings *settings) {
    return ((const root *)((const char *)settings - offsetof(root, settings)))->catalog;
}

void tc_root_retain(tc_pool *pool) {
    ((root *)pool)->references++;
}

void tc_root_release(tc_pool *pool) {
    if (--((root *)pool)->references == 0) tc_pool_free(pool);
}

static void release_kept(void *pool) {
    tc_root_release(pool);
}

tc_status tc_root_keep(tc_pool *holder, tc_pool *pool) {
    tc_root_retain(pool);
    return tc_pool_defer(holder, release_kept, pool);
}

static bool list_has(const char *list, const char *word) {
    while (*list) {
        list += strspn(list, ", ");
        const size_t length = strcspn(list, ", ");
        if (length == strlen(word) && memcmp(list, word, length) == 0) return true;
        list += length;
    }
    return false;
}

bool tc_is_disabled(const tc_settings *settings, const char *optimization) {
    return list_has(settings->disable, optimization) || list_has(settings->disable, "all");
}

void tc_log(const tc_settings *settings, tercel_log_level level, const char *format, ...) {
    if (!settings->log) return;
    char text[TC_MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    settings->log(settings->log_user, level, text);
}
