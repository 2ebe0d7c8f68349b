/* Opens cuDNN and cuBLASLt, which then stay open. */
#include "cuda/libraries/imports.h"

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <pthread.h>

#if CUDART_VERSION >= 13000
#define TC_CUDA_MAJOR "13"
#define TC_PIP_EXTRA "cuda"
#else
#define TC_CUDA_MAJOR "12"
#define TC_PIP_EXTRA "cuda12"
#endif

#ifndef TC_CUDNN_FILE /* the simulated GPU stands in for both */
#define TC_CUDNN_FILE "libcudnn.so.9"
#define TC_CUBLAS_FILE "libcublasLt.so." TC_CUDA_MAJOR
#endif

tc_nvidia_functions tc_nvidia;

typedef struct import {
    const char *name;
    void **function;
} import;

#define IMPORT(name) {#name, (void **)&tc_nvidia.name},

static tc_status import_from(const char *title, const char *file, const import *imports) {
    void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    while (library && imports->name && (*imports->function = dlsym(library, imports->name)))
        imports++;
    if (!imports->name) return TERCEL_OK;
    return TC_FAIL(TERCEL_ERROR_DEVICE,
                   "%s cannot be loaded (%s): install it, or pip install 'tercel[" TC_PIP_EXTRA
                   "]'",
                   title, dlerror());
}

static tc_status import_both(void) {
    static const import cublas[] = {TC_CUBLAS_FUNCTIONS(IMPORT){0}};
    static const import cudnn[] = {TC_CUDNN_FUNCTIONS(IMPORT){0}};
    TC_TRY(import_from("cuBLASLt " TC_CUDA_MAJOR, TC_CUBLAS_FILE, cublas));
    return import_from("cuDNN 9", TC_CUDNN_FILE, cudnn);
}

tc_status tc_import_libraries(void) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static bool imported;
    pthread_mutex_lock(&lock);
    const tc_status status = imported ? TERCEL_OK : import_both();
    imported = status == TERCEL_OK;
    pthread_mutex_unlock(&lock);
    return status;
}
