/* A tercel_operator_spec as a tc_op. It has no reference kernel: see kernels.c. */
#include "engine/api/custom/call.h"

#include <string.h>

static tc_status parse(tc_parse *p, void *memory) {
    const tercel_operator_spec *spec = p->node->op->variant;
    void *theirs = tc_pool_zeroed(p->graph->pool, 1, spec->params_size);
    TC_TRY_MEMORY(theirs);
    tc_custom_params *params = memory;
    *params = (tc_custom_params){spec, p->opset, theirs};
    if (!spec->configure) return TERCEL_OK;
    tc_custom_call c;
    tc_custom_call_start(&c, params);
    c.parse = p;
    c.view.input_count = p->node->input_count;
    c.view.output_count = p->node->output_count;
    const tercel_status status = spec->configure(&c.view, theirs);
    return p->status != TERCEL_OK ? p->status : tc_custom_call_end(&c, "configure", status);
}

static tc_status accept_result(const tercel_result *result, tc_tensor *output) {
    TC_REQUIRE(result->type != TERCEL_UNDEFINED, "the shape rule gave it no type");
    TC_REQUIRE(tc_type_is(result->type, TC_SCALARS | TC_COMPLEX),
               "it must be numeric or bool, not %s", tc_type_name(result->type));
    if (result->rank > TC_MAX_RANK)
        return TC_FAIL(TERCEL_ERROR_LIMIT, "its rank can be at most %d, not %zu", TC_MAX_RANK,
                       result->rank);
    output->type = result->type;
    output->shape = (tc_shape){(int)result->rank};
    memcpy(output->shape.dims, result->shape, result->rank * sizeof *result->shape);
    return TERCEL_OK;
}

static tc_status infer(const tc_call *call) {
    for (size_t i = 0; i < call->input_count; i++)
        TC_TRY_IN(tc_expect_type(call->inputs[i], "it", TC_ELEMENTS), "input %zu", i);
    tc_custom_call c;
    TC_TRY(tc_custom_call_infer(&c, &(tc_operands){NULL, call->params, call->inputs, NULL,
                                                   call->input_count, call->output_count}));
    for (size_t i = 0; i < call->output_count; i++)
        TC_TRY_IN(accept_result(&c.outputs[i], call->outputs[i]), "output %zu", i);
    return TERCEL_OK;
}

tc_op tc_op_from_spec(const char *name, const tercel_operator_spec *spec) {
    return (tc_op){.domain = TC_DOMAIN_CUSTOM,
                   .name = name,
                   .traits = TC_OP_NO_FOLD,
                   .since = 1,
                   .inputs = {spec->min_inputs, spec->max_inputs},
                   .outputs = {spec->min_outputs, spec->max_outputs},
                   .shape_inputs = spec->shape_inputs,
                   .params_size = sizeof(tc_custom_params),
                   .variant = spec,
                   .parse = parse,
                   .infer = infer,
                   .find_kernel = tc_custom_kernel};
}
