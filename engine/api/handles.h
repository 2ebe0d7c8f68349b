/* What the public handles hold, and what the files of the API share. */
#ifndef TERCEL_ENGINE_API_HANDLES_H
#define TERCEL_ENGINE_API_HANDLES_H

#include "engine/accuracy/detections.h"
#include "engine/accuracy/watch.h"
#include "engine/run/runner.h"
#include "parser/parser.h"

typedef struct tc_ports {
    const tercel_port **inputs, **outputs;
    size_t input_count, output_count;
} tc_ports;

struct tercel_model {
    tc_pool *pool; /* holds everything, itself included */
    const tc_settings *settings;
    tc_document document;
    tc_ports ports;
    tc_devices devices;
    const tc_schedule *schedule;
    tc_watch watch;
};

struct tercel_graph {
    tc_pool *pool;
    tc_document document;
};

typedef struct tc_bound_input {
    bool is_set;
    tc_side side;
    tc_tensor tensor; /* the members of a container are still the caller's tercel_tensors */
} tc_bound_input;

typedef struct tc_bound_output {
    tc_side side;
    tc_buffer memory; /* the caller's, if it gave any */
    bool is_offer;    /* that memory need not be used */
    tercel_tensor result;
} tc_bound_output;

struct tercel_context {
    tc_pool pool;
    const tercel_model *model;
    tc_runner runner;
    tc_frame frame;
    tc_bound_input *inputs;
    tc_bound_output *outputs;
    bool on_callers_stream, has_run, has_results;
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

/* A model of a copy of the document's graph, with no taps if `watch` is NULL. */
tc_status tc_model_from_document(const tc_document *document, const tercel_options *options,
                                 const tercel_watch *watch, tercel_model **model);

/* ---- ports.c ---- */

/* Of a graph as written, in its pool. */
tc_status tc_list_ports(const tc_graph *graph, tc_ports *ports);
tc_status tc_find_port(const tercel_port *const *ports, size_t count, const char *kind,
                       const char *name, size_t *index);
tc_status tc_check_against_port(const tc_tensor *tensor, const tercel_port *port);

/* ---- tensor.c ---- */

/* Checks a caller's tensor, whose data may be NULL, without looking inside a container. */
tc_status tc_import_header(const tercel_tensor *theirs, size_t max_bytes, tc_tensor *tensor,
                           tercel_memory *memory);
/* Replaces a container's members, which are the caller's, by checked tc_tensors in `pool`. */
tc_status tc_import_members(tc_pool *pool, const tercel_limits *limits, tc_tensor *tensor);
/* The view points at the tensor's shape and data, and at members that are made in `pool`. */
tc_status tc_export_tensor(tc_pool *pool, const tc_tensor *tensor, tercel_tensor *view);

/* ---- accuracy.c ---- */

/* Checks a caller's tensor, which must be in host memory. The data stays where it is. */
tc_status tc_import_host(tc_pool *pool, const tercel_limits *limits, const tercel_tensor *theirs,
                         tc_tensor *tensor);
/* The outputs of the last run, likewise. */
tc_status tc_list_results(tc_pool *pool, const tercel_context *context, tc_results *results);

/* ---- checks.c ---- */

/* Finds at load what can be found before the inputs are known. */
tc_status tc_check_model(const tercel_model *model);

#endif
