/* What the vision library needs of the core beyond its public API. The two are always of one build.
 * This header is not installed. */
#pragma once

#include "tercel/tercel.h"

/* Sets what tercel_last_error() gives. The arguments may include that text. */
TERCEL_API void tc_set_last_error(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* dlopen() of another of Tercel's libraries, which all lie in one folder. It stays loaded. */
TERCEL_API void *tc_open_library(const char *name);

/* Copies a caller's struct that starts with its size; see tc_read_sized(). */
TERCEL_API tercel_status tc_read_struct(const char *what, const void *theirs, void *ours,
                                        size_t our_size);

/* The number of classes that the scores in an output were chosen from, where the graph shows it: by
 * an NMS plugin, or by a TopK of all pairs of a query and a class. Otherwise 0. */
TERCEL_API size_t tc_graph_class_count(tercel_graph *graph, size_t output);

/* Whether a node of the main graph is such an operator, with these integers for that attribute. */
TERCEL_API bool tc_graph_has_attribute(const tercel_graph *graph, const char *op_type,
                                       const char *name, const int64_t *numbers, size_t count);
