/* The pictures and videos in a folder. */
#pragma once

#include "vision/status.h"

typedef struct tc_path_list {
    char **items;
    size_t count, capacity;
} tc_path_list;

/* Adds a copy. */
tercel_status tc_path_list_add(tc_path_list *list, const char *path);
void tc_path_list_free(tc_path_list *list);

/* Adds them in natural order, with those of subfolders in their places. What is named like a
 * picture or a video is listed even if it cannot be read, as is a subfolder that cannot. */
tercel_status tc_list_folder(const char *path, tc_path_list *list);
