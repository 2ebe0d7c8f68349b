/* Checks for shape rules, of inputs that have a row for each region and may have more. */
#pragma once

#include "engine/graph/op.h"

/* A matrix with at least that many rows and columns. */
tc_status tc_expect_region_rows(const tc_tensor *rows, const char *what, int64_t regions,
                                int64_t columns);

/* Float32 [R,C,h,w], with some pixels for each region and no side above `longest`. */
tc_status tc_expect_region_maps(const tc_tensor *maps, const char *what, int64_t regions,
                                int64_t longest);
