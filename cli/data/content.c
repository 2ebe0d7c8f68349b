/* Picks the reader for an input file. */
#include "cli/data/content.h"

#include <stdlib.h>

#include "cli/data/npy.h"
#include "cli/data/npz.h"
#include "cli/data/pb.h"

/* Formats that people offer by mistake. */
static const char *other_format(tc_bytes bytes) {
    static const struct {
        size_t offset;
        const char *magic, *name;
    } formats[] = {
        {0, "GIF8", "a GIF picture"},
        {4, "ftyp", "a HEIC or AVIF picture, or a video, which 'tercel detect' takes"},
        {0, "\x1a\x45\xdf\xa3", "a video, which 'tercel detect' takes"},
        {8, "AVI ", "a video, which 'tercel detect' takes"},
        {0, "version https://git-lfs", "a Git LFS pointer (fetch the file with 'git lfs pull')"},
        {0, "<!", "an HTML page"},
        {0, "<html", "an HTML page"},
        {0, "\x1f\x8b", "compressed with gzip"},
        {0, "\x80", "a Python pickle, which is never loaded"},
    };
    for (size_t i = 0; i < TC_LENGTH(formats); i++) {
        const size_t offset = formats[i].offset;
        if (bytes.size > offset &&
            tc_bytes_start_with((tc_bytes){bytes.data + offset, bytes.size - offset},
                                formats[i].magic))
            return formats[i].name;
    }
    return bytes.size ? NULL : "empty";
}

static tc_exit decode(tc_bytes bytes, const tercel_port *port, tc_content *content) {
    if (tc_is_picture(bytes)) return tc_picture_decode(bytes, &content->picture);
    if (tc_bytes_start_with(bytes, TC_NPZ_MAGIC)) return tc_npz_decode(bytes, &content->arrays);
    tc_array *array = NULL;
    if (tc_bytes_start_with(bytes, TC_NPY_MAGIC)) {
        TC_NEED(tc_npy_decode(bytes, &array));
    } else if (tc_pb_decode(bytes, port, &array) != TC_EXIT_OK) {
        /* A .pb file has no mark of its own, so it is what remains. */
        const char *format = other_format(bytes);
        if (format)
            return TC_REFUSE("it is %s; inputs are JPEG, PNG, WebP, BMP, TIFF, .npy, .npz or .pb",
                             format);
        return TC_REFUSE(
            "it is not JPEG, PNG, WebP, BMP, TIFF, .npy or .npz, nor a .pb tensor (%s)",
            tc_problem());
    }
    tc_list_add(&content->arrays, array);
    return TC_EXIT_OK;
}

tc_exit tc_content_read(const char *path, const tercel_port *port, tc_content *content) {
    *content = (tc_content){0};
    tc_bytes bytes;
    TC_NEED(tc_read_file(path, &bytes));
    const tc_exit status = decode(bytes, port, content);
    free(bytes.data);
    return tc_about(path, status);
}

void tc_content_free(tc_content *content) {
    free(content->picture.rgb);
    tc_list_clear(&content->arrays, tc_array_free);
    *content = (tc_content){0};
}
