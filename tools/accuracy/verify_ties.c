/* Finds the score column of a ranked result, and matches rows among near ties. */
#include "tools/accuracy/verify.h"

#include <string.h>

/* An output seen as [items * rows, columns]. */
typedef struct member {
    tc_pair *pair;
    size_t columns;
    tc_allowance *margins; /* by column, since a score may stand beside boxes in pixels */
} member;

/* The outputs that share their leading sizes, [rows] or [items, rows]. */
typedef struct ranking {
    tc_pool *pool;
    const tercel_tolerance *tolerance;
    double drift;
    size_t items, rows;
    member *members;
    size_t member_count;
    const member *scores;
    size_t score_column;
} ranking;

static double *row_of(const tc_tensor *array, const member *output, size_t row) {
    return (double *)array->data + row * output->columns;
}

static tc_allowance margin_of_column(const ranking *group, const member *output, size_t column) {
    const tc_pair *pair = output->pair;
    double largest = 0;
    for (size_t row = 0; row < group->items * group->rows; row++) {
        const double value = row_of(&pair->want, output, row)[column];
        if (isfinite(value)) largest = fmax(largest, fabs(value));
    }
    tc_allowance margin = tc_margin_for(group->tolerance, pair->type, largest);
    if (pair->drifts && !tc_is_class_column(pair, column))
        margin.absolute = fmax(margin.absolute, group->drift * largest);
    return margin;
}

static tc_status gather_members(tc_pair *pairs, size_t count, const tc_shape *lead, size_t axis,
                                ranking *group) {
    group->items = axis ? (size_t)lead->dims[0] : 1;
    group->rows = (size_t)lead->dims[axis];
    group->member_count = 0;
    for (tc_pair *pair = pairs; pair < pairs + count; pair++) {
        if (!pair->count || (size_t)pair->want.shape.rank <= axis ||
            memcmp(pair->want.shape.dims, lead->dims, (axis + 1) * sizeof *lead->dims) != 0)
            continue;
        member *output = &group->members[group->member_count++];
        *output = (member){.pair = pair, .columns = pair->count / (group->items * group->rows)};
        TC_NEW(output->margins, group->pool, output->columns);
        for (size_t column = 0; column < output->columns; column++)
            output->margins[column] = margin_of_column(group, output, column);
    }
    return TERCEL_OK;
}

/* Scores never rise down the rows, and are not all the same. */
static bool is_score_column(const ranking *group, const member *output, size_t column) {
    bool falls = false;
    for (size_t row = 1; row < group->items * group->rows; row++) {
        if (row % group->rows == 0) continue;
        const double above = row_of(&output->pair->want, output, row - 1)[column];
        const double here = row_of(&output->pair->want, output, row)[column];
        if (!(here <= above)) return false;
        falls |= here < above;
    }
    return falls;
}

/* With few rows a coordinate may be sorted by chance, so a column of scores alone comes first. */
static bool find_scores(ranking *group) {
    group->scores = NULL;
    for (const member *output = group->members; output < group->members + group->member_count;
         output++) {
        if (!output->pair->drifts || (group->scores && group->scores->columns <= output->columns))
            continue;
        for (size_t column = 0; column < output->columns; column++) {
            if (!is_score_column(group, output, column)) continue;
            group->scores = output;
            group->score_column = column;
        }
    }
    return group->scores != NULL;
}

static bool places_tie(const ranking *group, size_t a, size_t b) {
    const member *scores = group->scores;
    return tc_within(scores->margins[group->score_column],
                     row_of(&scores->pair->want, scores, a)[group->score_column],
                     row_of(&scores->pair->want, scores, b)[group->score_column]);
}

static bool rows_agree(const ranking *group, size_t got_row, size_t want_row) {
    for (const member *output = group->members; output < group->members + group->member_count;
         output++) {
        const double *got = row_of(&output->pair->got, output, got_row);
        const double *want = row_of(&output->pair->want, output, want_row);
        for (size_t column = 0; column < output->columns; column++)
            if (!tc_within(output->margins[column], got[column], want[column])) return false;
    }
    return true;
}

static void swap_rows(const ranking *group, size_t a, size_t b) {
    for (const member *output = group->members; output < group->members + group->member_count;
         output++) {
        double *first = row_of(&output->pair->got, output, a),
               *second = row_of(&output->pair->got, output, b);
        for (size_t column = 0; column < output->columns; column++) {
            const double held = first[column];
            first[column] = second[column];
            second[column] = held;
        }
    }
}

/* Brings to `place` a misplaced row that fits there, from among those that tie with it. */
static void fill_place(const ranking *group, size_t top, size_t place) {
    size_t other = place;
    while (other > top && places_tie(group, other - 1, place)) other--;
    for (; other < top + group->rows && places_tie(group, other, place); other++) {
        if (!rows_agree(group, other, place) || rows_agree(group, other, other)) continue;
        swap_rows(group, other, place);
        return;
    }
}

static size_t count_misplaced(const ranking *group) {
    size_t misplaced = 0;
    for (size_t row = 0; row < group->items * group->rows; row++)
        misplaced += !rows_agree(group, row, row);
    return misplaced;
}

/* In low precision a few doubtful rows drop out of a ranking, and others take their places. */
static tc_status mark_replaced(const ranking *group) {
    enum { ROWS_FOR_EACH_REPLACED = 10 };
    const size_t rows = group->items * group->rows;
    if (count_misplaced(group) * ROWS_FOR_EACH_REPLACED > rows) return TERCEL_OK;
    for (size_t i = 0; i < group->member_count; i++) {
        tc_pair *pair = group->members[i].pair;
        TC_NEW(pair->replaced, group->pool, rows);
        pair->rows = rows;
    }
    for (size_t row = 0; row < rows; row++) {
        const double score =
            row_of(&group->scores->pair->want, group->scores, row)[group->score_column];
        if (score < 0 || score >= TC_DOUBTFUL_SCORE || rows_agree(group, row, row)) continue;
        for (size_t i = 0; i < group->member_count; i++)
            group->members[i].pair->replaced[row] = true;
    }
    return TERCEL_OK;
}

static tc_status align(const ranking *group) {
    const size_t before = count_misplaced(group);
    for (size_t top = 0; before && top < group->items * group->rows; top += group->rows)
        for (size_t row = top; row < top + group->rows; row++)
            if (!rows_agree(group, row, row)) fill_place(group, top, row);
    const size_t moved = before - count_misplaced(group);
    for (size_t i = 0; i < group->member_count; i++) group->members[i].pair->moved_rows += moved;
    return group->drift > 0 ? mark_replaced(group) : TERCEL_OK;
}

tc_status tc_align_rows(tc_pool *pool, const tercel_tolerance *tolerance, tc_pair *pairs,
                        size_t count, double drift) {
    ranking group = {.pool = pool, .tolerance = tolerance, .drift = drift};
    TC_NEW(group.members, pool, count);
    /* A ranking along the second axis makes the first a batch, whose items must stay in place. */
    bool found = false;
    for (size_t axis = 2; axis-- > 0 && !found;) {
        for (const tc_pair *lead = pairs; lead < pairs + count; lead++) {
            if (!lead->count || (size_t)lead->want.shape.rank <= axis) continue;
            TC_TRY(gather_members(pairs, count, &lead->want.shape, axis, &group));
            if (!find_scores(&group)) continue;
            TC_TRY(align(&group));
            found = true;
        }
    }
    return TERCEL_OK;
}
