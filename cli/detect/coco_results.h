/* Writes detections in COCO's results format, as they come. */
#pragma once

#include "cli/base/report.h"
#include "tercel/vision.h"

typedef struct tc_coco_results tc_coco_results;

/* `path` has been claimed. `labels` are the classes' names. Close it even after a failure. */
tc_exit tc_coco_results_open(const char *path, const tc_list *labels, tc_coco_results **results);

/* `line` is what tc_findings_to_json() made of the frame. */
void tc_coco_results_add(tc_coco_results *results, const tercel_source_frame *frame,
                         const json_t *line);

/* Keeps the file if any frame was added, and passes `status` on. NULL is none. */
tc_exit tc_coco_results_close(tc_coco_results *results, tc_exit status);
