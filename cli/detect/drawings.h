/* Where `detect --draw` puts its drawings: in one picture, in one video, or in a folder. */
#pragma once

#include "cli/detect/findings.h"

typedef struct tc_drawings tc_drawings;

/* Claims a place for the drawing of each of `files`. `font` may be NULL. Close it even after a
 * failure. */
tc_exit tc_drawings_open(const char *path, const char *font, const tc_list *files,
                         tc_drawings **drawings);

/* Paints on the frame itself, which is of the file at that place in the list. */
tc_exit tc_drawings_add(tc_drawings *drawings, size_t file, const tc_findings *findings);

/* Completes an open video, unless writing it has failed, and passes `status` on. NULL is none. */
tc_exit tc_drawings_close(tc_drawings *drawings, tc_exit status);
