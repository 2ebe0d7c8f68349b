/* The random operators and Dropout. A node with a seed gives the same numbers on every run, and
 * one without takes the process's next stream: its runs differ, yet a program repeats itself. */
#include "engine/graph/builder.h"
#include "engine/ops/signal/twister.h"
#include "engine/ops/tensor/axes.h"

#include <math.h>
#include <stdatomic.h>

typedef struct random_params {
    bool seeded;
    uint32_t seed;
    tercel_type type; /* undefined: the input's */
    tc_shape shape;   /* when there is no input */
    double offset, spread;
    int64_t samples; /* Multinomial */
} random_params;

/* A whole seed counts by its value, and any other by its bits. */
static void read_seed(tc_parse *p, random_params *random) {
    const tc_attribute *attribute = tc_read_attribute(p, "seed");
    random->seeded = attribute != NULL;
    if (attribute && attribute->kind == TC_ATTRIBUTE_INT) {
        random->seed = (uint32_t)attribute->ints[0];
        return;
    }
    const float seed = tc_attribute_float(p, "seed", 0);
    memcpy(&random->seed, &seed, sizeof seed);
    if (seed >= 0 && seed < 0x1p32F && seed == floorf(seed)) random->seed = (uint32_t)seed;
}

static void start_generator(const random_params *random, tc_twister *twister) {
    static atomic_uint streams;
    tc_twister_seed(twister, random->seeded ? random->seed : ++streams * 0x9E3779B9U);
}

static tc_status parse_random(tc_parse *p, void *params) {
    random_params *random = params;
    const bool has_input = p->node->op->inputs.least > 0;
    read_seed(p, random);
    random->type = tc_attribute_type(p, "dtype", has_input ? TERCEL_UNDEFINED : TERCEL_FLOAT32);
    if (has_input) return TERCEL_OK;
    tc_require_attribute(p, "shape");
    return tc_attribute_per_axis(p, "shape", &random->shape);
}

static tc_status parse_uniform(tc_parse *p, void *params) {
    random_params *random = params;
    random->offset = tc_attribute_float(p, "low", 0);
    random->spread = tc_attribute_float(p, "high", 1) - random->offset;
    return parse_random(p, params);
}

static tc_status parse_normal(tc_parse *p, void *params) {
    random_params *random = params;
    random->offset = tc_attribute_float(p, "mean", 0);
    random->spread = tc_attribute_float(p, "scale", 1);
    return parse_random(p, params);
}

static tc_status infer_random(const tc_call *call) {
    const random_params *random = call->params;
    const tc_tensor *like = tc_input(call, 0);
    TC_TRY(tc_expect_type(like, "input", TC_ELEMENTS));
    tc_set_output(call, 0, like && !random->type ? like->type : random->type,
                  like ? like->shape : random->shape);
    return tc_expect_type(call->outputs[0], "the output", TC_SCALARS);
}

static tc_status fill_random(const tc_call *call, double (*draw)(tc_twister *)) {
    const random_params *random = call->params;
    const int64_t count = tc_count(call->outputs[0]);
    tc_twister twister;
    start_generator(random, &twister);
    for (int64_t i = 0; i < count; i++)
        tc_set_real(call->outputs[0], i, random->offset + random->spread * draw(&twister));
    return TERCEL_OK;
}

static tc_status run_uniform(const tc_call *call) {
    return fill_random(call, tc_twister_uniform);
}

static tc_status run_normal(const tc_call *call) {
    return fill_random(call, tc_twister_normal);
}

/* Compares uniform numbers, one for each element of `like`, with `threshold`. */
static tc_value *emit_trials(tc_builder *b, random_params random, tc_value *like,
                             tc_op_id comparison, tc_value *threshold) {
    random.type = TERCEL_FLOAT64;
    random.spread = 1;
    tc_value *draws = TC_EMIT(b, TC_ONNX_RandomUniformLike, &random, like);
    return TC_OP(b, comparison, draws, tc_emit_cast(b, threshold, TERCEL_FLOAT64));
}

static tc_status expand_bernoulli(tc_builder *b, const tc_site *site) {
    const random_params *random = site->params;
    tc_value *chance = site->inputs[0];
    TC_TRY(tc_expect_type(&chance->tensor, "input", TC_FLOATS));
    tc_value *hits = emit_trials(b, *random, chance, TC_ONNX_Less, chance);
    site->outputs[0] = tc_emit_cast(b, hits, random->type ? random->type : chance->tensor.type);
    return TERCEL_OK;
}

static tc_status parse_multinomial(tc_parse *p, void *params) {
    random_params *random = params;
    read_seed(p, random);
    random->type = tc_attribute_type(p, "dtype", TERCEL_INT32);
    random->samples = tc_attribute_int(p, "sample_size", 1);
    return TERCEL_OK;
}

static tc_status infer_multinomial(const tc_call *call) {
    const random_params *random = call->params;
    const tc_tensor *logits = call->inputs[0];
    TC_TRY(tc_expect_type(logits, "input", TC_FLOATS));
    TC_TRY(tc_expect_rank(logits, "input", 2, 2));
    TC_REQUIRE(logits->shape.dims[1] > 0, "the input, %s, has no class to draw",
               TC_TENSOR_TEXT(logits));
    tc_set_output(call, 0, random->type, TC_SHAPE(logits->shape.dims[0], random->samples));
    return tc_expect_type(call->outputs[0], "the output", TC_INTEGERS);
}

static int64_t first_above(const double *totals, int64_t count, double value) {
    int64_t low = 0, high = count - 1;
    while (low < high) {
        const int64_t middle = low + (high - low) / 2;
        if (totals[middle] > value)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static tc_status run_multinomial(const tc_call *call) {
    const random_params *random = call->params;
    const tc_tensor *logits = call->inputs[0];
    const int64_t classes = logits->shape.dims[1];
    tc_twister twister;
    double *totals;
    TC_NEW(totals, call->scratch, (size_t)classes);
    start_generator(random, &twister);
    for (int64_t row = 0; row < logits->shape.dims[0]; row++) {
        double largest = -INFINITY, total = 0;
        for (int64_t c = 0; c < classes; c++)
            largest = fmax(largest, tc_real_at(logits, row * classes + c));
        for (int64_t c = 0; c < classes; c++)
            totals[c] = total += exp(tc_real_at(logits, row * classes + c) - largest);
        for (int64_t i = row * random->samples; i < (row + 1) * random->samples; i++)
            tc_set_integer(call->outputs[0], i,
                           first_above(totals, classes, total * tc_twister_uniform(&twister)));
    }
    return TERCEL_OK;
}

typedef struct dropout_params {
    random_params random;
    bool numeric_mask;
} dropout_params;

/* Before opset 12 there is no way to ask for training that exporters use. */
static tc_status parse_dropout(tc_parse *p, void *params) {
    dropout_params *dropout = params;
    read_seed(p, &dropout->random);
    if (p->opset < 12) TC_IGNORE_ATTRIBUTES(p, "ratio", "is_test");
    dropout->numeric_mask = p->opset < 10;
    return TERCEL_OK;
}

static tc_status expand_dropout(tc_builder *b, const tc_site *site) {
    const dropout_params *dropout = site->params;
    tc_value *x = site->inputs[0], *ratio = tc_site_input(site, 1),
             *training = tc_site_input(site, 2);
    const tercel_type type = x->tensor.type;
    TC_TRY(tc_expect_type(&x->tensor, "data", TC_REALS));
    TC_TRY(tc_expect_scalar(training ? &training->tensor : NULL, "training_mode"));
    if (!training || !tc_integer_at(&training->tensor, 0)) {
        site->outputs[0] = x;
        if (site->output_count == 1) return TERCEL_OK;
        tc_value *kept = tc_emit_scalar(b, dropout->numeric_mask ? type : TERCEL_BOOL, 1);
        site->outputs[1] = tc_emit_broadcast(b, kept, x->tensor.shape);
        return TERCEL_OK;
    }
    ratio = ratio ? tc_emit_reshape(b, ratio, (tc_shape){0}) : tc_emit_scalar(b, type, 0.5);
    tc_value *mask = emit_trials(b, dropout->random, x, TC_ONNX_GreaterOrEqual, ratio);
    tc_value *share =
        TC_OP(b, TC_ONNX_Sub, tc_emit_scalar(b, type, 1), tc_emit_cast(b, ratio, type));
    site->outputs[0] =
        TC_OP(b, TC_ONNX_Mul, TC_OP(b, TC_ONNX_Div, x, share), tc_emit_cast(b, mask, type));
    if (site->output_count > 1) site->outputs[1] = mask;
    return TERCEL_OK;
}

#define RANDOM(name, opset, input_count, ...)                                                      \
    TC_OPERATOR(ONNX, name, .since = (opset), .inputs = {input_count, input_count},                \
                .outputs = {1, 1}, .params_size = sizeof(random_params), __VA_ARGS__)

RANDOM(RandomUniform, 1, 0, .parse = parse_uniform, .infer = infer_random, .run = run_uniform);
RANDOM(RandomUniformLike, 1, 1, .parse = parse_uniform, .infer = infer_random, .run = run_uniform);
RANDOM(RandomNormal, 1, 0, .parse = parse_normal, .infer = infer_random, .run = run_normal);
RANDOM(RandomNormalLike, 1, 1, .parse = parse_normal, .infer = infer_random, .run = run_normal);
RANDOM(Multinomial, 7, 1, .parse = parse_multinomial, .infer = infer_multinomial,
       .run = run_multinomial);
RANDOM(Bernoulli, 15, 1, .parse = parse_random, .expand = expand_bernoulli);
TC_OPERATOR(ONNX, Dropout, .since = 1, .inputs = {1, 3}, .outputs = {1, 2},
            .shape_inputs = TC_BIT(2), .params_size = sizeof(dropout_params),
            .parse = parse_dropout, .expand = expand_dropout);
