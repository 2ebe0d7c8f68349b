/* Small questions that passes ask of values and nodes. All take NULL and answer no. */
#pragma once

#include "engine/graph/builder.h"
#include "engine/graph/op.h"
#include "engine/graph/primitives/primitives.h"

/* A float32 TC_PRIM_Elementwise of one instruction. */
typedef struct tc_operation {
    tc_activation f; /* its code may be binary here */
    tc_value *a, *b;
} tc_operation;

bool tc_match_operation(const tc_value *value, tc_operation *operation);
bool tc_match_opcode(const tc_value *value, tc_opcode code, tc_operation *operation);

/* Whether `value` is a constant with just these numbers. */
bool tc_constant_is(const tc_value *value, const double *numbers, size_t count);
#define TC_CONSTANT_IS(value, ...)                                                                 \
    tc_constant_is((value), (const double[]){__VA_ARGS__},                                         \
                   TC_COUNT(((const double[]){__VA_ARGS__})))

/* A float32 constant of one element. */
bool tc_match_scalar(const tc_value *value, float *scalar);

/* x `code` scalar, with the operands in either order. */
bool tc_match_with_scalar(const tc_value *value, tc_opcode code, tc_value **x, float *scalar);

/* x times a scalar, or divided by one. */
bool tc_match_scaled(const tc_value *value, tc_value **x, float *factor);

/* A float32 constant that varies only along the last axis of `shape`, and does not enlarge
 * it. */
bool tc_is_per_channel(const tc_value *value, const tc_shape *shape);

bool tc_is_all_zeros(const tc_value *value);

static inline bool tc_is_reshape(const tc_node *node) {
    return node && node->op && (node->op->traits & TC_OP_RESHAPES);
}

/* The value whose memory a chain of reshapes shows. */
static inline tc_value *tc_before_reshapes(tc_value *value) {
    while (tc_is_reshape(value->producer)) value = value->producer->inputs[0];
    return value;
}

/* Never negative. */
static inline int tc_concat_axis(const tc_node *concat) {
    return tc_axis_in(&concat->outputs[0]->tensor, ((const tc_axis_params *)concat->params)->axis);
}

/* Whether the value is a range of a channels-last image's channels. */
bool tc_is_channel_slice(const tc_value *value);

/* Whether the node is a TC_PRIM_Copy that only reorders axes, as in tc_emit_transpose(). */
bool tc_match_transpose(const tc_node *node, int *order);

/* Whether reordering the axes leaves every element where it is. */
bool tc_is_free_transpose(const tc_shape *shape, const int *order);

/* The one copy that does `first` and then `second`. */
tc_copy_params tc_compose_copies(const tc_copy_params *first, const tc_copy_params *second);

/* A pass that looks at each node in turn. `rewrite` gives what is to stand for the node's one
 * output, or NULL to leave it. */
typedef tc_value *tc_rewrite(tc_builder *b, const tc_node *node, const void *argument);
tc_status tc_rewrite_nodes(tc_graph *graph, tc_rewrite *rewrite, const void *argument);
