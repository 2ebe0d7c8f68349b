/* External data lies in the model's folder, beside the file that a link to the model leads to, or
 * among the blobs of the Hugging Face cache that the model is in. */
#include "parser/locations.h"

#include "parser/source.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

tc_status tc_check_location(const char *location) {
    TC_REQUIRE(location[0] != '/', "it must be relative to the model's folder");
    for (const char *part = location; *part; part += strspn(part, "/")) {
        const size_t length = strcspn(part, "/");
        TC_REQUIRE(length != 2 || memcmp(part, "..", 2) != 0,
                   "'..' could lead outside the model's folder");
        part += length;
    }
    return TERCEL_OK;
}

/* Whether `file` begins with the part of `path` before `end`, and goes on with `more`. */
static bool lies_under(const char *file, const char *path, const char *end, const char *more) {
    const size_t length = (size_t)(end - path);
    return strncmp(file, path, length) == 0 && strncmp(file + length, more, strlen(more)) == 0;
}

static bool lies_beside(const char *file, const char *model) {
    const char *slash = strrchr(model, '/');
    return slash && lies_under(file, model, slash, "/");
}

/* The cache has CACHE/models--OWNER--NAME/snapshots/REVISION/..., which are links to files in that
 * repository's folder `blobs`, or in CACHE/blobs. A `blobs` that is itself a link does not count.
 */
static bool lies_in_hub_cache(const char *file, const char *folder) {
    static const char snapshots[] = "/snapshots/";
    for (const char *at = strstr(folder, snapshots); at; at = strstr(at + 1, snapshots)) {
        const char *repository = memrchr(folder, '/', (size_t)(at - folder));
        if (repository && memmem(repository, (size_t)(at - repository), "--", 2) &&
            (lies_under(file, folder, at, "/blobs/") ||
             lies_under(file, folder, repository, "/blobs/")))
            return true;
    }
    return false;
}

tc_status tc_resolve_location(const char *folder, const char *model, const char *location,
                              char *resolved) {
    char path[PATH_MAX], home[PATH_MAX];
    TC_REQUIRE((size_t)snprintf(path, sizeof path, "%s%s", folder, location) < sizeof path,
               "its path is too long");
    if (!realpath(folder, home) || !realpath(path, resolved))
        return tc_system_failure("cannot open the file");
    const char *end = strcmp(home, "/") == 0 ? home : home + strlen(home);
    TC_REQUIRE(lies_under(resolved, home, end, "/") || lies_beside(resolved, model) ||
                   lies_in_hub_cache(resolved, home),
               "it lies outside the model's folder");
    return TERCEL_OK;
}
