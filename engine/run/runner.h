/* The state of one context: its queues and arenas, and a frame for each graph that it runs. */
#ifndef TERCEL_ENGINE_RUN_RUNNER_H
#define TERCEL_ENGINE_RUN_RUNNER_H

#include "engine/plan/plan.h"
#include "engine/run/capture.h"

#include <stdatomic.h>

/* Memory that only grows, so that a repeated run finds it ready and at the same address. */
typedef struct tc_buffer {
    void *data;
    size_t capacity;
} tc_buffer;

/* A value between stages. It may be on either side, or on both. */
typedef struct tc_slot {
    tc_tensor tensor;     /* type and shape only */
    void *data[TC_SIDES]; /* NULL where it is not; not always in `own` */
    tc_buffer own[TC_SIDES];
    tc_buffer offered[TC_SIDES]; /* the caller's memory, to be used if it suits */
} tc_slot;

typedef struct tc_runner {
    const tc_devices *devices;
    const tc_settings *settings;
    tc_queue *queues[TC_SIDES];
    tc_buffer arenas[TC_SIDES];
    tc_pool payload;  /* strings and members of containers, until the next run */
    bool downloading; /* a download has not been waited for */
    tc_capture capture;

    atomic_bool cancelled;
    const tercel_cancel_flag *cancel_flag;
    double time_limit_ms;
    bool profile;
    /* Of the current or last run: */
    uint64_t serial;
    double start_ms, profiled_ms;
    size_t host_syncs, graph_launches, direct_steps;
} tc_runner;

static inline bool tc_is_cancelled(const tc_runner *runner) {
    return atomic_load_explicit(&runner->cancelled, memory_order_relaxed) ||
           tc_is_raised(runner->cancel_flag) || tc_is_raised(runner->settings->cancel);
}

typedef struct tc_frame tc_frame;

typedef struct tc_stage_state {
    tc_plan *plans; /* the latest used first */
    tc_frame *subgraphs;
    uint64_t serial;  /* of the run that last reached it */
    tc_timing timing; /* of a dynamic node, without its subgraphs' steps */
} tc_stage_state;

struct tc_frame {
    tc_runner *runner;
    const tc_schedule *schedule;
    tc_slot *slots;
    tc_stage_state *stages;
    tc_pool scratch; /* for the step or stage in progress */
    tc_pool payload; /* of a subgraph: takes the place of the runner's, until it runs again */
};

/* ---- slot.c ---- */

tc_status tc_reserve(tc_runner *runner, tc_side side, tc_buffer *buffer, size_t bytes);
void tc_release_buffer(tc_runner *runner, tc_side side, tc_buffer *buffer);

/* Makes the slot show memory that something else owns. */
void tc_slot_show(tc_slot *slot, const tc_tensor *tensor, tc_side side);
/* Gives the slot uninitialised memory for a tensor of that type and shape. */
tc_status tc_slot_allocate(tc_runner *runner, tc_slot *slot, const tc_tensor *tensor, tc_side side);
/* Has the slot's data on that side too, aligned for its kernels. On the host, only after
 * tc_finish_downloads(). */
tc_status tc_slot_fetch(tc_runner *runner, tc_slot *slot, tc_side side);
/* Copies the slot's data to `target`, likewise. */
tc_status tc_slot_copy_to(tc_runner *runner, const tc_slot *slot, void *target, tc_side side);
tc_status tc_finish_downloads(tc_runner *runner);

static inline tc_slot *tc_frame_slot(const tc_frame *frame, const tc_value *value) {
    return &frame->slots[tc_slot_index(frame->schedule, value)];
}

static inline tc_tensor tc_slot_on_host(const tc_slot *slot) {
    return (tc_tensor){slot->tensor.type, slot->tensor.shape, slot->data[TC_HOST]};
}

/* ---- frame.c ---- */

/* It goes with `pool`. */
tc_status tc_frame_create(tc_runner *runner, const tc_schedule *schedule, tc_pool *pool,
                          tc_frame *frame);
/* Gives back its plans and memory, and those of its subgraphs. It stays ready to run. */
void tc_frame_empty(tc_frame *frame);
/* From the slots of the graph's inputs to those of its outputs. */
tc_status tc_frame_run(tc_frame *frame);
/* Plans the stages that the inputs' shapes decide, and executes nothing. */
tc_status tc_frame_prepare(tc_frame *frame);

/* ---- segment.c, dynamic.c ---- */

/* Makes state->plans the plan for what the segment's input slots hold. */
tc_status tc_plan_segment(tc_frame *frame, const tc_stage *stage, tc_stage_state *state);
tc_status tc_run_segment(tc_frame *frame, const tc_stage *stage, tc_stage_state *state);
tc_status tc_run_dynamic(tc_frame *frame, const tc_stage *stage, tc_stage_state *state);

/* ---- execute.c ---- */

/* With its bases bound. `record` allows recording device steps after they have run. */
tc_status tc_execute(tc_frame *frame, tc_plan *plan, bool record);
/* Fails once the run is cancelled or out of time. */
tc_status tc_check_progress(tc_runner *runner);
double tc_now_ms(void);
/* Adds the time since `start_ms` that no other step has claimed since `profiled_ms`. */
void tc_add_time(tc_runner *runner, tc_timing *timing, double start_ms, double profiled_ms);

#endif
