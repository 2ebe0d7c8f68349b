/* The QLinear operators and their kin. Each dequantizes its inputs, applies a float operator and
 * quantizes the result, so a backend meets quantized models in one form only. */
#include "engine/graph/attributes.h"
#include "engine/ops/quantized/linear.h"

#include <string.h>

typedef struct layer_params {
    const tc_attribute *attributes; /* the node's own, which the float operator shares */
    bool channels_last;
    bool transposes_b; /* QGemm */
    float alpha;       /* QGemm */
    bool flattens;     /* QLinearSoftmax, as Softmax did before opset 13 */
    int64_t axis;      /* QLinearSoftmax */
} layer_params;

/* `required` has a TC_BIT for each input that may not be omitted. */
typedef struct layer {
    tc_op_id float_op;
    unsigned required;
} layer;

static tc_status parse_layer(tc_parse *p, void *params) {
    const layer *row = p->node->op->variant;
    const tc_node *node = p->node;
    for (unsigned i = 0; row->required >> i; i++)
        TC_REQUIRE(!(row->required & TC_BIT(i)) || tc_node_input(node, i), "input %u is required",
                   i);
    return tc_hand_on_attributes(p, row->float_op, &((layer_params *)params)->attributes);
}

static tc_status parse_image(tc_parse *p, void *params) {
    ((layer_params *)params)->channels_last = tc_attribute_flag(p, "channels_last", false);
    return parse_layer(p, params);
}

static tc_status parse_gemm(tc_parse *p, void *params) {
    *(layer_params *)params = (layer_params){.transposes_b = tc_attribute_int(p, "transB", 0) != 0,
                                             .alpha = tc_attribute_float(p, "alpha", 1)};
    return parse_layer(p, params);
}

static tc_status parse_softmax(tc_parse *p, void *params) {
    *(layer_params *)params = (layer_params){.flattens = tc_attribute_int(p, "opset", 13) < 13,
                                             .axis = tc_attribute_int(p, "axis", -1)};
    return parse_layer(p, params);
}

/* Input `first` with the scale and zero point that follow it. */
static tc_value *dequantize_at(tc_builder *b, const tc_site *site, size_t first, int axis) {
    return tc_emit_dequantize(b, site->inputs[first], site->inputs[first + 1],
                              tc_site_input(site, first + 2), axis);
}

static tc_value *weights_of(tc_builder *b, const tc_site *site, int axis) {
    return tc_emit_weights(b, site->inputs[3], site->inputs[4], tc_site_input(site, 5), axis);
}

/* Makes `y` the output, by the scale at `first` and the zero point after it. */
static tc_status finish(tc_builder *b, const tc_site *site, tc_value *y, size_t first, int axis) {
    site->outputs[0] = tc_emit_quantize(b, y, site->inputs[first], tc_site_input(site, first + 1),
                                        axis, site->inputs[0]->tensor.type);
    return TERCEL_OK;
}

static tc_value *apply(tc_builder *b, const tc_site *site, tc_value *const *inputs, size_t count) {
    const layer_params *params = site->params;
    return tc_emit_onnx(b, ((const layer *)site->op->variant)->float_op, params->attributes, inputs,
                        count);
}

/* The same where the first input is an image in the layout that the node states. */
static tc_value *apply_to_image(tc_builder *b, const tc_site *site, tc_value **inputs,
                                size_t count) {
    if (!((const layer_params *)site->params)->channels_last) return apply(b, site, inputs, count);
    inputs[0] = tc_emit_channels_first(b, inputs[0]);
    return tc_emit_channels_last(b, apply(b, site, inputs, count));
}

static tc_status expand_unary(tc_builder *b, const tc_site *site) {
    return finish(b, site, apply_to_image(b, site, TC_VALUES(dequantize_at(b, site, 0, 1))), 3, 1);
}

/* Vectors of scales run along the rows of the first operand and the columns of the second. */
static tc_status expand_binary(tc_builder *b, const tc_site *site) {
    tc_value *x = dequantize_at(b, site, 0, -2), *y = dequantize_at(b, site, 3, -1);
    return finish(b, site, apply(b, site, TC_VALUES(x, y)), 6, -2);
}

static tc_status expand_matmul(tc_builder *b, const tc_site *site) {
    tc_value *x = dequantize_at(b, site, 0, -2), *w = weights_of(b, site, -1);
    return finish(b, site, apply(b, site, TC_VALUES(x, w)), 6, -2);
}

static tc_status expand_mean(tc_builder *b, const tc_site *site) {
    const tc_attribute *attribute = ((const layer_params *)site->params)->attributes;
    while (attribute->name && strcmp(attribute->name, "axes") != 0) attribute++;
    tc_value *axes =
        attribute->ints ? tc_emit_integers(b, attribute->ints, attribute->count) : NULL;
    return finish(b, site, apply(b, site, TC_VALUES(dequantize_at(b, site, 0, 1), axes)), 3, 1);
}

static tc_status expand_softmax(tc_builder *b, const tc_site *site) {
    const layer_params *params = site->params;
    tc_value *x = dequantize_at(b, site, 0, 1);
    if (params->flattens)
        x = TC_OP_WITH(b, TC_ONNX_Flatten, TC_ATTRIBUTES(TC_INT("axis", params->axis)), x);
    x = TC_OP_WITH(b, TC_ONNX_Softmax,
                   TC_ATTRIBUTES(TC_INT("axis", params->flattens ? 1 : params->axis)), x);
    return finish(b, site, tc_emit_reshape(b, x, site->inputs[0]->tensor.shape), 3, 1);
}

static tc_status expand_where(tc_builder *b, const tc_site *site) {
    tc_value *x = dequantize_at(b, site, 1, 1), *y = dequantize_at(b, site, 4, 1);
    return finish(b, site, apply(b, site, TC_VALUES(site->inputs[0], x, y)), 7, 1);
}

static tc_status expand_concat(tc_builder *b, const tc_site *site) {
    const size_t count = (site->input_count - 2) / 3;
    tc_value **parts;
    TC_REQUIRE(2 + 3 * count == site->input_count, "each part needs a scale and a zero point");
    TC_NEW(parts, b->graph->pool, count);
    for (size_t i = 0; i < count; i++) {
        TC_REQUIRE(site->inputs[2 + 3 * i], "input %zu is required", 2 + 3 * i);
        parts[i] = dequantize_at(b, site, 2 + 3 * i, 1);
    }
    return finish(b, site, apply(b, site, parts, count), 0, 1);
}

/* An int32 bias is in the units of the products that it is added to. */
static tc_value *dequantize_bias(tc_builder *b, const tc_site *site, size_t index) {
    if (!tc_site_input(site, index)) return NULL;
    tc_value *x_scale = tc_emit_cast(b, site->inputs[1], TERCEL_FLOAT32);
    tc_value *unit =
        TC_OP(b, TC_ONNX_Mul, x_scale, tc_emit_cast(b, site->inputs[4], TERCEL_FLOAT32));
    return TC_OP(b, TC_ONNX_Mul, tc_emit_cast(b, site->inputs[index], TERCEL_FLOAT32), unit);
}

static tc_status expand_conv(tc_builder *b, const tc_site *site) {
    tc_value *x = dequantize_at(b, site, 0, 1), *w = weights_of(b, site, 0);
    return finish(b, site, apply_to_image(b, site, TC_VALUES(x, w, dequantize_bias(b, site, 8))), 6,
                  1);
}

static tc_status expand_gemm(tc_builder *b, const tc_site *site) {
    const layer_params *params = site->params;
    tc_value *x = dequantize_at(b, site, 0, 0), *w = weights_of(b, site, !params->transposes_b);
    tc_value *bias = dequantize_bias(b, site, 6);
    if (bias) bias = TC_OP(b, TC_ONNX_Mul, bias, tc_emit_scalar(b, TERCEL_FLOAT32, params->alpha));
    site->outputs[0] = apply(b, site, TC_VALUES(x, w, bias));
    return tc_site_input(site, 7) ? finish(b, site, site->outputs[0], 7, 1) : TERCEL_OK;
}

#define LAYER(domain, name, opset, least, most, float_op, required, parser, expansion)             \
    TC_OPERATOR(domain, name, .since = (opset), .inputs = {least, most}, .outputs = {1, 1},        \
                .params_size = sizeof(layer_params),                                               \
                .variant = &(const layer){float_op, required}, .parse = (parser),                  \
                .expand = (expansion))
#define UNARY(op, parser, expansion)                                                               \
    LAYER(MS, QLinear##op, 1, 2, 5, TC_ONNX_##op, TC_BIT(3), parser, expansion)
#define BINARY(op)                                                                                 \
    LAYER(MS, QLinear##op, 1, 2, 8, TC_ONNX_##op, TC_BIT(3) | TC_BIT(4) | TC_BIT(6), parse_layer,  \
          expand_binary)

LAYER(ONNX, QLinearConv, 10, 8, 9, TC_ONNX_Conv, 0, parse_layer, expand_conv);
LAYER(ONNX, QLinearMatMul, 10, 8, 8, TC_ONNX_MatMul, 0, parse_layer, expand_matmul);
LAYER(MS, QLinearConv, 1, 8, 9, TC_ONNX_Conv, 0, parse_image, expand_conv);
LAYER(MS, QGemm, 1, 6, 9, TC_ONNX_Gemm, 0, parse_gemm, expand_gemm);
LAYER(MS, QLinearWhere, 1, 9, 9, TC_ONNX_Where, 0, parse_layer, expand_where);
LAYER(MS, QLinearConcat, 1, 5, TC_MANY, TC_ONNX_Concat, 0, parse_layer, expand_concat);
BINARY(Add);
BINARY(Mul);
UNARY(LeakyRelu, parse_layer, expand_unary);
UNARY(Sigmoid, parse_layer, expand_unary);
UNARY(AveragePool, parse_image, expand_unary);
UNARY(GlobalAveragePool, parse_image, expand_unary);
UNARY(ReduceMean, parse_layer, expand_mean);
UNARY(Softmax, parse_softmax, expand_softmax);
