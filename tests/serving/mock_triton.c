/* As much of Triton as the backend calls, for memory on the simulated GPU, which the real server
 * cannot use. gpu_buffers.py fills these structs. */
#include "serving/triton/server.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct piece {
    void *data;
    uint64_t bytes;
    int64_t gpu; /* negative for the host */
} piece;

/* One model with one instance, which takes "x" and gives "y". */
struct triton_model {
    const char *folder, *config;
    int64_t gpu;
    void *model_state, *instance_state;
};

struct triton_request {
    int64_t shape[2];
    piece pieces[2], output;
    char problem[256];
    bool released;
};

#define MODEL(handle) ((triton_model *)(handle))
#define REQUEST(handle) ((triton_request *)(handle))
#define ANSWER(name, parameters, ...)                                                              \
    triton_error name parameters {                                                                 \
        __VA_ARGS__;                                                                               \
        return NULL;                                                                               \
    }

#pragma GCC diagnostic ignored "-Wunused-parameter"

triton_error TRITONSERVER_ErrorNew(int code, const char *text) {
    return (triton_error)strdup(text);
}

void TRITONSERVER_ErrorDelete(triton_error error) {
    free(error);
}

const char *TRITONSERVER_ErrorMessage(triton_error error) {
    return (const char *)error;
}

int TRITONSERVER_StringToDataType(const char *name) {
    return 0;
}

static void locate(piece p, int *memory, int64_t *gpu) {
    *memory = p.gpu < 0 ? TRITON_HOST_MEMORY : TRITON_GPU_MEMORY;
    *gpu = p.gpu < 0 ? 0 : p.gpu;
}

ANSWER(TRITONSERVER_LogMessage, (int level, const char *file, int line, const char *text),
       puts(text))
ANSWER(TRITONSERVER_MessageSerializeToJson, (triton_message * m, const char **text, size_t *size),
       *size = strlen(*text = MODEL(m)->config))
ANSWER(TRITONSERVER_MessageDelete, (triton_message * m))
ANSWER(TRITONBACKEND_ModelVersion, (triton_model * m, uint64_t *version), *version = 1)
ANSWER(TRITONBACKEND_ModelRepository, (triton_model * m, int *kind, const char **folder),
       *folder = m->folder)
ANSWER(TRITONBACKEND_ModelConfig, (triton_model * m, uint32_t version, triton_message **config),
       *config = (triton_message *)m)
ANSWER(TRITONBACKEND_ModelAutoCompleteConfig, (triton_model * m, bool *wanted), *wanted = false)
ANSWER(TRITONBACKEND_ModelState, (triton_model * m, void **state), *state = m->model_state)
ANSWER(TRITONBACKEND_ModelSetState, (triton_model * m, void *state), m->model_state = state)
ANSWER(TRITONBACKEND_ModelInstanceModel, (triton_instance * i, triton_model **m), *m = MODEL(i))
ANSWER(TRITONBACKEND_ModelInstanceKind, (triton_instance * i, int *kind),
       *kind = MODEL(i)->gpu < 0 ? 0 : TRITON_GPU_INSTANCE)
ANSWER(TRITONBACKEND_ModelInstanceDeviceId, (triton_instance * i, int32_t *gpu),
       *gpu = (int32_t)MODEL(i)->gpu)
ANSWER(TRITONBACKEND_ModelInstanceState, (triton_instance * i, void **state),
       *state = MODEL(i)->instance_state)
ANSWER(TRITONBACKEND_ModelInstanceSetState, (triton_instance * i, void *state),
       MODEL(i)->instance_state = state)
ANSWER(TRITONBACKEND_ModelInstanceReportStatistics,
       (triton_instance * i, triton_request *r, bool ok, uint64_t a, uint64_t b, uint64_t c,
        uint64_t d))
ANSWER(TRITONBACKEND_ModelInstanceReportBatchStatistics,
       (triton_instance * i, uint64_t rows, uint64_t a, uint64_t b, uint64_t c, uint64_t d))
ANSWER(TRITONBACKEND_RequestInput, (triton_request * r, const char *name, triton_input **input),
       *input = (triton_input *)r)
ANSWER(TRITONBACKEND_InputProperties,
       (triton_input * i, const char **name, int *type, const int64_t **shape, uint32_t *rank,
        uint64_t *bytes, uint32_t *pieces),
       *shape = REQUEST(i)->shape, *rank = *pieces = 2,
       *bytes = REQUEST(i)->pieces[0].bytes + REQUEST(i)->pieces[1].bytes)
ANSWER(TRITONBACKEND_InputBuffer,
       (triton_input * i, uint32_t n, const void **data, uint64_t *bytes, int *memory,
        int64_t *gpu),
       *data = REQUEST(i)->pieces[n].data, *bytes = REQUEST(i)->pieces[n].bytes,
       locate(REQUEST(i)->pieces[n], memory, gpu))
ANSWER(TRITONBACKEND_RequestOutputCount, (triton_request * r, uint32_t *count), *count = 1)
ANSWER(TRITONBACKEND_RequestOutputName, (triton_request * r, uint32_t n, const char **name),
       *name = "y")
ANSWER(TRITONBACKEND_RequestRelease, (triton_request * r, uint32_t flags), r->released = true)
ANSWER(TRITONBACKEND_ResponseNew, (triton_response * *response, triton_request *r),
       *response = (triton_response *)r)
ANSWER(TRITONBACKEND_ResponseOutput,
       (triton_response * r, triton_output **output, const char *name, int type,
        const int64_t *shape, uint32_t rank),
       *output = (triton_output *)r)
ANSWER(TRITONBACKEND_OutputBuffer,
       (triton_output * o, void **data, uint64_t bytes, int *memory, int64_t *gpu),
       *data = REQUEST(o)->output.data, locate(REQUEST(o)->output, memory, gpu))
ANSWER(TRITONBACKEND_ResponseSend, (triton_response * r, uint32_t flags, triton_error failure),
       snprintf(REQUEST(r)->problem, sizeof REQUEST(r)->problem, "%s",
                failure ? (const char *)failure : ""))
ANSWER(TRITONBACKEND_ApiVersion, (uint32_t * major, uint32_t *minor), *major = TRITON_INTERFACE)
ANSWER(TRITONBACKEND_ModelSetConfig, (triton_model * m, uint32_t version, triton_message *config))
ANSWER(TRITONSERVER_MessageNewFromSerializedJson,
       (triton_message * *m, const char *text, size_t size))
