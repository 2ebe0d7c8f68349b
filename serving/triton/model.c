/* Reads a model's configuration, and loads its file for each device. */
#include "serving/triton/model.h"

#include "serving/triton/ports.h"
#include "serving/triton/translate.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

typedef struct tc_loaded {
    tercel_model *model;
    struct tc_loaded *next;
} tc_loaded;

static triton_error fetch_config(triton_model *handle, json_t **config) {
    triton_message *message;
    TC_PASS(TRITONBACKEND_ModelConfig(handle, TRITON_CONFIG_VERSION, &message));
    const char *text;
    size_t size;
    const triton_error error = TRITONSERVER_MessageSerializeToJson(message, &text, &size);
    *config = error ? NULL : json_loadb(text, size, 0, NULL);
    tc_triton_report(TRITONSERVER_MessageDelete(message));
    TC_PASS(error);
    TC_DEMAND(*config, TRITON_INTERNAL, "the model's configuration cannot be read");
    return NULL;
}

static triton_error store_config(triton_model *handle, const json_t *config) {
    char *text = json_dumps(config, JSON_COMPACT);
    TC_DEMAND_MEMORY(text);
    triton_message *message = NULL;
    triton_error error = TRITONSERVER_MessageNewFromSerializedJson(&message, text, strlen(text));
    if (!error) error = TRITONBACKEND_ModelSetConfig(handle, TRITON_CONFIG_VERSION, message);
    if (message) tc_triton_report(TRITONSERVER_MessageDelete(message));
    free(text);
    return error;
}

static triton_error settle_ports(triton_model *handle, json_t *config, tercel_graph *graph) {
    const tercel_graph_info *info;
    bool may_complete;
    TC_PASS(tc_triton_status(tercel_graph_describe(graph, &info)));
    TC_PASS(TRITONBACKEND_ModelAutoCompleteConfig(handle, &may_complete));
    if (may_complete) TC_PASS(tc_complete_ports(config, info));
    TC_PASS(tc_check_ports(config, info));
    return may_complete ? store_config(handle, config) : NULL;
}

static triton_error read_parameters(json_t *config, const char *folder, tc_serving_settings *p) {
    enum { USUAL_PLANS = 16 };
    const json_int_t batches = json_integer_value(json_object_get(config, "max_batch_size"));
    tc_serving_settings_start(p);
    p->options.log = tc_triton_log;
    p->options.plan_cache_size = batches > USUAL_PLANS ? batches : USUAL_PLANS;
    const char *key;
    json_t *value;
    json_object_foreach(json_object_get(config, "parameters"), key, value) {
        const char *text = json_string_value(json_object_get(value, "string_value"));
        TC_DEMAND(!tc_serving_settings_read(p, key, text ? text : "", folder), TRITON_BAD_ARGUMENT,
                  "the parameter %s", p->problem);
    }
    return NULL;
}

static triton_error configure(tc_served_model *model, triton_model *handle, json_t *config) {
    static const char inner[] = "/model.onnx";
    int kind;
    const char *folder,
        *file = json_string_value(json_object_get(config, "default_model_filename"));
    uint64_t version;
    TC_PASS(TRITONBACKEND_ModelRepository(handle, &kind, &folder));
    TC_PASS(TRITONBACKEND_ModelVersion(handle, &version));
    const int length = snprintf(model->path, sizeof model->path, "%s/%" PRIu64 "/%s", folder,
                                version, file && *file ? file : "model.onnx");
    TC_DEMAND(length + sizeof inner <= PATH_MAX, TRITON_BAD_ARGUMENT,
              "the model's path is too long");
    struct stat found; /* a model with external data is a folder */
    if (stat(model->path, &found) == 0 && S_ISDIR(found.st_mode))
        memcpy(model->path + length, inner, sizeof inner);
    model->batches = json_integer_value(json_object_get(config, "max_batch_size")) > 0;
    TC_PASS(read_parameters(config, folder, &model->parameters));
    tercel_graph *graph;
    TC_PASS(tc_triton_status(tercel_graph_load(model->path, &model->parameters.options, &graph)));
    const triton_error error = settle_ports(handle, config, graph);
    tercel_graph_free(graph);
    return error;
}

triton_error tc_served_model_open(tc_served_model *model, triton_model *handle) {
    pthread_mutex_init(&model->lock, NULL);
    TC_DEMAND_MEMORY(model->gpus = tc_gpus_create());
    json_t *config;
    TC_PASS(fetch_config(handle, &config));
    const triton_error error = configure(model, handle, config);
    json_decref(config);
    return error;
}

void tc_served_model_close(tc_served_model *model) {
    for (tc_loaded *loaded = model->loaded, *next; loaded; loaded = next) {
        next = loaded->next;
        tercel_model_free(loaded->model);
        free(loaded);
    }
    tercel_registry_free(model->parameters.registry);
    tc_gpus_free(model->gpus);
    pthread_mutex_destroy(&model->lock);
}

static triton_error find_or_load(tc_served_model *model, const char *device,
                                 const tercel_model **found) {
    for (const tc_loaded *loaded = model->loaded; loaded; loaded = loaded->next) {
        *found = loaded->model;
        if (strcmp(tercel_model_device(*found)->name, device) == 0) return NULL;
    }
    tercel_options options = model->parameters.options;
    options.device = device;
    tercel_model *fresh;
    TC_PASS(tc_triton_status(tercel_model_load(model->path, &options, &fresh)));
    tc_loaded *loaded = malloc(sizeof *loaded);
    if (!loaded) tercel_model_free(fresh);
    TC_DEMAND_MEMORY(loaded);
    *loaded = (tc_loaded){fresh, model->loaded};
    model->loaded = loaded;
    *found = fresh;
    return NULL;
}

triton_error tc_served_model_on(tc_served_model *model, const char *device,
                                const tercel_model **loaded) {
    pthread_mutex_lock(&model->lock);
    const triton_error error = find_or_load(model, device, loaded);
    pthread_mutex_unlock(&model->lock);
    return error;
}
