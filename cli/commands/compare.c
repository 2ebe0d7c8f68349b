/* tercel compare: holds one way of running a model to another, or to saved tensors; or a
 * quantized file to its float one. */
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "cli/accuracy/differences.h"
#include "cli/base/claims.h"
#include "cli/base/drafts.h"
#include "cli/base/interrupt.h"
#include "cli/base/text.h"
#include "cli/commands/commands.h"
#include "cli/data/npz.h"
#include "cli/model/feed.h"
#include "cli/model/sides.h"
#include "cli/quantize/harm.h"

typedef struct compare_settings {
    tc_engine_settings engine;
    tc_input_settings inputs;
    tc_side_settings sides;
    const char *against, *report, *case_folder, *preset;
    tc_amount max_change, atol, rtol, output_rtol, iou, min_score;
    bool bisect, json;
} compare_settings;

#define FIELD(name) offsetof(compare_settings, name)

static const tc_flag compare_flags[] = {
    {"devices", "A,B", tc_flag_devices, FIELD(sides.devices),
     "hold B to A (default: --device to ref)"},
    {"precisions", "A,B", tc_flag_precisions, FIELD(sides.precisions),
     "likewise (default: --precision to fp32)"},
    {"against", "FILE.npz", tc_flag_text, FIELD(against),
     "hold it to another runtime's tensors instead"},
    {"bisect", NULL, tc_flag_switch, FIELD(bisect),
     "find the optimization that makes the outputs differ"},
    {"save-case", "FOLDER", tc_flag_text, FIELD(case_folder),
     "save the first wrong node as a case for verify"},
    {"report", "FILE.html", tc_flag_text, FIELD(report), "save a page that plots error by layer"},
    {"json", NULL, tc_flag_switch, FIELD(json), "print the results as JSON"},
    {0},
};

static const tc_flag tolerance_flags[] = {
    {"rtol", "X", tc_flag_amount, FIELD(rtol),
     "of a tensor's largest value (default 1e-4; 5e-3 below fp32)"},
    {"atol", "X", tc_flag_amount, FIELD(atol), "added to that (default 1e-6)"},
    {"output-rtol", "X", tc_flag_amount, FIELD(output_rtol),
     "for the model's outputs (default: 10 times --rtol)"},
    {"iou", "X", tc_flag_amount, FIELD(iou), "at which detections match (default 0.9)"},
    {"min-score", "X", tc_flag_amount, FIELD(min_score),
     "below which one needs no match (default 0.25)"},
    {0},
};

static const tc_flag quantized_flags[] = {
    {"max-change", "PERCENT", tc_flag_amount, FIELD(max_change),
     "how far its results may be from the float model's (7)"},
    {"preset", "NAME", tc_flag_text, FIELD(preset), "as for detect (default: as the model shows)"},
    {0},
};

typedef struct comparer {
    const compare_settings *settings;
    const char *path;
    tercel_graph *graph;
    tercel_model *model; /* tells the feed of the inputs */
    tc_feed feed;
    tc_list input_names, inputs;
    tc_npz_reader *saved;
    tc_array *last_saved;
    tc_exit stopped; /* by a callback */
    size_t percent_shown;
    const tercel_comparison *comparison;
} comparer;

static tercel_status stop_if(comparer *c, tc_exit status) {
    c->stopped = status;
    return status == TC_EXIT_OK ? TERCEL_OK : TERCEL_ERROR_CANCELLED;
}

static tercel_status look_up(void *user, const char *name, const tercel_tensor **tensor) {
    comparer *c = user;
    tc_array_free(c->last_saved);
    const tc_exit status = tc_npz_read(c->saved, name, &c->last_saved);
    *tensor = c->last_saved ? &c->last_saved->view : NULL;
    return stop_if(c, tc_about(c->settings->against, status));
}

static tercel_status show_progress(void *user, size_t done, size_t total) {
    comparer *c = user;
    const size_t percent = total ? 100 * done / total : 0;
    if (percent != c->percent_shown && isatty(STDERR_FILENO))
        fprintf(stderr, percent < 100 ? "%3zu%%\r" : "    \r", percent);
    c->percent_shown = percent;
    return stop_if(c, tc_check_interrupt());
}

/* Random inputs would not be those that saved tensors came from, which may be saved with them. */
static tc_exit read_inputs(comparer *c) {
    const compare_settings *s = c->settings;
    TC_NEED(tc_feed_open(c->model, &s->inputs, s->against ? TC_MISSING_REFUSED : TC_MISSING_RANDOM,
                         &c->feed));
    if (!s->against || s->inputs.files.count) TC_NEED(tc_feed_next(&c->feed));
    if (tc_feed_has_more(&c->feed))
        return TC_REFUSE("compare makes one run, so %s is extra",
                         (const char *)s->inputs.files.items[c->feed.next_file]);
    for (size_t i = 0; i < c->feed.ports.count; i++) {
        const tc_input *input = &c->feed.inputs[i];
        if (!input->array) continue;
        if (input->invented) tc_note("input '%s' is random", c->feed.ports.items[i].name);
        tc_list_add(&c->input_names, (void *)c->feed.ports.items[i].name);
        tc_list_add(&c->inputs, &input->array->view);
    }
    return TC_EXIT_OK;
}

static const double *if_given(const tc_amount *amount) {
    return amount->given ? &amount->value : NULL;
}

static tc_exit compare(comparer *c, const tercel_options *subject) {
    const compare_settings *s = c->settings;
    const tc_engine_settings engine = tc_reference_of(&s->sides, &s->engine);
    tc_engine_options reference;
    tc_read_engine_options(&engine, &reference);
    const char *case_draft = NULL;
    if (s->case_folder) TC_NEED(tc_draft_path(s->case_folder, &case_draft));
    const tercel_compare_spec spec = {TERCEL_INIT(tercel_compare_spec),
                                      .options = subject,
                                      .reference = s->against ? NULL : &reference.options,
                                      .saved = s->against ? look_up : NULL,
                                      .input_names = (const char *const *)c->input_names.items,
                                      .inputs = (const tercel_tensor *const *)c->inputs.items,
                                      .input_count = c->inputs.count,
                                      .atol = if_given(&s->atol),
                                      .rtol = if_given(&s->rtol),
                                      .output_rtol = if_given(&s->output_rtol),
                                      .iou = if_given(&s->iou),
                                      .min_score = if_given(&s->min_score),
                                      .bisect = s->bisect,
                                      .case_folder = case_draft,
                                      .time_limit_ms = s->engine.time_limit_ms.value,
                                      .progress = show_progress,
                                      .user = c};
    const tercel_status status = tercel_compare(c->graph, &spec, &c->comparison);
    return c->stopped ? c->stopped : tc_from_library(status);
}

static tc_exit check_settings(const compare_settings *s) {
    if (s->max_change.given || s->preset)
        return TC_REFUSE("--max-change and --preset are for a second, quantized model");
    if (s->against && tc_sides_are_given(&s->sides))
        return TC_REFUSE("--against takes the reference's place: use --device and --precision");
    TC_NEED(tc_check_sides(&s->sides, &s->engine));
    tc_announce_drafts();
    TC_NEED(tc_claim_output(s->report));
    return tc_claim_case_folder(s->case_folder);
}

static tc_exit save_report(const comparer *c) {
    const char *draft = NULL;
    TC_NEED(tc_draft_path(c->settings->report, &draft));
    return tc_from_library(tercel_comparison_save(c->comparison, c->path, draft));
}

static tc_exit compare_and_report(comparer *c) {
    const compare_settings *s = c->settings;
    const tc_engine_settings engine = tc_subject_of(&s->sides, &s->engine);
    tc_engine_options subject;
    tc_read_engine_options(&engine, &subject);
    TC_NEED(check_settings(s));
    if (s->against) TC_NEED(tc_about(s->against, tc_npz_reader_open(s->against, &c->saved)));
    TC_NEED(tc_load_graph(c->path, &engine, &c->graph));
    TC_NEED(tc_about(
        c->path, tc_from_library(tercel_model_from_graph(c->graph, &subject.options, &c->model))));
    tc_announce_device(c->model, &engine);
    TC_NEED(read_inputs(c));
    TC_NEED(compare(c, &subject.options));
    if (s->json)
        tc_json_finish(tc_comparison_to_json(c->path, c->comparison));
    else
        tc_print_comparison(c->path, c->comparison);
    if (s->report) TC_NEED(save_report(c));
    return c->comparison->agree ? TC_EXIT_OK : TC_STOP(TC_EXIT_DIFFERENT, "the results differ");
}

static tc_exit compare_model(const compare_settings *settings, const char *path) {
    comparer c = {settings, path};
    const tc_exit status = compare_and_report(&c);
    tercel_comparison_free(c.comparison);
    tc_array_free(c.last_saved);
    tc_npz_reader_close(c.saved);
    tc_list_clear(&c.input_names, NULL);
    tc_list_clear(&c.inputs, NULL);
    tc_feed_close(&c.feed);
    tercel_model_free(c.model);
    tercel_graph_free(c.graph);
    return status;
}

static bool starts_with_model(const tc_list *files) {
    const char *extension = files->count ? strrchr(files->items[0], '.') : NULL;
    return extension && strcasecmp(extension, ".onnx") == 0;
}

static tc_exit compare_quantized(compare_settings *s, const char *path) {
    if (s->against || s->report || s->case_folder || s->bisect || tc_sides_are_given(&s->sides) ||
        s->atol.given || s->rtol.given || s->output_rtol.given || s->iou.given ||
        s->min_score.given)
        return TC_REFUSE("two models are compared by their results alone, so of the options and "
                         "tolerances only --json and --max-change apply");
    if (s->max_change.given && s->max_change.value == 0)
        return TC_REFUSE("--max-change must be above 0");
    return tc_compare_quantized(
        &(tc_harm_request){.float_path = path,
                           .int8_path = tc_list_take_first(&s->inputs.files),
                           .preset = s->preset,
                           .inputs = &s->inputs,
                           .engine = &s->engine,
                           .max_change = s->max_change.value,
                           .json = s->json});
}

static tc_exit compare_operands(compare_settings *s) {
    const char *path = tc_list_take_first(&s->inputs.files);
    return starts_with_model(&s->inputs.files) ? compare_quantized(s, path)
                                               : compare_model(s, path);
}

static tc_exit compare_main(char **arguments) {
    compare_settings settings = {.engine.given_inputs = &settings.inputs.names};
    const tc_flag_group groups[] = {{"Options", compare_flags, &settings},
                                    {"Tolerances", tolerance_flags, &settings},
                                    {"A quantized model", quantized_flags, &settings},
                                    {"Inputs (default: random)", tc_input_flags, &settings.inputs},
                                    {"Pictures", tc_picture_flags, &settings.inputs.pictures},
                                    {"Engine", tc_engine_flags, &settings.engine},
                                    {0}};
    tc_exit status = tc_parse_flags(&tc_compare_command, groups, arguments, &settings.inputs.files);
    if (status == TC_EXIT_OK) status = compare_operands(&settings);
    tc_input_settings_free(&settings.inputs);
    tc_side_settings_free(&settings.sides);
    return status;
}

const tc_command tc_compare_command = {
    .name = "compare",
    .operands = "MODEL [INT8.onnx] [FILE...]",
    .summary = "Compare two devices, precisions or files, and name the first node at fault",
    .examples =
        "  tercel compare detector.onnx photo.jpg --devices ref,cuda --report errors.html\n"
        "  tercel compare detector.onnx photo.jpg --precisions fp32,fp16 --float32 '/head/*'\n"
        "  tercel compare model.onnx x.npy --against onnxruntime.npz --save-case culprit\n"
        "  tercel compare detector.onnx int8.onnx photos\n",
    .main = compare_main,
};
