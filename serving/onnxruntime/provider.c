/* Reads the session's options, claims nodes and loads each group of them. */
#include "serving/onnxruntime/provider.h"

#include "serving/onnxruntime/kernel.h"
#include "serving/onnxruntime/partition.h"
#include "serving/onnxruntime/translate.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct provider {
    ort_provider base;
    tc_serving_settings settings;
    const ort_logger *logger;
    char device[32];
} provider;

static const char *name(const ort_provider *base) {
    (void)base;
    return TC_PROVIDER_NAME;
}

static ort_status claim(ort_provider *base, const ort_graph *graph, ort_claims *claims) {
    return tc_claim_nodes(graph, ((provider *)base)->logger, claims);
}

static void release_kernels(ort_provider *base, ort_kernel **kernels, size_t count) {
    (void)base;
    for (size_t i = 0; i < count; i++) {
        tc_kernel_free(kernels[i]);
        kernels[i] = NULL;
    }
}

static ort_status compile(ort_provider *base, const ort_graph **graphs, const ort_node **fused,
                          size_t count, ort_kernel **kernels, ort_node **saved) {
    (void)saved;
    ort_status status = NULL;
    size_t made = 0;
    for (; made < count && !status; made++)
        status = tc_kernel_create(graphs[made], fused[made], &((provider *)base)->settings,
                                  &kernels[made]);
    if (status) release_kernels(base, kernels, made);
    return status;
}

static ort_status allows_concurrent_runs(ort_provider *base, bool *allows) {
    (void)base;
    *allows = true;
    return NULL;
}

static ort_status read_stream(provider *p, const char *text) {
    char *end;
    p->settings.context.stream = (void *)(uintptr_t)strtoull(text, &end, 0); // NOLINT(*-int-to-ptr)
    TC_DEMAND(end != text && !*end && *text != '-', ORT_INVALID_ARGUMENT,
              "Tercel's option 'user_compute_stream' must be an address, not '%s'", text);
    return NULL;
}

/* ONNX Runtime has chosen the device by `device_id`, so that only has to agree. */
static ort_status read_option(provider *p, const char *key, const char *text) {
    const char *index = strchr(p->device, ':');
    if (strcmp(key, "device_id") == 0) {
        TC_DEMAND(
            strcmp(text, index ? index + 1 : "0") == 0, ORT_INVALID_ARGUMENT,
            "Tercel's option 'device_id' is %s, but the session was given %s: pass that GPU's "
            "entry among the provider's devices",
            text, p->device);
        return NULL;
    }
    if (strcmp(key, "user_compute_stream") == 0) return read_stream(p, text);
    TC_DEMAND(!tc_serving_settings_read(&p->settings, key, text, NULL), ORT_INVALID_ARGUMENT,
              "Tercel's option %s", p->settings.problem);
    return NULL;
}

static ort_status read_options(provider *p, const ort_options *options) {
    static const char prefix[] = "ep.tercelexecutionprovider.";
    ort_pairs *entries;
    const char *const *keys, *const *texts;
    size_t count;
    TC_PASS(ort.GetSessionOptionsConfigEntries(options, &entries));
    ort.GetKeyValuePairs(entries, &keys, &texts, &count);
    ort_status status = NULL;
    for (size_t i = 0; i < count && !status; i++)
        if (strncmp(keys[i], prefix, strlen(prefix)) == 0)
            status = read_option(p, keys[i] + strlen(prefix), texts[i]);
    ort.ReleaseKeyValuePairs(entries);
    return status;
}

ort_status tc_provider_create(int gpu, const ort_options *options, const ort_logger *logger,
                              ort_provider **created) {
    provider *p = malloc(sizeof *p);
    TC_DEMAND_MEMORY(p);
    *p = (provider){.base = {ORT_VERSION, name, claim, compile, release_kernels,
                             .allows_concurrent_runs = allows_concurrent_runs},
                    .logger = logger,
                    .device = "cpu"};
    if (gpu != TC_ON_HOST) snprintf(p->device, sizeof p->device, "cuda:%d", gpu);
    tc_serving_settings_start(&p->settings);
    p->settings.options.device = p->device;
    p->settings.options.log = tc_ort_log;
    p->settings.options.log_user = (void *)logger;
    const ort_status status = read_options(p, options);
    if (status) free(p);
    *created = status ? NULL : (ort_provider *)p;
    return status;
}

void tc_provider_free(ort_provider *p) {
    free(p);
}
