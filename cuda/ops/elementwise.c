/* TC_PRIM_Elementwise, and the casts it can do: compiles a program for the GPU's
 * interpreter. */
#include "cuda/ops/support.h"

static bool is_program_input(tercel_type type) {
    return tc_cuda_is_float(type) || type == TERCEL_UINT8 || type == TERCEL_INT8;
}

static bool supports_program(const tc_device *device TC_UNUSED, const tc_node *node) {
    return tc_all_types(node, is_program_input) && tc_cuda_is_float(node->outputs[0]->tensor.type);
}

/* Where instruction `reader` finds a register. A result is saved only if it is needed later than
 * the next instruction, and a constant of one element becomes part of the program. */
static tc_operand_source source_of(tc_setup *setup, tc_cuda_program *program, int reader,
                                   int source, int *saved_count) {
    const int writer = source - TC_PROGRAM_INPUTS;
    if (writer < 0) {
        const tc_value *input = setup->operands.node->inputs[source];
        if (input->constant && tc_count(&input->tensor) == 1)
            return (tc_operand_source){TC_FROM_NUMBER,
                                       .number = (float)tc_real_at(&input->tensor, 0)};
        program->read_inputs |= TC_BIT(source);
        return (tc_operand_source){TC_FROM_INPUT, source};
    }
    if (writer == reader - 1) return (tc_operand_source){TC_FROM_PREVIOUS};
    if (program->code[writer].save < 0) program->code[writer].save = (*saved_count)++;
    return (tc_operand_source){TC_FROM_SAVED, program->code[writer].save};
}

static tc_status prepare_program(tc_setup *setup) {
    const tc_program *written = setup->operands.params;
    tc_cuda_program *program;
    TC_NEW(program, setup->pool, 1);
    program->length = written->length;
    for (int i = 0, saved_count = 0; i < written->length; i++) {
        const tc_instruction *step = &written->code[i];
        tc_cuda_instruction *compiled = &program->code[i];
        *compiled = (tc_cuda_instruction){{step->code, step->alpha, step->beta}, .save = -1};
        compiled->a = source_of(setup, program, i, step->a, &saved_count);
        if (tc_opcode_is_binary(step->code))
            compiled->b = source_of(setup, program, i, step->b, &saved_count);
    }
    for (size_t i = 0; i < setup->operands.input_count; i++) {
        const tc_value *input = setup->operands.node->inputs[i];
        if (input && input->constant && !(program->read_inputs & TC_BIT(i)))
            setup->baked_inputs |= TC_BIT(i);
    }
    setup->state = program;
    return TERCEL_OK;
}

static tc_status launch_program(const tc_launch *launch, const tc_cuda_program *program) {
    return tc_cuda_launched(tc_launch_program(program, launch->operands.inputs,
                                              launch->operands.outputs[0], tc_cuda_overflow(launch),
                                              tc_cuda_stream(launch)));
}

static tc_status run_program(const tc_launch *launch) {
    return launch_program(launch, launch->state);
}

static tc_status run_cast(const tc_launch *launch) {
    static const tc_cuda_program copy = {1, TC_BIT(0), {{{TC_COPY}, {TC_FROM_INPUT}, .save = -1}}};
    return launch_program(launch, &copy);
}

TC_CUDA_KERNELS(elementwise,
                TC_KERNEL(TC_PRIM_Elementwise, "elementwise", .flags = TC_PITCHED,
                          .supports = supports_program, .prepare = prepare_program,
                          .run = run_program),
                TC_KERNEL(TC_ONNX_Cast, "cast", .flags = TC_PITCHED, .supports = supports_program,
                          .run = run_cast));
