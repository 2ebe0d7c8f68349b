/* The samples go through a quantizer, which then judges the file as it would a candidate. */
#include "cli/quantize/harm.h"

#include <stdlib.h>

#include "cli/base/file.h"
#include "cli/base/interrupt.h"
#include "cli/base/text.h"
#include "cli/quantize/calibrate.h"
#include "cli/quantize/samples.h"
#include "cli/quantize/summary.h"

typedef struct job {
    const tc_harm_request *request;
    tc_input_settings inputs; /* with the folders' files */
    tercel_graph *floats, *integers;
    tercel_quantizer *quantizer;
    tc_task_display display;
    const tercel_harm_report *report;
} job;

static tc_exit list_samples(job *j) {
    const tc_list *given = &j->request->inputs->files;
    for (size_t i = 0, skipped = 0; i < given->count; i++) {
        if (tc_is_folder(given->items[i]))
            TC_NEED(tc_find_samples(given->items[i], &j->inputs.files, &skipped));
        else
            tc_list_add(&j->inputs.files, tc_text_copy(given->items[i]));
    }
    return TC_EXIT_OK;
}

static tercel_status show_progress(void *display, const char *task, size_t done, size_t total) {
    return tc_show_task(display, task, done, total) == TC_EXIT_OK ? TERCEL_OK
                                                                  : TERCEL_ERROR_CANCELLED;
}

static bool agrees(const tercel_harm_report *r) {
    return r->change->percent <= r->change->allowed;
}

static void print_json(const job *j) {
    const tercel_harm_report *r = j->report;
    json_t *culprit = r->layer ? json_pack("{so so so so so}", "node", tc_json_text(r->layer), "op",
                                           tc_json_text(r->op), "tensor", tc_json_text(r->tensor),
                                           "change_before", tc_json_number(r->before), "change",
                                           tc_json_number(r->after))
                               : json_null();
    tc_json_finish(json_pack("{so so sb so so}", "model", tc_json_text(j->request->int8_path),
                             "reference", tc_json_text(j->request->float_path), "agree", agrees(r),
                             "change", tc_change_to_json(r->change), "culprit", culprit));
}

static void print_text(const job *j) {
    const tercel_harm_report *r = j->report;
    char *change = tc_change_text(r->change);
    tc_print_line("%s %s %s: %s, and %g%% is allowed", j->request->int8_path,
                  agrees(r) ? "agrees with" : "differs from", j->request->float_path, change,
                  r->change->allowed);
    free(change);
    if (r->layer)
        tc_print_line("The first layer that harms them is '%s' (%s). With the layers before it "
                      "quantized they change "
                      "by %.1f%%, and with it by %.1f%%.",
                      r->layer, r->op, r->before, r->after);
    else if (!agrees(r))
        tc_print_line("No layer's output shows the harm. It comes after the last one that has the "
                      "same name in both files.");
}

static tc_exit compare(job *j) {
    const tc_harm_request *r = j->request;
    const tercel_quantize_options how = {TERCEL_INIT(tercel_quantize_options),
                                         .max_change = r->max_change, .progress = show_progress,
                                         .user = &j->display};
    tc_engine_options engine;
    tc_read_engine_options(r->engine, &engine);
    TC_NEED(list_samples(j));
    TC_NEED(tc_load_graph(r->float_path, r->engine, &j->floats));
    TC_NEED(tc_load_graph(r->int8_path, r->engine, &j->integers));
    TC_NEED(tc_about(r->float_path, tc_from_library(tercel_quantizer_create(
                                        j->floats, &engine.options, &how, &j->quantizer))));
    TC_NEED(tc_calibrate(&(tc_calibration){.graph = j->floats,
                                           .quantizer = j->quantizer,
                                           .inputs = &j->inputs,
                                           .engine = r->engine,
                                           .preset = r->preset,
                                           .display = &j->display}));
    const tercel_status status = tercel_quantizer_compare(j->quantizer, j->integers, &j->report);
    tc_clear_progress();
    TC_NEED(tc_check_interrupt());
    TC_NEED(tc_from_library(status));
    (r->json ? print_json : print_text)(j);
    return agrees(j->report) ? TC_EXIT_OK : TC_STOP(TC_EXIT_DIFFERENT, "the results differ");
}

tc_exit tc_compare_quantized(const tc_harm_request *request) {
    job j = {.request = request, .inputs = *request->inputs};
    j.inputs.files = (tc_list){0};
    const tc_exit status = compare(&j);
    tercel_quantizer_free(j.quantizer);
    tercel_graph_free(j.integers);
    tercel_graph_free(j.floats);
    tc_list_clear(&j.inputs.files, free);
    return status;
}
