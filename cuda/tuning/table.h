/* The timed choices of kernels, and the file that keeps them between processes. */
#pragma once

#include "engine/base/hash.h"
#include "engine/base/settings.h"

/* A place in a library's own list of candidates. No value can name a kernel that is wrong. */
typedef struct tc_choice {
    uint32_t level; /* a tc_fusion_level */
    uint32_t rank;
} tc_choice;

/* Safe to share between threads. */
typedef struct tc_tuning tc_tuning;

/* Reads settings->tuning_cache, if there is one. `identity` stands for the card and the libraries.
 * A file that has nothing for it gives a warning, or an error if tuning may not replace it. */
tc_status tc_tuning_open(tc_pool *pool, const tc_settings *settings, tc_digest identity,
                         tc_tuning **tuning);

bool tc_tuning_find(tc_tuning *tuning, tc_digest key, tc_choice *choice);

/* Adds the choice, to the file too. */
tc_status tc_tuning_keep(tc_tuning *tuning, tc_digest key, tc_choice choice);
