/* Blocking and threading for matrix products. Activations are rows at any pitch, and weights are
 * packed as [block of the depth][panel][k][the panel's columns].
 *
 *   for each block of rows and columns    shared among the threads
 *     for each block of the depth         the block's rows, gathered if need be, stay in L2
 *       for each panel                    gemm.c; it stays in L1, or in L2 with AVX-512
 *         for each tile of rows           the sums stay in registers
 *     finish the block                    the activation, while the block is still cached
 *
 * So the weights are streamed once for each block of rows. */
#include "engine/cpu/kernels/product.h"

enum { ROW_MULTIPLE = 24, BLOCKS_FOR_BALANCE = 4 }; /* every tile's height divides the first */

typedef struct job {
    const tc_product *product;
    const float *packed;
    tc_find_factors *find;
    const void *argument;
    float *buffers;
} job;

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

static void unpack_row(const tc_product *p, const float *packed, const float *scale, int64_t k,
                       float *matrix) {
    const tc_weights *layout = &p->layout;
    const int64_t inside = k % p->packing.depth_block;
    float *row = matrix + k % layout->channels * layout->channel_stride +
                 k / layout->channels * layout->tap_stride;
    for (int64_t panel = 0; panel < tc_panel_count(p->columns); panel++) {
        const int64_t first = panel * TC_PANEL, end = tc_panel_start(panel + 1, p->columns);
        const float *source = packed + tc_packed_offset(&p->packing, k - inside, first) +
                              inside * tc_panel_width(p->columns - first);
        for (int64_t n = first; n < end; n++)
            row[n * layout->column_stride] =
                scale ? source[n - first] / scale[n] : source[n - first];
    }
}

static void unpack_panels(const void *item, float *weights) {
    const tc_repack *r = item;
    const tc_product *p = r->format;
    for (int64_t matrix = 0; matrix < p->weight_count; matrix++)
        for (int64_t k = 0; k < p->depth; k++)
            unpack_row(p, r->packed + matrix * tc_packed_floats(&p->packing),
                       r->scale ? r->scale + matrix * p->scale_stride : NULL, k,
                       weights + matrix * p->weight_stride);
}

/* With room for a vector's overshoot. A power of two would crowd the cache's sets. */
static int64_t buffer_pitch(const tc_product *p) {
    return ((tc_divide_up(p->packing.depth_block, 16) + 1) | 1) * 16;
}

static bool copies_rows(const tc_product *p) {
    return TC_PANEL_STAYS && p->depth > p->packing.depth_block && p->columns > 4 * TC_PANEL;
}

static int64_t best_block_rows(const tc_product *p, tc_cache_sizes caches) {
    const int64_t weight_bytes = tc_packed_floats(&p->packing) * (int64_t)sizeof(float);
    const int64_t row_bytes = p->packing.depth_block * (int64_t)sizeof(float);
    /* Weights that stay in the cache cost nothing to pass again, so the rows may stay closer. */
    if (weight_bytes <= caches.level2 / 2) return 2 * ROW_MULTIPLE;
    const int64_t room = caches.level2 * (TC_PANEL_STAYS ? 2 : 1) / 5;
    return ROW_MULTIPLE * TC_MIN(TC_MAX(room / row_bytes / ROW_MULTIPLE, 2), 10);
}

/* With few blocks of rows, threads split whichever is larger, the weights or the activations, so
 * that each reads only its part of that. */
static void choose_blocks(tc_product *p, const tc_queue *queue) {
    const int64_t threads = (int64_t)tc_cpu_threads(queue), panels = tc_panel_count(p->columns);
    p->block_rows = best_block_rows(p, tc_cpu_caches(queue));
    p->row_blocks = tc_divide_up(p->rows, p->block_rows);
    p->column_blocks = 1;
    if (p->count * p->row_blocks < 2 * BLOCKS_FOR_BALANCE * threads) {
        const int64_t ways = tc_divide_up(threads, p->count);
        if (p->rows < p->columns || p->rows < ways * TC_TILE_ROWS)
            p->column_blocks = TC_MIN(ways, panels);
        p->row_blocks = tc_round_up(p->row_blocks, tc_divide_up(ways, p->column_blocks));
        const int64_t rows = tc_divide_up(p->rows, p->row_blocks);
        p->block_rows = tc_round_up(rows, p->row_blocks > 2 * threads ? TC_TILE_ROWS : 2);
    }
    p->row_blocks = tc_divide_up(p->rows, p->block_rows);
}

tc_status tc_prepare_product(tc_setup *setup, tc_product *p) {
    p->packing = tc_choose_packing(p->depth, p->columns);
    choose_blocks(p, setup->queue);
    if (p->gathers || copies_rows(p)) {
        p->buffer_floats = p->block_rows * buffer_pitch(p);
        p->buffers =
            tc_add_workspace(setup, p->buffer_floats * (int64_t)tc_cpu_threads(setup->queue));
    }
    if (!p->weights.task) {
        p->weights.format = p;
        p->weights.format_bytes = sizeof *p;
        p->weights.task = pack_panels;
        p->weights.unpack = unpack_panels;
        p->weights.items = p->weight_count * tc_panel_count(p->columns);
    }
    p->weights.floats = p->weight_count * tc_packed_floats(&p->packing);
    tc_digest key = {0};
    TC_DIGEST_INTEGERS(&key, p->depth, p->columns, p->weight_count, p->layout.column_stride,
                       p->layout.channels, p->layout.channel_stride, p->layout.tap_stride);
    return tc_prepare_weights(setup, key, &p->weights);
}

tc_product tc_product_of_rows(const tc_product *p, const tc_queue *queue, int64_t rows) {
    tc_product fewer = *p;
    if (rows == p->rows) return fewer;
    fewer.rows = rows;
    choose_blocks(&fewer, queue);
    fewer.block_rows = TC_MIN(fewer.block_rows, p->block_rows); /* for which there are buffers */
    fewer.row_blocks = tc_divide_up(rows, fewer.block_rows);
    return fewer;
}

/* There is a buffer only if the rows are gathered or copied. */
static tc_rows fetch_rows(const tc_product *p, const tc_factors *f, int64_t row, int64_t rows,
                          int64_t k, int64_t depth, float *buffer) {
    if (!buffer) return tc_rows_from(f->a, row, k);
    const tc_rows target = {buffer, buffer_pitch(p)};
    if (f->gather)
        f->gather(f, row, rows, k, depth, target);
    else
        for (int64_t r = 0; r < rows; r++)
            tc_copy_floats(buffer + r * target.pitch, f->a.data + (row + r) * f->a.pitch + k,
                           depth);
    return target;
}

/* The rows of `g`, which are those from `row` on, over the whole depth. */
static void multiply_rows(const tc_product *p, const tc_factors *f, tc_gemm_args g, int64_t row,
                          int64_t column, float *buffer) {
    for (int64_t k = 0; k < p->depth; k += g.depth, g.accumulates = true) {
        g.depth = TC_MIN(p->packing.depth_block, p->depth - k);
        g.a = fetch_rows(p, f, row, g.rows, k, g.depth, buffer);
        g.panels = f->packed + tc_packed_offset(&p->packing, k, column);
        g.clamps = p->finish.clamps && k + g.depth == p->depth;
        tc_gemm(&g);
        g.residual.data = NULL; /* it is added first, since y may be in its place */
    }
}

static void scale_rows(tc_rows y, const float *scale, const float *bias, int64_t rows,
                       int64_t columns) {
    for (float *row = y.data; rows > 0; rows--, row += y.pitch)
        for (int64_t n = 0; n < columns; n += TC_LANES) {
            const int64_t lanes = columns - n;
            const tc_vec scaled = tc_load_some(row + n, lanes) * tc_load_some(scale + n, lanes);
            tc_store_some(row + n, bias ? scaled + tc_load_some(bias + n, lanes) : scaled, lanes);
        }
}

void tc_product_block(const tc_product *p, const tc_factors *f, int64_t row, int64_t rows,
                      int64_t first_panel, int64_t end_panel, float *buffer) {
    const int64_t column = tc_panel_start(first_panel, p->columns);
    const int64_t columns = tc_panel_start(end_panel, p->columns) - column;
    const tc_rows y = tc_rows_from(f->y, row - f->first_y_row, column);
    const tc_rows residual = tc_any_rows_from(f->residual, row - f->first_y_row, column);
    const float *bias = f->bias ? f->bias + column : NULL;
    for (int64_t done = 0; done < rows;) {
        tc_gemm_args g = {.columns = columns,
                          .y = tc_rows_from(y, done, 0),
                          .residual = p->finish.adds_last ? (tc_rows){0}
                                                          : tc_any_rows_from(residual, done, 0),
                          .panels = f->packed + column * p->depth,
                          .bias = p->late_scale ? NULL : bias,
                          .fetches_output = p->depth >= 32 && columns > 2 * TC_PANEL,
                          .clamps = p->finish.clamps,
                          .low = p->finish.low,
                          .high = p->finish.high};
        const int64_t stretch = f->in_place ? f->in_place(f, row + done, &g) : rows;
        g.rows = TC_MIN(stretch, rows - done);
        if (g.a.data)
            tc_gemm(&g);
        else
            multiply_rows(p, f, g, row + done, column, buffer);
        done += g.rows;
    }
    if (p->late_scale) scale_rows(y, p->late_scale + column, bias, rows, columns);
    tc_finish_rows(&p->finish, y, residual, rows, columns);
}

static void run_blocks(const void *argument, size_t thread, int64_t begin, int64_t end) {
    const job *j = argument;
    const tc_product *p = j->product;
    const int64_t panels = tc_panel_count(p->columns),
                  per_product = p->row_blocks * p->column_blocks;
    float *buffer = p->buffer_floats ? j->buffers + thread * p->buffer_floats : NULL;
    tc_factors f = {0};
    for (int64_t item = begin; item < end; item++) {
        const int64_t block = item % per_product, part = block / p->row_blocks;
        const int64_t row = block % p->row_blocks * p->block_rows;
        if (item == begin || block == 0) f = j->find(j->argument, j->packed, item / per_product);
        tc_product_block(p, &f, row, TC_MIN(p->block_rows, p->rows - row),
                         panels * part / p->column_blocks, panels * (part + 1) / p->column_blocks,
                         buffer);
    }
}

void tc_run_product(const tc_launch *launch, const tc_product *p, const float *packed,
                    tc_find_factors *find, const void *argument) {
    const job j = {.product = p,
                   .packed = packed,
                   .find = find,
                   .argument = argument,
                   .buffers = p->buffer_floats ? tc_workspace_at(launch, p->buffers) : NULL};
    const double outputs = (double)p->block_rows * (double)tc_round_up(p->columns, TC_LANES) /
                           (double)p->column_blocks;
    const double cycles =
        outputs * ((double)p->depth / (2 * TC_LANES) + tc_opcode_cost(p->finish.activation.code));
    tc_parallel(launch->queue, p->count * p->row_blocks * p->column_blocks, cycles, run_blocks, &j);
}
