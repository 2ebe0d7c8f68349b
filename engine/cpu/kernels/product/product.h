/* A dense layer as a set of matrix products of one size (the groups of a convolution, or a batch),
 * cut into blocks that fit the caches and shared among threads. */
#pragma once

#include "engine/cpu/kernels/product/blocks.h"
#include "engine/cpu/kernels/product/microkernel.h"
#include "engine/cpu/kernels/weights.h"

#define tc_prepare_product TC_ISA(tc_prepare_product)
#define tc_quickest_microkernel TC_ISA(tc_quickest_microkernel)
#define tc_add_product_buffers TC_ISA(tc_add_product_buffers)
#define tc_multiply_rows TC_ISA(tc_multiply_rows)
#define tc_product_block TC_ISA(tc_product_block)
#define tc_product_of_rows TC_ISA(tc_product_of_rows)
#define tc_run_product TC_ISA(tc_run_product)

enum { TC_MOST_ROWS_AT_ONCE = 96 };

/* A thread's buffer has the scales, the starts and the words of converted rows, and then the rows
 * that are gathered or copied. Either part may be empty. */
typedef struct tc_product_buffers {
    size_t offset; /* in its scratch */
    int64_t floats, converted_rows, word_pitch;
    int64_t fetched_rows, fetched_pitch;
    int64_t rows_at_once; /* that are converted */
} tc_product_buffers;

typedef struct tc_product {
    /* For the layer to set: */
    int64_t count, rows, depth, columns;
    int64_t weight_count, weight_stride; /* distinct weight matrices, and floats between them */
    int64_t scale_stride;
    tc_weights layout; /* its pointers are ignored */
    bool gathers;      /* its rows must be gathered into a buffer, */
    bool has_runs;     /* though float32 can read most of them in place */
    int64_t run;       /* optional: the floats of such a row that lie side by side */
    tc_finish finish;
    const float *late_scale; /* for the sums, if the packed weights leave it out; else NULL */
    tc_packed weights;       /* only if `layout` cannot describe them */
    const tc_microkernel *microkernel; /* NULL for the quickest */

    tc_packing packing;
    const float *converted; /* the weights, if the microkernel converts */
    tc_blocks blocks;
    bool fetches_input;
    tc_product_buffers buffers;
} tc_product;

/* Where the block that starts at row `k` lies in a converted matrix. */
static inline int64_t tc_converted_block(const tc_product *p, int64_t k) {
    if (k == 0) return 0;
    const tc_block_layout whole = p->microkernel->converts->lay_out(p->packing.depth_block);
    return k / p->packing.depth_block *
           (whole.head + whole.column * tc_round_up(p->columns, TC_LANES));
}

static inline int64_t tc_converted_words(const tc_product *p) {
    const int64_t k = (p->depth - 1) / p->packing.depth_block * p->packing.depth_block;
    const tc_block_layout last = p->microkernel->converts->lay_out(p->depth - k);
    return tc_converted_block(p, k) + last.head + last.column * tc_round_up(p->columns, TC_LANES);
}

/* A matrix of weights in float32, and as a microkernel has converted it. */
typedef struct tc_matrix {
    const float *floats, *words;
} tc_matrix;

/* `packed` is the first of the float32 matrices. */
static inline tc_matrix tc_matrix_of(const tc_product *p, const float *packed, int64_t index) {
    return (tc_matrix){packed + index * tc_packed_floats(&p->packing),
                       p->converted ? p->converted + index * tc_converted_words(p) : NULL};
}

/* One of the products, in one run. */
typedef struct tc_factors {
    tc_rows a; /* unless there is `gather`, which writes a part of it to dense rows `pitch` apart */
    void (*gather)(const struct tc_factors *f, int64_t row, int64_t rows, int64_t k, int64_t depth,
                   tc_rows target);
    /* Optional, for a depth of one block. Gives the length of the stretch of rows from `row` on
     * that either can all be read in place, and then sets that up in `g`, or must all be
     * gathered. */
    int64_t (*in_place)(const struct tc_factors *f, int64_t row, tc_gemm_args *g);
    /* Optional, for conversions. Where that part of each row lies, or NULL if it is not in one
     * piece. */
    void (*locate)(const struct tc_factors *f, int64_t row, int64_t rows, int64_t k, int64_t depth,
                   const float **places);
    const void *source;
    /* Optional. The input that later rows will read, as a stream with a stretch for each row. */
    tc_rows upcoming;
    tc_matrix weights;
    /* Instead of weights.floats: the rows that the microkernel declines are only marked here. */
    atomic_bool *declined;
    const float *bias;
    tc_rows y, residual;
    bool is_cached;      /* y is the thread's own, and has been used lately */
    int64_t first_y_row; /* the row of the product that y and the residual start at */
} tc_factors;

/* For a product that takes `step` rows of `a` for each of its own, and reads `lead` of its own rows
 * further on. Nothing if most of that memory belongs to other channels. */
static inline tc_rows tc_upcoming(const tc_product *p, tc_rows a, int64_t step, int64_t lead) {
    if (!p->fetches_input || a.pitch > 2 * p->layout.channels) return (tc_rows){0};
    return tc_rows_from((tc_rows){a.data, step * a.pitch}, p->blocks.rows + lead, 0);
}

tc_status tc_prepare_product(tc_setup *setup, tc_product *product);

/* The one that preparing would choose. */
const tc_microkernel *tc_quickest_microkernel(const tc_setup *setup, const tc_product *product);

/* For a product whose microkernel, packing and blocks are set. With `copies`, float32 copies
 * its rows even if it need not gather them. */
void tc_add_product_buffers(tc_setup *setup, tc_product *product, bool copies);

static inline float *tc_product_buffer(const tc_launch *launch, const tc_product *p,
                                       size_t thread) {
    if (p->buffers.floats == 0) return NULL;
    return tc_scratch_at(launch, thread, p->buffers.offset);
}

/* A prepared product, for a run that needs only its first rows. */
tc_product tc_product_of_rows(const tc_product *product, const tc_queue *queue, int64_t rows);

/* Names a step after its kind and its arithmetic. */
static inline tc_status tc_name_step(tc_setup *setup, const char *kind, const tc_microkernel *m) {
    TC_TRY_MEMORY(setup->name = tc_pool_join(setup->pool, kind, m->suffix));
    return TERCEL_OK;
}

/* For a kernel that is this product alone: it reads a residual before it writes over it. */
static inline void tc_offer_residual(tc_setup *setup, const tc_product *product) {
    if (!product->finish.adds_last)
        setup->may_overwrite = tc_node_input(setup->operands.node, TC_IN_RESIDUAL);
}

/* Takes the rows of `g`, which are those from `row` on, through the whole depth. The caller sets
 * what concerns the output in `g`. `buffer` is a thread's, and there are at most a block's. */
void tc_multiply_rows(const tc_product *product, const tc_factors *f, tc_gemm_args *g, int64_t row,
                      int64_t column, float *buffer);

/* The same for some rows and panels, with all of the epilogue. */
void tc_product_block(const tc_product *product, const tc_factors *f, int64_t row, int64_t rows,
                      int64_t first_panel, int64_t end_panel, float *buffer);

/* Gives the factors of product `index`. `packed` is the first of the packed weight matrices. */
typedef tc_factors tc_find_factors(const void *argument, const float *packed, int64_t index);

void tc_run_product(const tc_launch *launch, const tc_product *product, const float *packed,
                    tc_find_factors *find, const void *argument);
