/* tercel run: runs a model on files, and prints, saves or draws what comes out. */
#include <stdlib.h>
#include <string.h>

#include "cli/base/claims.h"
#include "cli/base/drafts.h"
#include "cli/base/interrupt.h"
#include "cli/base/text.h"
#include "cli/commands/commands.h"
#include "cli/detect/labels.h"
#include "cli/model/results.h"
#include "cli/picture/listing.h"
#include "cli/run/state.h"

#define FIELD(name) offsetof(tc_run_settings, name)

static const tc_flag run_flags[] = {
    {"output", "FILE.npz", tc_flag_text, FIELD(output), "save the outputs, keyed by their names"},
    {"save-case", "FOLDER", tc_flag_text, FIELD(case_folder),
     "save the model, inputs and outputs as a case for verify"},
    {"draw", "PATH", tc_flag_text, FIELD(draw),
     "save the picture with boxes, labels and masks, or all in a folder/"},
    {"labels", "FILE", tc_flag_text, FIELD(labels),
     "class names: a list, CSV, JSON, YAML or a label map"},
    {"font", "FILE.ttf", tc_flag_text, FIELD(font), "for drawn labels (default: DejaVu Sans)"},
    {"json", NULL, tc_flag_switch, FIELD(json), "print the results as JSON"},
    {0},
};

static tc_exit save_tensor(const tc_run_state *run, const char *name, const tercel_tensor *tensor) {
    char *key =
        tc_has_several_runs(run) ? tc_text("%zu/%s", run->run_count, name) : tc_text_copy(name);
    const tc_exit status = tc_npz_add(run->archive, key, tensor);
    free(key);
    return status;
}

static tercel_status take_inner_tensor(void *user, const tercel_origin *origin,
                                       const tercel_tensor *tensor) {
    tc_run_state *run = user;
    json_t *summary = tc_summarise_output(origin->name, tensor);
    json_object_set_new(summary, "node", tc_json_text(origin->node));
    json_object_set_new(summary, "op", tc_json_text(origin->op));
    json_array_set_new(run->tensors, origin->index, summary);
    if (run->archive) run->stopped = save_tensor(run, origin->name, tensor);
    return run->stopped ? TERCEL_ERROR_IO : TERCEL_OK;
}

static bool is_watched(const tercel_model *model, const char *name) {
    for (size_t i = 0; i < tercel_model_watched_count(model); i++)
        if (strcmp(tercel_model_watched(model, i)->name, name) == 0) return true;
    return false;
}

static tc_exit save_outputs(const tc_run_state *run) {
    for (size_t i = 0; i < tercel_model_output_count(run->model); i++) {
        const char *name = tercel_model_output(run->model, i)->name;
        if (!is_watched(run->model, name))
            TC_NEED(save_tensor(run, name, tercel_context_output(run->context, i)));
    }
    return TC_EXIT_OK;
}

static tc_exit save_case(tc_run_state *run) {
    if (run->case_draft) return tc_from_library(tercel_case_add(run->case_draft, run->context));
    TC_NEED(tc_draft_path(run->settings->case_folder, &run->case_draft));
    return tc_from_library(tercel_case_save(run->case_draft, run->graph, run->context));
}

/* Models with a free input size often need a multiple of their stride, and fail deep inside. */
static tc_exit hint_at_size(const tc_run_state *run, tc_exit status) {
    const tc_input *input = tc_feed_photos(&run->feed);
    if (status != TC_EXIT_BAD_INPUT || !input || run->settings->inputs.pictures.resize.given)
        return status;
    const tercel_port *port = &run->feed.ports.items[input - run->feed.inputs];
    tc_picture_form form;
    if (!tc_picture_form_of(port, &form) || form.sides[TC_X] >= 0) return status;
    return TC_REFUSE("%s. The picture went in as %s. If the model needs another size, such as a "
                     "multiple of 32, give it with --resize.",
                     tc_problem(),
                     tc_shape_text(input->array->view.rank, input->array->shape).text);
}

static tc_exit run_once(tc_run_state *run) {
    json_decref(run->tensors);
    run->tensors = tc_dump_is_wanted(&run->settings->dump) ? json_array() : NULL;
    for (size_t i = 0; i < tercel_model_watched_count(run->model); i++)
        json_array_append_new(run->tensors, json_null());
    const tercel_status status = tercel_context_run(run->context);
    TC_NEED(run->stopped);
    TC_NEED(tc_check_interrupt());
    return hint_at_size(run, tc_from_library(status));
}

static tc_exit run_next(tc_run_state *run) {
    TC_NEED(tc_feed_next(&run->feed));
    if (tc_feed_is_empty(&run->feed)) return tc_check_interrupt();
    if (run->settings->draw && !tc_feed_photos(&run->feed))
        return TC_REFUSE("--draw needs a picture among the inputs");
    TC_NEED(tc_feed_bind(&run->feed, run->context));
    TC_NEED(run_once(run));
    if (run->archive) TC_NEED(save_outputs(run));
    if (run->settings->case_folder) TC_NEED(save_case(run));
    TC_NEED(tc_report_run(run));
    run->run_count++;
    return TC_EXIT_OK;
}

static void note_bad_picture(void *user, size_t file) {
    tc_run_state *run = user;
    tc_note("%s", tc_problem());
    json_array_append_new(run->errors,
                          json_pack("{so so}", "file",
                                    tc_json_text(run->settings->inputs.files.items[file]), "error",
                                    tc_json_text(tc_problem())));
}

static void read_model_labels(tc_run_state *run) {
    const char *names = tercel_model_metadata(run->model, "names");
    if (!names || tc_labels_parse(names, &run->labels) == TC_EXIT_OK) return;
    tc_note("warning: ignoring the model's 'names' metadata: %s", tc_problem());
    tc_list_clear(&run->labels, free);
}

static tc_exit load(tc_run_state *run) {
    const tc_run_settings *s = run->settings;
    const bool dumps = tc_dump_is_wanted(&s->dump);
    if (!dumps && !s->case_folder) return tc_load_model(run->path, &s->engine, &run->model);
    TC_NEED(tc_load_graph(run->path, &s->engine, &run->graph));
    return tc_about(run->path, tc_model_of_graph(run->graph, &s->engine, &s->dump,
                                                 take_inner_tensor, run, &run->model));
}

static tc_exit run_all(tc_run_state *run) {
    const tc_run_settings *settings = run->settings;
    tc_announce_drafts();
    TC_NEED(tc_claim_drawings(run));
    TC_NEED(tc_claim_output(settings->output));
    TC_NEED(tc_claim_case_folder(settings->case_folder));
    TC_NEED(tc_claim_input(settings->font));
    if (settings->labels) TC_NEED(tc_labels_read(settings->labels, &run->labels));
    TC_NEED(load(run));
    if (!settings->labels) read_model_labels(run);
    TC_NEED(tc_feed_open(run->model, &settings->inputs, TC_MISSING_REFUSED, &run->feed));
    run->feed.skip = note_bad_picture;
    run->feed.skip_user = run;
    TC_NEED(tc_open_context(run->model, &settings->engine, false, &run->context));
    if (settings->output) TC_NEED(tc_npz_open(settings->output, &run->archive));
    if (!settings->json && tercel_model_device(run->model)->simulated)
        tc_print_line("Results from a simulated GPU");
    do TC_NEED(run_next(run));
    while (tc_feed_has_more(&run->feed));
    return TC_EXIT_OK;
}

static void print_json(const tc_run_state *run) {
    json_t *document = json_pack("{so}", "model", tc_json_text(run->path));
    tc_device_to_json(run->model, document);
    json_object_set(document, "runs", run->runs);
    json_object_set(document, "errors", run->errors);
    tc_json_finish(document);
}

static tc_exit count_bad_pictures(const tc_run_state *run) {
    const size_t bad = json_array_size(run->errors);
    if (!bad) return TC_EXIT_OK;
    return TC_REFUSE("%zu of %zu files could not be read", bad, run->settings->inputs.files.count);
}

/* The good pictures' results are kept, but an older file is not replaced by an empty one. */
static tc_exit finish(const tc_run_state *run, tc_exit status) {
    const bool nothing_ran = status == TC_EXIT_OK && !run->run_count;
    status = tc_npz_close(run->archive, nothing_ran ? count_bad_pictures(run) : status);
    if (status != TC_EXIT_OK && !nothing_ran) return status;
    if (run->runs) print_json(run);
    return count_bad_pictures(run);
}

static tc_exit run_model(const tc_run_settings *settings, const char *path) {
    tc_run_state run = {.settings = settings,
                        .path = path,
                        .runs = settings->json ? json_array() : NULL,
                        .errors = json_array()};
    const tc_exit status = finish(&run, run_all(&run));
    json_decref(run.errors);
    tc_drawing_names_free(&run.drawing_names);
    json_decref(run.runs);
    json_decref(run.tensors);
    tc_list_clear(&run.labels, free);
    tercel_context_free(run.context);
    tc_feed_close(&run.feed);
    tercel_model_free(run.model);
    tercel_graph_free(run.graph);
    return status;
}

static tc_exit add_files(const char *path, tc_run_settings *settings) {
    tc_list *files = &settings->inputs.files;
    if (tc_is_folder(path)) {
        settings->reads_folder = true;
        return tc_list_pictures(path, files);
    }
    if (strcmp(path, "-") == 0 && !tc_is_file(path))
        return TC_REFUSE("run reads files; 'tercel detect MODEL -' takes pictures or a video from "
                         "standard input");
    if (tc_seems_video(path))
        return TC_REFUSE("%s: run takes pictures and tensors; 'tercel detect' takes videos", path);
    tc_list_add(files, tc_text_copy(path));
    return TC_EXIT_OK;
}

static tc_exit run_main(char **arguments) {
    tc_run_settings settings = {.engine.given_inputs = &settings.inputs.names};
    const tc_flag_group groups[] = {{"Options", run_flags, &settings},
                                    {"Inputs", tc_input_flags, &settings.inputs},
                                    {"Pictures", tc_picture_flags, &settings.inputs.pictures},
                                    {"Detections", tc_detection_flags, &settings.detections},
                                    {"Inner tensors", tc_dump_flags, &settings.dump},
                                    {"Engine", tc_engine_flags, &settings.engine},
                                    {0}};
    tc_list operands = {0};
    tc_exit status = tc_parse_flags(&tc_run_command, groups, arguments, &operands);
    for (size_t i = 1; i < operands.count && status == TC_EXIT_OK; i++)
        status = add_files(operands.items[i], &settings);
    /* Whoever sets the model's threshold wants to see what passes it. */
    if (!settings.detections.min_score.given)
        settings.detections.min_score = settings.engine.score_threshold;
    if (status == TC_EXIT_OK) status = run_model(&settings, operands.items[0]);
    tc_list_clear(&operands, NULL);
    tc_list_clear(&settings.inputs.files, free);
    tc_input_settings_free(&settings.inputs);
    tc_dump_settings_free(&settings.dump);
    return status;
}

const tc_command tc_run_command = {
    .name = "run",
    .operands = "MODEL [FILE...]",
    .summary = "Run a model on pictures or tensors, and print its detections or outputs",
    .examples = "  tercel run detector.onnx photo.jpg --draw out.png\n"
                "  tercel run yolo.onnx a.jpg b.jpg --letterbox --scale 1/255 --labels coco.txt\n"
                "  tercel run resnet.onnx cat.png --resize 256 --crop --mean 124,116,104 --std 58\n"
                "  tercel run model.onnx --input x=x.npy --input mask=mask.pb --output out.npz\n"
                "  tercel run model.onnx x.npy --tensor all --op Conv --output layers.npz\n",
    .main = run_main,
};
