/* The algebra of places. What it cannot take apart symbolically, the program computes. */
#include "engine/passes/fusions/formulas/places.h"

#include <string.h>

tc_place tc_place_in(tc_register source, int64_t size) {
    if (size == 1) return (tc_place){0};
    return (tc_place){
        .count = 1,
        .digits = {
            {.divisor = 1, .size = (int32_t)size, .stride = 1, .source = source, .is_top = true}}};
}

bool tc_same_place(const tc_place *a, const tc_place *b) {
    if (a->offset != b->offset || a->count != b->count) return false;
    for (const tc_digit *x = a->digits, *y = b->digits; x < a->digits + a->count; x++, y++)
        if (x->source != y->source || x->divisor != y->divisor || x->size != y->size ||
            x->stride != y->stride)
            return false;
    return true;
}

void tc_place_bounds(const tc_place *place, int64_t *least, int64_t *most) {
    *least = *most = place->offset;
    for (const tc_digit *d = place->digits; d < place->digits + place->count; d++)
        *(d->stride < 0 ? least : most) += (int64_t)(d->size - 1) * d->stride;
}

/* ---- Sums ------------------------------------------------------------------------------------ */

static int32_t narrow(tc_program_draft *draft, int64_t value) {
    draft->failed |= value > INT32_MAX || value < -INT32_MAX;
    return draft->failed ? 1 : (int32_t)value;
}

/* Whether the two are neighbouring digits of one number, with strides that keep them so. */
static bool continues(const tc_digit *low, const tc_digit *high) {
    return low->source == high->source && (int64_t)low->divisor * low->size == high->divisor &&
           (int64_t)low->stride * low->size == high->stride;
}

static void add_digit(tc_program_draft *draft, tc_place *place, tc_digit digit) {
    for (tc_digit *other = place->digits; other < place->digits + place->count; other++) {
        const bool is_low = continues(&digit, other);
        if (!is_low && !continues(other, &digit)) continue;
        tc_digit joined = is_low ? digit : *other;
        joined.size = narrow(draft, (int64_t)digit.size * other->size);
        joined.is_top = is_low ? other->is_top : digit.is_top;
        *other = place->digits[--place->count];
        add_digit(draft, place, joined);
        return;
    }
    narrow(draft, (int64_t)(digit.size - 1) * digit.stride); /* so that bounds cannot overflow */
    draft->failed |= place->count == TC_PLACE_DIGITS;
    if (!draft->failed) place->digits[place->count++] = digit;
}

void tc_add_place(tc_program_draft *draft, tc_place *place, const tc_place *term, int64_t factor,
                  int64_t offset) {
    place->offset = narrow(draft, place->offset + offset + (term ? term->offset * factor : 0));
    for (int i = 0; term && factor != 0 && i < term->count; i++) {
        tc_digit digit = term->digits[i];
        digit.stride = narrow(draft, digit.stride * factor);
        add_digit(draft, place, digit);
    }
}

/* ---- Division -------------------------------------------------------------------------------- */

typedef struct division {
    tc_place quotient, remainder;
} division;

static void divide_digit(tc_program_draft *draft, tc_digit digit, int32_t divisor, division *d) {
    if (digit.stride % divisor == 0) {
        digit.stride /= divisor;
        add_digit(draft, &d->quotient, digit);
        return;
    }
    const int32_t low =
        digit.stride > 0 && divisor % digit.stride == 0 ? divisor / digit.stride : 0;
    if (low && digit.size > low && digit.size % low == 0) {
        tc_digit high = digit;
        high.divisor *= low;
        high.size /= low;
        high.stride = 1;
        add_digit(draft, &d->quotient, high);
        digit.size = low;
        digit.is_top = false;
    }
    add_digit(draft, &d->remainder, digit);
}

/* False if the digits of the remainder may carry into the quotient. */
static bool divide_digits(tc_program_draft *draft, const tc_place *place, int32_t divisor,
                          division *d) {
    *d = (division){0};
    for (int i = 0; i < place->count; i++) divide_digit(draft, place->digits[i], divisor, d);
    int64_t least, most;
    tc_place_bounds(&d->remainder, &least, &most);
    const int64_t rest = ((place->offset + least) % divisor + divisor) % divisor - least;
    d->remainder.offset = narrow(draft, rest);
    d->quotient.offset = narrow(draft, (place->offset - rest) / divisor);
    return rest + most < divisor;
}

/* The place is less than `whole`, which is a multiple of `divisor`. */
static division divide(tc_program_draft *draft, const tc_place *place, int64_t whole,
                       int64_t divisor) {
    division d = {.remainder = *place};
    if (divisor == whole || divide_digits(draft, place, (int32_t)divisor, &d)) return d;
    const tc_place computed = tc_place_in(tc_write_place(draft, place), whole);
    divide_digits(draft, &computed, (int32_t)divisor, &d);
    return d;
}

tc_place tc_restride(tc_program_draft *draft, const tc_place *place, tc_shape shape,
                     const int64_t *strides) {
    tc_place sum = {0}, rest = *place;
    if (tc_shape_count(&shape) == 1) return sum;
    int64_t merged[1][TC_MAX_RANK];
    memcpy(merged, strides, (size_t)shape.rank * sizeof *strides);
    tc_merge_axes(&shape, merged, 1);
    for (int axis = shape.rank - 1; axis >= 0; axis--) {
        const division d =
            divide(draft, &rest, tc_shape_span(&shape, 0, axis + 1), shape.dims[axis]);
        tc_add_place(draft, &sum, &d.remainder, merged[0][axis], 0);
        rest = d.quotient;
    }
    return sum;
}

tc_place tc_coordinate(tc_program_draft *draft, const tc_place *place, const tc_shape *shape,
                       int axis) {
    int64_t strides[TC_MAX_RANK] = {0};
    strides[axis] = 1;
    return tc_restride(draft, place, *shape, strides);
}

tc_register tc_write_place(tc_program_draft *draft, const tc_place *place) {
    const tc_digit *first = place->digits, *end = first + place->count;
    if (place->count == 0) return tc_write_integer(draft, place->offset);
    tc_register sum = TC_REGISTER_ZERO;
    if (first->is_top && first->divisor == 1 && first->stride == 1 &&
        (place->count > 1 || place->offset == 0))
        sum = first++->source;
    for (const tc_digit *d = first; d < end; d++)
        sum = tc_write_value(
            draft, (tc_formula_instruction){TC_DO_INDEX, .a = d->source, .b = sum,
                                            .index = {(uint32_t)d->divisor, (uint32_t)d->size,
                                                      (uint32_t)d->stride,
                                                      d + 1 == end ? (uint32_t)place->offset : 0}});
    return sum;
}
