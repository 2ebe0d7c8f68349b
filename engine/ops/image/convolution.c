/* Conv, ConvTranspose, and ONNX Runtime's FusedConv. */
#include "engine/ops/image/convolution.h"

#include "engine/graph/builder.h"

#include <inttypes.h>

enum { DEEPEST_UNROLLED_KERNEL = 32, MOST_REPEATS = 8 };

tc_status tc_parse_convolution(tc_parse *p, void *params) {
    tc_convolution_spec *spec = params;
    spec->groups = tc_attribute_int(p, "group", 1);
    TC_REQUIRE(spec->groups >= 1 && spec->groups <= INT32_MAX, "there cannot be %" PRId64 " groups",
               spec->groups);
    return tc_parse_window(p, &spec->window);
}

static tc_status check_ranks(const tc_tensor *x, const tc_tensor *w) {
    TC_TRY(tc_expect_rank(x, "X", 3, TC_MAX_RANK));
    return tc_expect_rank(w, "W", x->shape.rank, x->shape.rank);
}

static tc_status check_channels(const tc_convolution *conv, const tc_tensor *x, const tc_tensor *w,
                                const tc_tensor *bias) {
    const int64_t channels = x->shape.dims[1];
    int64_t outputs;
    TC_REQUIRE(channels % conv->groups == 0 && channels / conv->groups == conv->inputs &&
                   w->shape.dims[0] % conv->groups == 0 &&
                   !__builtin_mul_overflow(conv->outputs, conv->groups, &outputs),
               "the channels of X, %s, do not fit W, %s, with group = %" PRId64, TC_TENSOR_TEXT(x),
               TC_TENSOR_TEXT(w), conv->groups);
    return tc_expect_shape(bias, "B", TC_SHAPE(outputs));
}

tc_status tc_fit_convolution(const tc_convolution_spec *spec, const tc_tensor *x,
                             const tc_tensor *w, const tc_tensor *bias, tc_convolution *conv) {
    TC_TRY(check_ranks(x, w));
    const tc_shape kernel = tc_spatial_shape(&w->shape);
    *conv = (tc_convolution){.batch = x->shape.dims[0],
                             .groups = spec->groups,
                             .inputs = w->shape.dims[1],
                             .outputs = w->shape.dims[0] / spec->groups};
    TC_TRY(check_channels(conv, x, w, bias));
    TC_TRY(tc_fit_window(&spec->window, tc_spatial_shape(&x->shape), &kernel, &conv->window));
    conv->result = tc_image_shape(conv->batch, w->shape.dims[0], &conv->window.positions);
    return TERCEL_OK;
}

static tc_status fit_transposed(const tc_convolution_spec *spec, const tc_tensor *x,
                                const tc_tensor *w, const tc_tensor *bias, tc_convolution *conv) {
    TC_TRY(check_ranks(x, w));
    const tc_shape kernel = tc_spatial_shape(&w->shape);
    *conv = (tc_convolution){.batch = x->shape.dims[0],
                             .groups = spec->groups,
                             .inputs = w->shape.dims[0] / spec->groups,
                             .outputs = w->shape.dims[1]};
    TC_TRY(check_channels(conv, x, w, bias));
    TC_TRY(tc_fit_transposed_window(&spec->window, tc_spatial_shape(&x->shape), &kernel,
                                    &conv->window));
    conv->result = tc_image_shape(conv->batch, conv->outputs * conv->groups, &conv->window.image);
    return TERCEL_OK;
}

typedef struct direction {
    tc_op_id primitive;
    __typeof__(tc_fit_convolution) *fit;
    __typeof__(tc_convolve) *convolve;
} direction;

static const direction forward = {TC_PRIM_Conv, tc_fit_convolution, tc_convolve};
static const direction transposed = {TC_PRIM_ConvTranspose, fit_transposed, tc_convolve_transposed};

static tc_status fit_call(const tc_call *call, tc_convolution *conv) {
    const direction *way = call->op->variant;
    return way->fit(call->params, call->inputs[0], call->inputs[1], tc_input(call, 2), conv);
}

static tc_status infer_conv(const tc_call *call) {
    const tercel_type type = call->inputs[0]->type;
    tc_convolution conv;
    TC_TRY(tc_expect_type(call->inputs[0], "X", TC_FLOATS));
    TC_TRY(tc_expect_same_type(call->inputs[1], "W", type));
    TC_TRY(tc_expect_same_type(tc_input(call, 2), "B", type));
    TC_TRY(fit_call(call, &conv));
    tc_set_output(call, 0, type, conv.result);
    return TERCEL_OK;
}

static tc_status run_conv(const tc_call *call) {
    const direction *way = call->op->variant;
    tc_convolution conv;
    TC_TRY(fit_call(call, &conv));
    return way->convolve(call->scratch, &conv, call->inputs[0], call->inputs[1], tc_input(call, 2),
                         call->outputs[0]);
}

static tc_window drop_depth(const tc_window *volume) {
    tc_window plane = {{2}, {2}, {2}};
    for (int axis = 0; axis < 2; axis++) {
        plane.positions.dims[axis] = volume->positions.dims[axis + 1];
        plane.kernel.dims[axis] = volume->kernel.dims[axis + 1];
        plane.stride[axis] = volume->stride[axis + 1];
        plane.dilation[axis] = volume->dilation[axis + 1];
        plane.pad_begin[axis] = volume->pad_begin[axis + 1];
        plane.pad_end[axis] = volume->pad_end[axis + 1];
    }
    return plane;
}

/* A convolution over three axes is a sum of planar ones, each with the depth as more batch. */
static tc_value *emit_volume(tc_builder *b, const tc_convolution *conv, tc_value *x, tc_value *w,
                             tc_value *bias) {
    const tc_window *volume = &conv->window, plane = drop_depth(volume);
    const tc_conv_params params = {.window = tc_planar_window(&plane, &plane.positions),
                                   .groups = conv->groups};
    const int64_t *in = x->tensor.shape.dims, *out = conv->result.dims,
                  *kernel = volume->kernel.dims;
    const tc_pad_params pad = {.begin = {0, volume->pad_begin[0]}, .end = {0, volume->pad_end[0]}};
    tc_value *sum = NULL;
    x = tc_emit_channels_last(b, x);
    if (pad.begin[1] || pad.end[1]) x = TC_EMIT(b, TC_PRIM_Pad, &pad, x);
    for (int64_t k = 0; b->status == TERCEL_OK && k < kernel[0]; k++) {
        tc_copy_params layers = tc_copy_whole(&x->tensor.shape);
        layers.shape.dims[1] = out[2];
        layers.start[1] = k * volume->dilation[0];
        layers.step[1] = out[2] > 1 ? volume->stride[0] : 1;
        tc_value *images = tc_emit_reshape(b, TC_EMIT(b, TC_PRIM_Copy, &layers, x),
                                           TC_SHAPE(out[0] * out[2], in[3], in[4], in[1]));
        tc_value *weights = tc_emit_reshape(b, tc_emit_slice(b, w, 2, k, 1),
                                            TC_SHAPE(out[1], conv->inputs, kernel[1], kernel[2]));
        tc_value *term = TC_EMIT(b, TC_PRIM_Conv, &params, images, weights, sum ? NULL : bias);
        sum = sum ? TC_OP(b, TC_ONNX_Add, sum, term) : term;
    }
    if (!sum) return NULL;
    return tc_emit_channels_first(
        b, tc_emit_reshape(b, sum, TC_SHAPE(out[0], out[2], out[3], out[4], out[1])));
}

/* With several filters for each channel, a group's matrix is a sliver. Repeating the channels makes
 * the layer plainly depthwise. */
static tc_value *repeat_channels(tc_builder *b, tc_value *x, int64_t times) {
    if (!x) return NULL;
    const int64_t *dims = x->tensor.shape.dims, count = tc_count(&x->tensor);
    tc_value *repeated =
        tc_emit_broadcast(b, tc_emit_reshape(b, x, TC_SHAPE(count, 1)), TC_SHAPE(count, times));
    return tc_emit_reshape(b, repeated, TC_SHAPE(dims[0], dims[1], dims[2], dims[3] * times));
}

static tc_status expand_conv(tc_builder *b, const tc_site *site) {
    const direction *way = site->op->variant;
    tc_value *x = site->inputs[0], *w = site->inputs[1];
    const int rank = x->tensor.shape.rank - 2;
    if (x->tensor.type != TERCEL_FLOAT32 || tc_count(&x->tensor) == 0) return TERCEL_OK;
    tc_convolution conv;
    TC_TRY(way->fit(site->params, &x->tensor, &w->tensor, NULL, &conv));
    if (rank == 3 && way == &forward && conv.window.kernel.dims[0] <= DEEPEST_UNROLLED_KERNEL)
        site->outputs[0] = emit_volume(b, &conv, x, w, tc_site_input(site, 2));
    if (rank > 2) return TERCEL_OK;
    const tc_shape output = tc_spatial_shape(&conv.result);
    tc_conv_params params = {.window = tc_planar_window(&conv.window, &output),
                             .groups = conv.groups};
    const int64_t *dims = w->tensor.shape.dims, *kernel = params.window.kernel;
    w = tc_emit_reshape(b, w, TC_SHAPE(dims[0], dims[1], kernel[0], kernel[1]));
    x = tc_emit_to_planar(b, x);
    const int64_t multiplier = dims[0] / conv.groups;
    if (way == &forward && conv.groups > 1 && dims[1] == 1 && multiplier > 1 &&
        multiplier <= MOST_REPEATS) {
        x = repeat_channels(b, x, multiplier);
        params.groups = dims[0];
    }
    tc_value *y = TC_EMIT(b, way->primitive, &params, x, w, tc_site_input(site, 2));
    site->outputs[0] = tc_emit_from_planar(b, y, rank);
    return TERCEL_OK;
}

static double conv_flops(const tc_call *call) {
    const tc_shape *w = &call->inputs[1]->shape;
    const tc_tensor *positions = call->op->variant == &forward ? call->outputs[0] : call->inputs[0];
    return 2.0 * tc_count(positions) * tc_shape_span(w, 1, w->rank);
}

typedef enum fused_activation {
    NONE,
    RELU,
    TANH,
    SIGMOID,
    LEAKY_RELU,
    CLIP,
    HARD_SIGMOID
} fused_activation;
static const char *const activations[] = {"",          "Relu", "Tanh",        "Sigmoid",
                                          "LeakyRelu", "Clip", "HardSigmoid", NULL};

typedef struct fused_params {
    tc_convolution_spec conv;
    fused_activation activation;
    float alpha, beta;
} fused_params;

static tc_status parse_fused(tc_parse *p, void *params) {
    fused_params *fused = params;
    fused->activation = (fused_activation)tc_attribute_choice(p, "activation", activations);
    const tc_floats given = tc_attribute_floats(p, "activation_params");
    static const size_t counts[] = {[LEAKY_RELU] = 1, [CLIP] = 2, [HARD_SIGMOID] = 2};
    const size_t needed = counts[fused->activation];
    TC_REQUIRE(given.count >= needed, "%s needs %zu activation_params, not %zu",
               activations[fused->activation], needed, given.count);
    if (needed > 0) fused->alpha = given.items[0];
    if (needed > 1) fused->beta = given.items[1];
    return tc_parse_convolution(p, &fused->conv);
}

static tc_value *emit_activation(tc_builder *b, const fused_params *fused, tc_value *y) {
    const tercel_type type = y->tensor.type;
    const tc_attribute alpha = TC_FLOAT("alpha", fused->alpha),
                       beta = TC_FLOAT("beta", fused->beta);
    switch (fused->activation) {
    case NONE: return y;
    case RELU: return TC_OP(b, TC_ONNX_Relu, y);
    case TANH: return TC_OP(b, TC_ONNX_Tanh, y);
    case SIGMOID: return TC_OP(b, TC_ONNX_Sigmoid, y);
    case LEAKY_RELU: return TC_OP_WITH(b, TC_ONNX_LeakyRelu, TC_ATTRIBUTES(alpha), y);
    case HARD_SIGMOID: return TC_OP_WITH(b, TC_ONNX_HardSigmoid, TC_ATTRIBUTES(alpha, beta), y);
    case CLIP:
        return TC_OP(b, TC_ONNX_Clip, y, tc_emit_scalar(b, type, fused->alpha),
                     tc_emit_scalar(b, type, fused->beta));
    }
    return y;
}

static tc_status expand_fused(tc_builder *b, const tc_site *site) {
    const fused_params *fused = site->params;
    tc_value *y =
        tc_emit(b, TC_ONNX_Conv, &fused->conv, site->inputs, TC_MIN(site->input_count, 3));
    if (tc_site_input(site, 3)) y = TC_OP(b, TC_ONNX_Add, y, site->inputs[3]);
    site->outputs[0] = emit_activation(b, fused, y);
    return TERCEL_OK;
}

static tc_status parse_transposed(tc_parse *p, void *params) {
    TC_TRY(tc_parse_convolution(p, params));
    return tc_parse_transposed_window(p, &((tc_convolution_spec *)params)->window);
}

#define CONVOLUTION(name, way, parser)                                                             \
    TC_OPERATOR(ONNX, name, .since = 1, .inputs = {2, 3}, .outputs = {1, 1},                       \
                .params_size = sizeof(tc_convolution_spec), .variant = &(way), .parse = (parser),  \
                .infer = infer_conv, .run = run_conv, .expand = expand_conv, .flops = conv_flops)

CONVOLUTION(Conv, forward, tc_parse_convolution);
CONVOLUTION(ConvTranspose, transposed, parse_transposed);
TC_OPERATOR(MS, FusedConv, .since = 1, .inputs = {2, 4}, .outputs = {1, 1},
            .params_size = sizeof(fused_params), .parse = parse_fused, .expand = expand_fused);
