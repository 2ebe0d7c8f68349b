/* Which regions a CUDA kernel with TC_SKIPS_PADDING may leave out. */
#pragma once

#include "plugins/common/shared.h"

/* The first `*count * factor` regions are needed, or all of them if `count` is NULL. */
typedef struct tc_live_regions {
    const int64_t *count;
    int64_t factor;
} tc_live_regions;

TC_SHARED bool tc_is_spare_region(tc_live_regions live, int64_t region) {
    return live.count && region >= *live.count * live.factor;
}
