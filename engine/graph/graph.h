/* The graph: nodes in a runnable order, joined by values that know their producer and their uses.
 * One structure serves the three forms that a model goes through: see tc_graph_form. */
#pragma once

#include "engine/base/hash.h"
#include "engine/base/settings.h"
#include "engine/base/tensor.h"
#include "engine/graph/op_id.h"

typedef struct tc_graph tc_graph;
typedef struct tc_node tc_node;
typedef struct tc_op tc_op;
typedef struct tc_weight tc_weight;
/* Doc strings and other annotations that only saving needs (parser/notes.h), or NULL. */
typedef struct tc_notes tc_notes;

/* Numbered as in ONNX. */
typedef enum tc_attribute_kind {
    TC_ATTRIBUTE_FLOAT = 1,
    TC_ATTRIBUTE_INT = 2,
    TC_ATTRIBUTE_STRING = 3,
    TC_ATTRIBUTE_TENSOR = 4, /* a sparse one is made dense */
    TC_ATTRIBUTE_GRAPH = 5,
    TC_ATTRIBUTE_FLOATS = 6,
    TC_ATTRIBUTE_INTS = 7,
    TC_ATTRIBUTE_STRINGS = 8,
    TC_ATTRIBUTE_TYPE = 13
} tc_attribute_kind;

/* A single number or string is a list of one. Strings are terminated as well as sized. */
typedef struct tc_attribute {
    const char *name;
    tc_attribute_kind kind;
    size_t count;
    const int64_t *ints;
    const float *floats;
    const tercel_string *strings;
    const tc_tensor *tensor;
    const tercel_port *type;
    tc_graph *graph;
} tc_attribute;

/* Input `index` of `node`, as a link in its value's list of uses. */
typedef struct tc_use {
    tc_node *node;
    size_t index;
    struct tc_use *next, **previous;
} tc_use;

typedef struct tc_value {
    const char *name;  /* as in the file; "" for a value that a pass made */
    size_t id;         /* below its graph's value_count, for tables on the side */
    tc_tensor tensor;  /* `data` is set for constants only, and may be NULL if there is `weight` */
    tc_weight *weight; /* for a constant matrix that is read on demand; see weight.h */
    bool constant;
    bool model_owned;  /* of a constant: its address then identifies it */
    tc_node *producer; /* NULL for constants and graph inputs */
    tc_use *uses;
    size_t use_count;
    const tercel_port *declared; /* what the file says of it, if anything */
    const tc_notes *notes;
} tc_value;

/* Of a node in a plan whose output ends in padding that nothing needs: see find_live_rows.c. */
typedef struct tc_live_rows {
    size_t count;    /* the place of that value among the graph's outputs */
    int64_t factor;  /* count * factor positions of `axis` are live; 0 if all are */
    int axis;        /* of output 0. Those before it have size 1 */
    unsigned inputs; /* the bits of those that end in the same padding */
} tc_live_rows;

struct tc_node {
    const char *name;
    size_t id; /* below its graph's node_count */
    const char *op_type, *domain;
    int64_t opset; /* of its domain; 0 if the file imports none */
    const tc_attribute *attributes;
    size_t attribute_count;
    const tc_op *op;
    const void *params; /* immutable, and possibly shared with other nodes */
    tc_value **inputs;  /* NULL where omitted; change them with tc_node_set_input() */
    tc_value **outputs;
    size_t input_count, output_count;
    /* Its last inputs are the outer values that its subgraphs read, in attribute order. */
    size_t capture_count;
    tc_use *input_uses;
    tc_node *previous, *next;
    bool removed;
    bool has_model_params; /* in a plan: they are the model's, so their address identifies them */
    bool float32;          /* pinned to strict float32, whatever the model's precision */
    unsigned needs;        /* what later nodes need of its results: see engine/passes/needs.h */
    /* In a plan, the winner of the node's contest; without a kernel, it has the usual one. */
    const struct tc_kernel *kernel;
    unsigned variant;
    tc_live_rows live;
    const tc_notes *notes;
};

typedef enum tc_graph_form {
    TC_AS_WRITTEN, /* a node has its attributes, and its operator if that is known */
    TC_BOUND,      /* its operator has read the attributes into `params` */
    TC_SHAPED      /* every value has a type and a concrete shape */
} tc_graph_form;

struct tc_graph {
    const char *name;
    tc_graph_form form;
    tc_pool *pool;
    const tc_settings *settings;
    tc_node *first, *last;
    TC_LIST(tc_value *) inputs;
    size_t capture_count; /* its last inputs stand for values of the enclosing graph */
    tc_node *sink;        /* outside the list of nodes; its inputs are the graph's outputs */
    size_t value_count, node_count;
    const tc_notes *notes;
    struct tc_cache *cache;            /* of a plan's: where large results of folding are shared */
    size_t cached_bytes;               /* that its folding has added there */
    double folding_work;               /* spent so far, of a budget; see evaluate.c */
    TC_LIST(tc_value *) folded_inputs; /* constants that folding has read, and may have orphaned */
};

/* The current node, or any other, may be removed meanwhile. */
#define TC_FOR_NODES(node, graph)                                                                  \
    for (tc_node * (node) = (graph)->first; (node); (node) = tc_node_after(node))
#define TC_FOR_USES(use, value)                                                                    \
    for (const tc_use *(use) = (value)->uses; (use); (use) = (use)->next)

static inline tc_node *tc_node_after(const tc_node *node) {
    tc_node *next = node->next;
    while (next && next->removed) next = next->next;
    return next;
}

/* Those that return a pointer give NULL when memory runs out. */
tc_graph *tc_graph_create(tc_pool *pool, const tc_settings *settings, tc_graph_form form);
tc_value *tc_value_create(tc_graph *graph, const char *name);
/* Keeps the tensor's data, not a copy. */
tc_value *tc_constant_create(tc_graph *graph, const tc_tensor *tensor);
/* With fresh output values, and not yet in the graph's list. */
tc_node *tc_node_create(tc_graph *graph, tc_value *const *inputs, size_t input_count,
                        size_t output_count);
/* The same, as a copy of a bound node that shares its parameters and reads other inputs. */
tc_node *tc_node_clone(tc_graph *graph, const tc_node *source, tc_value *const *inputs);

/* Before `before`, or at the end if that is NULL. */
void tc_node_insert(tc_graph *graph, tc_node *node, tc_node *before);
/* Takes it out of the list and lets go of its inputs. Its outputs must be unused by then. */
void tc_node_remove(tc_graph *graph, tc_node *node);

void tc_node_set_input(tc_node *node, size_t index, tc_value *value);
tc_status tc_node_set_inputs(tc_graph *graph, tc_node *node, tc_value *const *inputs, size_t count);
void tc_value_replace(tc_value *old, tc_value *replacement);

static inline tc_value *tc_node_input(const tc_node *node, size_t index) {
    return index < node->input_count ? node->inputs[index] : NULL;
}

/* The node that has the value's only use; NULL if there is none, or it is the graph's sink. */
tc_node *tc_sole_consumer(const tc_value *value);

bool tc_is_output(const tc_graph *graph, const tc_value *value);

/* The value that counts the node's live rows, or NULL. */
static inline tc_value *tc_live_count(const tc_graph *graph, const tc_node *node) {
    return node->live.factor ? graph->sink->inputs[node->live.count] : NULL;
}

/* For these four, `node` and `value` may be NULL. */
tc_op_id tc_op_of(const tc_node *node);
bool tc_node_has_trait(const tc_node *node, unsigned traits);

static inline bool tc_node_is(const tc_node *node, tc_op_id op) {
    return tc_op_of(node) == op;
}

/* The node that makes `value`, if it is that operator. */
static inline tc_node *tc_made_by(const tc_value *value, tc_op_id op) {
    return value && tc_node_is(value->producer, op) ? value->producer : NULL;
}

/* `ops` ends in TC_OP_UNLISTED. */
bool tc_node_is_any(const tc_node *node, const tc_op_id *ops);
#define TC_NODE_IS_ANY(node, ...)                                                                  \
    tc_node_is_any((node), (const tc_op_id[]){__VA_ARGS__, TC_OP_UNLISTED})

const tc_attribute *tc_node_attribute(const tc_node *node, const char *name);

/* Its name or, failing that, its first output's. */
const char *tc_node_label(const tc_node *node);

/* Puts "node 'name' (Type): " before the message of a failure, and passes the status on. */
static inline tc_status tc_node_blame(const tc_node *node, tc_status status) {
    if (status != TERCEL_OK)
        tc_message_prefix("node '%s' (%s)", tc_node_label(node), node->op_type);
    return status;
}

/* Mixes a constant's identity into a key for the model's cache; NULL counts too. */
void tc_digest_add_constant(tc_digest *digest, const tc_value *constant);
