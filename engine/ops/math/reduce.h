/* The Reduce operators and the global pools, for the backends that compute them without their
 * expansion. Each maps the elements, folds them and maps the result. */
#pragma once

#include "engine/graph/op.h"
#include "engine/graph/primitives/primitives.h"
#include "engine/graph/primitives/scalar.h"

typedef enum tc_reduce_finish {
    TC_FINISH_AS_IS,
    TC_FINISH_AVERAGE,
    TC_FINISH_ROOT,
    TC_FINISH_LOGARITHM
} tc_reduce_finish;

/* The operator's `variant`. */
typedef struct tc_reduction {
    tc_opcode fold; /* TC_ADD, TC_MULTIPLY, TC_MINIMUM or TC_MAXIMUM */
    tc_reduce_finish finish;
    int norm; /* if not 0, magnitudes are raised to this power first; the root undoes it */
    bool exponentiates; /* instead, elements go through exp() first */
} tc_reduction;

static inline tc_scalar_code tc_fold_code(const tc_reduction *reduction) {
    if (reduction->fold == TC_ADD) return TC_SCALAR_ADD;
    if (reduction->fold == TC_MULTIPLY) return TC_SCALAR_MULTIPLY;
    return reduction->fold == TC_MINIMUM ? TC_SCALAR_MINIMUM : TC_SCALAR_MAXIMUM;
}

typedef struct tc_reduction_params {
    double norm;
    bool keep_dims;
    bool empty_means_none; /* no axes leave the tensor as it is, rather than reduce all of it */
    bool spatial;          /* the axes are all but the first two */
} tc_reduction_params;

/* `axes` may be NULL. */
static inline bool tc_reduces_axis(const tc_reduction_params *params, const tc_tensor *axes,
                                   int rank, int axis) {
    if (!axes || tc_count(axes) == 0)
        return params->spatial ? axis >= 2 : !params->empty_means_none;
    for (int64_t i = 0; i < tc_count(axes); i++)
        if (tc_integer_at(axes, i) == axis || tc_integer_at(axes, i) == axis - rank) return true;
    return false;
}

/* The input's shape twice over: with a 1 for each reduced axis, and with a 1 for each other. */
typedef struct tc_reduced_shapes {
    tc_shape kept, folded;
} tc_reduced_shapes;

static inline tc_reduced_shapes tc_reduced_shapes_of(const tc_node *node) {
    const tc_shape *x = &node->inputs[0]->tensor.shape;
    const tc_value *axes = tc_node_input(node, 1);
    tc_reduced_shapes shapes = {*x, *x};
    for (int axis = 0; axis < x->rank; axis++) {
        const bool reduced = tc_reduces_axis((const tc_reduction_params *)node->params,
                                             axes ? &axes->tensor : NULL, x->rank, axis);
        (reduced ? &shapes.kept : &shapes.folded)->dims[axis] = 1;
    }
    return shapes;
}
