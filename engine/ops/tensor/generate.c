/* Operators that make a tensor from a description: ConstantOfShape, Range, EyeLike and OneHot. */
#include "engine/graph/builder.h"
#include "engine/ops/tensor/axes.h"
#include "engine/ops/tensor/params.h"

#include <math.h>

static tc_status parse_constant_of_shape(tc_parse *p, void *params) {
    static const float zero = 0;
    const tc_tensor *given = tc_attribute_tensor(p, "value");
    tc_tensor *value = params;
    *value = given ? *given : (tc_tensor){TERCEL_FLOAT32, .data = (void *)&zero};
    TC_TRY(tc_expect_scalar(value, "value"));
    value->shape = (tc_shape){0};
    return TERCEL_OK;
}

static tc_status infer_constant_of_shape(const tc_call *call) {
    call->outputs[0]->type = ((const tc_tensor *)call->params)->type;
    return tc_read_integers(call->inputs[0], "the shape", &call->outputs[0]->shape);
}

static tc_status run_constant_of_shape(const tc_call *call) {
    tc_fill_elements(call->outputs[0], ((const tc_tensor *)call->params)->data);
    return TERCEL_OK;
}

/* Reached only when the result is too large to fold. */
static tc_status expand_constant_of_shape(tc_builder *b, const tc_site *site) {
    const tc_tensor *value = site->params;
    tc_shape shape;
    TC_TRY(tc_read_integers(&site->inputs[0]->tensor, "the shape", &shape));
    site->outputs[0] =
        tc_emit_broadcast(b, tc_emit_constant(b, value->type, value->shape, value->data), shape);
    return TERCEL_OK;
}

/* Steps are taken in double precision, which serves any stash_type. */
static tc_status parse_range(tc_parse *p, void *params TC_UNUSED) {
    const tercel_type stash = tc_attribute_type(p, "stash_type", TERCEL_FLOAT32);
    return tc_expect_type(&(tc_tensor){stash}, "stash_type", TC_FLOATS);
}

/* Unsigned arithmetic holds the distance between any two int64 values. */
static uint64_t count_integer_steps(int64_t start, int64_t limit, int64_t delta) {
    if (delta > 0 ? limit <= start : limit >= start) return 0;
    const uint64_t distance = (uint64_t)limit - (uint64_t)start, step = (uint64_t)delta;
    return (delta > 0 ? (distance - 1) / step : (-distance - 1) / -step) + 1;
}

static tc_status infer_range(const tc_call *call) {
    static const char *const names[] = {"start", "limit", "delta"};
    const tc_tensor *start = call->inputs[0], *limit = call->inputs[1], *delta = call->inputs[2];
    TC_TRY(tc_expect_type(start, "start", TC_NUMBERS));
    for (size_t i = 0; i < TC_COUNT(names); i++) {
        TC_TRY(tc_expect_scalar(call->inputs[i], names[i]));
        TC_TRY(tc_expect_same_type(call->inputs[i], names[i], start->type));
    }
    const double from = tc_real_at(start, 0), to = tc_real_at(limit, 0), by = tc_real_at(delta, 0);
    TC_REQUIRE(by != 0, "delta cannot be 0");
    const double distance = start->type == TERCEL_FLOAT32 ? (float)(to - from) : to - from;
    const double count =
        tc_type_is(start->type, TC_REALS)
            ? ceil(distance / by)
            : (double)count_integer_steps(tc_integer_at(start, 0), tc_integer_at(limit, 0),
                                          tc_integer_at(delta, 0));
    TC_REQUIRE(count < 0x1p53, "the range from %g to %g by %g cannot be counted", from, to, by);
    tc_set_output(call, 0, start->type, TC_SHAPE(count > 0 ? (int64_t)count : 0));
    return TERCEL_OK;
}

static tc_status run_range(const tc_call *call) {
    const tc_tensor *start = call->inputs[0], *delta = call->inputs[2], *y = call->outputs[0];
    const int64_t count = tc_count(y);
    if (tc_type_is(y->type, TC_REALS)) {
        const double from = tc_real_at(start, 0), by = tc_real_at(delta, 0);
        for (int64_t i = 0; i < count; i++) tc_set_real(y, i, from + (double)i * by);
    } else {
        const uint64_t from = tc_integer_at(start, 0), by = tc_integer_at(delta, 0);
        for (int64_t i = 0; i < count; i++) tc_set_integer(y, i, (int64_t)(from + i * by));
    }
    return TERCEL_OK;
}

typedef struct eye_params {
    tercel_type type;
    int64_t diagonal;
} eye_params;

static tc_status parse_eye(tc_parse *p, void *params) {
    *(eye_params *)params =
        (eye_params){tc_attribute_type(p, "dtype", TERCEL_UNDEFINED), tc_attribute_int(p, "k", 0)};
    return TERCEL_OK;
}

static tc_status infer_eye(const tc_call *call) {
    const tc_tensor *x = call->inputs[0];
    const tercel_type type = ((const eye_params *)call->params)->type;
    TC_TRY(tc_expect_rank(x, "input", 2, 2));
    tc_set_output(call, 0, type == TERCEL_UNDEFINED ? x->type : type, x->shape);
    return tc_expect_type(call->outputs[0], "the output", TC_SCALARS);
}

static tc_status run_eye(const tc_call *call) {
    const tc_tensor *y = call->outputs[0];
    const int64_t diagonal = ((const eye_params *)call->params)->diagonal,
                  columns = y->shape.dims[1];
    tc_fill_elements(y, NULL);
    for (int64_t row = 0; row < y->shape.dims[0]; row++)
        if (diagonal >= -row && diagonal < columns - row)
            tc_set_integer(y, row * columns + row + diagonal, 1);
    return TERCEL_OK;
}

static tc_status parse_one_hot(tc_parse *p, void *params) {
    *(tc_one_hot_params *)params =
        (tc_one_hot_params){tc_attribute_int(p, "axis", -1), p->opset >= 11};
    return TERCEL_OK;
}

static tc_status infer_one_hot(const tc_call *call) {
    const tc_tensor *indices = call->inputs[0], *depth = call->inputs[1], *values = call->inputs[2];
    int axis;
    TC_TRY(tc_expect_type(indices, "indices", TC_NUMBERS));
    TC_TRY(tc_expect_scalar(depth, "depth"));
    TC_TRY(tc_expect_type(values, "values", TC_ELEMENTS));
    TC_TRY(tc_expect_shape(values, "values", TC_SHAPE(2)));
    TC_TRY(tc_resolve_axis(((const tc_one_hot_params *)call->params)->axis, indices->shape.rank + 1,
                           &axis));
    tc_shape shape = indices->shape;
    shape.rank = axis;
    TC_TRY(tc_shape_append(&shape, tc_integer_at(depth, 0)));
    TC_TRY(tc_shape_extend(&shape, &indices->shape, axis, indices->shape.rank));
    tc_set_output(call, 0, values->type, shape);
    return TERCEL_OK;
}

static tc_status run_one_hot(const tc_call *call) {
    const tc_one_hot_params *hot = call->params;
    const tc_tensor *indices = call->inputs[0], *values = call->inputs[2], *y = call->outputs[0];
    int axis;
    TC_TRY(tc_resolve_axis(hot->axis, y->shape.rank, &axis));
    const int64_t depth = y->shape.dims[axis], count = tc_count(indices);
    const int64_t inner = tc_shape_span(&y->shape, axis + 1, y->shape.rank);
    tc_fill_elements(y, values->data);
    for (int64_t i = 0; i < count; i++) {
        int64_t index = tc_integer_at(indices, i);
        if (index < 0 && hot->wraps) index += depth;
        if (index >= 0 && index < depth)
            tc_move_elements(y, (i / inner * depth + index) * inner + i % inner, values, 1, 1);
    }
    return TERCEL_OK;
}

TC_OPERATOR(ONNX, ConstantOfShape, .since = 9, .inputs = {1, 1}, .outputs = {1, 1},
            .shape_inputs = TC_BIT(0), .params_size = sizeof(tc_tensor),
            .parse = parse_constant_of_shape, .infer = infer_constant_of_shape,
            .run = run_constant_of_shape, .expand = expand_constant_of_shape);
TC_OPERATOR(ONNX, Range, .since = 11, .inputs = {3, 3}, .outputs = {1, 1},
            .shape_inputs = TC_BIT(0) | TC_BIT(1) | TC_BIT(2), .parse = parse_range,
            .infer = infer_range, .run = run_range);
TC_OPERATOR(ONNX, EyeLike, .since = 9, .inputs = {1, 1}, .outputs = {1, 1},
            .params_size = sizeof(eye_params), .parse = parse_eye, .infer = infer_eye,
            .run = run_eye);
TC_OPERATOR(ONNX, OneHot, .since = 9, .inputs = {3, 3}, .outputs = {1, 1},
            .shape_inputs = TC_BIT(1), .params_size = sizeof(tc_one_hot_params),
            .parse = parse_one_hot, .infer = infer_one_hot, .run = run_one_hot);
