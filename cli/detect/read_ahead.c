/* A thread that fills a bounded queue of frames. */
#include "cli/detect/read_ahead.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "cli/base/claims.h"
#include "cli/base/interrupt.h"
#include "cli/base/limits.h"
#include "cli/base/text.h"
#include "vision/sources/source.h"

enum { MOST_QUEUED_BYTES = 256 << 20 };
enum { INTERRUPT_CHECK_MS = 50, STOP_MS = 300 };

struct tc_read_ahead {
    tc_list files; /* its own copies, since the thread may outlive the caller's */
    size_t depth;
    pthread_t thread;
    pthread_mutex_t lock; /* over everything below */
    pthread_cond_t changed;
    tc_list queue; /* of tc_reading */
    size_t queued_bytes;
    bool has_ended, must_stop;
};

tc_exit tc_list_source(const char *path, tc_list *files) {
    const size_t first = files->count;
    tercel_source *source = NULL;
    if (tercel_source_open(path, NULL, &source) != TERCEL_OK)
        tc_list_add(files, tc_text_copy(path));
    for (size_t i = 0; source && tc_source_file(source, i); i++)
        tc_list_add(files, tc_text_copy(tc_source_file(source, i)));
    tercel_source_free(source);
    /* Standard input may be a file too. */
    if (strcmp(path, "-") == 0) return tc_claim_input("/dev/stdin");
    for (size_t i = first; i < files->count; i++) TC_NEED(tc_claim_input(files->items[i]));
    return TC_EXIT_OK;
}

void tc_reading_free(tc_reading *reading) {
    tercel_source_frame_free(reading->frame);
    free(reading->error);
}

static void drop_reading(void *reading) {
    tc_reading_free(reading);
    free(reading);
}

static size_t bytes_of(const tc_reading *reading) {
    return reading->frame ? reading->frame->frame.pitch * reading->frame->frame.height : 0;
}

/* ---- The reading thread ---- */

/* Then waits for room for another. False once it must stop. */
static bool enqueue(tc_read_ahead *a, size_t file, tercel_status status,
                    const tercel_source_frame *frame) {
    tc_reading *reading = tc_zeroed(1, sizeof *reading);
    *reading = (tc_reading){.file = file, .frame = frame};
    if (status != TERCEL_OK) {
        *reading = (tc_reading){.file = file,
                                .error = tc_text_copy(tercel_last_error()),
                                .status = tc_exit_for(status)};
        tercel_source_frame_free(frame);
    }
    pthread_mutex_lock(&a->lock);
    tc_list_add(&a->queue, reading);
    a->queued_bytes += bytes_of(reading);
    pthread_cond_broadcast(&a->changed);
    while (!a->must_stop && (a->queue.count >= a->depth || a->queued_bytes > MOST_QUEUED_BYTES))
        pthread_cond_wait(&a->changed, &a->lock);
    const bool goes_on = !a->must_stop;
    pthread_mutex_unlock(&a->lock);
    return goes_on;
}

static bool read_file(tc_read_ahead *a, size_t file) {
    const tercel_limits limits = {TERCEL_INIT(tercel_limits),
                                  .image_pixels = tc_command_limits.image_pixels};
    tercel_source *source = NULL;
    tercel_status status = tercel_source_open(a->files.items[file], &limits, &source);
    if (status != TERCEL_OK) return enqueue(a, file, status, NULL);
    const tercel_source_frame *frame = NULL;
    bool goes_on = true;
    do {
        status = tercel_source_next(source, &frame);
        if (frame || status != TERCEL_OK) goes_on = enqueue(a, file, status, frame);
    } while (frame && goes_on);
    tercel_source_free(source);
    return goes_on;
}

static void *read_files(void *argument) {
    tc_read_ahead *a = argument;
    for (size_t i = 0; i < a->files.count && read_file(a, i); i++) continue;
    pthread_mutex_lock(&a->lock);
    a->has_ended = true;
    pthread_cond_broadcast(&a->changed);
    pthread_mutex_unlock(&a->lock);
    return NULL;
}

/* ---- The caller's side ---- */

static void free_read_ahead(tc_read_ahead *a) {
    tc_list_clear(&a->queue, drop_reading);
    tc_list_clear(&a->files, free);
    free(a);
}

tc_exit tc_read_ahead_start(const tc_list *files, size_t depth, tc_read_ahead **ahead) {
    tc_read_ahead *a = tc_zeroed(1, sizeof *a);
    *a = (tc_read_ahead){
        .depth = depth, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
    for (size_t i = 0; i < files->count; i++) tc_list_add(&a->files, tc_text_copy(files->items[i]));
    /* Signals must reach the caller's thread, which may be blocked in a write. */
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const int error = pthread_create(&a->thread, NULL, read_files, a);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    *ahead = error ? NULL : a;
    if (!error) return TC_EXIT_OK;
    free_read_ahead(a);
    return TC_STOP(TC_EXIT_DEVICE, "cannot start a thread to read frames: %s", strerror(error));
}

static struct timespec in_ms(long ms) {
    enum { NS_A_MS = 1000000, NS_A_SECOND = 1000 * NS_A_MS };
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    const long ns = now.tv_nsec + ms * NS_A_MS;
    return (struct timespec){.tv_sec = now.tv_sec + ns / NS_A_SECOND, .tv_nsec = ns % NS_A_SECOND};
}

tc_exit tc_read_ahead_take(tc_read_ahead *a, size_t most, tc_reading *readings, size_t *count) {
    tc_exit status;
    pthread_mutex_lock(&a->lock);
    while ((status = tc_check_interrupt()) == TC_EXIT_OK && !a->queue.count && !a->has_ended) {
        const struct timespec deadline = in_ms(INTERRUPT_CHECK_MS);
        pthread_cond_timedwait(&a->changed, &a->lock, &deadline);
    }
    for (*count = 0; status == TC_EXIT_OK && *count < most && a->queue.count; ++*count) {
        tc_reading *first = tc_list_take_first(&a->queue);
        a->queued_bytes -= bytes_of(first);
        readings[*count] = *first;
        free(first);
    }
    pthread_cond_broadcast(&a->changed);
    pthread_mutex_unlock(&a->lock);
    return status;
}

void tc_read_ahead_stop(tc_read_ahead *a) {
    if (!a) return;
    pthread_mutex_lock(&a->lock);
    a->must_stop = true;
    const bool has_ended = a->has_ended;
    pthread_cond_broadcast(&a->changed);
    pthread_mutex_unlock(&a->lock);
    const struct timespec deadline = in_ms(STOP_MS);
    /* A thread that is blocked in a read keeps its memory, and ends with the command. */
    if (has_ended ? pthread_join(a->thread, NULL)
                  : pthread_timedjoin_np(a->thread, NULL, &deadline))
        pthread_detach(a->thread);
    else
        free_read_ahead(a);
}
