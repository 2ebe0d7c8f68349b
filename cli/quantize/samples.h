/* Finds the files to calibrate on. */
#pragma once

#include "cli/base/error.h"
#include "cli/base/memory.h"

/* Adds the pictures and tensor files in a folder and its subfolders, in order of name, as paths for
 * the caller to free. Any other file gets a note, and is counted in `skipped`. */
tc_exit tc_find_samples(const char *folder, tc_list *paths, size_t *skipped);

bool tc_is_picture_file(const char *path);
