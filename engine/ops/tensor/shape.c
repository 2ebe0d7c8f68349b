/* Operators that read a shape or give the same elements another. */
#include "engine/graph/primitives/primitives.h"
#include "engine/ops/tensor/axes.h"

typedef struct shape_params {
    int64_t start, end;
} shape_params;

static tc_status parse_shape(tc_parse *p, void *params) {
    *(shape_params *)params =
        (shape_params){tc_attribute_int(p, "start", 0), tc_attribute_int(p, "end", TC_MAX_RANK)};
    return TERCEL_OK;
}

static int clamp_axis(int64_t axis, int rank) {
    return (int)(axis < 0 ? TC_MAX(axis + rank, 0) : TC_MIN(axis, rank));
}

static tc_status infer_shape(const tc_call *call) {
    const shape_params *part = call->params;
    const int rank = call->inputs[0]->shape.rank;
    TC_TRY(tc_expect_type(call->inputs[0], "data", TC_ELEMENTS));
    const int count = clamp_axis(part->end, rank) - clamp_axis(part->start, rank);
    tc_set_output(call, 0, TERCEL_INT64, TC_SHAPE(TC_MAX(count, 0)));
    return TERCEL_OK;
}

static tc_status run_shape(const tc_call *call) {
    const tc_shape *shape = &call->inputs[0]->shape;
    const int first = clamp_axis(((const shape_params *)call->params)->start, shape->rank);
    memcpy(call->outputs[0]->data, shape->dims + first, tc_bytes(call->outputs[0]));
    return TERCEL_OK;
}

static tc_status infer_size(const tc_call *call) {
    tc_set_output(call, 0, TERCEL_INT64, (tc_shape){0});
    return tc_expect_type(call->inputs[0], "data", TC_ELEMENTS);
}

static tc_status run_size(const tc_call *call) {
    tc_set_integer(call->outputs[0], 0, tc_count(call->inputs[0]));
    return TERCEL_OK;
}

static tc_status set_view(const tc_call *call, tc_shape shape) {
    tc_set_output(call, 0, call->inputs[0]->type, shape);
    return tc_expect_type(call->inputs[0], "data", TC_ELEMENTS);
}

typedef struct reshape_params {
    bool allow_zero;
} reshape_params;

static tc_status parse_reshape(tc_parse *p, void *params) {
    if (p->opset < 5) tc_attribute_to_input(p, "shape", 1);
    ((reshape_params *)params)->allow_zero = tc_attribute_flag(p, "allowzero", false);
    return TERCEL_OK;
}

/* The size that -1 stands for. Axes that a 0 copies are left out of both counts, so that an
 * empty batch does not hide the answer. */
static int64_t remaining_size(const tc_shape *from, const tc_shape *to, unsigned copied) {
    int64_t have = 1, placed = 1;
    for (int axis = 0; axis < from->rank; axis++)
        if (!(copied & TC_BIT(axis))) have *= from->dims[axis];
    for (int axis = 0; axis < to->rank; axis++)
        if (!(copied & TC_BIT(axis))) placed *= to->dims[axis];
    return placed ? have / placed : 0;
}

static tc_status infer_reshape(const tc_call *call) {
    const tc_tensor *x = call->inputs[0];
    tc_shape asked;
    TC_TRY(tc_read_integers(call->inputs[1], "shape", &asked));
    tc_tensor y = {x->type, asked};
    unsigned copied = 0;
    int open = -1;
    for (int axis = 0; axis < asked.rank; axis++) {
        if (asked.dims[axis] == -1) {
            TC_REQUIRE(open < 0, "the shape %s has more than one -1", TC_SHAPE_TEXT(&asked));
            open = axis;
            y.shape.dims[axis] = 1;
        } else if (asked.dims[axis] == 0 && !((const reshape_params *)call->params)->allow_zero) {
            TC_REQUIRE(axis < x->shape.rank, "the shape %s copies axis %d, which %s lacks",
                       TC_SHAPE_TEXT(&asked), axis, TC_TENSOR_TEXT(x));
            copied |= TC_BIT(axis);
            y.shape.dims[axis] = x->shape.dims[axis];
        }
    }
    TC_TRY(tc_tensor_check(&y, SIZE_MAX));
    if (open >= 0) y.shape.dims[open] = remaining_size(&x->shape, &y.shape, copied);
    TC_TRY(tc_tensor_check(&y, SIZE_MAX));
    TC_REQUIRE(tc_count(&y) == tc_count(x), "%s cannot be reshaped to %s", TC_TENSOR_TEXT(x),
               TC_SHAPE_TEXT(&asked));
    return set_view(call, y.shape);
}

static tc_status parse_flatten(tc_parse *p, void *params) {
    ((tc_axis_params *)params)->axis = tc_attribute_int(p, "axis", 1);
    return TERCEL_OK;
}

static tc_status infer_flatten(const tc_call *call) {
    const tc_shape *shape = &call->inputs[0]->shape;
    const int64_t asked = ((const tc_axis_params *)call->params)->axis;
    int axis = shape->rank;
    if (asked != shape->rank) TC_TRY(tc_resolve_axis(asked, shape->rank, &axis));
    return set_view(
        call, TC_SHAPE(tc_shape_span(shape, 0, axis), tc_shape_span(shape, axis, shape->rank)));
}

static tc_status parse_axes_input(tc_parse *p, void *params TC_UNUSED) {
    if (p->opset < 13) tc_attribute_to_input(p, "axes", 1);
    return TERCEL_OK;
}

static tc_status mark_axes(tc_shape axes, int rank, bool *marked) {
    TC_TRY(tc_resolve_axis_list(&axes, rank));
    for (int i = 0; i < axes.rank; i++) marked[axes.dims[i]] = true;
    return TERCEL_OK;
}

static tc_status infer_squeeze(const tc_call *call) {
    const tc_tensor *x = call->inputs[0];
    tc_shape axes, shape = {0};
    bool listed[TC_MAX_RANK] = {0};
    TC_TRY(tc_read_integers(tc_input(call, 1), "axes", &axes));
    TC_TRY(mark_axes(axes, x->shape.rank, listed));
    for (int axis = 0; axis < x->shape.rank; axis++) {
        const int64_t dim = x->shape.dims[axis];
        TC_REQUIRE(!listed[axis] || dim == 1, "axis %d of %s is not of size 1", axis,
                   TC_TENSOR_TEXT(x));
        if (axes.rank ? !listed[axis] : dim != 1) shape.dims[shape.rank++] = dim;
    }
    return set_view(call, shape);
}

static tc_status infer_unsqueeze(const tc_call *call) {
    const tc_shape *from = &call->inputs[0]->shape;
    tc_shape axes, shape = *from;
    bool added[TC_MAX_RANK] = {0};
    TC_TRY(tc_read_integers(call->inputs[1], "axes", &axes));
    TC_TRY(tc_shape_extend(&shape, &axes, 0, axes.rank));
    TC_TRY(mark_axes(axes, shape.rank, added));
    for (int axis = 0, next = 0; axis < shape.rank; axis++)
        shape.dims[axis] = added[axis] ? 1 : from->dims[next++];
    return set_view(call, shape);
}

TC_OPERATOR(ONNX, Shape, .since = 1, .inputs = {1, 1}, .outputs = {1, 1},
            .params_size = sizeof(shape_params), .parse = parse_shape, .infer = infer_shape,
            .run = run_shape);
TC_OPERATOR(ONNX, Size, .since = 1, .inputs = {1, 1}, .outputs = {1, 1}, .infer = infer_size,
            .run = run_size);
TC_OPERATOR(ONNX, Identity, .since = 1, .inputs = {1, 1}, .outputs = {1, 1},
            .infer = tc_infer_like_input);
/* ONNX Runtime saves these between the nodes of two providers. */
TC_OPERATOR(ONNX, MemcpyFromHost, .since = 1, .inputs = {1, 1}, .outputs = {1, 1},
            .infer = tc_infer_like_input);
TC_OPERATOR(ONNX, MemcpyToHost, .since = 1, .inputs = {1, 1}, .outputs = {1, 1},
            .infer = tc_infer_like_input);
TC_OPERATOR(ONNX, Reshape, .since = 1, .inputs = {2, 2}, .outputs = {1, 1},
            .shape_inputs = TC_BIT(1), .params_size = sizeof(reshape_params),
            .parse = parse_reshape, .infer = infer_reshape);
TC_OPERATOR(ONNX, Flatten, .since = 1, .inputs = {1, 1}, .outputs = {1, 1},
            .params_size = sizeof(tc_axis_params), .parse = parse_flatten, .infer = infer_flatten);
TC_OPERATOR(ONNX, Squeeze, .since = 1, .inputs = {1, 2}, .outputs = {1, 1},
            .shape_inputs = TC_BIT(1), .parse = parse_axes_input, .infer = infer_squeeze);
TC_OPERATOR(ONNX, Unsqueeze, .since = 1, .inputs = {2, 2}, .outputs = {1, 1},
            .shape_inputs = TC_BIT(1), .parse = parse_axes_input, .infer = infer_unsqueeze);
