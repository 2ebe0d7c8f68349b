/* Concat. */
#include "engine/graph/primitives/primitives.h"
#include "engine/ops/tensor/axes.h"

static tc_status parse_concat(tc_parse *p, void *params) {
    if (p->opset >= 4) tc_require_attribute(p, "axis");
    ((tc_axis_params *)params)->axis = tc_attribute_int(p, "axis", 1);
    for (size_t i = 0; i < p->node->input_count; i++)
        TC_REQUIRE(p->node->inputs[i], "input %zu is required", i);
    return TERCEL_OK;
}

static bool fits_beside(const tc_shape *part, tc_shape whole, int axis) {
    if (part->rank != whole.rank) return false;
    whole.dims[axis] = part->dims[axis];
    return tc_shape_equal(part, &whole);
}

static const tc_tensor *first_with_elements(const tc_call *call) {
    for (size_t i = 0; i < call->input_count; i++)
        if (tc_count(call->inputs[i]) > 0) return call->inputs[i];
    return call->inputs[0];
}

/* An empty input may have any shape: exporters start a growing list from one of shape [0]. */
static tc_status infer_concat(const tc_call *call) {
    const tc_tensor *model = first_with_elements(call);
    tc_shape shape = model->shape;
    int axis;
    TC_TRY(tc_expect_type(model, "each input", TC_ELEMENTS));
    TC_TRY(tc_resolve_axis(((const tc_axis_params *)call->params)->axis, shape.rank, &axis));
    shape.dims[axis] = 0;
    for (size_t i = 0; i < call->input_count; i++) {
        const tc_tensor *part = call->inputs[i];
        const bool fits = fits_beside(&part->shape, shape, axis);
        TC_REQUIRE(part->type == model->type && (fits || tc_count(part) == 0),
                   "input %zu is %s, which cannot be joined to %s along axis %d", i,
                   TC_TENSOR_TEXT(part), TC_TENSOR_TEXT(model), axis);
        TC_REQUIRE(!fits || !__builtin_add_overflow(shape.dims[axis], part->shape.dims[axis],
                                                    &shape.dims[axis]),
                   "the joined size of axis %d overflows", axis);
    }
    tc_set_output(call, 0, model->type, shape);
    return TERCEL_OK;
}

static tc_status run_concat(const tc_call *call) {
    const tc_tensor *y = call->outputs[0];
    int axis;
    TC_TRY(tc_resolve_axis(((const tc_axis_params *)call->params)->axis, y->shape.rank, &axis));
    const size_t rows = (size_t)tc_shape_span(&y->shape, 0, axis), pitch = tc_bytes(y) / rows;
    char *target = y->data;
    for (size_t i = 0; i < call->input_count; i++) {
        const char *source = call->inputs[i]->data;
        const size_t width = tc_bytes(call->inputs[i]) / rows;
        for (size_t row = 0; width > 0 && row < rows; row++)
            tc_move_bytes(target + row * pitch, source + row * width, width);
        target += width;
    }
    return TERCEL_OK;
}

TC_OPERATOR(ONNX, Concat, .since = 1, .inputs = {1, TC_MANY}, .outputs = {1, 1},
            .params_size = sizeof(tc_axis_params), .parse = parse_concat, .infer = infer_concat,
            .run = run_concat);
