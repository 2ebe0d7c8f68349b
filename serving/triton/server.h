/* The part of Triton's binary interface, version 1, that the backend calls and implements. No
 * package offers Triton's own headers. Its enumerations are passed as int. */
#pragma once

#include <tercel/tercel.h>

/* NULL is success. Whoever receives a failure frees it or passes it on. */
typedef struct triton_failure *triton_error;
typedef struct triton_message triton_message;
typedef struct triton_backend triton_backend;
typedef struct triton_model triton_model;
typedef struct triton_instance triton_instance;
typedef struct triton_request triton_request;
typedef struct triton_response triton_response;
typedef struct triton_input triton_input;
typedef struct triton_output triton_output;

enum { TRITON_INTERFACE = 1, TRITON_CONFIG_VERSION = 1 };
enum {
    TRITON_INTERNAL = 1,
    TRITON_NOT_FOUND = 2,
    TRITON_BAD_ARGUMENT = 3,
    TRITON_UNAVAILABLE = 4,
    TRITON_UNSUPPORTED = 5
};
enum { TRITON_INFO = 0, TRITON_WARNING = 1, TRITON_ERROR = 2 };
enum { TRITON_HOST_MEMORY = 0, TRITON_GPU_MEMORY = 2 };
enum { TRITON_GPU_INSTANCE = 2 };
enum { TRITON_LAST_RESPONSE = 1, TRITON_RELEASE_ALL = 1 };

/* ---- Errors, logs and JSON ---- */

triton_error TRITONSERVER_ErrorNew(int code, const char *text);
void TRITONSERVER_ErrorDelete(triton_error);
const char *TRITONSERVER_ErrorMessage(triton_error);
triton_error TRITONSERVER_LogMessage(int level, const char *file, int line, const char *text);
triton_error TRITONSERVER_MessageNewFromSerializedJson(triton_message **, const char *, size_t);
triton_error TRITONSERVER_MessageSerializeToJson(triton_message *, const char **, size_t *);
triton_error TRITONSERVER_MessageDelete(triton_message *);
int TRITONSERVER_StringToDataType(const char *name);

/* ---- Models and their instances ---- */

triton_error TRITONBACKEND_ApiVersion(uint32_t *major, uint32_t *minor);
triton_error TRITONBACKEND_ModelVersion(triton_model *, uint64_t *);
triton_error TRITONBACKEND_ModelRepository(triton_model *, int *kind, const char **folder);
triton_error TRITONBACKEND_ModelConfig(triton_model *, uint32_t version, triton_message **);
triton_error TRITONBACKEND_ModelSetConfig(triton_model *, uint32_t version, triton_message *);
triton_error TRITONBACKEND_ModelAutoCompleteConfig(triton_model *, bool *wanted);
triton_error TRITONBACKEND_ModelState(triton_model *, void **);
triton_error TRITONBACKEND_ModelSetState(triton_model *, void *);
triton_error TRITONBACKEND_ModelInstanceModel(triton_instance *, triton_model **);
triton_error TRITONBACKEND_ModelInstanceKind(triton_instance *, int *);
triton_error TRITONBACKEND_ModelInstanceDeviceId(triton_instance *, int32_t *);
triton_error TRITONBACKEND_ModelInstanceState(triton_instance *, void **);
triton_error TRITONBACKEND_ModelInstanceSetState(triton_instance *, void *);

/* Times are nanoseconds of the monotonic clock. */
triton_error TRITONBACKEND_ModelInstanceReportStatistics(triton_instance *, triton_request *,
                                                         bool succeeded, uint64_t received,
                                                         uint64_t started, uint64_t computed,
                                                         uint64_t answered);
triton_error TRITONBACKEND_ModelInstanceReportBatchStatistics(triton_instance *, uint64_t rows,
                                                              uint64_t received, uint64_t started,
                                                              uint64_t computed, uint64_t answered);

/* ---- Requests and responses. `memory` and `gpu` carry a wish in, and the fact out. ---- */

triton_error TRITONBACKEND_RequestInput(triton_request *, const char *name, triton_input **);
triton_error TRITONBACKEND_InputProperties(triton_input *, const char **name, int *type,
                                           const int64_t **shape, uint32_t *rank, uint64_t *bytes,
                                           uint32_t *pieces);
triton_error TRITONBACKEND_InputBuffer(triton_input *, uint32_t piece, const void **data,
                                       uint64_t *bytes, int *memory, int64_t *gpu);
triton_error TRITONBACKEND_RequestOutputCount(triton_request *, uint32_t *);
triton_error TRITONBACKEND_RequestOutputName(triton_request *, uint32_t, const char **);
triton_error TRITONBACKEND_RequestRelease(triton_request *, uint32_t flags);
triton_error TRITONBACKEND_ResponseNew(triton_response **, triton_request *);
triton_error TRITONBACKEND_ResponseOutput(triton_response *, triton_output **, const char *name,
                                          int type, const int64_t *shape, uint32_t rank);
triton_error TRITONBACKEND_OutputBuffer(triton_output *, void **data, uint64_t bytes, int *memory,
                                        int64_t *gpu);
/* The failure, if any, stays the caller's. */
triton_error TRITONBACKEND_ResponseSend(triton_response *, uint32_t flags, triton_error);

/* ---- What the server calls. Each Finalize follows its Initialize even if that failed. ---- */

TERCEL_API triton_error TRITONBACKEND_Initialize(triton_backend *backend);
TERCEL_API triton_error TRITONBACKEND_ModelInitialize(triton_model *handle);
TERCEL_API triton_error TRITONBACKEND_ModelFinalize(triton_model *handle);
TERCEL_API triton_error TRITONBACKEND_ModelInstanceInitialize(triton_instance *handle);
TERCEL_API triton_error TRITONBACKEND_ModelInstanceFinalize(triton_instance *handle);
/* Unless it fails, it must answer and release every request. */
TERCEL_API triton_error TRITONBACKEND_ModelInstanceExecute(triton_instance *handle,
                                                           triton_request **requests,
                                                           uint32_t count);
