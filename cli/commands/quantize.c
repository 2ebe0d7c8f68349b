/* tercel quantize: calibrates a model on a folder of inputs, and saves it as int8 QDQ. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/base/claims.h"
#include "cli/base/interrupt.h"
#include "cli/commands/commands.h"
#include "cli/quantize/calibrate.h"
#include "cli/quantize/labelled.h"
#include "cli/quantize/samples.h"
#include "cli/quantize/summary.h"

typedef struct quantize_settings {
    const char *calibration, *output, *method, *preset, *annotations, *images;
    tc_amount percentile, max_change, max_drop;
    tc_list excluded;
    bool json;
    tc_input_settings inputs;
    tc_engine_settings engine;
} quantize_settings;

#define FIELD(name) offsetof(quantize_settings, name)

static const tc_flag flags[] = {
    {"calibration", "DIR", tc_flag_text, FIELD(calibration),
     "typical pictures or tensor files, in subfolders too"},
    {"output", "FILE", tc_flag_text, FIELD(output), "where the quantized model goes"},
    {"preset", "NAME", tc_flag_text, FIELD(preset),
     "prepare pictures as detect does (default: as the model shows)"},
    {"method", "auto|minmax|mse|percentile|entropy", tc_flag_text, FIELD(method),
     "how ranges are chosen (auto)"},
    {"percentile", "P", tc_flag_amount, FIELD(percentile),
     "for that method, which it implies (99.999)"},
    {"exclude", "NODE", tc_flag_repeated, FIELD(excluded),
     "leave these layers float; * and ? match; repeatable"},
    {"json", NULL, tc_flag_switch, FIELD(json), "print the report as JSON"},
    {0},
};

static const tc_flag accuracy_flags[] = {
    {"max-change", "PERCENT", tc_flag_amount, FIELD(max_change),
     "how far the results may be from the float model's (7)"},
    {"max-drop", "POINTS", tc_flag_amount, FIELD(max_drop),
     "instead: the mAP that may be lost on labelled pictures"},
    {"annotations", "PATH", tc_flag_text, FIELD(annotations),
     "their labels, as for eval; the report then gives mAP"},
    {"images", "DIR", tc_flag_text, FIELD(images), "their folder (default: that of --calibration)"},
    {0},
};

typedef struct job {
    const quantize_settings *settings;
    tercel_graph *graph;
    tercel_quantizer *quantizer;
    tc_labelled labelled;
    tc_task_display display;
    tc_quantize_summary summary;
    tc_exit stopped; /* by a callback */
} job;

static tercel_calibration chosen_method(const quantize_settings *s) {
    for (size_t i = 0; s->method && tc_method_names[i]; i++)
        if (strcmp(s->method, tc_method_names[i]) == 0) return (tercel_calibration)i;
    return s->percentile.given ? TERCEL_CALIBRATION_PERCENTILE : TERCEL_CALIBRATION_AUTO;
}

static bool has_labels(const quantize_settings *s) {
    return s->annotations || s->images;
}

static tercel_status stop_if(job *j, tc_exit status) {
    j->stopped = status;
    return status == TC_EXIT_OK ? TERCEL_OK : TERCEL_ERROR_CANCELLED;
}

static tercel_status show_progress(void *user, const char *task, size_t done, size_t total) {
    job *j = user;
    return stop_if(j, tc_show_task(&j->display, task, done, total));
}

static tercel_status keeps_map(void *user, tercel_graph *candidate, bool *passes) {
    job *j = user;
    double map = 0;
    const tc_exit status = tc_score_graph(&j->labelled, candidate, &map);
    *passes = j->summary.float_map - map <= j->settings->max_drop.value;
    return stop_if(j, status);
}

static tc_exit finish(job *j) {
    const tercel_status status = tercel_quantizer_finish(j->quantizer, &j->summary.report);
    tc_clear_progress();
    TC_NEED(j->stopped);
    if (status != TERCEL_OK) TC_NEED(tc_check_interrupt());
    if (status == TERCEL_ERROR_ACCURACY)
        return TC_STOP(TC_EXIT_DIFFERENT, "%s. Nothing was written; see %s", tercel_last_error(),
                       j->settings->max_drop.given ? "--max-drop" : "--max-change");
    return tc_from_library(status);
}

static tc_exit quantize(job *j) {
    const quantize_settings *s = j->settings;
    const tercel_quantize_options how = {
        TERCEL_INIT(tercel_quantize_options),
        .method = chosen_method(s),
        .percentile = s->percentile.value,
        .excluded_nodes = {(const char *const *)s->excluded.items, s->excluded.count},
        .max_change = s->max_change.value,
        .test = s->max_drop.given ? keeps_map : NULL,
        .progress = show_progress,
        .user = j};
    tc_engine_options engine;
    tc_read_engine_options(&s->engine, &engine);
    TC_NEED(
        tc_from_library(tercel_quantizer_create(j->graph, &engine.options, &how, &j->quantizer)));
    if (has_labels(s)) TC_NEED(tc_score_graph(&j->labelled, j->graph, &j->summary.float_map));
    if (s->max_drop.given && j->summary.float_map == 0)
        return TC_REFUSE(
            "the float model's mAP is 0, so no drop could show: check the labels with eval");
    TC_NEED(tc_calibrate(&(tc_calibration){.graph = j->graph,
                                           .quantizer = j->quantizer,
                                           .inputs = &s->inputs,
                                           .engine = &s->engine,
                                           .preset = s->preset,
                                           .display = &j->display}));
    TC_NEED(finish(j));
    if (has_labels(s)) TC_NEED(tc_score_graph(&j->labelled, j->graph, &j->summary.int8_map));
    TC_NEED(tc_save_graph(j->graph, s->output));
    j->summary.model = tercel_quantizer_model(j->quantizer);
    tc_print_quantize_summary(&j->summary, s->json);
    return TC_EXIT_OK;
}

static tc_exit quantize_graph(const quantize_settings *s, tercel_graph *graph,
                              size_t skipped_files) {
    job j = {.settings = s,
             .graph = graph,
             .labelled = {.request = {.annotations = s->annotations,
                                      .images = s->images ? s->images : s->calibration},
                          .engine = &s->engine,
                          .preset = s->preset},
             .summary = {.output = s->output,
                         .samples = s->inputs.files.count,
                         .skipped_files = skipped_files,
                         .float_map = NAN,
                         .int8_map = NAN}};
    const tc_exit status = quantize(&j);
    tc_free_labelled(&j.labelled);
    tercel_quantizer_free(j.quantizer);
    return status;
}

static tc_exit check_settings(const quantize_settings *s) {
    if (!s->calibration || !s->output)
        return TC_REFUSE("quantize needs --calibration DIR and --output FILE");
    if (s->percentile.given && s->percentile.value == 0)
        return TC_REFUSE("--percentile must be above 0");
    if (s->max_change.given && s->max_change.value == 0)
        return TC_REFUSE("--max-change must be above 0");
    if (s->max_drop.given && !has_labels(s))
        return TC_REFUSE("--max-drop needs labelled pictures: give --annotations and --images");
    if (s->max_drop.given && s->max_change.given)
        return TC_REFUSE("--max-drop takes the place of --max-change, so give only one");
    return TC_EXIT_OK;
}

static tc_exit quantize_file(quantize_settings *s, const char *path) {
    TC_NEED(check_settings(s));
    size_t skipped_files = 0;
    TC_NEED(tc_find_samples(s->calibration, &s->inputs.files, &skipped_files));
    TC_NEED(tc_claim_output(s->output));
    tercel_graph *graph = NULL;
    TC_NEED(tc_load_graph(path, &s->engine, &graph));
    const tc_exit status = quantize_graph(s, graph, skipped_files);
    tercel_graph_free(graph);
    return status;
}

static tc_exit quantize_main(char **arguments) {
    quantize_settings s = {0};
    const tc_flag_group groups[] = {{"Options", flags, &s},
                                    {"Accuracy", accuracy_flags, &s},
                                    {"Inputs", tc_input_flags, &s.inputs},
                                    {"Pictures", tc_picture_flags, &s.inputs.pictures},
                                    {"Engine", tc_engine_flags, &s.engine},
                                    {0}};
    tc_list operands = {0};
    tc_exit status = tc_parse_flags(&tc_quantize_command, groups, arguments, &operands);
    if (status == TC_EXIT_OK && operands.count > 1)
        status = TC_REFUSE("quantize takes one model; '%s' is extra", (char *)operands.items[1]);
    if (status == TC_EXIT_OK) status = quantize_file(&s, operands.items[0]);
    tc_list_clear(&s.inputs.files, free);
    tc_input_settings_free(&s.inputs);
    tc_list_clear(&s.excluded, NULL);
    tc_list_clear(&operands, NULL);
    return status;
}

const tc_command tc_quantize_command = {
    .name = "quantize",
    .operands = "MODEL",
    .summary = "Save a model as int8, keeping its results on a folder of inputs",
    .examples = "  tercel quantize detector.onnx --calibration photos --output int8.onnx\n"
                "  tercel quantize detector.onnx --calibration photos --output int8.onnx \\\n"
                "      --max-drop 0.5 --annotations val.json --images val\n"
                "  tercel quantize model.onnx --calibration photos --mean 127 --std 128 \\\n"
                "      --exclude '/head/*' --output int8.onnx\n",
    .main = quantize_main,
};
