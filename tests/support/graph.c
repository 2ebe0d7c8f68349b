/* Collects a test's values and nodes, and makes its seeded choices. */
#include "tests/support/list.h"

#include "engine/graph/catalog.h"

#include <criterion/criterion.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* No cache folder can be made there, so a test meets neither the user's choices of GPU kernels nor
 * another test's. */
__attribute__((constructor)) static void hide_the_cache_folder(void) {
    setenv("XDG_CACHE_HOME", "/dev/null", 1);
}

void *test_allocated(void *pointer) {
    if (pointer) return pointer;
    cr_assert_fail("the test ran out of memory");
    abort();
}

void *test_allocate(test_graph *g, size_t count, size_t size) {
    return test_allocated(tc_pool_zeroed(g->pool, count, size));
}

const char *test_format(test_graph *g, const char *format, ...) {
    va_list arguments, again;
    va_start(arguments, format);
    va_copy(again, arguments);
    const size_t size = (size_t)vsnprintf(NULL, 0, format, arguments) + 1;
    char *text = test_allocate(g, size, 1);
    vsnprintf(text, size, format, again);
    va_end(again);
    va_end(arguments);
    return text;
}

test_graph *test_graph_create(uint64_t seed) {
    const char *offset = getenv("TERCEL_TEST_SEED");
    if (offset) seed += strtoull(offset, NULL, 10);
    tc_pool *pool = test_allocated(malloc(sizeof *pool));
    *pool = (tc_pool){.allocator = &tc_system_allocator};
    test_graph *g = test_allocated(tc_pool_zeroed(pool, 1, sizeof *g));
    *g = (test_graph){.tolerance = TEST_DEFAULT_TOLERANCE,
                      .options = {TERCEL_INIT(tercel_options)},
                      .root = g,
                      .pool = pool,
                      .seed = seed,
                      .random = seed};
    test_set_opset(g, "", TC_NEWEST_OPSET);
    g->options.disable = getenv("TERCEL_TEST_DISABLE");
    return g;
}

void test_graph_free(test_graph *g) {
    tc_pool *pool = g->pool;
    tc_pool_free(pool);
    free(pool);
}

test_graph *test_subgraph(test_graph *g) {
    test_graph *subgraph = test_allocate(g, 1, sizeof *subgraph);
    *subgraph = (test_graph){.root = g->root, .pool = g->pool};
    return subgraph;
}

/* SplitMix64, which gives unrelated streams for neighbouring seeds. */
static uint64_t next_random(test_graph *g) {
    uint64_t z = g->root->random += 0x9E3779B97F4A7C15U;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9U;
    z = (z ^ z >> 27) * 0x94D049BB133111EBU;
    return z ^ z >> 31;
}

int64_t test_pick(test_graph *g, int64_t least, int64_t most) {
    return least + (int64_t)(next_random(g) % (uint64_t)(most - least + 1));
}

double test_pick_real(test_graph *g, double low, double high) {
    return low + (high - low) * ldexp((double)(next_random(g) >> 11), -53);
}

int64_t test_edge(test_graph *g, int64_t most) {
    for (;;) {
        const int64_t tile = TEST_ONE_OF(g, 1, 4, 6, 8, 14, 16, 32, 64);
        const int64_t multiple = test_pick(g, 1, 3) * tile;
        const int64_t size = multiple + test_pick(g, -1, 1);
        if (size >= 1 && size <= most) return size;
    }
}

tc_shape test_shape(test_graph *g, int rank, int64_t most) {
    tc_shape shape = {rank};
    for (int axis = 0; axis < rank; axis++)
        shape.dims[axis] = axis == rank - 1 ? test_edge(g, most) : test_pick(g, 1, 4);
    return shape;
}

static tc_tensor random_tensor(test_graph *g, tercel_type type, tc_shape shape, double low,
                               double high) {
    tc_tensor tensor = {type, shape};
    tensor.data = test_allocate(g, tc_bytes(&tensor), 1);
    const bool is_real = tc_type_is(type, TC_REALS);
    for (int64_t i = 0, count = tc_count(&tensor); i < count; i++)
        tc_set_real(&tensor, i,
                    is_real ? test_pick_real(g, low, high)
                            : (double)test_pick(g, (int64_t)low, (int64_t)high));
    return tensor;
}

tc_tensor test_tensor(test_graph *g, tercel_type type, tc_shape shape, const double *values,
                      size_t count) {
    tc_tensor tensor = {type, shape};
    cr_assert(tc_count(&tensor) == (int64_t)count, "%zu values do not fill %s", count,
              TC_TENSOR_TEXT(&tensor));
    tensor.data = test_allocate(g, tc_bytes(&tensor), 1);
    tc_convert(TERCEL_FLOAT64, values, type, tensor.data, (int64_t)count);
    return tensor;
}

static test_value *new_value(test_graph *g, const char *prefix, const tc_tensor *tensor) {
    test_value *value = test_allocate(g, 1, sizeof *value);
    value->name = test_format(g, "%s%zu", prefix, g->root->value_count++);
    if (tensor) cr_assert(tc_tensor_clone(g->pool, tensor, &value->tensor) == TERCEL_OK);
    return value;
}

test_value *test_input_of(test_graph *g, tc_tensor tensor) {
    test_value *value = new_value(g, "x", &tensor);
    TEST_PUSH(g, &g->inputs, value);
    return value;
}

test_value *test_constant_of(test_graph *g, tc_tensor tensor) {
    test_value *value = new_value(g, "c", &tensor);
    TEST_PUSH(g, &g->constants, value);
    return value;
}

test_value *test_input(test_graph *g, tercel_type type, tc_shape shape, double low, double high) {
    return test_input_of(g, random_tensor(g, type, shape, low, high));
}

test_value *test_constant(test_graph *g, tercel_type type, tc_shape shape, double low,
                          double high) {
    return test_constant_of(g, random_tensor(g, type, shape, low, high));
}

test_value *test_integers(test_graph *g, const int64_t *values, size_t count) {
    return test_constant_of(g, (tc_tensor){TERCEL_INT64, TC_SHAPE((int64_t)count), (void *)values});
}

test_value *test_output(test_graph *g, test_value *value) {
    TEST_PUSH(g, &g->outputs, value);
    return value;
}

static test_opset *find_opset(test_graph *g, const char *domain) {
    enum { NEWEST_ML_OPSET = 5 };
    test_graph *root = g->root;
    for (size_t i = 0; i < root->opsets.count; i++)
        if (strcmp(root->opsets.items[i].domain, domain) == 0) return &root->opsets.items[i];
    const test_opset opset = {test_format(g, "%s", domain),
                              strcmp(domain, "ai.onnx.ml") == 0 ? NEWEST_ML_OPSET : 1};
    TEST_PUSH(g, &root->opsets, opset);
    return &root->opsets.items[root->opsets.count - 1];
}

void test_set_opset(test_graph *g, const char *domain, int64_t version) {
    find_opset(g, domain)->version = version;
}

tc_attribute test_strings_attribute(test_graph *g, const char *name, const char *const *texts) {
    size_t count = 0;
    while (texts[count]) count++;
    tercel_string *strings = test_allocate(g, count, sizeof *strings);
    for (size_t i = 0; i < count; i++) strings[i] = (tercel_string){texts[i], strlen(texts[i])};
    return (tc_attribute){name, TC_ATTRIBUTE_STRINGS, count, .strings = strings};
}

static void *copy_of(test_graph *g, const void *items, size_t count, size_t size) {
    return items ? test_allocated(tc_pool_copy(g->pool, items, count, size)) : NULL;
}

/* Attributes are compound literals, which end with the block that holds them. */
static void keep_attribute(test_graph *g, tc_attribute *attribute) {
    const size_t count = attribute->count;
    attribute->ints = copy_of(g, attribute->ints, count, sizeof(int64_t));
    attribute->floats = copy_of(g, attribute->floats, count, sizeof(float));
    attribute->strings = copy_of(g, attribute->strings, count, sizeof(tercel_string));
    if (attribute->tensor) attribute->tensor = &new_value(g, "a", attribute->tensor)->tensor;
}

test_value **test_add_node(test_graph *g, const char *op, const tc_attribute *attributes,
                           size_t output_count, test_value *const *inputs, size_t input_count) {
    size_t count = 0;
    while (attributes && attributes[count].name) count++;
    tc_attribute *kept = copy_of(g, attributes, count, sizeof *kept);
    for (size_t i = 0; i < count; i++) keep_attribute(g, &kept[i]);
    while (input_count > 0 && !inputs[input_count - 1]) input_count--;
    test_node *node = test_allocate(g, 1, sizeof *node);
    *node = (test_node){test_format(g, "%s", op),
                        kept,
                        copy_of(g, inputs, input_count, sizeof *inputs),
                        test_allocate(g, output_count, sizeof *node->outputs),
                        count,
                        input_count,
                        output_count};
    for (size_t i = 0; i < input_count; i++)
        if (inputs[i]) inputs[i]->is_read = true;
    for (size_t i = 0; i < output_count; i++) node->outputs[i] = new_value(g, "y", NULL);
    const char *dot = strrchr(op, '.');
    if (dot) find_opset(g, test_format(g, "%.*s", (int)(dot - op), op));
    TEST_PUSH(g, &g->nodes, node);
    return node->outputs;
}
