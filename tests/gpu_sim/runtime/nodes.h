/* The nodes of a graph that is built by hand, and the orders in which they may run. */
#pragma once

#include "tests/gpu_sim/runtime/queue.h"

/* Start one with its device and zeros. */
typedef struct sim_nodes {
    int device;
    cudaGraphNode_t first, last;
    size_t count;
    int64_t edges, longest_chain;
} sim_nodes;

/* Takes over the work's payload, on failure too. `chain` is the longest one inside the work. */
cudaError_t sim_nodes_add(sim_nodes *nodes, cudaGraphNode_t *added, const cudaGraphNode_t *after,
                          size_t after_count, sim_work work, int64_t chain);

const sim_work *sim_work_of_node(cudaGraphNode_t node);

/* Runs one node at a time. Of those that wait for nothing more, the forward order takes the one
 * that was added first, and the reverse order the last. The shuffled order is new in each run. */
void sim_nodes_run(const sim_nodes *nodes);

void sim_nodes_clear(sim_nodes *nodes);
