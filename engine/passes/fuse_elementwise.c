/* Joins elementwise nodes into programs, so that a chain passes over memory once. */
#include "engine/passes/match.h"
#include "engine/passes/passes.h"

typedef struct draft {
    tc_program program;
    tc_value *inputs[TC_PROGRAM_INPUTS];
    size_t input_count;
    const tc_value *inlined;
    uint8_t inlined_register;
} draft;

static bool find_register(draft *d, tc_value *value, uint8_t *found) {
    *found = d->inlined_register;
    if (value == d->inlined) return true;
    for (*found = 0; *found < d->input_count; ++*found)
        if (d->inputs[*found] == value) return true;
    if (d->input_count == TC_PROGRAM_INPUTS) return false;
    d->inputs[d->input_count++] = value;
    return true;
}

/* False if the draft has no room for the node's inputs and instructions. */
static bool append(draft *d, const tc_node *node) {
    const tc_program *program = node->params;
    uint8_t registers[TC_PROGRAM_INPUTS + TC_PROGRAM_LENGTH] = {0};
    if (d->program.length + program->length > TC_PROGRAM_LENGTH) return false;
    for (size_t i = 0; i < node->input_count; i++)
        if (!find_register(d, node->inputs[i], &registers[i])) return false;
    for (int i = 0; i < program->length; i++) {
        const tc_instruction *from = &program->code[i];
        registers[TC_PROGRAM_INPUTS + i] = (uint8_t)(TC_PROGRAM_INPUTS + d->program.length);
        d->program.code[d->program.length++] = (tc_instruction){.code = from->code,
                                                                .a = registers[from->a],
                                                                .b = registers[from->b],
                                                                .alpha = from->alpha,
                                                                .beta = from->beta};
    }
    d->program.output_type = program->output_type;
    return true;
}

/* A smaller input would be computed again for each element that it is broadcast to. */
static bool can_inline(const tc_value *input, const tc_node *node) {
    if (!tc_made_by(input, TC_PRIM_Elementwise) || input->tensor.type != TERCEL_FLOAT32 ||
        tc_count(&input->tensor) != tc_count(&node->outputs[0]->tensor))
        return false;
    TC_FOR_USES (use, input)
        if (use->node != node) return false;
    return true;
}

static bool draft_with_an_input_inlined(const tc_node *node, draft *d) {
    for (size_t i = 0; i < node->input_count; i++) {
        *d = (draft){0};
        if (!can_inline(node->inputs[i], node) || !append(d, node->inputs[i]->producer)) continue;
        d->inlined = node->inputs[i];
        d->inlined_register = (uint8_t)(TC_PROGRAM_INPUTS + d->program.length - 1);
        if (append(d, node)) return true;
    }
    return false;
}

TC_PASS(tc_fuse_elementwise, graph, traits) {
    TC_FOR_NODES (start, graph) {
        draft d;
        tc_node *node = start;
        while (tc_node_is(node, TC_PRIM_Elementwise) && draft_with_an_input_inlined(node, &d)) {
            tc_builder b = tc_builder_at(graph, node);
            tc_value *fused = tc_emit(&b, TC_PRIM_Elementwise, &d.program, d.inputs, d.input_count);
            TC_TRY(tc_replace_node(&b, node, &fused));
            node = fused->producer;
        }
    }
    return TERCEL_OK;
}
