/* Attention's operands come with their heads on an axis of their own, [batch, heads, length, size],
 * or packed into the last, [batch, length, heads * size]. */
#pragma once

#include "engine/graph/builder.h"

typedef struct tc_heads {
    int64_t batch, count, length, size;
} tc_heads;

/* Checks a float operand in either form. `packed_count` is the number of heads if it is packed. */
tc_status tc_measure_heads(const tc_tensor *x, const char *what, int64_t packed_count,
                           tc_heads *heads);

/* Checks that K and V fit Q, and that each of their heads serves a whole number of its. */
tc_status tc_match_heads(const tc_heads *q, const tc_heads *k, const tc_heads *v);

static inline tc_shape tc_heads_shape(const tc_heads *heads) {
    return TC_SHAPE(heads->batch, heads->count, heads->length, heads->size);
}

/* From either form to the first, and from the first to the second. */
tc_value *tc_emit_unpacked_heads(tc_builder *b, tc_value *x, const tc_heads *heads);
tc_value *tc_emit_packed_heads(tc_builder *b, tc_value *x);
