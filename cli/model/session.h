/* The flags that say how to load a model, and loading and running it as they say. */
#pragma once

#include "cli/base/flags.h"
#include "cli/base/report.h"

typedef struct tc_engine_settings {
    const char *device;
    const char *precision;
    const char *instruction_set;
    const char *disable;
    const char *tuning_cache;
    size_t threads;
    size_t nms_max_candidates;
    bool strict_device;
    bool tune;
    bool map_external_data;
    bool verbose;
    tc_amount score_threshold;
    tc_amount iou_threshold;
    tc_amount time_limit_ms;
    tc_list float32_nodes;
    const tc_list *given_inputs; /* names; an input among them is fed even if it has a default */
    tercel_limits limits;
    const struct tercel_registry *registry;
} tc_engine_settings;

extern const tc_flag tc_engine_flags[];

#define TC_MAP_DATA_HELP "map external weights instead of reading them, to save memory"

/* The library's options, with what they point to. */
typedef struct tc_engine_options {
    tercel_options options;
    tercel_limits limits;
    float score, iou;
} tc_engine_options;

const char *tc_precision_name(tercel_precision precision);
/* TERCEL_PRECISION_DEFAULT for NULL, and for a name that it does not know. */
tercel_precision tc_precision_named(const char *name);

void tc_read_engine_options(const tc_engine_settings *settings, tc_engine_options *read);

/* Says once which device `auto` chose, or that it is simulated. */
void tc_announce_device(const tercel_model *model, const tc_engine_settings *settings);

/* For a loader of another file's. They claim what is read, and the second announces the device. */
tc_exit tc_claim_before_loading(const char *path, const tc_engine_settings *settings);
tc_exit tc_finish_loading(const tercel_model *model, const tc_engine_settings *settings);

/* Both loaders claim the files that they read. */
tc_exit tc_load_graph(const char *path, const tc_engine_settings *settings, tercel_graph **graph);

/* As a draft for `path`, which has been claimed. */
tc_exit tc_save_graph(tercel_graph *graph, const char *path);

/* Warnings, and the device that `auto` chose, go to stderr. Free the model even after a failure. */
tc_exit tc_load_model(const char *path, const tc_engine_settings *settings, tercel_model **model);

tercel_context_options tc_context_options(const tc_engine_settings *settings, bool profile);
tc_exit tc_open_context(const tercel_model *model, const tc_engine_settings *settings, bool profile,
                        tercel_context **context);
tc_exit tc_run_context(tercel_context *context);

/* "cpu (the hardware), 2 threads, fp32", for the caller to free. It says so if simulated. */
char *tc_device_text(const tercel_model *model);

/* Adds device, hardware, simulated, precision and threads. */
void tc_device_to_json(const tercel_model *model, json_t *object);
