#include "engine/cpu/turnstile.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* All wait on one word, and each ticket's bit lets a run be woken alone. */
static unsigned bit_of(unsigned ticket) {
    return 1U << ticket % 32;
}

static bool is_after(unsigned a, unsigned b) {
    return (int)(a - b) > 0;
}

static struct timespec time_after(unsigned ms) {
    enum { SECOND = 1000000000 };
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    const long long nanoseconds = now.tv_nsec + ms * 1000000LL;
    return (struct timespec){now.tv_sec + nanoseconds / SECOND, nanoseconds % SECOND};
}

void tc_turnstile_enter(tc_turnstile *t, unsigned patience_ms) {
    const unsigned ticket = t->arrived++;
    if (patience_ms == 0) return;
    const struct timespec deadline = time_after(patience_ms);
    for (unsigned left = t->left; is_after(ticket, left); left = t->left) {
        const long result = syscall(SYS_futex, &t->left, FUTEX_WAIT_BITSET_PRIVATE, left, &deadline,
                                    NULL, bit_of(ticket));
        if (result != 0 && errno != EAGAIN && errno != EINTR) return;
    }
    sched_yield(); /* to the run ahead, if waking this one has kept it from returning */
}

void tc_turnstile_leave(tc_turnstile *t) {
    const unsigned next = ++t->left;
    if (is_after(t->arrived, next))
        syscall(SYS_futex, &t->left, FUTEX_WAKE_BITSET_PRIVATE, INT_MAX, NULL, NULL, bit_of(next));
}
