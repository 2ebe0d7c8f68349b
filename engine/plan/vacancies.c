/* A sorted array. Ranges that touch stay apart, because each has its own time. */
#include "engine/plan/vacancies.h"

#include <string.h>

typedef struct request {
    size_t bytes;
    const tc_moment *start; /* if set, only what is vacant by then will do */
    uint32_t depth;         /* or else what is vacant after so long a chain */
} request;

/* Neighbouring vacancies, from the one with index `first`. */
typedef struct stretch {
    size_t first, offset, bytes;
} stretch;

static bool will_do(const tc_vacancy *vacancy, request r) {
    return r.start ? tc_moment_follows(r.start, &vacancy->since) : vacancy->since.depth <= r.depth;
}

/* The smallest that fits, and of those the lowest; else what is free at the arena's end. */
static stretch find_stretch(const tc_vacancies *arena, request r) {
    stretch best = {.bytes = SIZE_MAX},
            at_end = {.first = arena->count, .offset = arena->arena_bytes};
    for (size_t i = 0; i < arena->count;) {
        stretch s = {.first = i, .offset = arena->items[i].offset};
        while (i < arena->count && arena->items[i].offset == s.offset + s.bytes &&
               will_do(&arena->items[i], r))
            s.bytes += arena->items[i++].bytes;
        if (s.bytes >= r.bytes && s.bytes < best.bytes) best = s;
        if (s.offset + s.bytes == arena->arena_bytes) at_end = s;
        if (i == s.first) i++;
    }
    return best.bytes == SIZE_MAX ? at_end : best;
}

static bool has_room(const tc_vacancies *arena, stretch s, size_t bytes) {
    return s.offset + bytes <= TC_MAX(arena->growth_limit, arena->arena_bytes);
}

/* The stretch that delays the step least, by bisection. If none has room, the arena must grow. */
static stretch find_soonest(const tc_vacancies *arena, size_t bytes, uint32_t depth) {
    uint32_t deepest = depth;
    for (size_t i = 0; i < arena->count; i++)
        deepest = TC_MAX(deepest, arena->items[i].since.depth);
    while (depth < deepest) {
        const request r = {.bytes = bytes, .depth = depth + (deepest - depth) / 2};
        if (has_room(arena, find_stretch(arena, r), bytes))
            deepest = r.depth;
        else
            depth = r.depth + 1;
    }
    return find_stretch(arena, (request){.bytes = bytes, .depth = depth});
}

static void remove_range(tc_vacancies *arena, size_t first, size_t end) {
    memmove(arena->items + first, arena->items + end, (arena->count - end) * sizeof *arena->items);
    arena->count -= end - first;
}

static tc_vacancy occupy(tc_vacancies *arena, stretch s, size_t bytes) {
    tc_vacancy taken = {.offset = s.offset, .bytes = bytes};
    const size_t end = s.offset + bytes;
    size_t used_up = s.first;
    for (size_t i = s.first; i < arena->count && arena->items[i].offset < end; i++) {
        tc_vacancy *vacancy = &arena->items[i];
        const size_t share = TC_MIN(vacancy->bytes, end - vacancy->offset);
        tc_moment_join(&taken.since, &vacancy->since);
        vacancy->offset += share;
        vacancy->bytes -= share;
        used_up += vacancy->bytes == 0;
    }
    remove_range(arena, s.first, used_up);
    arena->arena_bytes = TC_MAX(arena->arena_bytes, end);
    return taken;
}

tc_vacancy tc_vacancies_take(tc_vacancies *arena, size_t bytes, const tc_moment *start) {
    if (bytes == 0) return (tc_vacancy){0};
    stretch s = find_stretch(arena, (request){.bytes = bytes, .start = start});
    if (!has_room(arena, s, bytes)) s = find_soonest(arena, bytes, start->depth);
    return occupy(arena, s, bytes);
}

static void give_up_smallest(tc_vacancies *arena) {
    size_t smallest = 0;
    for (size_t i = 1; i < arena->count; i++)
        if (arena->items[i].bytes < arena->items[smallest].bytes) smallest = i;
    remove_range(arena, smallest, smallest + 1);
}

void tc_vacancies_give_back(tc_vacancies *arena, const tc_vacancy *range) {
    if (range->bytes == 0) return;
    if (arena->count == TC_MOST_VACANCIES) give_up_smallest(arena);
    size_t at = arena->count++;
    for (; at > 0 && arena->items[at - 1].offset > range->offset; at--)
        arena->items[at] = arena->items[at - 1];
    arena->items[at] = *range;
}
