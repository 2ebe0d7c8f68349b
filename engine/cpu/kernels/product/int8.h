/* The microkernels for quantized layers. Their sums are exact, and so take the whole depth at once:
 * a panel of bytes is small enough for the second-level cache to feed a tile. */
#pragma once

#include "engine/cpu/kernels/integer/bytes.h"
#include "engine/cpu/kernels/product/packing.h"

#define tc_arrange_int8_panel TC_ISA(tc_arrange_int8_panel)
#define tc_choose_int8_microkernel TC_ISA(tc_choose_int8_microkernel)

enum { TC_INT8_ROWS = 6 };

/* Some pixels' windows times one panel of weights. A window is read where it lies, as runs of
 * groups. The panel has a row of vectors for each of those groups. */
typedef struct tc_panel_product {
    const uint8_t *const *windows; /* with a valid one after the last */
    int64_t rows;
    const int64_t *run_offsets; /* in bytes from a window's start */
    int64_t runs, run_groups;
    const int32_t *panel;
    const int32_t *start;          /* of each column's sum */
    const char *ahead, *ahead_end; /* the next panel, fetched while this one is used */
    int32_t *sums;                 /* in rows of tc_sum_pitch(), with room for one more */
} tc_panel_product;

typedef struct tc_int8_microkernel {
    const char *name;
    tc_dot_kind dot;
    tc_weight_range most; /* that it can multiply */
    tc_integer_products needs;
    void (*multiply[TC_WIDEST_PANEL / TC_LANES])(tc_panel_product *product); /* by its vectors */
} tc_int8_microkernel;

/* Reorders a panel of [group][column], for a microkernel that reads it otherwise. */
void tc_arrange_int8_panel(const tc_int8_microkernel *m, int32_t *panel, int64_t groups,
                           int64_t width);

const tc_int8_microkernel *tc_choose_int8_microkernel(const tc_device *device,
                                                      tc_weight_range range);
