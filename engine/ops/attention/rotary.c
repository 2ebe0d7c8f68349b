/* RotaryEmbedding: turns pairs of each head's features by angles that depend on the position. */
#include "engine/graph/attributes.h"
#include "engine/ops/attention/heads.h"
#include "engine/ops/math/formula.h"

#include <inttypes.h>

enum { IN_X, IN_COSINES, IN_SINES, IN_POSITIONS };

typedef struct rotary_params {
    int64_t heads;
    int64_t turned;   /* features of each head, the first ones; 0 for all */
    bool interleaved; /* a pair is two neighbours, rather than one from each half */
} rotary_params;

static tc_status parse_rotary(tc_parse *p, void *params) {
    *(rotary_params *)params = (rotary_params){tc_attribute_int(p, "num_heads", 0),
                                               tc_attribute_int(p, "rotary_embedding_dim", 0),
                                               tc_attribute_flag(p, "interleaved", false)};
    return TERCEL_OK;
}

/* The cosines or sines of each token, shaped to broadcast over one member of every pair. */
static tc_status emit_angles(tc_builder *b, const tc_site *site, size_t input,
                             const tc_heads *heads, int64_t pair_count, tc_value **angles) {
    const char *what = input == IN_COSINES ? "cos_cache" : "sin_cache";
    const tc_tensor *x = &site->inputs[IN_X]->tensor;
    tc_value *table = site->inputs[input], *positions = tc_site_input(site, IN_POSITIONS);
    TC_TRY(tc_expect_same_type(&table->tensor, what, x->type));
    if (positions) table = TC_EMIT(b, TC_ONNX_Gather, &(tc_axis_params){0}, table, positions);
    TC_TRY(b->status);
    const int64_t batch = table->tensor.shape.dims[0] == 1 ? 1 : heads->batch;
    TC_TRY_IN(tc_expect_shape(&table->tensor, what, TC_SHAPE(batch, heads->length, pair_count)),
              "at the tokens' positions");
    tc_shape shape = TC_SHAPE(batch, 1, 1, 1, 1);
    shape.dims[x->shape.rank == 3 ? 1 : 2] = heads->length;
    shape.dims[((const rotary_params *)site->params)->interleaved ? 3 : 4] = pair_count;
    *angles = tc_emit_reshape(b, tc_emit_widened(b, table), shape);
    return TERCEL_OK;
}

static tc_status expand_rotary(tc_builder *b, const tc_site *site) {
    const rotary_params *rotary = site->params;
    const tc_tensor *input = &site->inputs[IN_X]->tensor;
    tc_heads heads;
    TC_TRY(tc_measure_heads(input, "X", rotary->heads, &heads));
    const int64_t turned = rotary->turned ? rotary->turned : heads.size;
    TC_REQUIRE(turned >= 0 && turned <= heads.size && turned % 2 == 0,
               "%" PRId64 " features cannot be paired in a head of %" PRId64, turned, heads.size);
    tc_value *cosines, *sines;
    TC_TRY(emit_angles(b, site, IN_COSINES, &heads, turned / 2, &cosines));
    TC_TRY(emit_angles(b, site, IN_SINES, &heads, turned / 2, &sines));

    tc_shape shape = input->shape.rank == 4
                         ? input->shape
                         : TC_SHAPE(heads.batch, heads.length, heads.count, heads.size);
    tc_value *x = tc_emit_reshape(b, tc_emit_widened(b, site->inputs[IN_X]), shape);
    const int member_axis = rotary->interleaved ? 4 : 3;
    tc_shape paired = TC_SHAPE(shape.dims[0], shape.dims[1], shape.dims[2], turned / 2, turned / 2);
    paired.dims[member_axis] = 2;
    tc_value *pairs = tc_emit_reshape(b, tc_emit_slice(b, x, 3, 0, turned), paired);
    tc_value *real = tc_emit_slice(b, pairs, member_axis, 0, 1);
    tc_value *imaginary = tc_emit_slice(b, pairs, member_axis, 1, 1);
    tc_value *first = TC_OP(b, TC_ONNX_Sub, TC_OP(b, TC_ONNX_Mul, real, cosines),
                            TC_OP(b, TC_ONNX_Mul, imaginary, sines));
    tc_value *second = TC_OP(b, TC_ONNX_Add, TC_OP(b, TC_ONNX_Mul, real, sines),
                             TC_OP(b, TC_ONNX_Mul, imaginary, cosines));
    shape.dims[3] = turned;
    tc_value *y = tc_emit_reshape(
        b, TC_EMIT(b, TC_ONNX_Concat, &(tc_axis_params){member_axis}, first, second), shape);
    if (turned < heads.size)
        y = TC_EMIT(b, TC_ONNX_Concat, &(tc_axis_params){3}, y,
                    tc_emit_slice(b, x, 3, turned, heads.size - turned));
    site->outputs[0] = tc_emit_cast(b, tc_emit_reshape(b, y, input->shape), input->type);
    return TERCEL_OK;
}

TC_OPERATOR(ONNX, RotaryEmbedding, .since = 23, .inputs = {3, 4}, .outputs = {1, 1},
            .params_size = sizeof(rotary_params), .parse = parse_rotary, .expand = expand_rotary);
