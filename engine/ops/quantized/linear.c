/* QuantizeLinear and DequantizeLinear: for a whole tensor, along an axis, or by blocks. */
#include "engine/ops/quantized/linear.h"

#include "engine/graph/attributes.h"

#include <inttypes.h>
#include <math.h>

enum { X, SCALE, ZERO };

/* The data seen as [outer, size, inner]. Element (o, i, j) has the scale at
 * o * outer_step + i / block * step + j * inner_step. */
typedef struct granularity {
    int axis; /* -1 for a single scale */
    int64_t outer, size, inner, block;
    int64_t outer_step, step, inner_step;
} granularity;

static tc_status parse_dequantize(tc_parse *p, void *params) {
    tc_quantization_params *linear = params;
    linear->axis = tc_attribute_int(p, "axis", 1);
    linear->block_size = tc_attribute_int(p, "block_size", 0);
    linear->output_type = tc_attribute_type(p, "output_dtype", TERCEL_UNDEFINED);
    linear->saturate = true;
    TC_REQUIRE(linear->block_size >= 0 && linear->block_size <= INT32_MAX,
               "block_size cannot be %" PRId64, linear->block_size);
    return TERCEL_OK;
}

static tc_status parse_quantize(tc_parse *p, void *params) {
    tc_quantization_params *linear = params;
    TC_TRY(parse_dequantize(p, linear));
    linear->precision = tc_attribute_type(p, "precision", TERCEL_UNDEFINED);
    linear->saturate = tc_attribute_flag(p, "saturate", true);
    return TERCEL_OK;
}

static tc_status fit_scale(const tc_quantization_params *linear, const tc_tensor *x,
                           const tc_tensor *scale, granularity *g) {
    *g = (granularity){.axis = -1, .outer = 1, .size = 1, .inner = tc_count(x), .block = 1};
    if (tc_count(scale) == 1) return TERCEL_OK;
    TC_TRY(tc_resolve_axis(linear->axis, x->shape.rank, &g->axis));
    g->outer = tc_shape_span(&x->shape, 0, g->axis);
    g->size = x->shape.dims[g->axis];
    g->inner = tc_shape_span(&x->shape, g->axis + 1, x->shape.rank);
    g->step = 1;
    if (!linear->block_size) return tc_expect_shape(scale, "the scale", TC_SHAPE(g->size));
    tc_shape blocks = x->shape;
    g->block = linear->block_size;
    blocks.dims[g->axis] = tc_divide_up(g->size, g->block);
    g->outer_step = blocks.dims[g->axis] * g->inner;
    g->step = g->inner;
    g->inner_step = 1;
    return tc_expect_shape(scale, "the scale", blocks);
}

static tc_status check_operands(const tc_call *call) {
    const tc_tensor *scale = call->inputs[SCALE], *zero = tc_input(call, ZERO);
    granularity g;
    TC_TRY(tc_expect_type(call->inputs[X], "x", TC_NUMBERS));
    TC_TRY(tc_expect_type(scale, "the scale", TC_NUMBERS));
    TC_TRY(tc_expect_type(zero, "the zero point", TC_NUMBERS));
    if (zero && (tc_count(zero) != 1 || tc_count(scale) != 1))
        TC_TRY(tc_expect_shape(zero, "the zero point", scale->shape));
    return fit_scale(call->params, call->inputs[X], scale, &g);
}

/* `chosen` if it is given, else the scale's type if that is an ordinary float, else float32. */
static tercel_type working_type(tercel_type chosen, const tc_tensor *scale) {
    return chosen ? chosen : tc_type_is(scale->type, TC_FLOATS) ? scale->type : TERCEL_FLOAT32;
}

static tercel_type quantized_type(const tc_quantization_params *linear, const tc_tensor *zero) {
    return linear->output_type ? linear->output_type : zero ? zero->type : TERCEL_UINT8;
}

static tc_status infer_quantize(const tc_call *call) {
    const tc_quantization_params *linear = call->params;
    const tercel_type type = quantized_type(linear, tc_input(call, ZERO));
    TC_TRY(check_operands(call));
    TC_TRY(tc_expect_same_type(tc_input(call, ZERO), "the zero point", type));
    TC_TRY(tc_expect_type(&(tc_tensor){working_type(linear->precision, call->inputs[SCALE])},
                          "precision", TC_FLOATS));
    TC_REQUIRE(tc_type_is(type, TC_MINIFLOATS) ||
                   (tc_type_is(type, TC_INTEGERS) && tc_type_bits(type) <= 32),
               "numbers cannot be quantized to %s", tc_type_name(type));
    tc_set_output(call, 0, type, call->inputs[X]->shape);
    return TERCEL_OK;
}

static tc_status infer_dequantize(const tc_call *call) {
    const tc_quantization_params *linear = call->params;
    TC_TRY(check_operands(call));
    TC_TRY(tc_expect_same_type(tc_input(call, ZERO), "the zero point", call->inputs[X]->type));
    tc_set_output(call, 0, working_type(linear->output_type, call->inputs[SCALE]),
                  call->inputs[X]->shape);
    return tc_expect_type(call->outputs[0], "output_dtype", TC_FLOATS);
}

typedef struct level_range {
    double least, most;
} level_range;

static level_range range_of(tercel_type type) {
    const double levels = ldexp(1, tc_type_bits(type)),
                 least = tc_type_is(type, TC_SIGNED) ? -levels / 2 : 0;
    return (level_range){least, least + levels - 1};
}

static double round_to(tercel_type type, double value) {
    if (type == TERCEL_FLOAT32) return (float)value;
    if (type == TERCEL_FLOAT64) return value;
    return tc_narrow_float_decode(type, tc_narrow_float_encode(type, value, false));
}

/* Each of these converts the elements [first, end), which share a scale. */
typedef void converter(const tc_call *call, int64_t first, int64_t end, double scale, double zero);

static void quantize_run(const tc_call *call, int64_t first, int64_t end, double scale,
                         double zero) {
    const tc_quantization_params *linear = call->params;
    const tc_tensor *y = call->outputs[0];
    const tercel_type precision = working_type(linear->precision, call->inputs[SCALE]);
    const bool to_integer = tc_type_is(y->type, TC_INTEGERS);
    const bool saturate = linear->saturate || y->type == TERCEL_FLOAT4E2M1;
    const level_range range = range_of(y->type);
    for (int64_t i = first; i < end; i++) {
        const double x = round_to(precision, tc_real_at(call->inputs[X], i));
        const double ratio = round_to(precision, x / scale);
        const double level = isnan(ratio) ? 0 : rint(ratio) + zero; /* NaN goes as in a Cast */
        if (to_integer)
            tc_set_integer(y, i, (int64_t)fmin(fmax(level, range.least), range.most));
        else
            ((uint8_t *)y->data)[i] =
                (uint8_t)tc_narrow_float_encode(y->type, ratio + zero, saturate);
    }
}

static void dequantize_run(const tc_call *call, int64_t first, int64_t end, double scale,
                           double zero) {
    for (int64_t i = first; i < end; i++)
        tc_set_real(call->outputs[0], i, (tc_real_at(call->inputs[X], i) - zero) * scale);
}

static tc_status convert_runs(const tc_call *call, converter *convert) {
    const tc_tensor *scale = call->inputs[SCALE], *zero = tc_input(call, ZERO);
    granularity g;
    TC_TRY(fit_scale(call->params, call->inputs[X], scale, &g));
    const int64_t length = g.inner_step ? 1 : g.inner;
    for (int64_t row = 0; row < g.outer * g.size; row++) {
        const int64_t base = row / g.size * g.outer_step + row % g.size / g.block * g.step;
        for (int64_t j = 0, first = row * g.inner; j < g.inner; j += length)
            convert(call, first + j, first + j + length, tc_real_at(scale, base + j),
                    zero ? tc_real_at(zero, base + j) : 0);
    }
    return TERCEL_OK;
}

static tc_status run_quantize(const tc_call *call) {
    return convert_runs(call, quantize_run);
}

static tc_status run_dequantize(const tc_call *call) {
    return convert_runs(call, dequantize_run);
}

/* A scale or zero point as float32 that broadcasts to the data, which has `rank` axes. */
static tc_value *emit_spread(tc_builder *b, const granularity *g, int rank, tc_value *value) {
    tc_shape shape = g->axis < 0 ? (tc_shape){0} : TC_SHAPE(g->size);
    while (g->axis >= 0 && g->axis + shape.rank < rank) shape.dims[shape.rank++] = 1;
    if (g->inner_step) shape = TC_SHAPE(g->outer, g->size / g->block, 1, g->inner);
    return tc_emit_reshape(b, tc_emit_cast(b, value, TERCEL_FLOAT32), shape);
}

/* Gives the operands as float32 that broadcast together. Leaves in[X] NULL for ragged blocks. */
static tc_status emit_operands(tc_builder *b, const tc_site *site, tc_value *x, tc_value **in) {
    const int rank = x->tensor.shape.rank;
    granularity g;
    TC_TRY(fit_scale(site->params, &x->tensor, &site->inputs[SCALE]->tensor, &g));
    if (g.size % g.block) return TERCEL_OK;
    in[X] = tc_emit_cast(b, x, TERCEL_FLOAT32);
    if (g.inner_step)
        in[X] = tc_emit_reshape(b, in[X], TC_SHAPE(g.outer, g.size / g.block, g.block, g.inner));
    in[SCALE] = emit_spread(b, &g, rank, site->inputs[SCALE]);
    if (tc_site_input(site, ZERO)) in[ZERO] = emit_spread(b, &g, rank, site->inputs[ZERO]);
    return TERCEL_OK;
}

/* What a quantization gives, but still as float32. Leaves `*levels` alone to decline. */
static tc_status emit_levels(tc_builder *b, const tc_site *site, tc_value **levels) {
    const tc_quantization_params *linear = site->params;
    tc_value *zero = tc_site_input(site, ZERO), *in[ZERO + 1] = {NULL};
    const tercel_type type = quantized_type(linear, zero ? &zero->tensor : NULL);
    if (!tc_type_is(type, TC_INTEGERS) || tc_type_bits(type) > 16 ||
        working_type(linear->precision, &site->inputs[SCALE]->tensor) != TERCEL_FLOAT32)
        return TERCEL_OK;
    TC_TRY(emit_operands(b, site, site->inputs[X], in));
    if (!in[X]) return TERCEL_OK;
    const level_range range = range_of(type);
    tc_value *y = tc_emit_opcode(b, TC_DIVIDE, 0, 0, in[X], in[SCALE]);
    if (zero)
        y = tc_emit_opcode(b, TC_ADD, 0, 0, tc_emit_opcode(b, TC_ROUND, 0, 0, y, NULL), in[ZERO]);
    y = tc_emit_opcode(b, TC_AS_INTEGER, 0, 0, y, NULL); /* a scale of zero gives NaN for 0 */
    y = tc_emit_opcode(b, TC_CLAMP, (float)range.least, (float)range.most, y, NULL);
    *levels = tc_emit_reshape(b, y, site->inputs[X]->tensor.shape);
    return b->status;
}

static tc_status expand_quantize(tc_builder *b, const tc_site *site) {
    const tc_value *zero = tc_site_input(site, ZERO);
    tc_value *levels = NULL;
    TC_TRY(emit_levels(b, site, &levels));
    if (levels)
        site->outputs[0] =
            tc_emit_cast(b, levels, quantized_type(site->params, zero ? &zero->tensor : NULL));
    return TERCEL_OK;
}

/* Straight after a quantization the integers need never exist, which leaves one chain of float
 * arithmetic to fuse. Nodes expand from last to first, so that one is still whole. */
static tc_status expand_dequantize(tc_builder *b, const tc_site *site) {
    const tc_quantization_params *linear = site->params;
    tc_value *levels = site->inputs[X], *in[ZERO + 1] = {NULL};
    const tc_node *source = levels->producer;
    if (source && source->op->expand == expand_quantize) {
        const tc_site quantization = {source->op, source->params, source->inputs,
                                      .input_count = source->input_count};
        TC_TRY(emit_levels(b, &quantization, &levels));
    }
    TC_TRY(emit_operands(b, site, levels, in));
    if (!in[X]) return TERCEL_OK;
    tc_value *y = in[ZERO] ? tc_emit_opcode(b, TC_SUBTRACT, 0, 0, in[X], in[ZERO]) : in[X];
    y = tc_emit_reshape(b, tc_emit_opcode(b, TC_MULTIPLY, 0, 0, y, in[SCALE]),
                        levels->tensor.shape);
    site->outputs[0] =
        tc_emit_cast(b, y, working_type(linear->output_type, &site->inputs[SCALE]->tensor));
    return TERCEL_OK;
}

static tc_status expand_layer(tc_builder *b, const tc_site *site) {
    const tc_quantized_layer_params *layer = site->params;
    tc_value *w = TC_EMIT(b, TC_PRIM_Weights, &layer->weights, site->inputs[1], site->inputs[2],
                          tc_site_input(site, 3));
    tc_emit_outputs(b, layer->op, layer->params,
                    TC_VALUES(site->inputs[0], w, tc_site_input(site, 4)), site->outputs, 1);
    return TERCEL_OK;
}

#define LINEAR(domain, name, opset, way)                                                           \
    TC_OPERATOR(domain, name, .since = (opset), .inputs = {2, 3}, .outputs = {1, 1},               \
                .params_size = sizeof(tc_quantization_params), .parse = parse_##way,               \
                .infer = infer_##way, .run = run_##way, .expand = expand_##way)

LINEAR(ONNX, QuantizeLinear, 10, quantize);
LINEAR(ONNX, DequantizeLinear, 10, dequantize);
LINEAR(MS, QuantizeLinear, 1, quantize);
LINEAR(MS, DequantizeLinear, 1, dequantize);
TC_OPERATOR(PRIM, Weights, .inputs = {2, 3}, .outputs = {1, 1},
            .params_size = sizeof(tc_quantization_params), .infer = infer_dequantize,
            .run = run_dequantize);
TC_OPERATOR(PRIM, QuantizedLayer, .inputs = {3, 5}, .outputs = {1, 1},
            .params_size = sizeof(tc_quantized_layer_params), .expand = expand_layer);
