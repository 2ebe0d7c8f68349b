/* What a picture's rule comes to for its model, whatever the frame. */
#pragma once

#include "internal/preset.h"

tc_resize_mode tc_resize_mode_of(const tc_picture_rule *rule);

/* The most that a frame's side may become; 0 for its own length. */
int64_t tc_target_side(const tc_picture_rule *rule, int axis, bool is_longer);

/* The canvas is the resized side up to a multiple of this or, if it is 0, the whole target. */
int64_t tc_stride_of(const tc_picture_rule *rule, int axis);

/* Whether boxes come back by the unrounded ratio, rather than by the resized sides. */
bool tc_returns_by_ratio(const tc_picture_rule *rule);
