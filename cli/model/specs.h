/* Tensors of a model as the command line names them, for editing. */
#pragma once

#include "cli/base/error.h"
#include "cli/base/memory.h"

/* Parsers of flags, which add to a tc_list of tercel_tensor_spec. Commas go between tensors. */
tc_exit tc_flag_tensors(const char *text, void *field); /* "a", or "a=float32:?x3x8x8" */
tc_exit tc_flag_shapes(const char *text, void *field);  /* "a:1x3x8x8" */
tc_exit tc_flag_type(const char *text, void *field);    /* a tercel_type instead */

void tc_specs_free(tc_list *specs);

static inline const tercel_tensor_spec *const *tc_specs_of(const tc_list *specs) {
    return (const tercel_tensor_spec *const *)specs->items;
}
