/* LinearRegressor and LinearClassifier. */
#include "engine/ops/ml/scores.h"

#include <inttypes.h>

typedef struct linear_params {
    tc_predictor predictor;
    int64_t equations;
    tc_floats coefficients, intercepts;
} linear_params;

static tc_status score_linear(const void *params, tc_row *row) {
    const linear_params *linear = params;
    for (int64_t k = 0; k < linear->equations; k++)
        row->scores[k] = tc_dot_features(row, linear->coefficients.items + k * row->feature_count) +
                         (linear->intercepts.count ? linear->intercepts.items[k] : 0);
    if (linear->equations < linear->predictor.score_count) tc_spread_margin(row);
    return TERCEL_OK;
}

static tc_status parse_equations(tc_parse *p, linear_params *linear, int64_t equations) {
    linear->equations = equations;
    linear->coefficients = tc_attribute_floats(p, "coefficients");
    linear->intercepts = tc_attribute_floats(p, "intercepts");
    const int64_t count = (int64_t)linear->coefficients.count;
    TC_REQUIRE(equations > 0 && count > 0 && count % equations == 0,
               "%" PRId64 " coefficients do not make %" PRId64 " equations", count, equations);
    TC_REQUIRE(!linear->intercepts.count || (int64_t)linear->intercepts.count == equations,
               "it has %zu intercepts for %" PRId64 " equations", linear->intercepts.count,
               equations);
    linear->predictor.score = score_linear;
    linear->predictor.feature_count = count / equations;
    linear->predictor.transform = tc_parse_transform(p);
    return TERCEL_OK;
}

static tc_status parse_regressor(tc_parse *p, void *params) {
    linear_params *linear = params;
    linear->predictor.score_count = tc_attribute_int(p, "targets", 1);
    return parse_equations(p, linear, linear->predictor.score_count);
}

static tc_status parse_classifier(tc_parse *p, void *params) {
    linear_params *linear = params;
    tc_attribute_flag(p, "multi_class", false); /* how it was trained; post_transform decides */
    TC_TRY(tc_parse_labels(p, &linear->predictor.labels));
    const int64_t classes = linear->predictor.score_count = tc_count(&linear->predictor.labels);
    const bool one_margin = classes == 2 && tc_attribute_floats(p, "intercepts").count == 1;
    return parse_equations(p, linear, one_margin ? 1 : classes);
}

TC_PREDICTOR(LinearRegressor, 1, 1, linear_params, parse_regressor);
TC_PREDICTOR(LinearClassifier, 1, 2, linear_params, parse_classifier);
