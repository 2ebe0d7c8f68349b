/* The shape rule of TC_PRIM_Rows. */
#include "engine/graph/primitives/rows.h"

#include "engine/graph/op.h"

static tc_status infer_rows(const tc_call *call) {
    const tc_rows_params *rows = call->params;
    for (size_t i = 0; i < call->output_count; i++)
        tc_set_output(call, i, rows->outputs[i].type, rows->outputs[i].shape);
    return TERCEL_OK;
}

TC_OPERATOR(PRIM, Rows, .inputs = {1, TC_MANY}, .outputs = {1, TC_ROWS_OUTPUTS},
            .params_size = sizeof(tc_rows_params), .infer = infer_rows);
