/* In a two-stage detector the batch is a count of regions, which varies from run to run. */
#pragma once

#include "cuda/device.h"

enum { TC_SMALL_BATCH = 16 };

/* Whether a convolution's batch is worth a library's plan of its own: it is small, or the first
 * that this model has seen for such a layer. */
tc_status tc_is_usual_batch(tc_setup *setup, bool *usual);
