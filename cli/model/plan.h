/* A context's plan, for people and as JSON. */
#pragma once

#include "cli/base/report.h"

/* Adds arena_bytes, packed_weight_bytes, segments, host_syncs, upload_bytes, download_bytes,
 * launches and device_bytes. */
void tc_plan_to_json(const tercel_plan_info *plan, json_t *object);

/* {name, op, kernel, device, output, flops} */
json_t *tc_step_to_json(const tercel_step_info *step);

/* The first columns of a table by step, and their cells. */
#define TC_STEP_ALIGNMENTS "rlllll"
#define TC_STEP_HEADINGS "#|name|op|kernel|device|output"
void tc_step_cells(tc_table *table, size_t index, const tercel_step_info *step);

/* Prints the steps as a table. */
void tc_print_steps(const tercel_context *context, const tercel_plan_info *plan);

/* A list of every step. */
json_t *tc_steps_to_json(const tercel_context *context, const tercel_plan_info *plan);
