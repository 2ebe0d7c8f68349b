/* What `quantize` did, as a table or as JSON. */
#pragma once

#include "cli/base/report.h"
#include "tercel/quantize.h"

typedef struct tc_quantize_summary {
    const char *output;
    size_t samples, skipped_files;
    const tercel_quantize_report *report;
    const tercel_model *model;  /* for its device */
    double float_map, int8_map; /* in points; NaN without labels */
} tc_quantize_summary;

/* As --method takes them, by their value. NULL ends the list. */
extern const char *const tc_method_names[];

json_t *tc_change_to_json(const tercel_change *change);
/* "the detections change by 5.1% on 12 samples", for the caller to free. */
char *tc_change_text(const tercel_change *change);

void tc_print_quantize_summary(const tc_quantize_summary *summary, bool as_json);
