/* The primitives of quantized networks. A dense layer goes to cuDNN, which multiplies int8 without
 * a zero point: that comes off through the bias, and is written into the padding beforehand. */
#include "cuda/kernels/integer.h"

#include "cuda/cost.h"
#include "cuda/libraries/cudnn.h"
#include "cuda/ops/batches.h"
#include "cuda/ops/integer_weights.h"
#include "cuda/ops/support.h"
#include "engine/backend/trials.h"

/* cuDNN compiles each int8 layer, for a second or more, which so few products would not repay. */
enum { LEAST_PRODUCTS_FOR_CUDNN = 1 << 20 };
/* Turing has int8 engines only for channels in such multiples, and for no pitched output. */
enum { CHANNEL_MULTIPLE = 16 };

/* The workspace holds the copy of X, then the real numbers, then cuDNN's own. */
typedef struct layer {
    tc_cudnn_plan *plan;     /* NULL for our own kernel */
    int64_t inputs, outputs; /* channels, with any spare ones for cuDNN, whose weights are zero */
    const void *weights, *scale, *bias;
    float scalars[TC_INTEGER_SCALARS];
    tc_tensor copy; /* of X, as cuDNN needs it; or no type */
    int64_t copy_at[2];
    size_t copy_bytes, real_bytes; /* the latter if our kernel does the epilogue */
} layer;

/* ---- Constants ------------------------------------------------------------------------------- */

/* SCALE and BIAS in steps of `unit`, with `offset` such steps added. */
static tc_status upload_vectors(tc_setup *setup, layer *l, double unit, double offset) {
    const tc_operands *o = &setup->operands;
    const tc_tensor *bias = tc_operand(o, TC_IN_BIAS);
    const tc_filters f = tc_filters_of(o->params, o->inputs[TC_IN_W]);
    const int32_t zero = l->plan ? tc_signed_zero(o) : 0;
    const size_t count = (size_t)l->outputs;
    float *scales, *biases;
    const int32_t *totals = NULL;
    if (zero) TC_TRY(tc_find_filter_totals(setup, &totals));
    TC_NEW(scales, setup->pool, count);
    TC_NEW(biases, setup->pool, count);
    for (int64_t c = 0; c < f.outputs; c++) {
        scales[c] = (float)(tc_real_at(o->inputs[TC_IN_SCALE], c) / unit);
        biases[c] = (float)((bias ? tc_real_at(bias, c) / unit : 0) + offset -
                            (totals ? (double)zero * totals[c] * scales[c] : 0));
    }
    TC_TRY(tc_cuda_constant_copy(setup, scales, count * sizeof *scales, &l->scale));
    return tc_cuda_constant_copy(setup, biases, count * sizeof *biases, &l->bias);
}

/* cuDNN adds the residual's levels as they are, so the sums are brought into its steps for that. */
static tc_status upload_fused_constants(tc_setup *setup, layer *l, const tc_fusion *fusion) {
    const tc_integer_conv_params *p = setup->operands.params;
    const bool adds_last = fusion->residual && fusion->epilogue.residual_last;
    const double step = p->residual.scale, to_output = (adds_last ? step : 1) / p->y.scale;
    l->scalars[TC_RESIDUAL_FACTOR] = (float)(adds_last ? 1 / step : step);
    l->scalars[TC_OUTPUT_FACTOR] = (float)to_output;
    l->scalars[TC_OUTPUT_OFFSET] =
        (float)(p->y.zero - (adds_last ? p->residual.zero * to_output : 0));
    if (!fusion->residual || adds_last) return upload_vectors(setup, l, 1, 0);
    return upload_vectors(setup, l, step, -p->residual.zero);
}

/* ---- Planning -------------------------------------------------------------------------------- */

static size_t room_for(tercel_type type, tc_shape shape) {
    return (size_t)tc_round_up((int64_t)tc_bytes(&(tc_tensor){type, shape}),
                               TC_WORKSPACE_ALIGNMENT);
}

/* cuDNN rounds only once, and after the zero point, which misrounds ties if that is odd. */
static bool can_fuse(const tc_operands *o) {
    const tc_integer_conv_params *p = o->params;
    const tc_tensor *residual = tc_operand(o, TC_IN_RESIDUAL);
    return !p->round.type && !tc_operand(o, TC_IN_TABLE_OF_LEVELS) && p->y.type != TERCEL_UINT8 &&
           p->y.zero % 2 == 0 && (!residual || (residual->type == TERCEL_INT8 && !residual->pitch));
}

/* The layer up to its bias. A batch that varies is rounded up to a power of two, through the
 * workspace, so that a few plans serve every size. Spare channels go through it too. */
static tc_status pose_problem(tc_setup *setup, layer *l, tc_cudnn_problem *problem) {
    const tc_operands *o = &setup->operands;
    const tc_tensor *x = o->inputs[TC_IN_X], *y = o->outputs[0];
    *problem = (tc_cudnn_problem){.type = TERCEL_INT8,
                                  .x = x->shape,
                                  .y = y->shape,
                                  .y_pitch = l->outputs,
                                  .groups = 1,
                                  .alignment = (int64_t)setup->queue->device->traits.view_alignment,
                                  .window = ((const tc_conv_params *)o->params)->window,
                                  .fusion = {.bias = true},
                                  .integer_output = TERCEL_FLOAT32};
    bool usual;
    TC_TRY(tc_is_usual_batch(setup, &usual));
    int64_t batch = usual ? x->shape.dims[0] : 1;
    while (batch < x->shape.dims[0]) batch *= 2;
    problem->x.dims[0] = problem->y.dims[0] = batch;
    problem->x.dims[3] = l->inputs;
    problem->y.dims[3] = l->outputs;
    tc_window2d *w = &problem->window;
    for (int axis = 0; axis < 2 && tc_signed_zero(o) != 0; axis++) {
        problem->x.dims[axis + 1] =
            TC_MAX(tc_window_reach(w, axis), x->shape.dims[axis + 1] + w->pad_begin[axis]);
        l->copy_at[axis] = w->pad_begin[axis];
        w->pad_begin[axis] = w->pad_end[axis] = 0;
    }
    if (x->type == TERCEL_INT8 && !x->pitch && tc_shape_equal(&problem->x, &x->shape))
        return TERCEL_OK;
    l->copy = (tc_tensor){.type = TERCEL_INT8, .shape = problem->x, .pitch = l->inputs};
    l->copy.shape.dims[0] = x->shape.dims[0];
    l->copy.shape.dims[3] = x->shape.dims[3];
    l->copy_bytes = room_for(TERCEL_INT8, problem->x);
    return TERCEL_OK;
}

static tc_status find_plan(tc_setup *setup, layer *l, const tc_cudnn_problem *problem) {
    return tc_cudnn_find_plan(tc_cuda_device_of(setup->queue), setup->pool, problem,
                              (tc_cudnn_search){.may_compile = true}, &l->plan);
}

static tc_status plan_fused(tc_setup *setup, layer *l, tc_cudnn_problem problem) {
    const tc_operands *o = &setup->operands;
    const tc_integer_conv_params *p = o->params;
    problem.fusion = (tc_fusion){true, tc_operand(o, TC_IN_RESIDUAL) != NULL, p->conv.epilogue};
    problem.y_pitch = tc_pitch(o->outputs[0]);
    problem.integer_output = p->y.type;
    TC_TRY(find_plan(setup, l, &problem));
    return l->plan ? upload_fused_constants(setup, l, &problem.fusion) : TERCEL_OK;
}

static tc_status plan_cudnn(tc_setup *setup, layer *l) {
    const tc_operands *o = &setup->operands;
    tc_cudnn_problem problem;
    TC_TRY(pose_problem(setup, l, &problem));
    if (can_fuse(o) && tc_shape_equal(&problem.y, &o->outputs[0]->shape))
        TC_TRY(plan_fused(setup, l, problem));
    if (l->plan) return TERCEL_OK;
    TC_TRY(find_plan(setup, l, &problem));
    l->real_bytes = room_for(TERCEL_FLOAT32, problem.y);
    l->scalars[TC_OUTPUT_FACTOR] = 1;
    return TERCEL_OK;
}

static layer with_channels_in(const tc_operands *o, int64_t multiple) {
    const tc_filters f = tc_filters_of(o->params, o->inputs[TC_IN_W]);
    return (layer){.inputs = tc_round_up(f.channels, multiple),
                   .outputs = tc_round_up(f.outputs, multiple)};
}

/* Spare channels cost a copy or the fused epilogue, so they are the second try. */
static tc_status plan_dense(tc_setup *setup, layer *l) {
    const tc_operands *o = &setup->operands;
    const layer plain = *l, padded = with_channels_in(o, CHANNEL_MULTIPLE);
    TC_TRY(plan_cudnn(setup, l));
    if (l->plan) return TERCEL_OK;
    *l = padded;
    TC_TRY(plan_cudnn(setup, l));
    if (l->plan) return TERCEL_OK;
    *l = plain;
    tc_log(setup->queue->device->settings, TERCEL_LOG_WARNING,
           "cuDNN has no int8 engine for node '%s', so it runs on a slow kernel",
           tc_node_label(o->node));
    return TERCEL_OK;
}

static tc_status prepare_conv(tc_setup *setup, bool asks_cudnn) {
    layer *l;
    TC_NEW(l, setup->pool, 1);
    *l = with_channels_in(&setup->operands, 1);
    if (asks_cudnn) TC_TRY(plan_dense(setup, l));
    setup->name = "direct_int8";
    setup->state = l;
    setup->baked_inputs = TC_BIT(TC_IN_W) | TC_BIT(TC_IN_BIAS) | TC_BIT(TC_IN_SCALE);
    if (l->plan) {
        setup->name = l->real_bytes ? "cudnn_int8+epilogue" : "cudnn_int8";
        setup->workspace_bytes = l->copy_bytes + l->real_bytes + tc_cudnn_workspace(l->plan);
    }
    if (!l->scale) TC_TRY(upload_vectors(setup, l, 1, 0));
    return l->plan ? tc_upload_filters(setup, l->outputs, l->inputs, &l->weights)
                   : tc_upload_filters_by_tap(setup, &l->weights);
}

static tc_status prepare_on_cudnn(tc_setup *setup) {
    return prepare_conv(setup, true);
}

static tc_status prepare_direct(tc_setup *setup) {
    return prepare_conv(setup, false);
}

static bool is_for_cudnn(const tc_device *device TC_UNUSED, const tc_node *node) {
    return ((const tc_conv_params *)node->params)->groups == 1 &&
           tc_products_of(node) >= LEAST_PRODUCTS_FOR_CUDNN;
}

/* The direct kernel loads both factors of every product. */
static double estimate_direct(const tc_device *device, const tc_node *node,
                              unsigned variant TC_UNUSED) {
    const tc_rates rates = tc_rates_of(device);
    return tc_cost_of_moving(device, (double)tc_node_bytes(node)) +
           8 * tc_products_of(node) / (rates.multiprocessors * rates.plain_products);
}

/* ---- Running --------------------------------------------------------------------------------- */

static tc_status run_conv(const tc_launch *launch) {
    const tc_operands *o = &launch->operands;
    const layer *l = launch->state;
    const tc_tensor *x = o->inputs[TC_IN_X], *y = o->outputs[0];
    const tc_integer_finish finish = tc_finish_of(o);
    cudaStream_t stream = tc_cuda_stream(launch);
    if (!l->plan)
        return tc_cuda_launched(
            tc_launch_integer_conv(&finish, x, l->weights, l->scale, l->bias, stream));
    char *workspace = launch->workspace;
    const tc_tensor copy = {
        .type = TERCEL_INT8, .shape = l->copy.shape, .data = workspace, .pitch = l->copy.pitch};
    const tc_tensor reals = {.type = TERCEL_FLOAT32,
                             .shape = y->shape,
                             .data = workspace ? workspace + l->copy_bytes : NULL,
                             .pitch = l->outputs};
    if (l->copy.type)
        TC_TRY(tc_cuda_launched(
            tc_launch_signed_image(x, l->copy_at, tc_signed_zero(o), &copy, stream)));
    const tc_buffers buffers = {.x = l->copy.type ? copy.data : x->data,
                                .w = l->weights,
                                .bias = l->bias,
                                .residual = finish.residual ? finish.residual->data : NULL,
                                .y = l->real_bytes ? reals.data : y->data,
                                .workspace = workspace ? (char *)reals.data + l->real_bytes : NULL,
                                .scale = l->scale,
                                .scalars = l->scalars};
    TC_TRY(tc_cudnn_execute((tc_cuda_queue *)launch->queue, l->plan, &buffers));
    return l->real_bytes ? tc_cuda_launched(tc_launch_integer_finish(&finish, &reals, stream))
                         : TERCEL_OK;
}

static tc_status run_quantize(const tc_launch *launch) {
    const tc_operands *o = &launch->operands;
    const tc_integer_conv_params params = {.y = *(const tc_levels *)o->params};
    return tc_cuda_launched(tc_launch_integer_finish(
        &(tc_integer_finish){&params, NULL, o->outputs[0]}, o->inputs[0], tc_cuda_stream(launch)));
}

static bool supports_levels(const tc_device *device TC_UNUSED, const tc_node *node) {
    return tc_is_level_type(node->inputs[0]->tensor.type);
}

static tc_status run_pool(const tc_launch *launch) {
    const tc_operands *o = &launch->operands;
    return tc_cuda_launched(tc_launch_level_pool(&((const tc_pooling_params *)o->params)->window,
                                                 o->inputs[0], o->outputs[0],
                                                 tc_cuda_stream(launch)));
}

TC_CUDA_KERNELS(integer,
                TC_KERNEL(TC_PRIM_IntegerConv, "cudnn_int8",
                          .flags = TC_PITCHED | TC_COMPILES | TC_SHARES_STATE,
                          .supports = is_for_cudnn, .prepare = prepare_on_cudnn, .run = run_conv),
                TC_KERNEL(TC_PRIM_IntegerConv, "direct_int8", .flags = TC_PITCHED,
                          .prepare = prepare_direct, .run = run_conv, .estimate = estimate_direct),
                TC_KERNEL(TC_PRIM_Quantize, "quantize", .flags = TC_PITCHED, .run = run_quantize),
                TC_KERNEL(TC_PRIM_Pool, "int8_pool", .flags = TC_PITCHED,
                          .supports = supports_levels, .run = run_pool));
