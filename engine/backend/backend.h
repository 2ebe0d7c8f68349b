/* The boundary between the engine and a backend. A backend sees shaped nodes and buffers.
 *
 * Work happens at three rates: a device is opened once for a model, a kernel is prepared once for
 * a plan, and it is run with that run's addresses. */
#pragma once

#include "engine/base/cache.h"
#include "engine/graph/device_traits.h"
#include "engine/graph/graph.h"

#include <stdatomic.h>

typedef struct tc_backend tc_backend;
typedef struct tc_kernel tc_kernel;

/* A backend extends these two by making them the first member of its own structs. */
typedef struct tc_device {
    const tc_backend *backend;
    const tc_settings *settings;
    tc_cache *cache; /* set after `open`, and emptied before the pool given to `open` is freed */
    tc_device_traits traits;
    tercel_device_info info;
    /* With `trials`: stands for the card, its libraries and this build, in the tuning cache. */
    tc_digest identity;
    /* Lists of kernels, each ended by an entry of zeros, and the whole by NULL. Those that support
     * a node are its candidates. The first that is not on trial gets it, unless another wins. */
    const tc_kernel *const *kernels;
    /* Goes up when a prepared kernel has had to give up its algorithm for a slow one, and when
     * `traits.wide_nodes` grows. Plans from before can still be run, but are made anew. */
    atomic_uint revision;
} tc_device;

/* What a kernel's `run` would have launched. */
typedef struct tc_launch_tally {
    size_t launches;
    bool calls_library;    /* or a user's operator */
    bool finishes_library; /* a kernel of ours follows such a call */
} tc_launch_tally;

/* A context's way to the device: its threads, or its stream. */
typedef struct tc_queue {
    tc_device *device;
    /* Set by `enclose` while the caller captures the stream in a graph of its own. Kernels and
     * `copy` go into that graph. `upload`, `download` and `wait` fail, and leave it as it is. */
    bool captured;
    /* In the precision `fast`, `wait` sets this if float16 has overflowed. The engine clears it. */
    bool overflowed;
    bool is_planning; /* so kernels run on made-up data, and their overflows do not count */
    bool reads_lent;  /* set by `upload_lent` until the next `wait`, if it has yet to read */
    /* The engine sets this after a run that has not waited. The faults that the next `wait` finds
     * may then be that run's, so it keeps them for `check_queued`, and clears this. */
    bool has_queued_runs;
    /* The engine's count of recordings that failed in a row, and of chances to let pass. */
    unsigned failed_recordings, recordings_to_skip;
    tc_launch_tally *tally; /* set during `count_launches` */
} tc_queue;

/* For `run` to ask before it calls code that is not ours. True if launches are only being counted:
 * the call has then counted as one, and must be left out. */
static inline bool tc_only_count_call(tc_queue *queue) {
    if (!queue->tally) return false;
    queue->tally->launches++;
    queue->tally->calls_library = true;
    return true;
}

static inline tc_status tc_refuse_capture(const char *why) {
    return TC_FAIL(
        TERCEL_ERROR_ARGUMENT,
        "the stream is being captured, but this run cannot be, because %s. A captured run "
        "repeats the shapes of an earlier one, has its inputs and outputs in device "
        "memory, and never waits for the GPU",
        why);
}

/* A kernel's view of its node. While it is prepared, only constants have data, on the host. */
typedef struct tc_operands {
    const tc_node *node;
    const void *params;
    const tc_tensor *const *inputs; /* NULL where omitted; see tc_operand() */
    tc_tensor *const *outputs;      /* not all empty */
    size_t input_count, output_count;
} tc_operands;

static inline const tc_tensor *tc_operand(const tc_operands *operands, size_t index) {
    return index < operands->input_count ? operands->inputs[index] : NULL;
}

typedef struct tc_setup {
    tc_operands operands;
    tc_queue *queue;
    tc_pool *pool; /* the plan's: for `state`, deferred cleanups, and as a holder in the cache */
    unsigned variant;

    /* For `prepare` to set, as it needs: */
    void *state;
    size_t workspace_bytes; /* from the arena, on the device, aligned to 256 */
    size_t scratch_bytes;   /* the same for each thread of the host; see tc_launch */
    const char *name;       /* more exact than the kernel's */
    unsigned baked_inputs;  /* bits of constants that `run` won't read, so need no upload */
    /* An input that is like output 0, and whose memory that output may take over. */
    const tc_value *may_overwrite;
    /* Neither this variant nor a later one can be had, so it has prepared its usual way. */
    bool declined;
} tc_setup;

typedef struct tc_launch {
    tc_operands operands; /* with device addresses, constants included */
    tc_queue *queue;
    const void *state;
    void *workspace;
    const tc_tensor *live_count; /* see TC_SKIPS_PADDING; NULL if all rows are live */
    /* Thread t's scratch lies t pitches on. It is the same memory in every step, so it stays in
     * that thread's cache. */
    void *scratch;
    size_t scratch_pitch;
} tc_launch;

enum {
    TC_PITCHED_INPUTS = 1 << 0, /* any input but TC_IN_W of a product may have a pitch */
    TC_PITCHED_OUTPUT = 1 << 1, /* any output may */
    /* It is used only where it has given the usual kernel's results on this card, and faster. */
    TC_ON_TRIAL = 1 << 2,
    /* `prepare` takes about a second, so it enters contests only with the option `tune`. */
    TC_COMPILES = 1 << 3,
    /* It leaves out the rows that node->live says are not needed. On the host, `run` is handed
     * operands with only the live rows. On a discrete device it reads `live_count` there. */
    TC_SKIPS_PADDING = 1 << 4,
    /* `prepare` gets weights without their data, and reads them as engine/graph/weight.h says. */
    TC_PACKS_WEIGHTS = 1 << 8,
    /* It may use memory beyond its operands and workspace, so steps with this flag never overlap.
     */
    TC_SHARES_STATE = 1 << 9
};

/* An input of Concat may already lie in its place in the output: the kernel skips it then. */
struct tc_kernel {
    tc_op_id op;
    const char *name;
    unsigned flags;
    bool (*supports)(const tc_device *device, const tc_node *node); /* optional */
    tc_status (*prepare)(tc_setup *setup);                          /* optional */
    /* Allocates nothing. On a discrete device it only queues work, and may be recorded. */
    tc_status (*run)(const tc_launch *launch);
    /* How many ways `prepare` knows, such as tile sizes or a library's algorithms; 0 means one. */
    unsigned variants;
    /* Of a usual kernel: how many after the first are worth timing without the option `tune`. */
    unsigned runners_up;
    /* Optional. Microseconds by the backend's cost model; infinite if the variant does not fit. */
    double (*estimate)(const tc_device *device, const tc_node *node, unsigned variant);
};

/* TC_KERNEL(TC_PRIM_Pool, "pool", .supports = ..., .run = ...) */
#define TC_KERNEL(id, label, ...)                                                                  \
    { .op = (id), .name = (label), __VA_ARGS__ }

/* Rows of the host's that are to lie side by side on the device. */
typedef struct tc_row_upload {
    void *target;
    const void *source;
    size_t row_bytes, pitch, rows;
} tc_row_upload;

enum { TC_MOST_BRANCHES = 16 };

/* Steps that run one after another. Strands run side by side, unless one waits for the other. */
typedef struct tc_strand {
    const void *steps;
    size_t step_count;
    struct tc_strand **after; /* earlier strands, at most TC_MOST_BRANCHES */
    size_t after_count;
    void *end; /* for the backend, while it records */
} tc_strand;

typedef tc_status tc_enqueue_function(const tc_strand *strand);

struct tc_backend {
    const char *name;
    /* What it makes is released with the pool, through tc_pool_defer(). */
    tc_status (*create_queue)(tc_pool *pool, tc_device *device, void *stream, tc_queue **queue);

    /* Optional. Calls `work`, a whole run with this as its main device, when its turn has come. */
    tc_status (*take_turn)(tc_device *device, tc_status (*work)(void *), void *argument);

    /* Optional. Calls `work`, which holds all use of the queue, with the thread's state (its
     * current device, its floating-point mode, its helpers) set up, and gives that back
     * afterwards. */
    tc_status (*enclose)(tc_queue *queue, tc_status (*work)(void *), void *argument);

    /* The rest is for discrete devices. `release` waits for work that may use the memory. */
    tc_status (*allocate)(tc_device *device, size_t bytes, void **memory);
    void (*release)(tc_device *device, void *memory, size_t bytes);
    tc_status (*allocate_pinned)(tc_device *device, size_t bytes, void **memory);
    void (*release_pinned)(tc_device *device, void *memory, size_t bytes);
    /* Whether kernels can use that memory of the host's where it lies. Only with `shares_memory`.
     */
    bool (*reaches)(tc_device *device, const void *host, size_t bytes);
    /* In the queue's order. An upload has read its source when it returns; a download has
     * written its target after the next `wait`. */
    tc_status (*upload)(tc_queue *queue, void *target, const void *source, size_t bytes);
    tc_status (*download)(tc_queue *queue, void *target, const void *source, size_t bytes);
    tc_status (*copy)(tc_queue *queue, void *target, const void *source, size_t bytes);
    /* These three may read their sources until the next `wait`. */
    tc_status (*upload_lent)(tc_queue *queue, void *target, const void *source, size_t bytes);
    /* Uploads all of a run's frames, however large, without waiting for the device. */
    tc_status (*upload_rows)(tc_queue *queue, const tc_row_upload *pieces, size_t count);
    /* The same beside the work that is queued, which must not touch the targets. What is queued
     * later follows both. */
    tc_status (*upload_rows_ahead)(tc_queue *queue, const tc_row_upload *pieces, size_t count);
    /* Also reports faults that kernels found in the data, such as an index out of range. */
    tc_status (*wait)(tc_queue *queue);
    /* Keeps the faults of all that is queued so far for `check_queued`, without waiting, and
     * clears `has_queued_runs`. */
    tc_status (*set_faults_aside)(tc_queue *queue);
    /* Each reports a fault once: one that was kept, after a `wait`; or one that a launch of the
     * caller's graph has met. The latter is safe from any thread, outside `enclose`. */
    tc_status (*check_queued)(tc_queue *queue);
    tc_status (*check_captured)(tc_queue *queue);
    /* Makes later work wait for what the caller has put on its default streams so far. */
    tc_status (*follow_caller)(tc_queue *queue);
    /* Calls the kernel's `run` without queueing anything, so the addresses need not be real. */
    tc_status (*count_launches)(const tc_kernel *kernel, const tc_launch *launch,
                                tc_launch_tally *tally);
    /* Records, without executing, the kernels that `enqueue` runs for each strand. They have all
     * run before. Gives NULL if that did not work this time, as when another thread's wait spoiled
     * it. */
    tc_status (*record)(tc_queue *queue, tc_enqueue_function *enqueue, tc_strand *strands,
                        size_t count, void **recording);
    tc_status (*replay)(tc_queue *queue, void *recording);
    void (*forget)(tc_device *device, void *recording);
    /* The stream that the queue's work goes to. */
    void *(*stream)(const tc_queue *queue);
    /* The stream for a kernel's `run` to hand to code that is not ours. Ask anew for every call. */
    tc_status (*lend_stream)(tc_queue *queue, void **stream);

    /* Optional: lets kernels compete. */
    const struct tc_trial_tools *trials;
};

/* Opens a backend's device with that number. It goes with the pool, through tc_pool_defer(). */
typedef tc_status tc_open_function(tc_pool *pool, const tc_settings *settings, int index,
                                   tc_device **device);

/* What the option `device` can name. engine/api/lists/devices.def lists them. */
typedef struct tc_device_kind {
    const char *name;
    tc_open_function *open;
    /* Only for discrete devices, which "auto" tries and "name:N" numbers: whether the process has
     * been given one, usable or not. */
    bool (*is_present)(void);
    /* Likewise: how many there are. It fails, with the reason, if there is none. */
    tc_status (*count)(int *count);
} tc_device_kind;

/* TC_DEVICE_KIND(ref, .open = open_reference); */
#define TC_DEVICE_KIND(kind, ...)                                                                  \
    extern const tc_device_kind tc_device_kind_##kind;                                             \
    const tc_device_kind tc_device_kind_##kind = {.name = #kind, __VA_ARGS__}
