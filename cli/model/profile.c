/* Reports the times of steps. */
#include "cli/model/profile.h"

#include <stdlib.h>
#include <string.h>

#include "cli/base/drafts.h"
#include "cli/base/interrupt.h"
#include "cli/base/text.h"
#include "cli/model/plan.h"

tc_exit tc_from_bench(tercel_status status) {
    TC_NEED(tc_check_interrupt());
    return status == TERCEL_OK ? TC_EXIT_OK
                               : TC_STOP(tc_exit_for(status), "%s", tc_bench_message());
}

typedef struct kernel_total {
    const char *kernel;
    size_t steps;
    double ms, flops;
} kernel_total;

static int slowest_first(const void *a, const void *b) {
    const double x = ((const kernel_total *)a)->ms, y = ((const kernel_total *)b)->ms;
    return (x < y) - (x > y);
}

static kernel_total *total_by_kernel(const tc_profile *profile, size_t *count) {
    kernel_total *totals = tc_zeroed(profile->step_count, sizeof *totals);
    *count = 0;
    for (size_t i = 0; i < profile->step_count; i++) {
        const tercel_step_info *step = tercel_context_step(profile->context, i);
        kernel_total *total = totals;
        while (total < totals + *count && strcmp(total->kernel, step->kernel) != 0) total++;
        if (total == totals + *count) totals[(*count)++].kernel = step->kernel;
        total->steps++;
        total->ms += profile->step_ms[i];
        total->flops += step->flops;
    }
    qsort(totals, *count, sizeof *totals, slowest_first);
    return totals;
}

static double gflops(double flops, double ms) {
    return ms > 0 ? flops / ms / 1e6 : 0;
}

static void time_cells(tc_table *table, const tc_profile *profile, double ms, double flops) {
    tc_table_cell(table, "%.3f", ms);
    tc_table_cell(table, "%.1f", profile->total_ms > 0 ? 100 * ms / profile->total_ms : 0);
    if (flops > 0)
        tc_table_cell(table, "%.1f", gflops(flops, ms));
    else
        tc_table_cell(table, "%s", "");
}

void tc_profile_print(const tc_profile *profile) {
    tc_print_line("By step: medians of %s with timers, after the timed ones",
                  tc_counted(profile->runs, "run").text);
    tc_table table = tc_table_start(TC_STEP_ALIGNMENTS "rrr", TC_STEP_HEADINGS "|ms|%|GFLOP/s");
    double flops = 0;
    for (size_t i = 0; i < profile->step_count; i++) {
        const tercel_step_info *step = tercel_context_step(profile->context, i);
        tc_step_cells(&table, i, step);
        time_cells(&table, profile, profile->step_ms[i], step->flops);
        flops += step->flops;
    }
    tc_table_finish(&table);

    tc_print_line("%s", "");
    tc_print_line("By kernel");
    size_t count = 0;
    kernel_total *totals = total_by_kernel(profile, &count);
    const kernel_total all = {
        .kernel = "total", .steps = profile->step_count, .ms = profile->total_ms, .flops = flops};
    table = tc_table_start("lrrrr", "kernel|steps|ms|%|GFLOP/s");
    for (size_t i = 0; i <= count; i++) {
        const kernel_total *total = i < count ? &totals[i] : &all;
        tc_table_cell(&table, "%s", total->kernel);
        tc_table_cell(&table, "%zu", total->steps);
        time_cells(&table, profile, total->ms, total->flops);
    }
    tc_table_finish(&table);
    free(totals);
}

double tc_profile_preset_share(const tc_profile *profile) {
    static const char prefix[] = "preset/";
    double ms = 0;
    for (size_t i = 0; i < profile->step_count; i++)
        if (strncmp(tercel_context_step(profile->context, i)->name, prefix, strlen(prefix)) == 0)
            ms += profile->step_ms[i];
    return profile->total_ms > 0 ? ms / profile->total_ms : 0;
}

static void append_timed(json_t *list, json_t *entry, double ms, double flops) {
    json_object_set_new(entry, "ms", tc_json_number(ms));
    json_object_set_new(entry, "gflops", tc_json_number(gflops(flops, ms)));
    json_array_append_new(list, entry);
}

void tc_profile_to_json(const tc_profile *profile, json_t *object) {
    json_t *steps = json_array(), *kernels = json_array();
    for (size_t i = 0; i < profile->step_count; i++) {
        const tercel_step_info *step = tercel_context_step(profile->context, i);
        append_timed(steps, tc_step_to_json(step), profile->step_ms[i], step->flops);
    }
    size_t count = 0;
    kernel_total *totals = total_by_kernel(profile, &count);
    for (const kernel_total *total = totals; total < totals + count; total++)
        append_timed(kernels,
                     json_pack("{so so}", "kernel", tc_json_text(total->kernel), "steps",
                               tc_json_count(total->steps)),
                     total->ms, total->flops);
    free(totals);
    json_object_set_new(object, "profile", steps);
    json_object_set_new(object, "kernels", kernels);
}

tc_exit tc_profile_save_trace(const tc_profile *profile, const char *path) {
    tc_new_file file;
    TC_NEED(tc_new_file_open(path, &file));
    json_t *events = json_array();
    for (size_t i = 0; i < profile->step_count; i++) {
        const tercel_step_info *step = tercel_context_step(profile->context, i);
        json_array_append_new(events,
                              json_pack("{so so ss si si so so so}", "name",
                                        tc_json_text(*step->name ? step->name : step->op), "cat",
                                        tc_json_text(step->op), "ph", "X", "pid", 1, "tid", 1, "ts",
                                        tc_json_number(1e3 * step->start_ms), "dur",
                                        tc_json_number(1e3 * step->duration_ms), "args",
                                        tc_step_to_json(step)));
    }
    json_t *trace = json_pack("{so ss}", "traceEvents", events, "displayTimeUnit", "ms");
    const int result = json_dumpf(trace, file.stream, JSON_REAL_PRECISION(12));
    json_decref(trace);
    return tc_new_file_close(&file, result ? TC_REFUSE("cannot write %s", path) : TC_EXIT_OK);
}
