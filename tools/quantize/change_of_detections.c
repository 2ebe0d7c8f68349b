/* Each detection of either run is paired with the most similar one of its class in the other. Its
 * change has two parts: that of its score, and one less the overlap of the boxes. Confident
 * detections weigh most, as they do in mAP. Unlike mAP this needs no labels, and it is smooth, so a
 * dozen pictures show a single layer's harm. */
#include "tools/quantize/change.h"

#include <math.h>
#include <stdlib.h>

/* A transformer's doubtful rows come and go with any rounding, and that moves no mAP. */
static const double LEAST_WEIGHED_SCORE = 0.1, SCORE_POWER = 4;
/* Past this a detection is simply lost. */
static const double MOST_CHANGE = 0.5;
/* Masks are thresholds of sums, which errors move less than they move the terms. */
static const double MASK_SHARE = 0.25;

typedef struct side {
    const tc_found *found;
    TC_LIST(tercel_detection_row) rows; /* the best first */
} side;

static int by_score(const void *a, const void *b) {
    const tercel_detection_row *first = a, *second = b;
    if (first->score != second->score) return first->score < second->score ? 1 : -1;
    return (first->row > second->row) - (first->row < second->row);
}

static tc_status read_side(tc_pool *pool, int64_t image, side *s) {
    tercel_detection_row row;
    for (int64_t next = 0; tc_next_detection(&s->found->roles, image, &next, &row);)
        if (row.score >= TC_LEAST_SCORE) TC_PUSH(pool, &s->rows, row);
    if (s->rows.count) qsort(s->rows.items, s->rows.count, sizeof row, by_score);
    s->rows.count = TC_MIN(s->rows.count, TC_MOST_DETECTIONS);
    return TERCEL_OK;
}

static const float *row_of(const tc_tensor *table, size_t row, int64_t *length) {
    *length = tc_shape_span(&table->shape, 2, table->shape.rank);
    return (const float *)table->data + (int64_t)row * *length;
}

/* Their distances relative to the box, as far as the points are visible. */
static double change_of_keypoints(const side *ours, const tercel_detection_row *a,
                                  const side *theirs, const tercel_detection_row *b) {
    int64_t length;
    const float *first = row_of(ours->found->keypoints, a->row, &length),
                *second = row_of(theirs->found->keypoints, b->row, &length);
    double sum = 0;
    for (int64_t i = 0; i < length; i += 3)
        sum += first[i + 2] * (pow(first[i] - second[i], 2) + pow(first[i + 1] - second[i + 1], 2));
    const double area = (a->box[2] - a->box[0]) * (a->box[3] - a->box[1]);
    return 3 * sum / (double)length / fmax(area, 1);
}

static double change_of_terms(const side *ours, const tercel_detection_row *a, const side *theirs,
                              const tercel_detection_row *b) {
    int64_t length;
    const float *first = row_of(ours->found->mask_terms, a->row, &length),
                *second = row_of(theirs->found->mask_terms, b->row, &length);
    double error = 0, signal = 0;
    for (int64_t i = 0; i < length; i++) {
        error += pow(first[i] - second[i], 2);
        signal += pow(first[i], 2);
    }
    return error > 0 ? MASK_SHARE * error / signal : 0;
}

static double change_of_row(const side *ours, const tercel_detection_row *row, const side *theirs) {
    const double lost = pow(fmin(row->score, MOST_CHANGE), 2);
    const tercel_detection_row *nearest = NULL;
    double least = lost;
    for (const tercel_detection_row *other = theirs->rows.items;
         other < theirs->rows.items + theirs->rows.count; other++) {
        if (other->class_index != row->class_index) continue;
        const double square =
            pow(1 - tc_overlap(row, other), 2) + pow(row->score - other->score, 2);
        if (square < least) least = square, nearest = other;
    }
    if (nearest && ours->found->keypoints) least += change_of_keypoints(ours, row, theirs, nearest);
    if (nearest && ours->found->mask_terms) least += change_of_terms(ours, row, theirs, nearest);
    return fmin(least, lost);
}

/* Near the end of a full list, a row's partner may only have been cut off. */
static void tally_side(const side *ours, const side *theirs, double of_prototypes,
                       tc_changes *tally) {
    const size_t count = ours->rows.count;
    const double cut = count == TC_MOST_DETECTIONS ? 1.25 * ours->rows.items[count - 1].score : 0;
    for (const tercel_detection_row *row = ours->rows.items; row < ours->rows.items + count; row++)
        if (row->score > fmax(cut, LEAST_WEIGHED_SCORE))
            tc_add_change(tally, change_of_row(ours, row, theirs) + MASK_SHARE * of_prototypes,
                          pow(fmin(row->score, 1), SCORE_POWER));
}

tc_status tc_tally_detections(tc_pool *scratch, const tc_found *got, const tc_found *want,
                              tc_changes *tally) {
    double of_prototypes = 0;
    if (tc_image_count(&got->roles) != tc_image_count(&want->roles)) {
        tc_add_change(tally, 1, 1);
        return TERCEL_OK;
    }
    if (want->prototypes)
        TC_TRY(
            tc_change_of_numbers(scratch, got->prototypes, want->prototypes, NULL, &of_prototypes));
    for (int64_t image = 0; image < tc_image_count(&want->roles); image++) {
        side ours = {.found = got}, theirs = {.found = want};
        TC_TRY(read_side(scratch, image, &ours));
        TC_TRY(read_side(scratch, image, &theirs));
        tally_side(&ours, &theirs, of_prototypes, tally);
        tally_side(&theirs, &ours, of_prototypes, tally);
    }
    return TERCEL_OK;
}
