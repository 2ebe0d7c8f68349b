/* ZipMap, DictVectorizer and CastMap. A map's two members are its keys and its values. */
#include "engine/graph/catalog.h"
#include "engine/ops/math/params.h"
#include "engine/ops/ml/scores.h"
#include "engine/ops/sequence/values.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static tc_status open_map(const tc_tensor *map, unsigned key_classes, const tc_tensor **keys,
                          const tc_tensor **values) {
    TC_TRY(tc_expect_same_type(map, "X", TERCEL_MAP));
    TC_REQUIRE(tc_count(map) == 2 && tc_count(tc_members(map)[0]) == tc_count(tc_members(map)[1]),
               "a map must hold its keys and as many values");
    *keys = tc_members(map)[0];
    *values = tc_members(map)[1];
    if (tc_count(*keys)) TC_TRY(tc_expect_type(*keys, "each key", key_classes));
    return tc_expect_type(*values, "each value", TC_SCALARS | TC_STRINGS);
}

static tc_status parse_zip(tc_parse *p, void *labels) {
    return tc_parse_labels(p, labels);
}

static tc_status run_zip(const tc_call *call) {
    typedef struct entry {
        tc_tensor map, values;
        const tc_tensor *members[2];
    } entry;
    const tc_tensor *x = call->inputs[0], *labels = call->params;
    const int64_t width = tc_count(labels);
    TC_TRY(tc_expect_same_type(x, "X", TERCEL_FLOAT32));
    TC_TRY(tc_expect_rank(x, "X", 1, 2));
    TC_REQUIRE(tc_shape_last(&x->shape) == width, "X is %s, but there are %" PRId64 " labels",
               TC_TENSOR_TEXT(x), width);
    const int64_t rows = tc_count(x) / width;
    TC_TRY(tc_make_output(call, 0, TERCEL_SEQUENCE, TC_SHAPE(rows)));
    float *scores = tc_pool_copy(call->payload, x->data, tc_bytes(x), 1);
    TC_TRY_MEMORY(scores);
    entry *entries;
    TC_NEW(entries, call->payload, rows);
    for (int64_t row = 0; row < rows; row++) {
        entry *e = &entries[row];
        *e = (entry){{TERCEL_MAP, TC_SHAPE(2), e->members},
                     {TERCEL_FLOAT32, TC_SHAPE(width), scores + row * width},
                     {labels, &e->values}};
        tc_members(call->outputs[0])[row] = &e->map;
    }
    return TERCEL_OK;
}

typedef struct vectorizer_params {
    tc_tensor vocabulary;
    tc_lookup positions;
} vectorizer_params;

static tc_status parse_vectorizer(tc_parse *p, void *params) {
    vectorizer_params *vectorizer = params;
    vectorizer->vocabulary = TC_VECTOR(p, "string_vocabulary", "int64_vocabulary");
    TC_REQUIRE(vectorizer->vocabulary.type, "it has no vocabulary");
    return tc_lookup_index(p->graph->pool, &vectorizer->vocabulary, &vectorizer->positions);
}

static tc_status run_vectorizer(const tc_call *call) {
    const vectorizer_params *vectorizer = call->params;
    const tc_tensor *vocabulary = &vectorizer->vocabulary, *y = call->outputs[0], *keys, *values;
    TC_TRY(open_map(call->inputs[0], vocabulary->type == TERCEL_STRING ? TC_STRINGS : TC_INTEGERS,
                    &keys, &values));
    TC_TRY(tc_make_output(call, 0, values->type, TC_SHAPE(1, tc_count(vocabulary))));
    memset(y->data, 0, tc_bytes(y));
    for (int64_t i = 0; i < tc_count(keys); i++) {
        const int64_t at = tc_lookup_element(&vectorizer->positions, keys, i);
        if (at >= 0) tc_copy_element(y, at, values, i);
    }
    return TERCEL_OK;
}

typedef struct cast_map_params {
    tc_cast_params cast;
    bool sparse; /* keys are positions, rather than giving only the order */
    int64_t length;
} cast_map_params;

static tc_status parse_cast_map(tc_parse *p, void *params) {
    static const tercel_type types[] = {TERCEL_FLOAT32, TERCEL_STRING, TERCEL_INT64};
    const int to =
        tc_attribute_choice(p, "cast_to", TC_CHOICES("TO_FLOAT", "TO_STRING", "TO_INT64"));
    *(cast_map_params *)params =
        (cast_map_params){{types[to]},
                          tc_attribute_choice(p, "map_form", TC_CHOICES("DENSE", "SPARSE")) == 1,
                          tc_attribute_int(p, "max_map", 1)};
    return TERCEL_OK;
}

/* Through Cast's own kernel, so that numbers and text convert alike in both. */
static tc_status cast_values(const tc_call *call, const tc_tensor *values, tc_tensor *converted) {
    const tc_cast_params *cast = &((const cast_map_params *)call->params)->cast;
    *converted = (tc_tensor){cast->to, values->shape};
    TC_TRY_MEMORY(converted->data = tc_pool_zeroed(call->scratch, tc_bytes(converted), 1));
    tc_call inner = *call;
    inner.op = tc_get_op(call->settings, TC_ONNX_Cast);
    inner.params = cast;
    inner.inputs = &values;
    inner.outputs = &converted;
    return tc_count(values) ? inner.op->run(&inner) : TERCEL_OK;
}

typedef struct placed {
    int64_t key, index;
} placed;

static int compare_keys(const void *a, const void *b) {
    const int64_t x = ((const placed *)a)->key, y = ((const placed *)b)->key;
    return (x > y) - (x < y);
}

static tc_status run_cast_map(const tc_call *call) {
    const cast_map_params *params = call->params;
    const tc_tensor *keys, *values, *y = call->outputs[0];
    tc_tensor converted;
    TC_TRY(open_map(call->inputs[0], TC_INTEGERS, &keys, &values));
    TC_TRY(cast_values(call, values, &converted));
    const int64_t count = tc_count(keys), length = params->sparse ? params->length : count;
    TC_TRY(tc_make_output(call, 0, converted.type, TC_SHAPE(1, length)));
    memset(y->data, 0, tc_bytes(y));
    for (int64_t i = 0; y->type == TERCEL_STRING && i < length; i++)
        ((tercel_string *)y->data)[i] = (tercel_string){"0", 1};
    placed *order;
    TC_NEW(order, call->scratch, count);
    for (int64_t i = 0; i < count; i++) order[i] = (placed){tc_integer_at(keys, i), i};
    qsort(order, count, sizeof *order, compare_keys);
    for (int64_t i = 0; i < count; i++) {
        const int64_t at = params->sparse ? order[i].key : i;
        TC_REQUIRE(at >= 0 && at < length, "key %" PRId64 " is out of range for max_map %" PRId64,
                   at, length);
        tc_copy_element(y, at, &converted, order[i].index);
    }
    return TERCEL_OK;
}

/* clang-format off */
TC_OPERATOR(ML, ZipMap, .since = 1, .inputs = {1, 1}, .outputs = {1, 1}, .params_size = sizeof(tc_tensor), .parse = parse_zip, .run = run_zip);
TC_OPERATOR(ML, DictVectorizer, .since = 1, .inputs = {1, 1}, .outputs = {1, 1}, .params_size = sizeof(vectorizer_params), .parse = parse_vectorizer, .run = run_vectorizer);
TC_OPERATOR(ML, CastMap, .since = 1, .inputs = {1, 1}, .outputs = {1, 1}, .params_size = sizeof(cast_map_params), .parse = parse_cast_map, .run = run_cast_map);
/* clang-format on */
