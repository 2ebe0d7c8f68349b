/* Shows one run's results: detections as a table and a picture, other tensors as summaries. */
#include <stdlib.h>

#include "cli/base/text.h"
#include "cli/model/results.h"
#include "cli/run/state.h"
#include "tercel/accuracy.h"

/* The files of this run, for the caller to free. */
static char *run_title(const tc_run_state *run) {
    char *title = NULL;
    for (size_t i = 0; i < run->feed.files.count; i++)
        tc_text_join(&title, ", ", "%s", (const char *)run->feed.files.items[i]);
    return title ? title : tc_text_copy(run->path);
}

static tc_exit report_item(tc_run_state *run, const tc_detector_outputs *found, size_t item,
                           json_t *images) {
    const tc_photo *photo = tc_photo_of_item(&run->feed, item);
    /* Items past the photos only fill up a fixed batch. */
    if (!photo && tc_feed_photos(&run->feed)) return TC_EXIT_OK;
    const tc_detections detections =
        tc_list_detections(&run->settings->detections, &run->feed, found, item);
    if (run->runs) {
        json_array_append_new(images, tc_detections_to_json(&detections, &run->labels, photo));
    } else {
        char *title = photo ? tc_text_copy(photo->path) : run_title(run);
        if (!photo && found->items > 1) tc_text_join(&title, ", ", "item %zu", item);
        tc_print_detections(&detections, &run->labels, photo, title);
        free(title);
    }
    const tc_exit status =
        photo && run->settings->draw ? tc_draw_photo(run, photo, &detections) : TC_EXIT_OK;
    free(detections.items);
    return status;
}

static void print_summaries(const tc_run_state *run, const json_t *summaries, const char *noun,
                            const char *heading) {
    if (!json_array_size(summaries)) return;
    char *title = run_title(run);
    tc_print_line("%s: %s", title, tc_counted(json_array_size(summaries), noun).text);
    free(title);
    tc_print_summaries(summaries, heading, &run->labels);
}

/* JSON lists every output. The table leaves out those already shown as detections. */
static void report_outputs(const tc_run_state *run, const tc_detector_outputs *found,
                           json_t *images) {
    json_t *summaries = json_array(), *files = json_array();
    for (size_t i = 0; i < tercel_model_output_count(run->model); i++) {
        const tercel_port *port = tercel_model_output(run->model, i);
        if (run->runs || !found->items ||
            tercel_context_output_role(run->context, i) == TERCEL_ROLE_NONE)
            json_array_append_new(
                summaries, tc_summarise_output(port->name, tercel_context_output(run->context, i)));
    }
    for (size_t i = 0; i < run->feed.files.count; i++)
        json_array_append_new(files, tc_json_text(run->feed.files.items[i]));
    if (run->runs) {
        json_array_append_new(run->runs,
                              json_pack("{sO sO sO sO*}", "files", files, "images", images,
                                        "outputs", summaries, "tensors", run->tensors));
    } else {
        print_summaries(run, run->tensors, "tensor", "tensor");
        print_summaries(run, summaries, found->items ? "other output" : "output", "output");
    }
    json_decref(summaries);
    json_decref(files);
}

/* Most heads give floats [B,N,C] or [B,C,N], which few other models of pictures do. */
static bool may_be_raw_detector(const tc_run_state *run) {
    for (size_t i = 0; tc_feed_photos(&run->feed) && i < tercel_model_output_count(run->model);
         i++) {
        const tercel_tensor *output = tercel_context_output(run->context, i);
        if (output->rank == 3 && tc_holds_floats(output->type)) return true;
    }
    return false;
}

static tc_exit explain_lack_of_boxes(tc_run_state *run) {
    if (run->settings->draw)
        return TC_REFUSE(
            "--draw: the outputs are not boxes with a score each, so there is nothing "
            "to draw; 'tercel detect' decodes a detector's raw outputs, and draws them");
    if (run->hinted || !may_be_raw_detector(run)) return TC_EXIT_OK;
    run->hinted = true;
    tc_note("these outputs are not boxes with a score each; if the model is a detector, "
            "'tercel detect' decodes them");
    return TC_EXIT_OK;
}

tc_exit tc_report_run(tc_run_state *run) {
    tc_detector_outputs found;
    json_t *images = json_array();
    tc_exit status = tc_recognise_outputs(run->model, run->context, &found);
    for (size_t item = 0; item < found.items && status == TC_EXIT_OK; item++)
        status = report_item(run, &found, item, images);
    if (status == TC_EXIT_OK) report_outputs(run, &found, images);
    if (status == TC_EXIT_OK && !found.items) status = explain_lack_of_boxes(run);
    json_decref(images);
    tc_array_free(found.masks);
    return status;
}
