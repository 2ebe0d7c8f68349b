/* The functions of cuDNN and cuBLASLt. They are looked up rather than linked, so that a missing
 * library has a message of its own, and a wheel depends on nothing outside it. */
#pragma once

#include "engine/base/status.h"

#include <cublasLt.h>
#include <cudnn_graph.h>

// clang-format off
#define TC_CUDNN_FUNCTIONS(X) \
    X(cudnnBackendCreateDescriptor) \
    X(cudnnBackendDestroyDescriptor) \
    X(cudnnBackendExecute) \
    X(cudnnBackendFinalize) \
    X(cudnnBackendGetAttribute) \
    X(cudnnBackendSetAttribute) \
    X(cudnnCreate) \
    X(cudnnGetErrorString) \
    X(cudnnGetLastErrorString) \
    X(cudnnGetVersion) \
    X(cudnnSetStream)

#define TC_CUBLAS_FUNCTIONS(X) \
    X(cublasLtCreate) \
    X(cublasLtGetStatusName) \
    X(cublasLtGetVersion) \
    X(cublasLtMatmul) \
    X(cublasLtMatmulAlgoConfigGetAttribute) \
    X(cublasLtMatmulAlgoGetHeuristic) \
    X(cublasLtMatmulDescCreate) \
    X(cublasLtMatmulDescDestroy) \
    X(cublasLtMatmulDescSetAttribute) \
    X(cublasLtMatmulPreferenceCreate) \
    X(cublasLtMatmulPreferenceDestroy) \
    X(cublasLtMatmulPreferenceSetAttribute) \
    X(cublasLtMatrixLayoutCreate) \
    X(cublasLtMatrixLayoutDestroy) \
    X(cublasLtMatrixLayoutSetAttribute)
// clang-format on

typedef struct tc_nvidia_functions {
#define TC_POINTER_TO(name) __typeof__(name) *(name);
    TC_CUDNN_FUNCTIONS(TC_POINTER_TO)
    TC_CUBLAS_FUNCTIONS(TC_POINTER_TO)
#undef TC_POINTER_TO
} tc_nvidia_functions;

extern tc_nvidia_functions tc_nvidia;

/* Fills tc_nvidia, unless an earlier call has. */
tc_status tc_import_libraries(void);
