/* The signal handler, and the thread that ends a command stuck in a read or a long step. */
#include "cli/base/interrupt.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>
#include <unistd.h>

#include "cli/base/drafts.h"

enum { GRACE_SECONDS = 1 };

static atomic_int first_signal;
static tercel_cancel_flag cancel;
static sem_t signals;

static void on_signal(int number) {
    const int error = errno;
    int none = 0;
    atomic_compare_exchange_strong(&first_signal, &none, number);
    tercel_cancel_flag_set(&cancel, true);
    sem_post(&signals);
    errno = error;
}

void tc_end_interrupted(void) {
    if (first_signal != SIGINT) {
        sigset_t none;
        sigemptyset(&none);
        pthread_sigmask(SIG_SETMASK, &none, NULL);
        signal(first_signal, SIG_DFL);
        raise(first_signal);
    }
    _exit(TC_EXIT_INTERRUPTED);
}

static void *watch(void *unused) {
    (void)unused;
    struct timespec deadline;
    while (sem_wait(&signals) != 0) continue;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_sec += GRACE_SECONDS;
    while (sem_timedwait(&signals, &deadline) != 0 && errno == EINTR) continue;
    tc_abandon_drafts();
    tc_end_interrupted();
}

/* It takes no signal itself, so that they reach the thread that may be blocked in a call. */
static void start_watcher(void) {
    sigset_t all, before;
    pthread_t watcher;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    if (pthread_create(&watcher, NULL, watch, NULL) == 0) pthread_detach(watcher);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void tc_interrupt_install(void) {
    const struct sigaction action = {.sa_handler = on_signal};
    struct sigaction hangup;
    sem_init(&signals, 0, 0);
    start_watcher();
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    /* Under nohup it stays ignored. */
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
        sigaction(SIGHUP, &action, NULL);
    /* Past a file size limit, let the write fail, so that the half-written file is removed. */
    signal(SIGXFSZ, SIG_IGN);
}

tc_exit tc_check_interrupt(void) {
    return first_signal ? TC_STOP(TC_EXIT_INTERRUPTED, "interrupted") : TC_EXIT_OK;
}

const tercel_cancel_flag *tc_interrupt_flag(void) {
    return &cancel;
}
