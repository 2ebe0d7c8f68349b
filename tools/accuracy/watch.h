/* Watching tensors: each chosen one gets a tap, a node that shows it to the caller on the host. So
 * the planner sees to its layout, its transfer and its lifetime, as it does for any other. */
#pragma once

#include "parser/parser.h"
#include "tercel/accuracy.h"

typedef struct tc_watched {
    tercel_origin origin;
    tc_value *value; /* the one that is shown */
} tc_watched;

typedef struct tc_watch {
    tercel_tensor_fn show;
    void *user;
    TC_LIST(tc_watched) tensors;
} tc_watch;

/* ---- watch.c ---- */

/* A model of a copy of the document's graph, with no taps if `watch` is NULL. */
tc_status tc_model_from_document(const tc_document *document, const tercel_options *options,
                                 const tercel_watch *watch, tercel_model **model);

/* ---- select.c ---- */

/* Lists what `wish` chooses in a graph as written, in the graph's pool. */
tc_status tc_choose_tensors(const tc_graph *graph, const tercel_watch *wish, tc_watch *watch);

/* ---- dequantize.c ---- */

/* Adds a node that dequantizes the value, and gives its output; or leaves a value that is not
 * known to be quantized. */
tc_status tc_dequantize_value(tc_graph *graph, tc_value **value);

/* ---- tap.c ---- */

/* Binds a graph as written, and taps the watched values. The taps' outputs follow the graph's. */
tc_status tc_bind_with_taps(tc_graph *graph, const tc_watch *watch);
