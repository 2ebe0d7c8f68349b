/* What the regressors and classifiers of ai.onnx.ml share. Each gives a function that scores one
 * row of features; checking X, transforming the scores and choosing the label happen here. */
#pragma once

#include "engine/ops/text/lookup.h"

/* A row of an ai.onnx.ml table whose functions are named after `stem`. */
#define TC_ML_OP(name, params, stem, most_inputs)                                                  \
    TC_OPERATOR(ML, name, .since = 1, .inputs = {1, most_inputs}, .outputs = {1, 1},               \
                .params_size = sizeof(params), .parse = parse_##stem, .infer = infer_##stem,       \
                .run = run_##stem)

/* Numbered as in TreeEnsemble. */
typedef enum tc_transform {
    TC_TRANSFORM_NONE,
    TC_TRANSFORM_SOFTMAX,
    TC_TRANSFORM_LOGISTIC,
    TC_TRANSFORM_SOFTMAX_ZERO,
    TC_TRANSFORM_PROBIT
} tc_transform;

typedef struct tc_row {
    const double *features;
    int64_t feature_count;
    double *scores;  /* zeros at first */
    double *scratch; /* likewise */
    int64_t label;   /* the position of the class; left at -1, it is that of the highest score */
} tc_row;

/* The first member of the operator's parameters. */
typedef struct tc_predictor {
    tc_status (*score)(const void *params, tc_row *row);
    int64_t score_count, scratch_count;
    int64_t feature_count;
    bool ignores_extra_features; /* `feature_count` is only the least that X may have */
    bool keeps_type;             /* the scores have X's type rather than float32 */
    tc_transform transform;
    tc_tensor labels; /* of a classifier; otherwise of type TERCEL_UNDEFINED */
} tc_predictor;

tc_transform tc_parse_transform(tc_parse *p);
tc_status tc_parse_labels(tc_parse *p, tc_tensor *labels);

tc_status tc_infer_predictor(const tc_call *call);
tc_status tc_run_predictor(const tc_call *call);

#define TC_PREDICTOR(name, opset, output_count, params, parse_function)                            \
    TC_OPERATOR(ML, name, .since = (opset), .inputs = {1, 1}, .outputs = {1, output_count},        \
                .params_size = sizeof(params), .parse = (parse_function),                          \
                .infer = tc_infer_predictor, .run = tc_run_predictor)

double tc_dot_features(const tc_row *row, const float *weights);

/* Turns the margin of the second of two classes, in scores[0], into a score for each. */
void tc_spread_margin(tc_row *row);
