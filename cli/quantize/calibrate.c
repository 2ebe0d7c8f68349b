/* Pictures go through the model's preset if it has one, and everything else through a feed. */
#include "cli/quantize/calibrate.h"

#include <stdlib.h>

#include "cli/base/claims.h"
#include "cli/quantize/samples.h"
#include "vision/detector/preparer.h"
#include "vision/presets/presets.h"

typedef struct job {
    const tc_calibration *how;
    tercel_context *context;
    tc_preparer *preparer; /* NULL without a preset */
    size_t done;
} job;

static tc_exit run_sample(job *j, const char *path, size_t files) {
    TC_NEED(
        tc_show_task(j->how->display, "running the samples", j->done, j->how->inputs->files.count));
    j->done += files;
    return tc_about(path, tc_run_context(j->context));
}

/* ---- By a preset ----------------------------------------------------------------------------- */

static bool flags_prepare_pictures(const tc_input_settings *inputs) {
    const tc_picture_settings *p = &inputs->pictures;
    return inputs->inputs.count || inputs->shapes.count || p->resize.given || p->crop.given ||
           p->letterbox || p->bgr || p->mean.given || p->std.given || p->scale.given;
}

static bool any_preset_fits(tercel_graph *graph) {
    const tc_fitted_preset *fitted = NULL;
    for (size_t i = 0; !fitted && tercel_preset_name(i); i++)
        (void)tc_fit_preset(graph, tercel_preset_name(i), NULL, NULL, &fitted);
    const bool fits = fitted != NULL;
    tc_fitted_preset_free(fitted);
    return fits;
}

/* A model that is no detector has none, and needs no word about it. */
static tc_exit find_preset(const tc_calibration *c, const tc_fitted_preset **fitted) {
    if (flags_prepare_pictures(c->inputs))
        return c->preset ? TC_REFUSE("--preset prepares the pictures, so it cannot be used with "
                                     "--input, --shapes or the flags for pictures")
                         : TC_EXIT_OK;
    tercel_detector_options how;
    TC_NEED(tc_read_detector_options(&(tc_detector_settings){.preset = c->preset}, &how));
    const tc_exit status = tc_from_library(tc_fit_preset(c->graph, how.preset, NULL, NULL, fitted));
    if (status == TC_EXIT_OK) tc_note("preparing pictures by the preset %s", (*fitted)->name);
    if (status != TC_EXIT_BAD_INPUT || c->preset) return status;
    if (any_preset_fits(c->graph))
        tc_note("warning: pictures go in stretched, as RGB of 0 to 255, since %s", tc_problem());
    return TC_EXIT_OK;
}

static tc_exit open_preparer(job *j) {
    const tc_fitted_preset *fitted = NULL;
    TC_NEED(find_preset(j->how, &fitted));
    if (!fitted) return TC_EXIT_OK;
    const tercel_options options = {TERCEL_INIT(tercel_options), .device = "cpu", .threads = 1};
    const tercel_status status =
        tc_preparer_open(j->how->graph, &fitted->preset, &options, NULL, &j->preparer);
    tc_fitted_preset_free(fitted);
    return tc_from_library(status);
}

static tercel_status bind_frame(const job *j, const tercel_frame *frame) {
    const tc_preparer *p = j->preparer;
    tercel_status status = tc_prepare_frame(j->preparer, frame);
    for (size_t i = 0; status == TERCEL_OK && i < tercel_model_output_count(p->model); i++)
        status = tercel_context_set_input(j->context, tercel_model_output(p->model, i)->name,
                                          tercel_context_output(p->context, i));
    return status;
}

static tc_exit run_picture(job *j, const char *path) {
    const tercel_limits limits = {TERCEL_INIT(tercel_limits),
                                  .image_pixels = j->how->engine->limits.image_pixels};
    tercel_source *source = NULL;
    const tercel_source_frame *frame = NULL;
    TC_NEED(tc_claim_input(path));
    tc_exit status = tc_from_library(tercel_source_open(path, &limits, &source));
    if (status == TC_EXIT_OK) status = tc_from_library(tercel_source_next(source, &frame));
    if (status == TC_EXIT_OK)
        status = tc_about(path, tc_from_library(bind_frame(j, frame ? &frame->frame : NULL)));
    tercel_source_frame_free(frame);
    tercel_source_free(source);
    return status == TC_EXIT_OK ? run_sample(j, path, 1) : status;
}

/* ---- By flags -------------------------------------------------------------------------------- */

static tc_exit run_feed(job *j, tc_feed *feed) {
    feed->runs_singly = true; /* since whole runs are held out */
    while (tc_feed_has_more(feed)) {
        TC_NEED(tc_feed_next(feed));
        tc_feed_drop_photos(feed);
        const char *path = feed->settings->files.items[feed->first_file];
        TC_NEED(tc_about(path, tc_feed_bind(feed, j->context)));
        TC_NEED(run_sample(j, path, feed->next_file - feed->first_file));
    }
    return TC_EXIT_OK;
}

static tc_exit run_random(const job *j, tc_feed *feed) {
    TC_NEED(tc_feed_next(feed));
    for (size_t i = 0; i < feed->ports.count; i++)
        if (feed->inputs[i].invented) tc_note("input '%s' is random", feed->ports.items[i].name);
    TC_NEED(tc_feed_bind(feed, j->context));
    return tc_run_context(j->context);
}

/* Without a preset that fits, the outputs are judged as they are. */
static tc_exit give_preset(const tc_calibration *c) {
    tercel_detector_options how;
    TC_NEED(tc_read_detector_options(&(tc_detector_settings){.preset = c->preset}, &how));
    const tc_exit status = tc_from_library(tercel_quantizer_use_preset(c->quantizer, how.preset));
    return status == TC_EXIT_BAD_INPUT && !c->preset ? TC_EXIT_OK : status;
}

static tc_exit run_all(job *j, tc_input_settings *rest, tc_feed *feed) {
    const tc_list *files = &j->how->inputs->files;
    TC_NEED(tc_open_context(tercel_quantizer_model(j->how->quantizer), j->how->engine, false,
                            &j->context));
    bool has_looked = false;
    for (size_t i = 0; i < files->count; i++) {
        const bool is_picture = tc_is_picture_file(files->items[i]);
        if (is_picture && !has_looked) TC_NEED(open_preparer(j));
        has_looked |= is_picture;
        if (is_picture && j->preparer)
            TC_NEED(run_picture(j, files->items[i]));
        else
            tc_list_add(&rest->files, files->items[i]);
    }
    TC_NEED(tc_feed_open(tercel_quantizer_model(j->how->quantizer), rest,
                         files->count ? TC_MISSING_REFUSED : TC_MISSING_RANDOM, feed));
    TC_NEED(files->count ? run_feed(j, feed) : run_random(j, feed));
    return give_preset(j->how);
}

tc_exit tc_calibrate(const tc_calibration *calibration) {
    job j = {.how = calibration};
    tc_input_settings rest = *calibration->inputs;
    tc_feed feed = {0};
    rest.files = (tc_list){0};
    tc_announce_device(tercel_quantizer_model(calibration->quantizer), calibration->engine);
    const tc_exit status = run_all(&j, &rest, &feed);
    tercel_context_free(j.context);
    tc_preparer_free(j.preparer);
    tc_feed_close(&feed);
    tc_list_clear(&rest.files, NULL);
    return status;
}
