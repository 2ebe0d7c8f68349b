/* The reference kernel of Resize, which works through the axes one at a time. */
#include "engine/ops/image/resize.h"
#include "engine/ops/tensor/axes.h"

#include <math.h>

/* `x` and `y` differ along `axis` only. */
static void pick_along(const tc_filter *filter, int axis, const tc_tensor *x, const tc_tensor *y) {
    const int64_t outer = tc_shape_span(&x->shape, 0, axis), from = x->shape.dims[axis];
    const size_t block = tc_shape_span(&x->shape, axis + 1, x->shape.rank) * tc_type_size(x->type);
    char *target = y->data;
    for (int64_t row = 0; row < outer; row++)
        for (int64_t i = 0; i < y->shape.dims[axis]; i++, target += block)
            tc_move_bytes(target, (const char *)x->data + (row * from + filter->sources[i]) * block,
                          block);
}

/* The same for tensors of doubles. */
static void blend_along(const tc_filter *filter, int axis, const tc_tensor *x, const tc_tensor *y) {
    const int64_t outer = tc_shape_span(&x->shape, 0, axis), width = filter->width;
    const int64_t inner = tc_shape_span(&x->shape, axis + 1, x->shape.rank);
    double *target = y->data;
    memset(target, 0, tc_bytes(y));
    for (int64_t row = 0; row < outer; row++) {
        const double *block = (const double *)x->data + row * x->shape.dims[axis] * inner;
        for (int64_t i = 0; i < y->shape.dims[axis]; i++, target += inner)
            for (int64_t k = i * width; k < (i + 1) * width; k++) {
                const double *source = block + filter->sources[k] * inner,
                             weight = filter->weights[k];
                for (int64_t j = 0; weight != 0 && j < inner; j++) target[j] += weight * source[j];
            }
    }
}

static tc_status allocate(tc_pool *pool, tc_tensor *tensor) {
    TC_TRY(tc_tensor_check(tensor, SIZE_MAX));
    TC_TRY_MEMORY(tensor->data = tc_pool_uninitialized(pool, tc_bytes(tensor), 1));
    return TERCEL_OK;
}

/* Integers round to nearest and stop at the ends of their range, which cubic kernels overshoot. */
static void store_blend(const tc_tensor *blend, const tc_tensor *y) {
    const int64_t count = tc_count(y);
    double *values = blend->data;
    if (tc_type_is(y->type, TC_INTEGERS)) {
        const bool is_signed = tc_type_is(y->type, TC_SIGNED);
        const double bound = ldexp(1, tc_type_bits(y->type) - is_signed);
        const double least = is_signed ? -bound : 0, most = floor(nextafter(bound, 0));
        for (int64_t i = 0; i < count; i++)
            values[i] = fmin(fmax(nearbyint(values[i]), least), most);
    }
    tc_convert(TERCEL_FLOAT64, values, y->type, y->data, count);
}

static void extrapolate(const tc_filter *filter, int axis, double value, const tc_tensor *y) {
    const int64_t inner = tc_shape_span(&y->shape, axis + 1, y->shape.rank), count = tc_count(y);
    for (int64_t i = 0; i < count; i++)
        if (filter->outside[i / inner % y->shape.dims[axis]]) tc_set_real(y, i, value);
}

static tc_status resize_axis(tc_pool *scratch, const tc_resize_problem *resize, int axis,
                             tc_filter *filter, tc_tensor *current) {
    tc_tensor next = *current;
    next.shape.dims[axis] = resize->axes[axis].to;
    TC_TRY(tc_make_filter(scratch, &resize->how, &resize->axes[axis], filter));
    TC_TRY(allocate(scratch, &next));
    (resize->how.interpolation == TC_NEAREST ? pick_along : blend_along)(filter, axis, current,
                                                                         &next);
    *current = next;
    return TERCEL_OK;
}

tc_status tc_resize_reference(tc_pool *scratch, const tc_resize_problem *resize, const tc_tensor *x,
                              const tc_tensor *y) {
    const bool blends = resize->how.interpolation != TC_NEAREST && resize->change_count > 0;
    tc_filter filters[TC_MAX_RANK] = {{0}};
    tc_tensor current = *x;
    if (blends) {
        current.type = TERCEL_FLOAT64;
        TC_TRY(allocate(scratch, &current));
        tc_convert(x->type, x->data, current.type, current.data, tc_count(x));
    }
    /* Axes that shrink go first, so that nothing in between is larger than both ends. */
    for (int grows = 0; grows <= 1; grows++)
        for (int axis = x->shape.rank - 1; axis >= 0; axis--)
            if (resize->changes[axis] && (y->shape.dims[axis] > x->shape.dims[axis]) == grows)
                TC_TRY(resize_axis(scratch, resize, axis, &filters[axis], &current));
    if (blends)
        store_blend(&current, y);
    else
        memcpy(y->data, current.data, tc_bytes(y));
    for (int axis = 0; axis < y->shape.rank; axis++)
        if (filters[axis].extrapolates) extrapolate(&filters[axis], axis, resize->extrapolation, y);
    return TERCEL_OK;
}
