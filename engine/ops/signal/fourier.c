/* DFT and STFT, on a mixed-radix fast transform in double precision. */
#include "engine/graph/attributes.h"

#include <complex.h>
#include <inttypes.h>
#include <math.h>

typedef struct transform {
    int64_t length;
    double complex *roots, *signal, *spectrum, *spare;
} transform;

static tc_status open_transform(tc_pool *pool, int64_t length, bool inverse, transform *t) {
    double complex *memory = tc_pool_zeroed(pool, (size_t)length, 4 * sizeof *memory);
    TC_TRY_MEMORY(memory);
    *t = (transform){.length = length,
                     .roots = memory,
                     .signal = memory + length,
                     .spectrum = memory + 2 * length,
                     .spare = memory + 3 * length};
    for (int64_t k = 0; k < length; k++)
        t->roots[k] = cexp((inverse ? 2 : -2) * M_PI * I * (double)k / (double)length);
    return TERCEL_OK;
}

static int64_t least_factor(int64_t n) {
    for (int64_t factor = 2; factor * factor <= n; factor++)
        if (n % factor == 0) return factor;
    return n;
}

/* Transforms the `n` evenly spaced samples that start at `signal`: it splits them into `radix`
 * interleaved parts, transforms each, and joins the results. */
static void transform_part(const transform *t, int64_t n, const double complex *signal,
                           double complex *spectrum) {
    *spectrum = *signal;
    if (n == 1) return;
    const int64_t radix = least_factor(n), part = n / radix, spacing = t->length / n;
    for (int64_t r = 0; r < radix; r++)
        transform_part(t, part, signal + r * spacing, spectrum + r * part);
    for (int64_t k = 0; k < part; k++) {
        for (int64_t r = 0; r < radix; r++) t->spare[r] = spectrum[r * part + k];
        for (int64_t bin = k; bin < n; bin += part) {
            spectrum[bin] = t->spare[0];
            for (int64_t r = 1, turn = bin; r < radix; r++, turn = (turn + bin) % n)
                spectrum[bin] += t->spare[r] * t->roots[turn * spacing];
        }
    }
}

/* Sample `at` of a tensor whose last axis holds a real number or a complex one. */
static double complex load_sample(const tc_tensor *x, int64_t at) {
    if (tc_shape_last(&x->shape) == 1) return tc_real_at(x, at);
    return tc_real_at(x, 2 * at) + tc_real_at(x, 2 * at + 1) * I;
}

static void store_sample(const tc_tensor *y, int64_t at, double complex value) {
    const int64_t parts = tc_shape_last(&y->shape);
    tc_set_real(y, at * parts, creal(value));
    if (parts == 2) tc_set_real(y, at * 2 + 1, cimag(value));
}

static tc_status check_signal(const tc_tensor *x, int least_rank, int most_rank) {
    TC_TRY(tc_expect_type(x, "the signal", TC_FLOATS));
    TC_TRY(tc_expect_rank(x, "the signal", least_rank, most_rank));
    const int64_t parts = tc_shape_last(&x->shape);
    TC_REQUIRE(parts == 1 || parts == 2,
               "the last axis of the signal, %s, must have size 1 (real) or 2 (complex)",
               TC_TENSOR_TEXT(x));
    return TERCEL_OK;
}

static tc_status read_count(const tc_tensor *given, const char *what, int64_t fallback,
                            int64_t *count) {
    TC_TRY(tc_expect_scalar(given, what));
    *count = given ? tc_integer_at(given, 0) : fallback;
    TC_REQUIRE(*count >= 1 && *count <= INT32_MAX, "%s cannot be %" PRId64, what, *count);
    return TERCEL_OK;
}

typedef struct fourier_params {
    bool inverse, onesided;
} fourier_params;

static tc_status parse_dft(tc_parse *p, void *params) {
    *(fourier_params *)params = (fourier_params){tc_attribute_flag(p, "inverse", false),
                                                 tc_attribute_flag(p, "onesided", false)};
    if (p->opset >= 20) return TERCEL_OK;
    int64_t axis = tc_attribute_int(p, "axis", 1);
    tc_parse_set_constant(p, 2, &(tc_tensor){TERCEL_INT64, .data = &axis});
    return TERCEL_OK;
}

static tc_status fit_dft(const tc_call *call, int *axis, int64_t *length) {
    const fourier_params *dft = call->params;
    const tc_tensor *x = call->inputs[0], *given = tc_input(call, 2);
    TC_TRY(check_signal(x, 2, TC_MAX_RANK));
    TC_TRY(tc_expect_scalar(given, "axis"));
    TC_TRY(tc_resolve_axis(given ? tc_integer_at(given, 0) : -2, x->shape.rank, axis));
    TC_REQUIRE(*axis < x->shape.rank - 1,
               "the last axis holds the parts of a number, not a signal");
    const int64_t size = x->shape.dims[*axis];
    return read_count(tc_input(call, 1), "dft_length",
                      dft->onesided && dft->inverse ? 2 * size - 2 : size, length);
}

static tc_status infer_dft(const tc_call *call) {
    const fourier_params *dft = call->params;
    tc_shape shape = call->inputs[0]->shape;
    int64_t length;
    int axis;
    TC_TRY(fit_dft(call, &axis, &length));
    shape.dims[axis] = dft->onesided && !dft->inverse ? length / 2 + 1 : length;
    shape.dims[shape.rank - 1] = dft->onesided && dft->inverse ? 1 : 2;
    tc_set_output(call, 0, call->inputs[0]->type, shape);
    return TERCEL_OK;
}

static tc_status run_dft(const tc_call *call) {
    const fourier_params *dft = call->params;
    const tc_tensor *x = call->inputs[0], *y = call->outputs[0];
    transform t;
    int64_t length;
    int axis;
    TC_TRY(fit_dft(call, &axis, &length));
    TC_TRY(open_transform(call->scratch, length, dft->inverse, &t));
    const int64_t inner = tc_shape_span(&x->shape, axis + 1, x->shape.rank - 1);
    const int64_t lines = tc_shape_span(&x->shape, 0, axis) * inner;
    const int64_t size = x->shape.dims[axis], bins = y->shape.dims[axis];
    const int64_t stored = dft->onesided && dft->inverse ? length / 2 + 1 : length;
    for (int64_t line = 0; line < lines; line++) {
        const int64_t row = line / inner, column = line % inner;
        for (int64_t i = 0; i < TC_MIN(size, stored); i++)
            t.signal[i] = load_sample(x, (row * size + i) * inner + column);
        for (int64_t i = stored; i < length; i++) t.signal[i] = conj(t.signal[length - i]);
        transform_part(&t, length, t.signal, t.spectrum);
        for (int64_t k = 0; k < bins; k++)
            store_sample(y, (row * bins + k) * inner + column,
                         t.spectrum[k] / (dft->inverse ? (double)length : 1));
    }
    return TERCEL_OK;
}

static tc_status parse_stft(tc_parse *p, void *params) {
    ((fourier_params *)params)->onesided = tc_attribute_flag(p, "onesided", true);
    return TERCEL_OK;
}

static tc_status fit_stft(const tc_call *call, int64_t *step, int64_t *length) {
    const tc_tensor *x = call->inputs[0], *window = tc_input(call, 2);
    TC_TRY(check_signal(x, 3, 3));
    TC_TRY(read_count(call->inputs[1], "frame_step", 1, step));
    TC_TRY(read_count(tc_input(call, 3), "frame_length",
                      window ? tc_count(window) : x->shape.dims[1], length));
    TC_TRY(tc_expect_type(window, "window", TC_FLOATS));
    return tc_expect_shape(window, "window", TC_SHAPE(*length));
}

static tc_status infer_stft(const tc_call *call) {
    const tc_tensor *x = call->inputs[0];
    int64_t step, length;
    TC_TRY(fit_stft(call, &step, &length));
    const int64_t frames = x->shape.dims[1] < length ? 0 : (x->shape.dims[1] - length) / step + 1;
    const int64_t bins = ((const fourier_params *)call->params)->onesided ? length / 2 + 1 : length;
    tc_set_output(call, 0, x->type, TC_SHAPE(x->shape.dims[0], frames, bins, 2));
    return TERCEL_OK;
}

static tc_status run_stft(const tc_call *call) {
    const tc_tensor *x = call->inputs[0], *window = tc_input(call, 2), *y = call->outputs[0];
    const int64_t frames = y->shape.dims[1], bins = y->shape.dims[2];
    transform t;
    int64_t step, length;
    TC_TRY(fit_stft(call, &step, &length));
    TC_TRY(open_transform(call->scratch, length, false, &t));
    for (int64_t frame = 0; frame < y->shape.dims[0] * frames; frame++) {
        const int64_t start = frame / frames * x->shape.dims[1] + frame % frames * step;
        for (int64_t i = 0; i < length; i++)
            t.signal[i] = load_sample(x, start + i) * (window ? tc_real_at(window, i) : 1);
        transform_part(&t, length, t.signal, t.spectrum);
        for (int64_t k = 0; k < bins; k++) store_sample(y, frame * bins + k, t.spectrum[k]);
    }
    return TERCEL_OK;
}

TC_OPERATOR(ONNX, DFT, .since = 17, .inputs = {1, 3}, .outputs = {1, 1},
            .shape_inputs = TC_BIT(1) | TC_BIT(2), .params_size = sizeof(fourier_params),
            .parse = parse_dft, .infer = infer_dft, .run = run_dft);
TC_OPERATOR(ONNX, STFT, .since = 17, .inputs = {2, 4}, .outputs = {1, 1},
            .shape_inputs = TC_BIT(1) | TC_BIT(3), .params_size = sizeof(fourier_params),
            .parse = parse_stft, .infer = infer_stft, .run = run_stft);
