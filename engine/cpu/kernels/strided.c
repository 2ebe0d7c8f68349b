/* Strided copies as stacks of two-dimensional planes. A plane is either rows that are copied whole,
 * or a transposition, which goes by squares so that both sides use whole cache lines. */
#include "engine/cpu/kernels/strided.h"

#include "engine/cpu/kernels/vector.h"

enum { BAND = 16, LONGEST_ROW = 4096, SQUARE = 4 };

typedef struct plane {
    const char *source;
    char *target;
    int64_t rows, columns;
    int64_t source_down, source_across, target_down, target_across; /* bytes */
} plane;

typedef float four __attribute__((vector_size(16), aligned(4), may_alias));

/* The source runs down and the target across. */
TC_INLINE void transpose_square(const char *source, int64_t across, char *target, int64_t down) {
    four in[SQUARE];
    TC_FOR (i, SQUARE) in[i] = *(const four *)(source + i * across);
    TC_FOR (half, 2) {
        const four a =
            half ? TC_SHUFFLE(in[0], in[1], 2, 6, 3, 7) : TC_SHUFFLE(in[0], in[1], 0, 4, 1, 5);
        const four b =
            half ? TC_SHUFFLE(in[2], in[3], 2, 6, 3, 7) : TC_SHUFFLE(in[2], in[3], 0, 4, 1, 5);
        *(four *)(target + 2 * half * down) = TC_SHUFFLE(a, b, 0, 1, 4, 5);
        *(four *)(target + (2 * half + 1) * down) = TC_SHUFFLE(a, b, 2, 3, 6, 7);
    }
}

/* The last square of each direction overlaps the one before. */
static void transpose_words(const plane *p) {
    for (int64_t next_column = 0; next_column < p->columns; next_column += SQUARE)
        for (int64_t next_row = 0; next_row < p->rows; next_row += SQUARE) {
            const int64_t r = TC_MIN(next_row, p->rows - SQUARE),
                          c = TC_MIN(next_column, p->columns - SQUARE);
            transpose_square(p->source + 4 * r + c * p->source_across, p->source_across,
                             p->target + r * p->target_down + 4 * c, p->target_down);
        }
}

/* Three planes into pixels: how nearly every picture comes in. */
static void interleave_three(const plane *p) {
    for (int64_t next = 0; next < p->rows; next += SQUARE) {
        const int64_t r = TC_MIN(next, p->rows - SQUARE);
        const char *source = p->source + 4 * r;
        const four a = *(const four *)source, b = *(const four *)(source + p->source_across);
        const four c = *(const four *)(source + 2 * p->source_across);
        four *target = (four *)(p->target + 12 * r);
        target[0] = TC_SHUFFLE(TC_SHUFFLE(a, b, 0, 4, 1, 1), c, 0, 1, 4, 3);
        target[1] = TC_SHUFFLE(TC_SHUFFLE(a, b, 5, 5, 2, 6), c, 0, 5, 2, 3);
        target[2] = TC_SHUFFLE(TC_SHUFFLE(a, b, 3, 3, 7, 7), c, 6, 1, 2, 7);
    }
}

/* The compiler makes shuffles of this. */
static void interleave_three_bytes(const char *restrict source, int64_t across, int64_t pixels,
                                   char *restrict target) {
    for (int64_t r = 0; r < pixels; r++)
        TC_FOR (c, 3) target[3 * r + c] = source[r + c * across];
}

/* The longer side is the inner loop, as with the three channels of a picture. */
TC_INLINE void copy_elements(size_t size, plane p) {
    if (p.columns < p.rows)
        p = (plane){.source = p.source,
                    .target = p.target,
                    .rows = p.columns,
                    .columns = p.rows,
                    .source_down = p.source_across,
                    .source_across = p.source_down,
                    .target_down = p.target_across,
                    .target_across = p.target_down};
    for (int64_t r = 0; r < p.rows; r++) {
        const char *source = p.source + r * p.source_down;
        char *target = p.target + r * p.target_down;
        _Pragma("GCC unroll 4") for (int64_t c = 0; c < p.columns; c++)
            memcpy(target + c * p.target_across, source + c * p.source_across, size);
    }
}

static void copy_rows(const plane *p, int64_t bytes, bool words) {
    for (int64_t r = 0; r < p->rows; r++) {
        const char *source = p->source + r * p->source_down;
        char *target = p->target + r * p->target_down;
        if (words && bytes < LONGEST_ROW)
            tc_copy_floats((float *)target, (const float *)source, bytes / 4);
        else
            memcpy(target, source, (size_t)bytes);
    }
}

/* Every other word, as in a channel split or a stride of two. */
static void copy_alternate_words(const plane *p) {
    for (int64_t r = 0; r < p->rows; r++) {
        const char *source = p->source + r * p->source_down;
        char *target = p->target + r * p->target_down;
        for (int64_t next = 0; next < p->columns; next += SQUARE) {
            const int64_t c = TC_MIN(next, p->columns - SQUARE);
            const four low = *(const four *)(source + 8 * c),
                       high = *(const four *)(source + 8 * c + 12);
            *(four *)(target + 4 * c) = TC_SHUFFLE(low, high, 0, 2, 5, 7);
        }
    }
}

static void copy_plane(const plane *p, int64_t size) {
    if (p->source_across == size && p->target_across == size && p->columns * size >= 16)
        copy_rows(p, p->columns * size, size % 4 == 0);
    else if (size == 4 && p->source_down == 4 && p->target_across == 4 && p->rows >= SQUARE &&
             p->columns >= SQUARE)
        transpose_words(p);
    else if (size == 4 && p->source_down == 4 && p->target_across == 4 && p->target_down == 12 &&
             p->rows >= SQUARE && p->columns == 3)
        interleave_three(p);
    else if (size == 1 && p->source_down == 1 && p->target_across == 1 && p->target_down == 3 &&
             p->columns == 3)
        interleave_three_bytes(p->source, p->source_across, p->rows, p->target);
    else if (size == 4 && p->source_across == 8 && p->target_across == 4 && p->columns >= SQUARE)
        copy_alternate_words(p);
    else if (size == 4)
        copy_elements(4, *p);
    else if (size == 8)
        copy_elements(8, *p);
    else if (size == 1)
        copy_elements(1, *p);
    else
        copy_elements((size_t)size, *p);
}

typedef struct job {
    tc_strided copy; /* of rank 2 or more; the last two axes are the plane */
    int64_t band_rows, band_columns, bands_down, bands_across;
} job;

static void copy_bands(const void *argument, size_t thread TC_UNUSED, int64_t begin, int64_t end) {
    const job *j = argument;
    const tc_strided *c = &j->copy;
    const int down = c->shape.rank - 2, across = down + 1;
    const int64_t *from = c->strides[TC_SOURCE], *to = c->strides[TC_TARGET], size = c->size;
    tc_shape bands = c->shape;
    bands.dims[down] = j->bands_down;
    bands.dims[across] = j->bands_across;
    int64_t band[TC_MAX_RANK] = {0}, rest = begin;
    for (int axis = across; axis >= 0; rest /= bands.dims[axis--])
        band[axis] = rest % bands.dims[axis];
    for (int64_t item = begin; item < end; item++, tc_index_next(&bands, band)) {
        const int64_t row = band[down] * j->band_rows, column = band[across] * j->band_columns;
        const plane p = {.source = c->source + (tc_index_offset(down, band, from) +
                                                row * from[down] + column * from[across]) *
                                                   size,
                         .target = c->target + (tc_index_offset(down, band, to) + row * to[down] +
                                                column * to[across]) *
                                                   size,
                         .rows = TC_MIN(j->band_rows, c->shape.dims[down] - row),
                         .columns = TC_MIN(j->band_columns, c->shape.dims[across] - column),
                         .source_down = from[down] * size,
                         .source_across = from[across] * size,
                         .target_down = to[down] * size,
                         .target_across = to[across] * size};
        copy_plane(&p, size);
    }
}

static void swap(int64_t *values, int a, int b) {
    const int64_t held = values[a];
    values[a] = values[b];
    values[b] = held;
}

/* Makes the last axis but one the axis along which the source is contiguous, or else a long one. */
static void choose_plane(tc_strided *c) {
    if (c->shape.rank == 1) c->shape.dims[c->shape.rank++] = 1;
    const int across = c->shape.rank - 1;
    int best = across - 1;
    for (int axis = across - 1; axis >= 0; axis--)
        if (c->shape.dims[best] < SQUARE && c->shape.dims[axis] > c->shape.dims[best]) best = axis;
    for (int axis = 0; c->strides[TC_SOURCE][across] != 1 && axis < across; axis++)
        if (c->strides[TC_SOURCE][axis] == 1) best = axis;
    const int other = c->shape.dims[across] == 1 ? across : across - 1;
    swap(c->shape.dims, best, other);
    for (int side = TC_SOURCE; side <= TC_TARGET; side++) swap(c->strides[side], best, other);
}

void tc_copy_strided(tc_queue *queue, tc_strided copy) {
    if (tc_shape_count(&copy.shape) == 0) return;
    tc_merge_axes(&copy.shape, copy.strides, 2);
    choose_plane(&copy);
    const int64_t rows = copy.shape.dims[copy.shape.rank - 2], columns = tc_shape_last(&copy.shape);
    const bool by_rows = copy.strides[TC_SOURCE][copy.shape.rank - 1] == 1;
    job j = {copy, .band_columns = TC_MIN(columns, by_rows ? 4 * LONGEST_ROW : 16 * BAND)};
    j.band_rows = TC_MIN(rows, TC_MAX(BAND, tc_round_up(1024 / j.band_columns, BAND)));
    j.bands_down = tc_divide_up(rows, j.band_rows);
    j.bands_across = tc_divide_up(columns, j.band_columns);
    tc_parallel(queue,
                tc_shape_span(&copy.shape, 0, copy.shape.rank - 2) * j.bands_down * j.bands_across,
                50 + (double)(j.band_rows * j.band_columns) * (by_rows ? 0.4 : 1), copy_bands, &j);
}
