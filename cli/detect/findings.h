/* What `detect` says about one frame, for people and as JSON. */
#pragma once

#include "cli/base/report.h"
#include "cli/detect/detections.h"

typedef struct tc_findings {
    const tercel_source_frame *frame;
    tc_detections detections; /* the owner frees its items */
    const tc_list *labels;
} tc_findings;

/* It refers to all three. */
tc_findings tc_findings_of(const tercel_source_frame *frame, const tercel_detections *result,
                           const tc_list *labels);

void tc_print_findings(const tc_findings *findings);

/* docs/command-line.md lists the keys. The caller frees it even after a failure. */
tc_exit tc_findings_to_json(const tc_findings *findings, json_t **line);
