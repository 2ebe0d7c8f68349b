/* Tensors whose elements are all alike, as in the mask of a picture that has no padding. */
#pragma once

#include "engine/graph/op.h"

void tc_repeat_bytes(void *target, size_t bytes, const void *pattern, size_t pattern_bytes);
/* Sets every element to `element`, or to zero if that is NULL. */
void tc_fill_elements(const tc_tensor *tensor, const void *element);

/* Bit for bit. The tensor has its data. */
bool tc_is_uniform(const tc_tensor *tensor);

/* Whether the call is pointwise and its inputs are uniform, so that its result is too. */
bool tc_has_uniform_result(const tc_call *call);

/* Computes one element of such a result, and fills the output with it. */
tc_status tc_compute_uniform(const tc_call *call);
