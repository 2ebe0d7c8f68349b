/* Calls a plugin's `lower`, for a file or for a plan. */
#include "engine/graph/lowering.h"

tc_status tc_lower(tc_builder *b, const tc_op *op, tc_lowering *l) {
    l->type = tc_type_is(l->given[0].type, TC_FLOATS) ? l->given[0].type : TERCEL_FLOAT32;
    for (size_t i = 0; i < l->input_count; i++)
        if (l->inputs[i] && tc_type_is(l->given[i].type, TC_FLOATS))
            l->inputs[i] = tc_emit_onnx_convert(b, l->inputs[i], l->given[i].type, TERCEL_FLOAT32);
    const tc_status status = op->lower(b, l);
    return b->status != TERCEL_OK ? b->status : status;
}

tc_status tc_expand_as_lowered(tc_builder *b, const tc_site *site) {
    tc_lowering l = {.params = site->params, .input_count = site->input_count};
    for (size_t i = 0; i < site->input_count; i++) {
        l.inputs[i] = site->inputs[i];
        if (l.inputs[i]) l.given[i] = l.inputs[i]->tensor;
    }
    TC_TRY(tc_lower(b, site->op, &l));
    for (size_t i = 0; i < site->output_count; i++) site->outputs[i] = l.outputs[i];
    return TERCEL_OK;
}

tc_status tc_expect_floats(const tc_lowering *l, size_t input, const char *what, int rank) {
    if (!l->inputs[input]) return TERCEL_OK;
    TC_TRY(tc_expect_type(&l->given[input], what, TC_FLOATS));
    return tc_expect_rank(&l->given[input], what, rank, rank);
}
