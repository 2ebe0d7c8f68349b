/* Making a fixed batch free. The graph is walked as for a change to another batch (resizing.h).
 * Where a node would fail or mix the images, nodes that work at any batch are put before it, and
 * the walk starts again. The result is then run, since no walk can tell what numbers mean. */
#pragma once

#include "tools/edit/resizing.h"

/* ---- adapt_batch.c ---- */

/* For a node that the walk has refused, or the sink. `adapted` says whether there was a remedy. */
tc_status tc_adapt_to_batch(const tc_resizing *r, tc_node *node, bool *adapted);

/* ---- verify_batch.c ---- */

/* Of a value that is known to hold the batch; otherwise all zeros. */
typedef struct tc_batch_layout {
    int64_t rounds; /* as in tc_trail */
    size_t item_bytes;
} tc_batch_layout;

/* The edited graph must agree with `original` at the old batch, and give for a batch of different
 * items what it gives for each alone. `layouts` is by value. */
tc_status tc_verify_free_batch(tc_edit *edit, const tc_graph *original, int64_t old_batch,
                               const tc_batch_layout *layouts);
