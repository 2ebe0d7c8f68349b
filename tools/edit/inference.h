/* What edits need beyond shape inference: shapes from a run, and declaring what was found. */
#pragma once

#include "engine/graph/inference.h"
#include "tools/edit/edit.h"

/* ---- observe.c ---- */

/* Types and shapes that inference does not reach, from running the model on zeros. */
tc_status tc_observe(tc_edit *edit, tc_value *const *values, size_t count, tc_tensor *seen);

/* ---- declare.c ---- */

/* Sizes below zero are free. `dim_names` may be NULL. */
tc_status tc_declare(tc_graph *graph, tc_value *value, tercel_type type, const tc_shape *shape,
                     const char *const *dim_names);

/* Likewise with every size free, if the value is declared as a tensor of known rank. */
tc_status tc_free_sizes(tc_graph *graph, tc_value *value);
/* `shapes` is by input; a negative rank leaves that input alone. */
tc_status tc_redeclare_inputs(tc_graph *graph, const tc_shape *shapes);

/* Declares each value as inferred, where its spec does not say otherwise. `specs` may be NULL. */
tc_status tc_declare_inferred(tc_edit *edit, tc_value *const *values,
                              const tercel_tensor_spec *specs, size_t count);

/* A port's or a spec's sizes, with -1 for free ones. */
tc_status tc_shape_from(const int64_t *sizes, size_t rank, tc_shape *shape);
