/* Exporters bake sizes into Reshape and Resize nodes. Each changed axis is followed into the sizes
 * that hold it. */
#include "engine/graph/onnx_shorthand.h"
#include "tools/edit/resizing.h"

enum { RESHAPE_SIZES = 1, RESIZE_SIZES = 3 };

int tc_axis_holding(const tc_shape *shape, int64_t outer, int64_t size) {
    for (int k = 0; k < shape->rank; k++)
        if (tc_shape_span(shape, 0, k) == outer && shape->dims[k] % size == 0) return k;
    for (int k = 0; k < shape->rank; k++)
        if (outer % tc_shape_span(shape, 0, k) == 0 &&
            tc_shape_span(shape, 0, k + 1) % (outer * size) == 0)
            return k;
    return -1;
}

static void rescale(int64_t *size, int64_t from, int64_t to) {
    int64_t scaled;
    if (*size % from == 0 && !__builtin_mul_overflow(*size / from, to, &scaled)) *size = scaled;
}

/* The axes that together hold `size` elements, with `outer` elements' worth before them. */
typedef struct run {
    int first, count; /* 0 if there are none */
} run;

static run axes_spanning(const tc_shape *shape, int64_t outer, int64_t size) {
    for (int first = shape->rank - 1; first >= 0; first--)
        for (int end = first + 1; tc_shape_span(shape, 0, first) == outer && end <= shape->rank;
             end++)
            if (tc_shape_span(shape, first, end) == size) return (run){first, end - first};
    return (run){0};
}

static tc_shape sizes_in(const tc_shape *shape, run axes) {
    tc_shape sizes = {.rank = axes.count};
    for (int k = 0; k < axes.count; k++) sizes.dims[k] = shape->dims[axes.first + k];
    return sizes;
}

static bool is_noted(const tc_resize_step *step, const tc_flattening *f) {
    for (size_t i = 0; i < step->flattenings.count; i++)
        if (tc_shape_equal(&step->flattenings.items[i].from, &f->from) &&
            tc_shape_equal(&step->flattenings.items[i].to, &f->to))
            return true;
    return false;
}

tc_status tc_note_flattenings(const tc_resizing *r, const tc_node *node) {
    if (!TC_NODE_IS_ANY(node, TC_ONNX_Reshape, TC_ONNX_Flatten) || node->output_count != 1)
        return TERCEL_OK;
    const tc_value *x = tc_node_input(node, 0), *y = node->outputs[0];
    for (int axis = 0; axis < TC_MAX_RANK; axis++) {
        if (!tc_axis_changes(r, y, axis)) continue;
        const tc_shape *flat = &tc_inferred(&r->before, y)->shape,
                       *was = &tc_inferred(&r->before, x)->shape;
        const run axes = axes_spanning(was, tc_shape_span(flat, 0, axis), flat->dims[axis]);
        const tc_flattening f = {.from = sizes_in(was, axes),
                                 .to = sizes_in(&tc_inferred(&r->after, x)->shape, axes)};
        if (axes.count > 1 && !is_noted(r->step, &f))
            TC_PUSH(r->step->scratch, &r->step->flattenings, f);
    }
    return TERCEL_OK;
}

/* Axes that were flattened with these sizes come back with their new ones, unless that is
 * ambiguous, as it is for a square map that is flattened both by rows and by columns. */
static void unflatten(const tc_resize_step *step, const tc_shape *old, run axes, tc_shape *wanted) {
    const tc_shape sizes = sizes_in(old, axes), *renewed = NULL;
    for (size_t i = 0; i < step->flattenings.count; i++) {
        if (!tc_shape_equal(&step->flattenings.items[i].from, &sizes)) continue;
        if (renewed) return;
        renewed = &step->flattenings.items[i].to;
    }
    for (int k = 0; renewed && k < axes.count; k++) wanted->dims[axes.first + k] = renewed->dims[k];
}

static void follow_reshape(const tc_resizing *r, const tc_value *x, tc_shape *wanted) {
    const tc_shape old = *wanted, *was = &tc_inferred(&r->before, x)->shape;
    const tc_resize_step *step = r->step;
    for (int axis = 0; axis < was->rank; axis++) {
        if (!tc_axis_changes(r, x, axis)) continue;
        const int64_t from = step->old_batch ? step->old_batch : was->dims[axis];
        const int64_t to =
            step->old_batch ? step->new_batch : tc_inferred(&r->after, x)->shape.dims[axis];
        const int64_t rounds = step->old_batch ? TC_MAX(tc_trail_of(r, x).rounds, 1) : 1;
        const int64_t outer = tc_shape_span(was, 0, axis) * rounds;
        const int k = tc_axis_holding(&old, outer, from);
        if (k >= 0)
            rescale(&wanted->dims[k], from, to);
        else if (!step->old_batch)
            unflatten(step, &old, axes_spanning(&old, outer, from), wanted);
    }
}

/* The new size of the other maps that had this size along this axis; 0 unless they agree. */
static int64_t size_of_like_maps(const tc_resize_step *step, const tc_shape *shape, int axis) {
    int64_t size = 0;
    for (size_t i = 0; i < step->changes.count; i++) {
        const tc_size_change *c = &step->changes.items[i];
        if (c->rank != shape->rank || c->axis != axis || c->from != shape->dims[axis]) continue;
        if (size && size != c->to) return 0;
        size = c->to;
    }
    return size;
}

/* A map is resized to match another, or else by a whole factor. Any other size stays. */
static void follow_resize(const tc_resizing *r, const tc_value *x, tc_shape *wanted) {
    const tc_shape *was = &tc_inferred(&r->before, x)->shape,
                   *is = &tc_inferred(&r->after, x)->shape;
    for (int axis = 0; axis < was->rank; axis++) {
        const bool is_kept =
            wanted->dims[axis] == was->dims[axis] && (r->step->old_batch || axis < 2);
        const int64_t matched =
            r->step->old_batch || is_kept ? 0 : size_of_like_maps(r->step, wanted, axis);
        if (matched)
            wanted->dims[axis] = matched;
        else
            rescale(&wanted->dims[axis], was->dims[axis], is->dims[axis]);
    }
}

/* The axis of the result that each of the node's sizes is for. */
static int axis_of_size(const tc_node *node, int index, int rank) {
    const tc_attribute *axes = tc_node_attribute(node, "axes");
    if (!axes || !axes->ints || (size_t)index >= axes->count) return index;
    return (int)(axes->ints[index] + rank) % rank;
}

/* The one size that holds the batch becomes 0 if it is the input's too, and otherwise -1. */
static tc_shape for_any_batch(const tc_node *reshape, const tc_shape *x, const tc_shape *old,
                              const tc_shape *wanted, tc_shape sizes) {
    int axis = 0;
    while (axis < old->rank && old->dims[axis] == wanted->dims[axis]) axis++;
    if (axis == old->rank) return sizes;
    const bool is_copied = axis < x->rank && x->dims[axis] == wanted->dims[axis] &&
                           tc_written_number(reshape, "allowzero", 0) == 0;
    for (int k = 0; k < sizes.rank; k++)
        if (sizes.dims[k] > 0 || !is_copied) sizes.dims[k] = wanted->dims[k];
    sizes.dims[axis] = is_copied ? 0 : -1;
    return sizes;
}

/* Sizes such as [-1,C] take the batch in as they are, wherever it lies among the rows. */
static bool has_room_for_batch(const tc_resizing *r, const tc_value *x, const tc_tensor *sizes,
                               const tc_shape *old) {
    const int axis = tc_batch_axis(r, x);
    if (axis < 0 || tc_count(sizes) == 0 || tc_integer_at(sizes, 0) != -1) return false;
    const int64_t outer = tc_shape_span(&tc_inferred(&r->before, x)->shape, 0, axis) *
                          TC_MAX(tc_trail_of(r, x).rounds, 1);
    return old->dims[0] % (outer * r->step->old_batch) == 0;
}

tc_status tc_repair_sizes(tc_resizing *r, tc_node *node) {
    const bool reshapes = tc_node_is(node, TC_ONNX_Reshape);
    const bool resizes = tc_node_is(node, TC_ONNX_Resize) && !r->step->frees_batch;
    if ((!reshapes && !resizes) || node->output_count != 1) return TERCEL_OK;
    const size_t index = reshapes ? RESHAPE_SIZES : RESIZE_SIZES;
    const tc_value *x = tc_node_input(node, 0), *target = tc_node_input(node, index);
    const tc_tensor *was = tc_inferred(&r->before, x), *is = tc_inferred(&r->after, x);
    const tc_tensor *output = tc_inferred(&r->before, node->outputs[0]);
    const tc_tensor *sizes = tc_inferred(&r->after, target);
    if (!was || !is || !output || !sizes || !sizes->data ||
        tc_depends_on_stand_in(&r->after, target) || was->shape.rank != is->shape.rank ||
        tc_count(was) == 0 || tc_count(sizes) > output->shape.rank)
        return TERCEL_OK;
    if (r->step->frees_batch && has_room_for_batch(r, x, sizes, &output->shape)) return TERCEL_OK;
    tc_shape wanted = output->shape, repaired = {.rank = (int)tc_count(sizes)};
    (reshapes ? follow_reshape : follow_resize)(r, x, &wanted);
    /* A size that still has its old value, though it should have changed, was hard-coded. */
    bool is_stale = false;
    for (int i = 0; i < repaired.rank; i++) {
        const int k = axis_of_size(node, i, wanted.rank);
        const int64_t size = tc_integer_at(sizes, i);
        repaired.dims[i] = size == output->shape.dims[k] ? wanted.dims[k] : size;
        is_stale |= repaired.dims[i] != size;
    }
    if (!is_stale) return TERCEL_OK;
    if (r->step->frees_batch)
        repaired = for_any_batch(node, &is->shape, &output->shape, &wanted, repaired);
    tc_builder b = {.graph = r->graph, .name = tc_node_label(node)};
    tc_value *constant = tc_emit_list(&b, repaired);
    TC_TRY(b.status);
    constant->name = target->name;
    tc_node_set_input(node, index, constant);
    return TERCEL_OK;
}
