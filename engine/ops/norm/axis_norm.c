/* The normalizations that learn nothing: LpNormalization, MeanVarianceNormalization and LRN. */
#include "engine/graph/attributes.h"
#include "engine/ops/math/formula.h"
#include "engine/ops/math/walk.h"

#include <inttypes.h>
#include <math.h>

typedef struct lp_params {
    int64_t axis, p;
} lp_params;

static tc_status parse_lp(tc_parse *p, void *params) {
    lp_params *lp = params;
    *lp = (lp_params){tc_attribute_int(p, "axis", -1), tc_attribute_int(p, "p", 2)};
    TC_REQUIRE(lp->p == 1 || lp->p == 2, "p must be 1 or 2, but is %" PRId64, lp->p);
    return TERCEL_OK;
}

/* A vector of zeros stays as it is. */
static tc_status expand_lp(tc_builder *b, const tc_site *site) {
    const lp_params *lp = site->params;
    TC_TRY(tc_expect_type(&site->inputs[0]->tensor, "the input", TC_FLOATS));
    tc_value *x = tc_emit_widened(b, site->inputs[0]);
    tc_value *norm = TC_OP(b, lp->p == 1 ? TC_ONNX_ReduceL1 : TC_ONNX_ReduceL2, x,
                           tc_emit_integers(b, &lp->axis, 1));
    norm = TC_OP(b, TC_ONNX_Where, tc_emit_with_number(b, TC_ONNX_Equal, norm, 0),
                 tc_emit_scalar(b, x->tensor.type, 1), norm);
    site->outputs[0] =
        tc_emit_cast(b, TC_OP(b, TC_ONNX_Div, x, norm), site->inputs[0]->tensor.type);
    return TERCEL_OK;
}

typedef struct mean_variance_params {
    tc_ints axes;
    float epsilon;
} mean_variance_params;

static tc_status parse_mean_variance(tc_parse *p, void *params) {
    static const int64_t per_channel[] = {0, 2, 3};
    *(mean_variance_params *)params = (mean_variance_params){
        .axes = tc_has_attribute(p, "axes") ? tc_attribute_ints(p, "axes")
                                            : (tc_ints){per_channel, TC_COUNT(per_channel)},
        .epsilon = tc_attribute_float(p, "epsilon", 1e-9F),
    };
    return TERCEL_OK;
}

static tc_status expand_mean_variance(tc_builder *b, const tc_site *site) {
    const mean_variance_params *norm = site->params;
    TC_TRY(tc_expect_type(&site->inputs[0]->tensor, "X", TC_FLOATS));
    tc_value *x = tc_emit_widened(b, site->inputs[0]),
             *axes = tc_emit_integers(b, norm->axes.items, norm->axes.count);
    tc_value *centered = TC_OP(b, TC_ONNX_Sub, x, TC_OP(b, TC_ONNX_ReduceMean, x, axes));
    tc_value *variance =
        TC_OP(b, TC_ONNX_ReduceMean, TC_OP(b, TC_ONNX_Mul, centered, centered), axes);
    tc_value *deviation =
        tc_emit_with_number(b, TC_ONNX_Add, TC_OP(b, TC_ONNX_Sqrt, variance), norm->epsilon);
    site->outputs[0] =
        tc_emit_cast(b, TC_OP(b, TC_ONNX_Div, centered, deviation), site->inputs[0]->tensor.type);
    return TERCEL_OK;
}

typedef struct lrn_params {
    float alpha, beta, bias;
    int64_t size, before, after; /* the window of channels, and its reach to either side */
} lrn_params;

static tc_status parse_lrn(tc_parse *p, void *params) {
    const int64_t size = tc_attribute_int(p, "size", 0);
    TC_REQUIRE(size > 0, "the attribute 'size' must be given, and positive");
    *(lrn_params *)params = (lrn_params){.alpha = tc_attribute_float(p, "alpha", 1e-4F),
                                         .beta = tc_attribute_float(p, "beta", 0.75F),
                                         .bias = tc_attribute_float(p, "bias", 1),
                                         .size = size,
                                         .before = (size - 1) / 2,
                                         .after = size / 2};
    return TERCEL_OK;
}

static tc_status infer_lrn(const tc_call *call) {
    TC_TRY(tc_expect_type(call->inputs[0], "X", TC_FLOATS));
    TC_TRY(tc_expect_rank(call->inputs[0], "X", 2, TC_MAX_RANK));
    return tc_infer_like_input(call);
}

static tc_status run_lrn(const tc_call *call) {
    const lrn_params *lrn = call->params;
    const tc_tensor *x = call->inputs[0];
    const tc_lanes channels = tc_lanes_along(&x->shape, 1, 2);
    for (int64_t lane = 0; lane < channels.count; lane++) {
        const int64_t start = tc_lane_start(&channels, lane);
        for (int64_t c = 0; c < channels.length; c++) {
            const int64_t last = TC_MIN(c + lrn->after, channels.length - 1),
                          at = start + c * channels.stride;
            double squares = 0;
            for (int64_t k = TC_MAX(c - lrn->before, 0); k <= last; k++) {
                const double neighbour = tc_real_at(x, start + k * channels.stride);
                squares += neighbour * neighbour;
            }
            const double divisor =
                pow(lrn->bias + lrn->alpha * squares / (double)lrn->size, lrn->beta);
            tc_set_real(call->outputs[0], at, tc_real_at(x, at) / divisor);
        }
    }
    return TERCEL_OK;
}

/* An average pool sums the squares, over an image whose rows are the channels. */
static tc_status expand_lrn(tc_builder *b, const tc_site *site) {
    const lrn_params *lrn = site->params;
    tc_value *x = site->inputs[0];
    const tc_shape *shape = &x->tensor.shape;
    if (!tc_is_tunable(x) || lrn->after > shape->dims[1]) return TERCEL_OK;
    const tc_shape image =
        TC_SHAPE(shape->dims[0], shape->dims[1], 1, tc_shape_span(shape, 2, shape->rank));
    const tc_pooling_params pool = {TC_POOL_AVERAGE_PADDED,
                                    {.kernel = {lrn->size, 1},
                                     .stride = {1, 1},
                                     .dilation = {1, 1},
                                     .pad_begin = {lrn->before, 0},
                                     .pad_end = {lrn->after, 0},
                                     .output = {image.dims[1], 1}}};
    tc_value *squares = tc_emit_reshape(b, tc_emit_binary(b, TC_MULTIPLY, x, x), image);
    tc_value *mean = tc_emit_reshape(b, TC_EMIT(b, TC_PRIM_Pool, &pool, squares), *shape);
    tc_value *base = tc_emit_plus(b, tc_emit_times(b, mean, lrn->alpha), lrn->bias);
    tc_value *divisor;
    if (lrn->beta == 0.75F) { /* the default; two roots are far cheaper than a power */
        tc_value *root = tc_emit_unary(b, TC_SQRT, base);
        divisor = tc_emit_binary(b, TC_MULTIPLY, root, tc_emit_unary(b, TC_SQRT, root));
    } else {
        divisor = tc_emit_with_number(b, TC_ONNX_Pow, base, lrn->beta);
    }
    site->outputs[0] = tc_emit_binary(b, TC_DIVIDE, x, divisor);
    return TERCEL_OK;
}

static double lrn_flops(const tc_call *call) {
    const tc_tensor *x = call->inputs[0];
    return 2.0 * tc_count(x) * TC_MIN(((const lrn_params *)call->params)->size, x->shape.dims[1]);
}

#define NORM(name, opset, params, ...)                                                             \
    TC_OPERATOR(ONNX, name, .since = (opset), .inputs = {1, 1}, .outputs = {1, 1},                 \
                .params_size = sizeof(params), __VA_ARGS__)

NORM(LpNormalization, 1, lp_params, .parse = parse_lp, .expand = expand_lp);
NORM(MeanVarianceNormalization, 9, mean_variance_params, .parse = parse_mean_variance,
     .expand = expand_mean_variance);
NORM(LRN, 1, lrn_params, .parse = parse_lrn, .infer = infer_lrn, .run = run_lrn,
     .expand = expand_lrn, .flops = lrn_flops);
