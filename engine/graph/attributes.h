/* Reading a node's attributes in an operator's `parse`. A wrong kind or value is remembered and
 * fails the node afterwards, so these read as plain assignments. Lists, strings and tensors that
 * they return last as long as the node's parameters.
 *
 * A file's node fails if it has an attribute that `parse` did not read. So `parse` reads only what
 * its operator honours, and names what cannot change the result in TC_IGNORE_ATTRIBUTES. */
#pragma once

#include "engine/graph/op.h"

struct tc_parse {
    tc_graph *graph; /* for its pool and settings */
    tc_node *node;   /* node->op is set */
    int64_t opset;
    tc_status status;
    uint64_t read; /* a bit for each of the node's attributes; no operator has as many */
};

typedef struct tc_ints {
    const int64_t *items;
    size_t count;
} tc_ints;

typedef struct tc_floats {
    const float *items;
    size_t count;
} tc_floats;

typedef struct tc_strings {
    const tercel_string *items;
    size_t count;
} tc_strings;

/* Of whatever kind, or NULL. It counts as read. */
const tc_attribute *tc_read_attribute(tc_parse *p, const char *name);
/* `names` end in NULL. */
void tc_ignore_attributes(tc_parse *p, const char *const *names);
#define TC_IGNORE_ATTRIBUTES(p, ...) tc_ignore_attributes((p), TC_CHOICES(__VA_ARGS__))
/* On any node: opset 1's hint for computing in place, and the names that ONNX leaves to tools. */
bool tc_attribute_never_matters(const char *name);
/* For a node that hands its attributes on to another operator: checks them as that one will, and
 * gives them as tc_emit_onnx() takes them. */
tc_status tc_hand_on_attributes(tc_parse *p, tc_op_id op, const tc_attribute **attributes);

/* Neither of these counts as reading. */
bool tc_has_attribute(const tc_parse *p, const char *name);
/* Fails the node if it is absent. */
void tc_require_attribute(tc_parse *p, const char *name);

int64_t tc_attribute_int(tc_parse *p, const char *name, int64_t fallback);
/* An integer that must be 0 or 1. */
bool tc_attribute_flag(tc_parse *p, const char *name, bool fallback);
float tc_attribute_float(tc_parse *p, const char *name, float fallback);
const char *tc_attribute_string(tc_parse *p, const char *name, const char *fallback);
/* An element type given by its number. */
tercel_type tc_attribute_type(tc_parse *p, const char *name, tercel_type fallback);
/* The position of a string among `choices`, which end in NULL. The first is the default. */
int tc_attribute_choice(tc_parse *p, const char *name, const char *const *choices);
#define TC_CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Empty or NULL when absent. */
tc_ints tc_attribute_ints(tc_parse *p, const char *name);
tc_floats tc_attribute_floats(tc_parse *p, const char *name);
tc_strings tc_attribute_strings(tc_parse *p, const char *name);
const tc_tensor *tc_attribute_tensor(tc_parse *p, const char *name);
tc_graph *tc_attribute_graph(tc_parse *p, const char *name);

/* For old opsets: makes a numeric attribute, if present, the constant input that it later became.
 * A single number gives a scalar and a list a vector, of int64 or float32. */
void tc_attribute_to_input(tc_parse *p, const char *name, size_t index);

/* Sets an input, growing the list with omitted ones as needed. A constant's data is copied. */
void tc_parse_set_input(tc_parse *p, size_t index, tc_value *value);
void tc_parse_set_constant(tc_parse *p, size_t index, const tc_tensor *tensor);

/* Gives the node its operator, reads its attributes, and checks its inputs and outputs. */
tc_status tc_bind_node(tc_graph *graph, tc_node *node, const tc_op *op);
/* The same for a node from a file. Attributes that nothing read are TERCEL_ERROR_UNSUPPORTED. */
tc_status tc_bind_written_node(tc_graph *graph, tc_node *node, const tc_op *op);
