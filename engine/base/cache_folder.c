/* Follows the XDG Base Directory Specification. */
#include "engine/base/cache_folder.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_absolute(const char *path) {
    return path && path[0] == '/';
}

/* Saved plans are code, so nobody else may be able to put one there. */
static bool is_private(const char *folder) {
    struct stat about;
    return stat(folder, &about) == 0 && S_ISDIR(about.st_mode) && !(about.st_mode & S_IWOTH) &&
           (about.st_uid == geteuid() || about.st_uid == 0);
}

tc_status tc_cache_file_path(tc_pool *pool, const tc_settings *settings, tc_digest name,
                             const char *suffix, const char **path) {
    const char *caches = secure_getenv("XDG_CACHE_HOME"), *home = secure_getenv("HOME"), *folder;
    *path = NULL;
    if (tc_is_disabled(settings, "tuning-cache") || !(is_absolute(caches) || is_absolute(home)))
        return TERCEL_OK;
    if (!is_absolute(caches)) TC_TRY_MEMORY(caches = tc_pool_join(pool, home, "/.cache"));
    TC_TRY_MEMORY(folder = tc_pool_join(pool, caches, "/tercel"));
    (void)mkdir(caches, S_IRWXU);
    (void)mkdir(folder, S_IRWXU);
    if (!is_private(folder)) return TERCEL_OK;
    TC_TRY_MEMORY(*path = tc_pool_format(pool, "%s/%016" PRIx64 "%016" PRIx64 "%s", folder,
                                         name.high, name.low, suffix));
    return TERCEL_OK;
}
