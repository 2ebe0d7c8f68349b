/* Reading graphs and function bodies, and the names that are visible inside each. */
#pragma once

#include "parser/reader.h"

typedef struct tc_scope {
    tc_reader *reader;
    tc_graph *graph; /* a function's body goes into its caller's graph */
    tc_names values;
    struct tc_scope *outer;       /* of a subgraph */
    TC_LIST(tc_value *) captured; /* the outer values that it reads */
    /* Inside a function: */
    const Onnx__Function *function;
    const Onnx__Node *call;
    struct tc_scope *caller;
    const char *prefix; /* keeps the names of each call apart */
} tc_scope;

/* ---- graph.c ---- */

/* Into a scope that has only its reader and, for a subgraph, its surroundings. */
tc_status tc_read_graph(tc_scope *scope, tc_span bytes);

/* ---- scope.c ---- */

/* A new value under a name that the scope must not have yet. */
tc_status tc_scope_define(tc_scope *scope, const char *name, tc_value **value);

/* Makes a name stand for an existing value, or for an omitted input if that is NULL. */
tc_status tc_scope_alias(tc_scope *scope, const char *name, tc_value *value);

/* Captures the value if it is an outer graph's. An omitted input gives NULL. */
tc_status tc_scope_find(tc_scope *scope, const char *name, tc_value **value);

/* ---- node.c ---- */

tc_status tc_read_nodes(tc_scope *scope, Onnx__Node *const *nodes, size_t count);
tc_status tc_refuse_opset(const char *domain, int64_t version);
const char *tc_function_key(tc_pool *pool, const char *domain, const char *name,
                            const char *overload);

/* ---- attribute.c ---- */

typedef struct tc_node_inputs {
    tc_value **items;
    size_t count, capacity;
} tc_node_inputs;

/* Sets the node's attributes, and appends what their subgraphs capture to `inputs`. */
tc_status tc_read_attributes(tc_scope *scope, const Onnx__Node *message, tc_node *node,
                             tc_node_inputs *inputs);
