/* Masks in COCO's compressed run-length form. */
#pragma once

#include "cli/base/report.h"

/* {size: [height, width], counts: "..."}, for [height,width] bytes of 0 and 1. */
json_t *tc_mask_to_json(const uint8_t *mask, size_t width, size_t height);
