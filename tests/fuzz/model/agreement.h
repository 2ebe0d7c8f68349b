/* Whether two runs of a mutant agree. Nothing is known of its numbers, so the tolerance is wide,
 * and a disagreement counts only if the reference is steady when its inputs move a little. */
#ifndef TERCEL_TESTS_FUZZ_MODEL_AGREEMENT_H
#define TERCEL_TESTS_FUZZ_MODEL_AGREEMENT_H

#include "tests/fuzz/model/wire.h"

/* What differs, or NULL. Numbers may differ by `tolerance` times the reference's largest. */
const char *fuzz_difference(const tercel_tensor *actual, const tercel_tensor *reference,
                            double tolerance);

/* A copy in which each real number has moved up or down by about a rounding of float16. */
const tercel_tensor *fuzz_nudged(const tercel_tensor *tensor);

#endif
