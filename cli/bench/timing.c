/* Times repeated runs. */
#include "cli/bench/timing.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

#include "cli/base/text.h"
#include "cli/model/session.h"

/* Beyond this many runs, percentiles come from a uniform sample of them, so that a fast model's
 * peak memory is not mostly our own record. The minimum, mean and maximum count every run. */
enum { MAX_SAMPLES = 16384 };

typedef struct race {
    const tc_bench_schedule *schedule;
    pthread_mutex_t lock; /* over everything below */
    pthread_cond_t all_warm;
    size_t warming;
    double start_ms, end_ms;
    size_t started;
    tc_timings totals;
    double *samples;
    unsigned short seed[3];
    tc_exit status;
    char *problem;
} race;

typedef struct stream {
    race *race;
    tercel_context *context;
    pthread_t thread;
} stream;

double tc_now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static int compare_doubles(const void *a, const void *b) {
    const double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

double tc_percentile(double *values, size_t count, double percent) {
    qsort(values, count, sizeof *values, compare_doubles);
    const double position = percent / 100 * (double)(count - 1);
    const size_t below = (size_t)position, above = below + (below + 1 < count);
    return values[below] + (values[above] - values[below]) * (position - (double)below);
}

/* getrusage() alone would not do: its figure starts from that of the program that launched us. */
size_t tc_peak_rss_bytes(void) {
    static const char key[] = "VmHWM:";
    size_t kibibytes = 0;
    char line[128];
    FILE *status = fopen("/proc/self/status", "r");
    while (status && !kibibytes && fgets(line, sizeof line, status))
        if (strncmp(line, key, strlen(key)) == 0) kibibytes = strtoul(line + strlen(key), NULL, 10);
    if (status) fclose(status);
    struct rusage usage;
    if (!kibibytes && getrusage(RUSAGE_SELF, &usage) == 0) kibibytes = (size_t)usage.ru_maxrss;
    return kibibytes * 1024;
}

/* The functions that take a race need its lock. */
static void record_failure(race *shared, tc_exit status) {
    if (status == TC_EXIT_OK || shared->status != TC_EXIT_OK) return;
    shared->status = status;
    shared->problem = tc_text_copy(tc_problem());
}

static void record_run(race *shared, double start_ms, double end_ms) {
    tc_timings *totals = &shared->totals;
    const double ms = end_ms - start_ms;
    const size_t seen = totals->iterations++;
    const size_t slot =
        seen < MAX_SAMPLES ? seen : (size_t)(erand48(shared->seed) * (double)(seen + 1));
    if (slot < MAX_SAMPLES) shared->samples[slot] = ms;
    totals->min = fmin(totals->min, ms);
    totals->max = fmax(totals->max, ms);
    totals->mean += (ms - totals->mean) / (double)totals->iterations;
    shared->end_ms = fmax(shared->end_ms, end_ms);
}

static void leave_warmup(race *shared, size_t streams) {
    shared->warming -= streams;
    if (shared->warming) return;
    shared->start_ms = shared->end_ms = tc_now_ms();
    pthread_cond_broadcast(&shared->all_warm);
}

static bool wants_another_run(const race *shared) {
    return shared->status == TC_EXIT_OK &&
           (shared->started < shared->schedule->iterations ||
            shared->end_ms - shared->start_ms < shared->schedule->duration_ms);
}

static void *run_stream(void *argument) {
    const stream *self = argument;
    race *shared = self->race;
    tc_exit status = TC_EXIT_OK;
    const double warm_at = tc_now_ms() + shared->schedule->warmup_ms;
    while (status == TC_EXIT_OK && tc_now_ms() < warm_at) status = tc_run_context(self->context);

    pthread_mutex_lock(&shared->lock);
    record_failure(shared, status);
    leave_warmup(shared, 1);
    while (shared->warming) pthread_cond_wait(&shared->all_warm, &shared->lock);
    while (wants_another_run(shared)) {
        shared->started++;
        pthread_mutex_unlock(&shared->lock);
        const double start_ms = tc_now_ms();
        status = tc_run_context(self->context);
        const double end_ms = tc_now_ms();
        pthread_mutex_lock(&shared->lock);
        record_failure(shared, status);
        record_run(shared, start_ms, end_ms);
    }
    pthread_mutex_unlock(&shared->lock);
    return NULL;
}

/* The first stream runs on the calling thread. */
static void run_streams(race *shared, tercel_context *const *contexts, size_t count) {
    stream *streams = tc_zeroed(count, sizeof *streams);
    size_t running = 1;
    for (size_t i = 0; i < count; i++) streams[i] = (stream){shared, contexts[i]};
    while (running < count &&
           pthread_create(&streams[running].thread, NULL, run_stream, &streams[running]) == 0)
        running++;
    if (running < count) {
        pthread_mutex_lock(&shared->lock);
        record_failure(shared, TC_STOP(TC_EXIT_DEVICE, "cannot start a thread for every stream"));
        leave_warmup(shared, count - running);
        pthread_mutex_unlock(&shared->lock);
    }
    run_stream(&streams[0]);
    for (size_t i = 1; i < running; i++) pthread_join(streams[i].thread, NULL);
    free(streams);
}

tc_exit tc_time_runs(tercel_context *const *contexts, size_t count,
                     const tc_bench_schedule *schedule, tc_timings *timings) {
    race shared = {.schedule = schedule,
                   .lock = PTHREAD_MUTEX_INITIALIZER,
                   .all_warm = PTHREAD_COND_INITIALIZER,
                   .warming = count,
                   .totals.min = INFINITY,
                   .samples = tc_zeroed(MAX_SAMPLES, sizeof(double))};
    run_streams(&shared, contexts, count);
    if (shared.status == TC_EXIT_OK) {
        *timings = shared.totals;
        const size_t samples =
            timings->iterations < MAX_SAMPLES ? timings->iterations : MAX_SAMPLES;
        timings->throughput = 1e3 * (double)timings->iterations / (shared.end_ms - shared.start_ms);
        timings->median = tc_percentile(shared.samples, samples, 50);
        timings->p90 = tc_percentile(shared.samples, samples, 90);
        timings->p95 = tc_percentile(shared.samples, samples, 95);
        timings->p99 = tc_percentile(shared.samples, samples, 99);
    } else {
        tc_set_problem("%s", shared.problem);
    }
    free(shared.problem);
    free(shared.samples);
    return shared.status;
}
