/* Draws detections on their photo: masks, boxes and labels, in a colour for each class. */
#pragma once

#include "cli/detect/detections.h"

/* Saves a copy of the photo with the detections on it. `font_path` may be NULL. */
tc_exit tc_draw_detections(const tc_picture *photo, const tc_detections *detections,
                           const tc_list *labels, const char *font_path, const char *path);
