/* Moves what `bench` hands to a GPU, and gets from it, into pinned memory. */
#pragma once

#include "cli/model/feed.h"
#include "tercel/vision.h"

/* `buffers` is a list of tercel_buffer, which must last as long as the runs. */

/* Binds copies of the feed's inputs, and memory for outputs like those of the last run. */
tc_exit tc_pin_tensors(const tc_feed *feed, tercel_context *context, tc_list *buffers);

/* Points an RGB frame at a copy of its pixels. */
tc_exit tc_pin_frame(const tercel_model *model, tercel_frame *frame, tc_list *buffers);

void tc_free_pinned(tc_list *buffers);
