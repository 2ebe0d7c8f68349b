/* Between Tercel's terms and ONNX Runtime's. */
#include "serving/onnxruntime/translate.h"

#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

ort_functions ort;

/* A process may register the library many times, while its sessions run. */
static void fill_once(void *const *table, const char *version) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    if (!ort.GetEpApi) {
#define TAKE(place, result, name, ...) ort.name = (__typeof__(ort.name))table[place];
        ORT_FUNCTIONS(TAKE)
        table = ort.GetEpApi();
        ORT_PROVIDER_FUNCTIONS(TAKE)
#undef TAKE
        ort.release = strncmp(version, "1.", 2) == 0 ? strtol(version + 2, NULL, 10) : LONG_MAX;
    }
    pthread_mutex_unlock(&lock);
}

ort_status tc_ort_connect(const ort_entry *entry) {
    void *const *table = entry->functions(ORT_VERSION);
    if (!table)
        return ((__typeof__(ort.CreateStatus))entry->functions(1)[0])(
            ORT_FAIL, "Tercel needs ONNX Runtime 1.24 or later");
    fill_once(table, entry->version());
    return NULL;
}

ort_status tc_ort_error(int code, const char *format, ...) {
    char text[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return ort.CreateStatus(code, text);
}

static int error_code(tercel_status status) {
    switch (status) {
    case TERCEL_ERROR_ARGUMENT:
    case TERCEL_ERROR_INVALID: return ORT_INVALID_ARGUMENT;
    case TERCEL_ERROR_UNSUPPORTED: return ORT_NOT_IMPLEMENTED;
    case TERCEL_ERROR_DEVICE: return ORT_PROVIDER_FAILURE;
    default: return ORT_FAIL;
    }
}

ort_status tc_ort_status(tercel_status status) {
    return status ? tc_ort_error(error_code(status), "Tercel: %s", tercel_last_error()) : NULL;
}

bool tc_ort_failed(ort_status status) {
    if (status) ort.ReleaseStatus(status);
    return status != NULL;
}

void tc_ort_log(void *logger, tercel_log_level level, const char *message) {
    const int severity = level == TERCEL_LOG_WARNING ? ORT_LOG_WARNING : ORT_LOG_INFO;
    tc_ort_failed(ort.Logger_LogMessage(logger, severity, message, "tercel", 0, "Tercel"));
}

int tc_ort_gpu(const ort_memory *memory) {
    const bool on_gpu = ort.MemoryDevice_GetDeviceType(memory) == ORT_GPU &&
                        ort.MemoryDevice_GetMemoryType(memory) == ORT_DEVICE_MEMORY &&
                        ort.MemoryDevice_GetVendorId(memory) == ORT_NVIDIA;
    return on_gpu ? (int)ort.MemoryDevice_GetDeviceId(memory) : TC_ON_HOST;
}

/* ONNX Runtime's numbers for the types are ONNX's up to the 4-bit ones. */
ort_status tc_ort_view(const ort_value *value, tercel_tensor *tensor) {
    int type;
    *tensor = (tercel_tensor){TERCEL_INIT(tercel_tensor)};
    TC_PASS(
        ort.GetTensorElementTypeAndShapeDataReference(value, &type, &tensor->shape, &tensor->rank));
    TC_DEMAND(type != TERCEL_STRING && type <= TERCEL_FLOAT4E2M1, ORT_NOT_IMPLEMENTED,
              "tensors of type %d are not taken", type);
    tensor->type = (tercel_type)type;
    if (tc_ort_gpu(ort.Value_GetMemoryDevice(value)) != TC_ON_HOST) tensor->memory = TERCEL_DEVICE;
    return ort.GetTensorData(value, &tensor->data);
}
