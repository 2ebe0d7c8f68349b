/* Has the runs on one core take turns, where there are more runs than cores.
 *
 * The system would share a core in slices of milliseconds, and an unlucky short run would sit out
 * several. Each core has its own queue, because a thread that is woken from another core often
 * stays on its own, busy one. A wait is bounded, since the run ahead may be long, or may itself be
 * waiting for the one behind. */
#pragma once

#include "engine/base/memory.h"

#include <stdatomic.h>

typedef struct tc_turnstile {
    _Alignas(TC_ALIGNMENT) atomic_uint arrived; /* both counts wrap around */
    atomic_uint left;
} tc_turnstile;

/* Returns when as many have left as came earlier, or else after `patience_ms`, which may be 0. */
void tc_turnstile_enter(tc_turnstile *turnstile, unsigned patience_ms);
void tc_turnstile_leave(tc_turnstile *turnstile);
