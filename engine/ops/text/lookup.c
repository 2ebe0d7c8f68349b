/* Open addressing on digests, which are wide enough to stand for the keys themselves. */
#include "engine/ops/text/lookup.h"

#include <math.h>
#include <string.h>

typedef struct tc_lookup_entry {
    tc_digest key;
    int64_t number; /* the position plus one, so that zero is a free entry */
} tc_lookup_entry;

/* TERCEL_UNDEFINED if it holds neither numbers nor strings. */
static tc_tensor values_of(const tc_attribute *attribute) {
    const tc_tensor *tensor = attribute->tensor;
    const tc_shape shape = TC_SHAPE((int64_t)attribute->count);
    if (tensor && tc_type_is(tensor->type, TC_SCALARS | TC_STRINGS))
        return (tc_tensor){tensor->type, TC_SHAPE(tc_count(tensor)), tensor->data};
    switch (attribute->kind) {
    case TC_ATTRIBUTE_INT:
    case TC_ATTRIBUTE_INTS: return (tc_tensor){TERCEL_INT64, shape, (void *)attribute->ints};
    case TC_ATTRIBUTE_FLOAT:
    case TC_ATTRIBUTE_FLOATS: return (tc_tensor){TERCEL_FLOAT32, shape, (void *)attribute->floats};
    case TC_ATTRIBUTE_STRING:
    case TC_ATTRIBUTE_STRINGS: return (tc_tensor){TERCEL_STRING, shape, (void *)attribute->strings};
    default: return (tc_tensor){TERCEL_UNDEFINED, shape};
    }
}

tc_tensor tc_attribute_vector(tc_parse *p, const char *const *names) {
    tc_tensor first = {TERCEL_UNDEFINED, TC_SHAPE(0)};
    for (; *names; names++) {
        const tc_attribute *attribute = tc_read_attribute(p, *names);
        if (!attribute) continue;
        const tc_tensor values = values_of(attribute);
        if (!values.type && p->status == TERCEL_OK)
            p->status = TC_INVALID("the attribute '%s' must hold numbers or strings", *names);
        if (!first.type && (attribute->tensor || attribute->count)) first = values;
    }
    return first;
}

void tc_copy_element(const tc_tensor *target, int64_t to, const tc_tensor *source, int64_t from) {
    const size_t size = tc_type_size(source->type);
    memcpy((char *)target->data + to * size, (const char *)source->data + from * size, size);
}

void tc_key_add(tc_digest *key, const tc_tensor *tensor, int64_t index) {
    if (tensor->type == TERCEL_STRING) {
        const tercel_string *text = (const tercel_string *)tensor->data + index;
        tc_digest_add(key, text->data, text->size);
    } else if (tc_type_is(tensor->type, TC_REALS)) {
        const double value = tc_real_at(tensor, index);
        const double canonical = isnan(value) ? NAN : value == 0 ? 0 : value;
        tc_digest_add(key, &canonical, sizeof canonical);
    } else {
        const int64_t value = tc_integer_at(tensor, index);
        tc_digest_add(key, &value, sizeof value);
    }
}

tc_status tc_lookup_create(tc_pool *pool, size_t capacity, tc_lookup *lookup) {
    size_t size = 1;
    while (size <= 2 * capacity) size *= 2;
    lookup->mask = size - 1;
    TC_NEW(lookup->entries, pool, size);
    return TERCEL_OK;
}

static tc_lookup_entry *probe(const tc_lookup *lookup, tc_digest key) {
    size_t at = key.low & lookup->mask;
    while (lookup->entries[at].number && !tc_digest_equal(lookup->entries[at].key, key))
        at = (at + 1) & lookup->mask;
    return &lookup->entries[at];
}

void tc_lookup_set(tc_lookup *lookup, tc_digest key, int64_t position) {
    *probe(lookup, key) = (tc_lookup_entry){key, position + 1};
}

int64_t tc_lookup_find(const tc_lookup *lookup, tc_digest key) {
    return probe(lookup, key)->number - 1;
}

static tc_digest element_key(const tc_tensor *tensor, int64_t index) {
    tc_digest key = {0};
    tc_key_add(&key, tensor, index);
    return key;
}

tc_status tc_lookup_index(tc_pool *pool, const tc_tensor *keys, tc_lookup *lookup) {
    TC_TRY(tc_lookup_create(pool, tc_count(keys), lookup));
    for (int64_t i = 0; i < tc_count(keys); i++) tc_lookup_set(lookup, element_key(keys, i), i);
    return TERCEL_OK;
}

int64_t tc_lookup_element(const tc_lookup *lookup, const tc_tensor *tensor, int64_t index) {
    return tc_lookup_find(lookup, element_key(tensor, index));
}
