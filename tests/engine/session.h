/* A model on the CPU with one context, for tests of what happens from run to run. */
#pragma once

#include "tests/engine/layers.h"

#include <string.h>

#define OK(call) cr_assert_eq((call), TERCEL_OK, "%s", tercel_last_error())
#define FAILS(call, status, text)                                                                  \
    do {                                                                                           \
        cr_assert_eq((call), (status), "%s", tercel_last_error());                                 \
        cr_assert(strstr(tercel_last_error(), (text)), "%s", tercel_last_error());                 \
    } while (0)

typedef struct session {
    tercel_model *model;
    tercel_context *context;
} session;

static inline session another_session(tercel_model *model) {
    session s = {.model = model};
    OK(tercel_context_create(model, NULL, &s.context));
    return s;
}

/* With the graph's options, and one thread unless they say otherwise. */
static inline session open_session(test_graph *g) {
    tercel_options options = g->options;
    options.struct_size = sizeof options;
    options.device = "cpu";
    options.threads = TC_MAX(options.threads, 1);
    const tercel_string file = test_serialize(g);
    tercel_model *model;
    OK(tercel_model_load_memory(file.data, file.size, &options, &model));
    return another_session(model);
}

static inline void close_session(session s) {
    tercel_context_free(s.context);
    tercel_model_free(s.model);
}

/* A float input of any shape. */
static inline test_value *free_input(test_graph *g) {
    test_value *x = TEST_INPUT(g, TERCEL_FLOAT32, TC_SHAPE(1), 0);
    x->has_no_shape = true;
    return x;
}

static inline tercel_status feed(session s, size_t input, const tercel_tensor *tensor) {
    return tercel_context_set_input(s.context, tercel_model_input(s.model, input)->name, tensor);
}

static inline tercel_status feed_data(session s, size_t input, tercel_type type, tc_shape shape,
                                      const void *data) {
    const tercel_tensor tensor = {TERCEL_INIT(tercel_tensor), .type = type,
                                  .rank = (size_t)shape.rank, .shape = shape.dims, .data = data};
    return feed(s, input, &tensor);
}

static inline tercel_status feed_floats(session s, size_t input, int64_t count, const void *data) {
    return feed_data(s, input, TERCEL_FLOAT32, TC_SHAPE(count), data);
}

static inline const tercel_tensor *result(session s, size_t output) {
    return tercel_context_output(s.context, output);
}

static inline const float *floats(session s, size_t output) {
    return result(s, output)->data;
}

static inline size_t held(session s) {
    return tercel_model_memory(s.model, TERCEL_HOST);
}
