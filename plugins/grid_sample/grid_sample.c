/* GridSample over any number of spatial axes. */
#include "plugins/grid_sample/grid_sample.h"

#include "engine/graph/attributes.h"
#include "engine/graph/builder.h"

static tc_status parse(tc_parse *p, void *params) {
    static const int taps[] = {2, 1, 4, 2, 4};
    tc_grid_sample_params *g = params;
    g->taps = taps[tc_attribute_choice(
        p, "mode", TC_CHOICES("linear", "nearest", "cubic", "bilinear", "bicubic"))];
    g->padding =
        tc_attribute_choice(p, "padding_mode", TC_CHOICES("zeros", "border", "reflection"));
    g->align_corners = tc_attribute_int(p, "align_corners", 0);
    return TERCEL_OK;
}

static tc_status infer(const tc_call *call) {
    const tc_tensor *x = call->inputs[0], *grid = call->inputs[1];
    const int rank = x->shape.rank;
    TC_TRY(tc_expect_type(x, "X", TC_SCALARS));
    TC_TRY(tc_expect_type(grid, "grid", TC_FLOATS));
    TC_TRY(tc_expect_rank(x, "X", 3, TC_MAX_RANK));
    TC_TRY(tc_expect_rank(grid, "grid", rank, rank));
    tc_shape expected = grid->shape, shape = x->shape;
    expected.dims[0] = x->shape.dims[0];
    expected.dims[rank - 1] = rank - 2;
    TC_TRY(tc_expect_shape(grid, "grid", expected));
    for (int axis = 2; axis < rank; axis++) {
        TC_REQUIRE((x->shape.dims[axis] > 0 || tc_count(grid) == 0) &&
                       x->shape.dims[axis] <= TC_GRID_LONGEST,
                   "X is %s, but each side must be from 1 to %d", TC_TENSOR_TEXT(x),
                   TC_GRID_LONGEST);
        shape.dims[axis] = grid->shape.dims[axis - 1];
    }
    tc_set_output(call, 0, x->type, shape);
    return TERCEL_OK;
}

/* A pixel within a channel, and its share of the result. */
typedef struct term {
    int64_t offset;
    double weight;
} term;

/* Lists every combination of the axes' taps that is not padding. */
static int64_t list_terms(const tc_call *call, int64_t point, term *terms) {
    const tc_grid_sample_params *g = call->params;
    const tc_shape *shape = &call->inputs[0]->shape;
    tc_shape combinations = {shape->rank - 2};
    tc_grid_taps taps[TC_MAX_RANK];
    for (int k = 0; k < combinations.rank; k++) {
        const double at = tc_real_at(call->inputs[1], (point + 1) * combinations.rank - 1 - k);
        taps[k] = tc_grid_locate(g, g->taps, (float)at, (int32_t)shape->dims[2 + k]);
        combinations.dims[k] = g->taps;
    }
    int64_t choice[TC_MAX_RANK] = {0}, count = 0;
    do {
        term t = {0, 1};
        bool inside = true;
        for (int k = 0; k < combinations.rank; k++) {
            inside &= taps[k].pixel[choice[k]] >= 0;
            t.offset = t.offset * shape->dims[2 + k] + taps[k].pixel[choice[k]];
            t.weight *= taps[k].weight[choice[k]];
        }
        if (inside) terms[count++] = t;
    } while (tc_index_next(&combinations, choice));
    return count;
}

static tc_status run(const tc_call *call) {
    const int taps = ((const tc_grid_sample_params *)call->params)->taps;
    const tc_tensor *x = call->inputs[0], *y = call->outputs[0];
    const int rank = x->shape.rank;
    const int64_t channels = x->shape.dims[1], pixels = tc_shape_span(&x->shape, 2, rank);
    const int64_t points = tc_shape_span(&y->shape, 2, rank);
    const size_t size = tc_type_size(x->type);
    term *terms;
    TC_NEW(terms, call->scratch, (size_t)pow(taps, rank - 2));
    for (int64_t point = 0; point < x->shape.dims[0] * points; point++) {
        const int64_t count = list_terms(call, point, terms), first = point / points * channels;
        for (int64_t plane = first; plane < first + channels; plane++) {
            const int64_t target = plane * points + point % points;
            double sum = 0;
            for (int64_t i = 0; i < count; i++)
                sum += terms[i].weight * tc_real_at(x, plane * pixels + terms[i].offset);
            if (taps == 1 && count == 1)
                memcpy((char *)y->data + target * size,
                       (const char *)x->data + (plane * pixels + terms[0].offset) * size, size);
            else
                tc_set_real(y, target, sum);
        }
    }
    return TERCEL_OK;
}

static tc_status expand(tc_builder *b, const tc_site *site) {
    tc_value *x = site->inputs[0];
    if (x->tensor.type != TERCEL_FLOAT32 || x->tensor.shape.rank != 4) return TERCEL_OK;
    tc_value *image = tc_emit_channels_last(b, x);
    tc_value *grid = tc_emit_cast(b, site->inputs[1], TERCEL_FLOAT32);
    site->outputs[0] =
        tc_emit_channels_first(b, TC_EMIT(b, TC_PRIM_GridSample, site->params, image, grid));
    return TERCEL_OK;
}

static tc_status infer_primitive(const tc_call *call) {
    tc_shape shape = call->inputs[1]->shape;
    shape.dims[3] = tc_shape_last(&call->inputs[0]->shape);
    tc_set_output(call, 0, call->inputs[0]->type, shape);
    return TERCEL_OK;
}

#define GRID_SAMPLE(domain, name, opset, ...)                                                      \
    TC_OPERATOR(domain, name, .since = (opset), .inputs = {2, 2}, .outputs = {1, 1},               \
                .params_size = sizeof(tc_grid_sample_params), __VA_ARGS__)

GRID_SAMPLE(ONNX, GridSample, 16, .parse = parse, .infer = infer, .run = run, .expand = expand);
GRID_SAMPLE(MS, GridSample, 0, .parse = parse, .infer = infer, .run = run, .expand = expand);
GRID_SAMPLE(PRIM, GridSample, 1, .infer = infer_primitive);
