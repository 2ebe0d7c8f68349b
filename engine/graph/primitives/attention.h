/* TC_PRIM_Attention (offered; no reference): for each image and head,
 *     softmax(QUERIES x KEYS' * scale + MASK) x VALUES
 * The operands lie anywhere in their tensors, whose shapes mean nothing here. */
#pragma once

#include "engine/base/tensor.h"

/* Where an operand [batch, heads, tokens, elements] starts in a dense tensor, and its strides. */
typedef struct tc_head_layout {
    int32_t offset, batch, head, token, element;
} tc_head_layout;

static inline int64_t tc_head_start(const tc_head_layout *layout, int64_t image, int64_t head) {
    return layout->offset + image * layout->batch + head * layout->head;
}

/* The first three have each token's elements side by side. They are float32 on the CPU, and on a
 * GPU float16 in aligned runs of TC_HEAD_MULTIPLE. Keys or values that are omitted lie in the
 * queries' tensor. The mask is optional, is a float, and has an element for each key. */
enum { TC_IN_QUERIES, TC_IN_KEYS, TC_IN_VALUES, TC_IN_MASK, TC_ATTENTION_INPUTS };

/* The second is optional: the values again, as [batch, keys, heads, value size]. It serves layers
 * that read them as an image. */
enum { TC_OUT_ATTENDED, TC_OUT_VALUES, TC_ATTENTION_OUTPUTS };

enum { TC_HEAD_MULTIPLE = 8 };

typedef struct tc_attention_sizes {
    int32_t batch, heads, queries, keys, key_size, value_size;
} tc_attention_sizes;

typedef struct tc_fused_attention_params {
    tc_attention_sizes sizes;
    float scale;
    /* Probabilities that are NaN, as in a row that the mask blanks, count as zeros. */
    bool clears_nan;
    tc_head_layout inputs[TC_ATTENTION_INPUTS], output;
    tercel_type value_type, output_type; /* floats */
    tc_shape output_shape;
} tc_fused_attention_params;
