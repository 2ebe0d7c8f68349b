/* Times repeated runs, on one or several contexts at once. */
#ifndef TC_CLI_TIMING_H
#define TC_CLI_TIMING_H

#include "cli/base/error.h"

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

/* Gives each context a thread. They warm up, then start the timed runs together. */
tc_exit tc_time_runs(tercel_context *const *contexts, size_t count,
                     const tc_bench_schedule *schedule, tc_timings *timings);

/* Sorts `values`, of which there is at least one, and interpolates as NumPy does. */
double tc_percentile(double *values, size_t count, double percent);

/* The most memory that this process has had resident. */
size_t tc_peak_rss_bytes(void);

#endif
