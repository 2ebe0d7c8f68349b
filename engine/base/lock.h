/* A recursive lock that is safe across fork(). A fork waits until no other thread holds one, so the
 * child finds every lock free and what it guards in order. */
#pragma once

#include "engine/base/status.h"

#include <pthread.h>
#include <sys/queue.h>

typedef struct tc_lock {
    struct tc_monitor *monitor; /* the core's, even when the CUDA library's copy takes the lock */
    pthread_t owner;
    size_t depth;
    size_t excused; /* calls of tc_allow_fork() that its owner is in */
    LIST_ENTRY(tc_lock) in_held;
} tc_lock;

/* For the core only: a GPU cannot be used after a fork. A lock needs no cleanup. */
tc_status tc_lock_init(tc_lock *lock);
void tc_lock_acquire(tc_lock *lock);
void tc_lock_release(tc_lock *lock);

/* Calls `callback` while letting a fork go ahead despite this thread's locks, so what they guard
 * must be in order. It is for code that may wait for the forking thread, as a log written in Python
 * waits for the interpreter's lock. */
void tc_allow_fork(void (*callback)(void *), void *argument);

/* Higher in a child than in its parent, from the first call on. It is how any code here
 * notices a fork. */
unsigned tc_fork_generation(void);
