/* Types, shapes and constants of a graph as written, from a bound and shaped second copy. The
 * engine's shape rules take only concrete shapes, so free sizes get stand-ins. */
#pragma once

#include "engine/graph/graph.h"

typedef struct tc_fact {
    tc_value *shaped; /* NULL if it lies behind a shape that depends on data, or a failure */
    bool varies;      /* it depends on a stand-in */
} tc_fact;

typedef struct tc_inference {
    const tc_graph *graph;
    tc_graph *copy;
    tc_fact *facts; /* by value, for those that existed at the start */
    size_t fact_count;
    const tc_node *culprit; /* the first node that refused its inputs, and why */
    const char *complaint;
} tc_inference;

typedef enum tc_stand_ins {
    TC_SMALL_STAND_INS, /* a batch of 1 */
    TC_LARGE_STAND_INS, /* a batch of 2, and every other free size larger too */
    TC_NO_INPUTS        /* for subgraphs: only constants are known */
} tc_stand_ins;

/* False if the port is not a tensor of known rank. */
bool tc_stand_in(const tercel_port *port, tc_stand_ins stand_ins, tc_tensor *tensor);

/* Start, then step through the nodes in order; or infer the whole graph at once. */
tc_status tc_inference_start(tc_inference *inference, tc_pool *pool, const tc_graph *graph,
                             tc_stand_ins stand_ins);
tc_status tc_infer_node(tc_inference *inference, const tc_node *node);
tc_status tc_infer_graph(tc_inference *inference, tc_pool *pool, const tc_graph *graph,
                         tc_stand_ins stand_ins);

/* NULL if unknown. It has data only if it is constant. */
const tc_tensor *tc_inferred(const tc_inference *inference, const tc_value *value);
bool tc_depends_on_stand_in(const tc_inference *inference, const tc_value *value);

/* Takes over what another inference knows of the same tensor, as a subgraph does from outside. */
tc_status tc_inference_borrow(tc_inference *inference, const tc_value *value,
                              const tc_inference *other, const tc_value *others_value);
/* Keeps only the type and the shape of what was borrowed. */
void tc_inference_forget_content(tc_inference *inference, const tc_value *value);

/* Whether the culprit may have failed only because of a stand-in. */
bool tc_inference_is_guessing(const tc_inference *inference);
/* Fails with the culprit's complaint. */
tc_status tc_inference_fail(const tc_inference *inference);

/* A copy of the node in `graph`, bound to its operator, on other values. */
tc_status tc_bind_copy(tc_graph *graph, const tc_node *source, tc_value *const *inputs,
                       tc_node **node);
