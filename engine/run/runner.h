/* The state of one context: its queues and arenas, and a frame for each graph that it runs. */
#pragma once

#include "engine/base/clock.h"
#include "engine/plan/plan.h"
#include "engine/run/buffers.h"
#include "engine/run/capture.h"
#include "engine/run/guard.h"

#include <stdatomic.h>

/* Memory of the caller's. */
typedef struct tc_span {
    void *data;
    size_t bytes;
} tc_span;

/* A value between stages. It may be on either side, or on both. */
typedef struct tc_slot {
    tc_tensor tensor;     /* type and shape only */
    void *data[TC_SIDES]; /* NULL where it is not; not always in `own` */
    tc_lease own[TC_SIDES];
    tc_span offered[TC_SIDES]; /* the caller's memory, to be used if it suits */
    bool is_lent; /* its data on the host stays as it is until the run has waited for the device */
    /* A result for the host, of a device that shares its memory. Kernels write it to the host's
     * offer if they reach that, and otherwise to a pinned `own` buffer of the host's. */
    bool is_shared;
    void *shared_data; /* where that was in this run, or NULL */
} tc_slot;

/* For the step or stage in progress. Graphs that are nested equally deep share one. */
typedef struct tc_scratch {
    tc_pool pool;
    tc_usage usage;
    struct tc_scratch *deeper;
} tc_scratch;

/* What was last given back, to notice if it is needed again. */
typedef struct tc_shrinking {
    size_t given_back, capacity_after;
    uint64_t last_needed_serial;
    size_t patience; /* runs for which unneeded memory is kept, having been needed again */
} tc_shrinking;

/* The trace of a plan that went for its bytes. */
typedef struct tc_evicted_plan {
    tc_digest identity;
    size_t bytes;
    uint64_t expiry; /* the segment's `plans_made` at which it would have gone anyway */
} tc_evicted_plan;

typedef struct tc_plan_budget {
    size_t extra_bytes;
    bool has_new_plans, has_evicted;
    tc_evicted_plan evicted[16];
    size_t evictions;
} tc_plan_budget;

/* Work for the host while the device is busy. */
typedef struct tc_host_work {
    void (*call)(void *argument);
    void *argument;
} tc_host_work;

typedef struct tc_runner {
    tc_pool *pool;
    const tc_devices *devices;
    const tc_settings *settings;
    tc_queue *queues[TC_SIDES];
    struct tc_frame *frames;  /* those of subgraphs included */
    bool downloading;         /* a download has not been waited for */
    tc_host_work before_wait; /* done once, before the run first waits */
    tc_capture capture;
    tc_guard guard;

    tc_buffer arenas[TC_SIDES];
    STAILQ_HEAD(, tc_buffer) buffers;
    tc_free_buffers free_buffers;
    size_t buffer_count;
    tc_scratch scratch;
    tc_pool payload; /* strings and members of containers, until the run ends */
    tc_usage payload_usage;
    tc_shrinking shrinking;
    tc_plan_budget plan_budget;
    bool is_short_of_memory; /* so the run takes no slack, and keeps no plan that it has left */

    atomic_bool cancelled;
    const tercel_cancel_flag *cancel_flag;
    double time_limit_ms;
    bool profile;
    /* Of the current or last run: */
    uint64_t serial;
    double start_ms, profiled_ms;
    size_t host_syncs, graph_launches, direct_steps;
    tc_workload workload;
    size_t copied_bytes[TC_SIDES]; /* by the side that they went to */
    size_t frame_bytes;            /* uploaded ahead, for the next run */
} tc_runner;

static inline bool tc_is_cancelled(const tc_runner *runner) {
    return atomic_load_explicit(&runner->cancelled, memory_order_relaxed) ||
           tc_is_raised(runner->cancel_flag) || tc_is_raised(runner->settings->cancel);
}

typedef struct tc_frame tc_frame;

typedef struct tc_stage_state {
    tc_plan *plans; /* the latest used first */
    uint64_t plans_made;
    tc_frame *subgraphs;
    tc_slot *sizes;   /* of a merged segment's bounded outputs */
    uint64_t serial;  /* of the run that last reached it */
    tc_timing timing; /* of a dynamic node, without its subgraphs' steps */
} tc_stage_state;

struct tc_frame {
    tc_runner *runner;
    const tc_schedule *schedule;
    tc_slot *slots;
    tc_stage_state *stages;
    tc_pool *scratch;
    tc_pool payload; /* of a subgraph: takes the place of the runner's, until it runs again */
    tc_usage payload_usage;
    tc_frame *next; /* of its runner */
};

/* ---- runner.c ---- */

/* It goes with `pool`, which it also allocates from later. */
tc_status tc_runner_open(tc_runner *runner, tc_pool *pool, const tc_devices *devices,
                         const tercel_context_options *options);

/* ---- shrink.c ---- */

/* After a run that succeeded: gives back the memory and the plans that have not been needed. */
void tc_shrink_to_fit(tc_runner *runner);
/* Between runs: all but the outputs and the copies of inputs. */
void tc_release_working_memory(tc_runner *runner);

/* ---- plans.c ---- */

/* Makes state->plans the plan for `inputs`. */
tc_status tc_find_plan(tc_runner *runner, const tc_stage *stage, tc_stage_state *state,
                       const tc_tensor *inputs);
/* Between runs: holds heavy plans to the budget. If the runner has shrunk, those of the large runs
 * go in any case. */
void tc_bound_plans(tc_runner *runner, bool has_shrunk);
/* `keep_current` spares the last plan of each segment that the last run reached. */
void tc_drop_plans(tc_runner *runner, bool keep_current);
/* As tc_keep_plan(), for each. */
tc_status tc_keep_plans(const tc_runner *runner);

/* ---- slot.c ---- */

/* Makes the slot show memory that something else owns. */
void tc_slot_show(tc_slot *slot, const tc_tensor *tensor, tc_side side);
/* Gives the slot uninitialised memory for a tensor of that type and shape. */
tc_status tc_slot_allocate(tc_runner *runner, tc_slot *slot, const tc_tensor *tensor, tc_side side);
/* Has the slot's data on that side too, aligned for its kernels. On the host, only after
 * tc_finish_downloads(). */
tc_status tc_slot_fetch(tc_runner *runner, tc_slot *slot, tc_side side);
/* The same, in a buffer of its own rather than memory that it only shows. */
tc_status tc_slot_make_own(tc_runner *runner, tc_slot *slot, tc_side side);
/* Copies the slot's data to `target`, likewise. */
tc_status tc_slot_copy_to(tc_runner *runner, tc_slot *slot, void *target, tc_side side);
tc_status tc_finish_downloads(tc_runner *runner);
/* Waits for all that the run has queued. Fails if that has overflowed: see guard.h. */
tc_status tc_wait_for_device(tc_runner *runner);

static inline bool tc_holds_pointers(const tc_tensor *tensor) {
    return tc_type_is(tensor->type, TC_STRINGS | TC_CONTAINERS);
}

/* Lets other values have its buffers. */
static inline void tc_slot_release(const tc_slot *slot) {
    for (tc_side side = 0; side < TC_SIDES; side++) tc_end_lease(&slot->own[side]);
}

static inline tc_slot *tc_frame_slot(const tc_frame *frame, const tc_value *value) {
    return &frame->slots[tc_slot_index(frame->schedule, value)];
}

static inline tc_tensor tc_slot_on_host(const tc_slot *slot) {
    return (tc_tensor){slot->tensor.type, slot->tensor.shape, slot->data[TC_HOST]};
}

/* ---- frame.c ---- */

/* It goes with the runner. */
tc_status tc_frame_create(tc_runner *runner, const tc_schedule *schedule, tc_scratch *scratch,
                          tc_frame *frame);
/* Once nothing reads the outputs of a subgraph any more. */
void tc_frame_release_outputs(tc_frame *frame);
/* From the slots of the graph's inputs to those of its outputs. */
tc_status tc_frame_run(tc_frame *frame);
/* Plans the stages that the inputs' shapes decide, and executes nothing. */
tc_status tc_frame_prepare(tc_frame *frame);

/* The stage that the last run, or tc_frame_prepare(), took at that place in the schedule. */
const tc_stage *tc_stage_taken(const tc_frame *frame, size_t index);

/* ---- segment.c, dynamic.c ---- */

/* Makes state->plans the plan for what the segment's input slots hold. */
tc_status tc_plan_segment(tc_frame *frame, const tc_stage *stage, tc_stage_state *state);
/* With that plan. */
tc_status tc_run_segment(tc_frame *frame, const tc_stage *stage, tc_stage_state *state);
tc_status tc_run_dynamic(tc_frame *frame, const tc_stage *stage, tc_stage_state *state);

/* ---- execute.c ---- */

/* With its bases bound. `record` allows recording device steps after they have run. */
tc_status tc_execute(tc_frame *frame, tc_plan *plan, bool record);
/* Fails once the run is cancelled or out of time. */
tc_status tc_check_progress(tc_runner *runner);
/* Adds the time since `start_ms` that no other step has claimed since `profiled_ms`. */
void tc_add_time(tc_runner *runner, tc_timing *timing, double start_ms, double profiled_ms);
