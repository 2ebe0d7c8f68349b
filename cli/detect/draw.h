/* Draws detections on their photo: masks, boxes, keypoints and labels, in a colour for each class.
 */
#pragma once

#include "cli/detect/detections.h"
#include "cli/picture/paint.h"

/* With no `path`, a system that has no font gives a warning and NULL. */
tc_exit tc_open_label_font(const char *path, tc_font **font);

/* On the picture itself, which has a byte a sample. Without a font there are no labels. */
tc_exit tc_paint_detections(const tc_picture *picture, const tc_detections *detections,
                            const tc_list *labels, tc_font *font);

/* Saves a copy of the photo with the detections on it. `font_path` may be NULL. */
tc_exit tc_draw_detections(const tc_picture *photo, const tc_detections *detections,
                           const tc_list *labels, const char *font_path, const char *path);
