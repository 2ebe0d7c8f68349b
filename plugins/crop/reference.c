/* The reference kernel of the region operators: channels-first, blending in double precision. */
#include "plugins/crop/geometry.h"
#include "plugins/crop/host.h"

/* One region's work. */
typedef struct cut {
    const tc_crop_params *crop;
    tc_region region;
    const tc_tensor *map;
    int64_t image;
    double *values; /* of the current cell, for each channel */
} cut;

static double sample_value(const cut *c, int64_t channel, tc_crop_tap y, tc_crop_tap x) {
    if (y.low < 0 || x.low < 0) return c->crop->outside;
    const int64_t *dims = c->map->shape.dims, plane = (c->image * dims[1] + channel) * dims[2];
    const int64_t top = (plane + y.low) * dims[3], bottom = (plane + y.high) * dims[3];
    const double top_left = tc_real_at(c->map, top + x.low);
    if (c->crop->rounding != TC_CROP_BILINEAR) return top_left;
    const double top_right = tc_real_at(c->map, top + x.high);
    const double bottom_left = tc_real_at(c->map, bottom + x.low);
    const double bottom_right = tc_real_at(c->map, bottom + x.high);
    const double down = y.fraction, right = x.fraction;
    if (c->crop->reduction == TC_CROP_MAX_TERM)
        return fmax(fmax((1 - down) * (1 - right) * top_left, (1 - down) * right * top_right),
                    fmax(down * (1 - right) * bottom_left, down * right * bottom_right));
    const double upper = top_left + (top_right - top_left) * right;
    const double lower = bottom_left + (bottom_right - bottom_left) * right;
    return upper + (lower - upper) * down;
}

static void add_sample(const cut *c, tc_crop_taps taps, bool first) {
    for (int64_t channel = 0; channel < c->map->shape.dims[1]; channel++) {
        const double value = sample_value(c, channel, taps.y, taps.x);
        if (c->crop->reduction == TC_CROP_MEAN)
            c->values[channel] += value * c->region.weight;
        else if (first || value > c->values[channel])
            c->values[channel] = value;
    }
}

static void compute_cell(const cut *c, int32_t row, int32_t column) {
    const tc_region *r = &c->region;
    const tc_sample_span rows = tc_cell_samples(c->crop, &r->y, row);
    const tc_sample_span columns = tc_cell_samples(c->crop, &r->x, column);
    for (int64_t channel = 0; channel < c->map->shape.dims[1]; channel++)
        c->values[channel] = r->empty;
    for (int32_t i = rows.first; i < rows.end; i++) {
        const tc_crop_tap y = tc_sample_tap(c->crop, &r->y, row, i);
        for (int32_t j = columns.first; j < columns.end; j++)
            add_sample(c, tc_sample_taps(c->crop, r, y, row, i, column, j),
                       i == rows.first && j == columns.first);
    }
}

static bool has_map(const tc_tensor *const *inputs, int64_t region) {
    const int64_t level =
        inputs[TC_CROP_LEVELS] ? tc_integer_at(inputs[TC_CROP_LEVELS], region) : 0;
    return level >= 0 && level < TC_PYRAMID_LEVELS && inputs[tc_crop_map_input((int)level)];
}

static void place_on_map(cut *c, const tc_tensor *const *inputs, int64_t region) {
    tc_region *r = &c->region;
    if (inputs[TC_CROP_LEVELS]) r->level = (int)tc_integer_at(inputs[TC_CROP_LEVELS], region);
    c->map = inputs[tc_crop_map_input(r->level)];
    tc_region_place(c->crop, r,
                    &(tc_crop_map){.height = (int32_t)c->map->shape.dims[2],
                                   .width = (int32_t)c->map->shape.dims[3],
                                   .scale = c->crop->scales[r->level]});
}

static tc_status locate(cut *c, const tc_tensor *const *inputs, int64_t region, int64_t regions) {
    const tc_tensor *rois = inputs[TC_CROP_ROIS], *images = inputs[TC_CROP_IMAGES];
    const int64_t batch = inputs[TC_CROP_X]->shape.dims[0];
    const int64_t columns = c->crop->led_by_image ? rois->shape.dims[1] : 4;
    float roi[5] = {0};
    for (int k = 0; k < tc_crop_roi_columns(c->crop) - c->crop->led_by_image; k++)
        roi[k] = (float)tc_real_at(rois, region * columns + c->crop->led_by_image + k);
    if (c->crop->led_by_image)
        c->image = tc_image_from_float((float)tc_real_at(rois, region * columns));
    else
        c->image = images ? tc_integer_at(images, region) : region / (regions / batch);
    c->region = tc_region_read(c->crop, roi);
    place_on_map(c, inputs, region);
    return tc_crop_check_image(region, c->image, batch);
}

tc_status tc_crop_reference(const tc_call *call, const tc_crop_params *crop,
                            const tc_tensor *const inputs[TC_CROP_INPUTS]) {
    const tc_tensor *output = call->outputs[0];
    const int64_t channels = inputs[TC_CROP_X]->shape.dims[1];
    const int64_t width = crop->cells[1], cells = crop->cells[0] * width;
    const int64_t regions = tc_count(output) / channels / cells;
    cut c = {crop};
    TC_NEW(c.values, call->scratch, channels);
    memset(output->data, 0, tc_bytes(output));
    for (int64_t region = 0; region < regions; region++) {
        if (!has_map(inputs, region)) continue;
        TC_TRY(locate(&c, inputs, region, regions));
        for (int64_t cell = 0; cell < cells; cell++) {
            compute_cell(&c, (int32_t)(cell / width), (int32_t)(cell % width));
            for (int64_t channel = 0; channel < channels; channel++)
                tc_set_real(output, (region * channels + channel) * cells + cell,
                            c.values[channel]);
        }
    }
    return TERCEL_OK;
}
