/* Names for the drawings of many files in one folder. */
#pragma once

#include "cli/base/report.h"

#define TC_DRAWN_PICTURE_NAMES ".png .jpg .jpeg"
#define TC_DRAWN_VIDEO_NAMES ".mp4 .m4v .mov .mkv .webm .avi .ts"

typedef struct tc_drawing_names {
    tc_list names; /* one for each file */
    json_t *taken; /* from a name to how often it was asked for */
} tc_drawing_names;

/* A drawing has its file's name, with .png or .mp4 for a format that is not written. Where several
 * would share a name, they keep their old extensions too, or get their folders in front. */
tc_drawing_names tc_name_drawings(const tc_list *files);
void tc_drawing_names_free(tc_drawing_names *names);

/* Takes `wish` or, if another has it, the same with a number. The caller frees the name. */
char *tc_take_drawing_name(tc_drawing_names *names, const char *wish);
