/* Every chain runs as early as it can, and a slot is free from the level after its last read. */
#include "cuda/ops/rows/schedule.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

/* The operand that becomes part of the instruction, or -1. */
static int number_operand(const tc_section *section, const tc_scalar *scalar) {
    for (int k = 1; scalar->operand_count == 2 && k >= 0; k--)
        if (section->scalars[scalar->operands[k]].kind == TC_SCALAR_NUMBER) return k;
    return -1;
}

static int code_of(const tc_scalar *scalar) {
    if (scalar->kind == TC_SCALAR_APPLY) return (int)scalar->operation.code;
    return scalar->kind == TC_SCALAR_ROUND ? TC_ROWS_ROUND : TC_ROWS_NUMBER;
}

static bool is_instruction(const tc_rows_schedule *s, int scalar) {
    return s->notes[scalar].readers > 0 && s->section->scalars[scalar].kind != TC_SCALAR_LOAD;
}

/* ---- Loads and stores ------------------------------------------------------------------------ */

static int compare(int64_t a, int64_t b) {
    return (a > b) - (a < b);
}

static int by_offset(const void *a, const void *b) {
    return compare(((const tc_column *)a)->offset, ((const tc_column *)b)->offset);
}

/* A store to float16 does the last rounding by itself. */
static tc_status order_stores(tc_pool *pool, tc_rows_schedule *s, tercel_type type) {
    const tc_section *section = s->section;
    const size_t count = (size_t)section->column_count;
    TC_TRY_MEMORY(s->stores = tc_pool_copy(pool, section->columns, count, sizeof *s->stores));
    qsort(s->stores, count, sizeof *s->stores, by_offset);
    for (tc_column *column = s->stores; column < s->stores + count; column++) {
        const tc_scalar *scalar = &section->scalars[column->scalar];
        if (type == TERCEL_FLOAT16 && scalar->kind == TC_SCALAR_ROUND) {
            column->scalar = scalar->operands[0];
            s->stores_round = true;
        }
        s->notes[column->scalar].readers++;
        s->notes[column->scalar].last_read = INT_MAX;
    }
    return TERCEL_OK;
}

static int by_source(const void *a, const void *b) {
    const tc_scalar *first = *(const tc_scalar *const *)a, *second = *(const tc_scalar *const *)b;
    if (first->input != second->input) return compare(first->input, second->input);
    const int order =
        memcmp(first->access.strides, second->access.strides, sizeof(int64_t[TC_ROW_AXES]));
    return order ? order : compare(first->access.offset, second->access.offset);
}

static tc_status order_loads(tc_pool *pool, tc_rows_schedule *s) {
    const tc_section *section = s->section;
    TC_NEW(s->loads, pool, (size_t)section->scalar_count);
    for (int i = 0; i < section->scalar_count; i++)
        if (s->notes[i].readers > 0 && !is_instruction(s, i))
            s->loads[s->load_count++] = &section->scalars[i];
    qsort(s->loads, (size_t)s->load_count, sizeof *s->loads, by_source);
    return TERCEL_OK;
}

/* ---- Chains and levels ----------------------------------------------------------------------- */

static void count_readers(tc_rows_schedule *s) {
    for (int i = s->section->scalar_count - 1; i >= 0; i--) {
        const tc_scalar *scalar = &s->section->scalars[i];
        const int number = number_operand(s->section, scalar);
        for (int k = 0; s->notes[i].readers > 0 && k < scalar->operand_count; k++)
            s->notes[scalar->operands[k]].readers += k != number;
    }
}

/* A scalar joins the chain of its latest operand, if that saves a level and nothing else reads it.
 */
static void link_scalar(tc_rows_schedule *s, int index) {
    const tc_scalar *scalar = &s->section->scalars[index];
    const int number = number_operand(s->section, scalar);
    tc_scalar_notes *notes = &s->notes[index], *latest = NULL;
    int ties = 0;
    for (int k = 0; k < scalar->operand_count; k++) {
        tc_scalar_notes *operand = &s->notes[scalar->operands[k]];
        if (k == number || (latest && operand->level < latest->level)) continue;
        ties = latest && operand->level == latest->level ? ties + 1 : 0;
        if (ties > 0) continue;
        latest = operand;
        notes->running = k;
    }
    const bool joins = latest && latest->level > 0 && latest->readers == 1 && ties == 0;
    if (joins) latest->next = index;
    notes->is_first = !joins;
    notes->level = (latest ? latest->level : 0) + !joins;
}

/* Chains that do the same lie side by side, where they share a warp without diverging. */
static int by_level_and_work(const void *a, const void *b) {
    const tc_chain *first = a, *second = b;
    if (first->level != second->level) return compare(first->level, second->level);
    if (first->length != second->length) return compare(second->length, first->length);
    if (first->code != second->code) return compare(first->code, second->code);
    return compare(first->first, second->first);
}

static tc_chain chain_from(const tc_rows_schedule *s, int first) {
    tc_chain chain = {.first = first,
                      .last = first,
                      .level = s->notes[first].level,
                      .length = 1,
                      .code = code_of(&s->section->scalars[first])};
    for (; s->notes[chain.last].next; chain.length++) chain.last = s->notes[chain.last].next;
    return chain;
}

static tc_status find_chains(tc_pool *pool, tc_rows_schedule *s) {
    const int count = s->section->scalar_count;
    TC_NEW(s->chains, pool, (size_t)count);
    for (int i = 0; i < count; i++) {
        if (!is_instruction(s, i)) continue;
        link_scalar(s, i);
        s->instruction_count++;
        s->level_count = TC_MAX(s->level_count, s->notes[i].level);
    }
    for (int i = 0; i < count; i++)
        if (s->notes[i].is_first) s->chains[s->chain_count++] = chain_from(s, i);
    qsort(s->chains, (size_t)s->chain_count, sizeof *s->chains, by_level_and_work);
    return TERCEL_OK;
}

/* ---- Slots ----------------------------------------------------------------------------------- */

static void find_last_reads(tc_rows_schedule *s) {
    for (int i = 0; i < s->section->scalar_count; i++) {
        const tc_scalar *scalar = &s->section->scalars[i];
        for (int k = 0; is_instruction(s, i) && k < scalar->operand_count; k++) {
            int *last_read = &s->notes[scalar->operands[k]].last_read;
            *last_read = TC_MAX(*last_read, s->notes[i].level);
        }
    }
}

static tc_status assign_slots(tc_pool *pool, tc_rows_schedule *s) {
    int *busy_until, slot = 0;
    TC_NEW(busy_until, pool, (size_t)s->section->scalar_count);
    find_last_reads(s);
    for (; s->slot_count < s->load_count; s->slot_count++) {
        tc_scalar_notes *load = &s->notes[s->loads[s->slot_count] - s->section->scalars];
        load->slot = s->slot_count;
        busy_until[load->slot] = load->last_read;
    }
    for (const tc_chain *chain = s->chains; chain < s->chains + s->chain_count; chain++) {
        if (chain > s->chains && chain->level != chain[-1].level) slot = 0;
        while (busy_until[slot] >= chain->level) slot++;
        s->notes[chain->last].slot = slot;
        busy_until[slot] = s->notes[chain->last].last_read;
        s->slot_count = TC_MAX(s->slot_count, slot + 1);
    }
    return TERCEL_OK;
}

tc_status tc_schedule_section(tc_pool *pool, const tc_section *section, tercel_type output_type,
                              tc_rows_schedule *schedule) {
    *schedule = (tc_rows_schedule){.section = section};
    TC_NEW(schedule->notes, pool, (size_t)section->scalar_count);
    TC_TRY(order_stores(pool, schedule, output_type));
    count_readers(schedule);
    TC_TRY(order_loads(pool, schedule));
    TC_TRY(find_chains(pool, schedule));
    return assign_slots(pool, schedule);
}

/* ---- The program ----------------------------------------------------------------------------- */

static uint16_t place_of(const tc_rows_schedule *s, int scalar, int quads) {
    return (uint16_t)tc_slot_place(s->notes[scalar].slot, quads);
}

static tc_rows_instruction encode(const tc_rows_schedule *s, int index, int quads) {
    const tc_scalar *scalar = &s->section->scalars[index];
    const int running = s->notes[index].running, number = number_operand(s->section, scalar);
    uint16_t places[TC_ROW_OPERANDS] = {0};
    for (int k = 0; k < scalar->operand_count; k++)
        places[k == running ? 0 : k + (k < running)] = place_of(s, scalar->operands[k], quads);
    tc_rows_instruction made = {.code = (uint8_t)code_of(scalar),
                                .flags = (uint8_t)scalar->operand_count,
                                .target = place_of(s, index, quads),
                                .a = places[0],
                                .b = places[1],
                                .numbers = {scalar->operation.alpha, scalar->operation.beta}};
    if (scalar->kind == TC_SCALAR_NUMBER) made.numbers[0] = scalar->number;
    if (scalar->operand_count > 2) memcpy(made.more, places + 2, sizeof made.more);
    if (scalar->operand_count == 2 && running == 1) made.flags |= TC_ROWS_SWAPPED;
    if (number < 0) return made;
    made.flags |= TC_ROWS_BY_NUMBER;
    made.numbers[0] = s->section->scalars[scalar->operands[number]].number;
    return made;
}

int tc_program_words(const tc_rows_schedule *s) {
    const int entries = s->level_count + s->section->column_count;
    return s->instruction_count + (int)tc_divide_up(entries * (int)sizeof(uint16_t), TC_ROWS_WORD);
}

/* Chain i begins with instruction i, and all later instructions come after those. */
void tc_write_program(const tc_rows_schedule *s, int quads, tc_rows_instruction *program) {
    uint16_t *table = (uint16_t *)(program + s->instruction_count);
    int unused = s->chain_count;
    for (int c = 0; c < s->chain_count; c++) {
        tc_rows_instruction *step = &program[c];
        *step = encode(s, s->chains[c].first, quads);
        for (int i = s->notes[s->chains[c].first].next; i; i = s->notes[i].next) {
            step->flags |= TC_ROWS_GOES_ON;
            step->target = (uint16_t)unused;
            step = &program[unused++];
            *step = encode(s, i, quads);
        }
        table[s->chains[c].level - 1] = (uint16_t)(c + 1);
    }
    for (int i = 0; i < s->section->column_count; i++)
        table[s->level_count + i] = place_of(s, s->stores[i].scalar, quads);
}
