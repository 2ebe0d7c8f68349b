/* Runs a graph that is being edited on the CPU, for what inference cannot tell. */
#pragma once

#include "tools/edit/edit.h"

typedef struct tc_probe {
    const tercel_model *model;
    tercel_context *context;
} tc_probe;

/* A model of `graph` with `values` as its outputs. It goes with `pool`. Its kernels round alike at
 * any batch size. */
tc_status tc_open_probe(tc_pool *pool, const tc_edit *edit, const tc_graph *graph,
                        tc_value *const *values, size_t count, tc_probe *probe);

/* `inputs` is by input; one of no type is left unset. The results are copied into `pool`. */
tc_status tc_run_probe(const tc_probe *probe, const tc_tensor *inputs, tc_pool *pool,
                       tc_tensor **results);

/* Zeros for each input of the graph. `large` chooses the stand-ins for free sizes, and `batch`, if
 * it is not 0, replaces that of axis 0. */
tc_status tc_make_blank_inputs(tc_pool *pool, const tc_graph *graph, bool large, int64_t batch,
                               tc_tensor **inputs);
