/* The cosine windows and MelWeightMatrix. */
#include "engine/ops/tensor/axes.h"

#include <math.h>

typedef struct filter_params {
    tercel_type type;
    bool periodic;     /* windows */
    double factors[3]; /* windows: of 1, cos(x) and cos(2x) */
} filter_params;

static tc_status parse_filter(tc_parse *p, void *params) {
    filter_params *filter = params;
    filter->type = tc_attribute_type(p, "output_datatype", TERCEL_FLOAT32);

    return tc_expect_type(&(tc_tensor){filter->type}, "output_datatype", TC_NUMBERS);
}

static tc_status parse_window(tc_parse *p, filter_params *filter, double a0, double a1, double a2) {
    *filter = (filter_params){.periodic = tc_attribute_flag(p, "periodic", true),
                              .factors = {a0, -a1, a2}};
    return parse_filter(p, filter);
}

static tc_status parse_hann(tc_parse *p, void *params) {
    return parse_window(p, params, 0.5, 0.5, 0);
}

static tc_status parse_hamming(tc_parse *p, void *params) {
    if (p->opset < 29) return parse_window(p, params, 25.0 / 46, 21.0 / 46, 0);
    return parse_window(p, params, tc_attribute_float(p, "alpha", 0.54F),
                        tc_attribute_float(p, "beta", 0.46F), 0);
}

static tc_status parse_blackman(tc_parse *p, void *params) {
    return parse_window(p, params, 0.42, 0.5, 0.08);
}

static tc_status infer_window(const tc_call *call) {
    TC_TRY(tc_expect_scalar(call->inputs[0], "size"));
    tc_set_output(call, 0, ((const filter_params *)call->params)->type,
                  TC_SHAPE(tc_integer_at(call->inputs[0], 0)));
    return TERCEL_OK;
}

static tc_status run_window(const tc_call *call) {
    const double *factors = ((const filter_params *)call->params)->factors;
    const int64_t size = tc_count(call->outputs[0]);
    const int64_t period = ((const filter_params *)call->params)->periodic ? size : size - 1;
    for (int64_t i = 0; i < size; i++) {
        const double angle = period ? 2 * M_PI * (double)i / (double)period : M_PI;
        tc_set_real(call->outputs[0], i,
                    factors[0] + factors[1] * cos(angle) + factors[2] * cos(2 * angle));
    }
    return TERCEL_OK;
}

enum { BANDS, DFT_LENGTH, SAMPLE_RATE, LOWER_EDGE, UPPER_EDGE };

static tc_status infer_mel(const tc_call *call) {
    static const char *const names[] = {"num_mel_bins", "dft_length", "sample_rate",
                                        "lower_edge_hertz", "upper_edge_hertz"};
    for (size_t i = 0; i < TC_COUNT(names); i++)
        TC_TRY(tc_expect_scalar(call->inputs[i], names[i]));
    const int64_t length = tc_integer_at(call->inputs[DFT_LENGTH], 0);
    TC_REQUIRE(length >= 0, "dft_length cannot be %" PRId64, length);
    tc_set_output(call, 0, ((const filter_params *)call->params)->type,
                  TC_SHAPE(length / 2 + 1, tc_integer_at(call->inputs[BANDS], 0)));
    return TERCEL_OK;
}

/* The bin of corner `index` of the triangles. The mel scale is log(1 + f / 700) times a constant,
 * so evenly spaced corners make a geometric series in 700 + f. */
static tc_status find_corner(const tc_call *call, int64_t index, int64_t *bin) {
    const int64_t *dims = call->outputs[0]->shape.dims;
    const double lower = 700 + tc_real_at(call->inputs[LOWER_EDGE], 0);
    const double upper = 700 + tc_real_at(call->inputs[UPPER_EDGE], 0);
    const double rate = tc_real_at(call->inputs[SAMPLE_RATE], 0);
    const double hertz = lower * pow(upper / lower, (double)index / (double)(dims[1] + 2)) - 700;
    const double at = floor((tc_real_at(call->inputs[DFT_LENGTH], 0) + 1) * hertz / rate);
    TC_REQUIRE(at >= 0 && at < (double)dims[0],
               "%g Hz is outside the spectrum of a signal sampled at %g Hz", hertz, rate);
    *bin = (int64_t)at;
    return TERCEL_OK;
}

static tc_status run_mel(const tc_call *call) {
    const tc_tensor *y = call->outputs[0];
    const int64_t bands = y->shape.dims[1];
    tc_fill_elements(y, NULL);
    for (int64_t band = 0, low, peak, high; band < bands; band++) {
        TC_TRY(find_corner(call, band, &low));
        TC_TRY(find_corner(call, band + 1, &peak));
        TC_TRY(find_corner(call, band + 2, &high));
        for (int64_t bin = low; bin <= high; bin++) {
            const int64_t foot = bin < peak ? low : high;
            tc_set_real(y, bin * bands + band,
                        bin == peak ? 1 : fabs((double)(bin - foot) / (double)(peak - foot)));
        }
    }
    return TERCEL_OK;
}

#define WINDOW(name, parser)                                                                       \
    TC_OPERATOR(ONNX, name, .since = 17, .inputs = {1, 1}, .outputs = {1, 1},                      \
                .shape_inputs = TC_BIT(0), .params_size = sizeof(filter_params),                   \
                .parse = (parser), .infer = infer_window, .run = run_window)

WINDOW(HannWindow, parse_hann);
WINDOW(HammingWindow, parse_hamming);
WINDOW(BlackmanWindow, parse_blackman);
TC_OPERATOR(ONNX, MelWeightMatrix, .since = 17, .inputs = {5, 5}, .outputs = {1, 1},
            .shape_inputs = TC_BIT(BANDS) | TC_BIT(DFT_LENGTH),
            .params_size = sizeof(filter_params), .parse = parse_filter, .infer = infer_mel,
            .run = run_mel);
