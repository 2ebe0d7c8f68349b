/* A window's taps are sampled next to each other, so on a channels-last image they are one row of
 * the product that follows. */
#include "engine/ops/image/deform.h"

#include "engine/graph/lowering.h"
#include "engine/ops/image/grid_params.h"

/* From [N,groups*taps*numbers,h,w] to [N*groups,h,w,taps,numbers]. */
static tc_value *taps_last(tc_builder *b, const tc_deformation *d, tc_value *field,
                           int64_t numbers) {
    tc_value *plane = tc_emit_onnx_slice(b, TC_OP(b, TC_ONNX_Shape, field), 0, 2, 4);
    field = TC_EMIT_ONNX_RESHAPE(b, field,
                                 TC_EMIT_LIST(b, -1, d->kernel[0] * d->kernel[1], numbers), plane);
    return tc_emit_onnx_transpose(b, field, TC_SHAPE(0, 3, 4, 1, 2));
}

/* Where the taps lie along one axis, in pixels: [N*groups,h,w,taps,1]. */
static tc_value *coordinates(tc_builder *b, const tc_deformation *d, tc_value *moves, int axis) {
    const int64_t taps = d->kernel[0] * d->kernel[1];
    tc_value *inside = tc_emit_constant(b, TERCEL_FLOAT32, TC_SHAPE(taps, 1), NULL);
    for (int64_t i = 0; b->status == TERCEL_OK && i < taps; i++) {
        const int64_t tap = axis ? i % d->kernel[1] : i / d->kernel[1];
        tc_set_real(&inside->tensor, i, (double)(tap * d->dilation[axis] - d->pad_begin[axis]));
    }
    tc_value *windows =
        tc_emit_onnx_cast(b, tc_emit_onnx_positions(b, moves, 1 + axis), TERCEL_FLOAT32);
    windows = tc_emit_onnx_unsqueeze(b, TC_PRODUCT(windows, TC_NUMBER((float)d->stride[axis])),
                                     axis ? TC_SHAPE(1, 2) : TC_SHAPE(1, 2, 3));
    return TC_SUM(tc_emit_onnx_slice(b, moves, 4, axis, axis + 1), TC_SUM(windows, inside));
}

/* In a file, the grid has to run from -1 to 1. */
static tc_value *sample(tc_builder *b, tc_value *x, tc_value *grid) {
    static const tc_grid_sample_params linear = {.taps = 2, .in_pixels = true};
    if (b->graph->form != TC_AS_WRITTEN) return TC_EMIT(b, TC_ONNX_GridSample, &linear, x, grid);
    tc_value *sides = TC_OP(b, TC_ONNX_Gather, TC_OP(b, TC_ONNX_Shape, x), TC_EMIT_LIST(b, 3, 2));
    tc_value *halves = TC_PRODUCT(tc_emit_onnx_cast(b, sides, TERCEL_FLOAT32), TC_NUMBER(0.5F));
    grid = TC_DIFFERENCE(TC_QUOTIENT(TC_SUM(grid, TC_NUMBER(0.5F)), halves), TC_NUMBER(1));
    return TC_OP(b, TC_ONNX_GridSample, x, grid);
}

tc_value *tc_emit_deformed_samples(tc_builder *b, const tc_deformation *d, tc_value *x,
                                   tc_value *offsets, tc_value *mask) {
    tc_value *moves = taps_last(b, d, offsets, 2), *shape = TC_OP(b, TC_ONNX_Shape, x);
    tc_value *grid =
        TC_EMIT_ONNX_CONCAT(b, 4, coordinates(b, d, moves, 1), coordinates(b, d, moves, 0));
    tc_value *groups =
        TC_EMIT_ONNX_RESHAPE(b, x, tc_emit_onnx_size(b, moves, 0), TC_EMIT_LIST(b, -1),
                             tc_emit_onnx_slice(b, shape, 0, 2, 4));
    tc_value *samples = sample(b, groups, tc_emit_onnx_reshape(b, grid, TC_SHAPE(0, 0, -1, 2)));
    if (mask) {
        mask = tc_emit_onnx_reshape(b, taps_last(b, d, mask, 1), TC_SHAPE(0, 0, -1));
        samples = TC_PRODUCT(samples, tc_emit_onnx_unsqueeze(b, mask, TC_SHAPE(1)));
    }
    return TC_EMIT_ONNX_RESHAPE(b, samples, tc_emit_onnx_slice(b, shape, 0, 0, 2),
                                tc_emit_onnx_size(b, samples, 2), tc_emit_onnx_size(b, samples, 3));
}

tc_value *tc_emit_deformed_layer(tc_builder *b, tc_value *samples, tc_value *w, tc_value *bias,
                                 int64_t taps, int64_t groups) {
    const int64_t window[] = {1, taps};
    return TC_OP_WITH(b, TC_ONNX_Conv,
                      TC_ATTRIBUTES(TC_INTS("kernel_shape", window, 2),
                                    TC_INTS("strides", window, 2), TC_INT("group", groups)),
                      samples, tc_emit_onnx_reshape(b, w, TC_SHAPE(0, 0, 1, taps)), bias);
}
