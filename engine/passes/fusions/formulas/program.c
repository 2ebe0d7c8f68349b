/* Value numbering as instructions are written, and a linear scan for their registers. */
#include "engine/passes/fusions/formulas/program.h"

#include <string.h>

enum { DRAFT_REGISTERS = UINT8_MAX + 1 };

void tc_begin_program(tc_program_draft *draft) {
    draft->length = draft->known_count = 0;
    draft->register_count = TC_FIXED_REGISTERS;
    draft->failed = false;
}

tc_register tc_new_variable(tc_program_draft *draft) {
    draft->failed |= draft->register_count == DRAFT_REGISTERS;
    return draft->failed ? TC_REGISTER_ZERO : (tc_register)draft->register_count++;
}

int tc_write_effect(tc_program_draft *draft, tc_formula_instruction step) {
    draft->failed |= draft->length == TC_FORMULA_LENGTH;
    if (draft->failed) return 0;
    draft->code[draft->length] = step;
    return draft->length++;
}

tc_register tc_write_value(tc_program_draft *draft, tc_formula_instruction step) {
    for (int i = 0; i < draft->known_count; i++) {
        const tc_formula_instruction *earlier = &draft->code[draft->known[i]];
        step.target = earlier->target;
        /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison): it has no padding */
        if (memcmp(earlier, &step, sizeof step) == 0) return step.target;
    }
    step.target = tc_new_variable(draft);
    const int number = tc_write_effect(draft, step);
    if (!draft->failed) draft->known[draft->known_count++] = (uint8_t)number;
    return step.target;
}

tc_register tc_write_integer(tc_program_draft *draft, int64_t value) {
    if (value == 0) return TC_REGISTER_ZERO;
    return tc_write_value(draft, (tc_formula_instruction){TC_DO_NUMBER, .number = {value}});
}

tc_register tc_write_real(tc_program_draft *draft, double value) {
    int64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return tc_write_integer(draft, bits);
}

int tc_write_jump(tc_program_draft *draft, tc_register a, int64_t start, int64_t size) {
    return tc_write_effect(
        draft, (tc_formula_instruction){
                   TC_DO_JUMP, .a = a, .jump = {.start = (uint32_t)start, .size = (uint32_t)size}});
}

void tc_land_jump(tc_program_draft *draft, int jump) {
    if (!draft->failed) draft->code[jump].jump.to = (uint32_t)draft->length;
}

/* ---- Registers ------------------------------------------------------------------------------- */

/* The first instruction that writes a register, and the last that needs it. */
typedef struct lifetime {
    int first, last;
} lifetime;

/* What a loop reads from before it must last until its final trip. */
static void extend_over_loop(lifetime *lives, int count, int head, int end) {
    for (lifetime *life = lives; life < lives + count; life++)
        if (life->first < head && life->last >= head) life->last = end;
}

static void find_lifetimes(const tc_program_draft *draft, lifetime *lives) {
    for (int r = 0; r < draft->register_count; r++) lives[r] = (lifetime){draft->length, 0};
    for (int i = 0; i < draft->length; i++) {
        const tc_formula_instruction *step = &draft->code[i];
        lives[step->a].last = lives[step->b].last = lives[step->c].last = i;
        lives[step->target] = (lifetime){TC_MIN(lives[step->target].first, i), i};
        if (step->action == TC_DO_JUMP && (int)step->jump.to <= i)
            extend_over_loop(lives, draft->register_count, (int)step->jump.to, i);
    }
}

/* An instruction reads before it writes, so it may write a register that it is the last to read. */
static tc_register take_register(tc_program_draft *draft, int *needed_until, lifetime life) {
    for (int r = TC_FIXED_REGISTERS; r < TC_FORMULA_REGISTERS; r++) {
        if (needed_until[r] > life.first) continue;
        needed_until[r] = life.last;
        return (tc_register)r;
    }
    draft->failed = true;
    return TC_REGISTER_ZERO;
}

void tc_allocate_registers(tc_program_draft *draft) {
    if (draft->failed) return;
    lifetime lives[DRAFT_REGISTERS] = {0};
    find_lifetimes(draft, lives);
    tc_register renamed[DRAFT_REGISTERS] = {TC_REGISTER_ZERO, TC_REGISTER_ELEMENT,
                                            TC_REGISTER_MEMBER};
    int needed_until[TC_FORMULA_REGISTERS] = {0};
    for (int i = 0; i < draft->length; i++) {
        tc_formula_instruction *step = &draft->code[i];
        if (step->target >= TC_FIXED_REGISTERS && lives[step->target].first == i)
            renamed[step->target] = take_register(draft, needed_until, lives[step->target]);
        step->target = renamed[step->target];
        step->a = renamed[step->a];
        step->b = renamed[step->b];
        step->c = renamed[step->c];
    }
}
