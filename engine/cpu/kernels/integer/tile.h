/* The register tile of the integer matrix product. */
#pragma once

#include "engine/cpu/kernels/integer/finish.h"

#define tc_multiply_panel TC_ISA(tc_multiply_panel)

enum { TC_INTEGER_ROWS = 6 };

/* Some pixels' windows times one panel of weights. A window is read where it lies, as runs of
 * groups. The panel has a row of `vectors` for each of those groups. */
typedef struct tc_panel_product {
    int group_size, vectors;
    const uint8_t *const *windows; /* with any valid ones after the last, to fill a tile */
    int64_t rows;
    const int64_t *run_offsets; /* in bytes from a window's start */
    int64_t runs, run_groups;
    const int32_t *panel;
    const int32_t *start;          /* of each column's sum */
    const char *ahead, *ahead_end; /* the next panel, fetched while this one is used */
    int32_t *sums;                 /* in rows of `vectors`, with room for whole tiles */
} tc_panel_product;

void tc_multiply_panel(tc_panel_product *product);
