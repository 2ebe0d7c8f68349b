/* The driver of every matrix product. Activations are rows at any pitch, and weights are packed as
 * [block of the depth][panel][k][the panel's columns].
 *
 *   for each block of rows and columns    shared among the threads
 *     for each block of the depth         the block's rows, gathered or converted, stay in L2
 *       for each panel                    the microkernel; it stays in L1, or in L2 with AVX-512
 *         for each tile of rows           the sums stay in registers
 *     finish the block                    the activation, while the block is still cached
 *
 * So the weights are streamed once for each block of rows. */
#include "engine/cpu/kernels/product/product.h"

#include <math.h>

typedef struct job {
    const tc_product *product;
    const float *packed;
    tc_find_factors *find;
    const void *argument;
    const tc_launch *launch;
} job;

/* ---- A thread's buffer ----------------------------------------------------------------------- */

/* With room for a vector's overshoot. */
static int64_t float_pitch(const tc_product *p) {
    return tc_staggered(p->packing.depth_block + 16);
}

static int64_t word_pitch(const tc_product *p) {
    return tc_staggered(p->microkernel->converts->lay_out(p->packing.depth_block).row);
}

/* As many as stay in the first-level cache between the conversion's two passes. */
static int64_t rows_converted_at_once(const tc_product *p) {
    enum { FLOATS = 3072 };
    return TC_MAX(FLOATS / (int32_t)p->packing.depth_block & -TC_LANES, TC_LANES);
}

/* Rows that lie far apart would crowd the cache's sets, and are worth copying for many panels. */
static int64_t fetched_floats(const tc_product *p) {
    if (p->microkernel->converts)
        return p->gathers ? rows_converted_at_once(p) * float_pitch(p) : 0;
    const bool copies = TC_PANEL_STAYS && !p->pads_output && p->depth > p->packing.depth_block &&
                        p->columns > 4 * TC_PANEL;
    return p->gathers || copies ? p->block_rows * float_pitch(p) : 0;
}

/* The converted rows with their scales and starts, if there are any, and then the fetched ones. */
static int64_t converted_floats(const tc_product *p) {
    return p->microkernel->converts ? tc_round_up(p->block_rows, 16) * (2 + word_pitch(p)) : 0;
}

void tc_add_product_buffers(tc_setup *setup, tc_product *p) {
    p->buffer_floats = converted_floats(p) + fetched_floats(p);
    p->buffers = tc_add_workspace(setup, p->buffer_floats * (int64_t)tc_cpu_threads(setup->queue));
}

static tc_converted_rows converted_rows_in(const tc_product *p, float *buffer) {
    const int64_t rows = tc_round_up(p->block_rows, 16);
    return (tc_converted_rows){.scales = buffer,
                               .starts = (int32_t *)(buffer + rows),
                               .words = {buffer + 2 * rows, word_pitch(p)}};
}

/* ---- One block of the depth ------------------------------------------------------------------ */

typedef struct place {
    const tc_product *product;
    const tc_factors *factors;
    int64_t row, column, k;
    float *fetched; /* NULL if the rows are read where they lie */
} place;

static tc_rows fetch_rows(const place *at, int64_t first, int64_t rows, int64_t depth) {
    const tc_factors *f = at->factors;
    const int64_t row = at->row + first;
    if (!at->fetched) return tc_rows_from(f->a, row, at->k);
    const tc_rows target = {at->fetched, float_pitch(at->product)};
    if (f->gather)
        f->gather(f, row, rows, at->k, depth, target);
    else
        for (int64_t r = 0; r < rows; r++)
            tc_copy_floats(target.data + r * target.pitch,
                           f->a.data + (row + r) * f->a.pitch + at->k, depth);
    return target;
}

static tc_gemm_args some_rows(const tc_gemm_args *all, int64_t first, int64_t rows) {
    tc_gemm_args g = *all;
    g.rows = rows;
    g.y = tc_rows_from(g.y, first, 0);
    g.residual = tc_any_rows_from(g.residual, first, 0);
    return g;
}

static void multiply_floats(const place *at, const tc_gemm_args *all, int64_t first, int64_t rows) {
    tc_gemm_args g = some_rows(all, first, rows);
    g.a = fetch_rows(at, first, rows, g.depth);
    g.panels =
        at->factors->weights.floats + tc_packed_offset(&at->product->packing, at->k, at->column);
    tc_float32_microkernel->multiply(&g);
}

static void multiply_words(const place *at, const tc_gemm_args *all, int64_t first, int64_t rows,
                           tc_converted_rows converted) {
    tc_gemm_args g = some_rows(all, first, rows);
    g.a = tc_rows_from(converted.words, first, 0);
    g.row_scales = converted.scales + first;
    g.row_starts = converted.starts + first;
    at->product->microkernel->multiply(&g);
}

/* Each stretch of rows that the microkernel has declined is left to float32. */
static void multiply_stretches(const place *at, const tc_gemm_args *g,
                               tc_converted_rows converted) {
    for (int64_t first = 0, end = 0; first < g->rows; first = end) {
        const bool declined = isnan(converted.scales[first]);
        const int64_t most = declined ? rows_converted_at_once(at->product) : g->rows;
        while (end < TC_MIN(first + most, g->rows) &&
               (bool)isnan(converted.scales[end]) == declined)
            end++;
        if (declined)
            multiply_floats(at, g, first, end - first);
        else
            multiply_words(at, g, first, end - first, converted);
    }
}

static void multiply_converted(const place *at, tc_gemm_args *g, float *buffer) {
    const tc_product *p = at->product;
    const tc_conversions *converts = p->microkernel->converts;
    const tc_converted_rows converted = converted_rows_in(p, buffer);
    const tc_block_layout layout = converts->lay_out(g->depth);
    const float *head = at->factors->weights.words + tc_converted_block(p, at->k);
    bool has_all = true;
    for (int64_t done = 0, most = rows_converted_at_once(p); done < g->rows; done += most) {
        const int64_t rows = TC_MIN(most, g->rows - done);
        has_all &= converts->rows(fetch_rows(at, done, rows, g->depth), rows, g->depth, head,
                                  tc_converted_from(converted, done));
    }
    atomic_bool *declined = at->factors->declined;
    for (int64_t r = 0; declined && !has_all && r < g->rows; r++)
        if (isnan(converted.scales[r]))
            atomic_store_explicit(&declined[at->row + r], true, memory_order_relaxed);
    g->panels = head + layout.head + at->column * layout.column;
    if (has_all || declined)
        multiply_words(at, g, 0, g->rows, converted);
    else
        multiply_stretches(at, g, converted);
}

/* ---- One block of rows ----------------------------------------------------------------------- */

/* The rows of `g`, which are those from `row` on, over the whole depth. */
static void multiply_rows(const tc_product *p, const tc_factors *f, tc_gemm_args *g, int64_t row,
                          int64_t column, float *buffer) {
    const int64_t converted = converted_floats(p);
    place at = {.product = p,
                .factors = f,
                .row = row,
                .column = column,
                .fetched = fetched_floats(p) && buffer ? buffer + converted : NULL};
    for (; at.k < p->depth; at.k += g->depth, g->accumulates = true) {
        g->depth = tc_block_depth(&p->packing, at.k);
        g->activation = at.k + g->depth == p->depth ? p->finish.early : (tc_register_activation){0};
        if (converted)
            multiply_converted(&at, g, buffer);
        else
            multiply_floats(&at, g, 0, g->rows);
        g->residual.data = NULL; /* it is added first, since y may be in its place */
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
        tc_gemm_args g = {.columns = p->pads_output ? tc_round_up(columns, TC_LANES) : columns,
                          .y = tc_rows_from(y, done, 0),
                          .residual = p->finish.adds_last ? (tc_rows){0}
                                                          : tc_any_rows_from(residual, done, 0),
                          .bias = p->late_scale ? NULL : bias,
                          .fetches_output = p->depth >= 32 && columns > 2 * TC_PANEL,
                          .activation = p->finish.early};
        const int64_t stretch = f->in_place ? f->in_place(f, row + done, &g) : rows;
        g.rows = TC_MIN(stretch, rows - done);
        if (g.a.data) {
            g.panels = f->weights.floats + column * p->depth;
            tc_float32_microkernel->multiply(&g);
        } else {
            multiply_rows(p, f, &g, row + done, column, buffer);
        }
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
    float *buffer = tc_product_buffer(j->launch, p, thread);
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
    const job j = {
        .product = p, .packed = packed, .find = find, .argument = argument, .launch = launch};
    const double outputs = (double)p->block_rows * (double)tc_round_up(p->columns, TC_LANES) /
                           (double)p->column_blocks;
    const double cycles =
        outputs * ((double)p->depth * p->microkernel->multiply_time / (2 * TC_LANES) +
                   tc_finish_cost(&p->finish));
    tc_parallel(launch->queue, p->count * p->row_blocks * p->column_blocks, cycles, run_blocks, &j);
}
