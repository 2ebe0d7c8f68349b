/* Times repeated runs, and their steps. */
#include "bench/tool/timing.h"

#include <math.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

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
    tercel_status status;
    char *message; /* that of the thread that started the race */
} race;

typedef struct stream {
    race *race;
    const tc_workload *work;
    pthread_t thread;
} stream;

enum { MESSAGE_BYTES = 4096 };
static _Thread_local char message[MESSAGE_BYTES];

const char *tc_bench_message(void) {
    return message;
}

static tercel_status fail(tercel_status status, const char *why) {
    snprintf(message, sizeof message, "%s", why);
    return status;
}

tercel_status tc_run_workload(const tc_workload *work) {
    if (!work->detector) return tercel_context_run(work->context);
    const tercel_detections *result = NULL;
    const tercel_status status = tercel_detect(work->detector, work->frame, &result);
    tercel_detections_free(result);
    return status;
}

double tc_now_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static int compare_doubles(const void *a, const void *b) {
    const double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

/* Sorts `values`, of which there is at least one, and interpolates as NumPy does. */
static double percentile(double *values, size_t count, double percent) {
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
static void record_failure(race *shared, tercel_status status, const char *why) {
    if (status == TERCEL_OK || shared->status != TERCEL_OK) return;
    shared->status = status;
    snprintf(shared->message, MESSAGE_BYTES, "%s", why);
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
    return shared->status == TERCEL_OK &&
           (shared->started < shared->schedule->iterations ||
            shared->end_ms - shared->start_ms < shared->schedule->duration_ms);
}

static void *run_stream(void *argument) {
    const stream *self = argument;
    race *shared = self->race;
    tercel_status status = TERCEL_OK;
    const double warm_at = tc_now_ms() + shared->schedule->warmup_ms;
    while (status == TERCEL_OK && tc_now_ms() < warm_at) status = tc_run_workload(self->work);

    pthread_mutex_lock(&shared->lock);
    record_failure(shared, status, tercel_last_error());
    leave_warmup(shared, 1);
    while (shared->warming) pthread_cond_wait(&shared->all_warm, &shared->lock);
    while (wants_another_run(shared)) {
        shared->started++;
        pthread_mutex_unlock(&shared->lock);
        const double start_ms = tc_now_ms();
        status = tc_run_workload(self->work);
        const double end_ms = tc_now_ms();
        pthread_mutex_lock(&shared->lock);
        record_failure(shared, status, tercel_last_error());
        record_run(shared, start_ms, end_ms);
    }
    pthread_mutex_unlock(&shared->lock);
    return NULL;
}

/* The first stream runs on the calling thread. */
static void run_streams(race *shared, const tc_workload *works, size_t count, stream *streams) {
    size_t running = 1;
    for (size_t i = 0; i < count; i++) streams[i] = (stream){.race = shared, .work = &works[i]};
    while (running < count &&
           pthread_create(&streams[running].thread, NULL, run_stream, &streams[running]) == 0)
        running++;
    if (running < count) {
        pthread_mutex_lock(&shared->lock);
        record_failure(shared, TERCEL_ERROR_DEVICE, "cannot start a thread for every stream");
        leave_warmup(shared, count - running);
        pthread_mutex_unlock(&shared->lock);
    }
    run_stream(&streams[0]);
    for (size_t i = 1; i < running; i++) pthread_join(streams[i].thread, NULL);
}

tercel_status tc_time_runs(const tc_workload *works, size_t count,
                           const tc_bench_schedule *schedule, tc_timings *timings) {
    race shared = {.schedule = schedule,
                   .lock = PTHREAD_MUTEX_INITIALIZER,
                   .all_warm = PTHREAD_COND_INITIALIZER,
                   .warming = count,
                   .totals.min = INFINITY,
                   .samples = calloc(MAX_SAMPLES, sizeof(double)),
                   .message = message};
    stream *streams = calloc(count, sizeof *streams);
    if (streams && shared.samples)
        run_streams(&shared, works, count, streams);
    else
        shared.status = fail(TERCEL_ERROR_MEMORY, "out of memory");
    free(streams);
    if (shared.status == TERCEL_OK) {
        *timings = shared.totals;
        const size_t samples =
            timings->iterations < MAX_SAMPLES ? timings->iterations : MAX_SAMPLES;
        timings->throughput = 1e3 * (double)timings->iterations / (shared.end_ms - shared.start_ms);
        timings->median = percentile(shared.samples, samples, 50);
        timings->p90 = percentile(shared.samples, samples, 90);
        timings->p95 = percentile(shared.samples, samples, 95);
        timings->p99 = percentile(shared.samples, samples, 99);
    }
    free(shared.samples);
    return shared.status;
}

static tercel_status run_and_count_steps(const tc_workload *work, size_t *steps) {
    const tercel_plan_info *plan = NULL;
    tercel_status status = tc_run_workload(work);
    if (status == TERCEL_OK) status = tercel_context_plan(work->context, &plan);
    if (status != TERCEL_OK) return fail(status, tercel_last_error());
    *steps = plan->step_count;
    return TERCEL_OK;
}

static tercel_status time_steps(const tc_workload *work, tc_profile *profile, double *times) {
    for (size_t run = 0, steps = 0; run < profile->runs; run++) {
        const tercel_status status = run_and_count_steps(work, &steps);
        if (status != TERCEL_OK) return status;
        if (steps != profile->step_count)
            return fail(TERCEL_ERROR_ARGUMENT,
                        "cannot profile: the model takes other steps from run to run");
        for (size_t i = 0; i < steps; i++)
            times[i * profile->runs + run] = tercel_context_step(work->context, i)->duration_ms;
    }
    for (size_t i = 0; i < profile->step_count; i++) {
        profile->step_ms[i] = percentile(times + i * profile->runs, profile->runs, 50);
        profile->total_ms += profile->step_ms[i];
    }
    return TERCEL_OK;
}

tercel_status tc_profile_measure(const tc_workload *work, size_t runs, tc_profile *profile) {
    *profile = (tc_profile){.context = work->context, .runs = runs};
    /* The first run also plans and touches memory, so it only tells how many steps there are. */
    tercel_status status = run_and_count_steps(work, &profile->step_count);
    if (status != TERCEL_OK) return status;
    profile->step_ms = calloc(profile->step_count + 1, sizeof(double));
    double *times = calloc(profile->step_count * runs + 1, sizeof *times);
    status = profile->step_ms && times ? time_steps(work, profile, times)
                                       : fail(TERCEL_ERROR_MEMORY, "out of memory");
    free(times);
    return status;
}
