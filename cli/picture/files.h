/* The vision library's pictures, with the command's limits, drafts and exit statuses. */
#pragma once

#include "cli/base/file.h"
#include "vision/picture.h"

typedef struct tc_file_head {
    unsigned char bytes[TC_PICTURE_HEAD_BYTES];
} tc_file_head;

/* Enough of a file to tell its kind, in `room`. No data if the file cannot be opened. */
tc_bytes tc_read_head(const char *path, tc_file_head *room);

bool tc_is_picture(tc_bytes bytes);

/* Any picture, turned upright as its EXIF data says. Alpha is dropped. */
tc_exit tc_picture_decode(tc_bytes bytes, tc_picture *picture);

/* As JPEG if the name ends in .jpg or .jpeg, else as PNG. */
tc_exit tc_picture_save(const tc_picture *picture, const char *path);
