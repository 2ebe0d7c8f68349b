/* Takes frames through a detector, as many at a time as its network takes. */
#include "vision/detector/detector.h"
#include "vision/detector/result.h"
#include "vision/status.h"

static bool have_same_canvas(const tc_fit *a, const tc_fit *b) {
    return a->axes[TC_X].canvas == b->axes[TC_X].canvas &&
           a->axes[TC_Y].canvas == b->axes[TC_Y].canvas;
}

/* Views the first frames that can share a run, and gives their number. */
static tercel_status gather(tercel_detector *d, const tercel_frame *const *frames, size_t count,
                            size_t *taken) {
    for (*taken = 0; *taken < count && *taken < d->loaded->info.batch; ++*taken) {
        tercel_frame *frame = &d->frames[*taken];
        TC_VISION_TRY(tc_read_frame(frames[*taken], frame));
        d->views[*taken] = tc_whole_frame(&d->loaded->preset.picture, frame);
        if (!have_same_canvas(&d->views[*taken].fit, &d->views[0].fit)) break;
    }
    return TERCEL_OK;
}

static tercel_status run_batch(tercel_detector *d, size_t count,
                               const tercel_detections **results) {
    const tc_preset *preset = &d->loaded->preset;
    const size_t batch = preset->picture.batch > 0 ? (size_t)preset->picture.batch : count;
    for (size_t i = count; i < batch; i++) d->views[i] = (tc_frame_view){.fit = d->views[0].fit};
    TC_VISION_TRY(tc_feeder_bind(d->feeder, d->views, batch));
    TC_VISION_TRY(tercel_context_run(d->context));
    tc_pipeline_outputs outputs;
    TC_VISION_TRY(tc_find_outputs(d->loaded->model, d->context, batch, &outputs));
    for (size_t i = 0; i < count; i++)
        TC_VISION_TRY(tc_make_result(preset, &outputs, i, &d->views[i], &results[i]));
    return TERCEL_OK;
}

static tercel_status run_all(tercel_detector *d, const tercel_frame *const *frames, size_t count,
                             const tercel_detections **results) {
    for (size_t done = 0, taken = 0; done < count; done += taken) {
        const tercel_status status = gather(d, frames + done, count - done, &taken);
        if (status != TERCEL_OK && count > 1)
            tc_set_last_error("frame %zu: %s", done + taken, tercel_last_error());
        TC_VISION_TRY(status);
        TC_VISION_TRY(run_batch(d, taken, results + done));
    }
    return TERCEL_OK;
}

tercel_status tercel_detect_batch(tercel_detector *detector, const tercel_frame *const *frames,
                                  size_t count, const tercel_detections **results) {
    if (count == 0) return TERCEL_OK;
    TC_VISION_REQUIRE_POINTER(results);
    for (size_t i = 0; i < count; i++) results[i] = NULL;
    TC_VISION_REQUIRE_POINTER(detector);
    TC_VISION_REQUIRE_POINTER(frames);
    const tercel_status status = run_all(detector, frames, count, results);
    for (size_t i = 0; status != TERCEL_OK && i < count; i++) {
        tercel_detections_free(results[i]);
        results[i] = NULL;
    }
    return status;
}

tercel_status tercel_detect(tercel_detector *detector, const tercel_frame *frame,
                            const tercel_detections **result) {
    return tercel_detect_batch(detector, &frame, 1, result);
}
