/* tercel inspect: what a file holds, whether Tercel can run it, and with which plan. */
#include <stdlib.h>

#include "cli/base/text.h"
#include "cli/commands/commands.h"
#include "cli/model/describe.h"
#include "cli/model/feed.h"
#include "cli/model/plan.h"
#include "cli/model/session.h"

typedef struct inspect_settings {
    tc_engine_settings engine;
    tc_input_settings inputs;
    bool plan;
    bool json;
} inspect_settings;

static const tc_flag inspect_flags[] = {
    {"plan", NULL, tc_flag_switch, offsetof(inspect_settings, plan),
     "show the steps, kernels and memory; nothing is executed"},
    {"json", NULL, tc_flag_switch, offsetof(inspect_settings, json), "print the results as JSON"},
    {0},
};

static void print_plan(const tercel_model *model, const tercel_context *context,
                       const tercel_plan_info *plan) {
    char *device = tc_device_text(model);
    tc_print_line("%s", "");
    tc_print_line("Plan for %s", device);
    free(device);
    tc_print_steps(context, plan);
    tc_print_line(
        "%s in %s, %s; arena %s, packed weights %s", tc_counted(plan->step_count, "step").text,
        tc_counted(plan->segments, "segment").text, tc_counted(plan->host_syncs, "host sync").text,
        tc_bytes_text(plan->arena_bytes).text, tc_bytes_text(plan->weight_bytes).text);
    if (plan->launches)
        tc_print_line("On the GPU: launches %zu, memory traffic %s", plan->launches,
                      tc_bytes_text(plan->device_bytes).text);
}

/* `document` is NULL unless the results are JSON. */
static tc_exit report_plan(const inspect_settings *settings, const tercel_model *model,
                           json_t *document) {
    tc_feed feed;
    tercel_context *context = NULL;
    const tercel_plan_info *plan = NULL;
    tc_exit status = tc_feed_open(model, &settings->inputs, TC_MISSING_SHAPE_ONLY, &feed);
    if (status == TC_EXIT_OK) status = tc_feed_next(&feed);
    if (status == TC_EXIT_OK) status = tc_open_context(model, &settings->engine, false, &context);
    if (status == TC_EXIT_OK) status = tc_feed_bind(&feed, context);
    if (status == TC_EXIT_OK) status = tc_from_library(tercel_context_prepare(context));
    if (status == TC_EXIT_OK) status = tc_from_library(tercel_context_plan(context, &plan));
    if (status == TC_EXIT_OK && document) {
        tc_device_to_json(model, document);
        tc_plan_to_json(plan, document);
        json_object_set_new(document, "steps", tc_steps_to_json(context, plan));
    } else if (status == TC_EXIT_OK) {
        print_plan(model, context, plan);
    }
    tercel_context_free(context);
    tc_feed_close(&feed);
    return status;
}

/* Loading finds what the list of operators cannot: bad attributes, types and wiring. */
static tc_exit try_loading(const inspect_settings *settings, const char *path, json_t *document) {
    tc_engine_settings engine = settings->engine;
    if (!settings->plan && !engine.device) engine.device = "ref";
    tercel_model *model = NULL;
    tc_exit status = tc_load_model(path, &engine, &model);
    if (status == TC_EXIT_OK && settings->plan) status = report_plan(settings, model, document);
    tercel_model_free(model);
    return status;
}

static tc_exit inspect_file(const inspect_settings *settings, const char *path) {
    tercel_graph *graph = NULL;
    const tercel_graph_info *info = NULL;
    json_t *document = NULL;
    TC_NEED(tc_load_graph(path, &settings->engine, &graph));
    tc_exit status = tc_from_library(tercel_graph_describe(graph, &info));
    if (status == TC_EXIT_OK && settings->json) document = tc_graph_to_json(path, info);
    if (status == TC_EXIT_OK && !settings->json) tc_print_graph(path, info);
    tercel_graph_free(graph);
    if (status == TC_EXIT_OK) status = try_loading(settings, path, document);
    if (!document) return status;
    if (status != TC_EXIT_OK) json_object_set_new(document, "error", tc_json_text(tc_problem()));
    tc_json_finish(document);
    return status;
}

static tc_exit inspect_main(char **arguments) {
    inspect_settings settings = {.engine.given_inputs = &settings.inputs.names};
    const tc_flag_group groups[] = {{"Options", inspect_flags, &settings},
                                    {"Inputs, for --plan", tc_input_flags, &settings.inputs},
                                    {"Pictures", tc_picture_flags, &settings.inputs.pictures},
                                    {"Engine", tc_engine_flags, &settings.engine},
                                    {0}};
    tc_list operands = {0};
    tc_exit status = tc_parse_flags(&tc_inspect_command, groups, arguments, &operands);
    if (status == TC_EXIT_OK && operands.count > 1)
        status = TC_REFUSE("inspect takes one model; '%s' is extra", (char *)operands.items[1]);
    if (status == TC_EXIT_OK) status = inspect_file(&settings, operands.items[0]);
    tc_list_clear(&operands, NULL);
    tc_input_settings_free(&settings.inputs);
    return status;
}

const tc_command tc_inspect_command = {
    .name = "inspect",
    .operands = "MODEL",
    .summary = "List a model's inputs, outputs and operators, and everything unsupported",
    .examples = "  tercel inspect detector.onnx\n"
                "  tercel inspect detector.onnx --plan --device cuda --precision fp16\n"
                "  tercel inspect detector.onnx --plan --shapes images:4x3x640x640 --json\n",
    .main = inspect_main,
};
