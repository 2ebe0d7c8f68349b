/* Looks for races in a finished plan. It shares no reasoning with branches.c: it follows the edges
 * that the backend gets, and compares the bytes that the kernels are pointed at. */
#include "engine/plan/planner.h"
#include "engine/plan/strands.h"

#include <string.h>

/* A step is compared with so many before it, as far as the pairs allow. */
enum { WIDEST_WINDOW = 1024, NARROWEST_WINDOW = 16, MOST_PAIRS = WIDEST_WINDOW * WIDEST_WINDOW };

/* ---- Memory ---------------------------------------------------------------------------------- */

/* Rows of bytes. */
typedef struct region {
    uintptr_t start;
    size_t rows, width, pitch;
} region;

static region bytes_at(const void *start, size_t bytes) {
    return (region){.start = (uintptr_t)start, .rows = bytes > 0, .width = bytes, .pitch = bytes};
}

static region region_of(const tc_tensor *tensor) {
    if (!tensor) return (region){0};
    const size_t bytes = tc_bytes(tensor), size = tc_type_size(tensor->type);
    if (!tensor->pitch || !bytes) return bytes_at(tensor->data, bytes);
    const size_t width = (size_t)tc_shape_last(&tensor->shape) * size;
    return (region){.start = (uintptr_t)tensor->data,
                    .rows = bytes / width,
                    .width = width,
                    .pitch = (size_t)tensor->pitch * size};
}

static uintptr_t end_of(region r) {
    return r.start + (r.rows - 1) * r.pitch + r.width;
}

static bool overlap(region a, region b) {
    if (!a.rows || !b.rows || a.start >= end_of(b) || b.start >= end_of(a)) return false;
    for (uintptr_t row = a.start; row < end_of(a); row += a.pitch) {
        /* The first row of `b` that ends after this one begins. */
        const size_t next = row < b.start + b.width ? 0 : (row - b.start - b.width) / b.pitch + 1;
        if (next < b.rows && b.start + next * b.pitch < row + a.width) return true;
    }
    return false;
}

/* Where a Concat writes an input: a range of channels, or one stretch of rows. An input that goes
 * to several such stretches counts as writing all of the output. */
static region place_of(const tc_tensor *part, const tc_tensor *whole, char *place) {
    const int64_t width = tc_shape_last(&part->shape);
    const tc_tensor placed = {
        .type = part->type, .shape = part->shape, .data = place, .pitch = tc_pitch(whole)};
    int axis = 0;
    while (axis < part->shape.rank - 1 && whole->shape.dims[axis] == 1) axis++;
    const bool is_stretch = part->shape.dims[axis] != whole->shape.dims[axis];
    return region_of(width != tc_shape_last(&whole->shape) || is_stretch ? &placed : whole);
}

/* A step's use of memory, one region at a time. */
typedef struct cursor {
    const tc_step *step;
    size_t index;
    size_t place; /* of a Concat's next input, in bytes */
    region read, written;
} cursor;

static void access_part(cursor *a, const tc_tensor *part, const tc_tensor *whole) {
    char *place = (char *)whole->data + a->place;
    a->place += tc_concat_advance(a->step->node, part);
    if (part->data == place || tc_count(part) == 0) return;
    a->read = region_of(part);
    a->written = place_of(part, whole, place);
}

static bool next_access(cursor *a) {
    const tc_launch *launch = &a->step->launch;
    const tc_operands *o = &launch->operands;
    const bool is_concat = tc_node_is(o->node, TC_ONNX_Concat);
    const size_t i = a->index++, operands = o->input_count + (is_concat ? 0 : o->output_count);
    a->read = a->written = (region){0};
    if (i >= operands) {
        a->read = region_of(launch->live_count);
        a->written = bytes_at(launch->workspace, a->step->workspace_bytes);
    } else if (is_concat) {
        access_part(a, o->inputs[i], o->outputs[0]);
    } else if (i < o->input_count) {
        a->read = region_of(o->inputs[i]);
    } else {
        a->written = region_of(o->outputs[i - o->input_count]);
    }
    return i <= operands;
}

static bool collide(const tc_step *first, const tc_step *second) {
    if (first->kernel->flags & second->kernel->flags & TC_SHARES_STATE) return true;
    for (cursor a = {.step = first}; next_access(&a);)
        for (cursor b = {.step = second}; next_access(&b);)
            if (overlap(a.written, b.written) || overlap(a.written, b.read) ||
                overlap(a.read, b.written))
                return true;
    return false;
}

/* ---- Order ----------------------------------------------------------------------------------- */

static const tc_step *first_step(const tc_strand *strand) {
    return strand->steps;
}

static const tc_step *last_step(const tc_strand *strand) {
    return first_step(strand) + strand->step_count - 1;
}

static tc_status check_unordered(const tc_strand *early, const tc_strand *late, ptrdiff_t window) {
    for (const tc_step *b = first_step(late); b <= last_step(late); b++)
        for (const tc_step *a = b - TC_MIN(window, b - first_step(early)); a <= last_step(early);
             a++)
            if (collide(a, b))
                return TC_FAIL(TERCEL_ERROR_INTERNAL,
                               "steps '%s' and '%s' share memory, but may run side by side",
                               tc_node_label(a->node), tc_node_label(b->node));
    return TERCEL_OK;
}

/* Edges lead to earlier strands, so one pass backwards finds all that this one waits for. */
static tc_status check_strand(const tc_strand *strands, const tc_strand *late, ptrdiff_t window) {
    bool is_awaited[WIDEST_WINDOW + 1]; /* by distance */
    const ptrdiff_t reach = TC_MIN(window, late - strands);
    memset(is_awaited, 0, (size_t)reach + 1);
    is_awaited[0] = true;
    for (ptrdiff_t distance = 0; distance <= reach; distance++) {
        const tc_strand *early = late - distance;
        if (first_step(late) - last_step(early) > window) break;
        if (!is_awaited[distance]) TC_TRY(check_unordered(early, late, window));
        for (size_t i = 0; is_awaited[distance] && i < early->after_count; i++)
            if (late - early->after[i] <= reach) is_awaited[late - early->after[i]] = true;
    }
    return TERCEL_OK;
}

tc_status tc_check_strands(tc_plan *plan) {
    for (const tc_step *s = plan->steps.items; s < plan->steps.items + plan->steps.count; s++)
        for (size_t i = 0; i < s->strand_count; i++) {
            const ptrdiff_t affordable = MOST_PAIRS / (ptrdiff_t)s->group_size;
            const ptrdiff_t window = TC_MAX(TC_MIN(affordable, WIDEST_WINDOW), NARROWEST_WINDOW);
            TC_TRY(check_strand(s->strands, &s->strands[i], window));
        }
    return TERCEL_OK;
}
