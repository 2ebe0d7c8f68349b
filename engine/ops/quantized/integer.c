/* MatMulInteger and ConvInteger. Those that the pass `keep-integers` leaves run exactly on the
 * float kernels: a product of two centred bytes is at most 255 * 255, so float32 holds any sum of
 * 256 of them. Longer sums are cut into such pieces, which are then added as integers. */
#include "engine/graph/primitives/integer.h"
#include "engine/graph/catalog.h"
#include "engine/ops/image/convolution.h"
#include "engine/ops/quantized/linear.h"

enum { EXACT_DEPTH = 256, MOST_PIECES = 128, MOST_TAPS = 128 };

/* Along which axis of each factor a vector of zero points runs. */
static const int matmul_axes[] = {-2, -1}, conv_axes[] = {1, 0};

/* The zero point of factor `index`, if it has one, in a shape that broadcasts to the factor. */
static tc_status fit_zero(const tc_call *call, size_t index, tc_tensor *zero) {
    const tc_tensor *levels = call->inputs[index], *given = tc_input(call, index + 2);
    TC_REQUIRE(tc_is_level_type(levels->type), "input %zu must be uint8 or int8, not %s", index,
               tc_type_name(levels->type));
    TC_TRY(tc_expect_same_type(given, "the zero point", levels->type));
    *zero = given ? *given : (tc_tensor){0};
    if (tc_count(zero) == 1) zero->shape.rank = 0;
    if (zero->shape.rank == 1) {
        int axis;
        TC_TRY(tc_resolve_axis(((const int *)call->op->variant)[index], levels->shape.rank, &axis));
        while (axis + zero->shape.rank < levels->shape.rank)
            zero->shape.dims[zero->shape.rank++] = 1;
    }
    TC_REQUIRE(tc_shape_broadcasts_to(&zero->shape, &levels->shape),
               "a zero point of %s does not fit %s", TC_TENSOR_TEXT(given), TC_TENSOR_TEXT(levels));
    return TERCEL_OK;
}

/* Both factors less their zero points, as int32. They get data only if there is a `pool`. */
static tc_status centre(const tc_call *call, tc_pool *pool, tc_tensor *factors) {
    for (size_t i = 0; i < 2; i++) {
        const tc_tensor *levels = call->inputs[i];
        tc_tensor zero;
        TC_TRY(fit_zero(call, i, &zero));
        factors[i] = (tc_tensor){TERCEL_INT32, levels->shape};
        if (!pool) continue;
        int32_t *centred;
        TC_NEW(centred, pool, (size_t)tc_count(levels));
        factors[i].data = centred;
        int64_t strides[TC_MAX_RANK], index[TC_MAX_RANK] = {0};
        tc_broadcast_strides(&zero, &levels->shape, strides);
        for (int64_t k = 0; k < tc_count(levels); k++, tc_index_next(&levels->shape, index)) {
            const int64_t at = tc_index_offset(levels->shape.rank, index, strides);
            centred[k] =
                (int32_t)(tc_integer_at(levels, k) - (zero.data ? tc_integer_at(&zero, at) : 0));
        }
    }
    return TERCEL_OK;
}

static tc_status call_matmul(const tc_call *call, bool runs) {
    tc_tensor factors[2];
    TC_TRY(centre(call, runs ? call->scratch : NULL, factors));
    tc_call plain = *call;
    plain.op = tc_get_op(call->settings, TC_ONNX_MatMul);
    plain.inputs = (const tc_tensor *[]){&factors[0], &factors[1]};
    plain.input_count = 2;
    return runs ? plain.op->run(&plain) : plain.op->infer(&plain);
}

static tc_status infer_matmul(const tc_call *call) {
    return call_matmul(call, false);
}

static tc_status run_matmul(const tc_call *call) {
    return call_matmul(call, true);
}

static tc_status infer_conv(const tc_call *call) {
    tc_tensor factors[2];
    tc_convolution conv;
    TC_TRY(centre(call, NULL, factors));
    TC_TRY(tc_fit_convolution(call->params, &factors[0], &factors[1], NULL, &conv));
    tc_set_output(call, 0, TERCEL_INT32, conv.result);
    return TERCEL_OK;
}

static tc_status run_conv(const tc_call *call) {
    tc_tensor factors[2];
    tc_convolution conv;
    TC_TRY(centre(call, call->scratch, factors));
    TC_TRY(tc_fit_convolution(call->params, &factors[0], &factors[1], NULL, &conv));
    return tc_convolve(call->scratch, &conv, &factors[0], &factors[1], NULL, call->outputs[0]);
}

/* Factor `index`, less its zero point, as float32. */
static tc_value *emit_centred(tc_builder *b, const tc_site *site, size_t index) {
    return tc_emit_dequantize(b, site->inputs[index], NULL, tc_site_input(site, index + 2),
                              ((const int *)site->op->variant)[index]);
}

/* The slow way, for when float32 will not do. */
static tc_value *emit_in_double(tc_builder *b, tc_op_id op, const void *params, tc_value *x,
                                tc_value *w) {
    x = tc_emit_cast(b, x, TERCEL_FLOAT64);
    return tc_emit_cast(b, TC_EMIT(b, op, params, x, tc_emit_cast(b, w, TERCEL_FLOAT64)),
                        TERCEL_INT32);
}

static bool fits_float32(const tc_builder *b, int64_t depth) {
    return depth > 0 && depth <= (int64_t)EXACT_DEPTH * MOST_PIECES &&
           b->graph->settings->precision != TERCEL_PRECISION_FP16;
}

static tc_value *emit_in_pieces(tc_builder *b, tc_value *x, tc_value *w, int64_t depth) {
    const int x_axis = x->tensor.shape.rank - 1, w_axis = TC_MAX(w->tensor.shape.rank - 2, 0);
    tc_value *sum = NULL;
    for (int64_t start = 0; b->status == TERCEL_OK && start < depth; start += EXACT_DEPTH) {
        const int64_t count = TC_MIN(depth - start, EXACT_DEPTH);
        tc_value *left = tc_emit_slice(b, x, x_axis, start, count);
        tc_value *piece = TC_OP(b, TC_ONNX_MatMul, left, tc_emit_slice(b, w, w_axis, start, count));
        piece = tc_emit_cast(b, piece, TERCEL_INT32);
        sum = sum ? TC_OP(b, TC_ONNX_Add, sum, piece) : piece;
    }
    return sum ? sum : &b->failed;
}

static tc_status expand_matmul(tc_builder *b, const tc_site *site) {
    tc_value *x = emit_centred(b, site, 0), *w = emit_centred(b, site, 1);
    const int64_t depth = tc_shape_last(&x->tensor.shape);
    site->outputs[0] = fits_float32(b, depth) ? emit_in_pieces(b, x, w, depth)
                                              : emit_in_double(b, TC_ONNX_MatMul, NULL, x, w);
    return TERCEL_OK;
}

/* What each tap of the window sees, as [N, groups, channels * taps, positions]. A convolution
 * kernel would not do here, since its fast algorithms round on the way. */
static tc_value *emit_columns(tc_builder *b, const tc_convolution *conv, tc_value *x) {
    const tc_window *window = &conv->window;
    const int64_t channels = x->tensor.shape.dims[1],
                  positions = tc_shape_count(&window->positions);
    tc_pad_params pad = {TC_PAD_CONSTANT};
    tc_copy_params view = tc_copy_whole(&x->tensor.shape);
    for (int axis = 0; axis < window->image.rank; axis++) {
        pad.begin[axis + 2] = window->pad_begin[axis];
        pad.end[axis + 2] = window->pad_end[axis];
        view.shape.dims[axis + 2] = window->positions.dims[axis];
        if (window->positions.dims[axis] > 1) view.step[axis + 2] = window->stride[axis];
    }
    x = TC_EMIT(b, TC_PRIM_Pad, &pad, x);
    tc_value *taps[MOST_TAPS];
    int64_t tap[TC_MAX_RANK] = {0}, count = 0;
    do {
        for (int axis = 0; axis < window->image.rank; axis++)
            view.start[axis + 2] = tap[axis] * window->dilation[axis];
        taps[count++] = tc_emit_reshape(b, TC_EMIT(b, TC_PRIM_Copy, &view, x),
                                        TC_SHAPE(conv->batch, channels, positions));
    } while (tc_index_next(&window->kernel, tap));
    x = tc_emit(b, TC_ONNX_Concat, &(tc_axis_params){2}, taps, (size_t)count);
    return tc_emit_reshape(b, x,
                           TC_SHAPE(conv->batch, conv->groups, conv->inputs * count, positions));
}

static tc_status expand_conv(tc_builder *b, const tc_site *site) {
    tc_value *x = emit_centred(b, site, 0), *w = emit_centred(b, site, 1);
    tc_convolution conv;
    TC_TRY(b->status);
    TC_TRY(tc_fit_convolution(site->params, &x->tensor, &w->tensor, NULL, &conv));
    const int64_t taps = tc_shape_count(&conv.window.kernel), depth = conv.inputs * taps;
    if (taps > MOST_TAPS || !fits_float32(b, depth)) {
        site->outputs[0] = emit_in_double(b, TC_ONNX_Conv, site->params, x, w);
        return TERCEL_OK;
    }
    w = tc_emit_reshape(b, w, TC_SHAPE(conv.groups, conv.outputs, depth));
    site->outputs[0] =
        tc_emit_reshape(b, emit_in_pieces(b, w, emit_columns(b, &conv, x), depth), conv.result);
    return TERCEL_OK;
}

static double conv_flops(const tc_call *call) {
    const tc_shape *w = &call->inputs[1]->shape;
    return 2.0 * tc_count(call->outputs[0]) * tc_shape_span(w, 1, w->rank);
}

TC_OPERATOR(ONNX, MatMulInteger, .since = 10, .inputs = {2, 4}, .outputs = {1, 1},
            .variant = matmul_axes, .infer = infer_matmul, .run = run_matmul,
            .expand = expand_matmul, .flops = tc_matmul_flops);
TC_OPERATOR(ONNX, ConvInteger, .since = 10, .inputs = {2, 4}, .outputs = {1, 1},
            .params_size = sizeof(tc_convolution_spec), .variant = conv_axes,
            .parse = tc_parse_convolution, .infer = infer_conv, .run = run_conv,
            .expand = expand_conv, .flops = conv_flops);
