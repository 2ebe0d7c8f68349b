/* Gather, GatherElements and GatherND. */
#include "engine/graph/builder.h"
#include "engine/graph/primitives/primitives.h"
#include "engine/ops/tensor/axes.h"
#include "engine/ops/tensor/indexing.h"

static tc_status gathered_shape(const tc_axis_params *params, const tc_shape *data,
                                const tc_shape *indices, int *axis, tc_shape *shape) {
    TC_TRY(tc_resolve_axis(params->axis, data->rank, axis));
    *shape = *data;
    shape->rank = *axis;
    TC_TRY(tc_shape_extend(shape, indices, 0, indices->rank));
    return tc_shape_extend(shape, data, *axis + 1, data->rank);
}

static tc_status infer_gather(const tc_call *call) {
    const tc_tensor *data = call->inputs[0], *indices = call->inputs[1];
    int axis;
    TC_TRY(tc_expect_type(data, "data", TC_ELEMENTS));
    TC_TRY(tc_expect_type(indices, "indices", TC_INTEGERS));
    call->outputs[0]->type = data->type;
    return gathered_shape(call->params, &data->shape, &indices->shape, &axis,
                          &call->outputs[0]->shape);
}

static tc_status run_gather(const tc_call *call) {
    const tc_tensor *data = call->inputs[0], *indices = call->inputs[1];
    int axis;
    TC_TRY(tc_resolve_axis(((const tc_axis_params *)call->params)->axis, data->shape.rank, &axis));
    const int64_t outer = tc_shape_span(&data->shape, 0, axis), size = data->shape.dims[axis];
    const int64_t count = tc_count(indices);
    const size_t block =
        tc_shape_span(&data->shape, axis + 1, data->shape.rank) * tc_type_size(data->type);
    char *target = call->outputs[0]->data;
    for (int64_t row = 0; row < outer; row++)
        for (int64_t i = 0, position; i < count; i++, target += block) {
            TC_TRY(tc_position_at(indices, i, size, &position));
            tc_move_bytes(target, (const char *)data->data + (row * size + position) * block,
                          block);
        }
    return TERCEL_OK;
}

/* Constant indices that are evenly spaced make a slice. */
static tc_status expand_gather(tc_builder *b, const tc_site *site) {
    if (!site->inputs[1]->constant) return TERCEL_OK;
    tc_value *data = site->inputs[0];
    const tc_tensor *indices = &site->inputs[1]->tensor;
    tc_copy_params copy = tc_copy_whole(&data->tensor.shape);
    tc_shape shape;
    int axis;
    TC_TRY(gathered_shape(site->params, &copy.shape, &indices->shape, &axis, &shape));
    for (int64_t i = 0, position, previous = 0; i < tc_count(indices); i++, previous = position) {
        TC_TRY(tc_position_at(indices, i, copy.shape.dims[axis], &position));
        if (i == 0) copy.start[axis] = position;
        if (i == 1) copy.step[axis] = position - previous;
        if (i > 1 && position - previous != copy.step[axis]) return TERCEL_OK;
    }
    const bool whole = copy.step[axis] == 1 && copy.shape.dims[axis] == tc_count(indices);
    copy.shape.dims[axis] = tc_count(indices);
    site->outputs[0] =
        tc_emit_reshape(b, whole ? data : TC_EMIT(b, TC_PRIM_Copy, &copy, data), shape);
    return TERCEL_OK;
}

static void copy_selection(const tc_call *call, const tc_selection *selection) {
    const size_t size = tc_type_size(call->inputs[0]->type), block = selection->length * size;
    const char *source = call->inputs[0]->data;
    char *target = call->outputs[0]->data;
    for (int64_t i = 0; i < selection->count; i++)
        tc_move_bytes(target + i * block, source + selection->offsets[i] * size, block);
}

static tc_status infer_gather_elements(const tc_call *call) {
    tc_set_output(call, 0, call->inputs[0]->type, call->inputs[1]->shape);
    return tc_check_element_indices(call, ((const tc_axis_params *)call->params)->axis);
}

static tc_status run_gather_elements(const tc_call *call) {
    tc_selection selection;
    TC_TRY(tc_select_elements(call, ((const tc_axis_params *)call->params)->axis, &selection));
    copy_selection(call, &selection);
    return TERCEL_OK;
}

static tc_status parse_gather_nd(tc_parse *p, void *params) {
    ((tc_gather_nd_params *)params)->batch_dims = tc_attribute_int(p, "batch_dims", 0);
    return TERCEL_OK;
}

static tc_status infer_gather_nd(const tc_call *call) {
    const tc_gather_nd_params *gather = call->params;
    call->outputs[0]->type = call->inputs[0]->type;
    return tc_check_tuple_indices(call, gather->batch_dims, &call->outputs[0]->shape);
}

static tc_status run_gather_nd(const tc_call *call) {
    tc_selection selection;
    TC_TRY(tc_select_tuples(call, ((const tc_gather_nd_params *)call->params)->batch_dims,
                            &selection));
    copy_selection(call, &selection);
    return TERCEL_OK;
}

TC_OPERATOR(ONNX, Gather, .since = 1, .inputs = {2, 2}, .outputs = {1, 1},
            .params_size = sizeof(tc_axis_params), .parse = tc_parse_leading_axis,
            .infer = infer_gather, .run = run_gather, .expand = expand_gather);
TC_OPERATOR(ONNX, GatherElements, .since = 11, .inputs = {2, 2}, .outputs = {1, 1},
            .params_size = sizeof(tc_axis_params), .parse = tc_parse_leading_axis,
            .infer = infer_gather_elements, .run = run_gather_elements);
TC_OPERATOR(ONNX, GatherND, .since = 11, .inputs = {2, 2}, .outputs = {1, 1},
            .params_size = sizeof(tc_gather_nd_params), .parse = parse_gather_nd,
            .infer = infer_gather_nd, .run = run_gather_nd);
