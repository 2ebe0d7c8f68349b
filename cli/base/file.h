/* Reading whole files, and what paths lead to. */
#pragma once

#include <stdio.h>

#include "cli/base/error.h"

typedef struct tc_bytes {
    unsigned char *data;
    size_t size;
} tc_bytes;

/* The caller frees `data`, which ends in an extra zero. Pipes work too. */
tc_exit tc_read_file(const char *path, tc_bytes *bytes);

bool tc_bytes_start_with(tc_bytes bytes, const char *magic);

bool tc_is_file(const char *path);
bool tc_is_folder(const char *path);

/* The file that `path` leads to, or would once made, so that replacing it keeps a link a link. The
 * caller frees it. */
char *tc_final_path(const char *path);

/* The caller frees it. */
char *tc_path_in(const char *folder, const char *name);
