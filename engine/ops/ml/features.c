/* The operators of ai.onnx.ml that prepare numeric features, which run along the last axis. */
#include "engine/ops/ml/scores.h"

#include <inttypes.h>
#include <math.h>

static tc_status infer_floats(const tc_call *call) {
    tc_set_output(call, 0, TERCEL_FLOAT32, call->inputs[0]->shape);
    return tc_expect_type(call->inputs[0], "X", TC_NUMBERS);
}

static tc_status expect_per_feature(const tc_tensor *x, const char *name, int64_t count) {
    TC_REQUIRE(count == 1 || count == tc_shape_last(&x->shape),
               "%s must have one entry, or one for each feature of %s, but has %" PRId64, name,
               TC_TENSOR_TEXT(x), count);
    return TERCEL_OK;
}

static tc_status parse_binarizer(tc_parse *p, void *threshold) {
    *(float *)threshold = tc_attribute_float(p, "threshold", 0);
    return TERCEL_OK;
}

static tc_status infer_binarizer(const tc_call *call) {
    TC_TRY(tc_expect_type(call->inputs[0], "X", TC_NUMBERS));
    return tc_infer_like_input(call);
}

static tc_status run_binarizer(const tc_call *call) {
    const tc_tensor *x = call->inputs[0];
    for (int64_t i = 0; i < tc_count(x); i++)
        tc_set_integer(call->outputs[0], i, tc_real_at(x, i) > *(const float *)call->params);
    return TERCEL_OK;
}

typedef struct scaler_params {
    tc_floats offset, scale;
} scaler_params;

static tc_status parse_scaler(tc_parse *p, void *params) {
    static const float zero = 0, one = 1;
    scaler_params *scaler = params;
    *scaler = (scaler_params){tc_attribute_floats(p, "offset"), tc_attribute_floats(p, "scale")};
    if (scaler->offset.count == 0) scaler->offset = (tc_floats){&zero, 1};
    if (scaler->scale.count == 0) scaler->scale = (tc_floats){&one, 1};
    return TERCEL_OK;
}

static tc_status infer_scaler(const tc_call *call) {
    const scaler_params *scaler = call->params;
    TC_TRY(expect_per_feature(call->inputs[0], "offset", (int64_t)scaler->offset.count));
    TC_TRY(expect_per_feature(call->inputs[0], "scale", (int64_t)scaler->scale.count));
    return infer_floats(call);
}

static tc_status run_scaler(const tc_call *call) {
    const scaler_params *scaler = call->params;
    const tc_floats offset = scaler->offset, scale = scaler->scale;
    for (int64_t i = 0; i < tc_count(call->inputs[0]); i++) {
        const double centred = tc_real_at(call->inputs[0], i) - offset.items[i % offset.count];
        tc_set_real(call->outputs[0], i, centred * scale.items[i % scale.count]);
    }
    return TERCEL_OK;
}

typedef enum norm_kind { NORM_MAX, NORM_L1, NORM_L2 } norm_kind;

static tc_status parse_normalizer(tc_parse *p, void *norm) {
    *(norm_kind *)norm = (norm_kind)tc_attribute_choice(p, "norm", TC_CHOICES("MAX", "L1", "L2"));
    return TERCEL_OK;
}

static tc_status infer_normalizer(const tc_call *call) {
    TC_TRY(tc_expect_rank(call->inputs[0], "X", 1, 2));
    return infer_floats(call);
}

static double row_norm(norm_kind kind, const tc_tensor *x, int64_t begin, int64_t end) {
    double norm = kind == NORM_MAX ? -INFINITY : 0;
    for (int64_t i = begin; i < end; i++) {
        const double value = tc_real_at(x, i);
        if (kind == NORM_MAX)
            norm = fmax(norm, value);
        else
            norm += kind == NORM_L1 ? fabs(value) : value * value;
    }
    return kind == NORM_L2 ? sqrt(norm) : norm;
}

static tc_status run_normalizer(const tc_call *call) {
    const tc_tensor *x = call->inputs[0];
    const int64_t width = tc_shape_last(&x->shape);
    for (int64_t row = 0; row < tc_count(x); row += width) {
        const double norm = row_norm(*(const norm_kind *)call->params, x, row, row + width);
        for (int64_t i = row; i < row + width; i++)
            tc_set_real(call->outputs[0], i, tc_real_at(x, i) / (norm == 0 ? 1 : norm));
    }
    return TERCEL_OK;
}

typedef struct imputer_params {
    tc_floats floats;
    tc_ints integers;
    float replaced_float;
    int64_t replaced_integer;
} imputer_params;

static tc_status parse_imputer(tc_parse *p, void *params) {
    *(imputer_params *)params =
        (imputer_params){.floats = tc_attribute_floats(p, "imputed_value_floats"),
                         .integers = tc_attribute_ints(p, "imputed_value_int64s"),
                         .replaced_float = tc_attribute_float(p, "replaced_value_float", 0),
                         .replaced_integer = tc_attribute_int(p, "replaced_value_int64", 0)};
    return TERCEL_OK;
}

static tc_status infer_imputer(const tc_call *call) {
    const imputer_params *imputer = call->params;
    const tc_tensor *x = call->inputs[0];
    TC_TRY(tc_expect_type(x, "X", TC_NUMBERS));
    if (tc_type_is(x->type, TC_REALS))
        TC_TRY(expect_per_feature(x, "imputed_value_floats", (int64_t)imputer->floats.count));
    else
        TC_TRY(expect_per_feature(x, "imputed_value_int64s", (int64_t)imputer->integers.count));
    return tc_infer_like_input(call);
}

static tc_status run_imputer(const tc_call *call) {
    const imputer_params *imputer = call->params;
    const tc_tensor *x = call->inputs[0], *y = call->outputs[0];
    const double replaced = imputer->replaced_float;
    for (int64_t i = 0; i < tc_count(x); i++) {
        tc_copy_element(y, i, x, i);
        if (!tc_type_is(x->type, TC_REALS)) {
            if (tc_integer_at(x, i) == imputer->replaced_integer)
                tc_set_integer(y, i, imputer->integers.items[i % imputer->integers.count]);
        } else if (isnan(replaced) ? isnan(tc_real_at(x, i)) : tc_real_at(x, i) == replaced) {
            tc_set_real(y, i, imputer->floats.items[i % imputer->floats.count]);
        }
    }
    return TERCEL_OK;
}

static tc_status infer_extractor(const tc_call *call) {
    const tc_tensor *x = call->inputs[0];
    TC_TRY(tc_expect_type(x, "X", TC_ELEMENTS));
    TC_TRY(tc_expect_rank(x, "X", 1, TC_MAX_RANK));
    TC_TRY(tc_expect_type(call->inputs[1], "Y", TC_INTEGERS));
    tc_shape shape = x->shape.rank == 1 ? TC_SHAPE(1, 0) : x->shape;
    shape.dims[shape.rank - 1] = tc_count(call->inputs[1]);
    tc_set_output(call, 0, x->type, shape);
    return TERCEL_OK;
}

static tc_status run_extractor(const tc_call *call) {
    const tc_tensor *x = call->inputs[0], *indices = call->inputs[1], *z = call->outputs[0];
    const int64_t width = tc_shape_last(&x->shape), count = tc_count(indices);
    for (int64_t i = 0; i < tc_count(z); i++) {
        const int64_t index = tc_integer_at(indices, i % count);
        TC_REQUIRE(index >= 0 && index < width,
                   "index %" PRId64 " is out of range for %" PRId64 " features", index, width);
        tc_copy_element(z, i, x, i / count * width + index);
    }
    return TERCEL_OK;
}

static tc_status parse_vectorizer(tc_parse *p, void *widths) {
    *(tc_ints *)widths = tc_attribute_ints(p, "inputdimensions");
    return TERCEL_OK;
}

static int64_t rows_of(const tc_tensor *x) {
    return x->shape.rank > 1 ? x->shape.dims[0] : 1;
}

static tc_status infer_vectorizer(const tc_call *call) {
    const tc_ints *widths = call->params;
    TC_REQUIRE(widths->count == call->input_count, "inputdimensions has %zu entries for %zu inputs",
               widths->count, call->input_count);
    int64_t total = 0;
    for (size_t i = 0; i < call->input_count; i++) {
        TC_REQUIRE(call->inputs[i], "input %zu is required", i);
        TC_TRY(tc_expect_type(call->inputs[i], "X", TC_NUMBERS));
        TC_REQUIRE(rows_of(call->inputs[i]) == rows_of(call->inputs[0]),
                   "input %zu is %s, but the first has %" PRId64 " rows", i,
                   TC_TENSOR_TEXT(call->inputs[i]), rows_of(call->inputs[0]));
        TC_REQUIRE(widths->items[i] >= 0 &&
                       !__builtin_add_overflow(total, widths->items[i], &total),
                   "inputdimensions holds %" PRId64 ", which is no size", widths->items[i]);
    }
    tc_set_output(call, 0, TERCEL_FLOAT32, TC_SHAPE(rows_of(call->inputs[0]), total));
    return TERCEL_OK;
}

/* An input is cut, or filled with zeros, to its stated width. */
static tc_status run_vectorizer(const tc_call *call) {
    const tc_ints *widths = call->params;
    const int64_t rows = rows_of(call->inputs[0]);
    float *y = call->outputs[0]->data;
    for (int64_t row = 0; row < rows; row++) {
        for (size_t i = 0; i < call->input_count; i++) {
            const int64_t given = tc_count(call->inputs[i]) / rows;
            for (int64_t k = 0; k < widths->items[i]; k++)
                *y++ = k < given ? (float)tc_real_at(call->inputs[i], row * given + k) : 0;
        }
    }
    return TERCEL_OK;
}

TC_ML_OP(Binarizer, float, binarizer, 1);
TC_ML_OP(Scaler, scaler_params, scaler, 1);
TC_ML_OP(Normalizer, norm_kind, normalizer, 1);
TC_ML_OP(Imputer, imputer_params, imputer, 1);
TC_ML_OP(FeatureVectorizer, tc_ints, vectorizer, TC_MANY);
TC_OPERATOR(ML, ArrayFeatureExtractor, .since = 1, .inputs = {2, 2}, .outputs = {1, 1},
            .infer = infer_extractor, .run = run_extractor);
