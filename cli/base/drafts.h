/* Results are made in private folders beside their places, and all take their names as the
 * command's last act. So one that is interrupted replaces nothing, which the library, with its one
 * file at a time, could not promise. */
#pragma once

#include <stdio.h>

#include "cli/base/error.h"

/* Where to make the file or folder for `path`, which has been claimed. Leave it there only if it is
 * complete. The text lasts until the command ends. */
tc_exit tc_draft_path(const char *path, const char **draft);

/* Makes a folder for results, and any that lead to it. Those that get no result are removed. */
tc_exit tc_make_result_folder(const char *path);

/* Claims the file that the draft of `path` came with, whose name adds `suffix`, if there is one. */
tc_exit tc_draft_companion(const char *path, const char *suffix);

typedef struct tc_new_file {
    FILE *stream;
    const char *path, *draft;
} tc_new_file;

/* Opens the draft for `path`, which must last until it is closed. */
tc_exit tc_new_file_open(const char *path, tc_new_file *file);

/* Keeps the draft if `status` is success and every write arrived; else removes it. */
tc_exit tc_new_file_close(tc_new_file *file, tc_exit status);

/* Has each result get a note once it is in place. */
void tc_announce_drafts(void);

/* Ends a command that came to `status`. Unless it was interrupted or its claims clash, the drafts
 * take their places. No private folder remains. */
tc_exit tc_finish_drafts(tc_exit status);

/* Removes the private folders, and holds up any thread that would make or finish a draft. For
 * ending the process, from any thread. */
void tc_abandon_drafts(void);
