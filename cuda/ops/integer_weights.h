/* The constants of TC_PRIM_IntegerConv, for whichever kernel runs it. */
#pragma once

#include "cuda/device.h"
#include "cuda/kernels/integer.h"
#include "engine/graph/primitives/integer.h"

/* The input's zero point, once its levels are read as signed. */
static inline int32_t tc_signed_zero(const tc_operands *o) {
    const tc_integer_conv_params *p = o->params;
    return p->x_zero - (o->inputs[TC_IN_X]->type == TERCEL_UINT8 ? 128 : 0);
}

/* As [outputs,kH,kW,inputs]. Either count may exceed the layer's, and the spare weights are zero.
 */
tc_status tc_upload_filters(tc_setup *setup, int64_t outputs, int64_t inputs, const void **filters);

/* As [kH,kW,C/groups,M]. */
tc_status tc_upload_filters_by_tap(tc_setup *setup, const void **filters);

/* The sum of each output's weights, on the host. */
tc_status tc_find_filter_totals(tc_setup *setup, const int32_t **totals);

static inline tc_integer_finish tc_finish_of(const tc_operands *o) {
    return (tc_integer_finish){.params = o->params,
                               .residual = tc_operand(o, TC_IN_RESIDUAL),
                               .y = o->outputs[0],
                               .table = tc_operand(o, TC_IN_TABLE_OF_LEVELS)};
}
