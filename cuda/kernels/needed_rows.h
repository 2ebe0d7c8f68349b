/* Which rows a kernel with TC_SKIPS_PADDING may leave out. */
#pragma once

#include <stdint.h>

/* The first `*count * factor` rows are needed, or all of them if `count` is NULL. */
typedef struct tc_needed_rows {
    const int64_t *count;
    int64_t factor;
} tc_needed_rows;
