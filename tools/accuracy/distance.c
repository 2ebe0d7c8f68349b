/* Absolute, relative and cosine error. */
#include "tools/accuracy/distance.h"

#include <string.h>

static void tally_number(tc_tally *t, double got, double want) {
    if (isfinite(want)) t->peak = fmax(t->peak, fabs(want));
    if (isfinite(got) && isfinite(want)) {
        t->worst = fmax(t->worst, fabs(got - want));
        t->products += got * want;
        t->got_squares += got * got;
        t->want_squares += want * want;
    } else if (got != want && !(isnan(got) && isnan(want))) {
        t->worst = INFINITY;
        t->overflowed |= isfinite(want);
    }
}

void tc_tally_numbers(tc_tally *tally, const tc_tensor *got, int64_t got_at, const tc_tensor *want,
                      int64_t want_at, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        tally_number(tally, tc_real_at(got, got_at + i), tc_real_at(want, want_at + i));
    if (!tc_type_is(got->type, TC_INTEGERS) || !tc_type_is(want->type, TC_INTEGERS)) return;
    /* A double does not tell large integers apart. */
    for (int64_t i = 0; i < count && tally->worst == 0; i++)
        tally->worst = tc_integer_at(got, got_at + i) != tc_integer_at(want, want_at + i);
}

static bool same_strings(const tercel_string *a, const tercel_string *b, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        if (a[i].size != b[i].size || (a[i].size && memcmp(a[i].data, b[i].data, a[i].size) != 0))
            return false;
    return true;
}

tc_tensor tc_as_real_parts(const tc_tensor *t) {
    const tercel_type part = t->type == TERCEL_COMPLEX64 ? TERCEL_FLOAT32 : TERCEL_FLOAT64;
    return (tc_tensor){part, TC_SHAPE(2 * tc_count(t)), t->data};
}

static bool both_are(const tc_tensor *a, const tc_tensor *b, unsigned classes) {
    return tc_type_is(a->type, classes) && tc_type_is(b->type, classes);
}

/* False if they cannot be the same, whatever the tolerance. */
static bool tally_elements(tc_tally *tally, const tc_tensor *got, const tc_tensor *want) {
    const int64_t count = tc_count(got);
    if (both_are(got, want, TC_SCALARS)) {
        tc_tally_numbers(tally, got, 0, want, 0, count);
    } else if (both_are(got, want, TC_COMPLEX)) {
        const tc_tensor got_parts = tc_as_real_parts(got), want_parts = tc_as_real_parts(want);
        tc_tally_numbers(tally, &got_parts, 0, &want_parts, 0, 2 * count);
    } else if (both_are(got, want, TC_CONTAINERS)) {
        const tc_tensor *const *got_members = got->data, *const *want_members = want->data;
        for (int64_t i = 0; i < count; i++)
            tc_tally_tensors(tally, got_members[i], want_members[i]);
    } else {
        return got->type == want->type &&
               (got->type != TERCEL_STRING || same_strings(got->data, want->data, count));
    }
    return true;
}

void tc_tally_tensors(tc_tally *tally, const tc_tensor *got, const tc_tensor *want) {
    if (!tc_shape_equal(&got->shape, &want->shape) || !tally_elements(tally, got, want))
        tally->worst = INFINITY;
}

tercel_distance tc_tally_distance(const tc_tally *t) {
    if (t->worst == 0 || isinf(t->worst)) return (tercel_distance){t->worst, t->worst, t->worst};
    const double norms = sqrt(t->got_squares) * sqrt(t->want_squares);
    return (tercel_distance){t->worst, t->peak > 0 ? t->worst / t->peak : INFINITY,
                             norms > 0 ? fmax(1 - t->products / norms, 0) : 1};
}

void tc_count_non_finite(const tc_tensor *tensor, size_t *nans, size_t *infinities) {
    *nans = *infinities = 0;
    const int64_t count = tc_type_is(tensor->type, TC_REALS) ? tc_count(tensor) : 0;
    for (int64_t i = 0; i < count; i++) {
        const double value = tc_real_at(tensor, i);
        *nans += isnan(value) != 0;
        *infinities += isinf(value) != 0;
    }
}
