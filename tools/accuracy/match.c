/* Pairs detections by class and overlap, since rounding reorders rows whose scores nearly tie. */
#include "tools/accuracy/detections.h"

typedef struct detection {
    int64_t row;
    double low[2], high[2], score, class_index;
    bool flipped, finite, paired;
} detection;

typedef TC_LIST(detection) detections;

static detection with_ordered_corners(tercel_detection_row row) {
    detection d = {.row = (int64_t)row.row,
                   .score = row.score,
                   .class_index = row.class_index,
                   .finite = true};
    for (int axis = 0; axis < 2; axis++) {
        const double a = row.box[axis], b = row.box[axis + 2];
        d.flipped |= a > b;
        d.finite &= isfinite(a) && isfinite(b);
        d.low[axis] = TC_MIN(a, b);
        d.high[axis] = TC_MAX(a, b);
    }
    return d;
}

static bool are_decoded(const tc_roles *roles, double min_score) {
    const tc_tensor *boxes = tc_boxes_of(roles);
    for (int64_t row = 0; row < tc_count(boxes) / tc_shape_last(&boxes->shape); row++) {
        const detection d = with_ordered_corners(tc_read_detection(roles, row));
        if (d.class_index != floor(d.class_index) || (d.flipped && d.score >= min_score))
            return false;
    }
    return true;
}

bool tc_can_match(const tc_roles *got, const tc_roles *want, double min_score) {
    for (int role = 0; role < TC_ROLE_COUNT; role++)
        if (!got->of[role] != !want->of[role]) return false;
    const tc_tensor *a = tc_boxes_of(got), *b = tc_boxes_of(want);
    return a && a->shape.rank == b->shape.rank && tc_image_count(got) == tc_image_count(want) &&
           are_decoded(want, min_score);
}

static tc_status list_image(tc_pool *pool, const tc_roles *roles, int64_t image, detections *list) {
    tercel_detection_row row;
    list->count = 0;
    for (int64_t next = 0; tc_next_detection(roles, image, &next, &row);)
        TC_PUSH(pool, list, with_ordered_corners(row));
    return TERCEL_OK;
}

/* Sides count as a hair longer than they are, so that a box with no area still matches itself. */
static double overlap(const detection *a, const detection *b) {
    static const double HAIR = 1e-3;
    if (!a->finite || !b->finite) return a->finite == b->finite;
    double common = 1, a_area = 1, b_area = 1;
    for (int axis = 0; axis < 2; axis++) {
        const double side =
            TC_MIN(a->high[axis], b->high[axis]) - TC_MAX(a->low[axis], b->low[axis]);
        const double a_side = a->high[axis] - a->low[axis], b_side = b->high[axis] - b->low[axis];
        const double hair = a_side == 0 || b_side == 0 ? HAIR : 0;
        common *= fmax(side + hair, 0);
        a_area *= a_side + hair;
        b_area *= b_side + hair;
    }
    return common / (a_area + b_area - common);
}

double tc_overlap(const tercel_detection_row *a, const tercel_detection_row *b) {
    const detection first = with_ordered_corners(*a), second = with_ordered_corners(*b);
    return overlap(&first, &second);
}

/* Starts at the same place in the list, where the match nearly always is. */
static detection *find_match(const detection *want, size_t place, const detections *got,
                             double *best_iou) {
    static const double UNMISTAKABLE = 0.9999;
    detection *best = NULL;
    *best_iou = 0;
    for (size_t i = 0; i < got->count && *best_iou < UNMISTAKABLE; i++) {
        detection *candidate = &got->items[(place + i) % got->count];
        if (candidate->paired || candidate->class_index != want->class_index) continue;
        const double iou = candidate->flipped == want->flipped ? overlap(want, candidate) : 0;
        if (iou > *best_iou) best = candidate, *best_iou = iou;
    }
    return best;
}

/* A NaN is never excused. */
static bool counts(const tc_matching *m, const detection *d) {
    return !(d->score < m->min_score) || !d->finite;
}

/* Doubtful detections come and go at a threshold, but not all at once. */
static size_t count_unmatched(const tc_matching *m, const detections *list) {
    enum { TOO_MANY_FOR_CHANCE = 3 };
    size_t unpaired = 0, counted = 0;
    for (size_t i = 0; i < list->count; i++) {
        const detection *d = &list->items[i];
        unpaired += !d->paired;
        counted += !d->paired && counts(m, d);
    }
    return unpaired == list->count && unpaired >= TOO_MANY_FOR_CHANCE ? unpaired : counted;
}

static tc_status match_image(tc_pool *pool, const detections *got, const detections *want,
                             tc_matching *m) {
    for (size_t i = 0; i < want->count; i++) {
        detection *wanted = &want->items[i];
        double iou;
        detection *found = find_match(wanted, i, got, &iou);
        if (!found || iou < m->iou) continue;
        found->paired = wanted->paired = true;
        TC_PUSH(pool, &m->pairs, ((tc_row_pair){found->row, wanted->row}));
        if (!counts(m, wanted)) continue;
        m->summary.matched++;
        m->summary.least_iou = fmin(m->summary.least_iou, iou);
    }
    m->summary.missing += count_unmatched(m, want);
    m->summary.extra += count_unmatched(m, got);
    return TERCEL_OK;
}

tc_status tc_match_detections(tc_pool *pool, const tc_roles *got, const tc_roles *want,
                              tc_matching *matching) {
    detections got_list = {0}, want_list = {0};
    matching->summary = (tercel_detection_match){.least_iou = 1};
    for (int64_t image = 0; image < tc_image_count(want); image++) {
        TC_TRY(list_image(pool, got, image, &got_list));
        TC_TRY(list_image(pool, want, image, &want_list));
        TC_TRY(match_image(pool, &got_list, &want_list, matching));
    }
    return TERCEL_OK;
}
