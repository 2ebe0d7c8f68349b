/* Times repeated runs, on one or several contexts at once. */
#pragma once

#include "tercel/vision.h"

/* What is repeated: a run of the context or, if that is a detector's, a detection in the frame. */
typedef struct tc_workload {
    tercel_context *context;
    tercel_detector *detector;
    const tercel_frame *frame;
} tc_workload;

tercel_status tc_run_workload(const tc_workload *work);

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

/* Gives each workload a thread. They warm up, then start the timed runs together. */
tercel_status tc_time_runs(const tc_workload *works, size_t count,
                           const tc_bench_schedule *schedule, tc_timings *timings);

/* It refers to its context's plan, and lasts until that is described again. */
typedef struct tc_profile {
    const tercel_context *context;
    size_t runs;
    size_t step_count;
    double *step_ms; /* medians; the owner frees them */
    double total_ms;
} tc_profile;

/* Runs it about `runs` times. Its context must have been made for profiling. */
tercel_status tc_profile_measure(const tc_workload *work, size_t runs, tc_profile *profile);

/* The most memory that this process has had resident. */
size_t tc_peak_rss_bytes(void);
