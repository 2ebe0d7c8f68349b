/* Keeps a command from writing over a file that it reads, or writing two results to one file. Reads
 * and outputs may be declared in either order and under any of a file's names. */
#pragma once

#include "cli/base/error.h"

/* The file need not exist. Whatever opens a file calls this; a command that knows of one sooner
 * calls it too, so that a clash is refused before the work. NULL is no file. */
tc_exit tc_claim_input(const char *path);

/* Once for each result, before the work. It also checks that the file is writable. NULL is no
 * file. */
tc_exit tc_claim_output(const char *path);

/* The same for a case, which needs a new or empty folder. */
tc_exit tc_claim_case_folder(const char *path);

/* Repeats the first clash, if there was one. After it, no result may be put in place. */
tc_exit tc_check_claims(void);
