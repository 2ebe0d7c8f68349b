/* Testing each variant of a kernel, and not only the one that would win. */
#pragma once

#include "tests/cuda/gpu.h"

/* In the graph's runs, that variant of the kernel of this name is the only one on trial, and need
 * only be right to win. Where it does not fit the card, its first variant that does stands in. */
void gpu_force_variant(test_graph *g, const char *kernel, unsigned variant);
