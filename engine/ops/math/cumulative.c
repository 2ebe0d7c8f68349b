/* CumSum, CumProd and LogCumSumExp. */
#include "engine/graph/primitives/primitives.h"
#include "engine/ops/math/params.h"
#include "engine/ops/math/walk.h"
#include "engine/ops/tensor/axes.h"

#include <math.h>

static tc_status parse_cumulative(tc_parse *p, void *params) {
    *(tc_cumulative_params *)params = (tc_cumulative_params){
        tc_attribute_flag(p, "exclusive", false), tc_attribute_flag(p, "reverse", false)};
    return TERCEL_OK;
}

static tc_status find_lanes(const tc_call *call, tc_lanes *lanes) {
    const tc_shape *shape = &call->inputs[0]->shape;
    TC_TRY(tc_expect_type(call->inputs[1], "the axis", TC_INTEGERS));
    TC_TRY(tc_expect_scalar(call->inputs[1], "the axis"));
    int axis;
    TC_TRY(tc_resolve_axis(tc_integer_at(call->inputs[1], 0), shape->rank, &axis));
    *lanes = tc_lanes_along(shape, axis, axis + 1);
    return TERCEL_OK;
}

static tc_status infer_cumulative(const tc_call *call) {
    tc_lanes lanes;
    TC_TRY(tc_expect_type(call->inputs[0], "x", TC_NUMBERS));
    TC_TRY(find_lanes(call, &lanes));
    return tc_infer_like_input(call);
}

static void accumulate(const tc_call *call, int64_t at, int64_t step, int64_t length) {
    const tc_tensor *x = call->inputs[0], *y = call->outputs[0];
    const bool multiplies = *(const bool *)call->op->variant,
               is_real = tc_type_is(x->type, TC_REALS);
    const bool exclusive = ((const tc_cumulative_params *)call->params)->exclusive;
    double real = multiplies;
    uint64_t integer = multiplies;
    for (int64_t i = 0; i < length; i++, at += step) {
        if (is_real) {
            const double next = multiplies ? real * tc_real_at(x, at) : real + tc_real_at(x, at);
            tc_set_real(y, at, exclusive ? real : next);
            real = next;
        } else {
            const uint64_t element = (uint64_t)tc_integer_at(x, at);
            const uint64_t next = multiplies ? integer * element : integer + element;
            tc_set_integer(y, at, (int64_t)(exclusive ? integer : next));
            integer = next;
        }
    }
}

static tc_status run_cumulative(const tc_call *call) {
    const bool reverse = ((const tc_cumulative_params *)call->params)->reverse;
    tc_lanes lanes;
    TC_TRY(find_lanes(call, &lanes));
    const int64_t first = reverse ? (lanes.length - 1) * lanes.stride : 0;
    for (int64_t lane = 0; lane < lanes.count; lane++)
        accumulate(call, tc_lane_start(&lanes, lane) + first,
                   reverse ? -lanes.stride : lanes.stride, lanes.length);
    return TERCEL_OK;
}

static tc_status find_log_lanes(const tc_call *call, tc_lanes *lanes) {
    const tc_shape *shape = &call->inputs[0]->shape;
    int axis;
    TC_TRY(tc_resolve_axis(((const tc_axis_params *)call->params)->axis, shape->rank, &axis));
    *lanes = tc_lanes_along(shape, axis, axis + 1);
    return TERCEL_OK;
}

static tc_status infer_log_sum(const tc_call *call) {
    tc_lanes lanes;
    TC_TRY(tc_expect_type(call->inputs[0], "X", TC_FLOATS));
    TC_TRY(find_log_lanes(call, &lanes));
    return tc_infer_like_input(call);
}

/* log(exp(x) + exp(y)). The difference of equal infinities would be NaN. */
static double add_logarithms(double x, double y) {
    return x == y ? x + M_LN2 : fmax(x, y) + log1p(exp(-fabs(x - y)));
}

static tc_status run_log_sum(const tc_call *call) {
    tc_lanes lanes;
    TC_TRY(find_log_lanes(call, &lanes));
    for (int64_t lane = 0; lane < lanes.count; lane++) {
        double total = -INFINITY;
        for (int64_t i = 0, at = tc_lane_start(&lanes, lane); i < lanes.length;
             i++, at += lanes.stride) {
            total = add_logarithms(total, tc_real_at(call->inputs[0], at));
            tc_set_real(call->outputs[0], at, total);
        }
    }
    return TERCEL_OK;
}

#define CUMULATIVE(name, opset, multiplies)                                                        \
    TC_OPERATOR(ONNX, name, .since = (opset), .inputs = {2, 2}, .outputs = {1, 1},                 \
                .shape_inputs = TC_BIT(1), .params_size = sizeof(tc_cumulative_params),            \
                .variant = &(const bool){multiplies}, .parse = parse_cumulative,                   \
                .infer = infer_cumulative, .run = run_cumulative)

CUMULATIVE(CumSum, 11, false);
CUMULATIVE(CumProd, 26, true);
TC_OPERATOR(ONNX, LogCumSumExp, .since = 29, .inputs = {1, 1}, .outputs = {1, 1},
            .params_size = sizeof(tc_axis_params), .parse = tc_parse_leading_axis,
            .infer = infer_log_sum, .run = run_log_sum);
