/* The workspace that ranking.cuh needs, for the host side of its kernels. */
#pragma once

#include "plugins/common/keys.h"

enum {
    TC_RADIX_BITS = 12,
    TC_RADIX_BINS = 1 << TC_RADIX_BITS,
    /* One block gets through a shorter list before more launches would pay. */
    TC_LONG_LIST = 16384
};

/* For each long list: its keys, the end of each bin, and a count of finished blocks. */
static inline size_t tc_ranking_bytes(int64_t lists, int64_t length) {
    if (length < TC_LONG_LIST) return 0;
    return (size_t)lists * (length * sizeof(tc_key) + (TC_RADIX_BINS + 1) * sizeof(int32_t));
}
