/* Pad and CenterCropPad: a crop, then TC_PRIM_Pad. */
#include "engine/graph/builder.h"
#include "engine/graph/primitives/primitives.h"
#include "engine/ops/tensor/axes.h"

/* No tensor has an axis this long, and the sum of three such numbers cannot overflow. */
static const int64_t longest_axis = INT64_MAX / 4;

/* Turns the negative amounts of one axis into a crop, and leaves what is still to be added. */
static tc_status crop_axis(tc_pad_params *pad, tc_copy_params *crop, int axis) {
    const int64_t size = crop->shape.dims[axis], begin = pad->begin[axis], end = pad->end[axis];
    TC_REQUIRE(TC_MIN(begin, end) > -longest_axis && TC_MAX(begin, end) < longest_axis &&
                   size + begin + end >= 0,
               "axis %d, of size %" PRId64 ", cannot be padded by %" PRId64 " and %" PRId64, axis,
               size, begin, end);
    const int64_t padded = size + begin + end, first = TC_MAX(-begin, 0);
    const int64_t kept = TC_MAX(size + TC_MIN(end, 0) - first, 0);
    crop->start[axis] = first;
    crop->shape.dims[axis] = kept;
    pad->begin[axis] = TC_MIN(TC_MAX(begin, 0), padded);
    pad->end[axis] = padded - kept - pad->begin[axis];
    return TERCEL_OK;
}

static tc_status emit_signed_pad(tc_builder *b, const tc_site *site, tc_pad_params pad,
                                 tc_value *fill) {
    tc_value *x = site->inputs[0];
    TC_TRY(tc_expect_type(&x->tensor, "data", TC_ELEMENTS));
    tc_copy_params crop = tc_copy_whole(&x->tensor.shape);
    bool grows = false;
    for (int axis = 0; axis < crop.shape.rank; axis++) {
        TC_TRY(crop_axis(&pad, &crop, axis));
        grows |= pad.begin[axis] > 0 || pad.end[axis] > 0;
    }
    if (!tc_shape_equal(&crop.shape, &x->tensor.shape)) x = TC_EMIT(b, TC_PRIM_Copy, &crop, x);
    site->outputs[0] = grows ? TC_EMIT(b, TC_PRIM_Pad, &pad, x, fill) : x;
    return TERCEL_OK;
}

static tc_status parse_pad(tc_parse *p, void *params) {
    *(tc_pad_mode *)params = (tc_pad_mode)tc_attribute_choice(
        p, "mode", TC_CHOICES("constant", "reflect", "edge", "wrap"));
    if (p->opset >= 11) return TERCEL_OK;
    tc_attribute_to_input(p, p->opset < 2 ? "paddings" : "pads", 1);
    tc_attribute_to_input(p, "value", 2);
    return TERCEL_OK;
}

static tc_status expand_pad(tc_builder *b, const tc_site *site) {
    const tc_tensor *x = &site->inputs[0]->tensor, *pads = &site->inputs[1]->tensor;
    const tc_value *listed = tc_site_input(site, 3);
    tc_pad_params pad = {*(const tc_pad_mode *)site->params};
    tc_shape axes;
    TC_TRY(tc_read_integers(listed ? &listed->tensor : NULL, "axes", &axes));
    TC_TRY(tc_resolve_axes_or_first(&axes, x->shape.rank, listed ? 0 : x->shape.rank));
    TC_TRY(tc_expect_type(pads, "pads", TC_INTEGERS));
    TC_REQUIRE(tc_count(pads) == 2 * axes.rank, "pads must hold %d numbers, but is %s",
               2 * axes.rank, TC_TENSOR_TEXT(pads));
    for (int i = 0; i < axes.rank; i++) {
        pad.begin[axes.dims[i]] = tc_integer_at(pads, i);
        pad.end[axes.dims[i]] = tc_integer_at(pads, axes.rank + i);
    }
    tc_value *fill = tc_site_input(site, 2);
    const bool fills = fill && tc_count(&fill->tensor) > 0 && pad.mode == TC_PAD_CONSTANT;
    /* Before opset 11 the value was a float32 attribute, whatever the data's type. */
    return emit_signed_pad(b, site, pad, fills ? tc_emit_cast(b, fill, x->type) : NULL);
}

static tc_status parse_center_crop_pad(tc_parse *p, void *params) {
    return tc_attribute_per_axis(p, "axes", params);
}

static tc_status expand_center_crop_pad(tc_builder *b, const tc_site *site) {
    const tc_shape *from = &site->inputs[0]->tensor.shape;
    tc_shape axes = *(const tc_shape *)site->params, sizes;
    TC_TRY(tc_resolve_axes_or_first(&axes, from->rank, from->rank));
    TC_TRY(tc_read_integers(&site->inputs[1]->tensor, "shape", &sizes));
    TC_REQUIRE(sizes.rank == axes.rank, "shape must have %d entries, not %d", axes.rank,
               sizes.rank);
    tc_pad_params pad = {TC_PAD_CONSTANT};
    for (int i = 0; i < axes.rank; i++) {
        TC_REQUIRE(sizes.dims[i] >= 0, "the shape %s has a negative size", TC_SHAPE_TEXT(&sizes));
        const int64_t axis = axes.dims[i], change = sizes.dims[i] - from->dims[axis];
        pad.begin[axis] = change / 2;
        pad.end[axis] = change - change / 2;
    }
    return emit_signed_pad(b, site, pad, NULL);
}

TC_OPERATOR(ONNX, Pad, .since = 1, .inputs = {2, 4}, .outputs = {1, 1},
            .shape_inputs = TC_BIT(1) | TC_BIT(3), .params_size = sizeof(tc_pad_mode),
            .parse = parse_pad, .expand = expand_pad);
TC_OPERATOR(ONNX, CenterCropPad, .since = 18, .inputs = {2, 2}, .outputs = {1, 1},
            .shape_inputs = TC_BIT(1), .params_size = sizeof(tc_shape),
            .parse = parse_center_crop_pad, .expand = expand_center_crop_pad);
