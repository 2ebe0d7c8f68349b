/* tercel bench: load time, latency, throughput and peak memory; on a simulated GPU, counts. */
#include <math.h>
#include <stdlib.h>

#include "bench/tool/timing.h"
#include "cli/base/claims.h"
#include "cli/base/interrupt.h"
#include "cli/base/text.h"
#include "cli/commands/commands.h"
#include "cli/detect/sample_frame.h"
#include "cli/model/detector.h"
#include "cli/model/feed.h"
#include "cli/model/pinned.h"
#include "cli/model/plan.h"
#include "cli/model/profile.h"
#include "cli/model/session.h"

enum { DEFAULT_WARMUP_MS = 200, DEFAULT_SECONDS = 3, DEFAULT_ITERATIONS = 10 };
enum { PROFILE_MS = 1000, MIN_PROFILE_RUNS = 3, MAX_PROFILE_RUNS = 50 };
enum { MAX_CONTEXTS = 256 };
enum { SIMULATED_RUNS = 2 }; /* the second shows what a repeated run does */

typedef struct bench_settings {
    tc_engine_settings engine;
    tc_input_settings inputs;
    tc_detector_settings detector;
    tc_amount warmup_ms;
    tc_amount seconds;
    size_t iterations;
    size_t streams;
    const char *trace;
    bool detect;
    bool profile;
    bool json;
} bench_settings;

#define FIELD(name) offsetof(bench_settings, name)

static const tc_flag bench_flags[] = {
    {"detect", NULL, tc_flag_switch, FIELD(detect),
     "time a detector from a frame's pixels to its boxes"},
    {"warmup", "MS", tc_flag_amount, FIELD(warmup_ms),
     "run untimed for this long first (default 200)"},
    {"duration", "S", tc_flag_amount, FIELD(seconds),
     "time runs for at least this long (default 3)"},
    {"iterations", "N", tc_flag_count, FIELD(iterations), "and at least this many (default 10)"},
    {"streams", "N", tc_flag_count, FIELD(streams),
     "contexts that run at once, sharing the threads"},
    {"profile", NULL, tc_flag_switch, FIELD(profile), "add tables of time by step and by kernel"},
    {"trace", "FILE.json", tc_flag_text, FIELD(trace),
     "save one run's steps for Perfetto or Chrome"},
    {"json", NULL, tc_flag_switch, FIELD(json), "print the results as JSON"},
    {0},
};

typedef struct benchmark {
    const bench_settings *settings;
    const char *path;
    const tercel_model *model; /* with --detect, it is the first detector's */
    tc_feed feed;
    tc_sample_frame sample;
    tercel_frame frame; /* the sample's, perhaps in pinned memory */
    tc_list pinned;
    tc_workload works[MAX_CONTEXTS]; /* one for each stream, then one for profiling */
    double load_ms;
    tc_timings timings;
    size_t peak_rss_bytes;
    tc_profile profile;
} benchmark;

static tc_exit run_once(const tc_workload *work) {
    const tercel_status status = tc_run_workload(work);
    TC_NEED(tc_check_interrupt());
    return tc_from_library(status);
}

static tc_exit add_context(benchmark *bench, tc_workload *work, bool profile) {
    TC_NEED(tc_open_context(bench->model, &bench->settings->engine, profile, &work->context));
    TC_NEED(tc_feed_bind(&bench->feed, work->context));
    return tc_from_library(tercel_context_prepare(work->context));
}

/* A detector is planned by its first frame. */
static tc_exit add_detector(benchmark *bench, tc_workload *work, bool profile) {
    if (!work->detector)
        TC_NEED(tc_clone_detector(bench->works[0].detector, &bench->settings->engine, profile,
                                  &work->detector));
    work->context = tercel_detector_context(work->detector);
    work->frame = &bench->frame;
    return run_once(work);
}

static tc_exit add_workload(benchmark *bench, size_t index, bool profile) {
    return (bench->settings->detect ? add_detector : add_context)(bench, &bench->works[index],
                                                                  profile);
}

static tc_exit load(benchmark *bench) {
    const bench_settings *s = bench->settings;
    if (!s->detect) return tc_load_model(bench->path, &s->engine, (tercel_model **)&bench->model);
    TC_NEED(tc_load_detector(bench->path, &s->engine, &s->detector, &bench->works[0].detector));
    bench->model = tercel_detector_model(bench->works[0].detector);
    return TC_EXIT_OK;
}

static bool is_on_gpu(const benchmark *bench) {
    return tercel_context_stream(bench->works[0].context) != NULL;
}

static tc_exit read_frame(benchmark *bench) {
    const tc_list *files = &bench->settings->inputs.files;
    TC_NEED(tc_sample_frame_open(files->count ? files->items[0] : NULL, &bench->sample));
    bench->frame = bench->sample.frame;
    return TC_EXIT_OK;
}

static tc_exit read_inputs(benchmark *bench) {
    const tc_input_settings *inputs = &bench->settings->inputs;
    if (bench->settings->detect) return read_frame(bench);
    TC_NEED(tc_feed_open(bench->model, inputs, TC_MISSING_RANDOM, &bench->feed));
    TC_NEED(tc_feed_next(&bench->feed));
    if (tc_feed_has_more(&bench->feed))
        return TC_REFUSE("bench repeats one run, and these files make several");
    tc_feed_drop_photos(&bench->feed);
    return TC_EXIT_OK;
}

/* The load time covers the model, one context and its plan, and leaves out reading the inputs. */
static tc_exit get_ready(benchmark *bench) {
    double start_ms = tc_now_ms();
    TC_NEED(load(bench));
    bench->load_ms = tc_now_ms() - start_ms;
    TC_NEED(read_inputs(bench));
    start_ms = tc_now_ms();
    TC_NEED(add_workload(bench, 0, false));
    bench->load_ms += tc_now_ms() - start_ms;
    for (size_t i = 1; i < bench->settings->streams; i++) TC_NEED(add_workload(bench, i, false));
    return TC_EXIT_OK;
}

/* Runs each stream once, which shows the sizes of its outputs. */
static tc_exit pin_host_memory(benchmark *bench) {
    const bench_settings *settings = bench->settings;
    if (settings->detect) TC_NEED(tc_pin_frame(bench->model, &bench->frame, &bench->pinned));
    for (const tc_workload *work = bench->works; work < bench->works + settings->streams; work++) {
        TC_NEED(run_once(work));
        if (!settings->detect) TC_NEED(tc_pin_tensors(&bench->feed, work->context, &bench->pinned));
    }
    return TC_EXIT_OK;
}

static const char *preset_of(const benchmark *bench) {
    return tercel_detector_describe(bench->works[0].detector)->preset;
}

static void print_setup(const benchmark *bench) {
    char *device = tc_device_text(bench->model);
    tc_print_line("model        %s", bench->path);
    tc_print_line("device       %s", device);
    free(device);
    if (bench->settings->detect) {
        const tc_sample_frame *sample = &bench->sample;
        tc_print_line("preset       %s", preset_of(bench));
        tc_print_line("frame        %zux%zu RGB, %s", sample->frame.width, sample->frame.height,
                      sample->read ? sample->read->path : "random");
    }
    for (size_t i = 0; i < bench->feed.ports.count; i++) {
        const tc_input *input = &bench->feed.inputs[i];
        if (!input->array) continue;
        const tercel_tensor *tensor = &input->array->view;
        tc_print_line("input        %s: %s %s%s", bench->feed.ports.items[i].name,
                      tercel_type_name(tensor->type),
                      tc_shape_text(tensor->rank, tensor->shape).text,
                      input->invented ? ", random" : "");
    }
}

static json_t *setup_to_json(const benchmark *bench) {
    json_t *document = json_pack("{so}", "model", tc_json_text(bench->path));
    tc_device_to_json(bench->model, document);
    json_object_set_new(document, "streams", tc_json_count(bench->settings->streams));
    json_object_set_new(document, "iterations", tc_json_count(bench->timings.iterations));
    if (!bench->settings->detect) return document;
    json_object_set_new(document, "preset", tc_json_text(preset_of(bench)));
    json_object_set_new(document, "width", tc_json_count(bench->sample.frame.width));
    json_object_set_new(document, "height", tc_json_count(bench->sample.frame.height));
    return document;
}

static void print_timings(const benchmark *bench) {
    const tc_timings *ms = &bench->timings;
    print_setup(bench);
    tc_print_line("load         %.1f ms", bench->load_ms);
    tc_print_line("latency      %.3f ms/inference, the median of %s", ms->median,
                  tc_counted(ms->iterations, "run").text);
    tc_print_line("             min %.3f, mean %.3f, p90 %.3f, p95 %.3f, p99 %.3f, max %.3f",
                  ms->min, ms->mean, ms->p90, ms->p95, ms->p99, ms->max);
    tc_print_line("throughput   %.1f inferences/s on %s", ms->throughput,
                  tc_counted(bench->settings->streams, "stream").text);
    if (bench->settings->detect)
        tc_print_line("outside      %.1f%% of the steps' time is outside the network",
                      100 * tc_profile_preset_share(&bench->profile));
    tc_print_line("peak memory  %s", tc_bytes_text(bench->peak_rss_bytes).text);
    if (!bench->settings->profile) return;
    tc_print_line("%s", "");
    tc_profile_print(&bench->profile);
}

static json_t *timings_to_json(const benchmark *bench) {
    const tc_timings *ms = &bench->timings;
    json_t *document = setup_to_json(bench);
    json_object_set_new(document, "load_ms", tc_json_number(bench->load_ms));
    json_object_set_new(document, "throughput", tc_json_number(ms->throughput));
    json_object_set_new(document, "peak_rss_bytes", tc_json_count(bench->peak_rss_bytes));
    json_object_set_new(document, "latency_ms",
                        json_pack("{sf sf sf sf sf sf sf}", "min", ms->min, "median", ms->median,
                                  "mean", ms->mean, "p90", ms->p90, "p95", ms->p95, "p99", ms->p99,
                                  "max", ms->max));
    if (bench->settings->detect)
        json_object_set_new(document, "outside_network",
                            tc_json_number(tc_profile_preset_share(&bench->profile)));
    if (bench->settings->profile) tc_profile_to_json(&bench->profile, document);
    return document;
}

/* On a context of its own, so that its timers and memory stay out of the figures. */
static tc_exit profile_steps(benchmark *bench) {
    const bench_settings *settings = bench->settings;
    const double runs = fmin(PROFILE_MS / bench->timings.median, (double)bench->timings.iterations);
    TC_NEED(add_workload(bench, settings->streams, true));
    TC_NEED(tc_from_bench(tc_profile_measure(
        &bench->works[settings->streams],
        (size_t)fmin(fmax(runs, MIN_PROFILE_RUNS), MAX_PROFILE_RUNS), &bench->profile)));
    return settings->trace ? tc_profile_save_trace(&bench->profile, settings->trace) : TC_EXIT_OK;
}

static tc_exit report_timings(benchmark *bench) {
    const bench_settings *settings = bench->settings;
    const tc_bench_schedule schedule = {tc_amount_or(settings->warmup_ms, DEFAULT_WARMUP_MS),
                                        1e3 * tc_amount_or(settings->seconds, DEFAULT_SECONDS),
                                        settings->iterations ? settings->iterations
                                                             : DEFAULT_ITERATIONS};
    if (is_on_gpu(bench)) TC_NEED(pin_host_memory(bench));
    TC_NEED(
        tc_from_bench(tc_time_runs(bench->works, settings->streams, &schedule, &bench->timings)));
    bench->peak_rss_bytes = tc_peak_rss_bytes();
    if (settings->profile || settings->trace || settings->detect) TC_NEED(profile_steps(bench));
    if (settings->json) tc_json_finish(timings_to_json(bench));
    if (!settings->json) print_timings(bench);
    return TC_EXIT_OK;
}

static void print_counts(const benchmark *bench, const tercel_plan_info *plan) {
    print_setup(bench);
    tc_print_line("runs         %zu; a simulated device gives counts, not times",
                  bench->timings.iterations);
    tc_print_line("last run     %s; graph launches %zu, direct steps %zu, host syncs %zu",
                  tc_counted(plan->step_count, "step").text, plan->graph_launches,
                  plan->direct_steps, plan->host_syncs);
    tc_print_line("on the GPU   launches %zu, memory traffic %s", plan->launches,
                  tc_bytes_text(plan->device_bytes).text);
    tc_print_line("arena        %s", tc_bytes_text(plan->arena_bytes).text);
    if (bench->settings->profile) tc_print_steps(bench->works[0].context, plan);
}

static json_t *counts_to_json(const benchmark *bench, const tercel_plan_info *plan) {
    json_t *document = setup_to_json(bench);
    tc_plan_to_json(plan, document);
    json_object_set_new(document, "step_count", tc_json_count(plan->step_count));
    json_object_set_new(document, "graph_launches", tc_json_count(plan->graph_launches));
    json_object_set_new(document, "direct_steps", tc_json_count(plan->direct_steps));
    if (bench->settings->profile)
        json_object_set_new(document, "profile", tc_steps_to_json(bench->works[0].context, plan));
    return document;
}

static tc_exit report_counts(benchmark *bench) {
    const bench_settings *settings = bench->settings;
    if (settings->trace) return TC_REFUSE("--trace needs times, and a simulated device has none");
    const size_t runs = (size_t)fmax(SIMULATED_RUNS, (double)settings->iterations);
    TC_NEED(pin_host_memory(bench));
    for (size_t i = settings->streams; i < runs * settings->streams; i++)
        TC_NEED(run_once(&bench->works[i % settings->streams]));
    bench->timings.iterations = runs * settings->streams;
    const tercel_plan_info *plan = NULL;
    TC_NEED(tc_from_library(tercel_context_plan(bench->works[0].context, &plan)));
    if (settings->json) tc_json_finish(counts_to_json(bench, plan));
    if (!settings->json) print_counts(bench, plan);
    return TC_EXIT_OK;
}

static tc_exit check_settings(const bench_settings *s) {
    const tc_picture_settings *p = &s->inputs.pictures;
    if (s->streams >= MAX_CONTEXTS)
        return TC_REFUSE("--streams: expected at most %d", MAX_CONTEXTS - 1);
    if (!s->detect && (s->detector.preset || s->detector.labels || s->detector.max_detections))
        return TC_REFUSE("--preset, --labels and --max-detections need --detect");
    if (!s->detect) return TC_EXIT_OK;
    if (s->inputs.files.count > 1) return TC_REFUSE("bench --detect repeats one picture");
    if (s->inputs.inputs.count || s->inputs.shapes.count || p->resize.given || p->crop.given ||
        p->letterbox || p->bgr || p->mean.given || p->std.given || p->scale.given)
        return TC_REFUSE(
            "--detect takes no flags for inputs or pictures: the preset decides those");
    return TC_EXIT_OK;
}

static void free_benchmark(benchmark *bench) {
    const bool detects = bench->settings->detect;
    free(bench->profile.step_ms);
    for (size_t i = 0; i <= bench->settings->streams; i++) {
        tercel_detector_free(bench->works[i].detector);
        if (!detects) tercel_context_free(bench->works[i].context);
    }
    tc_free_pinned(&bench->pinned);
    tc_sample_frame_close(&bench->sample);
    tc_feed_close(&bench->feed);
    if (!detects) tercel_model_free((tercel_model *)bench->model);
}

static tc_exit bench_model(const bench_settings *settings, const char *path) {
    TC_NEED(check_settings(settings));
    TC_NEED(tc_claim_output(settings->trace));
    benchmark bench = {.settings = settings, .path = path};
    tc_exit status = get_ready(&bench);
    if (status == TC_EXIT_OK)
        status = tercel_model_device(bench.model)->simulated ? report_counts(&bench)
                                                             : report_timings(&bench);
    free_benchmark(&bench);
    return status;
}

static tc_exit bench_main(char **arguments) {
    bench_settings settings = {.streams = 1, .engine.given_inputs = &settings.inputs.names};
    const tc_flag_group groups[] = {
        {"Options", bench_flags, &settings},
        {"Inputs (those not given are random)", tc_input_flags, &settings.inputs},
        {"Pictures", tc_picture_flags, &settings.inputs.pictures},
        {"With --detect", tc_detector_flags, &settings.detector},
        {"Engine", tc_engine_flags, &settings.engine},
        {0}};
    tc_exit status = tc_parse_flags(&tc_bench_command, groups, arguments, &settings.inputs.files);
    if (status == TC_EXIT_OK)
        status = bench_model(&settings, tc_list_take_first(&settings.inputs.files));
    tc_input_settings_free(&settings.inputs);
    return status;
}

const tc_command tc_bench_command = {
    .name = "bench",
    .operands = "MODEL [FILE...]",
    .summary = "Measure load time, ms/inference, throughput and peak memory",
    .examples = "  tercel bench detector.onnx\n"
                "  tercel bench detector.onnx photo.jpg --threads 2 --profile\n"
                "  tercel bench --detect yolo11n.onnx\n"
                "  tercel bench detector.onnx --shapes images:8x3x640x640 --streams 2 --json\n",
    .main = bench_main,
};
