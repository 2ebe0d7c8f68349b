/* TC_PRIM_Formula, and the primitives of bounded axes where they are not part of one. */
#include "cuda/kernels/formula.h"

#include "cuda/ops/support.h"

typedef struct tables {
    TC_LIST(tc_formula_instruction) code;
    TC_LIST(tc_formula_block) blocks;
} tables;

typedef struct uploaded_tables {
    const void *code, *blocks;
    uint32_t block_count;
} uploaded_tables;

static const tc_tensor *operand_at(const tc_operands *o, size_t index) {
    return index < o->input_count ? o->inputs[index] : o->outputs[index - o->input_count];
}

static tc_formula_instruction with_pitch(const tc_operands *o, tc_formula_instruction step) {
    if (step.action != TC_DO_LOAD && step.action != TC_DO_STORE) return step;
    const tc_tensor *tensor = operand_at(o, step.access.operand);
    step.access.width = (uint32_t)tc_shape_last(&tensor->shape);
    step.access.gap = tc_pitch(tensor) - step.access.width;
    return step;
}

static tc_status add_formula(tc_pool *pool, tables *t, const tc_operands *o,
                             const tc_formula *formula) {
    tc_formula_block block = {.end_element = (uint32_t)tc_shape_count(&formula->shape),
                              .first_instruction = (uint32_t)t->code.count,
                              .length = (uint16_t)formula->length,
                              .team = formula->has_teams ? TC_FORMULA_TEAM : 1};
    for (; block.first_element < block.end_element;
         block.first_element += TC_FORMULA_THREADS / block.team)
        TC_PUSH(pool, &t->blocks, block);
    for (int i = 0; i < formula->length; i++)
        TC_PUSH(pool, &t->code, with_pitch(o, formula->code[i]));
    return TERCEL_OK;
}

static tc_status upload_tables(tc_setup *setup, tc_pool *scratch, uploaded_tables *uploaded) {
    const tc_operands *o = &setup->operands;
    const tc_formula *formulas = ((const tc_formula_params *)o->params)->formulas;
    tables t = {0};
    for (size_t i = 0; i < o->output_count; i++) TC_TRY(add_formula(scratch, &t, o, &formulas[i]));
    uploaded->block_count = (uint32_t)t.blocks.count;
    TC_TRY(tc_cuda_constant_copy(setup, t.code.items, t.code.count * sizeof *t.code.items,
                                 &uploaded->code));
    return tc_cuda_constant_copy(setup, t.blocks.items, t.blocks.count * sizeof *t.blocks.items,
                                 &uploaded->blocks);
}

static tc_status prepare_formula(tc_setup *setup) {
    uploaded_tables *uploaded;
    TC_NEW(uploaded, setup->pool, 1);
    setup->state = uploaded;
    tc_pool scratch = {.allocator = setup->pool->allocator};
    const tc_status status = upload_tables(setup, &scratch, uploaded);
    tc_pool_free(&scratch);
    return status;
}

static tc_status run_formula(const tc_launch *launch) {
    const tc_operands *o = &launch->operands;
    const uploaded_tables *uploaded = launch->state;
    tc_formula_arguments arguments = {.blocks = uploaded->blocks,
                                      .code = uploaded->code,
                                      .fault = tc_cuda_fault(launch),
                                      .overflow = tc_cuda_overflow(launch)};
    for (size_t i = 0; i < o->input_count + o->output_count; i++)
        arguments.operands[i] = operand_at(o, i)->data;
    return tc_cuda_launched(
        tc_launch_formula(&arguments, uploaded->block_count, tc_cuda_stream(launch)));
}

static bool supports_bound(const tc_device *device TC_UNUSED, const tc_node *node) {
    return tc_all_types(node, tc_cuda_is_movable);
}

static tc_status run_bounded(const tc_launch *launch) {
    const tc_operands *o = &launch->operands;
    const tc_tensor *inputs[TC_BOUND_SIZE + 1];
    for (size_t i = 0; i < TC_COUNT(inputs); i++) inputs[i] = tc_operand(o, i);
    cudaStream_t stream = tc_cuda_stream(launch);
    if (tc_node_is(o->node, TC_PRIM_Bound))
        return tc_cuda_launched(tc_launch_bound(o->params, inputs, o->outputs[0], stream));
    return tc_cuda_launched(
        tc_launch_position(o->params, inputs, o->outputs[0], tc_cuda_fault(launch), stream));
}

TC_CUDA_KERNELS(formula,
                TC_KERNEL(TC_PRIM_Formula, "formula", .flags = TC_PITCHED,
                          .prepare = prepare_formula, .run = run_formula),
                TC_KERNEL(TC_PRIM_Bound, "bound", .supports = supports_bound, .run = run_bounded),
                TC_KERNEL(TC_PRIM_Position, "position", .supports = tc_supports_scalars,
                          .run = run_bounded));
