/* Softmax, LogSoftmax and Hardmax. */
#include "engine/graph/attributes.h"
#include "engine/ops/math/formula.h"
#include "engine/ops/math/walk.h"

#include <math.h>

typedef enum softmax_kind { SOFTMAX, LOG_SOFTMAX, HARDMAX } softmax_kind;

typedef struct softmax_params {
    int64_t axis;
    bool flattens; /* before opset 13, it ran over the axis and all that follow */
} softmax_params;

static tc_status parse_softmax(tc_parse *p, void *params) {
    const bool flattens = p->opset < 13;
    *(softmax_params *)params =
        (softmax_params){tc_attribute_int(p, "axis", flattens ? 1 : -1), flattens};
    return TERCEL_OK;
}

static tc_status find_lanes(const softmax_params *params, const tc_shape *shape, int *axis,
                            tc_lanes *lanes) {
    TC_TRY(tc_resolve_axis(params->axis, shape->rank, axis));
    *lanes = tc_lanes_along(shape, *axis, params->flattens ? shape->rank : *axis + 1);
    return TERCEL_OK;
}

static tc_status infer_softmax(const tc_call *call) {
    int axis;
    tc_lanes lanes;
    TC_TRY(tc_expect_type(call->inputs[0], "the input", TC_FLOATS));
    TC_TRY(find_lanes(call->params, &call->inputs[0]->shape, &axis, &lanes));
    return tc_infer_like_input(call);
}

static void run_lane(softmax_kind kind, const tc_tensor *x, const tc_tensor *y, int64_t start,
                     const tc_lanes *lanes) {
    const int64_t step = lanes->stride, end = start + lanes->length * step;
    int64_t best = start;
    for (int64_t i = start; i < end && !isnan(tc_real_at(x, best)); i += step)
        if (!(tc_real_at(x, i) <= tc_real_at(x, best))) best = i; /* NaN wins, as in ArgMax */
    if (kind == HARDMAX) {
        for (int64_t i = start; i < end; i += step) tc_set_real(y, i, i == best);
        return;
    }
    const double peak = tc_real_at(x, best);
    /* The peak's own term is 1, and would round the others away. */
    double others = isfinite(peak) ? 0 : NAN;
    for (int64_t i = start; i < end; i += step)
        if (i != best) others += exp(tc_real_at(x, i) - peak);
    const double total = 1 + others, log_total = log1p(others);
    for (int64_t i = start; i < end; i += step) {
        const double shifted = tc_real_at(x, i) - peak;
        tc_set_real(y, i, kind == SOFTMAX ? exp(shifted) / total : shifted - log_total);
    }
}

static tc_status run_softmax(const tc_call *call) {
    int axis;
    tc_lanes lanes;
    TC_TRY(find_lanes(call->params, &call->inputs[0]->shape, &axis, &lanes));
    for (int64_t lane = 0; lane < lanes.count; lane++)
        run_lane(*(const softmax_kind *)call->op->variant, call->inputs[0], call->outputs[0],
                 tc_lane_start(&lanes, lane), &lanes);
    return TERCEL_OK;
}

static tc_value *emit_hardmax(tc_builder *b, tc_value *x, int axis) {
    const tc_attribute along = TC_INT("axis", axis);
    tc_value *best = TC_OP_WITH(b, TC_ONNX_ArgMax, TC_ATTRIBUTES(along, TC_INT("keepdims", 0)), x);
    return TC_OP_WITH(b, TC_ONNX_OneHot, TC_ATTRIBUTES(along), best,
                      tc_emit_integers(b, &x->tensor.shape.dims[axis], 1),
                      tc_emit_constant(b, TERCEL_FLOAT32, TC_SHAPE(2), (const float[]){0, 1}));
}

static tc_status expand_softmax(tc_builder *b, const tc_site *site) {
    tc_value *x = site->inputs[0];
    if (!tc_is_tunable(x)) return TERCEL_OK;
    int axis;
    tc_lanes lanes;
    tc_shape shape = x->tensor.shape;
    TC_TRY(find_lanes(site->params, &shape, &axis, &lanes));
    if (lanes.length != shape.dims[axis]) {
        shape.rank = axis + 1;
        shape.dims[axis] = lanes.length;
    }
    const softmax_kind kind = *(const softmax_kind *)site->op->variant;
    tc_value *y = tc_emit_reshape(b, x, shape);
    y = kind == HARDMAX ? emit_hardmax(b, y, axis)
                        : TC_EMIT(b, kind == SOFTMAX ? TC_PRIM_Softmax : TC_PRIM_LogSoftmax,
                                  &(tc_axis_params){axis}, y);
    site->outputs[0] = tc_emit_reshape(b, y, x->tensor.shape);
    return TERCEL_OK;
}

#define SOFTMAX_OP(name, kind)                                                                     \
    TC_OPERATOR(ONNX, name, .since = 1, .inputs = {1, 1}, .outputs = {1, 1},                       \
                .params_size = sizeof(softmax_params), .variant = &(const softmax_kind){kind},     \
                .parse = parse_softmax, .infer = infer_softmax, .run = run_softmax,                \
                .expand = expand_softmax)

SOFTMAX_OP(Softmax, SOFTMAX);
SOFTMAX_OP(LogSoftmax, LOG_SOFTMAX);
SOFTMAX_OP(Hardmax, HARDMAX);
