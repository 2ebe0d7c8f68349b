/* The order of a plan's device kernels, as the backend takes it. */
#pragma once

#include "engine/plan/plan.h"
#include "engine/plan/precedence.h"

/* Gives each launch group its strands, which are as long as they can be without a needless wait. */
tc_status tc_make_strands(tc_plan *plan, const tc_precedence *order, tc_pool *scratch);

/* Fails if two steps may run side by side although one writes memory that the other uses. It knows
 * only the strands and the addresses, which must be bound. A group of more than 1,024 steps is
 * checked only between steps that are near each other. */
tc_status tc_check_strands(tc_plan *plan);
