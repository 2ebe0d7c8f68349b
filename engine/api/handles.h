/* What the public handles hold, and what the files of the API and the tools share. */
#pragma once

#include "engine/api/lists/catalog.h"
#include "engine/base/lock.h"
#include "engine/run/runner.h"
#include "parser/parser.h"

typedef struct tc_ports {
    const tercel_port **inputs, **outputs;
    size_t input_count, output_count;
} tc_ports;

typedef struct tc_contexts {
    tc_lock lock;
    LIST_HEAD(, tercel_context) all;
} tc_contexts;

struct tercel_model {
    tc_pool *pool; /* holds everything, itself included */
    const tc_settings *settings;
    tc_document document;
    tercel_model_info info;
    tc_ports ports;
    tc_devices devices;
    const tc_schedule *schedule;
    const struct tc_watch *watch; /* the accuracy tools', if runs show tensors to the caller */
    tc_contexts *contexts;
};

struct tercel_graph {
    tc_pool *pool;
    tc_document document;
};

typedef struct tc_bound_output {
    tc_side side;
    tc_span memory; /* the caller's, if it gave any */
    bool is_offer;  /* that memory need not be used */
    tc_lease flat;  /* for strings or a container */
    /* Of the last run: */
    tc_tensor tensor;  /* type and shape only */
    void *target;      /* the caller's memory, if it went there */
    tc_buffer *buffer; /* otherwise, until a run reuses it */
    tercel_tensor result;
} tc_bound_output;

typedef struct tc_bound_input {
    bool is_set;
    tc_side side;
    tc_tensor tensor;  /* what a run reads; the members of a container are tercel_tensors */
    const void *given; /* its data as it was bound */
    /* If that lies in an output: */
    const tc_bound_output *source; /* for numbers only */
    size_t offset;
    tc_lease copy;
    bool is_copied; /* `tensor` points to the copy */
} tc_bound_input;

struct tercel_context {
    tc_pool pool, runner_pool;
    const tercel_model *model;
    LIST_ENTRY(tercel_context) in_model;
    atomic_uint claim;
    tercel_context_options options;
    tc_runner runner;
    tc_frame frame;
    tc_bound_input *inputs;
    tc_bound_output *outputs;
    bool on_callers_stream, has_run, has_results;
    bool waits; /* the run in progress will wait for the device at its end */
    /* The last description of the plan: */
    tc_pool report;
    TC_LIST(tercel_step_info) steps;
};

#define TC_REQUIRE_ARGUMENT(condition, ...)                                                        \
    do {                                                                                           \
        if (!(condition)) return TC_FAIL(TERCEL_ERROR_ARGUMENT, __VA_ARGS__);                      \
    } while (0)
#define TC_REQUIRE_POINTER(pointer)                                                                \
    TC_REQUIRE_ARGUMENT(pointer, "%s: %s is NULL", __func__, #pointer)

/* ---- model.c ---- */

/* With no path, bytes or document, the model is empty. */
typedef struct tc_model_source {
    const char *path; /* or: */
    const void *bytes;
    size_t size;
    const tc_document *document; /* or this, whose graph is copied */
    const tercel_graph *owner;   /* of the document, to be kept as long as the model */
    /* Optional: changes the graph as written, before anything else reads it. */
    tc_status (*edit)(tercel_model *model, const void *argument);
    /* Optional, in place of tc_bind_graph(): for a tool that adds nodes of its own. */
    tc_status (*bind)(tercel_model *model, const void *argument);
    const void *argument;
} tc_model_source;

tc_status tc_create_model(const tc_model_source *from, const tercel_options *options,
                          tercel_model **model);

/* ---- devices.c ---- */

/* As settings->device asks. They go with the pool. */
tc_status tc_open_devices(tc_pool *pool, const tc_settings *settings, tc_devices *devices);

/* ---- custom/registry.c ---- */

/* Keeps the registry, if there is one, for as long as `holder`. */
tc_status tc_keep_registry(tc_pool *holder, const struct tercel_registry *registry);

/* ---- context.c ---- */

/* Around any use of the runner's memory, which other threads may take while the context is idle.
 * Fails if another thread is using the context. */
tc_status tc_claim(tercel_context *context);
void tc_unclaim(tercel_context *context);
/* Frees their working memory and old plans, and the weights that only those needed. */
void tc_trim_idle_contexts(const tercel_model *model);

/* ---- inputs.c ---- */

tc_slot *tc_input_slot(const tercel_context *context, size_t index);
/* Puts the inputs in their slots. If the run `executes`, none is left in an output's memory. */
tc_status tc_show_inputs(tercel_context *context, bool executes);
/* Whether no input holds an infinity or a NaN. It looks at every number, on the host. */
tc_status tc_inputs_are_finite(tercel_context *context, bool *finite);

/* ---- outputs.c, in the order of a run ---- */

void tc_forget_results(tercel_context *context);
/* Lets the step that computes an output write it straight to the caller's memory. */
void tc_offer_memory(tercel_context *context);
void tc_withdraw_offers(tercel_context *context);
tc_status tc_deliver_outputs(tercel_context *context);
void tc_publish_results(tercel_context *context);

/* ---- flat.c ---- */

/* Leases a buffer that holds the tensor's elements, and after them all that they point to. */
tc_status tc_flatten(tc_runner *runner, const tc_tensor *tensor, tc_lease *lease,
                     tc_buffer_use use);
/* The bytes from `address` up to that memory: 0 from inside it, and SIZE_MAX from beyond it. */
size_t tc_room_before(const void *address, const void *start, size_t bytes);
/* The same for the nearest of a tensor's elements, texts and members. */
size_t tc_room_before_tensor(const void *address, const tc_tensor *tensor);

/* ---- ports.c ---- */

/* Of a graph as written, in its pool. */
tc_status tc_list_ports(const tc_graph *graph, tc_ports *ports);
tc_status tc_find_port(const tercel_port *const *ports, size_t count, const char *kind,
                       const char *name, size_t *index);
tc_status tc_side_of(const tercel_model *model, tercel_memory memory, tc_side *side);
tc_status tc_check_against_port(const tc_tensor *tensor, const tercel_port *port);

/* ---- defaults.c ---- */

/* Makes inputs of the constants that the option `fed_defaults` names. */
tc_status tc_feed_defaults(const tc_document *document);
/* Fails, with the remedy, if `name` is an input that stayed a constant. */
tc_status tc_refuse_default(const tc_document *document, const char *name);

/* ---- inferred_ports.c ---- */

/* Completes the outputs' ports, for a graph as written. */
tc_status tc_infer_ports(const tc_graph *graph, const tc_ports *ports);

/* ---- tensor.c ---- */

/* Checks a caller's tensor, whose data may be NULL, without looking inside a container. */
tc_status tc_import_header(const tercel_tensor *theirs, size_t max_bytes, tc_tensor *tensor,
                           tercel_memory *memory);
/* Replaces a container's members, which are the caller's, by checked tc_tensors in `pool`. */
tc_status tc_import_members(tc_pool *pool, const tercel_limits *limits, tc_tensor *tensor);
/* The view points at the tensor's shape and data, and at members that are made in `pool`. */
tc_status tc_export_tensor(tc_pool *pool, const tc_tensor *tensor, tercel_tensor *view);

/* ---- checks.c ---- */

/* Finds at load what can be found before the inputs are known. */
tc_status tc_check_model(const tercel_model *model);
