/* The parameters of the gathers and scatters, for the backends that have kernels for them.
 * "Gather" and "GatherElements" take tc_axis_params. Indices may be of any integer type and
 * count from the end when negative. */
#pragma once

#include "engine/graph/op.h"

/* "GatherND". */
typedef struct tc_gather_nd_params {
    int64_t batch_dims;
} tc_gather_nd_params;

typedef enum tc_scatter_reduction {
    TC_SCATTER_REPLACE, /* of several updates to one place, the last stays */
    TC_SCATTER_ADD,
    TC_SCATTER_MULTIPLY,
    TC_SCATTER_MAX,
    TC_SCATTER_MIN,
    TC_SCATTER_MEAN /* of the element and its updates; integers round down */
} tc_scatter_reduction;

/* "ScatterElements", to which "Scatter" expands, and "ScatterND". */
typedef struct tc_scatter_params {
    int64_t axis; /* may be negative; ScatterND has none */
    tc_scatter_reduction reduction;
} tc_scatter_params;

/* What indices select. Walking `shape` visits each selected element in order. `data_strides` lead
 * to it but for the indexed axes, and `index_strides` to its `depth` indices. */
typedef struct tc_indexing {
    tc_shape shape;
    int64_t data_strides[TC_MAX_RANK], index_strides[TC_MAX_RANK];
    int depth;
    int64_t sizes[TC_MAX_RANK], steps[TC_MAX_RANK]; /* of the indexed axes */
} tc_indexing;

/* For the Elements operators: checks inputs 0 and 1, the data and the indices. */
tc_status tc_check_element_indices(const tc_call *call, int64_t axis);

/* For the ND operators: the same, giving the shape of what the indices select. */
tc_status tc_check_tuple_indices(const tc_call *call, int64_t batch_dims, tc_shape *selected);

/* Where in the data each index points: `count` blocks of `length` elements. */
typedef struct tc_selection {
    int64_t *offsets;
    int64_t count, length;
} tc_selection;

/* These check the range of every index. The offsets live in the call's scratch. */
tc_status tc_select_elements(const tc_call *call, int64_t axis, tc_selection *selection);
tc_status tc_select_tuples(const tc_call *call, int64_t batch_dims, tc_selection *selection);
