/* DepthToSpace, SpaceToDepth, ReverseSequence and Trilu. */
#include "engine/graph/builder.h"
#include "engine/ops/tensor/axes.h"
#include "engine/ops/tensor/params.h"

typedef struct block_params {
    int64_t size;
    bool channels_outermost; /* the mode CRD */
} block_params;

static tc_status parse_blocks(tc_parse *p, void *params) {
    block_params *block = params;
    tc_require_attribute(p, "blocksize");
    block->size = tc_attribute_int(p, "blocksize", 1);
    block->channels_outermost = tc_attribute_choice(p, "mode", TC_CHOICES("DCR", "CRD")) == 1;
    TC_REQUIRE(block->size >= 1 && block->size <= INT32_MAX, "blocksize cannot be %" PRId64,
               block->size);
    return TERCEL_OK;
}

static tc_status expand_depth_to_space(tc_builder *b, const tc_site *site) {
    const block_params *block = site->params;
    tc_value *x = site->inputs[0];
    TC_TRY(tc_expect_rank(&x->tensor, "input", 4, 4));
    const int64_t *dims = x->tensor.shape.dims, size = block->size,
                  channels = dims[1] / (size * size);
    TC_REQUIRE(channels * size * size == dims[1],
               "the channels of %s do not fill blocks of side %" PRId64, TC_TENSOR_TEXT(&x->tensor),
               size);
    if (block->channels_outermost) {
        x = tc_emit_reshape(b, x, TC_SHAPE(dims[0], channels, size, size, dims[2], dims[3]));
        x = tc_emit_transpose(b, x, (const int[]){0, 1, 4, 2, 5, 3});
    } else {
        x = tc_emit_reshape(b, x, TC_SHAPE(dims[0], size, size, channels, dims[2], dims[3]));
        x = tc_emit_transpose(b, x, (const int[]){0, 3, 4, 1, 5, 2});
    }
    TC_TRY(b->status);
    site->outputs[0] =
        tc_emit_reshape(b, x, TC_SHAPE(dims[0], channels, dims[2] * size, dims[3] * size));
    return TERCEL_OK;
}

static tc_status expand_space_to_depth(tc_builder *b, const tc_site *site) {
    const block_params *block = site->params;
    const int64_t size = block->size;
    tc_value *x = site->inputs[0];
    TC_TRY(tc_expect_rank(&x->tensor, "input", 4, 4));
    const int64_t *dims = x->tensor.shape.dims, height = dims[2] / size, width = dims[3] / size;
    TC_REQUIRE(dims[2] % size == 0 && dims[3] % size == 0,
               "%s does not divide into blocks of side %" PRId64, TC_TENSOR_TEXT(&x->tensor), size);
    x = tc_emit_reshape(b, x, TC_SHAPE(dims[0], dims[1], height, size, width, size));
    x = tc_emit_transpose(b, x,
                          block->channels_outermost ? (const int[]){0, 1, 3, 5, 2, 4}
                                                    : (const int[]){0, 3, 5, 1, 2, 4});
    TC_TRY(b->status);
    site->outputs[0] =
        tc_emit_reshape(b, x, TC_SHAPE(dims[0], dims[1] * size * size, height, width));
    return TERCEL_OK;
}

typedef struct reverse_params {
    int batch_axis; /* time is the other of the first two */
} reverse_params;

static tc_status parse_reverse(tc_parse *p, void *params) {
    const int64_t batch = tc_attribute_int(p, "batch_axis", 1),
                  time = tc_attribute_int(p, "time_axis", 0);
    TC_REQUIRE((batch == 0 || batch == 1) && time == 1 - batch,
               "batch_axis and time_axis must be 0 and 1 in some order, not %" PRId64
               " and %" PRId64,
               batch, time);
    ((reverse_params *)params)->batch_axis = (int)batch;
    return TERCEL_OK;
}

static tc_status infer_reverse(const tc_call *call) {
    const tc_tensor *x = call->inputs[0], *lengths = call->inputs[1];
    const int batch_axis = ((const reverse_params *)call->params)->batch_axis;
    TC_TRY(tc_expect_type(x, "input", TC_ELEMENTS));
    TC_TRY(tc_expect_rank(x, "input", 2, TC_MAX_RANK));
    TC_TRY(tc_expect_type(lengths, "sequence_lens", TC_INTEGERS));
    TC_TRY(tc_expect_shape(lengths, "sequence_lens", TC_SHAPE(x->shape.dims[batch_axis])));
    return tc_infer_like_input(call);
}

static tc_status run_reverse(const tc_call *call) {
    const tc_tensor *x = call->inputs[0];
    const int batch_axis = ((const reverse_params *)call->params)->batch_axis;
    int64_t strides[TC_MAX_RANK];
    tc_shape_strides(&x->shape, strides);
    const int64_t steps = x->shape.dims[!batch_axis], step = strides[!batch_axis];
    for (int64_t n = 0; n < x->shape.dims[batch_axis]; n++) {
        const int64_t length = tc_integer_at(call->inputs[1], n), base = n * strides[batch_axis];
        TC_REQUIRE(length >= 0 && length <= steps,
                   "a sequence of %" PRId64 " steps cannot have length %" PRId64, steps, length);
        for (int64_t t = 0; t < steps; t++)
            tc_move_elements(call->outputs[0], base + t * step, x,
                             base + (t < length ? length - 1 - t : t) * step, strides[1]);
    }
    return TERCEL_OK;
}

static tc_status parse_triangle(tc_parse *p, void *params) {
    ((tc_triangle_params *)params)->upper = tc_attribute_flag(p, "upper", true);
    return TERCEL_OK;
}

static tc_status infer_triangle(const tc_call *call) {
    TC_TRY(tc_expect_type(call->inputs[0], "input", TC_ELEMENTS));
    TC_TRY(tc_expect_rank(call->inputs[0], "input", 2, TC_MAX_RANK));
    TC_TRY(tc_expect_scalar(tc_input(call, 1), "k"));
    return tc_infer_like_input(call);
}

static tc_status run_triangle(const tc_call *call) {
    const bool upper = ((const tc_triangle_params *)call->params)->upper;
    const tc_tensor *x = call->inputs[0], *y = call->outputs[0];
    const int64_t height = x->shape.dims[x->shape.rank - 2], width = tc_shape_last(&x->shape);
    const int64_t asked = tc_input(call, 1) ? tc_integer_at(call->inputs[1], 0) : 0;
    const int64_t diagonal = TC_MAX(TC_MIN(asked, width), -height), rows = tc_count(x) / width;
    tc_fill_elements(y, NULL);
    for (int64_t row = 0; row < rows; row++) {
        const int64_t edge = row % height + diagonal;
        const int64_t first = upper ? TC_MAX(edge, 0) : 0,
                      end = upper ? width : TC_MIN(edge + 1, width);
        tc_move_elements(y, row * width + first, x, row * width + first, end - first);
    }
    return TERCEL_OK;
}

TC_OPERATOR(ONNX, DepthToSpace, .since = 1, .inputs = {1, 1}, .outputs = {1, 1},
            .params_size = sizeof(block_params), .parse = parse_blocks,
            .expand = expand_depth_to_space);
TC_OPERATOR(ONNX, SpaceToDepth, .since = 1, .inputs = {1, 1}, .outputs = {1, 1},
            .params_size = sizeof(block_params), .parse = parse_blocks,
            .expand = expand_space_to_depth);
TC_OPERATOR(ONNX, ReverseSequence, .since = 10, .inputs = {2, 2}, .outputs = {1, 1},
            .params_size = sizeof(reverse_params), .parse = parse_reverse, .infer = infer_reverse,
            .run = run_reverse);
TC_OPERATOR(ONNX, Trilu, .since = 14, .inputs = {1, 2}, .outputs = {1, 1},
            .params_size = sizeof(tc_triangle_params), .parse = parse_triangle,
            .infer = infer_triangle, .run = run_triangle);
