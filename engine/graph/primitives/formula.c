/* The shape rule of TC_PRIM_Formula. */
#include "engine/graph/primitives/formula.h"

#include "engine/graph/op.h"

static tc_status infer_formula(const tc_call *call) {
    const tc_formula *formulas = ((const tc_formula_params *)call->params)->formulas;
    for (size_t i = 0; i < call->output_count; i++)
        tc_set_output(call, i, formulas[i].type, formulas[i].shape);
    return TERCEL_OK;
}

TC_OPERATOR(PRIM, Formula, .inputs = {0, TC_FORMULA_OPERANDS}, .outputs = {1, TC_FORMULA_OPERANDS},
            .params_size = sizeof(tc_formula_params), .infer = infer_formula);
