/* What a scorer keeps of each picture: how many objects it had, and how each detection fared. */
#pragma once

#include "vision/scoring/scoring.h"
#include "vision/status.h"

enum { TC_OVERLAPS = 10, TC_OVERLAP_50 = 0, TC_OVERLAP_75 = 5, TC_MOST_RANKED = 100 };

typedef enum tc_size_range { TC_ANY_SIZE, TC_SMALL, TC_MEDIUM, TC_LARGE, TC_SIZES } tc_size_range;

/* A bit for each threshold of overlap. */
typedef uint16_t tc_overlap_set;

/* A detection that is neither right nor wrong does not count. */
typedef struct tc_verdict {
    double score;
    size_t category;
    size_t order; /* of adding, which breaks ties */
    int rank;     /* among those of its picture and category */
    tc_overlap_set right[TC_SIZES], wrong[TC_SIZES];
} tc_verdict;

struct tc_scorer {
    tc_verdict *verdicts;
    size_t count, capacity;
    size_t category_count;
    size_t (*objects)[TC_SIZES]; /* to be found, by category */
};

/* By category, and in each the best first. */
void tc_sort_verdicts(tc_verdict *verdicts, size_t count);
