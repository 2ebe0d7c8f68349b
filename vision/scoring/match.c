/* Pairs one picture's detections with its objects: the best detection chooses first. */
#include "vision/scoring/scorer.h"

#include <math.h>
#include <stdlib.h>

/* As NumPy's linspace() rounds them. */
static const double thresholds[TC_OVERLAPS] = {
    0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.8999999999999999, 0.95};

typedef struct candidate {
    const tc_true_box *truth;
    double overlap; /* with the detection that is choosing */
    tc_overlap_set taken[TC_SIZES];
} candidate;

typedef struct candidates {
    candidate *items;
    size_t count;
} candidates;

/* An area on a border is in both ranges. */
static bool is_of_size(double area, tc_size_range size) {
    static const double limits[TC_SIZES][2] = {[TC_ANY_SIZE] = {0, 1e10},
                                               [TC_SMALL] = {0, 32 * 32},
                                               [TC_MEDIUM] = {32 * 32, 96 * 96},
                                               [TC_LARGE] = {96 * 96, 1e10}};
    return isnan(area) ? size == TC_ANY_SIZE : area >= limits[size][0] && area <= limits[size][1];
}

static bool must_be_found(const tc_true_box *truth, tc_size_range size) {
    return !truth->crowd && is_of_size(truth->area, size);
}

/* Intersection over union; for a crowd, over the detection's own area. */
static double overlap_of(const tc_extent *found, const tc_true_box *truth) {
    const tc_extent *real = &truth->extent;
    const double width =
        fmin(found->x + found->width, real->x + real->width) - fmax(found->x, real->x);
    const double height =
        fmin(found->y + found->height, real->y + real->height) - fmax(found->y, real->y);
    if (!(width > 0 && height > 0)) return 0;
    const double common = width * height, area = found->width * found->height;
    return common / (truth->crowd ? area : area + real->width * real->height - common);
}

/* Takes the free object that overlaps most, of those that must be found or of the others. */
static bool take_best(candidates list, tc_size_range size, int level, bool required) {
    const tc_overlap_set bit = 1U << level;
    candidate *best = NULL;
    for (candidate *c = list.items; c < list.items + list.count; c++)
        if (c->overlap >= (best ? best->overlap : thresholds[level]) && !(c->taken[size] & bit) &&
            must_be_found(c->truth, size) == required)
            best = c;
    if (best && !best->truth->crowd) best->taken[size] |= bit;
    return best != NULL;
}

static void judge(const tc_extent *found, candidates list, tc_verdict *verdict) {
    for (candidate *c = list.items; c < list.items + list.count; c++)
        c->overlap = overlap_of(found, c->truth);
    for (tc_size_range size = 0; size < TC_SIZES; size++) {
        const bool counts = is_of_size(found->width * found->height, size);
        for (int level = 0; level < TC_OVERLAPS; level++) {
            if (take_best(list, size, level, true))
                verdict->right[size] |= 1U << level;
            else if (!take_best(list, size, level, false) && counts)
                verdict->wrong[size] |= 1U << level;
        }
    }
}

static candidates list_category(const tc_true_box *truths, size_t count, size_t category,
                                candidate *room) {
    candidates list = {.items = room};
    for (size_t i = 0; i < count; i++)
        if (truths[i].category == category) room[list.count++] = (candidate){.truth = &truths[i]};
    return list;
}

static tercel_status check_picture(const tc_scorer *scorer, const tc_true_box *truths,
                                   size_t truth_count, const tc_found_box *found,
                                   size_t found_count) {
    TC_VISION_REQUIRE(scorer && (truths || !truth_count) && (found || !found_count),
                      "the scorer or a list of boxes is NULL");
    for (size_t i = 0; i < truth_count; i++)
        TC_VISION_REQUIRE(truths[i].category < scorer->category_count,
                          "object %zu has no such category as %zu", i, truths[i].category);
    for (size_t i = 0; i < found_count; i++)
        TC_VISION_REQUIRE(found[i].category < scorer->category_count && !isnan(found[i].score),
                          "detection %zu has an unknown category, or a score of NaN", i);
    return TERCEL_OK;
}

static tercel_status reserve(tc_scorer *scorer, size_t more) {
    if (more <= scorer->capacity - scorer->count) return TERCEL_OK;
    const size_t capacity = 2 * scorer->count + more;
    tc_verdict *grown = reallocarray(scorer->verdicts, capacity, sizeof *grown);
    if (!grown) return TC_VISION_NO_MEMORY();
    scorer->verdicts = grown;
    scorer->capacity = capacity;
    return TERCEL_OK;
}

tercel_status tc_scorer_add(tc_scorer *scorer, const tc_true_box *truths, size_t truth_count,
                            const tc_found_box *found, size_t found_count) {
    TC_VISION_TRY(check_picture(scorer, truths, truth_count, found, found_count));
    TC_VISION_TRY(reserve(scorer, found_count + 1));
    candidate *room = calloc(truth_count + 1, sizeof *room);
    if (!room) return TC_VISION_NO_MEMORY();
    for (size_t i = 0; i < truth_count; i++)
        for (tc_size_range size = 0; size < TC_SIZES; size++)
            scorer->objects[truths[i].category][size] += must_be_found(&truths[i], size);

    /* Sorted in place, and then closed up over those that rank too low. */
    tc_verdict *fresh = scorer->verdicts + scorer->count;
    for (size_t i = 0; i < found_count; i++)
        fresh[i] = (tc_verdict){.score = found[i].score, .category = found[i].category, .order = i};
    tc_sort_verdicts(fresh, found_count);
    candidates list = {0};
    for (size_t i = 0, first = 0, category = SIZE_MAX; i < found_count; i++) {
        tc_verdict verdict = fresh[i];
        if (verdict.category != category) {
            category = verdict.category;
            first = i;
            list = list_category(truths, truth_count, category, room);
        }
        if (i - first >= TC_MOST_RANKED) continue;
        judge(&found[verdict.order].extent, list, &verdict);
        verdict.rank = (int)(i - first);
        verdict.order = scorer->count;
        scorer->verdicts[scorer->count++] = verdict;
    }
    free(room);
    return TERCEL_OK;
}
