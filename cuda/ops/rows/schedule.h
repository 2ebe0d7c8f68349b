/* Orders a section's scalars for a block of threads, and gives them slots in shared memory.
 *
 * A chain is a few scalars of which each is read only by the next, so one thread computes them in
 * its registers. A level is a set of chains that read only loads and the results of earlier levels.
 */
#pragma once

#include "cuda/kernels/rows.h"

typedef struct tc_scalar_notes {
    int readers; /* 0 if no column needs it from a slot or from a chain */
    int level;   /* 0 for a load */
    int running; /* the operand that is the running result */
    int next;    /* in its chain; 0 for the last, since no chain goes on to the first scalar */
    int last_read, slot;
    bool is_first; /* of its chain */
} tc_scalar_notes;

typedef struct tc_chain {
    int first, last, level, length, code;
} tc_chain;

typedef struct tc_rows_schedule {
    const tc_section *section;
    tc_scalar_notes *notes;
    const tc_scalar *
        *loads;        /* by tensor, strides and offset. The first slots are theirs, in order. */
    tc_column *stores; /* by offset */
    tc_chain *chains;  /* by level */
    int load_count, chain_count, instruction_count, level_count, slot_count;
    bool stores_round;
} tc_rows_schedule;

tc_status tc_schedule_section(tc_pool *pool, const tc_section *section, tercel_type output_type,
                              tc_rows_schedule *schedule);

/* The size of the section's program, and the program itself for tiles of so many quads. */
int tc_program_words(const tc_rows_schedule *schedule);
void tc_write_program(const tc_rows_schedule *schedule, int quads, tc_rows_instruction *program);
