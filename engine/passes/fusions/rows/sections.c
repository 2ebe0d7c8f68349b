/* At first all of an output's axes are row axes, and a row has one column. Each obstacle that the
 * trace meets then changes that, and the trace starts again:
 *
 * - a short axis that a softmax or a Concat runs along becomes columns;
 * - a long one is cut where a Concat's part ends, into two sections;
 * - an axis that a reshape has made of two becomes two again.
 *
 * Last, the axes are arranged so that loads and stores touch adjacent elements. */
#include "engine/passes/fusions/rows/sections.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_COLUMNS = 256 };

/* A part of an output. It is all positions offset + row * strides + column * column_strides. */
typedef struct region {
    tc_shape rows, columns;
    tc_access first;
    int64_t column_strides[TC_MAX_RANK];
} region;

typedef struct division {
    tc_rows_draft *draft;
    tc_value *value;
    int output;
    region pending[TC_ROWS_SECTIONS];
    int pending_count;
    tc_column columns[MOST_COLUMNS]; /* of the latest trace */
} division;

/* ---- Changing a region ----------------------------------------------------------------------- */

static void append_axis(tc_shape *shape, int64_t *strides, int64_t size, int64_t stride) {
    strides[shape->rank] = stride;
    shape->dims[shape->rank++] = size;
}

static void make_innermost(region *r, int axis) {
    const int64_t size = r->rows.dims[axis], stride = r->first.strides[axis];
    for (; axis < r->rows.rank - 1; axis++) {
        r->rows.dims[axis] = r->rows.dims[axis + 1];
        r->first.strides[axis] = r->first.strides[axis + 1];
    }
    r->rows.dims[axis] = size;
    r->first.strides[axis] = stride;
}

static void resize_axis(region *r, int axis, int64_t size) {
    r->rows.dims[axis] = size;
    if (size > 1) return;
    make_innermost(r, axis);
    r->first.strides[--r->rows.rank] = 0;
}

/* Makes columns of every `count` successive rows along an axis. */
static bool take_columns(region *r, int axis, int64_t count) {
    if (count * tc_shape_count(&r->columns) > MOST_COLUMNS) return false;
    append_axis(&r->columns, r->column_strides, count, r->first.strides[axis]);
    r->first.strides[axis] *= count;
    resize_axis(r, axis, r->rows.dims[axis] / count);
    return true;
}

static bool split_axis(region *r, int axis, int64_t period) {
    if (r->rows.rank == TC_ROW_AXES) return false;
    for (int k = r->rows.rank++; k > axis; k--) {
        r->rows.dims[k] = r->rows.dims[k - 1];
        r->first.strides[k] = r->first.strides[k - 1];
    }
    r->rows.dims[axis] /= period;
    r->first.strides[axis] *= period;
    r->rows.dims[axis + 1] = period;
    return true;
}

static bool cut_axis(division *d, region *r, int axis, int64_t at) {
    if (d->draft->params.section_count + d->pending_count + 2 > TC_ROWS_SECTIONS) return false;
    region *rest = &d->pending[d->pending_count++];
    *rest = *r;
    rest->first.offset += at * r->first.strides[axis];
    resize_axis(rest, axis, r->rows.dims[axis] - at);
    resize_axis(r, axis, at);
    return true;
}

/* A Concat of a few columns is best unrolled, and one of many rows is best cut. */
static bool suits_a_cut(const region *r, tc_obstacle obstacle) {
    enum { FEWEST_ROWS = 8 };
    for (int axis = 0; axis < r->rows.rank; axis++)
        if (r->rows.dims[axis] > r->rows.dims[obstacle.axis]) return false;
    return obstacle.rows >= FEWEST_ROWS;
}

static bool get_past(division *d, region *r, tc_obstacle obstacle) {
    const int axis = obstacle.axis;
    const int64_t size = r->rows.dims[axis];
    switch (obstacle.kind) {
    case TC_OBSTACLE_AXIS: return take_columns(r, axis, size);
    case TC_OBSTACLE_PERIOD:
        return split_axis(r, axis, obstacle.rows) || take_columns(r, axis, size);
    case TC_OBSTACLE_BOUNDARY:
        return (!suits_a_cut(r, obstacle) && take_columns(r, axis, size)) ||
               cut_axis(d, r, axis, obstacle.rows);
    default: return false;
    }
}

/* ---- Arranging it for memory ----------------------------------------------------------------- */

/* The row axis along which elements are adjacent, or -1. */
static int adjacent_axis(const tc_shape *rows, const tc_access *access) {
    for (int axis = 0; axis < rows->rank; axis++)
        if (llabs(access->strides[axis]) == 1) return axis;
    return -1;
}

/* The same for the largest tensor that is loaded. */
static int adjacent_axis_of_loads(const tc_tracer *t) {
    int largest = 0;
    for (int i = 1; i < t->scalar_count; i++)
        if (t->sources[i] &&
            (!largest || tc_bytes(&t->sources[i]->tensor) > tc_bytes(&t->sources[largest]->tensor)))
            largest = i;
    return largest ? adjacent_axis(&t->rows, &t->scalars[largest].access) : -1;
}

/* How many rows of an axis can become columns, while the program stays short. */
static int64_t columns_to_take(const tc_tracer *t, int axis) {
    enum { SHORT_AXIS = 128, SHORT_PROGRAM = 768, MOST_LANES = 32 };
    const int64_t size = t->rows.dims[axis], most = SHORT_PROGRAM / t->scalar_count;
    if (size <= TC_MIN(most, SHORT_AXIS)) return size;
    int64_t count = MOST_LANES;
    while (count > 1 && (count > most || size % count)) count /= 2;
    return count;
}

/* Memory moves best along the columns or along the innermost row axis. So where loads and stores
 * have different adjacent axes, each gets one of those. And a single column allows no vectors.
 * False if the region is as good as it gets. */
static bool arrange(const tc_tracer *t, region *r) {
    const int stored = adjacent_axis(&r->rows, &r->first), loaded = adjacent_axis_of_loads(t);
    const bool transposes = loaded >= 0 && loaded != stored;
    if (!transposes && (stored < 0 || r->columns.rank > 0)) return false;
    if (transposes && stored >= 0 && columns_to_take(t, loaded) == r->rows.dims[loaded])
        return take_columns(r, loaded, r->rows.dims[loaded]);
    if (transposes) make_innermost(r, loaded);
    if (stored < 0) return true;
    const int64_t count = columns_to_take(t, stored);
    return count > 1 && take_columns(r, adjacent_axis(&r->rows, &r->first), count);
}

/* ---- Sections -------------------------------------------------------------------------------- */

static bool trace_region(division *d, const region *r) {
    tc_tracer *t = d->draft->tracer;
    tc_begin_trace(t, &r->rows);
    int64_t index[TC_MAX_RANK] = {0};
    tc_column *column = d->columns;
    do {
        tc_access at = r->first;
        at.offset += tc_index_offset(r->columns.rank, index, r->column_strides);
        *column++ = (tc_column){.offset = at.offset, .scalar = tc_trace(t, d->value, at)};
    } while (!t->obstacle.kind && tc_index_next(&r->columns, index));
    return !t->obstacle.kind;
}

tc_status tc_draft_input(tc_rows_draft *draft, tc_value *value, int *input) {
    for (*input = 0; (size_t)*input < draft->inputs.count; ++*input)
        if (draft->inputs.items[*input].value == value) return TERCEL_OK;
    TC_PUSH(draft->pool, &draft->inputs, ((tc_rows_input){.value = value}));
    return TERCEL_OK;
}

static tc_status keep_section(division *d, const region *r) {
    tc_rows_draft *draft = d->draft;
    tc_tracer *t = draft->tracer;
    for (int i = 0; i < t->scalar_count; i++) {
        tc_value *source = t->sources[i];
        tc_scalar *load = &t->scalars[i];
        if (!source) continue;
        TC_TRY(tc_draft_input(draft, source, &load->input));
        draft->inputs.items[load->input].must_be_dense |=
            !source->constant &&
            !tc_allows_pitch(&r->rows, &load->access, tc_shape_last(&source->tensor.shape));
    }
    tc_section *section = &draft->params.sections[draft->params.section_count++];
    *section = (tc_section){.output = d->output,
                            .rows = r->rows,
                            .scalar_count = t->scalar_count,
                            .column_count = (int)tc_shape_count(&r->columns)};
    memcpy(section->strides, r->first.strides, sizeof section->strides);
    TC_TRY_MEMORY(section->scalars = tc_pool_copy(draft->pool, t->scalars, (size_t)t->scalar_count,
                                                  sizeof *t->scalars));
    TC_TRY_MEMORY(section->columns = tc_pool_copy(
                      draft->pool, d->columns, (size_t)section->column_count, sizeof(tc_column)));
    return TERCEL_OK;
}

/* It ends, since each change uses up a section, a row axis or a factor of the columns. */
static tc_status draft_region(division *d, region r) {
    const tc_tracer *t = d->draft->tracer;
    while (!trace_region(d, &r)) {
        if (get_past(d, &r, t->obstacle)) continue;
        d->draft->culprit = t->culprit;
        return TERCEL_OK;
    }
    region arranged = r;
    if (!arrange(t, &arranged)) return keep_section(d, &r);
    if (trace_region(d, &arranged)) return keep_section(d, &arranged);
    trace_region(d, &r);
    return keep_section(d, &r);
}

static bool cover(const tc_shape *shape, region *whole) {
    int64_t strides[TC_MAX_RANK] = {0};
    tc_shape_strides(shape, strides);
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->dims[axis] == 1) continue;
        if (whole->rows.rank == TC_ROW_AXES) return false;
        append_axis(&whole->rows, whole->first.strides, shape->dims[axis], strides[axis]);
    }
    return true;
}

tc_status tc_draft_output(tc_rows_draft *draft, int output, tc_value *value) {
    division d = {.draft = draft, .value = value, .output = output, .pending_count = 1};
    draft->params.outputs[output] = value->tensor;
    if (draft->params.section_count == TC_ROWS_SECTIONS || !cover(&value->tensor.shape, d.pending))
        draft->culprit = value->producer;
    while (!draft->culprit && d.pending_count > 0)
        TC_TRY(draft_region(&d, d.pending[--d.pending_count]));
    return TERCEL_OK;
}
