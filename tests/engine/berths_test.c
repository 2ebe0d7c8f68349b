/* The ranges of an arena that are kept for one size. */
#include "engine/plan/berths.h"

#include <criterion/criterion.h>

enum { KIB = 1024 };

/* Counted back from the arena's start, in KiB; 0 for none. */
static size_t take(tc_berths *berths, tc_pool *pool, size_t kib) {
    const tc_berth *berth;
    cr_assert_eq(tc_berths_take(berths, pool, kib * KIB, &berth), TERCEL_OK);
    return berth ? -berth->offset / KIB : 0;
}

Test(berths, serve_only_their_own_size_within_a_budget) {
    tc_pool pool = {.allocator = &tc_system_allocator};
    tc_berths berths = {.largest = 100 * KIB, .budget = 200 * KIB};
    cr_assert_eq(take(&berths, &pool, 1), 0);
    cr_assert_eq(take(&berths, &pool, 101), 0);
    cr_assert_eq(take(&berths, &pool, 64), 64);
    cr_assert_eq(take(&berths, &pool, 64), 128);
    cr_assert(tc_berths_give_back(&berths, -(size_t)(64 * KIB)));
    cr_assert(!tc_berths_give_back(&berths, 0));
    cr_assert_eq(take(&berths, &pool, 32), 160);
    cr_assert_eq(take(&berths, &pool, 64), 64);
    cr_assert_eq(take(&berths, &pool, 64), 0);
    tc_pool_free(&pool);
}
