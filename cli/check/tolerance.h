/* A tolerance as flags and suite files give it. */
#pragma once

#include "cli/base/flags.h"

typedef struct tc_tolerance {
    tc_amount rtol, atol;
    tc_amount ptol; /* the percentage of elements that may miss */
    bool shape_only;
} tc_tolerance;
