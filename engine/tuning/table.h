/* The winners of a model's contests, and the file that keeps them between processes. Everything
 * here but opening is for the holder of the lock of the model's cache. */
#pragma once

#include "engine/base/hash.h"
#include "engine/base/settings.h"

typedef struct tc_choice {
    uint32_t kernel; /* a digest of its name; 0 for the usual kernel, or for a fusion's parts */
    uint16_t variant;
    uint16_t thorough; /* all candidates were timed */
} tc_choice;

typedef struct tc_tuning tc_tuning;

/* Reads the file that the settings name, or else the user's own for this `identity`. */
tc_status tc_tuning_open(tc_pool *pool, const tc_settings *settings, tc_digest identity,
                         tc_tuning **tuning);

bool tc_tuning_find(const tc_tuning *tuning, tc_digest key, tc_choice *choice);
tc_status tc_tuning_keep(tc_tuning *tuning, tc_digest key, tc_choice choice);

/* Adds the new choices to the file. It is an error if that fails only where the settings name the
 * file and ask for `tune`. */
tc_status tc_tuning_save(tc_tuning *tuning);

/* Without `tune`, a model's contests may take about three seconds in all. */
bool tc_tuning_has_time(const tc_tuning *tuning);
void tc_tuning_spend(tc_tuning *tuning, double milliseconds);

/* Whether nobody has asked this about `segment` before. */
tc_status tc_tuning_meet(tc_tuning *tuning, const void *segment, bool *is_new);
