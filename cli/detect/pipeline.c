/* Takes whatever frames are ready as one group, so a file fills its batches and a live stream never
 * waits for one. */
#include "cli/detect/pipeline.h"

#include <stdlib.h>
#include <unistd.h>

#include "cli/base/interrupt.h"
#include "cli/base/text.h"
#include "cli/detect/progress.h"

typedef struct pipeline {
    tercel_detector *detector;
    const tc_list *files;
    tc_frame_taker *take;
    void *user;
    tc_progress progress;
    /* Each has room for a group. */
    tc_reading *readings;
    const tercel_frame **frames;
    const tercel_detections **results;
} pipeline;

static tc_exit hand_over(pipeline *p, const tc_reading *reading, const tercel_detections *result) {
    const tc_outcome_of_frame outcome = {.file = reading->file,
                                         .path = p->files->items[reading->file],
                                         .frame = result ? reading->frame : NULL,
                                         .result = result,
                                         .error = reading->error};
    if (reading->status == TC_EXIT_DEVICE) return TC_STOP(reading->status, "%s", reading->error);
    if (isatty(STDOUT_FILENO)) tc_clear_progress();
    TC_NEED(p->take(p->user, &outcome));
    if (result) tc_progress_count(&p->progress, reading->file, reading->frame);
    return TC_EXIT_OK;
}

/* A picture that the model cannot take is that picture's failure. The rest of a video would fail as
 * this frame has, so that ends the job. */
static tc_exit detect_alone(pipeline *p, tc_reading *reading, const tercel_detections **result) {
    const tercel_source_frame *frame = reading->frame;
    const tercel_status status = tercel_detect(p->detector, &frame->frame, result);
    if (status == TERCEL_OK) return TC_EXIT_OK;
    *result = NULL;
    TC_NEED(tc_check_interrupt());
    reading->status = tc_about(frame->path, tc_from_library(status));
    reading->error = tc_text_copy(tc_problem());
    return frame->is_video ? reading->status : TC_EXIT_OK;
}

static tc_exit run_group(pipeline *p, size_t count) {
    size_t frames = 0;
    for (size_t i = 0; i < count; i++)
        if (p->readings[i].frame) p->frames[frames++] = &p->readings[i].frame->frame;
    /* After a failure, they go one by one, which shows whose it was. */
    const bool batched =
        frames > 1 && tercel_detect_batch(p->detector, p->frames, frames, p->results) == TERCEL_OK;
    tc_exit status = TC_EXIT_OK;
    for (size_t i = 0, next = 0; i < count; i++) {
        tc_reading *reading = &p->readings[i];
        const tercel_detections *result = reading->frame && batched ? p->results[next++] : NULL;
        if (status == TC_EXIT_OK && reading->frame && !batched)
            status = detect_alone(p, reading, &result);
        if (status == TC_EXIT_OK) status = hand_over(p, reading, result);
        tercel_detections_free(result);
        tc_reading_free(reading);
    }
    return status;
}

tc_exit tc_detect_files(tercel_detector *detector, const tc_list *files, tc_frame_taker *take,
                        void *user) {
    const size_t group = tercel_detector_describe(detector)->group;
    pipeline p = {.detector = detector,
                  .files = files,
                  .take = take,
                  .user = user,
                  .progress = tc_progress_start(files),
                  .readings = tc_zeroed(group, sizeof *p.readings),
                  .frames = tc_zeroed(group, sizeof *p.frames),
                  .results = tc_zeroed(group, sizeof *p.results)};
    tc_read_ahead *ahead = NULL;
    tc_exit status = tc_read_ahead_start(files, group + 1, &ahead);
    for (size_t count = 1; status == TC_EXIT_OK && count;) {
        status = tc_read_ahead_take(ahead, group, p.readings, &count);
        if (status == TC_EXIT_OK) status = run_group(&p, count);
    }
    tc_clear_progress();
    tc_read_ahead_stop(ahead);
    free(p.readings);
    free(p.frames);
    free(p.results);
    return status;
}
