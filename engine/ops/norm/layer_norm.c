/* LayerNormalization and RMSNormalization, and the operators that come down to them: instance and
 * group normalization, and ONNX Runtime's forms with a skip connection. */
#include "engine/graph/attributes.h"
#include "engine/graph/catalog.h"
#include "engine/ops/math/formula.h"
#include "engine/ops/math/walk.h"

#include <inttypes.h>
#include <math.h>

enum { IN_X, IN_SCALE, IN_BIAS };

typedef struct norm_params {
    int64_t axis; /* the first of those normalized */
    float epsilon;
    bool uncentered;
    tercel_type statistics_type;
    int64_t groups; /* GroupNormalization's */
} norm_params;

/* What tells the operators apart. */
typedef struct norm_kind {
    bool uncentered;
    float default_epsilon;
} norm_kind;

static tc_status parse_epsilon(tc_parse *p, void *params) {
    const norm_kind *kind = p->node->op->variant;
    *(norm_params *)params = (norm_params){
        .axis = -1,
        .epsilon = tc_attribute_float(p, "epsilon", kind->default_epsilon),
        .uncentered = kind->uncentered,
        .statistics_type = TERCEL_FLOAT32,
    };
    return TERCEL_OK;
}

static tc_status parse_statistics(tc_parse *p, norm_params *norm) {
    TC_TRY(parse_epsilon(p, norm));
    norm->statistics_type = tc_attribute_type(p, "stash_type", TERCEL_FLOAT32);
    return tc_expect_type(&(tc_tensor){norm->statistics_type}, "stash_type", TC_FLOATS);
}

static tc_status parse_layer_norm(tc_parse *p, void *params) {
    TC_TRY(parse_statistics(p, params));
    ((norm_params *)params)->axis = tc_attribute_int(p, "axis", -1);
    return TERCEL_OK;
}

static tc_status parse_group_norm(tc_parse *p, void *params) {
    TC_TRY(parse_statistics(p, params));
    ((norm_params *)params)->groups = tc_attribute_int(p, "num_groups", 0);
    return TERCEL_OK;
}

/* The mean is output 1, unless there is none: then the inverse deviation moves up. */
static size_t deviation_output(const norm_params *norm) {
    return norm->uncentered ? 1 : 2;
}

/* Scale may be absent when another operator of this file has emitted the node. */
static tc_status infer_layer_norm(const tc_call *call) {
    static const char *const names[] = {"X", "Scale", "B"};
    const norm_params *norm = call->params;
    const tc_tensor *x = call->inputs[IN_X];
    for (size_t i = 0; i < TC_COUNT(names); i++) {
        const tc_tensor *input = tc_input(call, i);
        TC_TRY(tc_expect_type(input, names[i], TC_FLOATS));
        TC_REQUIRE(!input || tc_shape_broadcasts_to(&input->shape, &x->shape),
                   "%s is %s, which does not broadcast to %s", names[i], TC_TENSOR_TEXT(input),
                   TC_SHAPE_TEXT(&x->shape));
    }
    int axis;
    TC_TRY(tc_resolve_axis(norm->axis, x->shape.rank, &axis));
    tc_shape statistics = x->shape;
    while (axis < statistics.rank) statistics.dims[axis++] = 1;
    for (size_t i = 1; i < call->output_count; i++)
        tc_set_output(call, i, norm->statistics_type, statistics);
    return tc_infer_like_input(call);
}

static void measure_row(const norm_params *norm, const tc_tensor *x, int64_t start, int64_t length,
                        double *mean, double *inverse_deviation) {
    double sum = 0, squares = 0;
    for (int64_t i = start; i < start + length; i++) sum += tc_real_at(x, i);
    *mean = norm->uncentered ? 0 : sum / (double)length;
    for (int64_t i = start; i < start + length; i++)
        squares += (tc_real_at(x, i) - *mean) * (tc_real_at(x, i) - *mean);
    *inverse_deviation = 1 / sqrt(squares / (double)length + norm->epsilon);
}

static tc_status run_layer_norm(const tc_call *call) {
    const norm_params *norm = call->params;
    const tc_tensor *x = call->inputs[IN_X], *scale = tc_input(call, IN_SCALE),
                    *bias = tc_input(call, IN_BIAS);
    const tc_tensor *means = norm->uncentered ? NULL : tc_output(call, 1);
    const tc_tensor *deviations = tc_output(call, deviation_output(norm));
    int axis;
    TC_TRY(tc_resolve_axis(norm->axis, x->shape.rank, &axis));
    const tc_lanes rows = tc_lanes_along(&x->shape, axis, x->shape.rank);
    tc_walk w = TC_WALK(&x->shape, scale, bias);
    for (int64_t row = 0; row < rows.count; row++) {
        double mean, inverse_deviation;
        measure_row(norm, x, row * rows.length, rows.length, &mean, &inverse_deviation);
        for (int64_t i = 0; i < rows.length; i++, tc_walk_next(&w)) {
            double y = (tc_real_at(x, w.position) - mean) * inverse_deviation;
            if (scale) y *= tc_real_at(scale, w.at[0]);
            tc_set_real(call->outputs[0], w.position, bias ? y + tc_real_at(bias, w.at[1]) : y);
        }
        if (means) tc_set_real(means, row, mean);
        if (deviations) tc_set_real(deviations, row, inverse_deviation);
    }
    return TERCEL_OK;
}

/* Only training wants them, so they are computed on the side, and usually removed as unused. */
static void emit_statistics(tc_builder *b, const tc_site *site, int axis) {
    const norm_params *norm = site->params;
    tc_value *x = site->inputs[IN_X];
    const tc_reduce_params average = {TC_REDUCE_MEAN, axis, x->tensor.shape.rank};
    if (!norm->uncentered) {
        tc_value *mean = TC_EMIT(b, TC_PRIM_Reduce, &average, x);
        site->outputs[1] = tc_emit_cast(b, mean, norm->statistics_type);
        x = tc_emit_binary(b, TC_SUBTRACT, x, mean);
    }
    tc_value *variance = TC_EMIT(b, TC_PRIM_Reduce, &average, tc_emit_binary(b, TC_MULTIPLY, x, x));
    tc_value *inverse = tc_emit_unary(
        b, TC_RECIPROCAL, tc_emit_unary(b, TC_SQRT, tc_emit_plus(b, variance, norm->epsilon)));
    tc_site_set_output(site, deviation_output(norm),
                       tc_emit_cast(b, inverse, norm->statistics_type));
}

/* Scale or B as a vector for the primitive, or NULL if it is not laid out exactly like a row. */
static tc_value *emit_row_vector(tc_builder *b, tc_value *value, const tc_shape *shape, int axis) {
    if (!value) return NULL;
    const tc_shape *own = &value->tensor.shape;
    const int64_t length = tc_shape_span(shape, axis, shape->rank);
    const int leading = TC_MAX(own->rank - (shape->rank - axis), 0);
    if (tc_shape_count(own) != length || tc_shape_span(own, 0, leading) != 1) return NULL;
    return tc_emit_reshape(b, tc_emit_cast(b, value, TERCEL_FLOAT32), TC_SHAPE(length));
}

static tc_status expand_layer_norm(tc_builder *b, const tc_site *site) {
    const norm_params *norm = site->params;
    tc_value *x = site->inputs[IN_X], *scale = tc_site_input(site, IN_SCALE),
             *bias = tc_site_input(site, IN_BIAS);
    if (!tc_is_tunable(x)) return TERCEL_OK;
    const tc_shape *shape = &x->tensor.shape;
    int axis;
    TC_TRY(tc_resolve_axis(norm->axis, shape->rank, &axis));
    tc_shape rows = *shape;
    rows.rank = axis + 1;
    rows.dims[axis] = tc_shape_span(shape, axis, shape->rank);
    tc_value *row_scale = emit_row_vector(b, scale, shape, axis);
    tc_value *row_bias = row_scale ? emit_row_vector(b, bias, shape, axis) : NULL;
    const tc_normalize_params params = {.epsilon = norm->epsilon, .uncentered = norm->uncentered};
    tc_value *y =
        TC_EMIT(b, TC_PRIM_Normalize, &params, tc_emit_reshape(b, x, rows), row_scale, row_bias);
    y = tc_emit_reshape(b, y, *shape);
    if (scale && !row_scale)
        y = tc_emit_binary(b, TC_MULTIPLY, y, tc_emit_cast(b, scale, TERCEL_FLOAT32));
    if (bias && !row_bias) y = tc_emit_binary(b, TC_ADD, y, tc_emit_cast(b, bias, TERCEL_FLOAT32));
    site->outputs[0] = y;
    if (site->output_count > 1) emit_statistics(b, site, axis);
    return TERCEL_OK;
}

/* Until opset 21, GroupNormalization had a scale and a bias for each group, not each channel. */
static tc_status emit_per_channel(tc_builder *b, tc_op_id op, const char *what, tc_value *operand,
                                  int64_t groups, tc_value **y) {
    const tc_shape *shape = &(*y)->tensor.shape;
    TC_TRY(tc_expect_type(&operand->tensor, what, TC_FLOATS));
    operand = tc_emit_cast(b, operand, (*y)->tensor.type);
    const int64_t channels = shape->dims[1];
    if (groups > 0 && tc_shape_equal(&operand->tensor.shape, &TC_SHAPE(groups)))
        operand = tc_emit_broadcast(b, tc_emit_reshape(b, operand, TC_SHAPE(groups, 1)),
                                    TC_SHAPE(groups, channels / groups));
    else if (b->status == TERCEL_OK)
        TC_TRY(tc_expect_shape(&operand->tensor, what, TC_SHAPE(channels)));
    tc_shape column = {shape->rank - 1, {channels}};
    for (int k = 1; k < column.rank; k++) column.dims[k] = 1;
    *y = TC_OP(b, op, *y, tc_emit_reshape(b, operand, column));
    return b->status;
}

static tc_status expand_groups(tc_builder *b, const tc_site *site, int64_t groups) {
    const tc_tensor *x = &site->inputs[IN_X]->tensor;
    TC_TRY(tc_expect_type(x, "X", TC_FLOATS));
    TC_TRY(tc_expect_rank(x, "X", 2, TC_MAX_RANK));
    const int64_t length = tc_shape_span(&x->shape, 1, x->shape.rank) / TC_MAX(groups, 1);
    const norm_params rows = {-1, ((const norm_params *)site->params)->epsilon};
    tc_value *y = tc_emit_reshape(b, tc_emit_widened(b, site->inputs[IN_X]),
                                  TC_SHAPE(x->shape.dims[0], groups, length));
    y = tc_emit_reshape(b, TC_EMIT(b, TC_ONNX_LayerNormalization, &rows, y), x->shape);
    TC_TRY(b->status);
    TC_TRY(emit_per_channel(b, TC_ONNX_Mul, "the scale", site->inputs[IN_SCALE], groups, &y));
    TC_TRY(emit_per_channel(b, TC_ONNX_Add, "the bias", site->inputs[IN_BIAS], groups, &y));
    site->outputs[0] = tc_emit_cast(b, y, x->type);
    return TERCEL_OK;
}

static tc_status expand_instance_norm(tc_builder *b, const tc_site *site) {
    return expand_groups(b, site, site->inputs[IN_X]->tensor.shape.dims[1]);
}

static tc_status expand_group_norm(tc_builder *b, const tc_site *site) {
    const int64_t groups = ((const norm_params *)site->params)->groups;
    const tc_tensor *x = &site->inputs[IN_X]->tensor;
    TC_REQUIRE(groups > 0 && x->shape.rank >= 2 && x->shape.dims[1] % groups == 0,
               "num_groups is %" PRId64 ", which does not divide the channels of %s", groups,
               TC_TENSOR_TEXT(x));
    return expand_groups(b, site, groups);
}

/* Inputs: X, skip, gamma, beta unless it is simplified, and a bias that joins the sum.
 * Outputs: Y, the mean, the inverse deviation and the sum. */
static tc_status expand_skip_norm(tc_builder *b, const tc_site *site) {
    const norm_params *norm = site->params;
    tc_value *beta = norm->uncentered ? NULL : tc_site_input(site, 3);
    tc_value *bias = tc_site_input(site, norm->uncentered ? 3 : 4);
    tc_value *sum = TC_OP(b, TC_ONNX_Add, site->inputs[0], site->inputs[1]), *results[3];
    if (bias) sum = TC_OP(b, TC_ONNX_Add, sum, bias);
    const size_t count = site->output_count > 1 ? deviation_output(norm) + 1 : 1;
    tc_emit_outputs(b, tc_get_op(b->graph->settings, TC_ONNX_LayerNormalization), norm,
                    TC_VALUES(sum, site->inputs[2], beta), results, count);
    site->outputs[0] = results[0];
    if (count == 1) return TERCEL_OK;
    site->outputs[1] = norm->uncentered ? tc_emit_constant(b, results[1]->tensor.type,
                                                           results[1]->tensor.shape, NULL)
                                        : results[1];
    tc_site_set_output(site, 2, results[count - 1]);
    tc_site_set_output(site, 3, sum);
    return TERCEL_OK;
}

#define NORM(domain, name, opset, least, most, output_count, uncentered, epsilon, ...)             \
    TC_OPERATOR(domain, name, .since = (opset), .inputs = {least, most},                           \
                .outputs = {1, output_count}, .params_size = sizeof(norm_params),                  \
                .variant = &(const norm_kind){uncentered, epsilon}, __VA_ARGS__)
#define LAYER_NORM(name, since, inputs, outputs, uncentered)                                       \
    NORM(ONNX, name, since, 2, inputs, outputs, uncentered, 1e-5F, .parse = parse_layer_norm,      \
         .infer = infer_layer_norm, .run = run_layer_norm, .expand = expand_layer_norm)
#define SKIP_NORM(name, inputs, uncentered)                                                        \
    NORM(MS, name, 1, 3, inputs, 4, uncentered, 1e-12F, .parse = parse_epsilon,                    \
         .expand = expand_skip_norm)

/* ONNX Runtime's optimizer writes these two into ONNX's own domain, at any opset. */
LAYER_NORM(LayerNormalization, 1, 3, 3, false);
LAYER_NORM(SimplifiedLayerNormalization, 1, 2, 2, true);
LAYER_NORM(RMSNormalization, 23, 2, 1, true);
NORM(ONNX, InstanceNormalization, 1, 3, 3, 1, false, 1e-5F, .parse = parse_epsilon,
     .expand = expand_instance_norm);
NORM(ONNX, GroupNormalization, 18, 3, 3, 1, false, 1e-5F, .parse = parse_group_norm,
     .expand = expand_group_norm);
SKIP_NORM(SkipLayerNormalization, 5, false);
SKIP_NORM(SkipSimplifiedLayerNormalization, 4, true);
