/* Adds nodes to a graph, and takes them as far as the graph's form: in a shaped graph, each new
 * node has its shapes inferred at once, and is folded into constants if it can be.
 *
 * The first failure sticks: later calls do nothing and return a harmless empty value, so a rewrite
 * reads as a formula and checks `status` once at the end. */
#pragma once

#include "engine/graph/graph.h"

typedef struct tc_builder {
    tc_graph *graph;
    tc_node *before;  /* where nodes go; NULL for the end */
    const char *name; /* what they are called */
    int64_t opset;    /* of their attributes in a graph as written, and otherwise the newest */
    bool has_shapes;  /* of their inputs, though the graph has none yet: those are constants */
    bool must_fold;   /* a shape depends on them, so the limit on folding is lifted */
    bool float32;     /* they do the work of a pinned node */
    unsigned needs;   /* of the node whose work they do */
    tc_status status;
    tc_value failed;
} tc_builder;

/* A builder for what replaces `node`. */
tc_builder tc_builder_at(tc_graph *graph, tc_node *node);

/* Adds a bound node that is not in the list yet, and gives the values that stand for its outputs:
 * its own, or those of its expansion. */
tc_status tc_add_node(tc_builder *b, tc_node *node, tc_value **outputs);

/* The same for a copy of `source`, a node of the model, that reads `inputs`. */
tc_status tc_add_clone(tc_builder *b, const tc_node *source, tc_value *const *inputs,
                       tc_value **outputs);

/* Calls the operator's `expand`. If that declines, outputs[0] is NULL. */
tc_status tc_expand_node(tc_builder *b, const tc_node *node, tc_value **outputs);

/* `params` is that operator's own struct, or NULL for zeros; it is copied. A graph as written has
 * no parameters. */
void tc_emit_outputs(tc_builder *b, const tc_op *op, const void *params, tc_value *const *inputs,
                     size_t input_count, tc_value **outputs, size_t output_count);
tc_value *tc_emit(tc_builder *b, tc_op_id op, const void *params, tc_value *const *inputs,
                  size_t input_count);

/* The same from ONNX's attributes, ended by a NULL name: in a graph as written, and for operators
 * whose parameters are private. */
void tc_emit_onnx_outputs(tc_builder *b, tc_op_id op, const tc_attribute *attributes,
                          tc_value *const *inputs, size_t input_count, tc_value **outputs,
                          size_t output_count);
tc_value *tc_emit_onnx(tc_builder *b, tc_op_id op, const tc_attribute *attributes,
                       tc_value *const *inputs, size_t input_count);

/* TC_EMIT(b, TC_PRIM_Pool, &params, x);
 * TC_OP(b, TC_ONNX_Add, x, y);
 * TC_OP_WITH(b, TC_ONNX_Softmax, TC_ATTRIBUTES(TC_INT("axis", -1)), x); */
#define TC_VALUES(...)                                                                             \
    (tc_value *[]){__VA_ARGS__}, sizeof((tc_value *[]){__VA_ARGS__}) / sizeof(tc_value *)
#define TC_EMIT(b, op, params, ...) tc_emit((b), (op), (params), TC_VALUES(__VA_ARGS__))
#define TC_OP(b, op, ...) tc_emit_onnx((b), (op), NULL, TC_VALUES(__VA_ARGS__))
#define TC_OP_WITH(b, op, attributes, ...)                                                         \
    tc_emit_onnx((b), (op), (attributes), TC_VALUES(__VA_ARGS__))
#define TC_ATTRIBUTES(...) ((const tc_attribute[]){__VA_ARGS__, {NULL}})
#define TC_ATTRIBUTE(label, kind, size, ...)                                                       \
    ((tc_attribute){(label), TC_ATTRIBUTE_##kind, (size), __VA_ARGS__})
#define TC_INTS(name, values, count) TC_ATTRIBUTE(name, INTS, count, .ints = (values))
#define TC_INT(name, value) TC_ATTRIBUTE(name, INT, 1, .ints = (const int64_t[]){(value)})
#define TC_FLOAT(name, value) TC_ATTRIBUTE(name, FLOAT, 1, .floats = (const float[]){(value)})
#define TC_STRING(name, text)                                                                      \
    TC_ATTRIBUTE(name, STRING, 1, .strings = &(const tercel_string){(text), __builtin_strlen(text)})

/* Gives a node its own copy of such attributes, in place of those that it had. */
tc_status tc_node_set_attributes(tc_pool *pool, tc_node *node, const tc_attribute *attributes);

/* Constants. `data` is copied; NULL gives zeros, which the caller may fill in if status is OK. */
tc_value *tc_emit_constant(tc_builder *b, tercel_type type, tc_shape shape, const void *data);
tc_value *tc_emit_scalar(tc_builder *b, tercel_type type, double value);
tc_value *tc_emit_integers(tc_builder *b, const int64_t *values, size_t count);

/* The commonest primitives, for a shaped graph. Each returns `x` if it has nothing to do. */
tc_value *tc_emit_reshape(tc_builder *b, tc_value *x, tc_shape shape);
/* Axis k of the result is axis order[k] of `x`. */
tc_value *tc_emit_transpose(tc_builder *b, tc_value *x, const int *order);
tc_value *tc_emit_slice(tc_builder *b, tc_value *x, int axis, int64_t start, int64_t count);
tc_value *tc_emit_broadcast(tc_builder *b, tc_value *x, tc_shape shape);
tc_value *tc_emit_cast(tc_builder *b, tc_value *x, tercel_type type);
/* [N,C,...] to [N,...,C] and back. Pairs of these cancel in a later pass, so wrap freely. */
tc_value *tc_emit_channels_last(tc_builder *b, tc_value *x);
tc_value *tc_emit_channels_first(tc_builder *b, tc_value *x);

/* Ends a rewrite: unless the builder has failed, `values` take over from the node's outputs. The
 * node goes, and so does whatever fed only it. */
tc_status tc_replace_node(tc_builder *b, tc_node *node, tc_value *const *values);

/* The same before shapes are known, for a node with one output. `value` takes that one's name. */
tc_status tc_replace_unshaped_node(tc_builder *b, tc_node *node, tc_value *value);

/* Removes `node` if nothing uses it, and then its producers likewise. */
void tc_prune(tc_graph *graph, tc_node *node);
