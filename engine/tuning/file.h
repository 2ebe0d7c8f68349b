/* The tuning cache on disk. One file serves any number of cards, versions, models and processes. */
#pragma once

#include "engine/tuning/table.h"

typedef struct tc_tuning_entry {
    tc_digest identity; /* of the card and the versions that it was measured with */
    tc_digest key;
    tc_choice choice;
} tc_tuning_entry;

typedef TC_LIST(tc_tuning_entry) tc_tuning_entries;

typedef enum tc_tuning_state {
    TC_TUNING_SOUND,
    TC_TUNING_MISSING,
    TC_TUNING_EMPTY,
    TC_TUNING_OUTDATED,
    TC_TUNING_DAMAGED,
    /* These two are never replaced. */
    TC_TUNING_UNKNOWN_FORMAT,
    TC_TUNING_OTHER_FILE
} tc_tuning_state;

/* Only a sound file has entries. They go into `pool`. */
tc_status tc_tuning_file_read(tc_pool *pool, const char *path, tc_tuning_state *state,
                              tc_tuning_entries *entries);

/* As in "is damaged". */
const char *tc_tuning_state_text(tc_tuning_state state);

/* Fails, saying why, for a file that must not be replaced. */
tc_status tc_tuning_check_replaceable(const char *path, tc_tuning_state state);

/* Has `edit` change the file's entries, and replaces the file by a complete new one. Other writers
 * wait meanwhile. A symbolic link stays one, and the file keeps its permissions. */
tc_status tc_tuning_file_update(tc_pool *pool, const char *path,
                                tc_status (*edit)(void *argument, tc_pool *pool,
                                                  tc_tuning_entries *entries),
                                void *argument);
