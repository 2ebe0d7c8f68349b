/* Window attributes, output sizes, and the taps of a position. */
#include "engine/ops/image/window.h"

#include "engine/graph/builder.h"

#include <inttypes.h>

/* The bound keeps a product of two such numbers, plus a tensor's size, inside int64. */
static tc_status read_list(tc_parse *p, const char *name, int64_t least, tc_ints *list) {
    *list = tc_attribute_ints(p, name);
    for (size_t i = 0; i < list->count; i++)
        TC_REQUIRE(list->items[i] >= least && list->items[i] <= INT32_MAX,
                   "'%s' holds %" PRId64 ", but must be from %" PRId64 " to %d", name,
                   list->items[i], least, INT32_MAX);
    return TERCEL_OK;
}

tc_status tc_parse_window(tc_parse *p, void *params) {
    tc_window_spec *spec = params;
    if (*tc_attribute_string(p, "auto_pad", ""))
        spec->auto_pad = (tc_auto_pad)tc_attribute_choice(
            p, "auto_pad", TC_CHOICES("NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"));

    TC_TRY(read_list(p, "kernel_shape", 1, &spec->kernel));
    TC_TRY(read_list(p, "strides", 1, &spec->strides));
    TC_TRY(read_list(p, "dilations", 1, &spec->dilations));
    return read_list(p, "pads", 0, &spec->pads);
}

tc_status tc_parse_transposed_window(tc_parse *p, tc_window_spec *spec) {
    TC_TRY(read_list(p, "output_padding", 0, &spec->output_padding));
    return read_list(p, "output_shape", 0, &spec->output_shape);
}

tc_shape tc_spatial_shape(const tc_shape *shape) {
    tc_shape spatial = {0};
    for (int axis = 2; axis < shape->rank; axis++) spatial.dims[spatial.rank++] = shape->dims[axis];
    return spatial;
}

tc_shape tc_image_shape(int64_t batch, int64_t channels, const tc_shape *spatial) {
    tc_shape shape = TC_SHAPE(batch, channels);
    for (int axis = 0; axis < spatial->rank; axis++) shape.dims[shape.rank++] = spatial->dims[axis];
    return shape;
}

static tc_status expect_length(tc_ints list, const char *name, int length) {
    TC_REQUIRE(list.count == 0 || list.count == (size_t)length,
               "'%s' must have %d entries, not %zu", name, length, list.count);
    return TERCEL_OK;
}

static int64_t entry_or(tc_ints list, int index, int64_t fallback) {
    return list.count ? list.items[index] : fallback;
}

/* All but the sizes of the image and of the positions. */
static tc_status start_window(const tc_window_spec *spec, int rank, const tc_shape *kernel,
                              tc_window *w) {
    TC_REQUIRE(rank >= 1, "X must have a batch axis, a channel axis and at least one more");
    TC_REQUIRE(kernel || spec->kernel.count, "the attribute 'kernel_shape' is required");
    TC_TRY(expect_length(spec->kernel, "kernel_shape", rank));
    TC_TRY(expect_length(spec->strides, "strides", rank));
    TC_TRY(expect_length(spec->dilations, "dilations", rank));
    TC_TRY(expect_length(spec->pads, "pads", 2 * rank));
    *w = (tc_window){{rank}, {rank}, {rank}};
    const tc_ints pads = spec->auto_pad == TC_PADS_GIVEN ? spec->pads : (tc_ints){0};
    for (int axis = 0; axis < rank; axis++) {
        const int64_t size = kernel ? kernel->dims[axis] : spec->kernel.items[axis];
        TC_REQUIRE(size >= 1 && size <= INT32_MAX, "a kernel cannot have size %" PRId64, size);
        TC_REQUIRE(size == entry_or(spec->kernel, axis, size),
                   "kernel_shape holds %" PRId64 " where the weights have size %" PRId64,
                   spec->kernel.items[axis], size);
        w->kernel.dims[axis] = size;
        w->stride[axis] = entry_or(spec->strides, axis, 1);
        w->dilation[axis] = entry_or(spec->dilations, axis, 1);
        w->pad_begin[axis] = entry_or(pads, axis, 0);
        w->pad_end[axis] = entry_or(pads, rank + axis, 0);
    }
    TC_TRY_IN(tc_tensor_check(&(tc_tensor){TERCEL_FLOAT32, w->kernel}, SIZE_MAX), "the kernel");
    return TERCEL_OK;
}

static int64_t reach(const tc_window *w, int axis) {
    return (w->kernel.dims[axis] - 1) * w->dilation[axis] + 1;
}

static bool pads_to_same(const tc_window_spec *spec) {
    return spec->auto_pad == TC_SAME_UPPER || spec->auto_pad == TC_SAME_LOWER;
}

static void share_padding(const tc_window_spec *spec, int64_t total, int axis, tc_window *w) {
    total = TC_MAX(total, 0);
    w->pad_begin[axis] = spec->auto_pad == TC_SAME_UPPER ? total / 2 : total - total / 2;
    w->pad_end[axis] = total - w->pad_begin[axis];
}

static tc_status fit_axis(const tc_window_spec *spec, int axis, tc_window *w) {
    const int64_t size = w->image.dims[axis], stride = w->stride[axis];
    int64_t *count = &w->positions.dims[axis];
    if (pads_to_same(spec)) {
        *count = tc_divide_up(size, stride);
        share_padding(spec, (*count - 1) * stride + reach(w, axis) - size, axis, w);
        return TERCEL_OK;
    }
    const int64_t padded = size + w->pad_begin[axis] + w->pad_end[axis];
    const int64_t room = padded - reach(w, axis);
    const int64_t travel = room + (spec->ceil_mode && room > 0 ? stride - 1 : 0);
    /* As in ONNX's shape inference and in ONNX Runtime, a negative quotient is rounded up. */
    *count = travel / stride + 1;
    TC_REQUIRE(room >= 0 || size == 0 || (spec->may_overhang && *count >= 0),
               "the window spans %" PRId64 " on axis %d, where the padded image has only %" PRId64,
               reach(w, axis), axis + 2, padded);
    if (size == 0 && room < 0) *count = 0;
    /* Rounding up adds no window that would start past the image. */
    if (spec->ceil_mode && *count > 0 && (*count - 1) * stride >= size + w->pad_begin[axis])
        --*count;
    return TERCEL_OK;
}

tc_status tc_fit_window(const tc_window_spec *spec, tc_shape image, const tc_shape *kernel,
                        tc_window *window) {
    TC_TRY(start_window(spec, image.rank, kernel, window));
    window->image = image;
    for (int axis = 0; axis < image.rank; axis++) TC_TRY(fit_axis(spec, axis, window));
    return TERCEL_OK;
}

void tc_pad_to_window(tc_window *window) {
    for (int axis = 0; axis < window->image.rank; axis++) {
        const int64_t missing =
            reach(window, axis) - window->pad_begin[axis] - window->image.dims[axis];
        window->pad_end[axis] = TC_MAX(window->pad_end[axis], missing);
    }
}

static tc_status fit_transposed_axis(const tc_window_spec *spec, int axis, tc_window *w) {
    const int64_t count = w->positions.dims[axis], stride = w->stride[axis];
    TC_REQUIRE(count <= INT32_MAX / 2, "axis %d of X, of size %" PRId64 ", is too long", axis + 2,
               count);
    const int64_t full =
        (count - 1) * stride + reach(w, axis) + entry_or(spec->output_padding, axis, 0);
    const tc_ints asked = spec->output_shape;
    int64_t *size = &w->image.dims[axis];
    if (asked.count || pads_to_same(spec)) {
        *size = asked.count ? asked.items[asked.count - w->image.rank + axis] : count * stride;
        share_padding(spec, full - *size, axis, w);
    } else {
        *size = full - w->pad_begin[axis] - w->pad_end[axis];
    }
    TC_REQUIRE(*size >= 0, "the pads of axis %d are longer than the output's %" PRId64, axis + 2,
               full);
    return TERCEL_OK;
}

tc_status tc_fit_transposed_window(const tc_window_spec *spec, tc_shape positions,
                                   const tc_shape *kernel, tc_window *window) {
    const int rank = positions.rank;
    TC_TRY(start_window(spec, rank, kernel, window));
    TC_TRY(expect_length(spec->output_padding, "output_padding", rank));
    /* Some exporters list the batch and the channels too. */
    if (spec->output_shape.count != (size_t)rank + 2)
        TC_TRY(expect_length(spec->output_shape, "output_shape", rank));
    window->positions = positions;
    for (int axis = 0; axis < rank; axis++) TC_TRY(fit_transposed_axis(spec, axis, window));
    return TERCEL_OK;
}

tc_tap *tc_allocate_taps(tc_pool *pool, const tc_window *window) {
    size_t most = 1;
    for (int axis = 0; axis < window->image.rank; axis++)
        most *= (size_t)TC_MAX(TC_MIN(window->kernel.dims[axis], window->image.dims[axis]), 1);
    return tc_pool_uninitialized(pool, most, sizeof(tc_tap));
}

/* How many of an axis's taps lie before `bound`, in a window that starts at `origin`. */
static int64_t taps_before(const tc_window *w, int axis, int64_t origin, int64_t bound) {
    if (bound <= origin) return 0;
    return TC_MIN((bound - origin - 1) / w->dilation[axis] + 1, w->kernel.dims[axis]);
}

static void locate(const tc_window *w, int64_t position, int64_t *origin) {
    for (int axis = w->positions.rank - 1; axis >= 0; axis--) {
        origin[axis] = position % w->positions.dims[axis] * w->stride[axis] - w->pad_begin[axis];
        position /= w->positions.dims[axis];
    }
}

int64_t tc_list_taps(const tc_window *window, int64_t position, tc_tap *taps) {
    int64_t origin[TC_MAX_RANK] = {0}, count = 1;
    locate(window, position, origin);
    taps[0] = (tc_tap){0, 0};
    for (int axis = 0; axis < window->image.rank; axis++) {
        const int64_t size = window->image.dims[axis],
                      first = taps_before(window, axis, origin[axis], 0);
        const int64_t length = taps_before(window, axis, origin[axis], size) - first;
        /* Each tap so far becomes `length` of them; going backwards lets that happen in place. */
        for (int64_t i = count - 1; i >= 0; i--) {
            const tc_tap outer = taps[i];
            for (int64_t k = first; k < first + length; k++)
                taps[i * length + k - first] =
                    (tc_tap){outer.weight * window->kernel.dims[axis] + k,
                             outer.pixel * size + origin[axis] + k * window->dilation[axis]};
        }
        count *= length;
    }
    return count;
}

int64_t tc_count_padded_taps(const tc_window *window, int64_t position) {
    int64_t origin[TC_MAX_RANK] = {0}, count = 1;
    locate(window, position, origin);
    for (int axis = 0; axis < window->image.rank; axis++)
        count *= taps_before(window, axis, origin[axis],
                             window->image.dims[axis] + window->pad_end[axis]);
    return count;
}

bool tc_window_always_overlaps(const tc_window *window) {
    for (int axis = 0; axis < window->image.rank; axis++) {
        const int64_t size = window->image.dims[axis], begin = window->pad_begin[axis];
        const int64_t last = (window->positions.dims[axis] - 1) * window->stride[axis] - begin;
        if (begin >= reach(window, axis) || last >= size || window->dilation[axis] > size)
            return false;
    }
    return true;
}

tc_window2d tc_planar_window(const tc_window *window, const tc_shape *output) {
    tc_window2d planar = {.kernel = {1}, .stride = {1}, .dilation = {1}, .output = {1}};
    for (int axis = 0; axis < output->rank; axis++) {
        const int k = axis + 2 - output->rank;
        planar.kernel[k] = window->kernel.dims[axis];
        planar.stride[k] = window->stride[axis];
        planar.dilation[k] = planar.kernel[k] > 1 ? window->dilation[axis] : 1;
        planar.pad_begin[k] = window->pad_begin[axis];
        planar.pad_end[k] = window->pad_end[axis];
        planar.output[k] = output->dims[axis];
    }
    return planar;
}

tc_value *tc_emit_to_planar(tc_builder *b, tc_value *x) {
    x = tc_emit_channels_last(b, x);
    const int64_t *dims = x->tensor.shape.dims;
    return x->tensor.shape.rank == 4
               ? x
               : tc_emit_reshape(b, x, TC_SHAPE(dims[0], 1, dims[1], dims[2]));
}

tc_value *tc_emit_from_planar(tc_builder *b, tc_value *y, int spatial_rank) {
    const int64_t *dims = y->tensor.shape.dims;
    if (spatial_rank == 1) y = tc_emit_reshape(b, y, TC_SHAPE(dims[0], dims[2], dims[3]));
    return tc_emit_channels_first(b, y);
}
