/* For frames that tc_read_frame() has checked. */
#pragma once

#include "internal/pipeline.h"
#include "plugins/pixels/pixels.h"

/* Of the wider plane, without the gap that the pitch leaves. */
size_t tc_row_bytes(const tercel_frame *frame);

/* `frame` is the view's, or its copy on the device. */
void tc_describe_source(const tc_frame_view *view, const tercel_frame *frame, bool bgr,
                        tc_pixel_source *source);
