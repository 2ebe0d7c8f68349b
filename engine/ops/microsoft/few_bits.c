/* Weights of a few bits with a scale for each block, as ONNX Runtime's weight-only quantizers write
 * them. They are turned into float32 once, and then take that much memory. */
#include "engine/graph/attributes.h"
#include "engine/ops/math/formula.h"
#include "engine/ops/tensor/axes.h"

#include <inttypes.h>

/* ---- TC_PRIM_DequantizeBits ------------------------------------------------------------------ */

/* Each row has whole blocks, packed from a byte's low bits up. Zero points are packed likewise, or
 * are floats. GROUPS gives each column another block's scale than its own. */
enum { PACKED, SCALES, ZEROS, GROUPS };

/* The first two look levels up in a table, and have the earlier of two in a byte's high bits. */
typedef enum coding { FP4, NF4, LINEAR } coding;

typedef struct layout {
    int64_t rows, columns, bits, block, coding;
} layout;

static const float tables[2][16] = {
    [FP4] = {0, 1.0F / 192, 2.0F / 3, 1, 1.0F / 3, 0.5F, 1.0F / 6, 0.25F, -0.0F, -1.0F / 192,
             -2.0F / 3, -1, -1.0F / 3, -0.5F, -1.0F / 6, -0.25F},
    [NF4] = {-1, -0.69619280F, -0.52507305F, -0.39491749F, -0.28444138F, -0.18477343F, -0.09105004F,
             0, 0.07958030F, 0.16093020F, 0.24611230F, 0.33791524F, 0.44070983F, 0.56261700F,
             0.72295684F, 1}};

static tc_status parse_layout(tc_parse *p, void *params) {
    const layout l = {.rows = tc_attribute_int(p, "N", 1),
                      .columns = tc_attribute_int(p, "K", 0),
                      .bits = tc_attribute_int(p, "bits", 4),
                      .block = tc_attribute_int(p, "block_size", 128),
                      .coding = tc_attribute_int(p, "quant_type", LINEAR)};
    *(layout *)params = l;
    TC_REQUIRE(l.rows >= 0 && l.columns >= 0 && l.rows <= INT32_MAX && l.columns <= INT32_MAX,
               "N and K must be from 0 to 2^31 - 1");
    TC_REQUIRE(l.bits == 4 || (l.coding == LINEAR && (l.bits == 2 || l.bits == 8)),
               "bits cannot be %" PRId64, l.bits);
    TC_REQUIRE(l.block > 0 && l.block <= INT32_MAX && l.block % 4 == 0,
               "block_size cannot be %" PRId64, l.block);
    TC_REQUIRE(l.coding >= FP4 && l.coding <= LINEAR, "quant_type must be 0 or 1");
    return TERCEL_OK;
}

static tc_status expect_count(const tc_tensor *x, const char *what, int64_t least, int64_t most) {
    TC_REQUIRE(!x || (tc_count(x) >= least && tc_count(x) <= most),
               "%s must have %" PRId64 " elements, but is %s", what, most, TC_TENSOR_TEXT(x));
    return TERCEL_OK;
}

static int64_t packed_bytes(const layout *l, int64_t count) {
    return tc_divide_up(count * l->bits, 8);
}

static tc_status infer_bits(const tc_call *call) {
    const layout *l = call->params;
    const tc_tensor *zeros = tc_input(call, ZEROS);
    const int64_t blocks = tc_divide_up(l->columns, l->block), scales = l->rows * blocks;
    TC_TRY(tc_expect_same_type(call->inputs[PACKED], "the weights", TERCEL_UINT8));
    TC_TRY(tc_expect_type(call->inputs[SCALES], "the scales", TC_FLOATS));
    TC_TRY(tc_expect_type(zeros, "the zero points", TC_NUMBERS));
    TC_TRY(tc_expect_type(tc_input(call, GROUPS), "g_idx", TC_INTEGERS));
    TC_TRY(expect_count(call->inputs[SCALES], "the scales", scales, scales));
    TC_TRY(expect_count(call->inputs[PACKED], "the weights", l->rows * packed_bytes(l, l->columns),
                        l->rows * packed_bytes(l, blocks * l->block)));
    const int64_t zero_count =
        zeros && zeros->type == TERCEL_UINT8 ? l->rows * packed_bytes(l, blocks) : scales;
    TC_TRY(expect_count(zeros, "the zero points", zero_count, zero_count));
    TC_TRY(expect_count(tc_input(call, GROUPS), "g_idx", l->columns, blocks * l->block));
    tc_set_output(call, 0, TERCEL_FLOAT32, TC_SHAPE(l->rows, l->columns));
    return TERCEL_OK;
}

static int level_at(const layout *l, const tc_tensor *packed, int64_t row, int64_t index) {
    const uint8_t *bytes = (const uint8_t *)packed->data + row * (tc_count(packed) / l->rows);
    const int64_t bit = (l->coding == LINEAR ? index : index ^ 1) * l->bits;
    return bytes[bit / 8] >> bit % 8 & ((1 << l->bits) - 1);
}

static tc_status run_bits(const tc_call *call) {
    const layout *l = call->params;
    const tc_tensor *zeros = tc_input(call, ZEROS), *groups = tc_input(call, GROUPS);
    const int64_t blocks = tc_divide_up(l->columns, l->block);
    float *y = call->outputs[0]->data;
    for (int64_t row = 0; row < l->rows; row++) {
        for (int64_t k = 0; k < l->columns; k++) {
            const int64_t block = groups ? tc_integer_at(groups, k) : k / l->block;
            TC_REQUIRE(block >= 0 && block < blocks, "g_idx names the block %" PRId64, block);
            const int level = level_at(l, call->inputs[PACKED], row, k);
            const double zero = !zeros ? 1 << (l->bits - 1)
                                : zeros->type == TERCEL_UINT8
                                    ? level_at(l, zeros, row, block)
                                    : tc_real_at(zeros, row * blocks + block);
            *y++ = (float)((l->coding == LINEAR ? level - zero : tables[l->coding][level]) *
                           tc_real_at(call->inputs[SCALES], row * blocks + block));
        }
    }
    return TERCEL_OK;
}

/* By attributes, since those let plans share what is folded. */
static tc_value *emit_bits(tc_builder *b, layout l, tc_value *const *inputs, size_t count) {
    return tc_emit_onnx(b, TC_PRIM_DequantizeBits,
                        TC_ATTRIBUTES(TC_INT("N", l.rows), TC_INT("K", l.columns),
                                      TC_INT("bits", l.bits), TC_INT("block_size", l.block),
                                      TC_INT("quant_type", l.coding)),
                        inputs, count);
}

/* ---- Products -------------------------------------------------------------------------------- */

static tc_status parse_product(tc_parse *p, void *params) {
    TC_IGNORE_ATTRIBUTES(p, "accuracy_level", "training_mode"); /* the first allows coarser sums */
    if (tc_attribute_int(p, "weight_prepacked", 0) != 0 || !tc_attribute_flag(p, "transB", true))
        return TC_UNSUPPORTED("weight_prepacked must be 0, and transB 1");
    if (tc_node_is(p->node, TC_MS_MatMulBnb4)) tc_require_attribute(p, "quant_type");
    return parse_layout(p, params);
}

static tc_status expand_product(tc_builder *b, const tc_site *site) {
    enum { BIAS = 5 };
    const layout *given = site->params;
    layout l = *given;
    tc_value *x = site->inputs[0];
    TC_TRY(tc_expect_type(&x->tensor, "A", TC_FLOATS));
    if (l.coding != LINEAR) { /* the blocks run on from row to row */
        l.columns *= l.rows;
        l.rows = 1;
    }
    tc_value *w = emit_bits(b, l, site->inputs + 1, TC_MIN(site->input_count, BIAS) - 1);
    w = tc_emit_reshape(b, w, TC_SHAPE(given->rows, given->columns));
    tc_value *y = TC_OP(b, TC_ONNX_MatMul, tc_emit_cast(b, x, TERCEL_FLOAT32),
                        tc_emit_transpose(b, w, (const int[]){1, 0}));
    y = tc_emit_cast(b, y, x->tensor.type);
    site->outputs[0] = tc_site_input(site, BIAS) ? TC_OP(b, TC_ONNX_Add, y, site->inputs[BIAS]) : y;
    return TERCEL_OK;
}

/* ---- GatherBlockQuantized -------------------------------------------------------------------- */

typedef struct gather_params {
    layout layout;
    tc_axis_params gather;
    int64_t block_axis;
} gather_params;

static tc_status parse_gather(tc_parse *p, void *params) {
    gather_params *g = params;
    g->gather.axis = tc_attribute_int(p, "gather_axis", 0);
    g->block_axis = tc_attribute_int(p, "quantize_axis", 1);
    return parse_layout(p, &g->layout);
}

/* Bytes hold several levels each, along the last axis. The 4-bit types hold one. */
static tc_status dequantize_table(tc_builder *b, layout l, tc_value *const *table, int axis,
                                  tc_value **y) {
    tc_shape shape = table[PACKED]->tensor.shape;
    TC_TRY(b->status);
    if (table[PACKED]->tensor.type != TERCEL_UINT8) {
        const tc_quantization_params blocks = {.axis = axis, .block_size = l.block};
        *y = tc_emit(b, TC_ONNX_DequantizeLinear, &blocks, table, GROUPS);
        return TERCEL_OK;
    }
    TC_REQUIRE(axis == shape.rank - 1, "bytes must be quantized along their last axis");
    l.rows = tc_shape_span(&shape, 0, axis);
    l.columns = shape.dims[axis] *= 8 / l.bits;
    *y = tc_emit_cast(b, tc_emit_reshape(b, emit_bits(b, l, table, GROUPS), shape),
                      table[SCALES]->tensor.type);
    return TERCEL_OK;
}

/* Only the rows that are asked for are dequantized, unless blocks lie across them. */
static tc_status expand_gather(tc_builder *b, const tc_site *site) {
    const gather_params *g = site->params;
    tc_value *table[GROUPS] = {site->inputs[0], site->inputs[2], tc_site_input(site, 3)};
    tc_value *indices = site->inputs[1];
    int gather_axis, block_axis;
    TC_TRY(tc_resolve_axis(g->gather.axis, table[PACKED]->tensor.shape.rank, &gather_axis));
    TC_TRY(tc_resolve_axis(g->block_axis, table[PACKED]->tensor.shape.rank, &block_axis));
    if (gather_axis == block_axis) {
        TC_TRY(dequantize_table(b, g->layout, table, block_axis, site->outputs));
        site->outputs[0] = TC_EMIT(b, TC_ONNX_Gather, &g->gather, site->outputs[0], indices);
        return TERCEL_OK;
    }
    for (size_t i = 0; i < GROUPS && table[i]; i++)
        table[i] = TC_EMIT(b, TC_ONNX_Gather, &g->gather, table[i], indices);
    if (block_axis > gather_axis) block_axis += indices->tensor.shape.rank - 1;
    return dequantize_table(b, g->layout, table, block_axis, site->outputs);
}

TC_OPERATOR(PRIM, DequantizeBits, .inputs = {2, 4}, .outputs = {1, 1},
            .params_size = sizeof(layout), .parse = parse_layout, .infer = infer_bits,
            .run = run_bits);
TC_OPERATOR(MS, MatMulNBits, .since = 1, .inputs = {3, 6}, .outputs = {1, 1},
            .params_size = sizeof(layout), .parse = parse_product, .expand = expand_product);
TC_OPERATOR(MS, MatMulBnb4, .since = 1, .inputs = {3, 3}, .outputs = {1, 1},
            .params_size = sizeof(layout), .parse = parse_product, .expand = expand_product);
TC_OPERATOR(MS, GatherBlockQuantized, .since = 1, .inputs = {3, 4}, .outputs = {1, 1},
            .params_size = sizeof(gather_params), .parse = parse_gather, .expand = expand_gather);
