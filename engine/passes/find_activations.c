/* Recognises activations that exporters decompose into several nodes, so that they can be fused. */
#include "engine/passes/match.h"
#include "engine/passes/needs.h"
#include "engine/passes/passes.h"

#include <math.h>

static bool is_close(float value, double expected) {
    return fabs(value - expected) <= 1e-6 * fabs(expected);
}

static tc_value *activate(tc_builder *b, tc_activation f, tc_value *x) {
    return tc_emit_opcode(b, f.code, f.alpha, f.beta, x, NULL);
}

/* factor * clamp(x + offset, 0, 1 / factor) is a hard sigmoid of x. */
static tc_value *match_hard_sigmoid(const tc_value *clamped, float factor, tc_activation *f) {
    tc_operation clamp;
    tc_value *x;
    float offset;
    if (!tc_match_opcode(clamped, TC_CLAMP, &clamp) || clamp.f.alpha != 0 || !(factor > 0) ||
        !is_close(factor * clamp.f.beta, 1) || !tc_match_with_scalar(clamp.a, TC_ADD, &x, &offset))
        return NULL;
    *f = (tc_activation){TC_HARD_SIGMOID, factor, offset * factor};
    return x;
}

/* 1 + erf(x / sqrt 2) */
static bool is_gelu_gate(const tc_value *gate, const tc_value *x) {
    tc_operation erf;
    tc_value *erf_value, *source;
    float one, factor;
    return tc_match_with_scalar(gate, TC_ADD, &erf_value, &one) && one == 1 &&
           tc_match_opcode(erf_value, TC_ERF, &erf) && tc_match_scaled(erf.a, &source, &factor) &&
           source == x && is_close(factor, M_SQRT1_2);
}

/* The activation f for which factor * x * gate is f(x), if there is one. */
static bool match_gated(const tc_value *x, const tc_value *gate, float factor, tc_activation *f) {
    tc_operation o;
    if (factor == 1 && tc_match_operation(gate, &o) && o.a == x) {
        *f = (tc_activation){o.f.code == TC_SIGMOID ? TC_SILU : TC_HARD_SWISH, o.f.alpha, o.f.beta};
        return o.f.code == TC_SIGMOID || o.f.code == TC_HARD_SIGMOID;
    }
    if (match_hard_sigmoid(gate, factor, f) == x) return f->code = TC_HARD_SWISH, true;
    *f = (tc_activation){TC_GELU};
    return factor == 0.5F && is_gelu_gate(gate, x);
}

/* The joined forms multiply where the model divides, and their tails end early. */
static bool may_approximate(const tc_builder *b) {
    return !(b->needs & (TC_NEED_EXACT | TC_NEED_SUBNORMALS));
}

/* A constant factor may stand on x, on the gate, or on their product. */
static tc_value *find_gated(tc_builder *b, const tc_value *product, float factor) {
    tc_operation o;
    if (!may_approximate(b) || !tc_match_opcode(product, TC_MULTIPLY, &o)) return NULL;
    for (int swapped = 0; swapped < 2; swapped++) {
        tc_value *x = swapped ? o.b : o.a, *gate = swapped ? o.a : o.b, *inner;
        tc_activation f;
        float more;
        if (match_gated(x, gate, factor, &f)) return activate(b, f, x);
        if (tc_match_scaled(x, &inner, &more) && match_gated(inner, gate, factor * more, &f))
            return activate(b, f, inner);
        if (tc_match_scaled(gate, &inner, &more) && match_gated(x, inner, factor * more, &f))
            return activate(b, f, x);
    }
    return NULL;
}

static tc_value *find_scaled(tc_builder *b, tc_value *scaled, float factor) {
    if (factor == 1) return scaled;
    if (!may_approximate(b)) return NULL;
    tc_activation f;
    tc_value *x = match_hard_sigmoid(scaled, factor, &f);
    return x ? activate(b, f, x) : find_gated(b, scaled, factor);
}

/* One clamp inside another is one clamp. */
static tc_value *clamp(tc_builder *b, tc_value *x, float low, float high) {
    tc_operation inner;
    if (!(low <= high)) return NULL;
    if (!tc_match_opcode(x, TC_CLAMP, &inner) || !(inner.f.alpha <= inner.f.beta))
        return activate(b, (tc_activation){TC_CLAMP, low, high}, x);
    return activate(b,
                    (tc_activation){TC_CLAMP, fminf(fmaxf(inner.f.alpha, low), high),
                                    fminf(fmaxf(inner.f.beta, low), high)},
                    inner.a);
}

static tc_value *find_leaky(tc_builder *b, tc_value *x, const tc_value *other) {
    tc_value *source;
    float slope;
    const bool divides = tc_match_opcode(other, TC_DIVIDE, &(tc_operation){0});
    if ((divides && !may_approximate(b)) || !tc_match_scaled(other, &source, &slope) ||
        source != x || !(slope > 0 && slope < 1))
        return NULL;
    return activate(b, (tc_activation){TC_LEAKY_RELU, slope}, x);
}

/* Where(IsNaN(x), number, x), which PyTorch writes after the softmax of every attention. */
static tc_value *find_nan_guard(tc_builder *b, const tc_node *where) {
    const tc_node *test = tc_made_by(where->inputs[0], TC_ONNX_IsNaN);
    tc_value *x = where->inputs[2];
    float fill;
    if (!test || test->inputs[0] != x || !tc_match_scalar(where->inputs[1], &fill) ||
        !tc_shape_equal(&x->tensor.shape, &where->outputs[0]->tensor.shape))
        return NULL;
    return activate(b, (tc_activation){TC_REPLACE_NAN, fill}, x);
}

/* The kernels' SiLU is 0 below -88, where their sigmoid goes on to the last subnormal number. */
static tc_value *split_silu(tc_builder *b, tc_value *x) {
    return tc_emit_opcode(b, TC_MULTIPLY, 0, 0, x, activate(b, (tc_activation){TC_SIGMOID}, x));
}

static tc_value *find_activation(tc_builder *b, const tc_node *node,
                                 const void *argument TC_UNUSED) {
    const tc_value *y = node->outputs[0];
    tc_operation o;
    tc_value *x;
    float scalar;
    if (tc_node_is(node, TC_ONNX_Where)) return find_nan_guard(b, node);
    if (!tc_match_operation(y, &o)) return NULL;
    if (tc_match_scaled(y, &x, &scalar)) return find_scaled(b, x, scalar);
    if (tc_match_with_scalar(y, TC_MAXIMUM, &x, &scalar)) return clamp(b, x, scalar, INFINITY);
    if (tc_match_with_scalar(y, TC_MINIMUM, &x, &scalar)) return clamp(b, x, -INFINITY, scalar);
    if (tc_match_with_scalar(y, TC_PRELU, &x, &scalar) && x == o.a)
        return activate(b, (tc_activation){TC_LEAKY_RELU, scalar}, x);
    switch (o.f.code) {
    case TC_CLAMP: return clamp(b, o.a, o.f.alpha, o.f.beta);
    case TC_SILU: return b->needs & TC_NEED_SUBNORMALS ? split_silu(b, o.a) : NULL;
    case TC_MULTIPLY: return find_gated(b, y, 1);
    case TC_MAXIMUM: return (x = find_leaky(b, o.a, o.b)) ? x : find_leaky(b, o.b, o.a);
    default: return NULL;
    }
}

TC_PASS(tc_find_activations, graph, traits) {
    return tc_rewrite_nodes(graph, find_activation, NULL);
}
