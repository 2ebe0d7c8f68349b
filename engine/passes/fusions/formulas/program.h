/* Writes the program of one formula. Each result gets a register of its own at first, and an
 * instruction that has been written before is not written again.
 *
 * As with the graph's builder, the first failure sticks, and later calls do no harm. */
#pragma once

#include "engine/graph/primitives/formula.h"

typedef uint8_t tc_register;

typedef struct tc_program_draft {
    tc_formula_instruction code[TC_FORMULA_LENGTH];
    int length, register_count;
    /* The instructions that are sure to have run by now. A branch forgets its own when it ends. */
    uint8_t known[TC_FORMULA_LENGTH];
    int known_count;
    bool failed; /* it has outgrown a limit */
} tc_program_draft;

void tc_begin_program(tc_program_draft *draft);

/* Gives the register with the instruction's result. */
tc_register tc_write_value(tc_program_draft *draft, tc_formula_instruction step);
tc_register tc_write_integer(tc_program_draft *draft, int64_t value);
tc_register tc_write_real(tc_program_draft *draft, double value);

/* A register that several instructions may write, as the branches of a choice do. */
tc_register tc_new_variable(tc_program_draft *draft);
/* Appends the instruction as it is, and gives its number. */
int tc_write_effect(tc_program_draft *draft, tc_formula_instruction step);

/* A jump that is taken unless `a` is in [start, start + size), and so always if `size` is 0. */
int tc_write_jump(tc_program_draft *draft, tc_register a, int64_t start, int64_t size);
/* Points it at the next instruction to be written. */
void tc_land_jump(tc_program_draft *draft, int jump);

/* Ends the program: renumbers its registers, so that it needs as few as it can. */
void tc_allocate_registers(tc_program_draft *draft);
