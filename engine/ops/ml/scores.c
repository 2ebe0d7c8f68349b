/* Running a predictor over the rows of X. */
#include "engine/ops/ml/scores.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

tc_transform tc_parse_transform(tc_parse *p) {
    return (tc_transform)tc_attribute_choice(
        p, "post_transform", TC_CHOICES("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"));
}

tc_status tc_parse_labels(tc_parse *p, tc_tensor *labels) {
    *labels = TC_VECTOR(p, "classlabels_strings", "classlabels_int64s", "classlabels_ints");
    TC_REQUIRE(tc_count(labels) > 0, "it has no class labels");
    return TERCEL_OK;
}

double tc_dot_features(const tc_row *row, const float *weights) {
    double sum = 0;
    for (int64_t i = 0; i < row->feature_count; i++) sum += row->features[i] * weights[i];
    return sum;
}

void tc_spread_margin(tc_row *row) {
    row->scores[1] = row->scores[0];
    row->scores[0] = -row->scores[1];
}

/* The quantile of the normal distribution. Newton's method on the logarithm of the lower tail,
 * which is concave, closes in from one side. */
static double probit(double p) {
    enum { STEPS = 12 };
    if (p > 0.5) return -probit(1 - p);
    if (p <= 0) return p == 0 ? -INFINITY : NAN;
    double x = -sqrt(-2 * log(2 * p));
    for (int step = 0; step < STEPS; step++) {
        const double tail = erfc(-x * M_SQRT1_2) / 2, density = exp(-x * x / 2) / sqrt(2 * M_PI);
        x -= log(tail / p) * tail / density;
    }
    return x;
}

static int64_t highest(const double *scores, int64_t count) {
    int64_t best = 0;
    for (int64_t i = 1; i < count; i++)
        if (scores[i] > scores[best]) best = i;
    return best;
}

static void softmax(double *scores, int64_t count, bool zeros_stay) {
    const double top = scores[highest(scores, count)];
    double sum = 0;
    for (int64_t i = 0; i < count; i++) {
        if (!zeros_stay || scores[i] != 0) scores[i] = exp(scores[i] - top);
        sum += scores[i];
    }
    for (int64_t i = 0; sum != 0 && i < count; i++) scores[i] /= sum;
}

static void transform_scores(tc_transform transform, double *scores, int64_t count) {
    if (transform == TC_TRANSFORM_SOFTMAX || transform == TC_TRANSFORM_SOFTMAX_ZERO)
        softmax(scores, count, transform == TC_TRANSFORM_SOFTMAX_ZERO);
    for (int64_t i = 0; i < count; i++) {
        if (transform == TC_TRANSFORM_LOGISTIC) scores[i] = 1 / (1 + exp(-scores[i]));
        if (transform == TC_TRANSFORM_PROBIT) scores[i] = probit(scores[i]);
    }
}

static int64_t row_count(const tc_tensor *x) {
    return x->shape.rank == 2 ? x->shape.dims[0] : 1;
}

static bool classifies(const tc_predictor *predictor) {
    return predictor->labels.type != TERCEL_UNDEFINED;
}

tc_status tc_infer_predictor(const tc_call *call) {
    const tc_predictor *predictor = call->params;
    const tc_tensor *x = call->inputs[0];
    TC_TRY(tc_expect_type(x, "X", predictor->keeps_type ? TC_FLOATS : TC_NUMBERS));
    TC_TRY(tc_expect_rank(x, "X", 1, 2));
    const int64_t extra = tc_shape_last(&x->shape) - predictor->feature_count;
    TC_REQUIRE(extra == 0 || (extra > 0 && predictor->ignores_extra_features),
               "X must have %" PRId64 " features, but is %s", predictor->feature_count,
               TC_TENSOR_TEXT(x));
    if (classifies(predictor))
        tc_set_output(call, 0, predictor->labels.type, TC_SHAPE(row_count(x)));
    tc_set_output(call, classifies(predictor), predictor->keeps_type ? x->type : TERCEL_FLOAT32,
                  TC_SHAPE(row_count(x), predictor->score_count));
    return TERCEL_OK;
}

tc_status tc_run_predictor(const tc_call *call) {
    const tc_predictor *predictor = call->params;
    const tc_tensor *x = call->inputs[0], *scores = tc_output(call, classifies(predictor));
    const int64_t width = tc_shape_last(&x->shape), count = predictor->score_count;
    double *features, *work;
    TC_NEW(features, call->scratch, width);
    TC_NEW(work, call->scratch, count + predictor->scratch_count);
    for (int64_t n = 0; n < row_count(x); n++) {
        for (int64_t i = 0; i < width; i++) features[i] = tc_real_at(x, n * width + i);
        memset(work, 0, (count + predictor->scratch_count) * sizeof *work);
        tc_row row = {.features = features,
                      .feature_count = width,
                      .scores = work,
                      .scratch = work + count,
                      .label = -1};
        TC_TRY(predictor->score(predictor, &row));
        if (classifies(predictor))
            tc_copy_element(call->outputs[0], n, &predictor->labels,
                            row.label < 0 ? highest(row.scores, count) : row.label);
        transform_scores(predictor->transform, row.scores, count);
        for (int64_t i = 0; scores && i < count; i++)
            tc_set_real(scores, n * count + i, row.scores[i]);
    }
    return TERCEL_OK;
}
