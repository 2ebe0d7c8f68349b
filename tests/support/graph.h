/* Describing a small ONNX model in a test. harness.h shows the whole pattern. */
#pragma once

#include "engine/graph/builder.h"

/* An input, a constant or a node's output. NULL stands for an omitted input. */
typedef struct test_value {
    const char *name;
    tc_tensor tensor;  /* of an input or a constant; the test may change the data */
    bool has_no_shape; /* set it to declare an input without its shape */
    bool is_read;
} test_value;

typedef struct test_node {
    const char *op;
    const tc_attribute *attributes;
    test_value **inputs, **outputs;
    size_t attribute_count, input_count, output_count;
} test_node;

typedef struct test_opset {
    const char *domain;
    int64_t version;
} test_opset;

/* A real may differ by absolute + relative * max(its magnitude, the tensor's root mean square),
 * since a sum's rounding error does not shrink when its terms cancel. NaN must match NaN. */
typedef struct test_tolerance {
    double relative, absolute;
    int64_t integer; /* for integer tensors */
} test_tolerance;

typedef struct test_graph {
    /* For the test to change: */
    test_tolerance tolerance; /* starts as TEST_DEFAULT_TOLERANCE */
    tercel_options options;   /* for every run; the harness sets the device and the threads */
    void (*after_load)(struct test_graph *g, tercel_model *model); /* optional */

    struct test_graph *root;
    tc_pool *pool;
    uint64_t seed, random;
    size_t value_count;
    TC_LIST(test_value *) inputs, constants, outputs;
    TC_LIST(test_node *) nodes;
    TC_LIST(test_opset) opsets;
} test_graph;

#define TEST_DEFAULT_TOLERANCE ((test_tolerance){2e-5, 1e-6, 0})
#define TEST_EXACT ((test_tolerance){0, 0, 0})

/* Everything that comes from a graph lasts until it is freed. TERCEL_TEST_SEED is added to the
 * seed, to try other cases than the usual ones. */
test_graph *test_graph_create(uint64_t seed);
void test_graph_free(test_graph *g);

/* Runs its body `count` times, each with a fresh graph `g` and another seed. `test_case` counts. */
#define TEST_CASES(g, count)                                                                       \
    for (int test_case = 0; test_case < (int)(count); test_case++)                                 \
        for (test_graph * (g) = test_graph_create(1000U * __LINE__ + test_case); (g);              \
             test_graph_free(g), (g) = NULL)
#define TEST_CASE(g) TEST_CASES(g, 1)

/* Zeroed memory, and formatted text. */
void *test_allocate(test_graph *g, size_t count, size_t size);
const char *test_format(test_graph *g, const char *format, ...) TC_PRINTF(2);

/* ---- Seeded choices. Ranges include both ends. ----------------------------------------------- */

int64_t test_pick(test_graph *g, int64_t least, int64_t most);
double test_pick_real(test_graph *g, double low, double high);
/* A size up to `most` at or beside a multiple of a vector width or of a tile's side. */
int64_t test_edge(test_graph *g, int64_t most);
/* Small axes, and a last one from test_edge(g, most). */
tc_shape test_shape(test_graph *g, int rank, int64_t most);
#define TEST_ONE_OF(g, ...)                                                                        \
    ((const int64_t[]){                                                                            \
        __VA_ARGS__})[test_pick((g), 0, TC_COUNT(((const int64_t[]){__VA_ARGS__})) - 1)]

/* ---- Values ---------------------------------------------------------------------------------- */

#define TEST_SCALAR ((tc_shape){0})

/* Filled with seeded values from `low` to `high`, whole ones for integers and bool. */
test_value *test_input(test_graph *g, tercel_type type, tc_shape shape, double low, double high);
test_value *test_constant(test_graph *g, tercel_type type, tc_shape shape, double low, double high);

/* With a copy of the tensor's data. */
test_value *test_input_of(test_graph *g, tc_tensor tensor);
test_value *test_constant_of(test_graph *g, tc_tensor tensor);

/* Tensors from literals: TEST_TENSOR(g, TERCEL_FLOAT16, TC_SHAPE(2, 1), 0.5, -3). For TERCEL_STRING
 * and for integers beyond 2^53, fill in a tc_tensor. */
tc_tensor test_tensor(test_graph *g, tercel_type type, tc_shape shape, const double *values,
                      size_t count);
#define TEST_REALS(...) (const double[]){__VA_ARGS__}, TC_COUNT(((const double[]){__VA_ARGS__}))
#define TEST_TENSOR(g, type, shape, ...) test_tensor((g), (type), (shape), TEST_REALS(__VA_ARGS__))
#define TEST_INPUT(g, type, shape, ...)                                                            \
    test_input_of((g), test_tensor((g), (type), (shape), TEST_REALS(__VA_ARGS__)))
#define TEST_CONSTANT(g, type, shape, ...)                                                         \
    test_constant_of((g), test_tensor((g), (type), (shape), TEST_REALS(__VA_ARGS__)))

/* A constant int64 vector: axes, sizes and the like. */
test_value *test_integers(test_graph *g, const int64_t *values, size_t count);
#define TEST_LIST(...) (const int64_t[]){__VA_ARGS__}, TC_COUNT(((const int64_t[]){__VA_ARGS__}))
#define TEST_INTEGERS(g, ...) test_integers((g), TEST_LIST(__VA_ARGS__))

/* ---- Nodes ----------------------------------------------------------------------------------- */

/* Otherwise a domain is at its newest version. ONNX's own is "". */
void test_set_opset(test_graph *g, const char *domain, int64_t version);

/* Returns the outputs. `op` is "Conv", or "domain.Type". `attributes` is TC_ATTRIBUTES() or NULL.
 */
test_value **test_add_node(test_graph *g, const char *op, const tc_attribute *attributes,
                           size_t output_count, test_value *const *inputs, size_t input_count);
#define TEST_VALUES(...)                                                                           \
    (test_value *[]){__VA_ARGS__}, sizeof((test_value *[]){__VA_ARGS__}) / sizeof(test_value *)
#define TEST_NODE(g, op, attributes, output_count, ...)                                            \
    test_add_node((g), (op), (attributes), (output_count), TEST_VALUES(__VA_ARGS__))
#define TEST_OP_WITH(g, op, attributes, ...)                                                       \
    test_first(TEST_NODE(g, op, attributes, 1, __VA_ARGS__))
#define TEST_OP(g, op, ...) test_first(TEST_NODE(g, op, NULL, 1, __VA_ARGS__))

static inline test_value *test_first(test_value **outputs) {
    return outputs[0];
}

/* Attributes besides builder.h's TC_INT, TC_INTS, TC_FLOAT and TC_STRING. */
#define TEST_INTS(name, ...)                                                                       \
    {                                                                                              \
        (name), TC_ATTRIBUTE_INTS, TC_COUNT(((const int64_t[]){__VA_ARGS__})),                     \
            .ints = (const int64_t[]) {                                                            \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }
#define TEST_FLOATS(name, ...)                                                                     \
    {                                                                                              \
        (name), TC_ATTRIBUTE_FLOATS, TC_COUNT(((const float[]){__VA_ARGS__})),                     \
            .floats = (const float[]) {                                                            \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    }
#define TEST_STRINGS(g, name, ...)                                                                 \
    test_strings_attribute((g), (name), (const char *const[]){__VA_ARGS__, NULL})
#define TEST_TENSOR_ATTRIBUTE(name, pointer)                                                       \
    { (name), TC_ATTRIBUTE_TENSOR, 1, .tensor = (pointer) }
#define TEST_GRAPH_ATTRIBUTE(name, subgraph)                                                       \
    { (name), TC_ATTRIBUTE_GRAPH, 1, .graph = (tc_graph *)(subgraph) }
tc_attribute test_strings_attribute(test_graph *g, const char *name, const char *const *texts);

/* A body for If, Loop or Scan, which may read the values of `g`. Its inputs' data is not used. */
test_graph *test_subgraph(test_graph *g);

/* Makes it the next output. A graph given none has all the results that no node reads. */
test_value *test_output(test_graph *g, test_value *value);

/* ---- The finished model ---------------------------------------------------------------------- */

/* As the content of an ONNX file. */
tercel_string test_serialize(test_graph *g);

/* The seed and the model as text, for failure messages. */
const char *test_describe(test_graph *g);
