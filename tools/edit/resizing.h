/* One step of a change of size: the batch, or the axes that change in one ratio. The graph is
 * inferred at the old size and the new one together, and each node is repaired and checked. */
#pragma once

#include "tools/edit/inference.h"

/* An axis of some tensor whose size changes. */
typedef struct tc_size_change {
    int rank, axis;
    int64_t from, to;
    bool of_input;
} tc_size_change;

/* Axes that some node merges into one, at the old size and the new. */
typedef struct tc_flattening {
    tc_shape from, to;
} tc_flattening;

typedef struct tc_resize_step {
    tc_pool *scratch;
    int64_t old_batch, new_batch;       /* 0 when other axes are changing */
    bool frees_batch;                   /* so repairs must suit any batch: see free_batch.h */
    int64_t opset;                      /* of the file, if it does */
    TC_LIST(tc_size_change) changes;    /* each that has been met so far, once */
    TC_LIST(tc_flattening) flattenings; /* likewise */
} tc_resize_step;

/* What is known of a value besides its shapes. */
typedef struct tc_trail {
    bool affected;    /* it is computed from an input that changes, or from the shape of one */
    bool opaque;      /* it comes through a subgraph or an operator whose shapes are unknown */
    bool positions;   /* it is computed from indices, as coordinates are */
    bool feeds_layer; /* so it holds features */
    /* In the axis that holds the batch: how many times the batch's images come round. */
    int64_t rounds;
} tc_trail;

/* Of one graph or subgraph. */
typedef struct tc_resizing {
    tc_resize_step *step;
    tc_graph *graph;
    tc_inference before, after;
    tc_trail *trails; /* by value, for those that the inferences know */
    bool is_subgraph;
    tc_node *current; /* the node that the walk has reached, or the sink */
} tc_resizing;

/* ---- resizing.c ---- */

/* Gives the inputs these shapes; a negative rank leaves an input alone. */
tc_status tc_resize_in_step(tc_edit *edit, tc_resize_step step, const tc_shape *shapes);

/* The same for an `r` that has only its step, with `scratch`, and its graph. What the walk has
 * found stays there, even if it fails. */
tc_status tc_walk_resizing(tc_resizing *r, const tc_shape *shapes);

/* Whether it is a constant that a repair has made in this step. */
static inline bool tc_is_repaired(const tc_resizing *r, const tc_value *value) {
    return value->id >= r->before.fact_count;
}

/* All zeros for NULL, and for such a constant. */
tc_trail tc_trail_of(const tc_resizing *r, const tc_value *value);

/* The value's content if the file hard-codes it, or else NULL. */
const tc_tensor *tc_hard_coded(const tc_resizing *r, const tc_value *value);

/* Whether the value's shapes are known, and differ in this axis, which may count from the end. */
bool tc_axis_changes(const tc_resizing *r, const tc_value *value, int64_t axis);

/* Fails with a message that names the hard-coded value, or the constant that it comes from. */
tc_status tc_refuse_constant(const tc_resizing *r, const tc_value *value);
tc_status tc_refuse_attribute(const char *name);

/* A list of integers that a node has as an attribute in some opsets, and as an input in others. */
typedef struct tc_operand {
    tc_tensor list;        /* of no type if it is absent or unknown */
    const tc_value *input; /* or: */
    const char *attribute;
    bool is_hard_coded;
} tc_operand;

tc_operand tc_find_operand(const tc_resizing *r, const tc_node *node, const char *attribute,
                           size_t input);
tc_status tc_refuse_operand(const tc_resizing *r, const tc_operand *operand);

static inline int64_t tc_operand_count(const tc_operand *operand) {
    return operand->list.type ? tc_count(&operand->list) : 0;
}

static inline int64_t tc_operand_at(const tc_operand *operand, int64_t index, int64_t fallback) {
    return index < tc_operand_count(operand) ? tc_integer_at(&operand->list, index) : fallback;
}

/* ---- shapes.c ---- */

/* By input, with that batch; of negative rank for an input that has none. */
tc_status tc_shapes_with_batch(tc_edit *edit, int64_t batch, tc_shape **shapes);
tc_status tc_redeclare_outputs(tc_edit *edit, bool fixed_sizes_changed);

/* ---- repair_sizes.c ---- */

/* Renews the sizes that a Reshape or Resize node hard-codes. The first inference has passed the
 * node, and the second has not. */
tc_status tc_repair_sizes(tc_resizing *r, tc_node *node);

/* Remembers what a node that both inferences have passed flattens, for one that undoes it. */
tc_status tc_note_flattenings(const tc_resizing *r, const tc_node *node);

/* The axis of a reshaped tensor that holds a factor of `size` which has `outer` elements' worth of
 * axes before it; -1 if it is split between axes. */
int tc_axis_holding(const tc_shape *shape, int64_t outer, int64_t size);

/* ---- check_numbers.c ---- */

/* Such as [W,H,W,H], but not a list of anchors in which one happens to match. */
bool tc_holds_sizes(const tc_resizing *r, const tc_tensor *numbers, bool divides_positions);

/* For an elementwise node. */
tc_status tc_check_numbers(const tc_resizing *r, const tc_node *node);

/* ---- check_sizes.c, check_batch.c ---- */

/* Each refuses a node that both inferences have passed, or the sink, if its shapes fit but its
 * results would be wrong. */
tc_status tc_check_sizes(const tc_resizing *r, const tc_node *node);
tc_status tc_check_batch(tc_resizing *r, const tc_node *node);

/* The first axis of the value whose size changes, or -1. */
int tc_batch_axis(const tc_resizing *r, const tc_value *value);

/* Whether the value grows with the batch, and is not computed from shapes alone. May be NULL. */
bool tc_holds_images(const tc_resizing *r, const tc_value *value);
/* Whether the images in such a value lie as a caller expects them in an output. */
bool tc_suits_output(const tc_resizing *r, const tc_value *value);
