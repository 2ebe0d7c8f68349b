/* What `inspect --plan` and `bench --profile` both say about a plan. */
#include "cli/model/plan.h"

#include <string.h>

enum { NAME_BYTES = 40 };

void tc_plan_to_json(const tercel_plan_info *plan, json_t *object) {
    json_object_set_new(object, "arena_bytes", tc_json_count(plan->arena_bytes));
    json_object_set_new(object, "packed_weight_bytes", tc_json_count(plan->weight_bytes));
    json_object_set_new(object, "segments", tc_json_count(plan->segments));
    json_object_set_new(object, "host_syncs", tc_json_count(plan->host_syncs));
    json_object_set_new(object, "upload_bytes", tc_json_count(plan->upload_bytes));
    json_object_set_new(object, "download_bytes", tc_json_count(plan->download_bytes));
    json_object_set_new(object, "launches", tc_json_count(plan->launches));
    json_object_set_new(object, "device_bytes", tc_json_count(plan->device_bytes));
}

json_t *tc_step_to_json(const tercel_step_info *step) {
    return json_pack("{so so so so so so}", "name", tc_json_text(step->name), "op",
                     tc_json_text(step->op), "kernel", tc_json_text(step->kernel), "device",
                     tc_json_text(step->device), "output", tc_json_text(step->output), "flops",
                     tc_json_number(step->flops));
}

void tc_step_cells(tc_table *table, size_t index, const tercel_step_info *step) {
    /* Exporters' names are long paths, whose ends tell them apart. */
    const size_t length = strlen(step->name);
    const char *tail = step->name + (length > NAME_BYTES ? length - NAME_BYTES + 3 : 0);
    while ((*tail & 0xc0) == 0x80) tail++;
    tc_table_cell(table, "%zu", index);
    tc_table_cell(table, "%s%s", tail > step->name ? "..." : "", tail);
    tc_table_cell(table, "%s", step->op);
    tc_table_cell(table, "%s", step->kernel);
    tc_table_cell(table, "%s", step->device);
    tc_table_cell(table, "%s", step->output);
}

void tc_print_steps(const tercel_context *context, const tercel_plan_info *plan) {
    tc_table table = tc_table_start(TC_STEP_ALIGNMENTS "r", TC_STEP_HEADINGS "|MFLOP");
    for (size_t i = 0; i < plan->step_count; i++) {
        const tercel_step_info *step = tercel_context_step(context, i);
        tc_step_cells(&table, i, step);
        if (step->flops > 0)
            tc_table_cell(&table, "%.2f", step->flops / 1e6);
        else
            tc_table_cell(&table, "%s", "");
    }
    tc_table_finish(&table);
}

json_t *tc_steps_to_json(const tercel_context *context, const tercel_plan_info *plan) {
    json_t *steps = json_array();
    for (size_t i = 0; i < plan->step_count; i++)
        json_array_append_new(steps, tc_step_to_json(tercel_context_step(context, i)));
    return steps;
}
