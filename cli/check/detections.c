/* Holds classes to be equal, and each box to its own size. */
#include "cli/check/detections.h"

#include "cli/base/text.h"

enum { CORNERS = 4, SCORE_COLUMN = 4, CLASS_COLUMN = 5, PACKED_COLUMNS = 6 };

bool tc_is_class_column(const tc_pair *pair, size_t column) {
    return pair->role == TERCEL_ROLE_CLASSES || pair->role == TERCEL_ROLE_COUNTS ||
           (pair->role == TERCEL_ROLE_PACKED && column % PACKED_COLUMNS == CLASS_COLUMN);
}

/* A head's class scores may be named like classes, and are told from them by their fractions. */
static char *class_fault(const tc_pair *pair) {
    const double *got = pair->got->data, *want = pair->want->data;
    for (size_t i = 0; i < pair->count; i++)
        if (tc_is_class_column(pair, i) && want[i] != floor(want[i])) return NULL;
    for (size_t i = 0; i < pair->count; i++)
        if (tc_is_class_column(pair, i) && got[i] != want[i])
            return tc_text("a class or count is %g, not %g", got[i], want[i]);
    return NULL;
}

/* The best that is known of a row's score. */
static double score_of(const tc_pair *pairs, size_t count, const tc_pair *boxes, size_t row) {
    if (boxes->role == TERCEL_ROLE_PACKED)
        return ((const double *)boxes->want->data)[row * PACKED_COLUMNS + SCORE_COLUMN];
    for (const tc_pair *pair = pairs; pair < pairs + count; pair++)
        if (pair->role == TERCEL_ROLE_SCORES && row < pair->count)
            return ((const double *)pair->want->data)[row];
    return 1;
}

/* Rounding alone moves a small box that lies far from the origin. */
static bool box_is_in_place(const double *got, const double *want, bool quantized) {
    const double share_of_side = quantized ? 0.25 : 0.1,
                 share_of_place = quantized ? 0x1p-7 : 0x1p-9;
    for (int corner = 0; corner < CORNERS; corner++) {
        const double side = want[corner % 2 + 2] - want[corner % 2];
        const tc_margin margin = {.relative = share_of_place, .absolute = share_of_side * side};
        if (!tc_within(margin, got[corner], want[corner])) return false;
    }
    return true;
}

static char *box_fault(const tc_tolerance *tolerance, const tc_pair *pairs, size_t count,
                       const tc_pair *boxes) {
    const size_t columns = boxes->role == TERCEL_ROLE_PACKED ? PACKED_COLUMNS : CORNERS;
    const size_t rows = boxes->count / columns;
    size_t misplaced = rows;
    for (size_t row = rows; row-- > 0;) {
        const double *got = (const double *)boxes->got->data + row * columns;
        const double *want = (const double *)boxes->want->data + row * columns;
        if (score_of(pairs, count, boxes, row) < TC_DOUBTFUL_SCORE) continue;
        if (!(want[0] < want[2] && want[1] < want[3])) return NULL; /* these are not corners */
        if (!box_is_in_place(got, want, tolerance->arithmetic == TERCEL_ARITHMETIC_8_BIT))
            misplaced = row;
    }
    return misplaced < rows ? tc_text("box %zu is out of place", misplaced) : NULL;
}

char *tc_detection_fault(const tc_tolerance *tolerance, const tc_pair *pairs, size_t count,
                         const tc_pair *pair) {
    char *fault = class_fault(pair);
    const bool has_boxes = pair->role == TERCEL_ROLE_BOXES || pair->role == TERCEL_ROLE_PACKED;
    return fault || !has_boxes ? fault : box_fault(tolerance, pairs, count, pair);
}
