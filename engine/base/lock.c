/* One monitor keeps the state of all locks. Handlers that took each lock's own mutex before a fork
 * would have to know their order, and would wait for threads that only wait themselves. */
#include "engine/base/lock.h"

typedef struct tc_monitor {
    pthread_mutex_t mutex;
    pthread_cond_t changed;
    LIST_HEAD(, tc_lock) held;
    size_t waiting_forks;
} tc_monitor;

static tc_monitor monitor = {.mutex = PTHREAD_MUTEX_INITIALIZER,
                             .changed = PTHREAD_COND_INITIALIZER};
static unsigned generation;
static int registration_error;

static bool is_mine(const tc_lock *lock) {
    return lock->depth > 0 && pthread_equal(lock->owner, pthread_self());
}

static bool holds_any(const tc_monitor *m) {
    for (const tc_lock *lock = LIST_FIRST(&m->held); lock; lock = LIST_NEXT(lock, in_held))
        if (is_mine(lock)) return true;
    return false;
}

static bool fork_must_wait(void) {
    for (const tc_lock *lock = LIST_FIRST(&monitor.held); lock; lock = LIST_NEXT(lock, in_held))
        if (!is_mine(lock) && !lock->excused) return true;
    return false;
}

static void before_fork(void) {
    pthread_mutex_lock(&monitor.mutex);
    monitor.waiting_forks++;
    while (fork_must_wait()) pthread_cond_wait(&monitor.changed, &monitor.mutex);
    monitor.waiting_forks--;
}

static void after_fork_in_parent(void) {
    pthread_cond_broadcast(&monitor.changed);
    pthread_mutex_unlock(&monitor.mutex);
}

static void after_fork_in_child(void) {
    for (tc_lock *lock = LIST_FIRST(&monitor.held), *next; lock; lock = next) {
        next = LIST_NEXT(lock, in_held);
        if (is_mine(lock)) continue;
        lock->depth = lock->excused = 0;
        LIST_REMOVE(lock, in_held);
    }
    generation++;
    monitor.waiting_forks = 0;
    pthread_cond_init(&monitor.changed, NULL); /* its waiters stayed in the parent */
    pthread_mutex_unlock(&monitor.mutex);
}

static void register_handlers(void) {
    registration_error = pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

static pthread_once_t registered = PTHREAD_ONCE_INIT;

tc_status tc_lock_init(tc_lock *lock) {
    pthread_once(&registered, register_handlers);
    *lock = (tc_lock){.monitor = &monitor};
    return registration_error ? TC_FAIL(TERCEL_ERROR_MEMORY, "out of host memory") : TERCEL_OK;
}

/* A thread that holds no lock lets a waiting fork go first, which could otherwise wait for ever. */
static bool may_acquire(const tc_lock *lock) {
    if (lock->depth > 0) return is_mine(lock);
    return lock->monitor->waiting_forks == 0 || holds_any(lock->monitor);
}

void tc_lock_acquire(tc_lock *lock) {
    tc_monitor *m = lock->monitor;
    pthread_mutex_lock(&m->mutex);
    while (!may_acquire(lock)) pthread_cond_wait(&m->changed, &m->mutex);
    if (lock->depth++ == 0) {
        lock->owner = pthread_self();
        LIST_INSERT_HEAD(&m->held, lock, in_held);
    }
    pthread_mutex_unlock(&m->mutex);
}

void tc_lock_release(tc_lock *lock) {
    tc_monitor *m = lock->monitor;
    pthread_mutex_lock(&m->mutex);
    if (--lock->depth == 0) {
        LIST_REMOVE(lock, in_held);
        pthread_cond_broadcast(&m->changed);
    }
    pthread_mutex_unlock(&m->mutex);
}

static void excuse_my_locks(bool excused) {
    pthread_mutex_lock(&monitor.mutex);
    for (tc_lock *lock = LIST_FIRST(&monitor.held); lock; lock = LIST_NEXT(lock, in_held))
        if (is_mine(lock)) lock->excused = excused ? lock->excused + 1 : lock->excused - 1;
    pthread_cond_broadcast(&monitor.changed);
    pthread_mutex_unlock(&monitor.mutex);
}

void tc_allow_fork(void (*callback)(void *), void *argument) {
    excuse_my_locks(true);
    callback(argument);
    excuse_my_locks(false);
}

unsigned tc_fork_generation(void) {
    pthread_once(&registered, register_handlers);
    return generation;
}
