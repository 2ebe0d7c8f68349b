/* Reads a program as a list of terms. */
#include "engine/passes/terms.h"

static bool commutes(tc_opcode code) {
    return code == TC_ADD || code == TC_MULTIPLY;
}

static int first_register(const tc_node *node, const tc_instruction *first) {
    const bool swaps = commutes(first->code) && tc_count(&node->inputs[first->b]->tensor) >
                                                    tc_count(&node->inputs[first->a]->tensor);
    return swaps ? first->b : first->a;
}

/* `result` is the register with the result so far. */
static bool append(tc_terms *terms, const tc_node *node, const tc_instruction *step, int result) {
    if (step->code == TC_COPY) return step->a == result;
    if (!commutes(step->code) && step->code != TC_SUBTRACT && step->code != TC_DIVIDE) return false;
    const bool swaps = step->a != result;
    const int other = swaps ? step->a : step->b;
    if ((swaps && (step->b != result || !commutes(step->code))) || other >= TC_PROGRAM_INPUTS)
        return false;
    terms->items[terms->count++] = (tc_term){.code = step->code, .value = node->inputs[other]};
    return true;
}

bool tc_match_terms(const tc_value *value, tc_terms *terms) {
    const tc_node *node = tc_made_by(value, TC_PRIM_Elementwise);
    if (!node) return false;
    for (size_t i = 0; i < node->input_count; i++)
        if (!tc_type_is(node->inputs[i]->tensor.type, TC_FLOATS)) return false;
    const tc_program *program = node->params;
    const int first = first_register(node, &program->code[0]);
    *terms = (tc_terms){.count = 1, .items = {{.code = TC_COPY, .value = node->inputs[first]}}};
    for (int i = 0; i < program->length; i++)
        if (!append(terms, node, &program->code[i], i ? TC_PROGRAM_INPUTS + i - 1 : first))
            return false;
    return true;
}
