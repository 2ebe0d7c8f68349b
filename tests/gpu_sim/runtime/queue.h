/* A list of work that runs in order, as late as possible: only what a waiting host depends on runs,
 * so a dependency that was never stated is never met. Streams and graph branches are both queues.
 */
#pragma once

#include "tests/gpu_sim/runtime/call.h"

typedef struct sim_queue sim_queue;

/* The moment when a queue has finished `position` items. With no queue, it has always passed. */
typedef struct sim_mark {
    sim_queue *queue;
    size_t position;
} sim_mark;

typedef struct sim_work {
    sim_mark after;
    void (*run)(void *payload);     /* null: only waits */
    void (*release)(void *payload); /* null: free */
    void *payload;
    int64_t kernels; /* that it runs; a library's call is one */
    int64_t chain;   /* in a captured graph, the longest run of kernels that ends with it */
} sim_work;

struct sim_queue {
    int device;
    bool replayed; /* part of a graph, which keeps its work */
    sim_work *items;
    size_t capacity;
    size_t first, done, end; /* positions; items[0] is at `first` */
};

/* Takes over the work's payload. */
void sim_queue_push(sim_queue *queue, sim_work work);
void sim_discard_work(sim_work work);
void sim_queue_clear(sim_queue *queue);

sim_mark sim_queue_end(sim_queue *queue);
bool sim_has_passed(sim_mark mark);

/* Runs all that comes before the mark. Work that contains other work calls the first; the host
 * calls the second, which locks device memory again afterwards. */
void sim_run_to(sim_mark mark);
void sim_wait_for(sim_mark mark);

bool sim_work_is_running(void);
