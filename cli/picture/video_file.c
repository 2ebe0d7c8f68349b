/* Saves frames as a video. */
#include "cli/picture/video_file.h"

#include <stdlib.h>

#include "cli/base/text.h"

static tc_exit written(const tc_video_file *video, tercel_status status) {
    if (status == TERCEL_OK) return TC_EXIT_OK;
    return TC_STOP(tc_exit_for(status), "cannot write %s: %s", video->path, tercel_last_error());
}

tc_exit tc_video_file_open(const char *path, const tc_source_frame *first, tc_video_file *video) {
    *video = (tc_video_file){.path = tc_text_copy(path)};
    TC_NEED(written(video, tc_load_video_module(&video->module)));
    TC_NEED(tc_new_file_open(video->path, &video->file));
    return written(video, video->module->open_writer(video->file.draft, path, &first->picture,
                                                     &first->traits, &video->writer));
}

tc_exit tc_video_file_add(tc_video_file *video, const tc_source_frame *frame) {
    const tc_ratio rate = frame->traits.rate;
    if (!frame->public.is_video || !frame->public.index) video->start = video->length;
    const double seconds = video->start + frame->public.seconds;
    video->length = seconds + (double)rate.denominator / rate.numerator;
    return written(video, video->module->write(video->writer, &frame->picture, seconds));
}

tc_exit tc_video_file_close(tc_video_file *video, tc_exit status) {
    if (video->writer) {
        if (status == TC_EXIT_OK) status = written(video, video->module->finish(video->writer));
        video->module->free_writer(video->writer);
    }
    if (video->file.stream) status = tc_new_file_close(&video->file, status);
    free(video->path);
    *video = (tc_video_file){0};
    return status;
}
