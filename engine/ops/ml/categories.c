/* LabelEncoder, CategoryMapper and OneHotEncoder. */
#include "engine/ops/ml/scores.h"

#include <inttypes.h>
#include <string.h>

typedef struct mapping {
    tercel_type key_type; /* TERCEL_UNDEFINED for none */
    tc_lookup keys;
    tc_tensor values, fallback;
} mapping;

/* The second is for the operators that map either way, as X's type says. */
typedef struct encoder_params {
    mapping mappings[2];
} encoder_params;

static tc_status parse_fallback(tc_parse *p, tercel_type type, tc_tensor *fallback) {
    static const tercel_string unused = {"_Unused", sizeof "_Unused" - 1};
    const bool is_text = type == TERCEL_STRING, is_real = tc_type_is(type, TC_REALS);
    const char *name = is_text ? "default_string" : is_real ? "default_float" : "default_int64";
    TC_IGNORE_ATTRIBUTES(p, "default_string", "default_float",
                         "default_int64"); /* of other types */
    const tc_tensor given = TC_VECTOR(p, "default_tensor", name);
    TC_REQUIRE(tc_count(&given) == 0 || (given.type == TERCEL_STRING) == is_text,
               "the default is %s, but the values are %s", tc_type_name(given.type),
               tc_type_name(type));
    *fallback = (tc_tensor){type, .data = tc_pool_zeroed(p->graph->pool, 1, tc_type_size(type))};
    TC_TRY_MEMORY(fallback->data);
    if (is_text)
        memcpy(fallback->data, tc_count(&given) ? given.data : &unused, sizeof unused);
    else if (tc_count(&given))
        tc_convert(given.type, given.data, type, fallback->data, 1);
    else
        tc_set_real(fallback, 0, is_real ? -0.0 : -1);
    return TERCEL_OK;
}

static tc_status parse_mapping(tc_parse *p, const tc_tensor *keys, const tc_tensor *values,
                               mapping *m) {
    TC_REQUIRE(keys->type && values->type, "it needs both keys and values");
    TC_REQUIRE(tc_count(keys) == tc_count(values), "it has %" PRId64 " keys but %" PRId64 " values",
               tc_count(keys), tc_count(values));
    *m = (mapping){keys->type, .values = *values};
    TC_TRY(tc_lookup_index(p->graph->pool, keys, &m->keys));
    return parse_fallback(p, values->type, &m->fallback);
}

static tc_status parse_both_ways(tc_parse *p, tc_tensor a, tc_tensor b, encoder_params *encoder) {
    TC_TRY(parse_mapping(p, &a, &b, &encoder->mappings[0]));
    return parse_mapping(p, &b, &a, &encoder->mappings[1]);
}

static tc_status parse_category_mapper(tc_parse *p, void *params) {
    return parse_both_ways(p, TC_VECTOR(p, "cats_strings"), TC_VECTOR(p, "cats_int64s"), params);
}

static tc_status parse_encoder(tc_parse *p, void *params) {
    if (p->opset >= 2) {
        const tc_tensor keys =
            TC_VECTOR(p, "keys_strings", "keys_int64s", "keys_floats", "keys_tensor");
        const tc_tensor values =
            TC_VECTOR(p, "values_strings", "values_int64s", "values_floats", "values_tensor");
        return parse_mapping(p, &keys, &values, ((encoder_params *)params)->mappings);
    }
    const tc_tensor classes = TC_VECTOR(p, "classes_strings");
    int64_t *positions;
    TC_NEW(positions, p->graph->pool, tc_count(&classes));
    for (int64_t i = 0; i < tc_count(&classes); i++) positions[i] = i;
    return parse_both_ways(p, classes, (tc_tensor){TERCEL_INT64, classes.shape, positions}, params);
}

static unsigned kind_of(tercel_type type) {
    if (type == TERCEL_STRING) return TC_STRINGS;
    return tc_type_is(type, TC_REALS) ? TC_REALS : TC_INTEGERS;
}

static const mapping *choose_mapping(const tc_call *call) {
    const mapping *both = ((const encoder_params *)call->params)->mappings;
    const bool back =
        both[1].key_type && tc_type_is(call->inputs[0]->type, kind_of(both[1].key_type));
    return &both[back];
}

static tc_status infer_encoder(const tc_call *call) {
    const mapping *m = choose_mapping(call);
    tc_set_output(call, 0, m->values.type, call->inputs[0]->shape);
    return tc_expect_type(call->inputs[0], "like the keys, X", kind_of(m->key_type));
}

static tc_status run_encoder(const tc_call *call) {
    const mapping *m = choose_mapping(call);
    for (int64_t i = 0; i < tc_count(call->inputs[0]); i++) {
        const int64_t at = tc_lookup_element(&m->keys, call->inputs[0], i);
        tc_copy_element(call->outputs[0], i, at < 0 ? &m->fallback : &m->values, TC_MAX(at, 0));
    }
    return TERCEL_OK;
}

typedef struct one_hot_params {
    tc_lookup categories;
    int64_t count;
    bool textual, allows_unknown;
} one_hot_params;

static tc_status parse_one_hot(tc_parse *p, void *params) {
    one_hot_params *one_hot = params;
    const tc_tensor categories = TC_VECTOR(p, "cats_strings", "cats_int64s");
    TC_REQUIRE(tc_count(&categories) > 0, "it has no categories");
    *one_hot = (one_hot_params){.count = tc_count(&categories),
                                .textual = categories.type == TERCEL_STRING,
                                .allows_unknown = tc_attribute_flag(p, "zeros", true)};
    return tc_lookup_index(p->graph->pool, &categories, &one_hot->categories);
}

static tc_status infer_one_hot(const tc_call *call) {
    const one_hot_params *one_hot = call->params;
    const tc_tensor *x = call->inputs[0];
    TC_TRY(tc_expect_type(x, "like the categories, X", one_hot->textual ? TC_STRINGS : TC_NUMBERS));
    tc_set_output(call, 0, TERCEL_FLOAT32, x->shape);
    return tc_shape_append(&call->outputs[0]->shape, one_hot->count);
}

static int64_t find_category(const one_hot_params *one_hot, const tc_tensor *x, int64_t index) {
    if (one_hot->textual) return tc_lookup_element(&one_hot->categories, x, index);
    int64_t whole = tc_integer_at(x, index);
    return tc_lookup_element(&one_hot->categories, &(tc_tensor){TERCEL_INT64, .data = &whole}, 0);
}

static tc_status run_one_hot(const tc_call *call) {
    const one_hot_params *one_hot = call->params;
    float *y = memset(call->outputs[0]->data, 0, tc_bytes(call->outputs[0]));
    for (int64_t i = 0; i < tc_count(call->inputs[0]); i++) {
        const int64_t at = find_category(one_hot, call->inputs[0], i);
        TC_REQUIRE(at >= 0 || one_hot->allows_unknown,
                   "element %" PRId64 " of X is none of the categories", i);
        if (at >= 0) y[i * one_hot->count + at] = 1;
    }
    return TERCEL_OK;
}

/* clang-format off */
TC_ML_OP(LabelEncoder, encoder_params, encoder, 1);
TC_ML_OP(OneHotEncoder, one_hot_params, one_hot, 1);
TC_OPERATOR(ML, CategoryMapper, .since = 1, .inputs = {1, 1}, .outputs = {1, 1}, .params_size = sizeof(encoder_params), .parse = parse_category_mapper, .infer = infer_encoder, .run = run_encoder);
/* clang-format on */
