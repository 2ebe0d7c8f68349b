/* Paints each frame, and sends it to its picture or its video. */
#include "cli/detect/drawings.h"

#include <stdlib.h>
#include <string.h>

#include "cli/base/claims.h"
#include "cli/base/text.h"
#include "cli/detect/draw.h"
#include "cli/detect/drawing_names.h"
#include "cli/picture/video_file.h"

typedef enum target { ONE_PICTURE, ONE_VIDEO, FOLDER } target;

struct tc_drawings {
    const char *path;
    target target;
    tc_font *font;
    tc_drawing_names names; /* in a folder */
    tc_video_file video;
};

#define OTHER_TARGETS "give it a folder, or a video's name such as out.mp4"

static tc_exit choose_target(const char *path, target *chosen) {
    *chosen = FOLDER;
    if (tc_is_folder(path)) return TC_EXIT_OK;
    if (tc_has_extension(path, TC_DRAWN_PICTURE_NAMES))
        *chosen = ONE_PICTURE;
    else if (tc_has_extension(path, TC_DRAWN_VIDEO_NAMES))
        *chosen = ONE_VIDEO;
    else if (tc_has_extension(path, TC_PICTURE_NAMES " " TC_VIDEO_NAMES) || strcmp(path, "-") == 0)
        return TC_REFUSE("--draw cannot write %s; it writes a folder, or one of %s %s", path,
                         TC_DRAWN_PICTURE_NAMES, TC_DRAWN_VIDEO_NAMES);
    return TC_EXIT_OK;
}

static tc_exit claim_folder(tc_drawings *d, const tc_list *files) {
    TC_NEED(tc_make_result_folder(d->path));
    d->names = tc_name_drawings(files);
    for (size_t i = 0; i < files->count; i++) {
        char *path = tc_path_in(d->path, d->names.names.items[i]);
        const tc_exit status = tc_claim_output(path);
        free(path);
        TC_NEED(status);
    }
    return TC_EXIT_OK;
}

tc_exit tc_drawings_open(const char *path, const char *font, const tc_list *files,
                         tc_drawings **drawings) {
    tc_drawings *d = *drawings = tc_zeroed(1, sizeof *d);
    d->path = path;
    TC_NEED(choose_target(path, &d->target));
    if (d->target == ONE_PICTURE && files->count > 1)
        return TC_REFUSE("--draw %s is one picture, and there are %zu files; " OTHER_TARGETS, path,
                         files->count);
    TC_NEED(d->target == FOLDER ? claim_folder(d, files) : tc_claim_output(path));
    return tc_open_label_font(font, &d->font);
}

/* The name that was claimed for its file, unless the file has turned out to be of another kind than
 * its name said, or this is a further picture of a stream. The caller frees it in any case. */
static tc_exit find_place(tc_drawings *d, size_t file, const tercel_source_frame *frame,
                          char **path) {
    const char *planned = d->names.names.items[file];
    const bool is_streamed = tc_source_frame_of(frame)->is_numbered && !frame->is_video;
    if (!is_streamed && frame->is_video == tc_has_extension(planned, TC_DRAWN_VIDEO_NAMES)) {
        *path = tc_path_in(d->path, planned);
        return TC_EXIT_OK;
    }
    char *wish = tc_text("%.*s", (int)(strrchr(planned, '.') - planned), planned);
    if (is_streamed) tc_text_join(&wish, "-", "%06zu", frame->index);
    tc_text_join(&wish, ".", "%s", frame->is_video ? "mp4" : "png");
    char *name = tc_take_drawing_name(&d->names, wish);
    *path = tc_path_in(d->path, name);
    free(name);
    free(wish);
    return tc_claim_output(*path);
}

/* `path` matters only if no video is open yet. */
static tc_exit add_to_video(tc_drawings *d, const char *path, const tc_source_frame *frame) {
    tc_exit status = d->video.path ? TC_EXIT_OK : tc_video_file_open(path, frame, &d->video);
    if (status == TC_EXIT_OK) status = tc_video_file_add(&d->video, frame);
    return status == TC_EXIT_OK ? status : tc_video_file_close(&d->video, status);
}

static tc_exit add_to_folder(tc_drawings *d, size_t file, const tc_source_frame *frame) {
    if (frame->public.is_video && frame->public.index) return add_to_video(d, NULL, frame);
    TC_NEED(tc_video_file_close(&d->video, TC_EXIT_OK));
    char *path = NULL;
    tc_exit status = find_place(d, file, &frame->public, &path);
    if (status == TC_EXIT_OK)
        status = frame->public.is_video ? add_to_video(d, path, frame)
                                        : tc_picture_save(&frame->picture, path);
    free(path);
    return status;
}

tc_exit tc_drawings_add(tc_drawings *d, size_t file, const tc_findings *findings) {
    const tc_source_frame *frame = tc_source_frame_of(findings->frame);
    TC_NEED(tc_paint_detections(&frame->picture, &findings->detections, findings->labels, d->font));
    if (d->target == FOLDER) return add_to_folder(d, file, frame);
    if (d->target == ONE_VIDEO) return add_to_video(d, d->path, frame);
    if (frame->public.is_video || frame->public.index)
        return TC_REFUSE("--draw %s is one picture, and %s is %s; " OTHER_TARGETS, d->path,
                         frame->path, frame->public.is_video ? "a video" : "a stream of them");
    return tc_picture_save(&frame->picture, d->path);
}

tc_exit tc_drawings_close(tc_drawings *d, tc_exit status) {
    if (!d) return status;
    const tc_exit closing =
        tc_video_file_close(&d->video, status == TC_EXIT_INTERRUPTED ? status : TC_EXIT_OK);
    tc_drawing_names_free(&d->names);
    tc_font_close(d->font);
    free(d);
    return closing == TC_EXIT_OK ? status : closing;
}
