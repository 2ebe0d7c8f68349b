/* How a set of matrix products is cut into blocks that fit the caches, and that threads share. It
 * is the same for every arithmetic. */
#pragma once

#include "engine/cpu/kernels/product/packing.h"

#define tc_choose_blocks TC_ISA(tc_choose_blocks)

enum { TC_ROW_MULTIPLE = 24, TC_MOST_BLOCK_ROWS = 240 }; /* whole tiles fill the first exactly */

typedef struct tc_product_sizes {
    int64_t count, rows, columns;
    int64_t weight_bytes; /* of one matrix */
    int64_t depth_bytes;  /* of a row, as far as a tile reads it in one go */
    int64_t row_bytes;    /* that a row adds to the input and the output */
    int tile_rows;
} tc_product_sizes;

typedef struct tc_blocks {
    int64_t rows;         /* in a block */
    int64_t down, across; /* blocks in one product */
} tc_blocks;

typedef struct tc_block {
    int64_t product, row, first_panel, end_panel;
} tc_block;

tc_blocks tc_choose_blocks(const tc_product_sizes *sizes, const tc_queue *queue);

/* Neighbouring items share their weights. */
static inline tc_block tc_block_at(const tc_blocks *b, int64_t columns, int64_t item) {
    const int64_t panels = tc_panel_count(columns), part = item / b->down % b->across;
    return (tc_block){.product = item / b->down / b->across,
                      .row = item % b->down * b->rows,
                      .first_panel = panels * part / b->across,
                      .end_panel = panels * (part + 1) / b->across};
}
