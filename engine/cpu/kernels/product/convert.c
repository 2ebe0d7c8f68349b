/* Weighs the channels of a packed matrix, and has a microkernel convert its panels. */
#include "engine/cpu/kernels/product/convert.h"

#include "engine/cpu/kernels/vector_math.h"

static const float LEAST_COLUMN = 0x1p-100F, LEAST_IMPORTANCE = 0x1p-40F;

typedef struct job {
    const tc_conversion *conversion;
    tc_queue *queue;
    const float *matrix;   /* of the source */
    float *words;          /* for the matrices that are made from it, */
    int64_t matrices;      /* which are so many */
    float *column_factors; /* which make each column's magnitudes add up to 1 */
    float *row_sums;       /* of those magnitudes */
    tc_rows panels;        /* room for `derive`, for each thread in turn */
    atomic_bool has_failed;
} job;

static void sum_columns(const void *argument, size_t thread TC_UNUSED, int64_t begin, int64_t end) {
    const job *j = argument;
    const tc_packing *p = &j->conversion->source->packing;
    for (int64_t column = begin * TC_PANEL; column < end * TC_PANEL; column += TC_PANEL) {
        const int64_t width = tc_panel_width(p->columns - column);
        for (int64_t n = 0; n < width; n += TC_LANES) {
            tc_vec sum = tc_splat(0);
            for (int64_t k = 0; k < p->depth; k += p->depth_block) {
                const float *panel = j->matrix + tc_packed_offset(p, k, column) + n;
                for (int64_t i = 0, depth = tc_block_depth(p, k); i < depth; i++)
                    sum += tc_abs(tc_load(panel + i * width));
            }
            tc_store(j->column_factors + column + n,
                     tc_select(sum > LEAST_COLUMN, 1 / sum, tc_splat(0)));
        }
    }
}

static void sum_rows(const void *argument, size_t thread TC_UNUSED, int64_t begin, int64_t end) {
    const job *j = argument;
    const tc_packing *p = &j->conversion->source->packing;
    tc_vec sums[TC_MOST_DEPTH];
    for (int64_t k = begin * p->depth_block; k < end * p->depth_block; k += p->depth_block) {
        const int64_t depth = tc_block_depth(p, k);
        const float *weight = j->matrix + tc_packed_offset(p, k, 0);
        memset(sums, 0, (size_t)depth * sizeof *sums);
        for (int64_t column = 0, width; column < p->columns; column += width) {
            width = tc_panel_width(p->columns - column);
            for (int64_t i = 0; i < depth; i++)
                for (int64_t n = column; n < column + width; n += TC_LANES, weight += TC_LANES)
                    sums[i] =
                        tc_fma(tc_abs(tc_load(weight)), tc_load(j->column_factors + n), sums[i]);
        }
        for (int64_t i = 0; i < depth; i++) j->row_sums[k + i] = tc_sum_lanes(sums[i]);
    }
}

/* Leaves the importance of each channel, over all its taps, at the start of `row_sums`. */
static void weigh_channels(const job *j) {
    const tc_product *source = j->conversion->source;
    const tc_packing *p = &source->packing;
    tc_parallel(j->queue, tc_panel_count(p->columns), 6 * (double)p->depth, sum_columns, j);
    tc_parallel(j->queue, tc_divide_up(p->depth, p->depth_block),
                (double)(p->depth_block * p->columns) / 4, sum_rows, j);
    for (int64_t k = p->depth - 1; k >= source->layout.channels; k--)
        j->row_sums[k - source->layout.channels] += j->row_sums[k];
}

static float *block_of(const job *j, int64_t matrix, int64_t k) {
    const tc_product *target = j->conversion->target;
    return j->words + matrix * tc_converted_words(target) + tc_converted_block(target, k);
}

/* The most important channel of a block has 1, so that no activation overflows. */
static void write_heads(const job *j, int64_t k) {
    const tc_product *target = j->conversion->target;
    const int64_t depth = tc_block_depth(&target->packing, k),
                  length = target->microkernel->converts->lay_out(depth).head;
    float *head = block_of(j, 0, k), largest = LEAST_IMPORTANCE;
    for (int64_t i = 0; i < depth; i++) {
        head[i] = j->row_sums[(k + i) % j->conversion->source->layout.channels];
        largest = fmaxf(largest, head[i]);
    }
    for (int64_t i = 0; i < length; i++)
        head[i] = i < depth ? fmaxf(head[i] / largest, LEAST_IMPORTANCE) : 1;
    for (int64_t matrix = 1; matrix < j->matrices; matrix++)
        memcpy(block_of(j, matrix, k), head, (size_t)length * sizeof *head);
}

static void convert_panels(const void *argument, size_t thread, int64_t begin, int64_t end) {
    job *j = (job *)argument;
    const tc_conversion *c = j->conversion;
    const tc_packing *p = &c->target->packing;
    const tc_conversions *converts = c->target->microkernel->converts;
    for (int64_t item = begin, panels = tc_panel_count(p->columns); item < end; item++) {
        const int64_t k = item / panels * p->depth_block, column = item % panels * TC_PANEL;
        const int64_t depth = tc_block_depth(p, k), width = tc_panel_width(p->columns - column);
        const tc_block_layout layout = converts->lay_out(depth);
        const tc_rows derived = tc_any_rows_from(j->panels, (int64_t)thread * j->matrices, 0);
        if (c->derive) c->derive(c, k, depth, column, derived);
        for (int64_t matrix = 0; matrix < j->matrices; matrix++) {
            const float *panel = c->derive ? derived.data + matrix * derived.pitch
                                           : j->matrix + tc_packed_offset(p, k, column);
            float *head = block_of(j, matrix, k);
            if (!converts->panel(panel, depth, width, head,
                                 head + layout.head + column * layout.column))
                atomic_store(&j->has_failed, true);
        }
    }
}

/* With weights that cannot be converted, an importance of NaN has every row declined. */
static void convert_matrix(job *j) {
    const tc_packing *p = &j->conversion->target->packing;
    weigh_channels(j);
    for (int64_t k = 0; k < p->depth; k += p->depth_block) write_heads(j, k);
    tc_parallel(j->queue, tc_divide_up(p->depth, p->depth_block) * tc_panel_count(p->columns),
                12 * (double)(j->matrices * p->depth_block), convert_panels, j);
    if (!atomic_exchange(&j->has_failed, false)) return;
    for (int64_t matrix = 0; matrix < j->matrices; matrix++)
        for (int64_t k = 0; k < p->depth; k += p->depth_block) *block_of(j, matrix, k) = NAN;
}

static tc_status convert_matrices(job *j, tc_pool *scratch) {
    const tc_product *source = j->conversion->source, *target = j->conversion->target;
    TC_NEW(j->column_factors, scratch, (size_t)tc_round_up(source->columns, TC_LANES));
    TC_NEW(j->row_sums, scratch, (size_t)source->depth);
    j->matrices = target->weight_count / source->weight_count;
    if (j->conversion->derive) {
        j->panels.pitch = tc_staggered(target->packing.depth_block * TC_WIDEST_PANEL);
        TC_TRY_MEMORY(j->panels.data = tc_pool_uninitialized(
                          scratch,
                          tc_cpu_threads(j->queue) * (size_t)(j->matrices * j->panels.pitch),
                          sizeof(float)));
    }
    for (int64_t i = 0; i < source->weight_count; i++) {
        j->matrix = tc_matrix_of(source, source->weights.shared, i).floats;
        convert_matrix(j);
        j->words += j->matrices * tc_converted_words(target);
    }
    return TERCEL_OK;
}

static tc_status build(void *argument, tc_cached *cached) {
    job *j = argument;
    const tc_product *target = j->conversion->target;
    TC_TRY_MEMORY(cached->item = j->words = tc_populated_floats(
                      j->queue, &cached->pool, target->weight_count * tc_converted_words(target)));
    tc_pool scratch = {.allocator = cached->pool.allocator};
    const tc_status status = convert_matrices(j, &scratch);
    tc_pool_free(&scratch);
    return status;
}

tc_status tc_convert_weights(tc_setup *setup, const tc_conversion *conversion,
                             const float **words) {
    const tc_product *target = conversion->target;
    tc_digest key = conversion->source->weights.key;
    TC_DIGEST_INTEGERS(&key, (intptr_t)target->microkernel->converts, target->weight_count);
    job j = {.conversion = conversion, .queue = setup->queue};
    void *item;
    TC_TRY(tc_cache_get(setup->queue->device->cache, setup->pool, key, build, &j, &item));
    *words = item;
    return TERCEL_OK;
}
