/* Ranks all the detections of a category, and averages their precision over the recall. */
#include "vision/scoring/scorer.h"

#include <math.h>
#include <stdlib.h>

enum { RECALL_POINTS = 101 };
static const double recall_step = 0.01;

tercel_status tc_scorer_create(size_t category_count, tc_scorer **scorer) {
    TC_VISION_REQUIRE_POINTER(scorer);
    *scorer = NULL;
    TC_VISION_REQUIRE(category_count > 0, "there are no categories to score");
    tc_scorer *made = calloc(1, sizeof *made);
    if (made) made->objects = calloc(category_count, sizeof *made->objects);
    if (!made || !made->objects) {
        free(made);
        return TC_VISION_NO_MEMORY();
    }
    made->category_count = category_count;
    *scorer = made;
    return TERCEL_OK;
}

void tc_scorer_free(tc_scorer *scorer) {
    if (!scorer) return;
    free(scorer->verdicts);
    free(scorer->objects);
    free(scorer);
}

static int compare_verdicts(const void *first, const void *second) {
    const tc_verdict *a = first, *b = second;
    if (a->category != b->category) return a->category < b->category ? -1 : 1;
    if (a->score != b->score) return a->score > b->score ? -1 : 1;
    return (a->order > b->order) - (a->order < b->order);
}

void tc_sort_verdicts(tc_verdict *verdicts, size_t count) {
    if (count) qsort(verdicts, count, sizeof *verdicts, compare_verdicts);
}

/* The detections of one category, as they count for objects of one size. */
typedef struct ranking {
    const tc_verdict *verdicts;
    size_t first, end;
    tc_size_range size;
    size_t objects;
} ranking;

/* Each point of recall gets the best precision at that recall or beyond. */
static double precision_at_overlap(ranking r, int level) {
    if (!r.objects) return NAN;
    double best[RECALL_POINTS] = {0};
    size_t right = 0, wrong = 0;
    int point = 0; /* the last that has been reached */
    for (size_t i = r.first; i < r.end; i++) {
        wrong += r.verdicts[i].wrong[r.size] >> level & 1;
        if (!(r.verdicts[i].right[r.size] >> level & 1)) continue;
        const double recall = (double)++right / (double)r.objects;
        while (point + 1 < RECALL_POINTS && (point + 1) * recall_step <= recall) point++;
        best[point] = fmax(best[point], (double)right / (double)(right + wrong));
    }
    double sum = 0, beyond = 0;
    for (; point >= 0; point--) sum += beyond = fmax(beyond, best[point]);
    return sum / RECALL_POINTS;
}

static double average_precision(ranking r) {
    double sum = 0;
    for (int level = 0; level < TC_OVERLAPS; level++) sum += precision_at_overlap(r, level);
    return sum / TC_OVERLAPS;
}

static double average_recall(ranking r, int most_ranked) {
    size_t right = 0;
    for (size_t i = r.first; i < r.end; i++)
        if (r.verdicts[i].rank < most_ranked)
            right += (size_t)__builtin_popcount(r.verdicts[i].right[r.size]);
    return r.objects ? (double)right / (double)(TC_OVERLAPS * r.objects) : NAN;
}

static tc_scores score_category(ranking r, const size_t objects[TC_SIZES]) {
    r.size = TC_ANY_SIZE;
    r.objects = objects[TC_ANY_SIZE];
    tc_scores scores = {.objects = r.objects,
                        .figures = {[TC_AP] = average_precision(r),
                                    [TC_AP_50] = precision_at_overlap(r, TC_OVERLAP_50),
                                    [TC_AP_75] = precision_at_overlap(r, TC_OVERLAP_75),
                                    [TC_RECALL_OF_1] = average_recall(r, 1),
                                    [TC_RECALL_OF_10] = average_recall(r, 10),
                                    [TC_RECALL] = average_recall(r, TC_MOST_RANKED)}};
    for (r.size = TC_SMALL; r.size < TC_SIZES; r.size++) {
        r.objects = objects[r.size];
        scores.figures[TC_AP_SMALL + r.size - TC_SMALL] = average_precision(r);
        scores.figures[TC_RECALL_SMALL + r.size - TC_SMALL] = average_recall(r, TC_MOST_RANKED);
    }
    return scores;
}

void tc_scorer_summarise(tc_scorer *scorer, tc_scores *overall, tc_scores *by_category) {
    size_t scored[TC_FIGURE_COUNT] = {0};
    ranking r = {.verdicts = scorer->verdicts};
    *overall = (tc_scores){0};
    tc_sort_verdicts(scorer->verdicts, scorer->count);
    for (size_t category = 0; category < scorer->category_count; category++) {
        r.first = r.end;
        while (r.end < scorer->count && r.verdicts[r.end].category == category) r.end++;
        const tc_scores scores = score_category(r, scorer->objects[category]);
        if (by_category) by_category[category] = scores;
        overall->objects += scores.objects;
        for (int k = 0; k < TC_FIGURE_COUNT; k++) {
            if (isnan(scores.figures[k])) continue;
            overall->figures[k] += scores.figures[k];
            scored[k]++;
        }
    }
    for (int k = 0; k < TC_FIGURE_COUNT; k++)
        overall->figures[k] = scored[k] ? overall->figures[k] / (double)scored[k] : NAN;
}
