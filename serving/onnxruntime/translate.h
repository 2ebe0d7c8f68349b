/* Errors, log lines and tensors, between Tercel's terms and ONNX Runtime's. */
#pragma once

#include "serving/common/gpu_memory.h"
#include "serving/onnxruntime/runtime.h"

#define TC_PROVIDER_NAME "TercelExecutionProvider"

/* Returns from the calling function if `call` fails. */
#define TC_PASS(call)                                                                              \
    do {                                                                                           \
        const ort_status passed_ = (call);                                                         \
        if (passed_) return passed_;                                                               \
    } while (0)

/* Returns an error from the calling function unless `condition` holds. */
#define TC_DEMAND(condition, code, ...)                                                            \
    do {                                                                                           \
        if (!(condition)) return tc_ort_error((code), __VA_ARGS__);                                \
    } while (0)
#define TC_DEMAND_MEMORY(pointer) TC_DEMAND(pointer, ORT_FAIL, "out of memory")

/* Fills `ort`, which all else needs. */
ort_status tc_ort_connect(const ort_entry *entry);

ort_status tc_ort_error(int code, const char *format, ...)
    __attribute__((format(printf, 2, 3), returns_nonnull));

/* With the library's message. */
ort_status tc_ort_status(tercel_status status);

/* Frees a failure, and says whether there was one. */
bool tc_ort_failed(ort_status status);

/* A tercel_log_fn for an ort_logger. */
void tc_ort_log(void *logger, tercel_log_level level, const char *message);

/* The index of the NVIDIA GPU that has this memory, or TC_ON_HOST. */
int tc_ort_gpu(const ort_memory *memory);

ort_status tc_ort_view(const ort_value *value, tercel_tensor *tensor);
