/* Holds work back, and runs it on demand. */
#include "tests/gpu_sim/runtime/queue.h"

#include <stdlib.h>

#include "tests/gpu_sim/runtime/memory.h"

static _Thread_local bool running;

bool sim_work_is_running(void) {
    return running;
}

void sim_queue_push(sim_queue *queue, sim_work work) {
    if (queue->end - queue->first == queue->capacity) {
        queue->capacity = 2 * queue->capacity + 16;
        sim_work *items = realloc(queue->items, queue->capacity * sizeof work);
        if (!items) sim_fault("the host has no room for more queued work");
        queue->items = items;
    }
    queue->items[queue->end++ - queue->first] = work;
}

void sim_discard_work(sim_work work) {
    (work.release ? work.release : free)(work.payload);
}

void sim_queue_clear(sim_queue *queue) {
    for (size_t i = 0; i < queue->end - queue->first; i++) sim_discard_work(queue->items[i]);
    free(queue->items);
    queue->items = NULL;
    queue->capacity = 0;
    queue->first = queue->done = queue->end;
}

sim_mark sim_queue_end(sim_queue *queue) {
    return (sim_mark){queue, queue->end};
}

bool sim_has_passed(sim_mark mark) {
    return !mark.queue || mark.queue->done >= mark.position;
}

void sim_run_to(sim_mark mark) {
    sim_queue *queue = mark.queue;
    if (sim_has_passed(mark)) return;
    const int host_device = sim_current_device;
    sim_current_device = queue->device;
    for (; queue->done < mark.position; queue->done++) {
        const sim_work work = queue->items[queue->done - queue->first];
        sim_run_to(work.after);
        if (work.run && !sim_setting.dry_run) work.run(work.payload);
        if (!queue->replayed) sim_count.executed_kernels += work.kernels;
    }
    sim_current_device = host_device;
    if (!queue->replayed && queue->done == queue->end) sim_queue_clear(queue);
}

void sim_wait_for(sim_mark mark) {
    if (sim_has_passed(mark)) return;
    running = true;
    sim_run_to(mark);
    running = false;
    sim_close_memory();
}
