/* What the rules that carry bounds through operators share. Failures stick in the builder. */
#pragma once

#include "engine/bounds/bounds.h"
#include "engine/graph/op.h"

/* The most integers whose values are followed. */
enum { TC_MOST_ELEMENTS = 2 * TC_MAX_RANK };

/* A shape whose sizes the run may decide. */
typedef struct tc_extents {
    int rank;
    tc_size *of[TC_MOST_ELEMENTS];
} tc_extents;

/* One node on its way into the plan. */
typedef struct tc_carry {
    tc_bounds *bounds;
    tc_builder *b;
    tc_sizes *sizes;
    const tc_node *source;
    tc_bounded *const *inputs;
    tc_value **operands; /* for tc_emit_padded(); at first the inputs' own values */
    tc_bounded *outputs;
} tc_carry;

typedef tc_status tc_rule(tc_carry *c);

#define TC_DECLINE(why) TC_UNSUPPORTED("%s", (why))

static inline tc_bounded *tc_carry_input(const tc_carry *c, size_t index) {
    return index < c->source->input_count ? c->inputs[index] : NULL;
}

static inline const tc_shape *tc_capacity(const tc_bounded *x) {
    return &x->value->tensor.shape;
}

static inline bool tc_is_bounded_on(const tc_bounded *x, int axis) {
    return x->extents && !tc_is_fixed(x->extents[axis]);
}

/* ---- carry.c --------------------------------------------------------------------------------- */

/* Adds the node itself, on `operands`. Its outputs have no extents yet. */
tc_status tc_emit_padded(tc_carry *c);
/* Refuses bounded inputs other than those with these bits. */
tc_status tc_expect_bounded_only(const tc_carry *c, unsigned allowed);
/* For a node that can fail on any of so many elements: refuses it in a branch, unless there are
 * none when that is not taken. */
tc_status tc_expect_guarded(const tc_carry *c, tc_size *elements);
/* The node's attribute, or the default. */
int64_t tc_carry_integer(const tc_carry *c, const char *name, int64_t otherwise);

/* ---- extents.c ------------------------------------------------------------------------------- */

tc_extents tc_extents_of(tc_sizes *s, const tc_bounded *x);
tc_shape tc_largest_shape(const tc_extents *extents);
/* The product of of[first, end). */
tc_size *tc_extents_span(tc_sizes *s, const tc_extents *extents, int first, int end);
/* Adds from->of[first, end). */
void tc_extents_extend(tc_extents *extents, const tc_extents *from, int first, int end);
/* NumPy's rule, where each size must be known to be the other's, or 1. */
tc_status tc_extents_broadcast(tc_sizes *s, tc_extents *result, const tc_extents *other);
/* The one axis that is bounded; -1 if there are none or several. */
int tc_sole_bounded_axis(const tc_bounded *x);
/* Whether all of its live elements lie at its start. */
bool tc_is_prefix(const tc_bounded *x);

/* Refuses a padded tensor that would cost too much, before it is made. */
tc_status tc_check_capacity(const tc_bounds *bounds, tercel_type type, const tc_extents *extents);
/* Gives a value its extents, and cuts it down to the most that those can be. */
tc_status tc_set_extents(tc_bounds *bounds, tc_bounded *x, const tc_extents *extents);
/* For outputs that keep every bounded axis of `x` in its place. */
tc_status tc_keep_extents(tc_carry *c, const tc_bounded *x);

/* ---- padding.c ------------------------------------------------------------------------------- */

/* `x` with `fill` in the padding of the axes with these bits. */
tc_value *tc_emit_filled(tc_bounds *bounds, const tc_bounded *x, unsigned axes, tc_value *fill);
/* The same for all axes, for a reader that only must not fail, or be slow, on the padding. */
tc_value *tc_emit_harmless(tc_bounds *bounds, const tc_bounded *x, double fill);
/* Checks and resolves indices as TC_PRIM_Position does, for one or several axes of these sizes.
 * Padding becomes 0. With `discard`, the first index of its tuples is that instead. */
tc_value *tc_emit_positions(tc_bounds *bounds, const tc_bounded *indices, const tc_extents *sizes,
                            const int64_t *discard);
/* The value of `wanted`, which fails the run unless it lies in [0, length]. */
tc_value *tc_emit_checked_length(tc_bounds *bounds, tc_size *wanted, tc_size *length);
/* Tells the planner that the padding of `x`, a prefix, is not needed. */
tc_value *tc_emit_marked(tc_bounds *bounds, const tc_bounded *x);
/* With NaN or a wild integer in the padding. */
tc_value *tc_emit_poisoned(tc_bounds *bounds, const tc_bounded *x);
/* The type's least or greatest value; for floats, an infinity. */
tc_value *tc_emit_extreme(tc_builder *b, tercel_type type, bool greatest);
/* The int64 constant 0, step, 2 * step, ... */
tc_value *tc_emit_counting(tc_builder *b, int64_t count, int64_t step);

/* ---- elements.c ------------------------------------------------------------------------------ */

/* Sets `done` if the node's output is a few integers that follow from its inputs' `elements`. */
tc_status tc_follow_elements(tc_carry *c, bool *done);
/* The integers in `x`, which must be constant or follow from sizes. NULL gives none. */
tc_status tc_read_sizes(tc_sizes *s, const tc_bounded *x, tc_extents *list);
/* The same for any integers. Those that the run computes are clipped to 32 bits. */
tc_status tc_read_any_sizes(tc_sizes *s, const tc_bounded *x, tc_extents *list);
/* Constant integers. NULL gives none. */
tc_status tc_read_fixed(const tc_bounded *x, tc_shape *list);
/* The same for a list of axes, as bits. */
tc_status tc_read_axes(const tc_bounded *x, int rank, unsigned *axes);
/* An int64 list of sizes. */
tc_value *tc_emit_sizes(tc_sizes *s, tc_size *const *sizes, int count);

/* ---- The rules, by file ---------------------------------------------------------------------- */

tc_rule tc_carry_shape, tc_carry_size;
tc_rule tc_carry_reshape, tc_carry_flatten, tc_carry_squeeze, tc_carry_unsqueeze;
tc_rule tc_carry_transpose, tc_carry_expand, tc_carry_tile, tc_carry_constant, tc_carry_range;
tc_rule tc_carry_slice, tc_carry_split, tc_carry_pad;
tc_rule tc_carry_concat;
tc_rule tc_carry_gather, tc_carry_gather_elements, tc_carry_gather_nd, tc_carry_scatter_elements,
    tc_carry_scatter_nd;
tc_rule tc_carry_pointwise, tc_carry_reduction, tc_carry_arg_extreme, tc_carry_softmax,
    tc_carry_cumulative_sum, tc_carry_layer_norm;
tc_rule tc_carry_matmul, tc_carry_gemm, tc_carry_batch, tc_carry_resize, tc_carry_regions;
tc_rule tc_carry_non_zero, tc_carry_nms, tc_carry_counted, tc_carry_top_k;
tc_rule tc_carry_if;
