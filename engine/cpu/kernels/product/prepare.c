/* Prepares a product: its microkernel, its blocks and its weights. */
#include "engine/cpu/kernels/product/convert.h"

static void pack_panels(const void *argument, size_t thread TC_UNUSED, int64_t begin, int64_t end) {
    const tc_repack *r = argument;
    const tc_product *p = r->format;
    const int64_t panels = tc_panel_count(p->columns);
    for (int64_t item = begin; item < end; item++) {
        const int64_t matrix = item / panels, panel = item % panels;
        tc_weights weights = p->layout;
        weights.data = r->weights + matrix * p->weight_stride;
        weights.scale = r->scale ? r->scale + matrix * p->scale_stride : NULL;
        tc_pack_columns(&p->packing, &weights, panel, panel + 1,
                        r->packed + matrix * tc_packed_floats(&p->packing));
    }
}

static void unpack_panels(const void *item, float *weights) {
    const tc_repack *r = item;
    const tc_product *p = r->format;
    tc_weights layout = p->layout;
    for (int64_t matrix = 0; matrix < p->weight_count; matrix++) {
        layout.scale = r->scale ? r->scale + matrix * p->scale_stride : NULL;
        for (int64_t k = 0; k < p->depth; k++)
            tc_unpack_row(&p->packing, &layout, r->packed + matrix * tc_packed_floats(&p->packing),
                          k, weights + matrix * p->weight_stride);
    }
}

static int64_t weight_bytes(const tc_product *p) {
    return tc_packed_floats(&p->packing) * p->microkernel->weight_bytes;
}

static tc_blocks choose_blocks(const tc_product *p, const tc_queue *queue) {
    const tc_product_sizes sizes = {
        .count = p->count,
        .rows = p->rows,
        .columns = p->columns,
        .weight_bytes = weight_bytes(p),
        .depth_bytes = p->packing.depth_block * p->microkernel->weight_bytes,
        .row_bytes = (p->layout.channels + p->columns) * (int64_t)sizeof(float),
        .tile_rows = p->microkernel->tile_rows};
    return tc_choose_blocks(&sizes, queue);
}

void tc_add_product_buffers(tc_setup *setup, tc_product *p, bool copies) {
    enum { FLOATS_IN_LEVEL1 = 3072 }; /* where rows stay between a conversion's two passes */
    const tc_conversions *converts = p->microkernel->converts;
    const int64_t depth = p->packing.depth_block;
    tc_product_buffers b = {.fetched_pitch = tc_staggered(depth + 16), /* a vector may overshoot */
                            .fetched_rows = p->gathers || copies ? p->blocks.rows : 0};
    if (converts) {
        b.converted_rows = tc_round_up(p->blocks.rows, 16);
        b.word_pitch = tc_staggered(converts->lay_out(depth).row);
        b.rows_at_once =
            TC_MIN(TC_MAX(FLOATS_IN_LEVEL1 / depth & -TC_LANES, TC_LANES), TC_MOST_ROWS_AT_ONCE);
        b.fetched_rows = p->gathers ? b.rows_at_once : 0;
    }
    b.floats = b.converted_rows * (2 + b.word_pitch) + b.fetched_rows * b.fetched_pitch;
    b.offset = tc_add_scratch(setup, b.floats);
    p->buffers = b;
}

/* Long rows would crowd the cache's sets, so they are worth copying for many panels. */
static bool copies_rows(const tc_product *p) {
    return TC_PANEL_STAYS && p->depth > p->packing.depth_block && p->columns > 4 * TC_PANEL;
}

/* A conversion has no arithmetic to hide a wait for memory behind. So where few weights serve many
 * rows, the tiles fetch the next block's input rather than the next panel. */
static bool fetches_input(const tc_product *p, tc_cache_sizes caches) {
    return p->microkernel->converts && p->count == 1 && p->rows > 4 * p->columns &&
           weight_bytes(p) <= caches.level2 / 2;
}

/* Weights that change from run to run are not worth converting. */
const tc_microkernel *tc_quickest_microkernel(const tc_setup *setup, const tc_product *p) {
    const tc_node *node = setup->operands.node;
    if (!node->inputs[p->weights.first_input + TC_IN_W]->constant) return tc_float32_microkernel;
    const double gathering = 2 * (double)p->depth / TC_LANES + 30;
    return tc_choose_microkernel(setup->queue->device, node, p->depth, p->columns,
                                 p->has_runs ? gathering : 0);
}

/* A block that lies within one run is converted where it is, without being gathered. */
static tc_packing choose_packing(const tc_product *p) {
    enum { LEAST_BLOCK = 192 }; /* each block passes over the output once */
    const tc_packing usual = tc_choose_packing(p->depth, p->columns);
    if (!p->microkernel->converts || p->run < LEAST_BLOCK) return usual;
    const int64_t block = tc_choose_packing(p->run, p->columns).depth_block;
    return p->run % block == 0 ? (tc_packing){p->depth, p->columns, block} : usual;
}

static tc_status pack_weights(tc_setup *setup, tc_product *p) {
    if (!p->weights.task) {
        p->weights.format = p;
        p->weights.format_bytes = sizeof *p;
        p->weights.task = pack_panels;
        p->weights.unpack = unpack_panels;
        p->weights.items = p->weight_count * tc_panel_count(p->columns);
    }
    p->weights.floats = p->weight_count * tc_packed_floats(&p->packing);
    tc_digest key = {0};
    TC_DIGEST_INTEGERS(&key, p->depth, p->columns, p->packing.depth_block, p->weight_count,
                       p->layout.column_stride, p->layout.channels, p->layout.channel_stride,
                       p->layout.tap_stride);
    return tc_prepare_weights(setup, key, &p->weights);
}

tc_status tc_prepare_product(tc_setup *setup, tc_product *p) {
    if (!p->microkernel) p->microkernel = tc_quickest_microkernel(setup, p);
    p->packing = choose_packing(p);
    p->blocks = choose_blocks(p, setup->queue);
    p->fetches_input = fetches_input(p, tc_cpu_caches(setup->queue));
    tc_add_product_buffers(setup, p, copies_rows(p));
    TC_TRY(pack_weights(setup, p));
    if (!p->microkernel->converts) return TERCEL_OK;
    return tc_convert_weights(setup, &(tc_conversion){.source = p, .target = p}, &p->converted);
}

tc_product tc_product_of_rows(const tc_product *p, const tc_queue *queue, int64_t rows) {
    tc_product fewer = *p;
    if (rows == p->rows) return fewer;
    fewer.rows = rows;
    fewer.blocks = choose_blocks(&fewer, queue);
    fewer.blocks.rows = TC_MIN(fewer.blocks.rows, p->blocks.rows); /* for which there are buffers */
    fewer.blocks.down = tc_divide_up(rows, fewer.blocks.rows);
    return fewer;
}
