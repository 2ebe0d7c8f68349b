/* Turns flags into the library's options. */
#include "cli/model/session.h"

#include <stdlib.h>
#include <string.h>

#include "cli/base/claims.h"
#include "cli/base/drafts.h"
#include "cli/base/interrupt.h"
#include "cli/base/text.h"
#include "cli/model/limits.h"
#include "cli/model/plugins.h"

#define FIELD(name) offsetof(tc_engine_settings, name)

const tc_flag tc_engine_flags[] = {
    {"device", "NAME", tc_flag_text, FIELD(device),
     "auto (default: a GPU if usable), cuda, cuda:N, cpu or ref"},
    {"precision", "fp32|tf32|fp16|fast", tc_flag_text, FIELD(precision),
     "default: fast to detect, else tf32 on a GPU and fp32"},
    {"float32", "NODE", tc_flag_repeated, FIELD(float32_nodes),
     "keep this node in strict float32; repeatable, with * and ?"},
    {"threads", "N", tc_flag_count, FIELD(threads), "CPU threads (default: the cores available)"},
    {"strict-device", NULL, tc_flag_switch, FIELD(strict_device),
     "refuse a model with a node that must leave the GPU"},
    {"instruction-set", "NAME", tc_flag_text, FIELD(instruction_set),
     "the widest to use: portable, avx2, avx512 or neon"},
    {"disable", "LIST", tc_flag_text, FIELD(disable),
     "optimizations to leave out: passes, winograd, or all"},
    {"tune", NULL, tc_flag_switch, FIELD(tune),
     "time all of the GPU's candidate kernels, not only the likeliest"},
    {"tuning-cache", "FILE", tc_flag_text, FIELD(tuning_cache),
     "keep the choices here, not in ~/.cache/tercel"},
    {"score-threshold", "X", tc_flag_amount, FIELD(score_threshold),
     "replace the score threshold of the preset or the last NMS"},
    {"iou-threshold", "X", tc_flag_amount, FIELD(iou_threshold), "replace their IoU threshold"},
    {"nms-max-candidates", "N", tc_flag_count, FIELD(nms_max_candidates),
     "cap on an NMS plugin's candidates; TensorRT's is 5000"},
    {"time-limit", "MS", tc_flag_amount, FIELD(time_limit_ms), "stop any run that takes longer"},
    {"limit", "NAME=N", tc_flag_limit, FIELD(limits),
     "move a limit, such as nodes=5000 or host-bytes=2G; repeatable"},
    {"map-external-data", NULL, tc_flag_switch, FIELD(map_external_data), TC_MAP_DATA_HELP},
    {"plugin", "LIBRARY", tc_flag_plugin, FIELD(registry),
     "add the operators of this shared library; repeatable"},
    {"verbose", NULL, tc_flag_switch, FIELD(verbose),
     "show all of the engine's notes, such as each time that the tuner measures"},
    {0},
};

static const char *const precision_names[] = {
    [TERCEL_PRECISION_DEFAULT] = "fp32", [TERCEL_PRECISION_FP32] = "fp32",
    [TERCEL_PRECISION_TF32] = "tf32",    [TERCEL_PRECISION_FP16] = "fp16",
    [TERCEL_PRECISION_FAST] = "fast",
};

const char *tc_precision_name(tercel_precision precision) {
    return precision_names[precision];
}

tercel_precision tc_precision_named(const char *name) {
    for (size_t i = TERCEL_PRECISION_FP32; name && i < TC_LENGTH(precision_names); i++)
        if (strcmp(name, precision_names[i]) == 0) return (tercel_precision)i;
    return TERCEL_PRECISION_DEFAULT;
}

/* The choice of device is explained once only, as `verify` may load a thousand models. */
static bool announced;

static void log_message(void *user, tercel_log_level level, const char *message) {
    (void)user;
    if (level == TERCEL_LOG_WARNING)
        tc_note("warning: %s", message);
    else if (!announced)
        tc_note("%s", message);
}

static void log_every_message(void *user, tercel_log_level level, const char *message) {
    (void)user;
    tc_note("%s%s", level == TERCEL_LOG_WARNING ? "warning: " : "", message);
}

void tc_announce_device(const tercel_model *model, const tc_engine_settings *settings) {
    if (announced) return;
    announced = true;
    const tercel_device_info *device = tercel_model_device(model);
    const bool automatic = !settings->device || strcmp(settings->device, "auto") == 0;
    if (automatic || device->simulated)
        tc_note("%s %s%s (%s)", automatic ? "auto chose" : "using",
                device->simulated ? "simulated " : "", device->name, device->description);
    /* Every device has a fastest arithmetic, whatever it calls that. */
    const tercel_precision asked = tc_precision_named(settings->precision);
    if (asked && asked != TERCEL_PRECISION_FAST && asked != device->precision)
        tc_note("warning: --precision %s has no effect on %s", settings->precision, device->name);
}

void tc_read_engine_options(const tc_engine_settings *settings, tc_engine_options *read) {
    read->score = (float)settings->score_threshold.value;
    read->iou = (float)settings->iou_threshold.value;
    read->limits = settings->limits;
    read->limits.struct_size = sizeof read->limits;
    read->options = (tercel_options){
        TERCEL_INIT(tercel_options),
        .device = settings->device,
        .precision = tc_precision_named(settings->precision),
        .strict_device = settings->strict_device,
        .threads = settings->threads,
        .instruction_set = settings->instruction_set,
        .disable = settings->disable,
        .tuning_cache = settings->tuning_cache,
        .tune = settings->tune,
        .score_threshold = settings->score_threshold.given ? &read->score : NULL,
        .iou_threshold = settings->iou_threshold.given ? &read->iou : NULL,
        .nms_max_candidates = settings->nms_max_candidates,
        .limits = &read->limits,
        .log = settings->verbose ? log_every_message : log_message,
        .float32_nodes = (const char *const *)settings->float32_nodes.items,
        .float32_node_count = settings->float32_nodes.count,
        .registry = settings->registry,
        .map_external_data = settings->map_external_data,
        .cancel = tc_interrupt_flag(),
    };
    if (!settings->given_inputs) return;
    read->options.fed_defaults = (const char *const *)settings->given_inputs->items;
    read->options.fed_default_count = settings->given_inputs->count;
}

tc_exit tc_claim_before_loading(const char *path, const tc_engine_settings *settings) {
    TC_NEED(tc_claim_input(settings->tuning_cache));
    return tc_claim_input(path);
}

tc_exit tc_finish_loading(const tercel_model *model, const tc_engine_settings *settings) {
    for (size_t i = 0; tercel_model_file(model, i); i++)
        TC_NEED(tc_claim_input(tercel_model_file(model, i)));
    tc_announce_device(model, settings);
    return TC_EXIT_OK;
}

tc_exit tc_load_model(const char *path, const tc_engine_settings *settings, tercel_model **model) {
    tc_engine_options read;
    tc_read_engine_options(settings, &read);
    TC_NEED(tc_claim_before_loading(path, settings));
    TC_NEED(tc_from_library(tercel_model_load(path, &read.options, model)));
    return tc_finish_loading(*model, settings);
}

tc_exit tc_load_graph(const char *path, const tc_engine_settings *settings, tercel_graph **graph) {
    tc_engine_options read;
    tc_read_engine_options(settings, &read);
    TC_NEED(tc_claim_before_loading(path, settings));
    TC_NEED(tc_from_library(tercel_graph_load(path, &read.options, graph)));
    tc_exit status = TC_EXIT_OK;
    for (size_t i = 0; status == TC_EXIT_OK && tercel_graph_file(*graph, i); i++)
        status = tc_claim_input(tercel_graph_file(*graph, i));
    if (status == TC_EXIT_OK) return status;
    tercel_graph_free(*graph);
    *graph = NULL;
    return status;
}

tc_exit tc_save_graph(tercel_graph *graph, const char *path) {
    const char *draft = NULL;
    TC_NEED(tc_check_interrupt());
    TC_NEED(tc_draft_path(path, &draft));
    TC_NEED(tc_from_library(tercel_graph_save(graph, draft)));
    return tc_draft_companion(path, ".data");
}

tercel_context_options tc_context_options(const tc_engine_settings *settings, bool profile) {
    return (tercel_context_options){TERCEL_INIT(tercel_context_options),
                                    .time_limit_ms = settings->time_limit_ms.value,
                                    .profile = profile};
}

tc_exit tc_open_context(const tercel_model *model, const tc_engine_settings *settings, bool profile,
                        tercel_context **context) {
    const tercel_context_options options = tc_context_options(settings, profile);
    return tc_from_library(tercel_context_create(model, &options, context));
}

tc_exit tc_run_context(tercel_context *context) {
    const tercel_status status = tercel_context_run(context);
    TC_NEED(tc_check_interrupt());
    return tc_from_library(status);
}

char *tc_device_text(const tercel_model *model) {
    const tercel_device_info *device = tercel_model_device(model);
    return tc_text("%s%s (%s), %s, %s", device->simulated ? "simulated " : "", device->name,
                   device->description, tc_counted(device->threads, "thread").text,
                   precision_names[device->precision]);
}

void tc_device_to_json(const tercel_model *model, json_t *object) {
    const tercel_device_info *device = tercel_model_device(model);
    char *name = tc_text("%s%s", device->name, device->simulated ? " (simulated)" : "");
    json_object_set_new(object, "device", tc_json_text(name));
    free(name);
    json_object_set_new(object, "hardware", tc_json_text(device->description));
    json_object_set_new(object, "simulated", json_boolean(device->simulated));
    json_object_set_new(object, "precision", json_string(precision_names[device->precision]));
    json_object_set_new(object, "threads", tc_json_count(device->threads));
}
