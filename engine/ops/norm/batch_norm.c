/* BatchNormalization, with stored statistics or, in training mode, those of the batch. */
#include "engine/graph/attributes.h"
#include "engine/ops/math/formula.h"
#include "engine/ops/math/walk.h"

#include <math.h>

enum { IN_X, IN_SCALE, IN_BIAS, IN_MEAN, IN_VARIANCE, INPUTS };
enum { OUT_Y, OUT_RUNNING_MEAN, OUT_RUNNING_VARIANCE, OUT_MEAN, OUT_VARIANCE, OUTPUTS };

typedef struct batch_norm_params {
    float epsilon, momentum;
    bool training;
    bool per_position; /* spatial=0: there are statistics for each pixel of each channel */
} batch_norm_params;

static tc_status parse_batch_norm(tc_parse *p, void *params) {
    batch_norm_params *norm = params;
    norm->epsilon = tc_attribute_float(p, "epsilon", 1e-5F);
    norm->momentum = tc_attribute_float(p, "momentum", 0.9F);
    norm->per_position = !tc_attribute_flag(p, "spatial", true);
    if (p->opset >= 14)
        norm->training = tc_attribute_flag(p, "training_mode", false);
    else
        norm->training = !tc_attribute_flag(p, "is_test", false) && p->node->output_count > 1;
    return TERCEL_OK;
}

/* The shape under which the statistics broadcast to X. */
static tc_shape statistics_shape(const tc_shape *x, bool per_position) {
    tc_shape shape = {x->rank - 1};
    for (int axis = 1; axis < x->rank; axis++)
        shape.dims[axis - 1] = axis == 1 || per_position ? x->dims[axis] : 1;
    return shape;
}

/* Some exporters write spatial=0 beside statistics for each channel, so their size decides. */
static tc_shape find_statistics(const batch_norm_params *norm, const tc_tensor *x,
                                const tc_tensor *scale) {
    const tc_shape channels = statistics_shape(&x->shape, false);
    if (!norm->per_position || tc_shape_count(&channels) == tc_count(scale)) return channels;
    return statistics_shape(&x->shape, true);
}

static tc_status infer_batch_norm(const tc_call *call) {
    static const char *const names[INPUTS] = {"X", "scale", "B", "the mean", "the variance"};
    const tc_tensor *x = call->inputs[IN_X];
    TC_TRY(tc_expect_rank(x, "X", 1, TC_MAX_RANK));
    const tc_shape shape = find_statistics(call->params, x, call->inputs[IN_SCALE]);
    const int64_t count = tc_shape_count(&shape);
    for (size_t i = 0; i < INPUTS; i++) {
        TC_TRY(tc_expect_type(call->inputs[i], names[i], TC_FLOATS));
        if (i != IN_X && tc_count(call->inputs[i]) != count)
            return tc_expect_shape(call->inputs[i], names[i], TC_SHAPE(count));
    }
    for (size_t i = OUT_RUNNING_MEAN; i < OUTPUTS; i++)
        tc_set_output(call, i, call->inputs[IN_MEAN]->type, call->inputs[IN_MEAN]->shape);
    return tc_infer_like_input(call);
}

static void measure_batch(const tc_tensor *x, const tc_tensor *channels, double *mean,
                          double *variance) {
    const double share = (double)tc_count(channels) / (double)tc_count(x);
    for (tc_walk w = TC_WALK(&x->shape, channels); !w.done; tc_walk_next(&w))
        mean[w.at[0]] += share * tc_real_at(x, w.position);
    for (tc_walk w = TC_WALK(&x->shape, channels); !w.done; tc_walk_next(&w)) {
        const double deviation = tc_real_at(x, w.position) - mean[w.at[0]];
        variance[w.at[0]] += share * deviation * deviation;
    }
}

/* `which` is 0 for the mean and 1 for the variance. */
static void write_statistic(const tc_call *call, size_t which, const double *used) {
    const double momentum = ((const batch_norm_params *)call->params)->momentum;
    const tc_tensor *stored = call->inputs[IN_MEAN + which];
    const tc_tensor *running = tc_output(call, OUT_RUNNING_MEAN + which);
    const tc_tensor *saved = tc_output(call, OUT_MEAN + which);
    for (int64_t c = 0; running && c < tc_count(stored); c++) {
        tc_set_real(running, c, tc_real_at(stored, c) * momentum + used[c] * (1 - momentum));
        if (saved) tc_set_real(saved, c, used[c]);
    }
}

static tc_status run_batch_norm(const tc_call *call) {
    const batch_norm_params *norm = call->params;
    const tc_tensor *const *in = call->inputs, *x = in[IN_X];
    const tc_tensor channels = {.shape = find_statistics(norm, x, in[IN_SCALE])};
    const int64_t count = tc_count(&channels);
    double *mean;
    TC_NEW(mean, call->scratch, 3 * count);
    double *variance = mean + count, *factor = variance + count;
    if (norm->training) {
        measure_batch(x, &channels, mean, variance);
    } else {
        tc_convert(in[IN_MEAN]->type, in[IN_MEAN]->data, TERCEL_FLOAT64, mean, count);
        tc_convert(in[IN_VARIANCE]->type, in[IN_VARIANCE]->data, TERCEL_FLOAT64, variance, count);
    }
    for (int64_t c = 0; c < count; c++)
        factor[c] = tc_real_at(in[IN_SCALE], c) / sqrt(variance[c] + norm->epsilon);
    for (tc_walk w = TC_WALK(&x->shape, &channels); !w.done; tc_walk_next(&w)) {
        const int64_t c = w.at[0];
        tc_set_real(call->outputs[OUT_Y], w.position,
                    (tc_real_at(x, w.position) - mean[c]) * factor[c] + tc_real_at(in[IN_BIAS], c));
    }
    write_statistic(call, 0, mean);
    write_statistic(call, 1, variance);
    return TERCEL_OK;
}

static tc_status expand_batch_norm(tc_builder *b, const tc_site *site) {
    const batch_norm_params *norm = site->params;
    tc_value *x = site->inputs[IN_X], *in[INPUTS];
    if (!tc_is_tunable(x) || norm->training || site->output_count > 1) return TERCEL_OK;
    const tc_shape shape = find_statistics(norm, &x->tensor, &site->inputs[IN_SCALE]->tensor);
    for (size_t i = IN_SCALE; i < INPUTS; i++)
        in[i] = tc_emit_reshape(b, tc_emit_cast(b, site->inputs[i], TERCEL_FLOAT32), shape);
    tc_value *spread = tc_emit_unary(b, TC_SQRT, tc_emit_plus(b, in[IN_VARIANCE], norm->epsilon));
    tc_value *factor = tc_emit_binary(b, TC_DIVIDE, in[IN_SCALE], spread);
    tc_value *shift = tc_emit_binary(b, TC_SUBTRACT, in[IN_BIAS],
                                     tc_emit_binary(b, TC_MULTIPLY, in[IN_MEAN], factor));
    site->outputs[0] = tc_emit_binary(b, TC_ADD, tc_emit_binary(b, TC_MULTIPLY, x, factor), shift);
    return TERCEL_OK;
}

TC_OPERATOR(ONNX, BatchNormalization, .since = 1, .inputs = {INPUTS, INPUTS},
            .outputs = {1, OUTPUTS}, .params_size = sizeof(batch_norm_params),
            .parse = parse_batch_norm, .infer = infer_batch_norm, .run = run_batch_norm,
            .expand = expand_batch_norm);
