/* The ranges of an arena whose tensors share their middle. */
#include "engine/plan/berths.h"

#include <criterion/criterion.h>

enum { KIB = 1024 };

Test(berths, are_chosen_by_size_and_grow) {
    tc_berths berths = {0};
    cr_assert_null(tc_berths_take(&berths, KIB));
    tc_berth *large = tc_berths_take(&berths, 128 * KIB),
             *small = tc_berths_take(&berths, 32 * KIB);
    cr_assert_neq(large, small);
    large->is_taken = small->is_taken = false;
    cr_assert_eq(tc_berths_take(&berths, 16 * KIB), small);
    cr_assert_eq(tc_berths_take(&berths, 24 * KIB), large);
    large->is_taken = small->is_taken = false;
    cr_assert_eq(tc_berths_take(&berths, 24 * KIB), large);
    large->is_taken = false;
    cr_assert_eq(tc_berths_take(&berths, 256 * KIB), large);

    cr_assert_eq(tc_berths_place(&berths, KIB), (1 + 256 + 32) * KIB);
    cr_assert_eq(tc_offset_in_berth(large, 256 * KIB), KIB);
    cr_assert_eq(tc_offset_in_berth(large, 24 * KIB), (1 + 128 - 12) * KIB);
    cr_assert_eq(tc_offset_in_berth(small, 32 * KIB), (1 + 256) * KIB);
}

Test(berths, run_out) {
    tc_berths berths = {0};
    for (int i = 0; i < TC_MOST_BERTHS; i++) cr_assert_not_null(tc_berths_take(&berths, 64 * KIB));
    cr_assert_null(tc_berths_take(&berths, 64 * KIB));
}
