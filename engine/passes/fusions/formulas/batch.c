/* Numbers the operands of a batch's programs, and moves those into the plan. */
#include "engine/passes/fusions/formulas/batch.h"

#include "engine/graph/builder.h"
#include "engine/graph/catalog.h"
#include "engine/passes/fusions/formulas/translatable.h"
#include "engine/passes/fusions/steps.h"

bool tc_batch_has_room(const tc_formula_batch *batch, const tc_translation *t) {
    return batch->inputs.count + batch->outputs.count + t->input_count < TC_FORMULA_OPERANDS;
}

static void note_node(tc_formula_batch *batch, const tc_node *node) {
    batch->float32 |= node->float32;
    batch->needs |= node->needs;
    if (!tc_is_step(node)) return;
    batch->has_more_steps |= batch->step && batch->step != node;
    batch->is_typed |= !tc_is_plain(node);
    batch->step = node;
}

static tc_status find_input(tc_pool *scratch, tc_formula_batch *batch, tc_value *value,
                            uint32_t *operand) {
    for (*operand = 0; *operand < batch->inputs.count; ++*operand)
        if (batch->inputs.items[*operand] == value) return TERCEL_OK;
    TC_PUSH(scratch, &batch->inputs, value);
    return TERCEL_OK;
}

tc_status tc_add_to_batch(tc_pool *scratch, tc_formula_batch *batch, const tc_translation *t,
                          const tc_node *node) {
    const tc_tensor *y = &node->outputs[0]->tensor;
    tc_formula formula = {
        .type = y->type, .shape = y->shape, .length = t->program.length, .has_teams = t->has_teams};
    TC_TRY_MEMORY(formula.code = tc_pool_copy(scratch, t->program.code, (size_t)formula.length,
                                              sizeof *formula.code));
    for (tc_formula_instruction *step = formula.code; step < formula.code + formula.length; step++)
        if (step->action == TC_DO_LOAD)
            TC_TRY(
                find_input(scratch, batch, t->inputs[step->access.operand], &step->access.operand));
    TC_PUSH(scratch, &batch->formulas, formula);
    TC_PUSH(scratch, &batch->outputs, node->outputs[0]);
    for (size_t i = 0; i < t->node_count; i++) note_node(batch, t->nodes[i]);
    return TERCEL_OK;
}

bool tc_batch_pays(const tc_formula_batch *batch) {
    return batch->has_more_steps && batch->is_typed;
}

static tc_status keep_formulas(tc_pool *pool, const tc_formula_batch *batch,
                               tc_formula_params *params) {
    tc_formula *kept =
        tc_pool_copy(pool, batch->formulas.items, batch->formulas.count, sizeof *kept);
    TC_TRY_MEMORY(params->formulas = kept);
    for (size_t i = 0; i < batch->formulas.count; i++) {
        tc_formula *f = &kept[i];
        TC_TRY_MEMORY(f->code = tc_pool_copy(pool, f->code, (size_t)f->length, sizeof *f->code));
        f->code[f->length - 1].access.operand = (uint32_t)(batch->inputs.count + i);
    }
    return TERCEL_OK;
}

tc_status tc_emit_batch(tc_graph *graph, const tc_formula_batch *batch, tc_value **outputs) {
    tc_formula_params params;
    TC_TRY(keep_formulas(graph->pool, batch, &params));
    tc_builder b = tc_builder_at(graph, batch->outputs.items[batch->outputs.count - 1]->producer);
    b.float32 = batch->float32;
    b.needs = batch->needs;
    tc_emit_outputs(&b, tc_get_op(graph->settings, TC_PRIM_Formula), &params, batch->inputs.items,
                    batch->inputs.count, outputs, batch->outputs.count);
    TC_TRY(b.status);
    for (size_t i = 0; i < batch->outputs.count; i++)
        outputs[i]->name = batch->outputs.items[i]->name;
    return TERCEL_OK;
}
