/* A plan: one segment at one set of input shapes, as a list of prepared steps over an arena. */
#pragma once

#include "engine/backend/devices.h"
#include "engine/graph/op.h"
#include "engine/plan/schedule.h"

/* Addresses are offsets from bases that each run supplies: first the arena of each side, then the
 * segment's inputs, then its outputs. */
typedef struct tc_binding {
    void **address;
    size_t base, offset;
} tc_binding;

typedef enum tc_step_kind {
    TC_STEP_KERNEL,
    TC_STEP_REFERENCE,
    TC_STEP_UPLOAD,
    TC_STEP_DOWNLOAD
} tc_step_kind;

typedef struct tc_timing {
    double start_ms, duration_ms;
} tc_timing;

typedef struct tc_whole_operand {
    void **data;
    size_t row_bytes;
} tc_whole_operand;

/* Consecutive steps on the host that take their live rows a few at a time: see rounds.c. */
typedef struct tc_rounds {
    size_t step_count;
    int64_t most_rows;
    TC_LIST(tc_whole_operand) whole; /* those that hold all rows, and so move on in each round */
} tc_rounds;

typedef struct tc_step {
    tc_step_kind kind;
    tc_side side;
    const tc_node *node;
    const char *kernel_name;
    const tc_kernel *kernel;
    tc_launch launch;
    tc_call call;
    size_t workspace_bytes, scratch_bytes;
    bool flushes_subnormals;
    bool declined; /* as in tc_setup */
    /* On the host, where only the first rows are needed: their count, and the sizes to lower. */
    const tc_tensor *live_count;
    TC_LIST(int64_t *) live_dims;
    int64_t live_rows;       /* when it last ran */
    const tc_rounds *rounds; /* on the first of their steps */
    /* On the first of a group of consecutive device kernels: their number, their order, and their
     * recording. Without strands they are a chain. */
    size_t group_size, strand_count;
    tc_strand *strands;
    void *recording;
    tc_timing timing;
} tc_step;

/* An output's bounded axis. Its size is at `place` in the plan's last output. */
typedef struct tc_plan_extent {
    bool is_bounded;
    int axis;
    size_t place;
} tc_plan_extent;

typedef struct tc_plan_port {
    tc_value *value; /* a key, or an output that folded, is constant */
    tc_side side;
    tc_plan_extent extent;
    /* The caller's device memory that it was last given, and whether that has ever changed. */
    const void *callers;
    bool moves;
} tc_plan_port;

/* What is asked of a discrete device, as tercel_plan_info reports it. */
typedef struct tc_workload {
    size_t launches, bytes;
} tc_workload;

static inline void tc_add_workload(tc_workload *sum, tc_workload more) {
    sum->launches += more.launches;
    sum->bytes += more.bytes;
}

typedef struct tc_plan {
    tc_pool pool;                   /* holds the plan itself */
    struct tc_blueprint *blueprint; /* which has its constants and parameters; or NULL */
    tc_plan_port *inputs, *outputs;
    size_t input_count, output_count; /* a merged segment has one more output: see its `extent` */
    /* A merged segment cannot be planned for these inputs, and this has no steps. */
    bool is_refused;
    TC_LIST(tc_step) steps;
    TC_LIST(tc_binding) bindings;
    size_t arena_bytes[TC_SIDES];
    size_t host_syncs;
    bool checks_ranges;   /* it was made with `misfits` */
    tc_workload workload; /* of one execution */
    unsigned revision;    /* the main device's, when planning began */

    /* For the context that owns it: */
    struct tc_plan *next;
    uint64_t serial; /* of the run that last used it */
    void **bases;    /* as last bound */
    size_t base_count;
    bool is_warm; /* it has run since its bases last moved */
    bool has_run;
    bool held_by_capture; /* a caller's CUDA graph is its second owner, until the context goes */
    tc_device *recorder;
} tc_plan;

/* `inputs` match the segment's, and those that are keys have their data. With `misfits`, the plan
 * stays in float32, and its runs add the nodes there that float16 would be too narrow for. */
tc_status tc_make_plan(const tc_stage *segment, const tc_tensor *inputs, const tc_devices *devices,
                       tc_queue *const *queues, struct tc_name_set *misfits, tc_plan **plan);
void tc_free_plan(tc_plan *plan);
/* With its blueprint's, but not the packed weights. */
size_t tc_plan_bytes(const tc_plan *plan);
/* Has the model keep the plan's blueprint, and all that its kernels have put in the cache. */
tc_status tc_keep_plan(const tc_plan *plan);
/* Points its tensors and workspaces into the memory at `bases`. */
void tc_bind_plan(const tc_plan *plan);
/* Calls `examine` on a plan that has no memory, with made-up bases that lie far apart. */
tc_status tc_examine_plan(tc_plan *plan, tc_status (*examine)(tc_plan *plan));
void tc_forget_recordings(tc_plan *plan);
bool tc_plan_fits(const tc_plan *plan, const tc_stage *segment, const tc_tensor *inputs);

/* It still gives right results, but a new plan might be faster: see tc_device.revision. */
static inline bool tc_plan_is_outdated(const tc_plan *plan) {
    return plan->recorder && plan->recorder->revision != plan->revision;
}

/* Finds what planning would refuse or warn of, without preparing kernels. The plan has no steps,
 * and its ports and waits only if there is a discrete device. `culprit` is the node whose shape
 * rule failed, if one did. */
tc_status tc_rehearse_plan(const tc_stage *segment, const tc_tensor *inputs,
                           const tc_devices *devices, tc_plan **plan, const tc_node **culprit);

/* The waits for a discrete device that a run will make, the final one aside. `inputs` holds the
 * types and shapes of the graph's inputs, by slot. The run begins with `first`, whose plan may be
 * NULL. */
tc_status tc_predict_waits(const tc_stage *first, const tc_tensor *inputs,
                           const tc_plan *first_plan, const tc_devices *devices, tc_pool *pool,
                           size_t *waits);

/* Warns once for each operator, or refuses if the device is strict. */
tc_status tc_report_fallback(const tc_device *device, const tc_node *node, tc_pool *pool);
