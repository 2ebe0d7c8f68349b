/* Columns that are evenly spaced in a tensor become one transfer. */
#include "cuda/ops/rows/layout.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_SHARED_BYTES = 48 << 10, MOST_QUADS = TC_ROWS_THREADS, WARP = 32 };

/* A section's transfers, before its row axes are merged. */
typedef struct draft {
    const tc_rows_request *request;
    const tc_rows_schedule *schedule;
    tc_rows_layout *layout;
    int end;             /* of the transfers so far */
    int64_t last_offset; /* of the latest column */
    int64_t strides[TC_ROWS_TRANSFERS][TC_MAX_RANK];
} draft;

/* ---- Transfers ------------------------------------------------------------------------------- */

static int64_t with_pitch(const draft *d, const tc_value *value, int64_t offset) {
    const int64_t width = tc_shape_last(&value->tensor.shape);
    const bool assumes = d->request->assumes_worst_pitches && !value->constant;
    return offset / width * (assumes ? 4 * width : tc_pitch(&value->tensor)) + offset % width;
}

/* Whether the latest transfer can take one more column. */
static bool extends(const draft *d, int since, int operand, int64_t offset,
                    const int64_t *strides) {
    const int latest = d->end - 1;
    if (latest < since || d->layout->origins[latest].operand != operand ||
        memcmp(strides, d->strides[latest], sizeof *d->strides) != 0)
        return false;
    const tc_rows_transfer *transfer = &d->layout->arguments.transfers[latest];
    return transfer->columns == 1 || offset - d->last_offset == transfer->step;
}

/* Adds a column to the transfers from `since` on. `place` is for tc_rows_transfer.first. */
static bool add_column(draft *d, int since, int operand, const tc_value *value, tc_access at,
                       int place) {
    const int64_t offset = with_pitch(d, value, at.offset);
    int64_t strides[TC_MAX_RANK] = {0};
    for (int axis = 0; axis < TC_ROW_AXES; axis++)
        strides[axis] = with_pitch(d, value, at.offset + at.strides[axis]) - offset;
    tc_rows_transfer *transfers = d->layout->arguments.transfers;
    if (extends(d, since, operand, offset, strides)) {
        transfers[d->end - 1].columns++;
        transfers[d->end - 1].step = offset - d->last_offset;
    } else {
        if (d->end == TC_ROWS_TRANSFERS) return false;
        const tercel_type type = value->tensor.type;
        memcpy(d->strides[d->end], strides, sizeof strides);
        d->layout->origins[d->end] =
            (tc_rows_origin){operand, offset * (int64_t)tc_type_size(type)};
        transfers[d->end++] =
            (tc_rows_transfer){.columns = 1, .first = (uint16_t)place, .type = (uint8_t)type};
    }
    d->last_offset = offset;
    return true;
}

static bool add_transfers(draft *d, tc_rows_tiling *tiling) {
    const tc_node *node = d->request->node;
    const tc_rows_schedule *s = d->schedule;
    tiling->loads = (uint8_t)d->end;
    for (int i = 0; i < s->load_count; i++) {
        const int input = s->loads[i]->input;
        if (!add_column(d, tiling->loads, input, node->inputs[input], s->loads[i]->access, i))
            return false;
    }
    tiling->stores = (uint8_t)d->end;
    const int output = s->section->output;
    tc_access at;
    memcpy(at.strides, s->section->strides, sizeof at.strides);
    for (int i = 0; i < s->section->column_count; i++) {
        at.offset = s->stores[i].offset;
        if (!add_column(d, tiling->stores, output, node->outputs[output], at, s->level_count + i))
            return false;
    }
    tiling->end = (uint8_t)d->end;
    return true;
}

static bool merge_rows(draft *d, tc_rows_tiling *tiling) {
    tc_shape rows = d->schedule->section->rows;
    tc_merge_axes(&rows, d->strides + tiling->loads, tiling->end - tiling->loads);
    if (rows.rank > TC_ROWS_RANK) return false;
    tiling->rank = (uint8_t)rows.rank;
    tiling->rows = (uint32_t)tc_shape_count(&rows);
    for (int axis = 0; axis < rows.rank; axis++) {
        tiling->dims[axis] = (uint32_t)rows.dims[axis];
        for (int i = tiling->loads; i < tiling->end; i++)
            d->layout->arguments.transfers[i].strides[axis] =
                tiling->rows > 1 ? d->strides[i][axis] : 0;
    }
    return true;
}

/* Every tensor's address is a multiple of a vector's size. */
static void group_columns(tc_rows_transfer *transfer, int64_t origin, int rank) {
    const int lanes = TC_ROWS_WORD / (int)tc_type_size(transfer->type);
    transfer->has_vectors = tc_type_is(transfer->type, TC_FLOATS) && transfer->step == 1 &&
                            transfer->columns % lanes == 0 && origin % TC_ROWS_WORD == 0;
    for (int axis = 0; axis < rank; axis++)
        transfer->has_vectors &= transfer->strides[axis] % lanes == 0;
    transfer->groups = (uint16_t)tc_divide_up(transfer->columns,
                                              transfer->has_vectors ? lanes : TC_SCALAR_COLUMNS);
    transfer->along_columns =
        transfer->groups > 1 && transfer->step < llabs(transfer->strides[rank - 1]);
}

static void number_items(tc_rows_layout *layout, const tc_rows_tiling *tiling) {
    int items = 0;
    for (int i = tiling->loads; i < tiling->end; i++) {
        tc_rows_transfer *transfer = &layout->arguments.transfers[i];
        group_columns(transfer, layout->origins[i].bytes, tiling->rank);
        if (i == tiling->stores) items = 0;
        items += (int)tc_round_up(transfer->groups << tiling->log_quads, WARP);
        transfer->end = (uint16_t)items;
    }
}

/* ---- Tiles ----------------------------------------------------------------------------------- */

static size_t shared_bytes(const tc_rows_schedule *s, int quads) {
    return (size_t)(tc_program_words(s) + tc_slot_place(s->slot_count, quads)) * TC_ROWS_WORD;
}

/* A smaller tile gains nothing once each level is a single round for the block's threads. */
static int choose_log_quads(const tc_rows_request *request, const tc_rows_schedule *s, int64_t rows,
                            int64_t all_rows) {
    const int width = s->load_count + s->section->column_count;
    int log = 0;
    for (int quads = 2; quads <= MOST_QUADS; quads *= 2, log++) {
        const bool starves = all_rows < (int64_t)TC_QUAD * quads * request->fewest_blocks &&
                             quads * s->slot_count > TC_ROWS_THREADS;
        if (starves || quads * width > request->tile_quads || TC_QUAD * quads >= 2 * rows ||
            shared_bytes(s, quads) > MOST_SHARED_BYTES)
            break;
    }
    return log;
}

static bool add_section(draft *d, tc_rows_tiling *tiling, int64_t all_rows) {
    const tc_rows_schedule *s = d->schedule;
    tc_rows_layout *layout = d->layout;
    if (!add_transfers(d, tiling) || !merge_rows(d, tiling)) return false;
    tiling->log_quads = (uint8_t)choose_log_quads(d->request, s, tiling->rows, all_rows);
    number_items(layout, tiling);
    const int quads = 1 << tiling->log_quads;
    const int64_t blocks = layout->blocks + tc_divide_up(tiling->rows, TC_QUAD * quads);
    tiling->end_block = layout->blocks = (uint32_t)blocks;
    tiling->program = layout->program_words;
    tiling->words = (uint16_t)tc_program_words(s);
    tiling->instructions = (uint16_t)s->instruction_count;
    tiling->levels = (uint16_t)s->level_count;
    layout->program_words += tiling->words;
    layout->shared_bytes = TC_MAX(layout->shared_bytes, shared_bytes(s, quads));
    return blocks <= INT32_MAX && layout->shared_bytes <= MOST_SHARED_BYTES;
}

void tc_lay_out_rows(const tc_rows_request *request, tc_rows_layout *layout) {
    const tc_rows_params *params = request->node->params;
    *layout = (tc_rows_layout){.fits = true, .section_count = params->section_count};
    int64_t all_rows = 0;
    for (int i = 0; i < params->section_count; i++)
        all_rows += tc_shape_count(&params->sections[i].rows);
    draft d = {.request = request, .layout = layout};
    for (int i = 0; layout->fits && i < params->section_count; i++) {
        d.schedule = &request->schedules[i];
        layout->fits = add_section(&d, &layout->arguments.sections[i], all_rows);
    }
}
