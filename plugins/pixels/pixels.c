/* TC_PRIM_Pixels, and its reference kernel. */
#include "engine/graph/attributes.h"
#include "plugins/pixels/problem.h"

static tc_status read_levels(tc_parse *p, const char *name, float levels[3]) {
    const tc_floats given = tc_attribute_floats(p, name);
    TC_REQUIRE(given.count == 3, "%s must be three numbers", name);
    memcpy(levels, given.items, 3 * sizeof *levels);
    return TERCEL_OK;
}

static tc_status parse(tc_parse *p, void *params) {
    tc_pixels_params *pixels = params;
    pixels->filter = (tc_filter)tc_attribute_int(p, "filter", TC_FILTER_OPENCV);
    pixels->channels = tc_attribute_flag(p, "grey", false) ? 1 : 3;
    TC_TRY(read_levels(p, "padding", pixels->padding));
    TC_TRY(read_levels(p, "mean", pixels->mean));
    return read_levels(p, "std", pixels->std);
}

static tc_status infer(const tc_call *call) {
    const int64_t frames = call->inputs[0]->shape.dims[0];
    tc_shape sides;
    TC_TRY(tc_expect_shape(call->inputs[0], "table", TC_SHAPE(frames, sizeof(tc_pixel_source))));
    TC_TRY(tc_read_integers(call->inputs[1], "sides", &sides));
    const int32_t channels = ((const tc_pixels_params *)call->params)->channels;
    tc_set_output(call, 0, TERCEL_FLOAT32,
                  TC_SHAPE(frames, sides.dims[0], sides.dims[1], channels));
    return TERCEL_OK;
}

static tc_status run(const tc_call *call) {
    const tc_pixels_problem p = tc_pixels_describe(call->params, call->inputs[0], call->outputs[0]);
    for (int64_t pixel = 0; pixel < p.frames * p.height * p.width; pixel++)
        tc_make_pixel(&p, p.params.filter, pixel);
    return TERCEL_OK;
}

TC_OPERATOR(PRIM, Pixels, .inputs = {2, 2}, .outputs = {1, 1}, .shape_inputs = TC_BIT(1),
            .params_size = sizeof(tc_pixels_params), .parse = parse, .infer = infer, .run = run);
