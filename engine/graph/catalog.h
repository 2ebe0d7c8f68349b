/* What this build of Tercel has: its operators and passes. engine/api makes the catalog, and lower
 * layers find it through their settings, so that none of them has to name what lies above it. */
#pragma once

#include "engine/graph/op.h"

typedef struct tc_catalog {
    const tc_op *by_id[TC_OP_COUNT];
    const tc_op *by_name[TC_OP_COUNT - 1]; /* in the order of strcmp() */
    /* Each is ended by a NULL name. */
    const struct tc_pass *load_passes, *plan_passes;
} tc_catalog;

/* A user's own operator, under the name that a file gives it. */
typedef struct tc_custom_op {
    const char *domain, *type;
    tc_op op;
} tc_custom_op;

struct tercel_registry {
    tc_pool *pool; /* holds everything, itself included */
    TC_LIST(const tc_custom_op *) operators;
};

/* The newest opset of ONNX's own domain whose changes the operators know. */
enum { TC_NEWEST_OPSET = 29 };

/* The same for any domain. It is 0 for one that has no built-in operator, and for TensorRT's
 * plugins, whose version is an attribute. */
int64_t tc_newest_opset(const char *domain);

static inline const tc_op *tc_get_op(const tc_settings *settings, tc_op_id id) {
    return tc_catalog_of(settings)->by_id[id];
}

/* As a file names it: the user's own operator, or else the built-in one, or else NULL. */
const tc_op *tc_find_op(const tc_settings *settings, const char *domain, const char *op_type);

/* Each half of that alone. `registry` may be NULL. */
const tc_op *tc_find_builtin_op(const tc_catalog *catalog, const char *domain, const char *op_type);
const tc_op *tc_find_custom_op(const struct tercel_registry *registry, const char *domain,
                               const char *op_type);

/* Makes a node of a graph as written another operator of ONNX's own. */
void tc_node_become(const tc_graph *graph, tc_node *node, tc_op_id op);
