/* Resize in primitives: TC_PRIM_Resize for images, and weighted Gathers for other short filters. */
#include "engine/graph/builder.h"
#include "engine/graph/primitives/primitives.h"
#include "engine/ops/image/resize.h"

enum { WIDEST_GATHERED_FILTER = 4 };

static void emit_tables(tc_builder *b, const tc_filter *filter, int64_t size, tc_value **positions,
                        tc_value **shares) {
    *positions = tc_emit_constant(b, TERCEL_INT32, TC_SHAPE(size, 2), NULL);
    *shares = tc_emit_constant(b, TERCEL_FLOAT32, TC_SHAPE(size), NULL);
    int32_t *pair = (*positions)->tensor.data;
    float *share = (*shares)->tensor.data;
    for (int64_t i = 0; b->status == TERCEL_OK && i < size; i++) {
        const int64_t first = i * filter->width, last = first + filter->width - 1;
        pair[2 * i] = (int32_t)filter->sources[first];
        pair[2 * i + 1] = (int32_t)filter->sources[last];
        share[i] = last > first ? (float)filter->weights[last] : 0;
    }
}

/* The axis of the rows if two neighbouring axes of an image are all that changes, or else 0. */
static int find_rows(const tc_resize_problem *resize, const tc_tensor *x) {
    if (x->shape.rank != 4 || x->type != TERCEL_FLOAT32 || resize->change_count == 0) return 0;
    for (int rows = 2; rows >= 1; rows--)
        if (resize->changes[rows] + resize->changes[rows + 1] == resize->change_count)
            return TC_MAX(x->shape.dims[rows], x->shape.dims[rows + 1]) <= INT32_MAX ? rows : 0;
    return 0;
}

static tc_value *emit_image(tc_builder *b, const tc_resize_problem *resize,
                            const tc_filter *filters, int rows, tc_value *x) {
    const tc_resize_params params = {resize->how.interpolation == TC_NEAREST};
    tc_value *in[TC_IN_COLUMN_WEIGHTS + 1] = {rows == 2 ? tc_emit_channels_last(b, x) : x};
    for (int k = 0; k < 2; k++)
        emit_tables(b, &filters[rows + k], resize->result.dims[rows + k], &in[TC_IN_ROWS + k],
                    &in[TC_IN_ROW_WEIGHTS + k]);
    tc_value *y = tc_emit(b, TC_PRIM_Resize, &params, in, TC_COUNT(in));
    return rows == 2 ? tc_emit_channels_first(b, y) : y;
}

/* A pixel that has no weight may be infinite, so its term takes a share of the heaviest instead. */
static void share_heaviest_term(int64_t width, int64_t *sources, double *weights) {
    int64_t heaviest = 0, sharers = 1;
    for (int64_t k = 0; k < width; k++) {
        if (weights[k] > weights[heaviest]) heaviest = k;
        sharers += weights[k] == 0;
    }
    weights[heaviest] /= (double)sharers;
    for (int64_t k = 0; k < width; k++) {
        if (weights[k] != 0) continue;
        sources[k] = sources[heaviest];
        weights[k] = weights[heaviest];
    }
}

/* Term `k` of the filter's sum, for every target position at once. */
static tc_value *emit_term(tc_builder *b, const tc_filter *filter, int64_t k, int axis,
                           int64_t size, tc_value *x) {
    tc_shape along = TC_SHAPE(size);
    tc_value *sources = tc_emit_constant(b, TERCEL_INT64, along, NULL);
    while (axis + along.rank < x->tensor.shape.rank) along.dims[along.rank++] = 1;
    tc_value *weights = tc_emit_constant(b, TERCEL_FLOAT32, along, NULL);
    for (int64_t i = 0; b->status == TERCEL_OK && i < size; i++) {
        tc_set_integer(&sources->tensor, i, filter->sources[i * filter->width + k]);
        tc_set_real(&weights->tensor, i, filter->weights[i * filter->width + k]);
    }
    tc_value *picked = TC_EMIT(b, TC_ONNX_Gather, &(tc_axis_params){axis}, x, sources);
    return filter->width == 1 ? picked : TC_OP(b, TC_ONNX_Mul, picked, weights);
}

static tc_value *emit_gathers(tc_builder *b, const tc_resize_problem *resize,
                              const tc_filter *filters, tc_value *x) {
    for (int axis = resize->result.rank - 1; axis >= 0; axis--) {
        if (!filters[axis].sources) continue;
        const int64_t size = resize->result.dims[axis], width = filters[axis].width;
        for (int64_t at = 0; at < size * width; at += width)
            share_heaviest_term(width, filters[axis].sources + at, filters[axis].weights + at);
        tc_value *sum = emit_term(b, &filters[axis], 0, axis, size, x);
        for (int64_t k = 1; k < width; k++)
            sum = TC_OP(b, TC_ONNX_Add, sum, emit_term(b, &filters[axis], k, axis, size, x));
        x = sum;
    }
    return x;
}

static tc_status make_filter(tc_builder *b, const tc_resize_problem *resize, int axis,
                             tc_filter *filter) {
    static const tc_resampling unchanged = {TC_NEAREST, TC_ASYMMETRIC};
    return tc_make_filter(b->graph->pool, resize->changes[axis] ? &resize->how : &unchanged,
                          &resize->axes[axis], filter);
}

tc_status tc_emit_resizing(tc_builder *b, const tc_resize_problem *resize, tc_value *x,
                           tc_value **y) {
    tc_filter filters[TC_MAX_RANK] = {{0}};
    int64_t widest = 1;
    for (int axis = 0; axis < resize->result.rank; axis++) {
        if (!resize->changes[axis]) continue;
        TC_TRY(make_filter(b, resize, axis, &filters[axis]));
        if (filters[axis].extrapolates) return TERCEL_OK;
        widest = TC_MAX(widest, filters[axis].width);
    }
    const int rows = widest <= 2 ? find_rows(resize, &x->tensor) : 0;
    for (int axis = rows; rows && axis <= rows + 1; axis++)
        if (!filters[axis].sources) TC_TRY(make_filter(b, resize, axis, &filters[axis]));
    if (rows)
        *y = emit_image(b, resize, filters, rows, x);
    else if (widest == 1 || (x->tensor.type == TERCEL_FLOAT32 && widest <= WIDEST_GATHERED_FILTER))
        *y = emit_gathers(b, resize, filters, x);
    return TERCEL_OK;
}
