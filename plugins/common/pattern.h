/* Recognises long formulas in a bound graph, by patterns that are written as text.
 *
 *     Gather(x, 0, axis=1)  the one output of ONNX's operator, with the inputs of its newest opset.
 *                           Other inputs must be omitted, and other attributes have their defaults
 *     RoiAlign(x, y, z, *)  the same, but the caller checks the attributes
 *     2, 0.5, [1, -1]       a constant scalar or vector
 *     []                    an empty constant, or an omitted input
 *     a | b                 the first of them that matches
 *     dim(x, 0), strip      whatever the rule of that name says, such as "dim(x, k) = ..."
 *     boxes                 any other name: a variable, which stands for one value throughout
 *
 * Every value is first followed back to its tc_origin(). So a pattern leaves out the nodes that
 * change nothing, and goes on from a Loop's body into the enclosing graph. pattern.c has rules for
 * the idioms of PyTorch's exporter, which every pattern may use. */
#pragma once

#include "engine/graph/graph.h"
#include "plugins/common/phrase.h"

enum { TC_MOST_VARIABLES = 12 };

typedef struct tc_variable {
    tc_phrase name;
    tc_value *value;
} tc_variable;

/* A copy goes on by itself from the variables that were bound so far. */
typedef struct tc_matcher {
    const char *const *rules; /* ended by NULL */
    const tc_node *loop;      /* whose body is being matched, if any */
    tc_variable variables[TC_MOST_VARIABLES];
    size_t variable_count;
} tc_matcher;

/* Binds new variables only if it succeeds. `value` may be NULL. */
bool tc_matches(tc_matcher *m, tc_value *value, const char *pattern);

/* NULL if the variable is not bound. */
tc_value *tc_bound(const tc_matcher *m, const char *variable);
