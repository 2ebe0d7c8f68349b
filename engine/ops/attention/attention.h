/* Attention's parameters, which FlexAttention shares. */
#pragma once

#include "engine/graph/attributes.h"

#include <math.h>

enum { TC_UNBOUNDED = -1 };

typedef struct tc_attention_params {
    int64_t query_heads, key_heads; /* of packed operands */
    float scale;                    /* NaN for the default */
    float softcap;
    /* How many keys before and after its own position a query sees, or TC_UNBOUNDED. */
    int64_t left_window, right_window;
    int64_t shown_stage;      /* which of the scores is output 3 */
    tercel_type softmax_type; /* TERCEL_UNDEFINED for the default */
} tc_attention_params;

/* The attributes that both operators have. The rest get their defaults. */
tc_status tc_parse_plain_attention(tc_parse *p, tc_attention_params *attention);

static inline double tc_attention_scale(const tc_attention_params *attention, int64_t head_size) {
    return isnan(attention->scale) ? 1 / sqrt((double)head_size) : attention->scale;
}
