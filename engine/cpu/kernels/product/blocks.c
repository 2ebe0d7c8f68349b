/* Chooses a product's blocks from its sizes, the caches and the threads. */
#include "engine/cpu/kernels/product/blocks.h"

enum { BLOCKS_FOR_BALANCE = 4 };

static int64_t best_block_rows(const tc_product_sizes *s, tc_cache_sizes caches) {
    /* Weights that stay in the cache cost nothing to pass again, so the rows may stay closer. */
    if (s->weight_bytes <= caches.level2 / 2) return 2 * TC_ROW_MULTIPLE;
    const int64_t room = caches.level2 * (TC_PANEL_STAYS ? 2 : 1) / 5;
    return TC_MIN(TC_ROW_MULTIPLE * TC_MAX(room / s->depth_bytes / TC_ROW_MULTIPLE, 2),
                  TC_MOST_BLOCK_ROWS);
}

/* Weights are only read, so each core's caches can keep a copy. Activations that another core has
 * written cost several times as much. */
static bool weights_outweigh_rows(const tc_product_sizes *s) {
    return s->weight_bytes > 4 * s->rows * s->row_bytes;
}

/* With few blocks of rows, threads split whichever costs more, the weights or the activations, so
 * that each reads only its part of that. */
tc_blocks tc_choose_blocks(const tc_product_sizes *s, const tc_queue *queue) {
    const int64_t threads = (int64_t)tc_cpu_threads(queue);
    tc_blocks b = {.rows = best_block_rows(s, tc_cpu_caches(queue)), .across = 1};
    b.down = tc_divide_up(s->rows, b.rows);
    if (s->count * b.down >= 2 * BLOCKS_FOR_BALANCE * threads) return b;
    const int64_t ways = tc_divide_up(threads, s->count);
    if (weights_outweigh_rows(s) || s->rows < ways * TC_TILE_ROWS)
        b.across = TC_MIN(ways, tc_panel_count(s->columns));
    b.down = tc_round_up(b.down, tc_divide_up(ways, b.across));
    b.rows = tc_round_up(tc_divide_up(s->rows, b.down), b.down > 2 * threads ? s->tile_rows : 2);
    b.down = tc_divide_up(s->rows, b.rows);
    return b;
}
