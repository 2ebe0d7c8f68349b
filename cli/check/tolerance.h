/* A tolerance as flags and suite files give it. */
#ifndef TERCEL_CLI_CHECK_TOLERANCE_H
#define TERCEL_CLI_CHECK_TOLERANCE_H

#include "cli/base/flags.h"

typedef struct tc_tolerance {
    tc_amount rtol, atol;
    tc_amount ptol; /* the percentage of elements that may miss */
    bool shape_only;
} tc_tolerance;

#endif
