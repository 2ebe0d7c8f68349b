/* Reads and saves pictures. */
#include "cli/picture/files.h"

#include <string.h>
#include <strings.h>

#include "cli/base/drafts.h"
#include "cli/base/limits.h"

tc_bytes tc_read_head(const char *path, tc_file_head *room) {
    FILE *file = fopen(path, "rbe");
    if (!file) return (tc_bytes){0};
    const tc_bytes bytes = {room->bytes, fread(room->bytes, 1, sizeof room->bytes, file)};
    fclose(file);
    return bytes;
}

bool tc_is_picture(tc_bytes bytes) {
    return bytes.data && tc_starts_as_picture(bytes.data, bytes.size);
}

tc_exit tc_picture_decode(tc_bytes bytes, tc_picture *picture) {
    return tc_from_library(
        tc_picture_read(bytes.data, bytes.size, tc_command_limits.image_pixels, picture));
}

tc_exit tc_picture_save(const tc_picture *picture, const char *path) {
    const char *dot = strrchr(path, '.');
    const bool jpeg = dot && (strcasecmp(dot, ".jpg") == 0 || strcasecmp(dot, ".jpeg") == 0);
    tc_new_file file;
    TC_NEED(tc_new_file_open(path, &file));
    const tc_exit status =
        tc_from_library((jpeg ? tc_write_jpeg : tc_write_png)(picture, file.stream));
    if (status != TC_EXIT_OK) tc_set_problem("cannot write %s: %s", path, tc_problem());
    return tc_new_file_close(&file, status);
}
