/* The choices for one card and its libraries, kept in step with a file that cards may share. */
#include "engine/tuning/table.h"

#include "engine/base/cache_folder.h"
#include "engine/tuning/file.h"

/* The contest that passes this is still finished. */
enum { BUDGET_MS = 2800 };

struct tc_tuning {
    const tc_settings *settings;
    tc_digest identity;
    const char *path; /* NULL if there is no file that may be written */
    tc_pool pool;
    tc_tuning_entries entries; /* all of this identity */
    bool has_news;
    double spent_ms;
    TC_LIST(const void *) segments;
};

static tc_tuning_entry *find(const tc_tuning *t, tc_digest key) {
    for (size_t i = 0; i < t->entries.count; i++)
        if (tc_digest_equal(t->entries.items[i].key, key)) return &t->entries.items[i];
    return NULL;
}

/* A choice stands, so that all contexts compute alike, until a more thorough one comes. */
static tc_status add(tc_tuning *t, tc_tuning_entry entry) {
    tc_tuning_entry *known = find(t, entry.key);
    if (!known)
        TC_PUSH(&t->pool, &t->entries, entry);
    else if (entry.choice.thorough > known->choice.thorough)
        *known = entry;
    return TERCEL_OK;
}

/* Moves the entries of our identity into the table, and leaves the rest in the list. */
static tc_status take_ours(tc_tuning *t, tc_tuning_entries *entries) {
    size_t others = 0;
    for (size_t i = 0; i < entries->count; i++) {
        if (tc_digest_equal(entries->items[i].identity, t->identity))
            TC_TRY(add(t, entries->items[i]));
        else
            entries->items[others++] = entries->items[i];
    }
    entries->count = others;
    return TERCEL_OK;
}

static tc_status load(tc_tuning *t, tc_pool *scratch) {
    tc_tuning_state state;
    tc_tuning_entries entries;
    TC_TRY(tc_tuning_file_read(scratch, t->path, &state, &entries));
    TC_TRY(tc_tuning_check_replaceable(t->path, state));
    if (state == TC_TUNING_DAMAGED || state == TC_TUNING_OUTDATED)
        tc_log(t->settings, state == TC_TUNING_DAMAGED ? TERCEL_LOG_WARNING : TERCEL_LOG_INFO,
               "the tuning cache '%s' %s; its choices are measured again", t->path,
               tc_tuning_state_text(state));
    return take_ours(t, &entries);
}

/* What other models or processes have added meanwhile is kept. */
static tc_status merge(void *argument, tc_pool *pool, tc_tuning_entries *entries) {
    tc_tuning *t = argument;
    TC_TRY(take_ours(t, entries));
    for (size_t i = 0; i < t->entries.count; i++) TC_PUSH(pool, entries, t->entries.items[i]);
    return TERCEL_OK;
}

static tc_status store(tc_tuning *t, tc_pool *scratch) {
    return tc_tuning_file_update(scratch, t->path, merge, t);
}

/* A model runs as well without its file, and servers often have no home that they may write to. */
static tc_status use_file(tc_tuning *t, tc_status (*work)(tc_tuning *, tc_pool *)) {
    if (!t->path) return TERCEL_OK;
    tc_pool scratch = {.allocator = t->pool.allocator};
    const tc_status status = work(t, &scratch);
    tc_pool_free(&scratch);
    const bool is_named = t->settings->tuning_cache;
    if (status != TERCEL_ERROR_IO || (is_named && t->settings->tune)) return status;
    tc_log(t->settings, is_named ? TERCEL_LOG_WARNING : TERCEL_LOG_INFO, "%s", tc_message_buffer());
    t->path = NULL;
    return TERCEL_OK;
}

tc_status tc_tuning_open(tc_pool *pool, const tc_settings *settings, tc_digest identity,
                         tc_tuning **tuning) {
    tc_tuning *t;
    TC_NEW(t, pool, 1);
    *t = (tc_tuning){.settings = settings,
                     .identity = identity,
                     .path = settings->tuning_cache,
                     .pool.allocator = pool->allocator};
    *tuning = t;
    TC_TRY(tc_pool_defer(pool, tc_pool_cleanup, &t->pool));
    if (!t->path) TC_TRY(tc_cache_file_path(pool, settings, identity, ".tuning", &t->path));
    return use_file(t, load);
}

bool tc_tuning_find(const tc_tuning *tuning, tc_digest key, tc_choice *choice) {
    const tc_tuning_entry *found = find(tuning, key);
    if (found) *choice = found->choice;
    return found != NULL;
}

tc_status tc_tuning_keep(tc_tuning *tuning, tc_digest key, tc_choice choice) {
    tuning->has_news = true;
    return add(tuning,
               (tc_tuning_entry){.identity = tuning->identity, .key = key, .choice = choice});
}

tc_status tc_tuning_save(tc_tuning *tuning) {
    if (tuning->has_news) TC_TRY(use_file(tuning, store));
    tuning->has_news = false;
    return TERCEL_OK;
}

bool tc_tuning_has_time(const tc_tuning *tuning) {
    return tuning->settings->tune || tuning->spent_ms < BUDGET_MS;
}

void tc_tuning_spend(tc_tuning *tuning, double milliseconds) {
    const bool had_time = tc_tuning_has_time(tuning);
    tuning->spent_ms += milliseconds;
    if (had_time && !tc_tuning_has_time(tuning))
        tc_log(tuning->settings, TERCEL_LOG_INFO,
               "the time for tuning is spent; the next load goes on, or the option tune does all");
}

tc_status tc_tuning_meet(tc_tuning *tuning, const void *segment, bool *is_new) {
    *is_new = true;
    for (size_t i = 0; i < tuning->segments.count; i++)
        *is_new &= tuning->segments.items[i] != segment;
    if (*is_new) TC_PUSH(&tuning->pool, &tuning->segments, segment);
    return TERCEL_OK;
}
