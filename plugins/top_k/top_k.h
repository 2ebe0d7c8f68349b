/* TopK as the tuned kernels see it: `lanes` lists whose elements lie `stride` apart. Its shape rule
 * and reference kernel are in engine/ops/math/ranking.c. */
#pragma once

#include "plugins/common/keys.h"
#include "tercel/tercel.h"

typedef struct tc_top_k_problem {
    const void *x;
    void *values;
    int64_t *indices; /* NULL if the node leaves them off */
    tercel_type type;
    bool largest;
    int32_t lanes, length, k, stride;
} tc_top_k_problem;

/* Where a lane starts in a tensor whose lanes are `length` long. */
TC_SHARED int64_t tc_top_k_start(const tc_top_k_problem *p, int64_t lane, int64_t length) {
    return lane / p->stride * length * p->stride + lane % p->stride;
}

/* NaN is larger than every number. */
TC_SHARED tc_key tc_top_k_float_key(bool largest, float value, int32_t index) {
    const uint32_t order = isnan(value) ? UINT32_MAX : tc_order_of(value);
    return tc_make_key(largest ? order : ~order, index);
}
