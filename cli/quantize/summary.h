/* What `quantize` did, as a table or as JSON. */
#pragma once

#include "tercel/quantize.h"

typedef struct tc_quantize_summary {
    const char *output, *method;
    size_t samples, skipped_files;
    const tercel_quantize_report *report;
} tc_quantize_summary;

void tc_print_quantize_summary(const tc_quantize_summary *summary, bool as_json);
