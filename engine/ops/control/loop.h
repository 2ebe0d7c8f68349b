/* The parameters of "Loop", for passes that recognise what one computes. */
#pragma once

#include "engine/ops/control/trips.h"

/* The node's inputs, of which the first two are optional. The body's are in the same places, with
 * the number of the trip first. The body gives the condition, the carried values, and then one
 * item of each scan output; the node gives the carried values and the scan outputs. */
enum { TC_LOOP_TRIP_COUNT, TC_LOOP_CONDITION, TC_LOOP_FIRST_CARRIED };

typedef tc_body tc_loop_params;

/* Some exporters declare the trip number and the condition as vectors of one element. */
tc_shape tc_counter_shape(const tc_graph *body, size_t input);
