/* A context's working memory: two arenas, and buffers that values between stages take in turn.
 *
 * A value goes back to the buffer that it had in the last run, so a repeated run allocates nothing
 * and keeps its addresses, which CUDA graphs need. Memory that runs have stopped needing is given
 * back: soon if it is much, and not while they keep returning to it. */
#pragma once

#include "engine/backend/devices.h"

#include <sys/queue.h>

struct tc_runner;

/* How much of a buffer or a pool the latest runs have needed. */
typedef struct tc_usage {
    size_t needed;      /* by the current run */
    size_t small_runs;  /* in a row that needed at most half */
    size_t most_needed; /* by those */
} tc_usage;

typedef enum tc_buffer_use {
    TC_BUFFER_FREE,
    TC_BUFFER_VALUE, /* of a slot, until its last reader has run */
    TC_BUFFER_INPUT, /* the copy of an output that was fed back */
    TC_BUFFER_RESULT /* an output, until the next run */
} tc_buffer_use;

typedef LIST_HEAD(, tc_buffer) tc_free_buffers;

typedef struct tc_buffer {
    void *data; /* NULL if it has none at the moment */
    size_t capacity;
    tc_side side;
    bool is_pinned;
    tc_buffer_use use;
    size_t number;                    /* in order of creation */
    const struct tc_lease *last_user; /* and in which run: */
    uint64_t serial;
    tc_usage usage;
    size_t shrink_to; /* if not 0, once its contents are not needed */
    STAILQ_ENTRY(tc_buffer) in_runner;
    tc_free_buffers *home; /* the runner's list, which it is on while it is free */
    LIST_ENTRY(tc_buffer) among_free;
} tc_buffer;

/* A value's claim on a buffer, which it remembers from run to run. Start it as all zeros. */
typedef struct tc_lease {
    tc_buffer *buffer;
    size_t most_bytes;
    bool wants_pinned; /* on the host */
} tc_lease;

#define TC_FOR_BUFFERS(buffer, runner)                                                             \
    for (tc_buffer * (buffer) = STAILQ_FIRST(&(runner)->buffers); (buffer);                        \
         (buffer) = STAILQ_NEXT(buffer, in_runner))

/* Gives an arena at least `bytes`. Its contents are lost. */
tc_status tc_reserve(struct tc_runner *runner, tc_buffer *buffer, size_t bytes);
void tc_release_buffer(struct tc_runner *runner, tc_buffer *buffer);

/* Makes lease->buffer one of at least `bytes`, with no contents, that nothing else uses. */
tc_status tc_lease_buffer(struct tc_runner *runner, tc_lease *lease, tc_side side, size_t bytes,
                          tc_buffer_use use);

void tc_set_buffer_use(tc_buffer *buffer, tc_buffer_use use);

static inline bool tc_holds_buffer(const tc_lease *lease) {
    const tc_buffer *buffer = lease->buffer;
    return buffer && buffer->last_user == lease &&
           (buffer->use == TC_BUFFER_VALUE || buffer->use == TC_BUFFER_INPUT);
}

static inline void tc_end_lease(const tc_lease *lease) {
    if (tc_holds_buffer(lease)) tc_set_buffer_use(lease->buffer, TC_BUFFER_FREE);
}

void tc_end_leases(struct tc_runner *runner, tc_buffer_use use);

static inline bool tc_lies_in(const void *address, const void *start, size_t bytes) {
    return (uintptr_t)address - (uintptr_t)start < bytes;
}

bool tc_is_in_a_buffer(const struct tc_runner *runner, const void *address);
