/* CropAndResize, as TensorRT's plugins and as ONNX Runtime's com.microsoft operator. */
#include "engine/graph/builder.h"
#include "plugins/common/fields.h"
#include "plugins/crop/geometry.h"
#include "plugins/crop/host.h"

static tc_status parse_plugin(tc_parse *p, void *params) {
    tc_crop_params *crop = params;
    tc_require_attribute(p, "crop_height");
    tc_require_attribute(p, "crop_width");
    crop->kind = TC_CROP_TENSORRT;
    const int32_t height = tc_field_int(p, "crop_height", 1, 1, TC_CROP_LONGEST);
    tc_crop_set_grid(crop, height, tc_field_int(p, "crop_width", 1, 1, TC_CROP_LONGEST));
    return tc_check_plugin_version(p, 2);
}

tc_status tc_crop_infer_by_image(const tc_call *call) {
    const int32_t *cells = ((const tc_crop_params *)call->params)->cells;
    const tc_tensor *x = call->inputs[TC_CROP_X], *rois = call->inputs[TC_CROP_ROIS];
    TC_TRY(tc_expect_type(rois, "rois", TC_FLOATS));
    TC_TRY(tc_expect_rank(rois, "rois", 3, 4));
    TC_TRY(tc_crop_check_map(x, "feature_maps", tc_count(rois)));
    tc_shape expected = TC_SHAPE(x->shape.dims[0], rois->shape.dims[1], 4, 1);
    expected.rank = rois->shape.rank;
    TC_TRY(tc_expect_shape(rois, "rois", expected));
    tc_set_output(
        call, 0, x->type,
        TC_SHAPE(expected.dims[0], expected.dims[1], x->shape.dims[1], cells[0], cells[1]));
    return TERCEL_OK;
}

static tc_status expand_plugin(tc_builder *b, const tc_site *site) {
    TC_TRY(tc_crop_expand(b, site));
    site->outputs[0] = tc_crop_by_image(b, site->outputs[0], site->inputs[TC_CROP_ROIS]);
    return TERCEL_OK;
}

enum { CROP_SIZE = 3 };

static tc_status parse_microsoft(tc_parse *p, void *params) {
    tc_crop_params *crop = params;
    const bool nearest = tc_attribute_choice(p, "mode", TC_CHOICES("bilinear", "nearest"));
    crop->kind = TC_CROP_MICROSOFT;
    crop->rounding = nearest ? TC_CROP_HALF_UP : TC_CROP_BILINEAR;
    crop->outside = tc_attribute_float(p, "extrapolation_value", 0);
    return TERCEL_OK;
}

static tc_crop_params with_size(const void *params, const tc_tensor *size) {
    tc_crop_params crop = *(const tc_crop_params *)params;
    tc_crop_set_grid(&crop, (int32_t)tc_integer_at(size, 0), (int32_t)tc_integer_at(size, 1));
    return crop;
}

static tc_status infer_sized(const tc_call *call) {
    const tc_tensor *size = call->inputs[CROP_SIZE];
    tc_shape sides;
    TC_TRY(tc_expect_shape(size, "crop_size", TC_SHAPE(2)));
    TC_TRY(tc_read_integers(size, "crop_size", &sides));
    for (int k = 0; k < 2; k++)
        TC_REQUIRE(sides.dims[k] > 0 && sides.dims[k] <= TC_CROP_LONGEST,
                   "crop_size is %s, but each side must be from 1 to %d", TC_SHAPE_TEXT(&sides),
                   TC_CROP_LONGEST);
    const tc_crop_params crop = with_size(call->params, size);
    return tc_crop_infer_indexed(call, &crop);
}

static tc_status run_sized(const tc_call *call) {
    const tc_crop_params crop = with_size(call->params, call->inputs[CROP_SIZE]);
    tc_call sized = *call;
    sized.params = &crop;
    return tc_crop_run(&sized);
}

static tc_status expand_sized(tc_builder *b, const tc_site *site) {
    const tc_crop_params crop = with_size(site->params, &site->inputs[CROP_SIZE]->tensor);
    tc_site sized = *site;
    sized.params = &crop;
    return tc_crop_expand(b, &sized);
}

#define PLUGIN(type)                                                                               \
    TC_OPERATOR(TRT, type, .inputs = {2, 2}, .outputs = {1, 1},                                    \
                .params_size = sizeof(tc_crop_params), .parse = parse_plugin,                      \
                .infer = tc_crop_infer_by_image, .run = tc_crop_run, .expand = expand_plugin,      \
                .lower = tc_lower_crop)

#define WITH_SIZE_INPUT(domain, name, parser)                                                      \
    TC_OPERATOR(domain, name, .inputs = {4, 4}, .outputs = {1, 1},                                 \
                .shape_inputs = TC_BIT(CROP_SIZE), .params_size = sizeof(tc_crop_params),          \
                .parse = (parser), .infer = infer_sized, .run = run_sized, .expand = expand_sized)

PLUGIN(CropAndResize);
PLUGIN(CropAndResizeDynamic);
WITH_SIZE_INPUT(MS, CropAndResize, parse_microsoft);
/* for rewrites, with any kind of grid */
WITH_SIZE_INPUT(PRIM, CropAndResize, NULL);
