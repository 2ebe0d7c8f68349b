/* Finding numbers and strings in the lists that attributes hold: vocabularies, labels, n-grams. */
#pragma once

#include "engine/graph/attributes.h"

/* The first of the named attributes that holds numbers or strings, in whatever form, as a vector.
 * With none, it is an empty vector of type TERCEL_UNDEFINED. */
tc_tensor tc_attribute_vector(tc_parse *p, const char *const *names);
#define TC_VECTOR(p, ...) tc_attribute_vector((p), TC_CHOICES(__VA_ARGS__))

/* Both tensors have the same type. */
void tc_copy_element(const tc_tensor *target, int64_t to, const tc_tensor *source, int64_t from);

/* Mixes an element into a key. Equal integers of any width mix alike, and so do equal floats and
 * all NaNs. */
void tc_key_add(tc_digest *key, const tc_tensor *tensor, int64_t index);

/* A table from keys to positions. */
typedef struct tc_lookup {
    struct tc_lookup_entry *entries;
    size_t mask;
} tc_lookup;

/* It never grows: at most `capacity` keys may be set. */
tc_status tc_lookup_create(tc_pool *pool, size_t capacity, tc_lookup *lookup);
void tc_lookup_set(tc_lookup *lookup, tc_digest key, int64_t position);
/* -1 if it is absent. */
int64_t tc_lookup_find(const tc_lookup *lookup, tc_digest key);

/* The same for the single elements of a tensor. Of equal ones, the last counts. */
tc_status tc_lookup_index(tc_pool *pool, const tc_tensor *keys, tc_lookup *lookup);
int64_t tc_lookup_element(const tc_lookup *lookup, const tc_tensor *tensor, int64_t index);
