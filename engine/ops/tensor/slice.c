/* Transpose, Slice, Split, Expand and Tile, which all expand to TC_PRIM_Copy. */
#include "engine/graph/builder.h"
#include "engine/graph/primitives/primitives.h"
#include "engine/ops/tensor/axes.h"

static tc_status parse_transpose(tc_parse *p, void *params) {
    return tc_attribute_per_axis(p, "perm", params);
}

static tc_status expand_transpose(tc_builder *b, const tc_site *site) {
    const tc_tensor *x = &site->inputs[0]->tensor;
    const int rank = x->shape.rank;
    tc_shape perm = *(const tc_shape *)site->params;
    TC_TRY(tc_expect_type(x, "data", TC_ELEMENTS));
    TC_REQUIRE(perm.rank == 0 || perm.rank == rank, "perm %s does not fit %s", TC_SHAPE_TEXT(&perm),
               TC_TENSOR_TEXT(x));
    TC_TRY(tc_resolve_axis_list(&perm, rank));
    int order[TC_MAX_RANK] = {0};
    for (int k = 0; k < rank; k++) order[k] = perm.rank ? (int)perm.dims[k] : rank - 1 - k;
    site->outputs[0] = tc_emit_transpose(b, site->inputs[0], order);
    return TERCEL_OK;
}

static tc_status read_list(const tc_site *site, size_t index, const char *what, tc_shape *list) {
    const tc_value *value = tc_site_input(site, index);
    return tc_read_integers(value ? &value->tensor : NULL, what, list);
}

static tc_status parse_slice(tc_parse *p, void *params TC_UNUSED) {
    if (p->opset >= 10) return TERCEL_OK;
    tc_attribute_to_input(p, "starts", 1);
    tc_attribute_to_input(p, "ends", 2);
    tc_attribute_to_input(p, "axes", 3);
    return TERCEL_OK;
}

static int64_t clamp_bound(int64_t bound, int64_t size, int64_t least, int64_t most) {
    const int64_t position = bound < 0 ? bound + size : bound;
    return TC_MAX(TC_MIN(position, most), least);
}

static void narrow_axis(tc_copy_params *copy, int axis, int64_t start, int64_t end, int64_t step) {
    const int64_t size = copy->shape.dims[axis];
    if (size == 0) return;
    const int64_t last = step > 0 ? size : size - 1;
    start = clamp_bound(start, size, 0, last);
    end = clamp_bound(end, size, step > 0 ? 0 : -1, last);
    step = TC_MAX(TC_MIN(step, size), -size);
    const int64_t count =
        step > 0 ? tc_divide_up(end - start, step) : tc_divide_up(start - end, -step);
    copy->shape.dims[axis] = TC_MAX(count, 0);
    copy->start[axis] = start;
    copy->step[axis] = count > 1 ? step : 1;
}

static tc_status expand_slice(tc_builder *b, const tc_site *site) {
    tc_value *x = site->inputs[0];
    tc_shape starts, ends, axes, steps;
    TC_TRY(tc_expect_type(&x->tensor, "data", TC_ELEMENTS));
    TC_TRY(read_list(site, 1, "starts", &starts));
    TC_TRY(read_list(site, 2, "ends", &ends));
    TC_TRY(read_list(site, 3, "axes", &axes));
    TC_TRY(read_list(site, 4, "steps", &steps));
    TC_TRY(tc_resolve_axes_or_first(&axes, x->tensor.shape.rank, starts.rank));
    TC_REQUIRE(
        ends.rank == starts.rank && axes.rank == starts.rank &&
            (steps.rank == 0 || steps.rank == starts.rank),
        "starts, ends, axes and steps must be equally long, but have %d, %d, %d and %d entries",
        starts.rank, ends.rank, axes.rank, steps.rank);
    tc_copy_params copy = tc_copy_whole(&x->tensor.shape);
    bool reverses = false;
    for (int i = 0; i < axes.rank; i++) {
        const int64_t step = steps.rank ? steps.dims[i] : 1;
        TC_REQUIRE(step != 0, "a step cannot be 0");
        narrow_axis(&copy, (int)axes.dims[i], starts.dims[i], ends.dims[i], step);
        reverses |= step < 0;
    }
    const bool whole = !reverses && tc_shape_equal(&copy.shape, &x->tensor.shape);
    site->outputs[0] = whole ? x : TC_EMIT(b, TC_PRIM_Copy, &copy, x);
    return TERCEL_OK;
}

static tc_status parse_split(tc_parse *p, void *params) {
    if (p->opset < 13) tc_attribute_to_input(p, "split", 1);
    const int64_t outputs = (int64_t)p->node->output_count;
    const int64_t stated = tc_attribute_int(p, "num_outputs", outputs);
    TC_REQUIRE(stated == outputs, "num_outputs is %" PRId64 ", but there are %" PRId64 " outputs",
               stated, outputs);
    return tc_parse_leading_axis(p, params);
}

static tc_status expand_split(tc_builder *b, const tc_site *site) {
    tc_value *x = site->inputs[0];
    const tc_value *given = tc_site_input(site, 1);
    const tc_tensor *sizes = given && tc_count(&given->tensor) ? &given->tensor : NULL;
    const int64_t parts = (int64_t)site->output_count;
    int axis;
    TC_TRY(tc_expect_type(&x->tensor, "input", TC_ELEMENTS));
    TC_TRY(
        tc_resolve_axis(((const tc_axis_params *)site->params)->axis, x->tensor.shape.rank, &axis));
    TC_TRY(tc_expect_type(sizes, "split", TC_NUMBERS));
    TC_REQUIRE(!sizes || tc_count(sizes) == parts, "split is %s, but there are %" PRId64 " outputs",
               TC_TENSOR_TEXT(sizes), parts);
    const int64_t total = x->tensor.shape.dims[axis], even = tc_divide_up(total, parts);
    int64_t start = 0;
    for (int64_t i = 0; i < parts; i++) {
        const int64_t size = sizes ? tc_integer_at(sizes, i) : TC_MIN(even, total - start);
        TC_REQUIRE(size >= 0 && size <= total - start,
                   "a part of size %" PRId64 " at %" PRId64 " does not fit axis %d of %s", size,
                   start, axis, TC_TENSOR_TEXT(&x->tensor));
        site->outputs[i] = tc_emit_slice(b, x, axis, start, size);
        start += size;
    }
    TC_REQUIRE(start == total, "the parts add up to %" PRId64 ", which does not fill axis %d of %s",
               start, axis, TC_TENSOR_TEXT(&x->tensor));
    return TERCEL_OK;
}

static tc_status expand_expand(tc_builder *b, const tc_site *site) {
    tc_value *x = site->inputs[0];
    tc_tensor y = {x->tensor.type};
    TC_TRY(tc_expect_type(&x->tensor, "input", TC_ELEMENTS));
    TC_TRY(read_list(site, 1, "shape", &y.shape));
    TC_TRY(tc_shape_broadcast(&x->tensor.shape, &y.shape, &y.shape));
    TC_TRY(tc_tensor_check(&y, SIZE_MAX));
    site->outputs[0] = tc_emit_broadcast(b, x, y.shape);
    return TERCEL_OK;
}

/* Opset 1 repeats one axis, which a third input names. */
static tc_status read_repeats(const tc_site *site, tc_shape *repeats) {
    const tc_tensor *x = &site->inputs[0]->tensor, *given = &site->inputs[1]->tensor;
    if (!tc_site_input(site, 2)) {
        TC_TRY(tc_read_integers(given, "repeats", repeats));
        TC_REQUIRE(repeats->rank == x->shape.rank, "repeats %s does not fit %s",
                   TC_SHAPE_TEXT(repeats), TC_TENSOR_TEXT(x));
        return TERCEL_OK;
    }
    int axis;
    TC_TRY(tc_expect_scalar(given, "tiles"));
    TC_TRY(tc_expect_scalar(&site->inputs[2]->tensor, "axis"));
    TC_TRY(tc_resolve_axis(tc_integer_at(&site->inputs[2]->tensor, 0), x->shape.rank, &axis));
    *repeats = x->shape;
    for (int k = 0; k < repeats->rank; k++)
        repeats->dims[k] = k == axis ? tc_integer_at(given, 0) : 1;
    return TERCEL_OK;
}

static tc_value *emit_repeat(tc_builder *b, tc_value *x, int axis, int64_t times) {
    tc_shape shape = x->tensor.shape;
    const int64_t outer = tc_shape_span(&shape, 0, axis);
    const int64_t inner = tc_shape_span(&shape, axis, shape.rank);
    shape.dims[axis] *= times;
    x = tc_emit_reshape(b, x, TC_SHAPE(outer, 1, inner));
    return tc_emit_reshape(b, tc_emit_broadcast(b, x, TC_SHAPE(outer, times, inner)), shape);
}

static tc_status expand_tile(tc_builder *b, const tc_site *site) {
    tc_value *x = site->inputs[0];
    const tc_shape from = x->tensor.shape;
    tc_tensor y = {x->tensor.type, from};
    tc_shape repeats;
    TC_TRY(tc_expect_type(&y, "input", TC_ELEMENTS));
    TC_TRY(read_repeats(site, &repeats));
    for (int axis = 0; axis < from.rank; axis++)
        TC_REQUIRE(
            repeats.dims[axis] >= 0 &&
                !__builtin_mul_overflow(from.dims[axis], repeats.dims[axis], &y.shape.dims[axis]),
            "%s cannot be repeated %s times", TC_TENSOR_TEXT(&x->tensor), TC_SHAPE_TEXT(&repeats));
    TC_TRY(tc_tensor_check(&y, SIZE_MAX));
    if (tc_count(&y) == 0) {
        site->outputs[0] = tc_emit_constant(b, y.type, y.shape, NULL);
        return TERCEL_OK;
    }
    /* Axes of size 1, the common case, all repeat in the one broadcast at the end. */
    for (int axis = from.rank - 1; axis >= 0; axis--)
        if (from.dims[axis] > 1 && repeats.dims[axis] > 1)
            x = emit_repeat(b, x, axis, repeats.dims[axis]);
    site->outputs[0] = tc_emit_broadcast(b, x, y.shape);
    return TERCEL_OK;
}

TC_OPERATOR(ONNX, Transpose, .since = 1, .inputs = {1, 1}, .outputs = {1, 1},
            .params_size = sizeof(tc_shape), .parse = parse_transpose, .expand = expand_transpose);
TC_OPERATOR(ONNX, Slice, .since = 1, .inputs = {3, 5}, .outputs = {1, 1},
            .shape_inputs = TC_BIT(1) | TC_BIT(2) | TC_BIT(3) | TC_BIT(4), .parse = parse_slice,
            .expand = expand_slice);
TC_OPERATOR(ONNX, Split, .since = 1, .inputs = {1, 2}, .outputs = {1, TC_MANY},
            .shape_inputs = TC_BIT(1), .params_size = sizeof(tc_axis_params), .parse = parse_split,
            .expand = expand_split);
TC_OPERATOR(ONNX, Expand, .since = 8, .inputs = {2, 2}, .outputs = {1, 1},
            .shape_inputs = TC_BIT(1), .expand = expand_expand);
TC_OPERATOR(ONNX, Tile, .since = 1, .inputs = {2, 3}, .outputs = {1, 1},
            .shape_inputs = TC_BIT(1) | TC_BIT(2), .expand = expand_tile);
