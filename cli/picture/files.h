/* The vision library's pictures, with the command's limits, drafts and exit statuses. */
#pragma once

#include "cli/base/file.h"
#include "vision/picture.h"

bool tc_is_picture(tc_bytes bytes);

/* Any picture, turned upright as its EXIF data says. Alpha is dropped. */
tc_exit tc_picture_decode(tc_bytes bytes, tc_picture *picture);

/* As JPEG if the name ends in .jpg or .jpeg, else as PNG. */
tc_exit tc_picture_save(const tc_picture *picture, const char *path);
