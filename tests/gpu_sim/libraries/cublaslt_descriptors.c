/* cuBLASLt's handle and descriptors. Like the real ones, they check only an attribute's size. */
#include <stdlib.h>
#include <string.h>

#include "tests/gpu_sim/libraries/algorithms.h"
#include "tests/gpu_sim/libraries/cublaslt.h"
#include "tests/gpu_sim/runtime/stream.h"

static cublasStatus_t store(void *field, size_t field_bytes, const void *value, size_t bytes) {
    if (!value || bytes != field_bytes)
        return SIM_REJECT(CUBLAS_STATUS_INVALID_VALUE, "the attribute has %zu bytes, not %zu",
                          field_bytes, bytes);
    memcpy(field, value, bytes);
    return CUBLAS_STATUS_SUCCESS;
}

#define STORE(field) store(&(field), sizeof(field), value, bytes)

static cublasStatus_t destroy(void *object) {
    SIM_RELEASE();
    sim_delete_object(object);
    return CUBLAS_STATUS_SUCCESS;
}

static void *create(const void *defaults, size_t bytes) {
    return memcpy(sim_new_object(bytes), defaults, bytes);
}

size_t cublasLtGetVersion(void) {
    return sim_library_version("TERCEL_SIM_CUBLAS_VERSION", CUBLAS_VERSION);
}

const char *cublasLtGetStatusName(cublasStatus_t status) {
    switch (status) {
    case CUBLAS_STATUS_SUCCESS: return "CUBLAS_STATUS_SUCCESS";
    case CUBLAS_STATUS_NOT_INITIALIZED: return "CUBLAS_STATUS_NOT_INITIALIZED";
    case CUBLAS_STATUS_ALLOC_FAILED: return "CUBLAS_STATUS_ALLOC_FAILED";
    case CUBLAS_STATUS_INVALID_VALUE: return "CUBLAS_STATUS_INVALID_VALUE";
    case CUBLAS_STATUS_EXECUTION_FAILED: return "CUBLAS_STATUS_EXECUTION_FAILED";
    case CUBLAS_STATUS_NOT_SUPPORTED: return "CUBLAS_STATUS_NOT_SUPPORTED";
    default: return "CUBLAS_STATUS_INTERNAL_ERROR";
    }
}

const char *cublasLtGetStatusString(cublasStatus_t status) {
    return cublasLtGetStatusName(status);
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t *handle) {
    SIM_LIBRARY_CALL(CUBLAS_STATUS_ALLOC_FAILED);
    if (sim_check_unsafe_call()) return CUBLAS_STATUS_NOT_INITIALIZED;
    sim_count.library_handles++;
    *handle = sim_clone(&(struct cublasLtContext){sim_current_device}, sizeof **handle);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
    SIM_RELEASE();
    const cudaError_t error = handle ? sim_wait_for_device(handle->device) : cudaSuccess;
    free(handle);
    return error ? CUBLAS_STATUS_INTERNAL_ERROR : CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t *layout, cudaDataType type,
                                          uint64_t rows, uint64_t columns, int64_t leading) {
    SIM_LIBRARY_CALL(CUBLAS_STATUS_ALLOC_FAILED);
    const sim_layout fresh = {type, CUBLASLT_ORDER_COL, 1, rows, columns, leading, 0};
    *layout = create(&fresh, sizeof fresh);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
    return destroy(layout);
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t descriptor,
                                                cublasLtMatrixLayoutAttribute_t name,
                                                const void *value, size_t bytes) {
    SIM_LIBRARY_CALL(CUBLAS_STATUS_INTERNAL_ERROR);
    sim_layout *layout = (sim_layout *)descriptor;
    switch (name) {
    case CUBLASLT_MATRIX_LAYOUT_TYPE: return STORE(layout->type);
    case CUBLASLT_MATRIX_LAYOUT_ORDER: return STORE(layout->order);
    case CUBLASLT_MATRIX_LAYOUT_ROWS: return STORE(layout->rows);
    case CUBLASLT_MATRIX_LAYOUT_COLS: return STORE(layout->columns);
    case CUBLASLT_MATRIX_LAYOUT_LD: return STORE(layout->leading);
    case CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT: return STORE(layout->batch_count);
    case CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET: return STORE(layout->batch_stride);
    default: sim_fault("attribute %d is not simulated", name);
    }
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t *descriptor,
                                        cublasComputeType_t compute_type, cudaDataType_t scale) {
    SIM_LIBRARY_CALL(CUBLAS_STATUS_ALLOC_FAILED);
    const sim_matmul fresh = {.compute_type = compute_type,
                              .scale_type = scale,
                              .epilogue = CUBLASLT_EPILOGUE_DEFAULT,
                              .bias_type = -1};
    *descriptor = create(&fresh, sizeof fresh);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t descriptor) {
    return destroy(descriptor);
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t descriptor,
                                              cublasLtMatmulDescAttributes_t name,
                                              const void *value, size_t bytes) {
    SIM_LIBRARY_CALL(CUBLAS_STATUS_INTERNAL_ERROR);
    sim_matmul *matmul = (sim_matmul *)descriptor;
    switch (name) {
    case CUBLASLT_MATMUL_DESC_COMPUTE_TYPE: return STORE(matmul->compute_type);
    case CUBLASLT_MATMUL_DESC_SCALE_TYPE: return STORE(matmul->scale_type);
    case CUBLASLT_MATMUL_DESC_POINTER_MODE: return STORE(matmul->pointer_mode);
    case CUBLASLT_MATMUL_DESC_TRANSA: return STORE(matmul->transpose_a);
    case CUBLASLT_MATMUL_DESC_TRANSB: return STORE(matmul->transpose_b);
    case CUBLASLT_MATMUL_DESC_EPILOGUE: return STORE(matmul->epilogue);
    case CUBLASLT_MATMUL_DESC_BIAS_POINTER: return STORE(matmul->bias);
    case CUBLASLT_MATMUL_DESC_BIAS_BATCH_STRIDE: return STORE(matmul->bias_batch_stride);
    case CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE: return STORE(matmul->bias_type);
    default: sim_fault("attribute %d is not simulated", name);
    }
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t *preference) {
    SIM_LIBRARY_CALL(CUBLAS_STATUS_ALLOC_FAILED);
    const sim_preference fresh = {0, {256, 256, 256, 256}, CUBLASLT_REDUCTION_SCHEME_MASK};
    *preference = create(&fresh, sizeof fresh);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
    return destroy(preference);
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t descriptor,
                                                    cublasLtMatmulPreferenceAttributes_t name,
                                                    const void *value, size_t bytes) {
    SIM_LIBRARY_CALL(CUBLAS_STATUS_INTERNAL_ERROR);
    sim_preference *preference = (sim_preference *)descriptor;
    switch (name) {
    case CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES: return STORE(preference->workspace_bytes);
    case CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK: return STORE(preference->reduction_schemes);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES: return STORE(preference->alignment[SIM_A]);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES: return STORE(preference->alignment[SIM_B]);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES: return STORE(preference->alignment[SIM_C]);
    case CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES: return STORE(preference->alignment[SIM_D]);
    default: sim_fault("attribute %d is not simulated", name);
    }
}
