/* Vector clocks and vacancies, against a matrix of who follows whom and a map of the arena. */
#include "engine/plan/vacancies.h"

#include <criterion/criterion.h>
#include <stdlib.h>

enum { STEPS = 300 };

static bool follows[STEPS][STEPS];

/* Notes what the step follows, given only its direct predecessors. None may imply another. */
static void close_over(const tc_precedence *order, size_t step) {
    size_t direct[TC_LANES];
    const size_t count = tc_direct_predecessors(order, step, 0, direct);
    for (size_t i = 0; i < count; i++) {
        for (size_t k = 0; k < count; k++) cr_assert_not(follows[direct[i]][direct[k]]);
        for (size_t earlier = 0; earlier < step; earlier++)
            follows[step][earlier] |= earlier == direct[i] || follows[direct[i]][earlier];
    }
}

Test(precedence, agrees_with_the_closure_of_its_edges) {
    static tc_moment starts[STEPS], ends[STEPS];
    tc_precedence order = {.starts = starts};
    unsigned seed = 1;
    for (size_t step = 0; step < STEPS; step++) {
        size_t wanted[3];
        const size_t count = step ? (size_t)rand_r(&seed) % 4 : 0;
        tc_moment start = {0};
        for (size_t i = 0; i < count; i++) {
            wanted[i] = (size_t)rand_r(&seed) % step;
            tc_moment_join(&start, &ends[wanted[i]]);
        }
        ends[step] = tc_precedence_add(&order, start);
        close_over(&order, step);
        bool agrees = true;
        for (size_t i = 0; i < count; i++) agrees &= follows[step][wanted[i]];
        for (size_t earlier = 0; earlier < step; earlier++)
            agrees &= tc_moment_follows(&starts[step], &ends[earlier]) == follows[step][earlier];
        cr_assert(agrees, "step %zu", step);
    }
}

/* With more blocks than it can keep vacancies for. */
Test(vacancies, are_free_and_tell_of_their_last_users) {
    enum { BLOCKS = 4 * TC_MOST_VACANCIES, LARGEST = 12, TURNS = 10000 };
    static tc_vacancies arena = {.growth_limit = BLOCKS * LARGEST / 2};
    static tc_vacancy blocks[BLOCKS];
    static struct {
        bool is_used;
        const tc_moment *since;
    } map[TURNS * LARGEST];
    static tc_moment moments[TURNS];
    unsigned seed = 1;
    size_t most_vacancies = 0, mistakes = 0;
    for (uint32_t turn = 0; turn < TURNS; turn++) {
        tc_vacancy *block = &blocks[rand_r(&seed) % BLOCKS];
        tc_moment *now = &moments[turn];
        now->ended[rand_r(&seed) % TC_LANES] = now->depth = turn;
        const bool takes = block->bytes == 0;
        if (takes) *block = tc_vacancies_take(&arena, 1 + (size_t)rand_r(&seed) % LARGEST, now);
        for (size_t at = block->offset; at < block->offset + block->bytes; at++) {
            mistakes += map[at].is_used == takes || at >= arena.arena_bytes;
            mistakes += takes && map[at].since && !tc_moment_follows(&block->since, map[at].since);
            map[at].is_used = takes;
            map[at].since = now;
        }
        if (takes) continue;
        block->since = *now;
        tc_vacancies_give_back(&arena, block);
        block->bytes = 0;
        most_vacancies = TC_MAX(most_vacancies, arena.count);
    }
    cr_assert_eq(mistakes, 0);
    cr_assert_eq(most_vacancies, TC_MOST_VACANCIES);
}
