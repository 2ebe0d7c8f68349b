/* Where Tercel keeps what it can make again: $XDG_CACHE_HOME/tercel, or ~/.cache/tercel. */
#pragma once

#include "engine/base/hash.h"
#include "engine/base/settings.h"

/* The path of the file "<name in hexadecimal><suffix>" there. It makes the folder, for the user
 * alone. `path` is NULL if there can be none, or if the settings disable "tuning-cache". */
tc_status tc_cache_file_path(tc_pool *pool, const tc_settings *settings, tc_digest name,
                             const char *suffix, const char **path);
