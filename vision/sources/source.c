/* Frames from pictures, folders, videos and pipes. */
#include "vision/sources/source.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "vision/sources/folder.h"
#include "vision/sources/split.h"

enum { DEFAULT_PIXELS = 1 << 28 };
/* A picture's file holds no more than this for each pixel, besides its metadata. */
enum { MOST_BYTES_A_PIXEL = 16, MOST_METADATA_BYTES = 64 << 20 };

typedef enum content { NOTHING_OPEN, ONE_PICTURE, PICTURE_STREAM, VIDEO } content;

struct tercel_source {
    tc_path_list files;
    size_t current; /* the file that is open, or else the next */
    size_t most_pixels;
    content content;
    tc_source_input input;
    size_t index; /* of the open file's next frame */
    tc_splitter splitter;
    const tc_video_module *module;
    tc_video_reader *video;
};

tercel_status tc_load_video_module(const tc_video_module **module) {
    void *library = tc_open_library("libtercel_video.so");
    tc_video_entry_function *entry =
        library ? (tc_video_entry_function *)dlsym(library, TC_VIDEO_ENTRY) : NULL;
    if (!entry)
        return TC_VISION_FAIL(TERCEL_ERROR_UNSUPPORTED,
                              "video needs libtercel_video.so and FFmpeg's libraries: %s",
                              dlerror());
    *module = entry();
    return TERCEL_OK;
}

static tercel_status about(const char *path, tercel_status status) {
    if (status == TERCEL_OK) return status;
    return TC_VISION_FAIL(status, "%s: %s", strcmp(path, "-") == 0 ? "standard input" : path,
                          tercel_last_error());
}

/* ---- One file ---- */

static void close_file(tercel_source *s) {
    if (s->video) s->module->free_reader(s->video);
    tc_source_input_close(&s->input);
    *s = (tercel_source){.files = s->files,
                         .current = s->current + 1,
                         .most_pixels = s->most_pixels,
                         .input = s->input};
}

/* They are laid out like an MP4, and FFmpeg would give one tile of them or nothing. */
static bool is_heif_picture(const tc_source_input *input) {
    static const tc_signature brands[] = {{TC_SIGNATURE("....ftyphei")},
                                          {TC_SIGNATURE("....ftypmif1")},
                                          {TC_SIGNATURE("....ftypavif")}};
    for (size_t i = 0; i < sizeof brands / sizeof *brands; i++)
        if (tc_has_signature(input->bytes, input->size, brands[i])) return true;
    return false;
}

static tercel_status open_video(tercel_source *s) {
    if (is_heif_picture(&s->input))
        return TC_VISION_FAIL(TERCEL_ERROR_UNSUPPORTED,
                              "HEIC and AVIF pictures are not read; convert it to JPEG or PNG");
    tc_video_input input;
    TC_VISION_TRY(tc_load_video_module(&s->module));
    TC_VISION_TRY(tc_source_input_for_video(&s->input, &input));
    input.most_pixels = s->most_pixels;
    s->content = VIDEO;
    return s->module->open_reader(&input, &s->video);
}

static tercel_status open_file(tercel_source *s, const char *path) {
    const size_t most_bytes = s->most_pixels > SIZE_MAX / 4 / MOST_BYTES_A_PIXEL
                                  ? SIZE_MAX / 4
                                  : s->most_pixels * MOST_BYTES_A_PIXEL + MOST_METADATA_BYTES;
    TC_VISION_TRY(tc_source_input_open(path, most_bytes, &s->input));
    TC_VISION_TRY(tc_source_input_fill(&s->input, TC_PICTURE_HEAD_BYTES));
    if (!s->input.size) return TC_VISION_FAIL(TERCEL_ERROR_INVALID, "it is empty");
    if (!tc_starts_as_picture(s->input.bytes, s->input.size)) return open_video(s);
    /* In any other file, what follows a picture belongs to it. */
    const bool is_stream =
        !s->input.can_seek || strcmp(path, "-") == 0 || tc_has_extension(path, ".mjpeg .mjpg");
    s->content = is_stream && tc_can_split(&s->input) ? PICTURE_STREAM : ONE_PICTURE;
    return TERCEL_OK;
}

static tercel_status decode_picture(const tercel_source *s, size_t size, tc_picture *picture) {
    TC_VISION_TRY(tc_picture_read(s->input.bytes, size, s->most_pixels, picture));
    if (!picture->deep) return TERCEL_OK;
    const tc_picture deep = *picture;
    const tercel_status status = tc_picture_to_bytes(&deep, picture);
    free(deep.rgb);
    return status;
}

static tercel_status read_only_picture(tercel_source *s, tc_picture *picture) {
    tc_source_input *input = &s->input;
    TC_VISION_TRY(tc_source_input_fill(input, SIZE_MAX));
    /* Its decoder would pass over all but the first without a word. */
    if (!input->can_seek && input->size > TC_PICTURE_HEAD_BYTES &&
        memmem(input->bytes + 1, input->size - 1, input->bytes, TC_PICTURE_HEAD_BYTES))
        return TC_VISION_FAIL(TERCEL_ERROR_UNSUPPORTED,
                              "a stream of pictures must be of JPEG or PNG pictures");
    return decode_picture(s, input->size, picture);
}

/* A damaged picture does not end its stream. */
static tercel_status read_streamed_picture(tercel_source *s, tc_picture *picture, bool *goes_on) {
    size_t size;
    TC_VISION_TRY(tc_split_next(&s->splitter, &s->input, &size));
    if (!size) return TERCEL_OK;
    *goes_on = true;
    const tercel_status status = decode_picture(s, size, picture);
    tc_source_input_drop(&s->input, size);
    return status;
}

static tercel_status read_video_frame(tercel_source *s, tc_source_frame *frame, bool *goes_on) {
    tc_video_frame stored;
    TC_VISION_TRY(s->module->read(s->video, &stored));
    if (!stored.pixels.data) return TERCEL_OK;
    const tc_picture shape = tc_upright_shape(&stored.pixels);
    TC_VISION_TRY(tc_picture_new(shape.width, shape.height, false, SIZE_MAX, &frame->picture));
    tc_copy_upright(&stored.pixels, &frame->picture);
    frame->public.seconds = stored.seconds;
    frame->traits = stored.traits;
    *goes_on = true;
    return TERCEL_OK;
}

/* At the end of the file, it succeeds and gives no pixels. */
static tercel_status read_frame(tercel_source *s, tc_source_frame *frame, bool *goes_on) {
    if (s->content == NOTHING_OPEN) TC_VISION_TRY(open_file(s, frame->path));
    frame->public.index = s->index++;
    frame->public.is_video = s->content == VIDEO;
    frame->is_numbered = s->content != ONE_PICTURE;
    if (s->content == VIDEO) return read_video_frame(s, frame, goes_on);
    if (s->content == PICTURE_STREAM) return read_streamed_picture(s, &frame->picture, goes_on);
    return read_only_picture(s, &frame->picture);
}

/* ---- The public functions ---- */

static tercel_status list_files(const char *path, tc_path_list *files) {
    struct stat info = {0};
    if (strcmp(path, "-") != 0 && stat(path, &info) != 0)
        return TC_VISION_FAIL(TERCEL_ERROR_IO, "%s%s", strerror(errno),
                              strstr(path, "://") ? "; a URL is not opened, but its content can be "
                                                    "piped to standard input"
                                                  : "");
    return S_ISDIR(info.st_mode) ? tc_list_folder(path, files) : tc_path_list_add(files, path);
}

tercel_status tercel_source_open(const char *path, const tercel_limits *limits,
                                 tercel_source **source) {
    TC_VISION_REQUIRE_POINTER(source);
    *source = NULL;
    TC_VISION_REQUIRE_POINTER(path);
    tercel_limits given = {0};
    if (limits) TC_VISION_TRY(tc_read_struct("tercel_limits", limits, &given, sizeof given));
    tercel_source *opened = malloc(sizeof *opened);
    if (!opened) return TC_VISION_NO_MEMORY();
    *opened =
        (tercel_source){.most_pixels = given.image_pixels ? given.image_pixels : DEFAULT_PIXELS,
                        .input.descriptor = -1};
    const tercel_status status = about(path, list_files(path, &opened->files));
    if (status == TERCEL_OK)
        *source = opened;
    else
        tercel_source_free(opened);
    return status;
}

void tercel_source_free(tercel_source *source) {
    if (!source) return;
    close_file(source);
    tc_path_list_free(&source->files);
    free(source);
}

const char *tc_source_file(const tercel_source *source, size_t index) {
    return index < source->files.count ? source->files.items[index] : NULL;
}

static tc_source_frame *new_frame(const char *path) {
    tc_source_frame *frame = calloc(1, sizeof *frame + strlen(path) + 1);
    if (!frame) return NULL;
    frame->public.path = memcpy(frame->path, path, strlen(path) + 1);
    frame->traits.rate = (tc_ratio){TC_DEFAULT_FRAME_RATE, 1};
    return frame;
}

static tercel_frame view_of(const tc_picture *picture) {
    return (tercel_frame){TERCEL_INIT(tercel_frame),           .format = TERCEL_RGB,
                          .width = (size_t)picture->width,     .height = (size_t)picture->height,
                          .pitch = 3 * (size_t)picture->width, .data = picture->rgb};
}

tercel_status tercel_source_next(tercel_source *source, const tercel_source_frame **frame) {
    TC_VISION_REQUIRE_POINTER(frame);
    *frame = NULL;
    TC_VISION_REQUIRE_POINTER(source);
    while (source->current < source->files.count) {
        tc_source_frame *made = new_frame(source->files.items[source->current]);
        if (!made) return TC_VISION_NO_MEMORY();
        bool goes_on = false;
        const tercel_status status = about(made->path, read_frame(source, made, &goes_on));
        if (!goes_on) close_file(source);
        if (status != TERCEL_OK || made->picture.rgb) {
            made->public.frame = view_of(made->picture.rgb ? &made->picture : &(tc_picture){0});
            *frame = &made->public;
            return status;
        }
        free(made);
    }
    return TERCEL_OK;
}

void tercel_source_frame_free(const tercel_source_frame *frame) {
    if (!frame) return;
    free(tc_source_frame_of(frame)->picture.rgb);
    free((void *)frame);
}
