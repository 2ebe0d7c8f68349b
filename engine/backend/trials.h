/* What a backend offers so that its kernels can be checked and timed. Tensors are dense, and hold
 * device addresses. */
#pragma once

#include "engine/backend/backend.h"

/* So many poisoned bytes lie on each side of whatever a kernel on trial may touch. */
enum { TC_GUARD_BYTES = 1024, TC_CHECK_SCRATCH_BYTES = 1024 };

typedef struct tc_output_check {
    const tc_tensor *actual;
    const tc_tensor *expected; /* NULL to look only at the guards */
    bool rounded;              /* to 11 bits, somewhere on the way */
    bool has_products; /* so that even a whole row of small results may come from large sums */
    void *scratch;
} tc_output_check;

typedef struct tc_trial_tools {
    /* Fills memory with bytes that are NaN in every floating-point type. */
    tc_status (*poison)(tc_queue *queue, void *memory, size_t bytes);
    /* Floats from -1 to 1, or any levels. */
    tc_status (*randomize)(tc_queue *queue, const tc_tensor *tensor, uint32_t seed);
    /* Waits for the device. */
    tc_status (*check)(tc_queue *queue, const tc_output_check *check, bool *agrees);
    /* Microseconds for one of `calls` calls in a row of what `enqueue` runs. */
    tc_status (*time)(tc_queue *queue, tc_status (*enqueue)(void *), void *argument, int calls,
                      double *microseconds);
    /* By the cost model, for a launch that only has to move so many bytes. */
    double (*estimate)(const tc_device *device, double bytes);
} tc_trial_tools;

/* The bytes that a node's inputs, weights and outputs have on the device. Weights count in the type
 * of its first input, to which they are packed. */
static inline size_t tc_node_bytes(const tc_node *node) {
    if (tc_node_is(node, TC_PRIM_Copy)) { /* a slice reads no more than it writes */
        const size_t written = tc_bytes(&node->outputs[0]->tensor);
        return TC_MIN(tc_bytes(&node->inputs[0]->tensor), written) + written;
    }
    size_t bytes = 0;
    for (size_t i = 0; i < node->output_count; i++) bytes += tc_bytes(&node->outputs[i]->tensor);
    for (size_t i = 0; i < node->input_count; i++) {
        const tc_value *input = node->inputs[i];
        if (!input) continue;
        const bool is_packed = input->constant && input->tensor.type == TERCEL_FLOAT32 &&
                               input->tensor.shape.rank > 1 && node->inputs[0] &&
                               node->inputs[0]->tensor.type == TERCEL_FLOAT16 &&
                               tc_node_has_trait(node, TC_OP_PRODUCT | TC_OP_FUSED_LAYERS);
        bytes += tc_bytes(&input->tensor) / (is_packed ? 2 : 1);
    }
    return bytes;
}
