/* Takes frames through a detector, as many at a time as its network takes. On a GPU, each batch is
 * uploaded while the one before it is computed. */
#include "vision/detector/detector.h"
#include "vision/detector/result.h"
#include "vision/status.h"

/* The frames of one run. Their views are filled up to a batch size that is fixed. */
typedef struct batch {
    tercel_frame *frames;
    size_t first, count;
    tc_frame_batch fed;
} batch;

static bool have_same_canvas(const tc_fit *a, const tc_fit *b) {
    return a->axes[TC_X].canvas == b->axes[TC_X].canvas &&
           a->axes[TC_Y].canvas == b->axes[TC_Y].canvas;
}

/* Views the frames from `first` on that can share a run, which are none at the end. */
static tercel_status gather(const tercel_detector *d, const tercel_frame *const *frames,
                            size_t count, size_t first, batch *b) {
    const tc_picture_rule *rule = &d->loaded->preset.picture;
    tc_frame_view *views = b->fed.views;
    size_t taken = 0;
    for (; first + taken < count && taken < d->loaded->info.batch; taken++) {
        const tercel_status status = tc_read_frame(frames[first + taken], &b->frames[taken]);
        if (status != TERCEL_OK && count > 1)
            tc_set_last_error("frame %zu: %s", first + taken, tercel_last_error());
        TC_VISION_TRY(status);
        views[taken] = tc_whole_frame(rule, &b->frames[taken]);
        if (!have_same_canvas(&views[taken].fit, &views[0].fit)) break;
    }
    b->first = first;
    b->count = taken;
    b->fed = (tc_frame_batch){.views = views,
                              .count = taken && rule->batch > 0 ? (size_t)rule->batch : taken};
    for (size_t i = taken; i < b->fed.count; i++) views[i] = (tc_frame_view){.fit = views[0].fit};
    return TERCEL_OK;
}

static tercel_status make_results(const tercel_detector *d, const batch *b,
                                  const tercel_detections **results) {
    tc_pipeline_outputs outputs;
    TC_VISION_TRY(tc_find_outputs(d->loaded->model, d->context, b->fed.count, &outputs));
    for (size_t i = 0; i < b->count; i++)
        TC_VISION_TRY(tc_make_result(&d->loaded->preset, &outputs, i, &b->fed.views[i],
                                     &results[b->first + i]));
    return TERCEL_OK;
}

static tercel_status run_all(tercel_detector *d, const tercel_frame *const *frames, size_t count,
                             const tercel_detections **results) {
    const size_t room = d->loaded->info.batch;
    batch now = {.frames = d->frames, .fed.views = d->views};
    batch next = {.frames = d->frames + room, .fed.views = d->views + room};
    TC_VISION_TRY(gather(d, frames, count, 0, &now));
    while (now.count) {
        TC_VISION_TRY(gather(d, frames, count, now.first + now.count, &next));
        TC_VISION_TRY(tc_feeder_run(d->feeder, &now.fed, next.count ? &next.fed : NULL));
        TC_VISION_TRY(make_results(d, &now, results));
        const batch done = now;
        now = next;
        next = done;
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
