/* What the machine and the process's control groups, of version 1 or 2, allow. `root` goes before
 * /proc and /sys, and is "" except in tests. */
#pragma once

#include "engine/base/status.h"

/* Bytes that the process can still touch without being killed, or SIZE_MAX if nothing tells. */
size_t tc_available_memory(const char *root);

/* Whole cores, at least one, or SIZE_MAX with no quota. */
size_t tc_cpu_quota(const char *root);

/* The start of a file, or "" if it cannot be read. */
char *tc_read_system_file(char *text, size_t size, const char *path_format, ...) TC_PRINTF(3);
