/* Only its edges hold a node back, so that a missing edge gives a wrong result. */
#include "tests/gpu_sim/runtime/nodes.h"

#include <stdlib.h>
#include <sys/param.h>

typedef struct CUgraphNode_st node;

typedef struct edge {
    node *target;
    struct edge *next; /* from the same node */
} edge;

struct CUgraphNode_st {
    const sim_nodes *owner;
    node *next;
    size_t index;
    sim_work work;
    int64_t chain; /* the longest that ends with it */
    edge *successors;
    size_t after_count;
    size_t waits;  /* left in this run */
    uint64_t rank; /* in this run; the lowest goes first */
    edge arrivals[];
};

static cudaError_t check_dependencies(const sim_nodes *nodes, node *const *after, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (!after || !after[i] || after[i]->owner != nodes)
            return SIM_REFUSE(cudaErrorInvalidValue, "a dependency is no node of this graph");
        for (size_t k = 0; k < i; k++)
            if (after[k] == after[i])
                return SIM_REFUSE(cudaErrorInvalidValue, "a dependency is given twice");
    }
    return cudaSuccess;
}

cudaError_t sim_nodes_add(sim_nodes *nodes, cudaGraphNode_t *added, const cudaGraphNode_t *after,
                          size_t after_count, sim_work work, int64_t chain) {
    const cudaError_t error = check_dependencies(nodes, after, after_count);
    if (error) {
        sim_discard_work(work);
        return error;
    }
    node *n = sim_new(sizeof *n + after_count * sizeof(edge));
    *n = (node){.owner = nodes,
                .index = nodes->count++,
                .work = work,
                .chain = chain,
                .after_count = after_count};
    for (size_t i = 0; i < after_count; i++) {
        n->arrivals[i] = (edge){.target = n, .next = after[i]->successors};
        after[i]->successors = &n->arrivals[i];
        n->chain = MAX(n->chain, after[i]->chain + chain);
    }
    *(nodes->last ? &nodes->last->next : &nodes->first) = n;
    *added = nodes->last = n;
    nodes->edges += (int64_t)after_count;
    nodes->longest_chain = MAX(nodes->longest_chain, n->chain);
    return cudaSuccess;
}

const sim_work *sim_work_of_node(cudaGraphNode_t n) {
    return &n->work;
}

/* A node keeps its rank while it is ready, so an unlucky one is overtaken by whole branches. */
static uint64_t draw_rank(const node *n) {
    static uint64_t random = 1;
    if (sim_setting.order == SIM_FORWARD) return n->index;
    if (sim_setting.order == SIM_REVERSE) return ~n->index;
    return random = random * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
}

static node *take_lowest(node **ready, size_t *count) {
    size_t lowest = 0;
    for (size_t i = 1; i < *count; i++)
        if (ready[i]->rank < ready[lowest]->rank) lowest = i;
    node *taken = ready[lowest];
    ready[lowest] = ready[--*count];
    return taken;
}

void sim_nodes_run(const sim_nodes *nodes) {
    node **ready = sim_new(nodes->count * sizeof *ready);
    size_t count = 0;
    for (node *n = nodes->first; n; n = n->next) {
        n->rank = draw_rank(n);
        n->waits = n->after_count;
        if (n->waits == 0) ready[count++] = n;
    }
    const int host_device = sim_current_device;
    sim_current_device = nodes->device;
    while (count > 0) {
        const node *n = take_lowest(ready, &count);
        if (n->work.run) n->work.run(n->work.payload);
        for (const edge *e = n->successors; e; e = e->next)
            if (--e->target->waits == 0) ready[count++] = e->target;
    }
    sim_current_device = host_device;
    free(ready);
}

void sim_nodes_clear(sim_nodes *nodes) {
    for (node *n; (n = nodes->first);) {
        nodes->first = n->next;
        sim_discard_work(n->work);
        free(n);
    }
    *nodes = (sim_nodes){0};
}
