/* BERT's first layer as ONNX Runtime's optimizer and quantizer write it: three embeddings that are
 * summed and normalized. */
#include "engine/graph/attributes.h"
#include "engine/graph/onnx_shorthand.h"
#include "engine/ops/math/formula.h"
#include "engine/ops/quantized/linear.h"

/* The quantized form has a scale for each from WORDS to BETA, and then a zero point for each. */
enum { IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, GAMMA, BETA, MASK, POSITION_IDS };
enum { QUANTIZED = BETA - WORDS + 1, SCALES = MASK + 1, ZEROS = SCALES + QUANTIZED };
enum { RESULT, LENGTHS, SUM };

static tc_status parse(tc_parse *p, void *epsilon) {
    *(float *)epsilon = tc_attribute_float(p, "epsilon", 1e-12F);
    TC_IGNORE_ATTRIBUTES(p, "mask_index_type"); /* whether there is the second output */
    static const size_t required[] = {WORDS, POSITIONS, GAMMA, BETA};
    for (size_t i = 0; i < TC_COUNT(required); i++)
        TC_REQUIRE(tc_node_input(p->node, required[i]), "input %zu is required", required[i]);
    return TERCEL_OK;
}

static bool is_quantized(const tc_site *site) {
    return site->op->id == TC_MS_QEmbedLayerNormalization;
}

/* An input, or the rows of it that `ids` names, as real numbers. */
static tc_value *look_up(tc_builder *b, const tc_site *site, size_t input, tc_value *ids) {
    tc_value *x = ids ? TC_OP(b, TC_ONNX_Gather, site->inputs[input], ids) : site->inputs[input];
    if (!is_quantized(site)) return x;
    return tc_emit_dequantize(b, x, tc_site_input(site, SCALES + input - WORDS),
                              tc_site_input(site, ZEROS + input - WORDS), 0);
}

static tc_value *emit_lengths(tc_builder *b, const tc_site *site) {
    tc_value *mask = tc_site_input(site, MASK);
    if (!mask)
        return tc_emit_constant(b, TERCEL_INT32, TC_SHAPE(site->inputs[IDS]->tensor.shape.dims[0]),
                                NULL);
    tc_value *ones =
        tc_emit_cast(b, tc_emit_with_number(b, TC_ONNX_Equal, mask, 1), TERCEL_FLOAT32);
    return tc_emit_cast(b, tc_emit_onnx_sum(b, ones, 1, false), TERCEL_INT32);
}

static tc_status expand(tc_builder *b, const tc_site *site) {
    tc_value *ids = site->inputs[IDS];
    tc_value *places = is_quantized(site) ? NULL : tc_site_input(site, POSITION_IDS);
    TC_TRY(tc_expect_rank(&ids->tensor, "input_ids", 2, 2));
    if (!places) places = tc_emit_onnx_positions(b, ids, 1);
    tc_value *sum =
        TC_OP(b, TC_ONNX_Add, look_up(b, site, WORDS, ids), look_up(b, site, POSITIONS, places));
    if (site->inputs[SEGMENTS] && site->inputs[SEGMENT_IDS])
        sum = TC_OP(b, TC_ONNX_Add, sum, look_up(b, site, SEGMENTS, site->inputs[SEGMENT_IDS]));
    site->outputs[RESULT] =
        TC_OP_WITH(b, TC_ONNX_LayerNormalization,
                   TC_ATTRIBUTES(TC_FLOAT("epsilon", *(const float *)site->params)), sum,
                   look_up(b, site, GAMMA, NULL), look_up(b, site, BETA, NULL));
    tc_site_set_output(site, LENGTHS, emit_lengths(b, site));
    tc_site_set_output(site, SUM, sum);
    return TERCEL_OK;
}

#define EMBEDDING(type, most, results)                                                             \
    TC_OPERATOR(MS, type, .since = 1, .inputs = {1, most}, .outputs = {1, results},                \
                .params_size = sizeof(float), .parse = parse, .expand = expand)

EMBEDDING(EmbedLayerNormalization, POSITION_IDS + 1, 3);
EMBEDDING(QEmbedLayerNormalization, ZEROS + QUANTIZED, 2);
