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

/* ---- One block of the depth ------------------------------------------------------------------ */

typedef struct place {
    const tc_product *product;
    const tc_factors *factors;
    int64_t row, column, k;
    float *buffer;
} place;

static tc_rows fetched_rows(const place *at) {
    const tc_product_buffers *b = &at->product->buffers;
    return (tc_rows){at->buffer + b->converted_rows * (2 + b->word_pitch), b->fetched_pitch};
}

static tc_rows copy_rows(const place *at, int64_t row, int64_t rows, int64_t depth) {
    const tc_factors *f = at->factors;
    const tc_rows target = fetched_rows(at);
    if (f->gather)
        f->gather(f, row, rows, at->k, depth, target);
    else
        for (int64_t r = 0; r < rows; r++)
            tc_copy_floats(target.data + r * target.pitch,
                           f->a.data + (row + r) * f->a.pitch + at->k, depth);
    return target;
}

TC_INLINE tc_rows fetch_rows(const place *at, int64_t first, int64_t rows, int64_t depth) {
    return at->product->buffers.fetched_rows ? copy_rows(at, at->row + first, rows, depth)
                                             : tc_rows_from(at->factors->a, at->row + first, at->k);
}

/* The same for a conversion, which can take each row from anywhere. */
static void find_rows(const place *at, int64_t first, int64_t rows, int64_t depth,
                      const float **places) {
    const tc_factors *f = at->factors;
    if (!f->locate) {
        const tc_rows all = fetch_rows(at, first, rows, depth);
        for (int64_t r = 0; r < rows; r++) places[r] = all.data + r * all.pitch;
        return;
    }
    f->locate(f, at->row + first, rows, at->k, depth, places);
    const tc_rows spare = fetched_rows(at);
    for (int64_t begin = 0, end; begin < rows; begin = end + 1) {
        for (end = begin; end < rows && !places[end]; end++)
            places[end] = spare.data + end * spare.pitch;
        if (end > begin)
            f->gather(f, at->row + first + begin, end - begin, at->k, depth,
                      tc_rows_from(spare, begin, 0));
    }
}

TC_INLINE void multiply_floats(const place *at, tc_gemm_args *g, int64_t first) {
    g->a = fetch_rows(at, first, g->rows, g->depth);
    g->panels =
        at->factors->weights.floats + tc_packed_offset(&at->product->packing, at->k, at->column);
    tc_float32_microkernel->multiply(g);
}

TC_INLINE void multiply_words(const place *at, tc_gemm_args *g, tc_converted_rows converted) {
    g->a = converted.words;
    g->row_scales = converted.scales;
    g->row_starts = converted.starts;
    at->product->microkernel->multiply(g);
}

/* Each stretch of rows that the microkernel has declined is left to float32. */
static void multiply_stretches(const place *at, const tc_gemm_args *all,
                               tc_converted_rows converted) {
    for (int64_t first = 0, end = 0; first < all->rows; first = end) {
        const bool declined = isnan(converted.scales[first]);
        const int64_t last =
            TC_MIN(declined ? first + at->product->buffers.rows_at_once : all->rows, all->rows);
        while (end < last && (bool)isnan(converted.scales[end]) == declined) end++;
        tc_gemm_args g = *all;
        g.rows = end - first;
        g.y = tc_rows_from(g.y, first, 0);
        g.residual = tc_any_rows_from(g.residual, first, 0);
        if (declined)
            multiply_floats(at, &g, first);
        else
            multiply_words(at, &g, tc_converted_from(converted, first));
    }
}

static void mark_declined(const float *scales, int64_t rows, atomic_bool *declined) {
    for (int64_t r = 0; r < rows; r++)
        if (isnan(scales[r])) atomic_store_explicit(&declined[r], true, memory_order_relaxed);
}

static void multiply_converted(const place *at, tc_gemm_args *g) {
    const tc_product *p = at->product;
    const tc_product_buffers *b = &p->buffers;
    const tc_conversions *converts = p->microkernel->converts;
    const tc_converted_rows converted = {
        .scales = at->buffer,
        .starts = (int32_t *)(at->buffer + b->converted_rows),
        .words = {at->buffer + 2 * b->converted_rows, b->word_pitch}};
    const float *head = at->factors->weights.words + tc_converted_block(p, at->k);
    bool has_all = true;
    for (int64_t done = 0; done < g->rows; done += b->rows_at_once) {
        const int64_t rows = TC_MIN(b->rows_at_once, g->rows - done);
        const tc_converted_rows target = tc_converted_from(converted, done);
        const float *places[TC_MOST_ROWS_AT_ONCE];
        find_rows(at, done, rows, g->depth, places);
        has_all &= converts->rows(places, rows, g->depth, head, &target);
    }
    const tc_block_layout layout = converts->lay_out(g->depth);
    g->panels = head + layout.head + at->column * layout.column;
    atomic_bool *declined = at->factors->declined;
    if (!has_all && declined) mark_declined(converted.scales, g->rows, declined + at->row);
    if (has_all || declined)
        multiply_words(at, g, converted);
    else
        multiply_stretches(at, g, converted);
}

/* ---- One block of rows ----------------------------------------------------------------------- */

/* Each block of the depth, and each column, fetches its part of what these rows stand for. */
static tc_rows share_of_upcoming(const place *at, const tc_gemm_args *g) {
    const tc_rows all = tc_rows_from(at->factors->upcoming, at->row, 0);
    const float per_k = (float)(g->rows * all.pitch) / (float)at->product->depth;
    return (tc_rows){all.data + (int64_t)(per_k * (float)at->k),
                     (int64_t)ceilf(per_k * (float)g->depth / (float)g->columns)};
}

void tc_multiply_rows(const tc_product *p, const tc_factors *f, tc_gemm_args *g, int64_t row,
                      int64_t column, float *buffer) {
    place at = {.product = p, .factors = f, .row = row, .column = column, .buffer = buffer};
    for (; at.k < p->depth; at.k += g->depth) {
        g->depth = tc_block_depth(&p->packing, at.k);
        g->accumulates = at.k > 0;
        g->activation = at.k + g->depth == p->depth ? p->finish.early : (tc_register_activation){0};
        if (f->upcoming.data) g->upcoming = share_of_upcoming(&at, g);
        if (p->converted)
            multiply_converted(&at, g);
        else
            multiply_floats(&at, g, 0);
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
        tc_gemm_args g = {.columns = columns,
                          .y = tc_rows_from(y, done, 0),
                          .residual = p->finish.adds_last ? (tc_rows){0}
                                                          : tc_any_rows_from(residual, done, 0),
                          .bias = p->late_scale ? NULL : bias,
                          .fetches_output = !f->is_cached,
                          .activation = p->finish.early};
        const int64_t stretch = f->in_place ? f->in_place(f, row + done, &g) : rows;
        g.rows = TC_MIN(stretch, rows - done);
        if (g.a.data) {
            g.panels = f->weights.floats + column * p->depth;
            tc_float32_microkernel->multiply(&g);
        } else {
            tc_multiply_rows(p, f, &g, row + done, column, buffer);
        }
        done += g.rows;
    }
    if (p->late_scale) scale_rows(y, p->late_scale + column, bias, rows, columns);
    tc_finish_rows(&p->finish, y, residual, rows, columns);
}

static void run_blocks(const void *argument, size_t thread, int64_t begin, int64_t end) {
    const job *j = argument;
    const tc_product *p = j->product;
    float *buffer = tc_product_buffer(j->launch, p, thread);
    tc_factors f = {0};
    for (int64_t item = begin; item < end; item++) {
        const tc_block b = tc_block_at(&p->blocks, p->columns, item);
        if (item == begin || (b.row == 0 && b.first_panel == 0))
            f = j->find(j->argument, j->packed, b.product);
        tc_product_block(p, &f, b.row, TC_MIN(p->blocks.rows, p->rows - b.row), b.first_panel,
                         b.end_panel, buffer);
    }
}

void tc_run_product(const tc_launch *launch, const tc_product *p, const float *packed,
                    tc_find_factors *find, const void *argument) {
    const job j = {
        .product = p, .packed = packed, .find = find, .argument = argument, .launch = launch};
    const double outputs = (double)p->blocks.rows * (double)tc_round_up(p->columns, TC_LANES) /
                           (double)p->blocks.across;
    const double cycles =
        outputs * ((double)p->depth * p->microkernel->multiply_time / (2 * TC_LANES) +
                   tc_finish_cost(&p->finish));
    tc_parallel(launch->queue, p->count * p->blocks.down * p->blocks.across, cycles, run_blocks,
                &j);
}
