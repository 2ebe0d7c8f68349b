/* Keeps the pictures of what a source would read. */
#include "cli/picture/listing.h"

#include "cli/base/text.h"
#include "cli/data/npy.h"
#include "cli/data/npz.h"
#include "cli/picture/files.h"
#include "vision/sources/source.h"

/* Nothing is taken out of a pipe. */
static tc_bytes head_of_file(const char *path, tc_file_head *room) {
    return tc_is_file(path) ? tc_read_head(path, room) : (tc_bytes){0};
}

/* A source lists a subfolder that it cannot read, so that this is reported in its turn. */
static bool seems_picture(const char *path) {
    return tc_has_extension(path, TC_PICTURE_NAMES) || tc_is_folder(path) ||
           tc_is_picture(head_of_file(path, &(tc_file_head){0}));
}

tc_exit tc_list_pictures(const char *folder, tc_list *paths) {
    const size_t before = paths->count;
    size_t videos = 0;
    tercel_source *source = NULL;
    TC_NEED(tc_from_library(tercel_source_open(folder, NULL, &source)));
    for (size_t i = 0; tc_source_file(source, i); i++) {
        if (seems_picture(tc_source_file(source, i)))
            tc_list_add(paths, tc_text_copy(tc_source_file(source, i)));
        else
            videos++;
    }
    tercel_source_free(source);
    if (videos)
        tc_note("skipping %s in %s; 'tercel detect' takes videos", tc_counted(videos, "video").text,
                folder);
    return paths->count > before ? TC_EXIT_OK : TC_REFUSE("%s has no pictures", folder);
}

bool tc_seems_video(const char *path) {
    if (!tc_has_extension(path, TC_VIDEO_NAMES)) return false;
    tc_file_head room;
    const tc_bytes bytes = head_of_file(path, &room);
    return bytes.size && !tc_is_picture(bytes) && !tc_bytes_start_with(bytes, TC_NPY_MAGIC) &&
           !tc_bytes_start_with(bytes, TC_NPZ_MAGIC);
}
