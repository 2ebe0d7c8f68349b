/* Loads, runs, judges and times a model under test. */
#include "cli/check/checker.h"

#include <stdlib.h>

#include "bench/tool/timing.h"
#include "cli/model/profile.h"

/* The graph comes first, so that the files of a model that cannot run are claimed too. */
static tc_exit load(const char *model_path, tc_checker *check) {
    const tc_engine_settings *engine = &check->settings->engine;
    tercel_graph *graph = NULL;
    const tercel_graph_info *info = NULL;
    tc_engine_settings unread = *engine;
    unread.map_external_data = true; /* nothing looks at the graph's weights */
    TC_NEED(tc_load_graph(model_path, &unread, &graph));
    tc_exit status = tc_load_model(model_path, engine, &check->model);
    if (status == TC_EXIT_OK) status = tc_from_library(tercel_graph_describe(graph, &info));
    if (status == TC_EXIT_OK)
        tercel_tolerance_for_graph(info, tercel_model_device(check->model)->precision,
                                   &check->tolerance);
    tercel_graph_free(graph);
    return status;
}

tc_exit tc_checker_open(const char *model_path, const tc_check_settings *settings, json_t *result,
                        tc_checker *check) {
    const tc_tolerance *given = &settings->tolerance;
    *check = (tc_checker){.settings = settings, .result = result};
    check->tolerance = (tercel_tolerance){
        TERCEL_INIT(tercel_tolerance), .rtol = given->rtol.given ? &given->rtol.value : NULL,
        .atol = given->atol.given ? &given->atol.value : NULL,
        .ptol = given->ptol.given ? &given->ptol.value : NULL, .shape_only = given->shape_only};
    TC_NEED(load(model_path, check));
    tc_device_to_json(check->model, result);
    return tc_open_context(check->model, &settings->engine, false, &check->context);
}

static void record_verdict(tc_checker *check, const char *data_set, const char *name,
                           const tercel_verdict *verdict) {
    const double mean = verdict->elements ? verdict->error_sum / (double)verdict->elements : 0;
    check->differs |= !verdict->passed;
    json_array_append_new(json_object_get(check->result, "outputs"),
                          json_pack("{so? so sb so so so so so?}", "data_set",
                                    data_set ? tc_json_text(data_set) : NULL, "name",
                                    tc_json_text(name), "passed", verdict->passed, "max_error",
                                    tc_json_number(verdict->max_error), "mean_error",
                                    tc_json_number(mean), "missed", tc_json_count(verdict->missed),
                                    "elements", tc_json_count(verdict->elements), "remark",
                                    *verdict->remark ? tc_json_text(verdict->remark) : NULL));
}

static tc_exit judge_run(tc_checker *check, const char *data_set,
                         const tercel_tensor *const *by_output) {
    const size_t outputs = tercel_model_output_count(check->model);
    tercel_verdict *verdicts = tc_zeroed(outputs, sizeof *verdicts);
    const tc_exit status = tc_from_library(
        tercel_context_verify(check->context, &check->tolerance, by_output, verdicts));
    for (size_t i = 0; status == TC_EXIT_OK && i < outputs; i++)
        if (by_output[i])
            record_verdict(check, data_set, tercel_model_output(check->model, i)->name,
                           &verdicts[i]);
    free(verdicts);
    return status;
}

static tc_exit time_runs(const tc_checker *check) {
    static const tc_bench_schedule brief = {.warmup_ms = 50, .duration_ms = 250, .iterations = 5};
    if (!check->settings->perf || tercel_model_device(check->model)->simulated ||
        json_object_get(check->result, "ms_per_inference"))
        return TC_EXIT_OK;
    tc_timings timings;
    TC_NEED(tc_from_bench(
        tc_time_runs(&(tc_workload){.context = check->context}, 1, &brief, &timings)));
    json_object_set_new(check->result, "ms_per_inference", tc_json_number(timings.median));
    return TC_EXIT_OK;
}

tc_exit tc_checker_run(tc_checker *check, const char *data_set, const tercel_tensor *const *want) {
    TC_NEED(tc_run_context(check->context));
    TC_NEED(judge_run(check, data_set, want));
    return time_runs(check);
}

tc_exit tc_checker_close(tc_checker *check, tc_exit status) {
    tercel_context_free(check->context);
    tercel_model_free(check->model);
    return status == TC_EXIT_OK && check->differs ? TC_EXIT_DIFFERENT : status;
}
