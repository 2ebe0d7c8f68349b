/* Times repeated runs, on one or several contexts at once. */
#pragma once

#include "tercel/tercel.h"

typedef struct tc_bench_schedule {
    double warmup_ms;
    double duration_ms; /* both are minimums; `iterations` counts all streams together */
    size_t iterations;
} tc_bench_schedule;

typedef struct tc_timings {
    size_t iterations;
    double throughput;                            /* runs a second, over all streams */
    double min, median, mean, p90, p95, p99, max; /* ms */
} tc_timings;

double tc_now_ms(void);

/* Why this thread's last measurement failed. */
const char *tc_bench_message(void);

/* Gives each context a thread. They warm up, then start the timed runs together. */
tercel_status tc_time_runs(tercel_context *const *contexts, size_t count,
                           const tc_bench_schedule *schedule, tc_timings *timings);

/* It refers to its context's plan, and lasts until that is described again. */
typedef struct tc_profile {
    const tercel_context *context;
    size_t runs;
    size_t step_count;
    double *step_ms; /* medians; the owner frees them */
    double total_ms;
} tc_profile;

/* Runs a context that was made for profiling about `runs` times. */
tercel_status tc_profile_measure(tercel_context *context, size_t runs, tc_profile *profile);

/* The most memory that this process has had resident. */
size_t tc_peak_rss_bytes(void);
