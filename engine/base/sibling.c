/* Finds a library beside the one that holds this code. */
#include "engine/base/sibling.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

void *tc_open_sibling(const char *name) {
    char path[PATH_MAX] = "";
    Dl_info self;
    const char *slash = dladdr(__func__, &self) ? strrchr(self.dli_fname, '/') : NULL;
    if (slash)
        snprintf(path, sizeof path, "%.*s/%s", (int)(slash - self.dli_fname), self.dli_fname, name);
    return dlopen(access(path, F_OK) == 0 ? path : name, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
}
