/* Masks are interpolated bilinearly and then compared, as their makers do it. */
#include "vision/detector/mask.h"

#include "vision/status.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* Whole cells or pixels [first,end) along each axis. */
typedef struct window {
    int64_t first[2], end[2];
} window;

/* NaN gives `least`. */
static int64_t whole_within(double value, int64_t least, int64_t most) {
    return (int64_t)fmin(fmax(value, (double)least), (double)most);
}

/* ---- Reading a mask -------------------------------------------------------------------------- */

typedef struct blend {
    int64_t low, high;
    float share; /* of the high cell */
} blend;

static blend blend_at(const tc_mask_axis *axis, int64_t pixel) {
    const double exact = (double)pixel * axis->scale + axis->shift, last = (double)axis->cells - 1;
    const double at = exact > 0 ? (exact < last ? exact : last) : 0;
    const int64_t low = (int64_t)at;
    return (blend){low, low + (at < last), (float)(at - (double)low)};
}

static bool is_inside(const tc_mask *mask, blend x, blend y) {
    const float *upper = mask->cells + y.low * mask->axes[TC_X].cells;
    const float *lower = mask->cells + y.high * mask->axes[TC_X].cells;
    const float above = upper[x.low] + x.share * (upper[x.high] - upper[x.low]);
    const float below = lower[x.low] + x.share * (lower[x.high] - lower[x.low]);
    return above + y.share * (below - above) > 0;
}

void tc_paint_mask(const tc_mask *mask, size_t width, uint8_t *pixels) {
    const tc_mask_axis *across = &mask->axes[TC_X], *down = &mask->axes[TC_Y];
    for (int64_t y = down->first; mask->cells && y < down->end; y++) {
        const blend row = blend_at(down, y);
        for (int64_t x = across->first; x < across->end; x++)
            pixels[y * (int64_t)width + x] = is_inside(mask, blend_at(across, x), row);
    }
}

static bool has_any_pixel(const tc_mask *mask) {
    const tc_mask_axis *across = &mask->axes[TC_X], *down = &mask->axes[TC_Y];
    for (int64_t y = down->first; mask->cells && y < down->end; y++)
        for (int64_t x = across->first; x < across->end; x++)
            if (is_inside(mask, blend_at(across, x), blend_at(down, y))) return true;
    return false;
}

/* ---- Making one ------------------------------------------------------------------------------ */

/* The network's grid of cells for one detection, and where that lies in its picture. */
typedef struct grid {
    int64_t sides[2];
    double start[2], length[2];
    const float *box;
    bool ends_at_box;
    window kept;
} grid;

static grid find_grid(const tc_mask_request *r) {
    const int64_t *shape = r->outputs->masks->shape;
    const tc_fitted_axis *fit = r->view->fit.axes;
    const int64_t canvas[2] = {fit[TC_X].canvas, fit[TC_Y].canvas};
    const bool covers_box = tc_masks_cover_boxes(r->preset, shape[2], shape[3], canvas);
    grid g = {.sides = {shape[3], shape[2]},
              .box = tc_output_row(r->outputs->mask_boxes, r->item, r->row),
              .ends_at_box = covers_box || r->outputs->mask_terms};
    for (int axis = 0; axis < 2; axis++) {
        g.start[axis] = covers_box ? g.box[axis] : 0;
        g.length[axis] = covers_box ? g.box[axis + 2] - g.box[axis] : (double)canvas[axis];
    }
    return g;
}

/* Lays the kept cells over pixels that are `fit` to the network's picture. */
static tc_mask_axis lay_out(const grid *g, int axis, const tc_fitted_axis *fit, int64_t pixels) {
    const double density = (double)g->sides[axis] / g->length[axis];
    tc_mask_axis a = {.cells = g->kept.end[axis] - g->kept.first[axis],
                      .scale = fit->scale * density};
    a.shift = (0.5 * fit->scale + fit->origin - g->start[axis]) * density - 0.5 -
              (double)g->kept.first[axis];
    a.first = whole_within(floor((-1 - a.shift) / a.scale), 0, pixels);
    a.end = whole_within(ceil(((double)a.cells - a.shift) / a.scale) + 1, 0, pixels);
    if (!g->ends_at_box) return a;
    const double low = (g->box[axis] - fit->origin) / fit->scale;
    const double high = (g->box[axis + 2] - fit->origin) / fit->scale;
    a.first = whole_within(ceil(low), a.first, a.end);
    a.end = whole_within(ceil(high), a.first, a.end);
    return a;
}

static tercel_status allocate_cells(const grid *g, tc_mask *mask) {
    const int64_t width = g->kept.end[TC_X] - g->kept.first[TC_X];
    const int64_t height = g->kept.end[TC_Y] - g->kept.first[TC_Y];
    if (width <= 0 || height <= 0) return TERCEL_OK;
    mask->cells = calloc((size_t)(width * height), sizeof *mask->cells);
    return mask->cells ? TERCEL_OK : TC_VISION_NO_MEMORY();
}

static void add_plane(const grid *g, const float *plane, float factor, float shift,
                      float *restrict cells) {
    const int64_t width = g->kept.end[TC_X] - g->kept.first[TC_X];
    for (int64_t y = g->kept.first[TC_Y]; cells && y < g->kept.end[TC_Y]; y++, cells += width) {
        const float *row = plane + y * g->sides[TC_X] + g->kept.first[TC_X];
        for (int64_t x = 0; x < width; x++) cells[x] += factor * row[x] + shift;
    }
}

static tercel_status sum_prototypes(const tc_mask_request *r, grid *g, tc_mask *mask) {
    const int64_t count = r->outputs->mask_terms->shape[2];
    if (count != r->outputs->masks->shape[1])
        return TC_VISION_FAIL(TERCEL_ERROR_INVALID,
                              "the masks have %" PRId64 " terms, but %" PRId64 " prototypes", count,
                              r->outputs->masks->shape[1]);
    for (int axis = 0; axis < 2; axis++) {
        const double density = (double)g->sides[axis] / g->length[axis];
        g->kept.first[axis] = whole_within(g->box[axis] * density - 1, 0, g->sides[axis]);
        g->kept.end[axis] = whole_within(g->box[axis + 2] * density + 3, 0, g->sides[axis]);
    }
    TC_VISION_TRY(allocate_cells(g, mask));
    const float *terms = tc_output_row(r->outputs->mask_terms, r->item, r->row);
    for (size_t i = 0; i < (size_t)count; i++)
        add_plane(g, tc_output_row(r->outputs->masks, r->item, i), terms[i], 0, mask->cells);
    return TERCEL_OK;
}

/* The cells above `level`, with one more all round. */
static window find_reach(const grid *g, const float *plane, float level) {
    window reach = {.first = {g->sides[TC_X], g->sides[TC_Y]}};
    for (int64_t y = 0; y < g->sides[TC_Y]; y++) {
        for (int64_t x = 0; x < g->sides[TC_X]; x++) {
            if (!(*plane++ > level)) continue;
            if (x <= reach.first[TC_X]) reach.first[TC_X] = x - (x > 0);
            if (y <= reach.first[TC_Y]) reach.first[TC_Y] = y - (y > 0);
            if (x + 1 >= reach.end[TC_X]) reach.end[TC_X] = x + 1 + (x + 1 < g->sides[TC_X]);
            reach.end[TC_Y] = y + 1 + (y + 1 < g->sides[TC_Y]);
        }
    }
    return reach;
}

static tercel_status copy_own_mask(const tc_mask_request *r, grid *g, tc_mask *mask) {
    const int32_t row = *(const int32_t *)tc_output_row(r->outputs->mask_rows, r->item, r->row);
    if (row >= r->outputs->masks->shape[1])
        return TC_VISION_FAIL(TERCEL_ERROR_INVALID, "the model gives fewer masks than boxes");
    const float level = r->preset->outputs.mask_logits ? 0 : 0.5F;
    const float *plane = tc_output_row(r->outputs->masks, r->item, (size_t)row);
    g->kept = find_reach(g, plane, level);
    TC_VISION_TRY(allocate_cells(g, mask));
    add_plane(g, plane, 1, -level, mask->cells);
    return TERCEL_OK;
}

tercel_status tc_make_mask(const tc_mask_request *request, tc_mask *mask, bool *is_wanted) {
    const tercel_tensor *masks = request->outputs->masks;
    if (masks->rank != 4)
        return TC_VISION_FAIL(TERCEL_ERROR_INVALID, "the masks have %zu axes, not 4", masks->rank);
    const bool is_sum = request->outputs->mask_terms != NULL;
    const tc_fitted_axis *fit = request->view->fit.axes;
    grid g = find_grid(request);
    TC_VISION_TRY((is_sum ? sum_prototypes : copy_own_mask)(request, &g, mask));
    tc_mask in_picture = {.cells = mask->cells};
    for (int axis = 0; axis < 2; axis++) {
        mask->axes[axis] = lay_out(&g, axis, &fit[axis], request->view->sides[axis]);
        in_picture.axes[axis] = lay_out(&g, axis, &(tc_fitted_axis){.scale = 1}, fit[axis].canvas);
    }
    *is_wanted = !request->preset->outputs.drop_empty_masks || has_any_pixel(&in_picture);
    if (*is_wanted) return TERCEL_OK;
    free(mask->cells);
    mask->cells = NULL;
    return TERCEL_OK;
}
