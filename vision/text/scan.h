/* Numbers and truth values in text, whatever the program's locale. */
#pragma once

#include "tercel/tercel.h"

/* Reads a finite number or a quotient such as 1/255, and moves `*text` past it. */
TERCEL_API bool tc_scan_number(const char **text, double *value);

/* The same for a whole number without a sign. */
TERCEL_API bool tc_scan_whole(const char **text, int64_t *value);

/* Whether all of `text` is true, false, yes, no, on or off, in any case. */
TERCEL_API bool tc_is_truth(const char *text, bool *value);
