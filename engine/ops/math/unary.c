/* Operators of one operand, activations among them, each a row in one table. */
#include "engine/graph/attributes.h"
#include "engine/graph/catalog.h"
#include "engine/ops/math/activation.h"
#include "engine/ops/math/formula.h"

#include <math.h>
#include <strings.h>

typedef struct coefficients {
    float alpha, beta;
} coefficients;

/* Real elements go through `function`, `formula` or `code`, whichever is given first. */
typedef struct unary {
    unsigned classes;
    tc_opcode code;
    double (*function)(double x);
    double (*formula)(double x, coefficients c);
    /* Optional: exact where a double would lose the low bits of a 64-bit integer. */
    int64_t (*integer)(int64_t x, bool is_signed);
    /* Optional: the expansion, when no single opcode will do. */
    tc_value *(*compose)(tc_builder *b, tc_value *x, coefficients c);
    const char *alpha_name, *beta_name; /* of attributes that replace the defaults */
    coefficients defaults;
} unary;

static double sign(double x) {
    return isnan(x) ? x : (x > 0) - (x < 0);
}

static double softsign(double x) {
    return x / (1 + fabs(x));
}

static double mish(double x) {
    return x * tanh(tc_apply_opcode(TC_SOFTPLUS, x, 0, 0, 0));
}

/* Elu is Selu with a beta of 1. */
static double selu(double x, coefficients c) {
    return c.beta * (x > 0 ? x : c.alpha * expm1(x));
}

static double celu(double x, coefficients c) {
    return x > 0 ? x : c.alpha * expm1(x / c.alpha);
}

static double swish(double x, coefficients c) {
    return x / (1 + exp(-c.alpha * x));
}

static double thresholded_relu(double x, coefficients c) {
    return x > c.alpha ? x : 0;
}

static double shrink(double x, coefficients c) {
    if (x < -c.alpha) return x + c.beta;
    return x > c.alpha ? x - c.beta : 0;
}

static double affine(double x, coefficients c) {
    return c.alpha * x + c.beta;
}

static double scale(double x, coefficients c) {
    return c.alpha * x;
}

static double scaled_softplus(double x, coefficients c) {
    return c.alpha * tc_apply_opcode(TC_SOFTPLUS, c.beta * x, 0, 0, 0);
}

static double scaled_tanh(double x, coefficients c) {
    return c.alpha * tanh(c.beta * x);
}

static int64_t negate_integer(int64_t x, bool is_signed TC_UNUSED) {
    return (int64_t)(0 - (uint64_t)x);
}

static int64_t abs_integer(int64_t x, bool is_signed) {
    return is_signed && x < 0 ? negate_integer(x, true) : x;
}

static int64_t relu_integer(int64_t x, bool is_signed) {
    return is_signed && x < 0 ? 0 : x;
}

static int64_t invert_bits(int64_t x, bool is_signed TC_UNUSED) {
    return ~x;
}

static double logical_not(double x) {
    return x == 0;
}

/* max(x, 0) + alpha * (exp(rate * min(x, 0)) - 1) */
static tc_value *emit_exponential_unit(tc_builder *b, tc_value *x, double alpha, double rate) {
    tc_value *exponent = tc_emit_times(b, tc_emit_clamp(b, x, -INFINITY, 0), rate);
    tc_value *tail = tc_emit_unary(b, TC_EXPM1, exponent);
    tail = tc_emit_times(b, tail, alpha);
    return tc_emit_binary(b, TC_ADD, tail, tc_emit_clamp(b, x, 0, INFINITY));
}

static tc_value *compose_selu(tc_builder *b, tc_value *x, coefficients c) {
    return tc_emit_times(b, emit_exponential_unit(b, x, c.alpha, 1), c.beta);
}

static tc_value *compose_celu(tc_builder *b, tc_value *x, coefficients c) {
    return c.alpha == 0 ? NULL : emit_exponential_unit(b, x, c.alpha, 1.0 / c.alpha);
}

static tc_value *compose_swish(tc_builder *b, tc_value *x, coefficients c) {
    if (c.alpha == 1) return tc_emit_unary(b, TC_SILU, x);
    tc_value *gate = tc_emit_unary(b, TC_SIGMOID, tc_emit_times(b, x, c.alpha));
    return tc_emit_binary(b, TC_MULTIPLY, x, gate);
}

static tc_value *compose_mish(tc_builder *b, tc_value *x, coefficients c TC_UNUSED) {
    tc_value *gate = tc_emit_unary(b, TC_TANH, tc_emit_unary(b, TC_SOFTPLUS, x));
    return tc_emit_binary(b, TC_MULTIPLY, x, gate);
}

static tc_value *compose_softsign(tc_builder *b, tc_value *x, coefficients c TC_UNUSED) {
    return tc_emit_binary(b, TC_DIVIDE, x, tc_emit_plus(b, tc_emit_unary(b, TC_ABS, x), 1));
}

static tc_value *compose_affine(tc_builder *b, tc_value *x, coefficients c) {
    return tc_emit_plus(b, tc_emit_times(b, x, c.alpha), c.beta);
}

static tc_value *compose_scale(tc_builder *b, tc_value *x, coefficients c) {
    return tc_emit_times(b, x, c.alpha);
}

static tc_value *compose_scaled_softplus(tc_builder *b, tc_value *x, coefficients c) {
    return tc_emit_times(b, tc_emit_unary(b, TC_SOFTPLUS, tc_emit_times(b, x, c.beta)), c.alpha);
}

static tc_value *compose_scaled_tanh(tc_builder *b, tc_value *x, coefficients c) {
    return tc_emit_times(b, tc_emit_unary(b, TC_TANH, tc_emit_times(b, x, c.beta)), c.alpha);
}

static tc_value *compose_thresholded_relu(tc_builder *b, tc_value *x, coefficients c) {
    return TC_OP(b, TC_ONNX_Where, tc_emit_with_number(b, TC_ONNX_Greater, x, c.alpha), x,
                 tc_emit_scalar(b, x->tensor.type, 0));
}

typedef struct unary_params {
    tc_opcode code;
    coefficients c;
} unary_params;

static tc_status parse_unary(tc_parse *p, void *params) {
    const unary *row = p->node->op->variant;
    coefficients c = row->defaults;
    if (row->alpha_name) c.alpha = tc_attribute_float(p, row->alpha_name, c.alpha);
    if (row->beta_name) c.beta = tc_attribute_float(p, row->beta_name, c.beta);
    tc_opcode code = row->code;
    if (code == TC_GELU && tc_attribute_choice(p, "approximate", TC_CHOICES("none", "tanh")))
        code = TC_GELU_TANH;
    *(unary_params *)params = (unary_params){code, c};
    return TERCEL_OK;
}

static tc_status infer_unary(const tc_call *call) {
    const unary *row = call->op->variant;
    TC_TRY(tc_expect_type(call->inputs[0], "the input", row->classes));
    return tc_infer_like_input(call);
}

static double apply(const unary *row, const unary_params *params, double x) {
    if (row->function) return row->function(x);
    if (row->formula) return row->formula(x, params->c);
    return tc_apply_opcode(params->code, x, 0, params->c.alpha, params->c.beta);
}

static tc_status run_unary(const tc_call *call) {
    const unary *row = call->op->variant;
    const tc_tensor *x = call->inputs[0], *y = call->outputs[0];
    const int64_t count = tc_count(x);
    if (row->integer && tc_type_is(x->type, TC_INTEGERS)) {
        const bool is_signed = tc_type_is(x->type, TC_SIGNED);
        for (int64_t i = 0; i < count; i++)
            tc_set_integer(y, i, row->integer(tc_integer_at(x, i), is_signed));
        return TERCEL_OK;
    }
    for (int64_t i = 0; i < count; i++)
        tc_set_real(y, i, apply(row, call->params, tc_real_at(x, i)));
    return TERCEL_OK;
}

static tc_status expand_unary(tc_builder *b, const tc_site *site) {
    const unary *row = site->op->variant;
    const unary_params *params = site->params;
    tc_value *x = site->inputs[0];
    if (!tc_is_tunable(x)) return TERCEL_OK;
    if (row->compose)
        site->outputs[0] = row->compose(b, x, params->c);
    else if (params->code != TC_COPY)
        site->outputs[0] =
            tc_emit_opcode(b, params->code, params->c.alpha, params->c.beta, x, NULL);
    return TERCEL_OK;
}

static tc_status expand_relu(tc_builder *b, const tc_site *site) {
    tc_value *x = site->inputs[0];
    if (x->tensor.type != TERCEL_FLOAT64 && !tc_type_is(x->tensor.type, TC_INTEGERS))
        return expand_unary(b, site);
    site->outputs[0] = TC_OP(b, TC_ONNX_Clip, x, tc_emit_scalar(b, x->tensor.type, 0));
    return TERCEL_OK;
}

/* Microsoft's Gelu variants, which first add input 1. `variant` names the approximation. */
static tc_status expand_bias_gelu(tc_builder *b, const tc_site *site) {
    const char *approximation = site->op->variant;
    tc_value *x = site->inputs[0], *bias = tc_site_input(site, 1);
    if (bias) {
        TC_TRY(tc_expect_shape(&bias->tensor, "bias", TC_SHAPE(tc_shape_last(&x->tensor.shape))));
        x = TC_OP(b, TC_ONNX_Add, x, bias);
    }
    site->outputs[0] =
        TC_OP_WITH(b, TC_ONNX_Gelu, TC_ATTRIBUTES(TC_STRING("approximate", approximation)), x);
    return TERCEL_OK;
}

#define UNARY_ROW(domain, name, opset, expansion, ...)                                             \
    TC_OPERATOR(domain, name, .since = (opset), .inputs = {1, 1}, .outputs = {1, 1},               \
                .params_size = sizeof(unary_params), .variant = &(const unary){__VA_ARGS__},       \
                .parse = parse_unary, .infer = infer_unary, .run = run_unary,                      \
                .expand = (expansion))
#define UNARY(name, since, ...) UNARY_ROW(ONNX, name, since, expand_unary, __VA_ARGS__)
/* It has no opcode. */
#define PLAIN(name, since, ...) UNARY_ROW(ONNX, name, since, NULL, __VA_ARGS__)
#define ALPHA(fallback) .alpha_name = "alpha", .defaults.alpha = (fallback)
#define BETA(name, fallback) .beta_name = (name), .defaults.beta = (fallback)

UNARY(Abs, 1, TC_NUMBERS, TC_ABS, .integer = abs_integer);
PLAIN(Acos, 7, TC_FLOATS, .function = acos);
PLAIN(Acosh, 9, TC_FLOATS, .function = acosh);
PLAIN(Asin, 7, TC_FLOATS, .function = asin);
PLAIN(Asinh, 9, TC_FLOATS, .function = asinh);
PLAIN(Atan, 7, TC_FLOATS, .function = atan);
PLAIN(Atanh, 9, TC_FLOATS, .function = atanh);
PLAIN(BitwiseNot, 18, TC_INTEGERS, .integer = invert_bits);
UNARY(Ceil, 1, TC_FLOATS, TC_CEIL);
UNARY(Celu, 12, TC_FLOATS, .formula = celu, .compose = compose_celu, ALPHA(1));
UNARY(Cos, 7, TC_FLOATS, TC_COS);
PLAIN(Cosh, 9, TC_FLOATS, .function = cosh);
UNARY(Elu, 1, TC_FLOATS, .formula = selu, .compose = compose_selu, ALPHA(1), BETA(NULL, 1));
UNARY(Erf, 9, TC_NUMBERS, TC_ERF);
UNARY(Exp, 1, TC_FLOATS, TC_EXP);
UNARY(Expm1, 29, TC_FLOATS, TC_EXPM1);
UNARY(Floor, 1, TC_FLOATS, TC_FLOOR);
UNARY(Gelu, 20, TC_FLOATS, TC_GELU);
UNARY(HardSigmoid, 1, TC_FLOATS, TC_HARD_SIGMOID, ALPHA(0.2F), BETA("beta", 0.5F));
UNARY(HardSwish, 14, TC_FLOATS, TC_HARD_SWISH, .defaults = {1.0F / 6, 0.5F});
UNARY(LeakyRelu, 1, TC_FLOATS, TC_LEAKY_RELU, ALPHA(0.01F));
UNARY(Log, 1, TC_FLOATS, TC_LOG);
PLAIN(Log1p, 29, TC_FLOATS, .function = log1p);
UNARY(Mish, 18, TC_FLOATS, .function = mish, .compose = compose_mish);
UNARY(Neg, 1, TC_NUMBERS, TC_NEGATE, .integer = negate_integer);
PLAIN(Not, 1, TC_BOOLS, .function = logical_not);
UNARY(Reciprocal, 1, TC_FLOATS, TC_RECIPROCAL);
UNARY_ROW(ONNX, Relu, 1, expand_relu, TC_NUMBERS, TC_CLAMP, .integer = relu_integer,
          .defaults = {0, INFINITY});
UNARY(Round, 11, TC_FLOATS, TC_ROUND);
UNARY(Selu, 1, TC_FLOATS, .formula = selu, .compose = compose_selu, ALPHA(1.6732632F),
      BETA("gamma", 1.050701F));
PLAIN(Shrink, 9, TC_NUMBERS, .formula = shrink, .alpha_name = "lambd", .defaults.alpha = 0.5F,
      BETA("bias", 0));
UNARY(Sigmoid, 1, TC_FLOATS, TC_SIGMOID);
PLAIN(Sign, 9, TC_NUMBERS, .function = sign);
UNARY(Sin, 7, TC_FLOATS, TC_SIN);
PLAIN(Sinh, 9, TC_FLOATS, .function = sinh);
UNARY(Softplus, 1, TC_FLOATS, TC_SOFTPLUS);
UNARY(Softsign, 1, TC_FLOATS, .function = softsign, .compose = compose_softsign);
UNARY(Sqrt, 1, TC_FLOATS, TC_SQRT);
UNARY(Swish, 24, TC_FLOATS, .formula = swish, .compose = compose_swish, ALPHA(1));
PLAIN(Tan, 7, TC_FLOATS, .function = tan);
UNARY(Tanh, 1, TC_FLOATS, TC_TANH);
/* These five were experimental until opset 10; recurrent cells still name some. */
UNARY(Scale, 1, TC_FLOATS, .formula = scale, .compose = compose_scale, .alpha_name = "scale",
      .defaults.alpha = 1);
UNARY(ParametricSoftplus, 1, TC_FLOATS, .formula = scaled_softplus,
      .compose = compose_scaled_softplus, ALPHA(1), BETA("beta", 1));
UNARY(Affine, 1, TC_FLOATS, .formula = affine, .compose = compose_affine, ALPHA(1),
      BETA("beta", 0));
UNARY(ScaledTanh, 1, TC_FLOATS, .formula = scaled_tanh, .compose = compose_scaled_tanh, ALPHA(1),
      BETA("beta", 1));
UNARY(ThresholdedRelu, 1, TC_FLOATS, .formula = thresholded_relu,
      .compose = compose_thresholded_relu, ALPHA(1));
UNARY_ROW(MS, Gelu, 1, expand_unary, TC_FLOATS, TC_GELU);
UNARY_ROW(MS, QuickGelu, 1, expand_unary, TC_FLOATS, .formula = swish, .compose = compose_swish,
          ALPHA(1.702F));
TC_OPERATOR(MS, BiasGelu, .since = 1, .inputs = {2, 2}, .outputs = {1, 1}, .variant = "none",
            .expand = expand_bias_gelu);
TC_OPERATOR(MS, FastGelu, .since = 1, .inputs = {1, 2}, .outputs = {1, 1}, .variant = "tanh",
            .expand = expand_bias_gelu);

tc_status tc_find_activation(const tc_settings *settings, const char *name,
                             tc_named_activation *activation) {
    const tc_catalog *catalog = tc_catalog_of(settings);
    for (size_t i = 0; i < TC_COUNT(catalog->by_name); i++) {
        const tc_op *op = catalog->by_name[i];
        if (op->run != run_unary || strcasecmp(op->name, name) != 0) continue;
        const unary *row = op->variant;
        if (!(row->classes & TC_FLOATS)) break;
        *activation = (tc_named_activation){.op = op,
                                            .alpha = row->defaults.alpha,
                                            .beta = row->defaults.beta,
                                            .has_alpha = row->alpha_name != NULL,
                                            .has_beta = row->beta_name != NULL};
        return TERCEL_OK;
    }
    return TC_INVALID("'%s' is not an activation", name);
}

static unary_params params_of(const tc_named_activation *activation) {
    const unary *row = activation->op->variant;
    return (unary_params){row->code, {activation->alpha, activation->beta}};
}

double tc_activate(const tc_named_activation *activation, double x) {
    const unary_params params = params_of(activation);
    return apply(activation->op->variant, &params, x);
}

tc_value *tc_emit_activation(tc_builder *b, const tc_named_activation *activation, tc_value *x) {
    const unary_params params = params_of(activation);
    return TC_EMIT(b, activation->op->id, &params, x);
}
