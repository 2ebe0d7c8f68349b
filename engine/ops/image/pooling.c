/* MaxPool, AveragePool and LpPool. */
#include "engine/graph/builder.h"
#include "engine/ops/image/window.h"

#include <math.h>

typedef struct pool_spec {
    tc_window_spec window;
    bool counts_padding;  /* AveragePool */
    bool counts_overhang; /* AveragePool: of a window that is larger than the padded image */
    bool column_major;    /* MaxPool's indices */
    double power;         /* LpPool */
} pool_spec;

/* One position of the window, on one channel of one image. */
typedef struct view {
    const tc_window *window;
    const tc_tap *taps;
    int64_t count, padded_count;
    int64_t plane;  /* where the channel starts in the input */
    int64_t target; /* in the output */
} view;

typedef struct pooling {
    unsigned types;
    void (*reduce)(const tc_call *call, const view *v);
} pooling;

static tc_status parse_pool(tc_parse *p, pool_spec *spec) {
    tc_require_attribute(p, "kernel_shape");
    spec->window.may_overhang = true;
    spec->window.ceil_mode = tc_attribute_flag(p, "ceil_mode", false);
    return tc_parse_window(p, &spec->window);
}

static tc_status parse_maximum(tc_parse *p, void *params) {
    ((pool_spec *)params)->column_major = tc_attribute_flag(p, "storage_order", false);
    return parse_pool(p, params);
}

static tc_status parse_average(tc_parse *p, void *params) {
    pool_spec *spec = params;
    TC_TRY(parse_pool(p, spec));
    spec->counts_padding = tc_attribute_flag(p, "count_include_pad", false);
    /* ONNX leaves this open, so it is as in ONNX Runtime. */
    spec->counts_overhang = spec->counts_padding && !spec->window.ceil_mode && p->opset < 19;
    return TERCEL_OK;
}

static tc_status parse_norm(tc_parse *p, void *params) {
    pool_spec *spec = params;
    const tc_attribute *power = tc_read_attribute(p, "p"); /* a float in opset 1 */
    spec->power = power && power->kind == TC_ATTRIBUTE_FLOAT ? power->floats[0]
                                                             : (double)tc_attribute_int(p, "p", 2);
    TC_REQUIRE(spec->power > 0, "p must be positive, not %g", spec->power);
    return parse_pool(p, spec);
}

static int64_t to_column_major(const tc_shape *image, int64_t pixel) {
    int64_t turned = 0;
    for (int axis = image->rank - 1; axis >= 0; axis--) {
        turned = turned * image->dims[axis] + pixel % image->dims[axis];
        pixel /= image->dims[axis];
    }
    return turned;
}

static void reduce_max(const tc_call *call, const view *v) {
    const tc_tensor *x = call->inputs[0], *indices = tc_output(call, 1);
    double best = tc_type_is(x->type, TC_FLOATS) ? -INFINITY
                  : x->type == TERCEL_INT8       ? INT8_MIN
                                                 : 0;
    int64_t pixel = -1;
    for (int64_t i = 0; i < v->count; i++) {
        const double value = tc_real_at(x, v->plane + v->taps[i].pixel);
        if (i > 0 && !(value > best) && !isnan(best)) continue;
        best = value;
        pixel = v->taps[i].pixel;
    }
    tc_set_real(call->outputs[0], v->target, best);
    if (!indices) return;
    if (pixel >= 0 && ((const pool_spec *)call->params)->column_major)
        pixel = to_column_major(&v->window->image, pixel);
    tc_set_integer(indices, v->target, pixel < 0 ? -1 : v->plane + pixel);
}

static void reduce_average(const tc_call *call, const view *v) {
    const int64_t count =
        ((const pool_spec *)call->params)->counts_padding ? v->padded_count : v->count;
    double sum = 0;
    for (int64_t i = 0; i < v->count; i++)
        sum += tc_real_at(call->inputs[0], v->plane + v->taps[i].pixel);
    tc_set_real(call->outputs[0], v->target, count ? sum / (double)count : 0);
}

static void reduce_norm(const tc_call *call, const view *v) {
    const double power = ((const pool_spec *)call->params)->power;
    double sum = 0;
    for (int64_t i = 0; i < v->count; i++)
        sum += pow(fabs(tc_real_at(call->inputs[0], v->plane + v->taps[i].pixel)), power);
    tc_set_real(call->outputs[0], v->target, pow(sum, 1 / power));
}

static const pooling maximum = {TC_FLOATS | TC_INTEGERS, reduce_max};
static const pooling average = {TC_FLOATS, reduce_average};
static const pooling norm = {TC_FLOATS, reduce_norm};

static tc_status fit(const pool_spec *spec, const tc_tensor *x, tc_window *window) {
    TC_TRY(tc_fit_window(&spec->window, tc_spatial_shape(&x->shape), NULL, window));
    if (spec->counts_overhang) tc_pad_to_window(window);
    return TERCEL_OK;
}

static tc_status infer_pool(const tc_call *call) {
    const tc_tensor *x = call->inputs[0];
    tc_window window;
    TC_TRY(tc_expect_type(x, "X", ((const pooling *)call->op->variant)->types));
    TC_TRY(tc_expect_rank(x, "X", 3, TC_MAX_RANK));
    TC_TRY(fit(call->params, x, &window));
    const tc_shape shape = tc_image_shape(x->shape.dims[0], x->shape.dims[1], &window.positions);
    tc_set_output(call, 0, x->type, shape);
    tc_set_output(call, 1, TERCEL_INT64, shape);
    return TERCEL_OK;
}

static tc_status run_pool(const tc_call *call) {
    const pooling *kind = call->op->variant;
    tc_window window;
    TC_TRY(fit(call->params, call->inputs[0], &window));
    const int64_t planes = tc_shape_span(&call->inputs[0]->shape, 0, 2);
    const int64_t pixels = tc_shape_count(&window.image),
                  positions = tc_shape_count(&window.positions);
    tc_tap *taps = tc_allocate_taps(call->scratch, &window);
    TC_TRY_MEMORY(taps);
    for (int64_t position = 0; position < positions; position++) {
        view v = {.window = &window,
                  .taps = taps,
                  .count = tc_list_taps(&window, position, taps),
                  .padded_count = tc_count_padded_taps(&window, position)};
        for (int64_t plane = 0; plane < planes; plane++) {
            v.plane = plane * pixels;
            v.target = plane * positions + position;
            kind->reduce(call, &v);
        }
    }
    return TERCEL_OK;
}

static tc_status expand_pool(tc_builder *b, const tc_site *site) {
    const pool_spec *spec = site->params;
    tc_value *x = site->inputs[0];
    const tercel_type type = x->tensor.type;
    const bool fits_float = type == TERCEL_FLOAT32 || type == TERCEL_UINT8 || type == TERCEL_INT8;
    tc_window window;
    TC_TRY(fit(spec, &x->tensor, &window));
    if (!fits_float || site->output_count > 1 || window.image.rank > 2 ||
        !tc_window_always_overlaps(&window))
        return TERCEL_OK;
    const tc_pooling_kind mean = spec->counts_padding ? TC_POOL_AVERAGE_PADDED : TC_POOLING_AVERAGE;
    const tc_pooling_params pool = {site->op->variant == &maximum ? TC_POOLING_MAX : mean,
                                    tc_planar_window(&window, &window.positions)};
    x = tc_emit_to_planar(b, tc_emit_cast(b, x, TERCEL_FLOAT32));
    x = tc_emit_from_planar(b, TC_EMIT(b, TC_PRIM_Pool, &pool, x), window.image.rank);
    site->outputs[0] = tc_emit_cast(b, x, type);
    return TERCEL_OK;
}

static double pool_flops(const tc_call *call) {
    const tc_ints kernel = ((const pool_spec *)call->params)->window.kernel;
    double flops = (double)tc_count(call->outputs[0]);
    for (size_t k = 0; k < kernel.count; k++)
        flops *= (double)TC_MIN(kernel.items[k], call->inputs[0]->shape.dims[2 + k]);
    return flops;
}

#define POOL(name, kind, output_count, expansion)                                                  \
    TC_OPERATOR(ONNX, name, .since = 1, .inputs = {1, 1}, .outputs = {1, output_count},            \
                .params_size = sizeof(pool_spec), .variant = &(kind), .parse = parse_##kind,       \
                .infer = infer_pool, .run = run_pool, .expand = (expansion), .flops = pool_flops)

POOL(MaxPool, maximum, 2, expand_pool);
POOL(AveragePool, average, 1, expand_pool);
POOL(LpPool, norm, 1, NULL);
