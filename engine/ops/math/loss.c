/* NegativeLogLikelihoodLoss, and SoftmaxCrossEntropyLoss, which is that after LogSoftmax. */
#include "engine/graph/attributes.h"
#include "engine/ops/math/formula.h"
#include "engine/ops/math/walk.h"

#include <inttypes.h>

typedef enum loss_reduction { MEAN, SUM, NONE } loss_reduction;

typedef struct loss_params {
    loss_reduction reduction;
    bool ignores;
    int64_t ignored_class;
} loss_params;

static tc_status parse_loss(tc_parse *p, void *params) {
    *(loss_params *)params = (loss_params){
        (loss_reduction)tc_attribute_choice(p, "reduction", TC_CHOICES("mean", "sum", "none")),
        tc_has_attribute(p, "ignore_index"), tc_attribute_int(p, "ignore_index", 0)};
    return TERCEL_OK;
}

static tc_status infer_loss(const tc_call *call) {
    const tc_tensor *x = call->inputs[0], *target = call->inputs[1], *weight = tc_input(call, 2);
    TC_TRY(tc_expect_type(x, "the input", TC_FLOATS));
    TC_TRY(tc_expect_rank(x, "the input", 2, TC_MAX_RANK));
    tc_shape samples = {x->shape.rank - 1};
    for (int k = 0; k < samples.rank; k++) samples.dims[k] = x->shape.dims[k ? k + 1 : 0];
    TC_TRY(tc_expect_type(target, "the target", TC_INTEGERS));
    TC_TRY(tc_expect_shape(target, "the target", samples));
    TC_TRY(tc_expect_type(weight, "the weight", TC_FLOATS));
    TC_TRY(tc_expect_shape(weight, "the weight", TC_SHAPE(x->shape.dims[1])));
    const bool reduces = ((const loss_params *)call->params)->reduction != NONE;
    tc_set_output(call, 0, x->type, reduces ? (tc_shape){0} : samples);
    return TERCEL_OK;
}

static tc_status run_loss(const tc_call *call) {
    const loss_params *params = call->params;
    const tc_tensor *x = call->inputs[0], *weights = tc_input(call, 2), *y = call->outputs[0];
    const tc_lanes classes = tc_lanes_along(&x->shape, 1, 2);
    double total = 0, total_weight = 0;
    for (int64_t i = 0; i < classes.count; i++) {
        const int64_t target = tc_integer_at(call->inputs[1], i);
        double loss = 0;
        if (!params->ignores || target != params->ignored_class) {
            TC_REQUIRE(target >= 0 && target < classes.length,
                       "target %" PRId64 " is not one of the %" PRId64 " classes", target,
                       classes.length);
            const double weight = weights ? tc_real_at(weights, target) : 1;
            loss = -weight * tc_real_at(x, tc_lane_start(&classes, i) + target * classes.stride);
            total_weight += weight;
        }
        total += loss;
        if (params->reduction == NONE) tc_set_real(y, i, loss);
    }
    if (params->reduction != NONE)
        tc_set_real(y, 0, params->reduction == MEAN ? total / total_weight : total);
    return TERCEL_OK;
}

static tc_status expand_cross_entropy(tc_builder *b, const tc_site *site) {
    tc_value *log_probabilities =
        TC_OP_WITH(b, TC_ONNX_LogSoftmax, TC_ATTRIBUTES(TC_INT("axis", 1)), site->inputs[0]);
    site->outputs[0] = TC_EMIT(b, TC_ONNX_NegativeLogLikelihoodLoss, site->params,
                               log_probabilities, site->inputs[1], tc_site_input(site, 2));
    tc_site_set_output(site, 1, log_probabilities);
    return TERCEL_OK;
}

#define LOSS(name, output_count, ...)                                                              \
    TC_OPERATOR(ONNX, name, .since = 12, .inputs = {2, 3}, .outputs = {1, output_count},           \
                .params_size = sizeof(loss_params), .parse = parse_loss, __VA_ARGS__)

LOSS(NegativeLogLikelihoodLoss, 1, .infer = infer_loss, .run = run_loss);
LOSS(SoftmaxCrossEntropyLoss, 2, .expand = expand_cross_entropy);
