/* The place of an element in a dense tensor, as a sum of digits of registers. It stays symbolic
 * until a load needs it, so that slices, transposes and reshapes compose without instructions, and
 * a column of a Concat is seen to come from one part. */
#pragma once

#include "engine/passes/fusions/formulas/program.h"

/* source / divisor % size * stride */
typedef struct tc_digit {
    int32_t divisor, size, stride;
    tc_register source;
    bool is_top; /* source / divisor is less than `size` anyway */
} tc_digit;

enum { TC_PLACE_DIGITS = 12 };

/* All zeros is the first element. */
typedef struct tc_place {
    int32_t offset;
    int count;
    tc_digit digits[TC_PLACE_DIGITS];
} tc_place;

/* What a register holds, which is less than `size`. */
tc_place tc_place_in(tc_register source, int64_t size);

bool tc_same_place(const tc_place *a, const tc_place *b);

/* The place lies between these two, though it may reach neither. */
void tc_place_bounds(const tc_place *place, int64_t *least, int64_t *most);

/* place += term * factor + offset. `term` may be NULL. */
void tc_add_place(tc_program_draft *draft, tc_place *place, const tc_place *term, int64_t factor,
                  int64_t offset);

/* Takes `place` apart into coordinates of `shape`, and sums their products with `strides`. */
tc_place tc_restride(tc_program_draft *draft, const tc_place *place, tc_shape shape,
                     const int64_t *strides);
tc_place tc_coordinate(tc_program_draft *draft, const tc_place *place, const tc_shape *shape,
                       int axis);

tc_register tc_write_place(tc_program_draft *draft, const tc_place *place);
