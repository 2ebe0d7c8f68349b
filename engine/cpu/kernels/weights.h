/* Weights in a kernel's own format: made once for the model if they are constant, and otherwise
 * at the start of each run. */
#pragma once

#include "engine/cpu/kernels/workspace.h"
#include "engine/graph/weight.h"

#define tc_prepare_weights TC_ISA(tc_prepare_weights)
#define tc_weights_for_run TC_ISA(tc_weights_for_run)
#define tc_populated_floats TC_ISA(tc_populated_floats)

typedef struct tc_repack {
    const void *format; /* the kernel's own description */
    const float *weights, *scale;
    float *packed;
} tc_repack;

typedef struct tc_packed {
    /* For the kernel to set. The task gets a tc_repack, and each of its items fills its own
     * part. */
    const void *format;
    tc_task *task;
    int64_t items, floats;
    size_t first_input; /* of the layer: its W and SCALE follow as in TC_IN_W and TC_IN_SCALE */
    bool leaves_scale;  /* for the kernel to apply, so layers that differ only in it share them */
    /* Optional: the reverse of `task`, which lets the model release the original.
     * Its item is a tc_repack, with a copy of the first `format_bytes` of the format. */
    tc_unpack *unpack;
    size_t format_bytes;

    tc_digest key;       /* of `shared` in the cache */
    const float *shared; /* NULL if they are packed in each run, */
    size_t offset;       /* this far into the workspace */
} tc_packed;

/* `key` must tell this format from any other that the same weights might be packed in. Constant
 * weights count as baked, and a kernel that reads them only through this is TC_PACKS_WEIGHTS. */
tc_status tc_prepare_weights(tc_setup *setup, tc_digest key, tc_packed *packed);
const float *tc_weights_for_run(const tc_launch *launch, const tc_packed *packed);

/* New memory of a pool, with its pages in place. */
float *tc_populated_floats(tc_queue *queue, tc_pool *pool, int64_t count);

static inline const float *tc_floats_of(const tc_tensor *tensor) {
    return tensor ? tensor->data : NULL;
}
