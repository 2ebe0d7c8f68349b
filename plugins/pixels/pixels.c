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
    const tc_pixels_params *p = call->params;
    tc_set_output(call, 0, p->is_half ? TERCEL_FLOAT16 : TERCEL_FLOAT32,
                  TC_SHAPE(frames, sides.dims[0], sides.dims[1], p->channels + p->spare_channels));
    return TERCEL_OK;
}

static void blend_pixel(tc_filter filter, const tc_pixel_source *s, int32_t x, int32_t y,
                        float levels[3]) {
    const tc_taps across = tc_find_taps(filter, s->axes[TC_X], x - s->axes[TC_X].offset);
    const tc_taps down = tc_find_taps(filter, s->axes[TC_Y], y - s->axes[TC_Y].offset);
    int32_t sums[3] = {0, 0, 0};
    for (int32_t i = 0; i < down.count; i++) {
        int32_t row[3] = {0, 0, 0}, pixel[3];
        for (int32_t k = 0; k < across.count; k++) {
            tc_read_pixel(s, s->chroma != NULL, tc_tap_position(s->axes[TC_X], &across, k),
                          tc_tap_position(s->axes[TC_Y], &down, i), pixel);
            const int32_t weight = tc_tap_weight(filter, &across, k);
            for (int c = 0; c < 3; c++) row[c] += weight * pixel[c];
        }
        const int32_t weight = tc_tap_weight(filter, &down, i);
        for (int c = 0; c < 3; c++)
            sums[c] += tc_weigh_row(filter, weight, tc_end_row(filter, row[c]));
    }
    for (int c = 0; c < 3; c++) levels[c] = tc_end_blend(filter, sums[c]);
}

/* `pixel` counts over all frames. */
static void make_pixel(const tc_pixels_problem *p, int64_t pixel) {
    const int64_t row = pixel / p->width, x = pixel - row * p->width;
    const int64_t frame = row / p->height, y = row - frame * p->height;
    const tc_pixel_source *s = &p->sources[frame];
    float levels[3] = {p->params.padding[0], p->params.padding[1], p->params.padding[2]};
    if (!tc_is_padding(s->axes[TC_X], x) && !tc_is_padding(s->axes[TC_Y], y))
        blend_pixel(p->params.filter, s, (int32_t)x, (int32_t)y, levels);
    tc_write_pixel(&p->params, levels, (float *)p->output + pixel * p->params.channels);
}

static tc_status run(const tc_call *call) {
    const tc_pixels_problem p = tc_pixels_describe(call->params, call->inputs[0], call->outputs[0]);
    for (int64_t pixel = 0; pixel < p.frames * p.height * p.width; pixel++) make_pixel(&p, pixel);
    return TERCEL_OK;
}

TC_OPERATOR(PRIM, Pixels, .inputs = {2, 2}, .outputs = {1, 1}, .shape_inputs = TC_BIT(1),
            .params_size = sizeof(tc_pixels_params), .parse = parse, .infer = infer, .run = run);
