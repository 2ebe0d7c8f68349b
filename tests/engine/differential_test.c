/* Random chains of the patterns that the passes rewrite, held to `ref` on ordinary and on extreme
 * numbers. Each chain is built around one optimization, which must change its plan. */
#include "tests/engine/layers.h"

#include <string.h>

typedef enum numbers {
    ORDINARY,
    NON_FINITE, /* a few inputs are infinite or NaN */
    HUGE_ONES,  /* a few are huge */
    WHOLE,      /* all are whole, so every sum is exact, and a Floor reads the result */
    SUBNORMAL   /* the same in units of 2^-140, and the result is scaled up */
} numbers;

/* Every pattern keeps the shape, [1, channels, side, side]. */
typedef struct chain {
    test_graph *g;
    numbers kind;
    int64_t channels, side;
} chain;

static bool is_exact(const chain *c) {
    return c->kind == WHOLE || c->kind == SUBNORMAL;
}

static void map_elements(test_value *value, float (*function)(float)) {
    float *data = value->tensor.data;
    for (int64_t i = 0; i < tc_count(&value->tensor); i++) data[i] = function(data[i]);
}

static test_value *factors(const chain *c, tc_shape shape, double bound) {
    test_value *w = weights(c->g, shape, is_exact(c) ? -1.4 : -bound, is_exact(c) ? 1.4 : bound);
    if (is_exact(c)) map_elements(w, rintf);
    return w;
}

static test_value *per_channel(const chain *c) {
    return factors(c, TC_SHAPE(c->channels, 1, 1), 1);
}

static test_value *layer(const chain *c, test_value *x, conv_shape s, int64_t pad) {
    const int64_t groups = TC_MAX(s.groups, 1), depth = s.inputs / groups * s.side * s.side;
    return TEST_OP_WITH(
        c->g, "Conv", TC_ATTRIBUTES(TC_INT("group", groups), TEST_INTS("pads", pad, pad, pad, pad)),
        x,
        factors(c, TC_SHAPE(s.outputs, s.inputs / groups, s.side, s.side), 2 / sqrt((double)depth)),
        c->kind == SUBNORMAL ? NULL : factors(c, TC_SHAPE(s.outputs), 1));
}

static test_value *any_layer(const chain *c, test_value *x) {
    const int64_t side = TEST_ONE_OF(c->g, 1, 3), groups = TEST_ONE_OF(c->g, 1, c->channels);
    return layer(c, x, (conv_shape){c->channels, c->channels, side, .groups = groups}, side / 2);
}

static test_value *slice(test_graph *g, test_value *x, int axis, int64_t start, int64_t step) {
    return TEST_OP(g, "Slice", x, TEST_INTEGERS(g, start), TEST_INTEGERS(g, INT32_MAX),
                   TEST_INTEGERS(g, axis), TEST_INTEGERS(g, step));
}

/* ---- Patterns -------------------------------------------------------------------------------- */

static test_value *dense_3x3(const chain *c, test_value *x) {
    return layer(c, x, (conv_shape){c->channels, c->channels, 3}, 1);
}

static test_value *two_layers(const chain *c, test_value *x) {
    return any_layer(c, TEST_OP(c->g, "Abs", any_layer(c, x)));
}

static test_value *epilogue(const chain *c, test_value *x) {
    test_graph *g = c->g;
    test_value *y = TEST_OP(g, "Mul", any_layer(c, x), per_channel(c));
    if (c->kind != SUBNORMAL) y = TEST_OP(g, "Sub", y, per_channel(c));
    if (test_pick(g, 0, 1)) return TEST_OP(g, "Relu", TEST_OP(g, "Add", y, x));
    return TEST_OP(g, "Add", x, TEST_OP(g, "Relu", y));
}

static test_value *padded_window(const chain *c, test_value *x) {
    test_graph *g = c->g;
    const bool pools = test_pick(g, 0, 1);
    x = TEST_OP(g, "Pad", pools ? TEST_OP(g, "Relu", any_layer(c, x)) : x,
                TEST_INTEGERS(g, 0, 0, 1, 2, 0, 0, 1, 0));
    if (!pools) return layer(c, x, (conv_shape){c->channels, c->channels, 3}, 0);
    /* ONNX leaves open whether NaN beats the padding in a maximum. */
    return TEST_OP_WITH(g, is_exact(c) ? "MaxPool" : "AveragePool",
                        TC_ATTRIBUTES(TEST_INTS("kernel_shape", 3, 3)), x);
}

static test_value *split_and_joined(const chain *c, test_value *x) {
    test_value **parts = TEST_NODE(c->g, "Split", TC_ATTRIBUTES(TC_INT("axis", 2)), 2, x,
                                   TEST_INTEGERS(c->g, 2, c->side - 2));
    return TEST_OP(c->g, "Neg", CONCAT(c->g, 2, parts[0], parts[1]));
}

static test_value *concatenated(const chain *c, test_value *x) {
    test_value *both = CONCAT(c->g, 1, any_layer(c, x), any_layer(c, x));
    return layer(c, both, (conv_shape){2 * c->channels, c->channels, 1}, 0);
}

static test_value *twins(const chain *c, test_value *x) {
    test_value *w = factors(c, TC_SHAPE(c->side, c->side), 0.5);
    return TEST_OP(c->g, "Add", TEST_OP(c->g, "MatMul", x, w),
                   TEST_OP(c->g, "Abs", TEST_OP(c->g, "MatMul", x, w)));
}

static test_value *arithmetic(const chain *c, test_value *x) {
    test_graph *g = c->g;
    test_value *y = TEST_OP(g, "Mul", TEST_OP(g, "Abs", x), per_channel(c));
    return TEST_OP(g, test_pick(g, 0, 1) ? "Max" : "Sub", y, TEST_OP(g, "Neg", x));
}

static test_value *stacked_corners(const chain *c, test_value *x) {
    test_graph *g = c->g;
    test_value *picture = slice(g, x, 1, c->channels - 3, 1), *corners[4];
    for (int i = 0; i < 4; i++)
        corners[i] =
            TEST_OP(g, "Slice", picture, TEST_INTEGERS(g, i % 2, i / 2), TEST_INTEGERS(g, 99, 99),
                    TEST_INTEGERS(g, 2, 3), TEST_INTEGERS(g, 2, 2));
    test_value *stack = CONCAT(g, 1, corners[0], corners[1], corners[2], corners[3]);
    return TEST_OP_WITH(g, "DepthToSpace", TC_ATTRIBUTES(TC_INT("blocksize", 2)),
                        layer(c, stack, (conv_shape){12, 4 * c->channels, 3}, 1));
}

static test_value *inverted_residual(const chain *c, test_value *x) {
    enum { WIDE = 72 };
    test_value *y = TEST_OP(c->g, "Relu", layer(c, x, (conv_shape){c->channels, WIDE, 1}, 0));
    y = layer(c, y, (conv_shape){WIDE, WIDE, 3, .groups = WIDE}, 1);
    return TEST_OP(c->g, "Add", x, layer(c, y, (conv_shape){WIDE, c->channels, 1}, 0));
}

static test_value *spelled_activation(const chain *c, test_value *x) {
    test_graph *g = c->g;
    x = any_layer(c, x);
    switch (test_pick(g, 0, 3)) {
    case 0: return TEST_OP(g, "Mul", x, TEST_OP(g, "Sigmoid", x));
    case 1: return TEST_OP(g, "Max", x, TEST_OP(g, "Mul", x, scalar(g, 0.1)));
    case 2: {
        test_value *gate =
            TEST_OP(g, "Clip", TEST_OP(g, "Add", x, scalar(g, 3)), scalar(g, 0), scalar(g, 6));
        return TEST_OP(g, "Div", TEST_OP(g, "Mul", x, gate), scalar(g, 6));
    }
    default: {
        test_value *gate = TEST_OP(g, "Erf", TEST_OP(g, "Div", x, scalar(g, M_SQRT2)));
        return TEST_OP(g, "Mul", TEST_OP(g, "Mul", x, scalar(g, 0.5)),
                       TEST_OP(g, "Add", gate, scalar(g, 1)));
    }
    }
}

static test_value *spelled_normalization(const chain *c, test_value *x) {
    test_graph *g = c->g;
    test_value *last = TEST_INTEGERS(g, -1);
    if (test_pick(g, 0, 1)) x = TEST_OP(g, "Sub", x, TEST_OP(g, "ReduceMean", x, last));
    test_value *variance = TEST_OP(g, "ReduceMean", TEST_OP(g, "Pow", x, scalar(g, 2)), last);
    x = TEST_OP(g, "Div", x, TEST_OP(g, "Sqrt", TEST_OP(g, "Add", variance, scalar(g, 0.1))));
    return TEST_OP(g, "Mul", x, weights(g, TC_SHAPE(c->side), 0.5, 1));
}

static test_value *resampled(const chain *c, test_value *x) {
    test_graph *g = c->g;
    x = TEST_OP_WITH(g, "Resize",
                     TC_ATTRIBUTES(TC_STRING("mode", "linear"),
                                   TC_STRING("coordinate_transformation_mode", "asymmetric")),
                     x, NULL, TEST_CONSTANT(g, TERCEL_FLOAT32, TC_SHAPE(4), 1, 1, 2, 2));
    return TEST_OP_WITH(g, "AveragePool",
                        TC_ATTRIBUTES(TEST_INTS("kernel_shape", 2, 2), TEST_INTS("strides", 2, 2)),
                        x);
}

static test_value *pyramid(const chain *c, test_value *x) {
    test_graph *g = c->g;
    test_value *coarse = slice(g, slice(g, x, 2, 0, 2), 3, 1, 2);
    test_value *up = TEST_OP(g, "Resize", layer(c, coarse, (conv_shape){c->channels, 33, 1}, 0),
                             NULL, TEST_CONSTANT(g, TERCEL_FLOAT32, TC_SHAPE(4), 1, 1, 2, 2));
    test_value *fine = any_layer(c, x);
    test_value *joined = test_pick(g, 0, 1) ? CONCAT(g, 1, up, fine) : CONCAT(g, 1, fine, up);
    test_value *y = layer(c, joined, (conv_shape){c->channels + 33, c->channels, 1}, 0);
    return TEST_OP(g, "Relu", TEST_OP(g, "Mul", y, per_channel(c)));
}

static test_value *rescaled(const chain *c, test_value *x) {
    test_graph *g = c->g;
    test_value *y = any_layer(c, x);
    y = TEST_OP(g, test_pick(g, 0, 1) ? "Relu" : "Abs", y);
    y = TEST_OP(g, "Add", TEST_OP(g, "Mul", y, scalar(g, -0.75)), scalar(g, 0.5));
    return test_pick(g, 0, 1) ? TEST_OP(g, "Add", y, x) : y;
}

static test_value *in_float16(const chain *c, test_value *x) {
    test_graph *g = c->g;
    g->tolerance.relative = 0.02;
    x = TEST_OP_WITH(g, "Cast", TC_ATTRIBUTES(TC_INT("to", TERCEL_FLOAT16)), x);
    x = TEST_OP(g, "MatMul", x,
                test_constant(g, TERCEL_FLOAT16, TC_SHAPE(c->side, c->side), -0.5, 0.5));
    return TEST_OP_WITH(g, "Cast", TC_ATTRIBUTES(TC_INT("to", TERCEL_FLOAT32)),
                        TEST_OP(g, "Tanh", x));
}

static test_value *quantized_layer(const chain *c, test_value *x) {
    test_graph *g = c->g;
    const tercel_type type = TEST_ONE_OF(g, TERCEL_INT8, TERCEL_UINT8);
    test_value *scale = scalar(g, 0.01), *zero = test_constant(g, type, TEST_SCALAR, 0, 100);
    x = TEST_OP(g, "DequantizeLinear", TEST_OP(g, "QuantizeLinear", x, scale, zero), scale, zero);
    test_value *w =
        test_constant(g, TERCEL_INT8, TC_SHAPE(c->channels, c->channels, 1, 1), -127, 127);
    return TEST_OP(g, "Conv", x, TEST_OP(g, "DequantizeLinear", w, scalar(g, 0.003)));
}

enum {
    KEEPS_WHOLE = 1,    /* it gives whole numbers for whole numbers, and scales with them */
    COMES_FIRST = 2,    /* it rounds coarsely, so its input must be the same on every path */
    NEEDS_CHANNELS = 4, /* it pays only with many channels */
    NEEDS_ROOM = 8      /* its tensors must be too large for the cache */
};

typedef struct pattern {
    const char *optimization;
    test_value *(*add)(const chain *c, test_value *x);
    unsigned traits;
} pattern;

static const pattern patterns[] = {
    {"winograd", dense_3x3, KEEPS_WHOLE | NEEDS_CHANNELS},
    {"sink-transposes", two_layers, KEEPS_WHOLE},
    {"fuse-epilogues", epilogue, KEEPS_WHOLE},
    {"fold-pads", padded_window, KEEPS_WHOLE},
    {"simplify-movement", split_and_joined, KEEPS_WHOLE},
    {"views", concatenated, KEEPS_WHOLE},
    {"merge-duplicates", twins, KEEPS_WHOLE},
    {"fuse-elementwise", arithmetic, KEEPS_WHOLE},
    {"fold-space-to-depth", stacked_corners, KEEPS_WHOLE | COMES_FIRST},
    {"chain-convolutions", inverted_residual, KEEPS_WHOLE | NEEDS_ROOM},
    {"find-activations", spelled_activation},
    {"find-normalization", spelled_normalization},
    {"expand", resampled},
    {"widen-half", in_float16, COMES_FIRST},
    {"keep-integer-weights", quantized_layer, COMES_FIRST},
    {"keep-integers", quantized_layer, COMES_FIRST},
    {"integer-layers", quantized_layer, COMES_FIRST},
    {"defer-upsampling", pyramid},
    {"finish-layers", rescaled},
};

/* ---- Chains ---------------------------------------------------------------------------------- */

static float to_whole(float x) {
    return rintf(4 * x);
}

static float to_subnormal(float x) {
    return to_whole(x) * 0x1p-140F;
}

static test_value *make_input(const chain *c) {
    test_value *x = image(c->g, 1, c->channels, c->side, c->side);
    if (is_exact(c)) map_elements(x, c->kind == WHOLE ? to_whole : to_subnormal);
    for (int i = 0; i < 2 && (c->kind == NON_FINITE || c->kind == HUGE_ONES); i++) {
        const float size = c->kind == HUGE_ONES ? 1e12F : test_pick(c->g, 0, 2) ? INFINITY : NAN;
        ((float *)x->tensor.data)[test_pick(c->g, 0, tc_count(&x->tensor) - 1)] = i ? size : -size;
    }
    return x;
}

static test_value *add_any(const chain *c, test_value *x) {
    const pattern *p;
    do p = &patterns[test_pick(c->g, 0, TC_COUNT(patterns) - 1)];
    while ((p->traits & (COMES_FIRST | NEEDS_ROOM)) || (is_exact(c) && !(p->traits & KEEPS_WHOLE)));
    return p->add(c, x);
}

/* So that one tolerance suits every element, and so that no error in an exact chain stays small. */
static void add_ending(const chain *c, test_value *y) {
    test_graph *g = c->g;
    if (c->kind == HUGE_ONES) TEST_OP(g, "Tanh", y);
    if (c->kind == WHOLE)
        TEST_OP(g, "Floor", TEST_OP(g, "Div", y, scalar(g, (double)TEST_ONE_OF(g, 3, 41, 61))));
    if (c->kind == SUBNORMAL) TEST_OP(g, "Sign", y);
    if (c->kind == SUBNORMAL) TEST_OP(g, "Mul", y, scalar(g, 0x1p120));
}

static void build_chain(test_graph *g, numbers kind, const pattern *focus) {
    const bool large = focus->traits & NEEDS_ROOM;
    chain c = {g, kind, TEST_ONE_OF(g, 5, 12, 16, 19), TEST_ONE_OF(g, 6, 8, 10)};
    if (focus->traits & NEEDS_CHANNELS)
        c = (chain){g, kind, TEST_ONE_OF(g, 29, 32), TEST_ONE_OF(g, 12, 14)};
    if (large) c = (chain){g, kind, 4, 48};
    g->tolerance = is_exact(&c) ? TEST_EXACT : (test_tolerance){.relative = 1e-4, .absolute = 1e-5};
    test_value *x = make_input(&c);
    if (!(focus->traits & COMES_FIRST) && !large && test_pick(g, 0, 1)) x = add_any(&c, x);
    x = focus->add(&c, x);
    add_ending(&c, large ? x : add_any(&c, x));
}

static const char *plan_without(test_graph *g, const char *optimization) {
    g->options.disable = optimization;
    const test_result result = test_run_target(g);
    g->options.disable = NULL;
    cr_assert_eq(result.status, TERCEL_OK, "%s", result.message);
    const char *text = "";
    for (size_t i = 0; i < result.plan.step_count; i++)
        text = test_format(g, "%s%s %s\n", text, result.steps[i].kernel, result.steps[i].output);
    return text;
}

static bool has_avx512(void) {
    test_graph *g = test_graph_create(0);
    test_output(g, image(g, 1, 1, 1, 1));
    const tercel_options wide = {TERCEL_INIT(tercel_options), .device = "cpu",
                                 .instruction_set = "avx512"};
    const bool has = test_run(g, &wide, NULL, 0).status == TERCEL_OK;
    test_graph_free(g);
    return has;
}

/* Winograd and folded constants round, so they stay out of exact chains. One fold is for wide
 * vectors alone. */
static bool should_act(numbers kind, const pattern *focus) {
    if (focus->add == dense_3x3 || focus->add == epilogue)
        return kind != WHOLE && kind != SUBNORMAL;
    return focus->add != stacked_corners || has_avx512();
}

static void try_pattern(numbers kind, const pattern *focus) {
    const int chains = !test_targets_cpu() || (focus->traits & NEEDS_ROOM) ? 1 : 8;
    int changed = 0;
    for (int i = 0; i < chains; i++) {
        test_graph *g = test_graph_create(10000U * kind + 100U * (uint64_t)(focus - patterns) + i);
        build_chain(g, kind, focus);
        test_compare(g);
        if (test_targets_cpu())
            changed += strcmp(plan_without(g, NULL), plan_without(g, focus->optimization)) != 0;
        test_graph_free(g);
    }
    if (test_targets_cpu() && should_act(kind, focus))
        cr_assert_gt(changed, chains / 4, "%s changed only %d plans of %d", focus->optimization,
                     changed, chains);
}

static void try_patterns(numbers kind) {
    /* A GPU may be asked for less precision, and its libraries' ReLU gives 0 for NaN. */
    if (kind != ORDINARY && !test_targets_cpu()) cr_skip_test("for the CPU");
    for (const pattern *p = patterns; p < patterns + TC_COUNT(patterns); p++)
        if ((kind != WHOLE && kind != SUBNORMAL) || (p->traits & KEEPS_WHOLE)) try_pattern(kind, p);
}

Test(differential, ordinary_numbers) {
    try_patterns(ORDINARY);
}

Test(differential, infinities_and_nan) {
    try_patterns(NON_FINITE);
}

Test(differential, huge_numbers) {
    try_patterns(HUGE_ONES);
}

Test(differential, whole_numbers_before_a_step) {
    try_patterns(WHOLE);
}

Test(differential, subnormal_numbers) {
    try_patterns(SUBNORMAL);
}
