/* Hands out ranges of an arena in which steps run side by side. Unlike gaps.h, it knows when each
 * free range was vacated, since whoever takes one must wait for that. */
#pragma once

#include "engine/plan/precedence.h"

/* Beyond this many, the smallest range is given up, which keeps the time for each tensor bounded.
 */
enum { TC_MOST_VACANCIES = 128 };

typedef struct tc_vacancy {
    size_t offset, bytes;
    tc_moment since;
} tc_vacancy;

/* Start one with `growth_limit` and zeros. */
typedef struct tc_vacancies {
    size_t growth_limit; /* up to this size, the arena grows rather than make a step wait */
    size_t arena_bytes;
    size_t count;
    tc_vacancy items[TC_MOST_VACANCIES]; /* by offset */
} tc_vacancies;

/* Finds memory for a step that could begin at `start`. */
tc_vacancy tc_vacancies_take(tc_vacancies *arena, size_t bytes, const tc_moment *start);

void tc_vacancies_give_back(tc_vacancies *arena, const tc_vacancy *range);
