/* Ranking by score, with ties going to the lower index, as a comparison of plain integers. */
#pragma once

#include "plugins/common/shared.h"

/* The score's order, then the complement of an index below 2^31. The larger key ranks first, no two
 * in a list are equal, and none is TC_NO_KEY. */
typedef uint64_t tc_key;

#define TC_NO_KEY ((tc_key)0)
#define TC_SIGN_BIT 0x80000000U
#define TC_ORDER_OF_INFINITY 0xff800000U

/* Compares as the floats do, with both zeros equal. NaNs lie beyond the two infinities. */
TC_SHARED uint32_t tc_order_of(float score) {
    uint32_t bits;
    memcpy(&bits, &score, sizeof bits);
    return bits > TC_SIGN_BIT ? ~bits : bits | TC_SIGN_BIT;
}

TC_SHARED float tc_score_of(uint32_t order) {
    const uint32_t bits = order & TC_SIGN_BIT ? order ^ TC_SIGN_BIT : ~order;
    float score;
    memcpy(&score, &bits, sizeof score);
    return score;
}

TC_SHARED tc_key tc_make_key(uint32_t order, int32_t index) {
    return (tc_key)order << 32 | ~(uint32_t)index;
}

TC_SHARED uint32_t tc_key_order(tc_key key) {
    return (uint32_t)(key >> 32);
}

TC_SHARED int32_t tc_key_index(tc_key key) {
    return (int32_t) ~(uint32_t)key;
}
