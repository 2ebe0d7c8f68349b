/* DeformConv and AffineGrid. Both end in a matrix product, which does most of the work. */
#include "engine/graph/builder.h"
#include "engine/ops/image/convolution.h"
#include "engine/ops/image/deform.h"
#include "engine/ops/tensor/axes.h"

#include <math.h>

enum { X, W, OFFSET, BIAS, MASK };

typedef struct deform_params {
    tc_convolution_spec spec;
    int64_t offset_groups;
    tc_convolution conv; /* once fitted */
} deform_params;

static tc_status parse_deform(tc_parse *p, void *params) {
    deform_params *deform = params;
    deform->offset_groups = tc_attribute_int(p, "offset_group", 1);
    TC_REQUIRE(deform->offset_groups >= 1, "offset_group cannot be %" PRId64,
               deform->offset_groups);
    return tc_parse_convolution(p, &deform->spec);
}

typedef struct corner {
    int64_t pixel;
    double share;
} corner;

/* Lists the pixels around a point that lie inside the image, with their shares of it. */
static int list_corners(const tc_shape *image, const double *point, corner *corners) {
    tc_shape cube = *image;
    int64_t side[TC_MAX_RANK] = {0};
    int count = 0;
    for (int axis = 0; axis < cube.rank; axis++) cube.dims[axis] = 2;
    do {
        corner c = {0, 1};
        for (int axis = 0; c.share != 0 && axis < image->rank; axis++) {
            const double at = floor(point[axis]) + (double)side[axis];
            const bool inside = at >= 0 && at < (double)image->dims[axis];
            c.share = inside ? c.share * (1 - fabs(point[axis] - at)) : 0;
            c.pixel = inside ? c.pixel * image->dims[axis] + (int64_t)at : 0;
        }
        if (c.share != 0) corners[count++] = c;
    } while (tc_index_next(&cube, side));
    return count;
}

/* Samples one tap of one position, for all channels of an offset group. `group` counts on through
 * the batch. The inputs are X, the offsets and the mask. */
static void sample_tap(const tc_call *call, int64_t group, int64_t tap, int64_t position) {
    const deform_params *deform = call->params;
    const tc_window *w = &deform->conv.window;
    const tc_tensor *x = call->inputs[0], *mask = tc_input(call, 2);
    const int64_t taps = tc_shape_count(&w->kernel), positions = tc_shape_count(&w->positions);
    const int64_t row = group * taps + tap, channels = x->shape.dims[1] / deform->offset_groups;
    double point[TC_MAX_RANK] = {0};
    corner corners[TC_BIT(TC_MAX_RANK - 2)];
    for (int64_t axis = w->image.rank - 1, k = tap, p = position; axis >= 0; axis--) {
        const int64_t usual = p % w->positions.dims[axis] * w->stride[axis] +
                              k % w->kernel.dims[axis] * w->dilation[axis] - w->pad_begin[axis];
        point[axis] =
            (double)usual +
            tc_real_at(call->inputs[1], (row * w->image.rank + axis) * positions + position);
        k /= w->kernel.dims[axis];
        p /= w->positions.dims[axis];
    }
    const int count = list_corners(&w->image, point, corners);
    const double factor = mask ? tc_real_at(mask, row * positions + position) : 1;
    const int64_t area = tc_shape_count(&w->image);
    for (int64_t plane = group * channels; plane < (group + 1) * channels; plane++) {
        double sum = 0;
        for (int i = 0; i < count; i++)
            sum += corners[i].share * tc_real_at(x, plane * area + corners[i].pixel);
        tc_set_real(call->outputs[0], (plane * positions + position) * taps + tap, sum * factor);
    }
}

/* A row for each position along the first spatial axis, in which each window has its taps. */
static tc_status infer_samples(const tc_call *call) {
    const tc_window *window = &((const deform_params *)call->params)->conv.window;
    const tc_shape *positions = &window->positions;
    tc_tensor samples = {call->inputs[0]->type, call->inputs[0]->shape};
    samples.shape =
        TC_SHAPE(samples.shape.dims[0], samples.shape.dims[1], positions->dims[0],
                 tc_shape_span(positions, 1, positions->rank), tc_shape_count(&window->kernel));
    TC_TRY(tc_tensor_check(&samples, SIZE_MAX));
    samples.shape.dims[3] *= samples.shape.dims[--samples.shape.rank];
    tc_set_output(call, 0, samples.type, samples.shape);
    return TERCEL_OK;
}

static tc_status run_samples(const tc_call *call) {
    const deform_params *deform = call->params;
    const int64_t taps = tc_shape_count(&deform->conv.window.kernel);
    const int64_t positions = tc_shape_count(&deform->conv.window.positions);
    for (int64_t group = 0; group < deform->conv.batch * deform->offset_groups; group++)
        for (int64_t tap = 0; tap < taps; tap++)
            for (int64_t position = 0; position < positions; position++)
                sample_tap(call, group, tap, position);
    return TERCEL_OK;
}

static tc_status expand_samples(tc_builder *b, const tc_site *site) {
    const deform_params *deform = site->params;
    const tc_window *w = &deform->conv.window;
    if (site->inputs[0]->tensor.type != TERCEL_FLOAT32 || w->image.rank != 2) return TERCEL_OK;
    tc_deformation d;
    for (int axis = 0; axis < 2; axis++) {
        d.kernel[axis] = w->kernel.dims[axis];
        d.stride[axis] = w->stride[axis];
        d.dilation[axis] = w->dilation[axis];
        d.pad_begin[axis] = w->pad_begin[axis];
    }
    tc_value *mask = tc_site_input(site, 2);
    site->outputs[0] = tc_emit_deformed_samples(
        b, &d, site->inputs[0], tc_emit_cast(b, site->inputs[1], TERCEL_FLOAT32),
        mask ? tc_emit_cast(b, mask, TERCEL_FLOAT32) : NULL);
    return TERCEL_OK;
}

static const tc_op sampling = {.name = "tercel.DeformSamples",
                               .domain = TC_DOMAIN_PRIM,
                               .inputs = {2, 3},
                               .outputs = {1, 1},
                               .params_size = sizeof(deform_params),
                               .infer = infer_samples,
                               .run = run_samples,
                               .expand = expand_samples};

/* A tensor with `numbers` channels for each tap of each offset group. */
static tc_status check_field(const deform_params *deform, const tc_value *field, const char *what,
                             int64_t numbers) {
    if (!field) return TERCEL_OK;
    const tc_window *window = &deform->conv.window;
    int64_t channels;
    TC_REQUIRE(!__builtin_mul_overflow(numbers * tc_shape_count(&window->kernel),
                                       deform->offset_groups, &channels),
               "offset_group cannot be %" PRId64, deform->offset_groups);
    TC_TRY(tc_expect_type(&field->tensor, what, TC_FLOATS));
    return tc_expect_shape(&field->tensor, what,
                           tc_image_shape(deform->conv.batch, channels, &window->positions));
}

static tc_status expand_deform(tc_builder *b, const tc_site *site) {
    deform_params deform = *(const deform_params *)site->params;
    const tc_convolution *conv = &deform.conv;
    tc_value *x = site->inputs[X], *w = site->inputs[W], *bias = tc_site_input(site, BIAS), *y;
    TC_TRY(tc_expect_type(&x->tensor, "X", TC_FLOATS));
    TC_TRY(tc_fit_convolution(&deform.spec, &x->tensor, &w->tensor, bias ? &bias->tensor : NULL,
                              &deform.conv));
    TC_REQUIRE(x->tensor.shape.dims[1] % deform.offset_groups == 0,
               "the channels of X, %s, do not divide into %" PRId64 " offset groups",
               TC_TENSOR_TEXT(&x->tensor), deform.offset_groups);
    TC_TRY(check_field(&deform, site->inputs[OFFSET], "offset", conv->window.image.rank));
    TC_TRY(check_field(&deform, tc_site_input(site, MASK), "mask", 1));
    tc_emit_outputs(b, &sampling, &deform,
                    TC_VALUES(x, site->inputs[OFFSET], tc_site_input(site, MASK)), &y, 1);
    y = tc_emit_deformed_layer(b, y, w, bias, tc_shape_count(&conv->window.kernel), conv->groups);
    site->outputs[0] = tc_emit_reshape(b, y, conv->result);
    return TERCEL_OK;
}

typedef struct grid_params {
    bool align_corners;
} grid_params;

static tc_status parse_grid(tc_parse *p, void *params) {
    ((grid_params *)params)->align_corners = tc_attribute_flag(p, "align_corners", false);
    return TERCEL_OK;
}

/* A row (x, y, 1) or (x, y, z, 1) for each pixel, with the image spanning -1 to 1. */
static void fill_plain_grid(const tc_tensor *grid, const tc_shape *image, bool align_corners) {
    int64_t index[TC_MAX_RANK] = {0}, at = 0;
    do {
        for (int axis = image->rank - 1; axis >= 0; axis--) {
            const double i = (double)index[axis], size = (double)image->dims[axis];
            tc_set_real(grid, at++,
                        (align_corners ? 2 * i / fmax(size - 1, 1) : (2 * i + 1) / size) - 1);
        }
        tc_set_real(grid, at++, 1);
    } while (tc_index_next(image, index));
}

static tc_status expand_grid(tc_builder *b, const tc_site *site) {
    tc_value *theta = site->inputs[0];
    tc_shape size;
    TC_TRY(tc_read_integers(&site->inputs[1]->tensor, "size", &size));
    TC_REQUIRE(size.rank == 4 || size.rank == 5, "size must have 4 or 5 entries, not %d",
               size.rank);
    const tc_shape image = tc_spatial_shape(&size);
    tc_tensor y = {theta->tensor.type, TC_SHAPE(size.dims[0])};
    TC_TRY(tc_expect_type(&y, "theta", TC_FLOATS));
    TC_TRY(tc_expect_shape(&theta->tensor, "theta",
                           TC_SHAPE(size.dims[0], image.rank, image.rank + 1)));
    TC_TRY(tc_shape_extend(&y.shape, &image, 0, image.rank));
    TC_TRY(tc_shape_append(&y.shape, image.rank));
    TC_TRY(tc_tensor_check(&y, SIZE_MAX));
    tc_value *plain =
        tc_emit_constant(b, y.type, TC_SHAPE(tc_shape_count(&image), image.rank + 1), NULL);
    if (b->status == TERCEL_OK && tc_shape_count(&image) > 0)
        fill_plain_grid(&plain->tensor, &image, ((const grid_params *)site->params)->align_corners);
    tc_value *grid =
        TC_OP(b, TC_ONNX_MatMul, plain, tc_emit_transpose(b, theta, (const int[]){0, 2, 1}));
    site->outputs[0] = tc_emit_reshape(b, grid, y.shape);
    return TERCEL_OK;
}

TC_OPERATOR(ONNX, DeformConv, .since = 19, .inputs = {3, 5}, .outputs = {1, 1},
            .params_size = sizeof(deform_params), .parse = parse_deform, .expand = expand_deform);
TC_OPERATOR(ONNX, AffineGrid, .since = 20, .inputs = {2, 2}, .outputs = {1, 1},
            .shape_inputs = TC_BIT(1), .params_size = sizeof(grid_params), .parse = parse_grid,
            .expand = expand_grid);
