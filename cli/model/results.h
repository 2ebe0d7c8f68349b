/* What `run` says about detections and other outputs, for people and as JSON. */
#pragma once

#include "cli/base/report.h"
#include "cli/detect/detections.h"

/* `photo` is NULL if the input was a tensor. */
void tc_print_detections(const tc_detections *detections, const tc_list *labels,
                         const tc_photo *photo, const char *title);

/* {file, width, height, detections: [{class, label, score, box}], hidden} */
json_t *tc_detections_to_json(const tc_detections *detections, const tc_list *labels,
                              const tc_photo *photo);

/* {name, type, shape}; for numbers also min, max and mean of the finite ones, not_finite, the flat
 * argmax, and the first values. */
json_t *tc_summarise_output(const char *name, const tercel_tensor *tensor);

/* A table of such summaries, with `heading` over the names. An output with one value for each label
 * gets its best class named. */
void tc_print_summaries(const json_t *summaries, const char *heading, const tc_list *labels);
