/* What ONNX Runtime gets when it registers the library: a device for each GPU if Tercel can use
 * them, and otherwise one for the CPU. It cannot put the two kinds in one session. */
#include "serving/onnxruntime/memory.h"
#include "serving/onnxruntime/plugin_nodes.h"
#include "serving/onnxruntime/provider.h"

#include <stdio.h>
#include <stdlib.h>

typedef struct gpu {
    ort_hardware *hardware; /* our own, as ONNX Runtime sees no GPU in many containers */
    ort_memory_info *memory;
} gpu;

typedef struct factory {
    ort_factory base;
    const ort_logger *logger;
    tc_gpus *memory;
    gpu *gpus;
    size_t gpu_count;
} factory;

static const char *name(const ort_factory *base) {
    (void)base;
    return TC_PROVIDER_NAME;
}

static const char *vendor(const ort_factory *base) {
    (void)base;
    return "Tercel";
}

static uint32_t vendor_id(const ort_factory *base) {
    (void)base;
    return 0;
}

static const char *version(const ort_factory *base) {
    (void)base;
    return tercel_version();
}

static bool has_streams(const ort_factory *base) {
    (void)base;
    return false;
}

/* ---- Devices --------------------------------------------------------------------------------- */

/* Opens the first only, as each would cost memory. That warns if there is one and it is unusable.
 */
static ort_status count_usable_gpus(const factory *f, size_t *count) {
    const tercel_options options = {TERCEL_INIT(tercel_options), .threads = 1, .log = tc_ort_log,
                                    .log_user = (void *)f->logger};
    tercel_model *model;
    TC_PASS(tc_ort_status(tercel_model_create_empty(&options, &model)));
    const bool usable = tc_gpu_of(model) != TC_ON_HOST;
    tercel_model_free(model);
    *count = 0;
    return usable ? tc_ort_status(tercel_gpu_count(count)) : NULL;
}

static ort_status offer_gpu(factory *f, size_t index, ort_device **device) {
    gpu *g = &f->gpus[index];
    char number[24];
    snprintf(number, sizeof number, "%zu", index);
    TC_PASS(ort.CreateHardwareDevice(ORT_GPU, ORT_NVIDIA, index, "NVIDIA", NULL, &g->hardware));
    TC_PASS(ort.CreateMemoryInfo_V2("Cuda", ORT_GPU, ORT_NVIDIA, (int32_t)index, ORT_DEVICE_MEMORY,
                                    0, 0, &g->memory));
    ort_pairs *notes;
    ort.CreateKeyValuePairs(&notes);
    ort.AddKeyValuePair(notes, "device_id", number);
    const ort_status status = ort.CreateEpDevice(&f->base, g->hardware, notes, notes, device);
    ort.ReleaseKeyValuePairs(notes);
    return status ? status : ort.EpDevice_AddAllocatorInfo(*device, g->memory);
}

static ort_status list_devices(ort_factory *base, const ort_hardware *const *hardware,
                               size_t hardware_count, ort_device **devices, size_t room,
                               size_t *count) {
    factory *f = (factory *)base;
    size_t gpus;
    *count = 0;
    TC_PASS(count_usable_gpus(f, &gpus));
    TC_DEMAND_MEMORY(f->gpus = calloc(gpus + 1, sizeof *f->gpus));
    f->gpu_count = gpus < room ? gpus : room;
    for (; *count < f->gpu_count; ++*count) TC_PASS(offer_gpu(f, *count, &devices[*count]));
    for (size_t i = 0; i < hardware_count && *count == 0 && room > 0; i++)
        if (ort.HardwareDevice_Type(hardware[i]) == ORT_CPU)
            TC_PASS(ort.CreateEpDevice(base, hardware[i], NULL, NULL, &devices[(*count)++]));
    return NULL;
}

static ort_status create(ort_factory *base, const ort_hardware *const *hardware,
                         const ort_pairs *const *notes, size_t count, const ort_options *options,
                         const ort_logger *logger, ort_provider **provider) {
    (void)notes;
    const factory *f = (factory *)base;
    TC_DEMAND(count == 1, ORT_INVALID_ARGUMENT, "a session takes one of Tercel's devices, not %zu",
              count);
    int index = TC_ON_HOST;
    for (size_t i = 0; i < f->gpu_count; i++)
        if (f->gpus[i].hardware == hardware[0]) index = (int)i;
    return tc_provider_create(index, options, logger, provider);
}

static void release(ort_factory *base, ort_provider *provider) {
    (void)base;
    tc_provider_free(provider);
}

/* ---- Memory and plugin nodes ----------------------------------------------------------------- */

static ort_status create_allocator(ort_factory *base, const ort_memory_info *info,
                                   const ort_pairs *options, ort_allocator **allocator) {
    (void)options;
    const factory *f = (factory *)base;
    const int index = info ? tc_ort_gpu(ort.MemoryInfo_GetMemoryDevice(info)) : TC_ON_HOST;
    *allocator = NULL;
    if (index == TC_ON_HOST || (size_t)index >= f->gpu_count) return NULL;
    return tc_allocator_create(f->memory, f->gpus[index].memory, allocator);
}

static void release_allocator(ort_factory *base, ort_allocator *allocator) {
    (void)base;
    tc_allocator_free(allocator);
}

static ort_status create_copier(ort_factory *base, ort_copier **copier) {
    const factory *f = (factory *)base;
    *copier = NULL;
    return f->gpu_count ? tc_copier_create(f->memory, copier) : NULL;
}

static ort_status count_domains(ort_factory *base, size_t *count) {
    (void)base;
    *count = TC_PLUGIN_DOMAINS;
    return NULL;
}

static ort_status list_domains(ort_factory *base, ort_domain **domains, size_t count) {
    (void)base, (void)count;
    return tc_plugin_domains(domains);
}

/* ---- Entry points ---------------------------------------------------------------------------- */

ort_status CreateEpFactories(const char *registered, const ort_entry *entry,
                             const ort_logger *logger, ort_factory **factories, size_t room,
                             size_t *count) {
    (void)registered;
    TC_PASS(tc_ort_connect(entry));
    TC_DEMAND(room > 0, ORT_INVALID_ARGUMENT, "there is no room for a factory");
    factory *f = malloc(sizeof *f);
    TC_DEMAND_MEMORY(f);
    *f = (factory){.base = {ORT_VERSION, name, vendor, list_devices, create, release, vendor_id,
                            version, .create_allocator = create_allocator,
                            .release_allocator = release_allocator, .create_copier = create_copier,
                            .has_streams = has_streams, .count_domains = count_domains,
                            .list_domains = list_domains},
                   .logger = logger,
                   .memory = tc_gpus_create()};
    if (!f->memory) {
        free(f);
        return tc_ort_error(ORT_FAIL, "out of memory");
    }
    factories[0] = (ort_factory *)f;
    *count = 1;
    return NULL;
}

ort_status ReleaseEpFactory(ort_factory *base) {
    factory *f = (factory *)base;
    for (size_t i = 0; i < f->gpu_count; i++) {
        if (f->gpus[i].hardware) ort.ReleaseHardwareDevice(f->gpus[i].hardware);
        if (f->gpus[i].memory) ort.ReleaseMemoryInfo(f->gpus[i].memory);
    }
    tc_gpus_free(f->memory);
    free(f->gpus);
    free(f);
    return NULL;
}
