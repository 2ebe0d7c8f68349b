/* Operators that ONNX had as experiments until opset 10, and that old YOLO and Windows ML files
 * use. Those of one operand are in engine/ops/math/unary.c. */
#include "engine/graph/attributes.h"
#include "engine/ops/math/formula.h"

typedef struct scaler_params {
    float scale;
    tc_floats bias;
} scaler_params;

static tc_status parse_scaler(tc_parse *p, void *params) {
    *(scaler_params *)params = (scaler_params){.scale = tc_attribute_float(p, "scale", 1),
                                               .bias = tc_attribute_floats(p, "bias")};
    return TERCEL_OK;
}

static tc_status expand_scaler(tc_builder *b, const tc_site *site) {
    const scaler_params *scaler = site->params;
    const tc_tensor *x = &site->inputs[0]->tensor;
    TC_TRY(tc_expect_type(x, "input", TC_FLOATS));
    TC_TRY(tc_expect_rank(x, "input", 4, 4));
    site->outputs[0] = tc_emit_with_number(b, TC_ONNX_Mul, site->inputs[0], scaler->scale);
    if (scaler->bias.count == 0) return TERCEL_OK;
    TC_REQUIRE((int64_t)scaler->bias.count == x->shape.dims[1],
               "bias has %zu values, but the input is %s", scaler->bias.count, TC_TENSOR_TEXT(x));
    tc_value *bias =
        tc_emit_constant(b, TERCEL_FLOAT32, TC_SHAPE(x->shape.dims[1], 1, 1), scaler->bias.items);
    site->outputs[0] = TC_OP(b, TC_ONNX_Add, site->outputs[0], tc_emit_cast(b, bias, x->type));
    return TERCEL_OK;
}

/* The border is left, top, right and bottom. A size replaces the last two. */
typedef struct crop_params {
    tc_ints border, size;
} crop_params;

static tc_status parse_crop(tc_parse *p, void *params) {
    crop_params *crop = params;
    *crop = (crop_params){tc_attribute_ints(p, "border"), tc_attribute_ints(p, "scale")};
    TC_TRY(p->status);
    TC_REQUIRE(crop->border.count == 4 && (crop->size.count == 0 || crop->size.count == 2),
               "border needs 4 values, and scale 2 if it is given");
    return TERCEL_OK;
}

static tc_status expand_crop(tc_builder *b, const tc_site *site) {
    const crop_params *crop = site->params;
    const tc_tensor *x = &site->inputs[0]->tensor;
    TC_TRY(tc_expect_type(x, "input", TC_ELEMENTS));
    TC_TRY(tc_expect_rank(x, "input", 4, 4));
    tc_value *y = site->inputs[0];
    for (int k = 0; k < 2; k++) {
        const int64_t side = x->shape.dims[2 + k], before = crop->border.items[1 - k];
        const int64_t after = crop->size.count ? 0 : crop->border.items[3 - k];
        const bool fits = before >= 0 && before <= side && after >= 0 && after <= side - before;
        const int64_t size = crop->size.count ? crop->size.items[k]
                             : fits           ? side - before - after
                                              : -1;
        TC_REQUIRE(fits && size >= 0 && size <= side - before, "the crop does not lie inside %s",
                   TC_TENSOR_TEXT(x));
        y = tc_emit_slice(b, y, 2 + k, before, size);
    }
    site->outputs[0] = y;
    return TERCEL_OK;
}

static tc_status expand_slice(tc_builder *b, const tc_site *site) {
    site->outputs[0] = tc_emit_onnx(b, TC_ONNX_Slice, NULL, site->inputs, site->input_count);
    return TERCEL_OK;
}

TC_OPERATOR(ONNX, ImageScaler, .since = 1, .inputs = {1, 1}, .outputs = {1, 1},
            .params_size = sizeof(scaler_params), .parse = parse_scaler, .expand = expand_scaler);
TC_OPERATOR(ONNX, Crop, .since = 1, .inputs = {1, 1}, .outputs = {1, 1},
            .params_size = sizeof(crop_params), .parse = parse_crop, .expand = expand_crop);
TC_OPERATOR(ONNX, DynamicSlice, .since = 1, .inputs = {3, 4}, .outputs = {1, 1},
            .shape_inputs = TC_BIT(1) | TC_BIT(2) | TC_BIT(3), .expand = expand_slice);
