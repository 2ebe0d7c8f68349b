/* Finds pictures among files, without reading them whole. */
#pragma once

#include "cli/base/error.h"
#include "cli/base/memory.h"

/* Adds the paths of the pictures in a folder and its subfolders. What is named
 * like a picture is listed even if it is damaged. A folder with none is refused. */
tc_exit tc_list_pictures(const char *folder, tc_list *paths);

/* Whether it is named like a video, and is no picture or array under that name. */
bool tc_seems_video(const char *path);
