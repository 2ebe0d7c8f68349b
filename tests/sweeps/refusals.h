/* Refusing each request for memory in turn: those to the allocator, and those to pools, most of
 * which would never reach it. */
#pragma once

#include "tests/support/harness.h"

/* Uses the library with `options`, making each call through PERSIST(), frees all that it made, and
 * returns a digest of its results. */
typedef uint64_t scenario(const void *argument, const tercel_options *options);

/* Plays it once for each request that it makes, with that one refused. It must always give what it
 * gives undisturbed, and leak nothing. */
void sweep(scenario *play, const void *argument);

/* Makes the call. It may fail only cleanly, for a refusal, and must then succeed when repeated. */
#define PERSIST(call)                                                                              \
    for (begin_call(); must_repeat((call), #call);) {                                              \
    }
void begin_call(void);
bool must_repeat(tercel_status status, const char *call);
