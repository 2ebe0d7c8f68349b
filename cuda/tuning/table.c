/* The choices for one card and its libraries, kept in step with a file that cards may share. */
#include "cuda/tuning/table.h"

#include "cuda/tuning/file.h"

#include <pthread.h>

struct tc_tuning {
    const tc_settings *settings;
    tc_digest identity;
    pthread_mutex_t lock;
    tc_pool pool;
    tc_tuning_entries entries; /* all of this identity */
};

static const tc_tuning_entry *find(const tc_tuning *t, tc_digest key) {
    for (size_t i = 0; i < t->entries.count; i++)
        if (tc_digest_equal(t->entries.items[i].key, key)) return &t->entries.items[i];
    return NULL;
}

static tc_status add(tc_tuning *t, tc_tuning_entry entry) {
    if (!find(t, entry.key)) TC_PUSH(&t->pool, &t->entries, entry);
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

static void warn(const tc_tuning *t, const char *defect, const char *outcome) {
    tc_log(t->settings, TERCEL_LOG_WARNING, "the tuning cache '%s' %s; %s",
           t->settings->tuning_cache, defect, outcome);
}

static tc_status load(tc_tuning *t, tc_pool *scratch) {
    const bool tunes = t->settings->tune;
    tc_tuning_state state;
    tc_tuning_entries entries;
    TC_TRY(tc_tuning_file_read(scratch, t->settings->tuning_cache, &state, &entries));
    if (tunes) TC_TRY(tc_tuning_check_replaceable(t->settings->tuning_cache, state));
    TC_TRY(take_ours(t, &entries));
    if (t->entries.count == 0 && entries.count > 0)
        warn(t, "was made for another card, or by other versions of the libraries",
             tunes ? "new choices will be added to it" : "tuning would add to it");
    else if (!tunes && state != TC_TUNING_SOUND)
        warn(t, tc_tuning_state_text(state), "the libraries' heuristics choose instead");
    else if (state == TC_TUNING_DAMAGED)
        warn(t, tc_tuning_state_text(state), "it will be rebuilt");
    return TERCEL_OK;
}

/* What other models or processes have added meanwhile is kept. */
static tc_status merge(void *argument, tc_pool *pool, tc_tuning_entries *entries) {
    tc_tuning *t = argument;
    TC_TRY(take_ours(t, entries));
    for (size_t i = 0; i < t->entries.count; i++) TC_PUSH(pool, entries, t->entries.items[i]);
    return TERCEL_OK;
}

static void destroy(void *argument) {
    tc_tuning *t = argument;
    tc_pool_free(&t->pool);
    pthread_mutex_destroy(&t->lock);
}

tc_status tc_tuning_open(tc_pool *pool, const tc_settings *settings, tc_digest identity,
                         tc_tuning **tuning) {
    TC_NEW(*tuning, pool, 1);
    **tuning = (tc_tuning){.settings = settings,
                           .identity = identity,
                           .lock = PTHREAD_MUTEX_INITIALIZER,
                           .pool.allocator = pool->allocator};
    TC_TRY(tc_pool_defer(pool, destroy, *tuning));
    if (!settings->tuning_cache) return TERCEL_OK;
    tc_pool scratch = {.allocator = pool->allocator};
    const tc_status status = load(*tuning, &scratch);
    tc_pool_free(&scratch);
    return status;
}

bool tc_tuning_find(tc_tuning *tuning, tc_digest key, tc_choice *choice) {
    pthread_mutex_lock(&tuning->lock);
    const tc_tuning_entry *found = find(tuning, key);
    if (found) *choice = found->choice;
    pthread_mutex_unlock(&tuning->lock);
    return found != NULL;
}

tc_status tc_tuning_keep(tc_tuning *tuning, tc_digest key, tc_choice choice) {
    const char *path = tuning->settings->tuning_cache;
    const tc_tuning_entry entry = {.identity = tuning->identity, .key = key, .choice = choice};
    tc_pool scratch = {.allocator = tuning->pool.allocator};
    pthread_mutex_lock(&tuning->lock);
    tc_status status = add(tuning, entry);
    if (status == TERCEL_OK && path) status = tc_tuning_file_update(&scratch, path, merge, tuning);
    pthread_mutex_unlock(&tuning->lock);
    tc_pool_free(&scratch);
    return status;
}
