/* The relative error of an output. Small scores can hide beside boxes in pixels, so the slices
 * along each axis are also measured at their own scales, and the worst way of looking counts.
 * The scales are those of all samples together, so that an empty mask decides nothing. */
#include "tools/quantize/change.h"

#include <math.h>
#include <stdlib.h>

enum { LEAST_SLICE = 16 }; /* numbers, for a scale of its own */

typedef struct energy {
    double error, signal;
} energy;

typedef struct pair {
    const tc_tensor *got, *want, *usual;
} pair;

tc_status tc_find_usual_sizes(tc_pool *pool, const tc_results *samples, size_t count, size_t output,
                              tc_tensor *usual) {
    const tc_tensor *first = &samples[0].tensors[output];
    for (size_t s = 0; s < count; s++) {
        const tc_tensor *other = &samples[s].tensors[output];
        if (!tc_type_is(other->type, TC_FLOATS) || !tc_shape_equal(&other->shape, &first->shape))
            return TERCEL_OK;
    }
    TC_TRY(tc_tensor_clone(pool, first, usual));
    for (int64_t i = 0, total = tc_count(first); i < total; i++) {
        double sum = 0;
        for (size_t s = 0; s < count; s++) {
            const double x = tc_real_at(&samples[s].tensors[output], i);
            sum += isfinite(x) ? x * x : 0;
        }
        tc_set_real(usual, i, sqrt(sum / (double)count));
    }
    return TERCEL_OK;
}

static void add_element(energy *e, const pair *p, int64_t i) {
    const double a = tc_real_at(p->got, i), b = tc_real_at(p->want, i),
                 size = tc_real_at(p->usual, i);
    if (isfinite(a) && isfinite(b)) {
        e->error += (a - b) * (a - b);
        e->signal += size * size;
    } else if (a != b && !(isnan(a) && isnan(b))) {
        e->error = INFINITY;
    }
}

static double ratio(energy e) {
    return e.error > 0 ? fmin(e.error / e.signal, 1) : 0;
}

static int by_signal(const void *a, const void *b) {
    const double first = ((const energy *)a)->signal, second = ((const energy *)b)->signal;
    return (first > second) - (first < second);
}

/* No slice counts as smaller than the median one, so that a nearly silent channel decides nothing.
 */
static tc_status change_of_slices(tc_pool *scratch, const pair *p, int axis, double *square) {
    const tc_tensor *want = p->want;
    const int64_t count = want->shape.dims[axis],
                  run = tc_shape_span(&want->shape, axis + 1, want->shape.rank);
    energy *slices;
    TC_NEW(slices, scratch, (size_t)count);
    for (int64_t first = 0, total = tc_count(want); first < total; first += run)
        for (int64_t i = first, slice = first / run % count; i < first + run; i++)
            add_element(&slices[slice], p, i);
    qsort(slices, (size_t)count, sizeof *slices, by_signal);
    *square = 0;
    for (int64_t i = 0; i < count; i++)
        *square += ratio((energy){.error = slices[i].error,
                                  .signal = slices[TC_MAX(i, count / 2)].signal}) /
                   (double)count;
    return TERCEL_OK;
}

/* Integers are classes or places, for which no distance means anything. A twentieth of them may
 * change for a change of 7%. */
static double change_of_integers(const tc_tensor *got, const tc_tensor *want) {
    int64_t changed = 0;
    for (int64_t i = 0; i < tc_count(want); i++)
        changed += tc_integer_at(got, i) != tc_integer_at(want, i);
    return changed ? 0.1 * (double)changed / (double)tc_count(want) : 0;
}

static tc_status change_of_members(tc_pool *scratch, const tc_tensor *got, const tc_tensor *want,
                                   double *square) {
    for (int64_t i = 0; i < tc_count(want); i++) {
        double member;
        TC_TRY(tc_change_of_numbers(scratch, ((const tc_tensor *const *)got->data)[i],
                                    ((const tc_tensor *const *)want->data)[i], NULL, &member));
        *square = fmax(*square, member);
    }
    return TERCEL_OK;
}

tc_status tc_change_of_numbers(tc_pool *scratch, const tc_tensor *got, const tc_tensor *want,
                               const tc_tensor *usual, double *square) {
    *square = got->type != want->type || !tc_shape_equal(&got->shape, &want->shape);
    if (*square > 0) return TERCEL_OK;
    if (tc_type_is(want->type, TC_CONTAINERS)) return change_of_members(scratch, got, want, square);
    if (!tc_type_is(want->type, TC_SCALARS)) return TERCEL_OK;
    if (!tc_type_is(want->type, TC_FLOATS)) {
        *square = change_of_integers(got, want);
        return TERCEL_OK;
    }
    const pair p = {got, want, usual && usual->type ? usual : want};
    energy whole = {0};
    for (int64_t i = 0, count = tc_count(want); i < count; i++) add_element(&whole, &p, i);
    *square = ratio(whole);
    for (int axis = 0; axis < want->shape.rank; axis++) {
        const int64_t slices = want->shape.dims[axis];
        double sliced = 0;
        if (slices > 1 && tc_count(want) >= slices * LEAST_SLICE)
            TC_TRY(change_of_slices(scratch, &p, axis, &sliced));
        *square = fmax(*square, sliced);
    }
    return TERCEL_OK;
}
