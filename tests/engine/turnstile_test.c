/* How runs take turns on a core. */
#include "engine/cpu/turnstile.h"

#include "engine/base/clock.h"

#include <criterion/criterion.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>

/* More than a word has bits, so that some share the bit that wakes them. */
enum { CALLERS = 40, FOR_EVER_MS = 3600000 };

static tc_turnstile turnstile;
static size_t order[CALLERS], served;

static void *call(void *number) {
    tc_turnstile_enter(&turnstile, FOR_EVER_MS);
    order[served++] = *(size_t *)number;
    tc_turnstile_leave(&turnstile);
    return NULL;
}

Test(turnstile, callers_go_in_the_order_in_which_they_came, .timeout = 120) {
    turnstile.arrived = turnstile.left = UINT_MAX - CALLERS / 2;
    tc_turnstile_enter(&turnstile, FOR_EVER_MS);
    pthread_t threads[CALLERS];
    size_t numbers[CALLERS];
    for (size_t i = 0; i < CALLERS; i++) {
        const unsigned before = turnstile.arrived;
        numbers[i] = i;
        cr_assert_eq(pthread_create(&threads[i], NULL, call, &numbers[i]), 0);
        while (turnstile.arrived == before) sched_yield();
    }
    cr_assert_eq(served, 0);
    tc_turnstile_leave(&turnstile);
    for (size_t i = 0; i < CALLERS; i++) pthread_join(threads[i], NULL);
    for (size_t i = 0; i < CALLERS; i++) cr_assert_eq(order[i], i);
}

Test(turnstile, a_wait_ends_though_the_run_ahead_does_not, .timeout = 120) {
    tc_turnstile_enter(&turnstile, 0);
    const double start = tc_now_ms();
    tc_turnstile_enter(&turnstile, 5);
    cr_assert_geq(tc_now_ms() - start, 5);
    tc_turnstile_leave(&turnstile);
    tc_turnstile_leave(&turnstile);
    tc_turnstile_enter(&turnstile, FOR_EVER_MS);
}
