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
static double within(double value, int64_t least, int64_t most) {
    return fmin(fmax(value, (double)least), (double)most);
}

static int64_t whole_within(double value, int64_t least, int64_t most) {
    return (int64_t)within(value, least, most);
}

/* ---- Reading a mask -------------------------------------------------------------------------- */

/* Two neighbouring fine cells read no more than three cells. */
enum { TAPS = 3, STRIP = 256 };

typedef struct blend {
    int64_t cells[TAPS];
    float weights[TAPS];
} blend;

static double cell_position(const tc_mask_axis *axis, double fine) {
    return within((fine + 0.5) / (double)axis->split - 0.5 - (double)axis->first_cell, 0,
                  axis->cells - 1);
}

static blend blend_at(const tc_mask_axis *axis, int64_t pixel) {
    const double at =
        within((double)pixel * axis->scale + axis->shift, axis->first_fine, axis->last_fine);
    const double fine = floor(at), share = at - fine;
    const double low = cell_position(axis, fine), high = cell_position(axis, fine + 1);
    blend made;
    for (int k = 0; k < TAPS; k++) {
        const double cell = floor(low) + k;
        made.cells[k] = whole_within(cell, 0, axis->cells - 1);
        made.weights[k] = (float)((1 - share) * fmax(0, 1 - fabs(low - cell)) +
                                  share * fmax(0, 1 - fabs(high - cell)));
    }
    return made;
}

static bool is_inside(const tc_mask *mask, const blend *x, const blend *y) {
    float sum = 0;
    for (int i = 0; i < TAPS; i++) {
        const float *row = mask->cells + y->cells[i] * mask->axes[TC_X].cells;
        for (int k = 0; k < TAPS; k++) sum += y->weights[i] * x->weights[k] * row[x->cells[k]];
    }
    return sum > 0;
}

/* Paints a strip of columns at a time. Without `pixels`, it stops at the first that is inside, and
 * says whether there is one. */
static bool scan(const tc_mask *mask, size_t width, uint8_t *pixels) {
    const tc_mask_axis *across = &mask->axes[TC_X], *down = &mask->axes[TC_Y];
    for (int64_t left = across->first; mask->cells && left < across->end; left += STRIP) {
        const int64_t count = across->end - left < STRIP ? across->end - left : STRIP;
        blend columns[STRIP];
        for (int64_t x = 0; x < count; x++) columns[x] = blend_at(across, left + x);
        for (int64_t y = down->first; y < down->end; y++) {
            const blend row = blend_at(down, y);
            for (int64_t x = 0; x < count; x++) {
                if (!is_inside(mask, &columns[x], &row)) continue;
                if (!pixels) return true;
                pixels[y * (int64_t)width + left + x] = 1;
            }
        }
    }
    return false;
}

void tc_paint_mask(const tc_mask *mask, size_t width, uint8_t *pixels) {
    scan(mask, width, pixels);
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

/* Ultralytics splits the prototypes' cells until the padding ends between two, and cuts it off. The
 * result is 0 if no split does that. */
static int64_t split_at_padding(const grid *g, const tc_fitted_axis fit[2]) {
    for (int64_t split = 1; split * g->sides[TC_X] <= fit[TC_X].canvas; split *= 2) {
        bool fits = true;
        for (int axis = 0; axis < 2; axis++) {
            const int64_t fine = split * g->sides[axis], canvas = fit[axis].canvas;
            fits &= fit[axis].offset * fine % canvas == 0 && fit[axis].resized * fine % canvas == 0;
        }
        if (fits) return split;
    }
    return 0;
}

/* Lays the kept cells over pixels that are `fit` to the network's picture. `split` may be 0. */
static tc_mask_axis lay_out(const grid *g, int axis, const tc_fitted_axis *fit, int64_t pixels,
                            int64_t split) {
    tc_mask_axis a = {.first_cell = g->kept.first[axis],
                      .cells = g->kept.end[axis] - g->kept.first[axis],
                      .split = split ? split : 1};
    const int64_t fine = a.split * g->sides[axis];
    a.first_fine = split ? fit->offset * fine / fit->canvas : 0;
    a.last_fine = (split ? (fit->offset + fit->resized) * fine / fit->canvas : fine) - 1;
    const double density = (double)fine / g->length[axis];
    a.scale = fit->scale * density;
    a.shift = (0.5 * fit->scale + (double)fit->offset - g->start[axis]) * density - 0.5;
    const double before = (double)(a.first_cell * a.split - 1) - a.shift;
    a.first = whole_within(floor(before / a.scale), 0, pixels);
    a.end = whole_within(ceil((before + (double)(a.cells * a.split + 1)) / a.scale) + 1, 0, pixels);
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
        g->kept.first[axis] = whole_within(g->box[axis] * density - 2, 0, g->sides[axis]);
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
    const int64_t split = is_sum ? split_at_padding(&g, fit) : 0;
    tc_mask in_picture = {.cells = mask->cells};
    for (int axis = 0; axis < 2; axis++) {
        mask->axes[axis] = lay_out(&g, axis, &fit[axis], request->view->sides[axis], split);
        in_picture.axes[axis] =
            lay_out(&g, axis, &(tc_fitted_axis){.scale = 1}, fit[axis].canvas, 0);
    }
    *is_wanted = !request->preset->outputs.drop_empty_masks || scan(&in_picture, 0, NULL);
    if (*is_wanted) return TERCEL_OK;
    free(mask->cells);
    mask->cells = NULL;
    return TERCEL_OK;
}
