/* Sizes that a run decides, as algebra. Each is a constant plus multiples of atoms, and an atom is
 * a count that a node computes, or a minimum, product or quotient of two sizes.
 *
 * Equal expressions are one object, so `==` says whether two sizes are known to be equal. That is
 * how `n` rows padded by `300 - n` come out as 300. Failures stick in the builder. */
#pragma once

#include "engine/graph/builder.h"

typedef struct tc_term {
    const struct tc_atom *atom;
    int64_t factor;
} tc_term;

typedef struct tc_size {
    int64_t least, most; /* equal only for a constant */
    int64_t offset;
    const tc_term *terms; /* oldest atom first */
    size_t term_count;
    tc_value *value; /* int64 [1], once a node computes it */
} tc_size;

typedef enum tc_atom_kind {
    TC_ATOM_COUNT,
    TC_ATOM_MINIMUM,
    TC_ATOM_PRODUCT,
    TC_ATOM_QUOTIENT
} tc_atom_kind;

typedef struct tc_atom {
    tc_atom_kind kind;
    size_t age;
    tc_size *a, *b; /* its operands; of a count, `a` is a size that it never exceeds, or NULL */
    int64_t least, most;
    tc_value *value;
} tc_atom;

/* A computed list of integers that has been taken as sizes. */
typedef struct tc_size_list {
    const tc_value *value;
    tc_size **sizes;
} tc_size_list;

typedef struct tc_sizes {
    tc_builder *b;
    tc_pool *pool;
    TC_LIST(tc_size *) all;
    TC_LIST(tc_atom *) atoms;
    TC_LIST(tc_size_list) lists;
    tc_size failed;
} tc_sizes;

static inline bool tc_is_fixed(const tc_size *size) {
    return size->term_count == 0;
}

static inline bool tc_size_is(const tc_size *size, int64_t number) {
    return tc_is_fixed(size) && size->offset == number;
}

tc_size *tc_size_fixed(tc_sizes *s, int64_t number);
/* `count` is int64 [1] and lies in [least, most]. `ceiling`, if given, is never less. */
tc_size *tc_size_counted(tc_sizes *s, tc_value *count, int64_t least, int64_t most,
                         tc_size *ceiling);

tc_size *tc_size_add(tc_sizes *s, tc_size *a, tc_size *b);
tc_size *tc_size_subtract(tc_sizes *s, tc_size *a, tc_size *b);
tc_size *tc_size_scale(tc_sizes *s, tc_size *a, int64_t factor);
tc_size *tc_size_multiply(tc_sizes *s, tc_size *a, tc_size *b);
/* Rounds down. `a` is not negative, and `divisor` is positive. */
tc_size *tc_size_divide(tc_sizes *s, tc_size *a, int64_t divisor);
tc_size *tc_size_minimum(tc_sizes *s, tc_size *a, tc_size *b);
tc_size *tc_size_maximum(tc_sizes *s, tc_size *a, tc_size *b);
/* 1 or 0. */
tc_size *tc_size_less(tc_sizes *s, tc_size *a, tc_size *b);
/* How many of first, first + step, ... lie below `end`. `step` is positive. */
tc_size *tc_size_steps(tc_sizes *s, tc_size *first, tc_size *end, int64_t step);

/* True only if it holds in every run. False may also mean that it could not be shown. */
bool tc_size_at_most(tc_sizes *s, tc_size *a, tc_size *b);

/* Divides a size that is not fixed by the largest whole number that it is always a multiple of. */
tc_size *tc_size_base(tc_sizes *s, tc_size *size, int64_t *factor);

/* Emits the nodes that compute it, the first time that it is asked for. */
tc_value *tc_size_value(tc_sizes *s, tc_size *size);
