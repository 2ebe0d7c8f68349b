/* Shows one run's results: detections as a table and a picture, other tensors as summaries. */
#include <stdlib.h>
#include <string.h>

#include "cli/base/claims.h"
#include "cli/base/text.h"
#include "cli/detect/draw.h"
#include "cli/model/results.h"
#include "cli/run/state.h"
#include "tercel/accuracy.h"

/* The files of this run, for the caller to free. */
static char *run_title(const tc_run_state *run) {
    char *title = NULL;
    for (size_t i = run->feed.first_file; i < run->feed.next_file; i++)
        tc_text_join(&title, ", ", "%s", (const char *)run->settings->inputs.files.items[i]);
    return title ? title : tc_text_copy(run->path);
}

/* With several photos, out.png becomes out-0.png, out-1.png and so on. */
static char *numbered_path(const char *path, size_t number) {
    const char *dot = strrchr(path, '.');
    if (!dot || strchr(dot, '/')) dot = path + strlen(path);
    return tc_text("%.*s-%zu%s", (int)(dot - path), path, number, dot);
}

static tc_exit draw_photo(tc_run_state *run, const tc_photo *photo,
                          const tc_detections *detections) {
    const bool several = tc_has_several_runs(run) || tc_photo_of_item(&run->feed, 1);
    char *numbered = several ? numbered_path(run->settings->draw, run->drawn_count++) : NULL;
    tc_exit status = tc_claim_output(numbered);
    if (status == TC_EXIT_OK)
        status = tc_draw_detections(&photo->picture, detections, &run->labels, run->settings->font,
                                    numbered ? numbered : run->settings->draw);
    free(numbered);
    return status;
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
        photo && run->settings->draw ? draw_photo(run, photo, &detections) : TC_EXIT_OK;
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
    for (size_t i = run->feed.first_file; i < run->feed.next_file; i++)
        json_array_append_new(files, tc_json_text(run->settings->inputs.files.items[i]));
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

tc_exit tc_report_run(tc_run_state *run) {
    tc_detector_outputs found;
    json_t *images = json_array();
    tc_exit status = tc_recognise_outputs(run->model, run->context, &found);
    for (size_t item = 0; item < found.items && status == TC_EXIT_OK; item++)
        status = report_item(run, &found, item, images);
    if (status == TC_EXIT_OK) report_outputs(run, &found, images);
    if (status == TC_EXIT_OK && run->settings->draw && !found.items)
        status =
            TC_REFUSE("--draw: the outputs are not boxes with a score each, so there is nothing "
                      "to draw; the model may lack its box decoding or NMS");
    json_decref(images);
    tc_array_free(found.masks);
    return status;
}
