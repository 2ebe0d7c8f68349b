/* Resize and Upsample: their attributes in every opset, and the size of the result. */
#include "engine/ops/image/resize.h"

#include "engine/ops/tensor/axes.h"

#include <math.h>

enum { X, ROI, SCALES, SIZES, INPUT_COUNT };

typedef enum aspect_policy { STRETCH, NOT_LARGER, NOT_SMALLER } aspect_policy;

typedef struct resize_params {
    tc_resampling how;
    float extrapolation;
    aspect_policy policy;
    tc_shape axes;
} resize_params;

/* Upsample, and Resize in opset 10. */
static tc_status parse_early(tc_parse *p, void *params) {
    const int mode = tc_attribute_choice(p, "mode", TC_CHOICES("nearest", "linear", "bilinear"));
    ((resize_params *)params)->how =
        (tc_resampling){mode ? TC_LINEAR : TC_NEAREST, TC_ASYMMETRIC, TC_UP_WHEN_SHRINKING};
    tc_value *scales = tc_node_input(p->node, 1);
    if (scales) {
        tc_parse_set_input(p, SCALES, scales);
        tc_parse_set_input(p, ROI, NULL);
    } else if (tc_has_attribute(p, "height_scale")) {
        float factors[] = {1, 1, tc_attribute_float(p, "height_scale", 1),
                           tc_attribute_float(p, "width_scale", 1)};
        tc_parse_set_constant(p, SCALES, &(tc_tensor){TERCEL_FLOAT32, TC_SHAPE(4), factors});
    } else {
        tc_attribute_to_input(p, "scales", SCALES);
    }
    return TERCEL_OK;
}

static tc_status parse_resize(tc_parse *p, void *params) {
    if (p->opset < 11) return parse_early(p, params);
    resize_params *resize = params;
    tc_resampling *how = &resize->how;
    how->interpolation =
        (tc_interpolation)tc_attribute_choice(p, "mode", TC_CHOICES("nearest", "linear", "cubic"));
    how->coordinates = (tc_coordinates)tc_attribute_choice(
        p, "coordinate_transformation_mode",
        TC_CHOICES("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
                   "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize"));
    how->nearest = (tc_nearest_rule)tc_attribute_choice(
        p, "nearest_mode", TC_CHOICES("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"));
    how->cubic_a = tc_attribute_float(p, "cubic_coeff_a", -0.75F);
    how->antialias = tc_attribute_flag(p, "antialias", false);
    how->exclude_outside = tc_attribute_flag(p, "exclude_outside", false);
    resize->extrapolation = tc_attribute_float(p, "extrapolation_value", 0);
    resize->policy = (aspect_policy)tc_attribute_choice(
        p, "keep_aspect_ratio_policy", TC_CHOICES("stretch", "not_larger", "not_smaller"));
    /* Only cropping reads the region, so otherwise the plan need not wait for it. */
    if (how->coordinates != TC_TF_CROP && tc_node_input(p->node, ROI))
        tc_parse_set_input(p, ROI, NULL);
    return tc_attribute_per_axis(p, "axes", &resize->axes);
}

static tc_status set_size(tc_resized_axis *axis, double size) {
    TC_REQUIRE(size >= 0 && size < 0x1p53 && (axis->from > 0 || size == 0),
               "an axis of size %" PRId64 " cannot be resized to %g", axis->from, size);
    axis->to = (int64_t)size;
    return TERCEL_OK;
}

static tc_status apply_scales(const tc_tensor *scales, const tc_shape *listed,
                              tc_resized_axis *axes) {
    TC_TRY(tc_expect_type(scales, "scales", TC_FLOATS));
    TC_TRY(tc_expect_shape(scales, "scales", TC_SHAPE(listed->rank)));
    for (int i = 0; i < listed->rank; i++) {
        tc_resized_axis *axis = &axes[listed->dims[i]];
        const double scale = tc_real_at(scales, i);
        TC_REQUIRE(scale > 0, "a scale must be positive, not %g", scale);
        axis->scaled = scale;
        axis->scale_is_given = true;
        /* Rounded to float32 like the scale itself, so that 0.7 of 10 is 7. */
        if (scale != 1) TC_TRY(set_size(axis, floorf((float)(scale * (double)axis->from))));
    }
    return TERCEL_OK;
}

static tc_status apply_sizes(const tc_tensor *sizes, aspect_policy policy, const tc_shape *listed,
                             tc_resized_axis *axes) {
    TC_TRY(tc_expect_type(sizes, "sizes", TC_INTEGERS));
    TC_TRY(tc_expect_shape(sizes, "sizes", TC_SHAPE(listed->rank)));
    int ruling = 0; /* the axis whose scale keeps the aspect ratio */
    double best = NAN;
    for (int i = 0; i < listed->rank; i++) {
        const double scale = tc_real_at(sizes, i) / (double)axes[listed->dims[i]].from;
        if (!isnan(best) && !(policy == NOT_LARGER ? scale < best : scale > best)) continue;
        best = scale;
        ruling = i;
    }
    for (int i = 0; i < listed->rank; i++) {
        tc_resized_axis *axis = &axes[listed->dims[i]];
        const int model = policy == STRETCH ? i : ruling;
        axis->scaled = tc_real_at(sizes, model);
        axis->unscaled = (double)axes[listed->dims[model]].from;
        TC_TRY(set_size(axis, model == i
                                  ? axis->scaled
                                  : round((double)axis->from * axis->scaled / axis->unscaled)));
    }
    return TERCEL_OK;
}

static tc_status apply_region(const tc_tensor *roi, const tc_shape *listed, tc_resized_axis *axes) {
    TC_TRY(tc_expect_type(roi, "roi", TC_FLOATS));
    TC_TRY(tc_expect_shape(roi, "roi", TC_SHAPE(2 * listed->rank)));
    for (int i = 0; i < listed->rank; i++) {
        axes[listed->dims[i]].start = tc_real_at(roi, i);
        axes[listed->dims[i]].end = tc_real_at(roi, listed->rank + i);
    }
    return TERCEL_OK;
}

/* Exporters pass an empty tensor for an input that they mean to omit. */
static const tc_tensor *given(const tc_call *call, size_t index) {
    const tc_tensor *input = tc_input(call, index);
    return input && tc_count(input) > 0 ? input : NULL;
}

/* As in PyTorch and ONNX Runtime, scales that change no size change nothing. */
static void find_changes(tc_resize_problem *resize) {
    bool keeps_shape = true;
    for (int k = 0; k < resize->result.rank; k++) {
        resize->result.dims[k] = resize->axes[k].to;
        keeps_shape &= resize->axes[k].to == resize->axes[k].from;
    }
    for (int k = 0; k < resize->result.rank; k++) {
        const tc_resized_axis *axis = &resize->axes[k];
        resize->changes[k] =
            (!keeps_shape && axis->scaled != axis->unscaled) || axis->start != 0 || axis->end != 1;
        resize->change_count += resize->changes[k];
    }
}

static tc_status fit(const tc_call *call, tc_resize_problem *resize) {
    const resize_params *params = call->params;
    const tc_tensor *scales = given(call, SCALES), *sizes = given(call, SIZES);
    const tc_shape *from = &call->inputs[X]->shape;
    tc_shape listed = params->axes;
    TC_REQUIRE(!scales != !sizes, "exactly one of scales and sizes must be given");
    TC_TRY(tc_resolve_axes_or_first(&listed, from->rank, from->rank));
    *resize = (tc_resize_problem){params->how, params->extrapolation, *from};
    for (int k = 0; k < from->rank; k++)
        resize->axes[k] = (tc_resized_axis){
            .from = from->dims[k], .to = from->dims[k], .scaled = 1, .unscaled = 1, .end = 1};
    TC_TRY(scales ? apply_scales(scales, &listed, resize->axes)
                  : apply_sizes(sizes, params->policy, &listed, resize->axes));
    if (given(call, ROI)) TC_TRY(apply_region(call->inputs[ROI], &listed, resize->axes));
    find_changes(resize);
    return TERCEL_OK;
}

static tc_status infer_resize(const tc_call *call) {
    tc_resize_problem resize;
    TC_TRY(fit(call, &resize));
    tc_set_output(call, 0, call->inputs[X]->type, resize.result);
    const bool only_moves =
        resize.how.interpolation == TC_NEAREST && resize.how.coordinates != TC_TF_CROP;
    return tc_expect_type(call->inputs[X], "X", only_moves ? TC_ELEMENTS : TC_SCALARS);
}

static tc_status run_resize(const tc_call *call) {
    tc_resize_problem resize;
    TC_TRY(fit(call, &resize));
    return tc_resize_reference(call->scratch, &resize, call->inputs[X], call->outputs[0]);
}

static tc_status expand_resize(tc_builder *b, const tc_site *site) {
    const tc_tensor *inputs[INPUT_COUNT] = {&site->inputs[X]->tensor};
    for (size_t i = ROI; i < site->input_count; i++)
        if (site->inputs[i]) inputs[i] = &site->inputs[i]->tensor;
    tc_resize_problem resize;
    TC_TRY(fit(&(tc_call){site->op, site->params, inputs, .input_count = INPUT_COUNT}, &resize));
    return tc_emit_resizing(b, &resize, site->inputs[X], &site->outputs[0]);
}

#define RESIZE(name, opset, parser)                                                                \
    TC_OPERATOR(ONNX, name, .since = (opset), .inputs = {1, INPUT_COUNT}, .outputs = {1, 1},       \
                .shape_inputs = TC_BIT(ROI) | TC_BIT(SCALES) | TC_BIT(SIZES),                      \
                .params_size = sizeof(resize_params), .parse = (parser), .infer = infer_resize,    \
                .run = run_resize, .expand = expand_resize)

RESIZE(Resize, 10, parse_resize);
RESIZE(Upsample, 1, parse_early);
