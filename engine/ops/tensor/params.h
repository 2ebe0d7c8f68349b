/* The parameters of the tensor operators that a backend may implement directly. indexing.h has
 * those of the gathers and scatters. */
#pragma once

#include "engine/base/types.h"

/* "OneHot". The axis is the output's, and may be negative. */
typedef struct tc_one_hot_params {
    int64_t axis;
    bool wraps; /* negative indices count from the end */
} tc_one_hot_params;

/* "Trilu". */
typedef struct tc_triangle_params {
    bool upper;
} tc_triangle_params;
