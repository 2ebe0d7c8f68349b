/* Holds classes to be equal, and each box to its own size. */
#include "tools/accuracy/verify.h"

#include <stdio.h>

bool tc_is_class_column(const tc_pair *pair, size_t column) {
    return pair->role == TERCEL_ROLE_CLASSES || pair->role == TERCEL_ROLE_COUNTS ||
           (pair->role == TERCEL_ROLE_PACKED && column % TC_PACKED_COLUMNS == TC_CORNERS + 1);
}

/* A head's class scores may be named like classes, and are told from them by their fractions. */
static void find_wrong_class(const tc_pair *pair, char *fault, size_t size) {
    const double *got = pair->got.data, *want = pair->want.data;
    for (size_t i = 0; i < pair->count; i++)
        if (tc_is_class_column(pair, i) && want[i] != floor(want[i])) return;
    for (size_t i = 0; i < pair->count && !*fault; i++)
        if (tc_is_class_column(pair, i) && got[i] != want[i])
            snprintf(fault, size, "a class or count is %g, not %g", got[i], want[i]);
}

/* Rounding alone moves a small box that lies far from the origin. */
static bool box_is_in_place(const double *got, const double *want, bool quantized) {
    const double share_of_side = quantized ? 0.25 : 0.1,
                 share_of_place = quantized ? 0x1p-7 : 0x1p-9;
    for (int corner = 0; corner < TC_CORNERS; corner++) {
        const double side = want[corner % 2 + 2] - want[corner % 2];
        const tc_allowance margin = {.relative = share_of_place, .absolute = share_of_side * side};
        if (!tc_within(margin, got[corner], want[corner])) return false;
    }
    return true;
}

static void find_misplaced_box(const tercel_tolerance *tolerance, const tc_pair *pairs,
                               size_t count, char *fault, size_t size) {
    tc_roles got = {0}, want = {0};
    for (const tc_pair *pair = pairs; pair < pairs + count; pair++) {
        got.of[pair->role] = pair->count ? &pair->got : NULL;
        want.of[pair->role] = pair->count ? &pair->want : NULL;
    }
    const tc_tensor *boxes = tc_boxes_of(&want);
    const int64_t rows = boxes ? tc_count(boxes) / tc_shape_last(&boxes->shape) : 0;
    int64_t misplaced = rows;
    for (int64_t row = rows; row-- > 0;) {
        const tercel_detection_row wanted = tc_read_detection(&want, row);
        if (wanted.score < TC_DOUBTFUL_SCORE) continue;
        if (!(wanted.box[0] < wanted.box[2] && wanted.box[1] < wanted.box[3]))
            return; /* no corners */
        const tercel_detection_row found = tc_read_detection(&got, row);
        if (!box_is_in_place(found.box, wanted.box,
                             tolerance->arithmetic == TERCEL_ARITHMETIC_8_BIT))
            misplaced = row;
    }
    if (misplaced < rows) snprintf(fault, size, "box %zu is out of place", (size_t)misplaced);
}

void tc_find_detection_fault(const tercel_tolerance *tolerance, const tc_pair *pairs, size_t count,
                             const tc_pair *pair, char *fault, size_t size) {
    find_wrong_class(pair, fault, size);
    if (!*fault && (pair->role == TERCEL_ROLE_BOXES || pair->role == TERCEL_ROLE_PACKED))
        find_misplaced_box(tolerance, pairs, count, fault, size);
}
