/* What `compare` says, for people and as JSON. */
#pragma once

#include "cli/base/report.h"
#include "tercel/accuracy.h"

/* The findings come last, where a long table leaves them on the screen. */
void tc_print_comparison(const char *model_path, const tercel_comparison *comparison);

json_t *tc_comparison_to_json(const char *model_path, const tercel_comparison *comparison);
