/* MaxUnpool and Col2Im, which put the contents of windows back into an image. */
#include "engine/ops/image/window.h"
#include "engine/ops/tensor/axes.h"

static tc_status unpooled_shape(const tc_call *call, tc_shape *shape) {
    const tc_shape *x = &call->inputs[0]->shape;
    if (tc_input(call, 2)) {
        TC_TRY(tc_read_integers(call->inputs[2], "output_shape", shape));
        TC_REQUIRE(shape->rank == x->rank, "output_shape %s does not fit X, of shape %s",
                   TC_SHAPE_TEXT(shape), TC_SHAPE_TEXT(x));
        return TERCEL_OK;
    }
    tc_window window;
    TC_TRY(tc_fit_transposed_window(call->params, tc_spatial_shape(x), NULL, &window));
    *shape = tc_image_shape(x->dims[0], x->dims[1], &window.image);
    return TERCEL_OK;
}

static tc_status infer_unpool(const tc_call *call) {
    const tc_tensor *x = call->inputs[0];
    TC_TRY(tc_expect_type(x, "X", TC_NUMBERS));
    TC_TRY(tc_expect_rank(x, "X", 3, TC_MAX_RANK));
    TC_TRY(tc_expect_type(call->inputs[1], "I", TC_INTEGERS));
    TC_TRY(tc_expect_shape(call->inputs[1], "I", x->shape));
    call->outputs[0]->type = x->type;
    return unpooled_shape(call, &call->outputs[0]->shape);
}

/* The indices count through the output, as MaxPool's count through its input. ONNX's reference
 * code counts through the default shape even when output_shape differs, which does not undo the
 * pooling of an odd-sized image. */
static tc_status run_unpool(const tc_call *call) {
    const tc_tensor *x = call->inputs[0], *y = call->outputs[0];
    const int64_t count = tc_count(x), size = tc_count(y);
    tc_fill_elements(y, NULL);
    for (int64_t i = 0, position; i < count; i++) {
        TC_TRY(tc_position_at(call->inputs[1], i, size, &position));
        tc_move_elements(y, position, x, i, 1);
    }
    return TERCEL_OK;
}

static tc_status fit_columns(const tc_call *call, tc_window *window) {
    tc_tensor image = {call->inputs[0]->type};
    tc_shape block;
    TC_TRY(tc_read_integers(call->inputs[1], "image_shape", &image.shape));
    TC_TRY(tc_read_integers(call->inputs[2], "block_shape", &block));
    TC_REQUIRE(block.rank == image.shape.rank && block.rank <= TC_MAX_RANK - 2,
               "block_shape %s does not fit image_shape %s", TC_SHAPE_TEXT(&block),
               TC_SHAPE_TEXT(&image.shape));
    TC_TRY(tc_tensor_check(&image, SIZE_MAX));
    TC_TRY(tc_fit_window(call->params, image.shape, &block, window));
    return tc_tensor_check(&(tc_tensor){image.type, window->positions}, SIZE_MAX);
}

static tc_status infer_columns(const tc_call *call) {
    const tc_tensor *x = call->inputs[0];
    tc_window window;
    TC_TRY(tc_expect_type(x, "input", TC_SCALARS));
    TC_TRY(tc_expect_rank(x, "input", 3, 3));
    TC_TRY(fit_columns(call, &window));
    const int64_t taps = tc_shape_count(&window.kernel), channels = x->shape.dims[1] / taps;
    TC_TRY(tc_expect_shape(
        x, "input",
        TC_SHAPE(x->shape.dims[0], channels * taps, tc_shape_count(&window.positions))));
    tc_set_output(call, 0, x->type, tc_image_shape(x->shape.dims[0], channels, &window.image));
    return TERCEL_OK;
}

static tc_status run_columns(const tc_call *call) {
    const tc_tensor *x = call->inputs[0], *y = call->outputs[0];
    tc_window window;
    tc_tap *taps;
    double *sums;
    TC_TRY(fit_columns(call, &window));
    TC_TRY_MEMORY(taps = tc_allocate_taps(call->scratch, &window));
    TC_NEW(sums, call->scratch, (size_t)tc_count(y));
    const int64_t planes = tc_shape_span(&y->shape, 0, 2), positions = x->shape.dims[2];
    const int64_t pixels = tc_shape_count(&window.image), block = tc_shape_count(&window.kernel);
    for (int64_t position = 0; position < positions; position++) {
        const int64_t count = tc_list_taps(&window, position, taps);
        for (int64_t plane = 0; plane < planes; plane++)
            for (const tc_tap *tap = taps; tap < taps + count; tap++)
                sums[plane * pixels + tap->pixel] +=
                    tc_real_at(x, (plane * block + tap->weight) * positions + position);
    }
    tc_convert(TERCEL_FLOAT64, sums, y->type, y->data, tc_count(y));
    return TERCEL_OK;
}

TC_OPERATOR(ONNX, MaxUnpool, .since = 9, .inputs = {2, 3}, .outputs = {1, 1},
            .shape_inputs = TC_BIT(2), .params_size = sizeof(tc_window_spec),
            .parse = tc_parse_window, .infer = infer_unpool, .run = run_unpool);
TC_OPERATOR(ONNX, Col2Im, .since = 18, .inputs = {3, 3}, .outputs = {1, 1},
            .shape_inputs = TC_BIT(1) | TC_BIT(2), .params_size = sizeof(tc_window_spec),
            .parse = tc_parse_window, .infer = infer_columns, .run = run_columns);
