/* Whether two runs of a mutant agree. Nothing is known of its numbers, so the tolerance is wide,
 * and a disagreement counts only if the reference is steady when its inputs move a little. */
#pragma once

#include "tests/fuzz/model/wire.h"

/* What differs, or NULL. Numbers may differ by `tolerance` times the reference's largest. */
const char *fuzz_difference(const tercel_tensor *actual, const tercel_tensor *reference,
                            double tolerance);

/* With either, float32 may overflow on the way, where `ref`, which computes in float64, does not.
 */
bool fuzz_has_huge_number(const tercel_tensor *tensor);
bool fuzz_has_extreme_attribute(wire_bytes file);

/* A copy in which each real number has moved up or down by about a rounding of float16. */
const tercel_tensor *fuzz_nudged(const tercel_tensor *tensor);
