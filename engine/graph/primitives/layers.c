/* Shape rules and costs of the primitives that only tuned backends run. The operators that expand
 * to them have checked the operands already. */
#include "engine/graph/op.h"
#include "engine/graph/primitives/primitives.h"

static tc_status set_image_output(const tc_call *call, int64_t height, int64_t width,
                                  int64_t channels) {
    const tc_tensor *x = call->inputs[0];
    TC_TRY(tc_expect_rank(x, "the image", 4, 4));
    tc_set_output(call, 0, x->type, TC_SHAPE(x->shape.dims[0], height, width, channels));
    return TERCEL_OK;
}

static tc_status infer_conv(const tc_call *call) {
    const int64_t *size = ((const tc_conv_params *)call->params)->window.output;
    TC_TRY(set_image_output(call, size[0], size[1], call->inputs[TC_IN_W]->shape.dims[0]));
    tc_finish_output(call->params, call->outputs[0]);
    return TERCEL_OK;
}

static tc_status infer_conv_transpose(const tc_call *call) {
    const tc_conv_params *conv = call->params;
    return set_image_output(call, conv->window.output[0], conv->window.output[1],
                            call->inputs[TC_IN_W]->shape.dims[1] * conv->groups);
}

static double conv_flops(const tc_call *call) {
    return 2.0 * tc_count(call->outputs[0]) * tc_shape_span(&call->inputs[TC_IN_W]->shape, 1, 4);
}

static double conv_transpose_flops(const tc_call *call) {
    return 2.0 * tc_count(call->inputs[0]) * tc_shape_span(&call->inputs[TC_IN_W]->shape, 1, 4);
}

static tc_shape chain_layer_output(const tc_call *call, int layer) {
    const int64_t *size = ((const tc_chain_params *)call->params)->layers[layer].window.output;
    return TC_SHAPE(call->inputs[0]->shape.dims[0], size[0], size[1],
                    call->inputs[layer * TC_LINEAR_INPUTS + TC_IN_W]->shape.dims[0]);
}

static tc_status infer_chain(const tc_call *call) {
    tc_set_output(call, 0, call->inputs[0]->type,
                  chain_layer_output(call, ((const tc_chain_params *)call->params)->count - 1));
    return TERCEL_OK;
}

static double chain_flops(const tc_call *call) {
    double flops = 0;
    for (int layer = 0; layer < ((const tc_chain_params *)call->params)->count; layer++) {
        const tc_shape y = chain_layer_output(call, layer);
        flops += 2.0 * tc_shape_span(&y, 0, 3) *
                 tc_count(call->inputs[layer * TC_LINEAR_INPUTS + TC_IN_W]);
    }
    return flops;
}

static tc_status infer_matmul(const tc_call *call) {
    const tc_tensor *x = call->inputs[TC_IN_X], *w = call->inputs[TC_IN_W];
    const bool transposed = ((const tc_matmul_params *)call->params)->transpose_w;
    TC_TRY(tc_expect_rank(x, "the left matrix", 2, TC_MAX_RANK));
    TC_TRY(tc_expect_rank(w, "the right matrix", 2, TC_MAX_RANK));
    tc_shape shape = x->shape, w_batch = w->shape;
    shape.rank -= 2;
    w_batch.rank -= 2;
    TC_REQUIRE(tc_shape_last(&x->shape) == w->shape.dims[w_batch.rank + transposed],
               "%s and %s cannot be multiplied", TC_TENSOR_TEXT(x), TC_TENSOR_TEXT(w));
    TC_TRY(tc_shape_broadcast(&shape, &w_batch, &shape));
    shape.dims[shape.rank++] = x->shape.dims[x->shape.rank - 2];
    shape.dims[shape.rank++] = w->shape.dims[w_batch.rank + !transposed];
    tc_set_output(call, 0, x->type, shape);
    tc_finish_output(call->params, call->outputs[0]);
    return TERCEL_OK;
}

double tc_matmul_flops(const tc_call *call) {
    return 2.0 * tc_count(call->outputs[0]) * tc_shape_last(&call->inputs[TC_IN_X]->shape);
}

static tc_status infer_pool(const tc_call *call) {
    const int64_t *size = ((const tc_pooling_params *)call->params)->window.output;
    return set_image_output(call, size[0], size[1], tc_shape_last(&call->inputs[0]->shape));
}

static tc_status infer_resize(const tc_call *call) {
    return set_image_output(call, call->inputs[TC_IN_ROWS]->shape.dims[0],
                            call->inputs[TC_IN_COLUMNS]->shape.dims[0],
                            tc_shape_last(&call->inputs[0]->shape));
}

static tc_status infer_reduce(const tc_call *call) {
    const tc_reduce_params *reduce = call->params;
    tc_shape shape = call->inputs[0]->shape;
    for (int axis = reduce->first; axis < reduce->end; axis++) shape.dims[axis] = 1;
    tc_set_output(call, 0, call->inputs[0]->type, shape);
    return TERCEL_OK;
}

#define LAYER(op_name, least, most, params, ...)                                                   \
    TC_OPERATOR(PRIM, op_name, .inputs = {least, most}, .outputs = {1, 1},                         \
                .params_size = sizeof(params), __VA_ARGS__)

LAYER(Conv, 2, TC_LINEAR_INPUTS, tc_conv_params, .infer = infer_conv, .flops = conv_flops);
LAYER(ConvTranspose, 2, TC_LINEAR_INPUTS, tc_conv_params, .infer = infer_conv_transpose,
      .flops = conv_transpose_flops);
LAYER(ConvChain, 2, TC_CHAIN_LAYERS *TC_LINEAR_INPUTS, tc_chain_params, .infer = infer_chain,
      .flops = chain_flops);
LAYER(MatMul, 2, TC_LINEAR_INPUTS, tc_matmul_params, .infer = infer_matmul,
      .flops = tc_matmul_flops);
LAYER(Pool, 1, 1, tc_pooling_params, .infer = infer_pool);
LAYER(Resize, 5, 5, tc_resize_params, .infer = infer_resize);
LAYER(Reduce, 1, 1, tc_reduce_params, .infer = infer_reduce);
LAYER(Softmax, 1, 1, tc_axis_params, .infer = tc_infer_like_input);
LAYER(LogSoftmax, 1, 1, tc_axis_params, .infer = tc_infer_like_input);
LAYER(Normalize, 1, TC_NORM_INPUTS, tc_normalize_params, .infer = tc_infer_like_input);
