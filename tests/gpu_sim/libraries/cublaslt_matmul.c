/* cuBLASLt's heuristics and its product, D = epilogue(alpha * op(A) * op(B) + beta * C). The
 * made-up algorithms hold the caller to what it promised: they rely on the stated alignments, and
 * the first uses a workspace if one was offered. */
#include <stdlib.h>
#include <string.h>

#include "tests/gpu_sim/libraries/algorithms.h"
#include "tests/gpu_sim/libraries/array.h"
#include "tests/gpu_sim/libraries/cublaslt.h"
#include "tests/gpu_sim/runtime/memory.h"
#include "tests/gpu_sim/runtime/stream.h"

enum { VECTOR_BYTES = 16, WORKSPACE_ALIGNMENT = 256, WORKSPACE_USED = 16 << 10 };
enum { BIAS = SIM_MATRICES, WORKSPACE, OPERANDS };
enum { ALGORITHM_TAG = 0x73696d, ALGORITHMS = 3 };

/* As reported from Hopper and Blackwell cards: for long float16 sums the heuristics favour a split
 * that leaves out what is past the last whole block of terms. */
enum { SPLIT_ID = 66, SPLIT_FROM_DEPTH = 11528, SPLIT_BLOCK = 64, SPLIT_MENDED_IN = 130800 };

static const char *const NAMES[OPERANDS] = {"A", "B", "C", "D", "the bias", "the workspace"};

typedef struct algorithm {
    uint32_t tag, alignment[OPERANDS];
    int32_t place, id, splits;
    uint64_t workspace_bytes;
} algorithm;
_Static_assert(sizeof(algorithm) <= sizeof(cublasLtMatmulAlgo_t), "must fit the opaque type");

/* A is batch x m x k and B is batch x n x k. C, D and the bias are batch x m x n. */
typedef struct product {
    sim_array operand[OPERANDS]; /* without data if unused */
    float alpha, beta;
    int epilogue;
    bool tf32;
    int64_t dropped_terms;
    double milliseconds;
} product;

static cublasStatus_t check_layout(const sim_layout *layout, const char *name) {
    if (!layout) return SIM_REJECT(CUBLAS_STATUS_INVALID_VALUE, "%s has no layout", name);
    if (layout->type != CUDA_R_32F && layout->type != CUDA_R_16F)
        return SIM_REJECT(CUBLAS_STATUS_NOT_SUPPORTED, "the type of %s is not simulated", name);
    if (layout->order != CUBLASLT_ORDER_COL && layout->order != CUBLASLT_ORDER_ROW)
        return SIM_REJECT(CUBLAS_STATUS_NOT_SUPPORTED, "the order of %s is not simulated", name);
    if (layout->rows < 1 || layout->columns < 1 || layout->batch_count < 1 ||
        layout->rows > INT32_MAX || layout->columns > INT32_MAX || layout->batch_stride < 0)
        return SIM_REJECT(CUBLAS_STATUS_INVALID_VALUE, "%s is empty or too large", name);
    const int64_t least = layout->order == CUBLASLT_ORDER_COL ? layout->rows : layout->columns;
    if (layout->leading < least)
        return SIM_REJECT(CUBLAS_STATUS_INVALID_VALUE,
                          "the leading dimension of %s is %lld, and must be at least %lld", name,
                          (long long)layout->leading, (long long)least);
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t check_types(const sim_matmul *matmul, const sim_layout *const layouts[]) {
    const int32_t input = layouts[SIM_A]->type, output = layouts[SIM_D]->type;
    const bool computes =
        matmul->compute_type == CUBLAS_COMPUTE_32F ||
        matmul->compute_type == CUBLAS_COMPUTE_32F_PEDANTIC ||
        (matmul->compute_type == CUBLAS_COMPUTE_32F_FAST_TF32 && input == CUDA_R_32F);
    if (!computes || matmul->scale_type != CUDA_R_32F || layouts[SIM_B]->type != input ||
        layouts[SIM_C]->type != output || (input == CUDA_R_32F && output != input) ||
        (matmul->bias_type != -1 && matmul->bias_type != output))
        return SIM_REJECT(CUBLAS_STATUS_NOT_SUPPORTED, "these types do not go together");
    if (matmul->pointer_mode != CUBLASLT_POINTER_MODE_HOST)
        sim_fault("scales in device memory are not simulated");
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t check_epilogue(int epilogue, const sim_layout *d) {
    const int activation = epilogue & ~CUBLASLT_EPILOGUE_BIAS;
    if (epilogue == CUBLASLT_EPILOGUE_DEFAULT) return CUBLAS_STATUS_SUCCESS;
    if (epilogue != CUBLASLT_EPILOGUE_BIAS && activation != CUBLASLT_EPILOGUE_RELU &&
        activation != CUBLASLT_EPILOGUE_GELU)
        return SIM_REJECT(CUBLAS_STATUS_INVALID_VALUE, "%d is no forward epilogue", epilogue);
    if (d->order != CUBLASLT_ORDER_COL)
        return SIM_REJECT(CUBLAS_STATUS_NOT_SUPPORTED, "epilogues need a column-major D");
    return CUBLAS_STATUS_SUCCESS;
}

static sim_array as_array(const sim_layout *layout, bool transposed) {
    sim_array array = {.element = layout->type == CUDA_R_16F ? SIM_FLOAT16 : SIM_FLOAT32,
                       .rank = 3};
    const int row = transposed ? 2 : 1, column = 3 - row;
    const bool by_column = layout->order == CUBLASLT_ORDER_COL;
    array.dims[0] = layout->batch_count;
    array.dims[row] = layout->rows;
    array.dims[column] = layout->columns;
    array.strides[0] = layout->batch_stride;
    array.strides[row] = by_column ? 1 : layout->leading;
    array.strides[column] = by_column ? layout->leading : 1;
    return array;
}

static bool has_dims(const sim_array *array, int64_t batch, int64_t rows, int64_t columns) {
    return array->dims[0] == batch && array->dims[1] == rows && array->dims[2] == columns;
}

static cublasStatus_t describe(cublasLtHandle_t handle, const sim_matmul *matmul,
                               const sim_layout *const layouts[], product *p) {
    if (!handle || handle->device != sim_current_device)
        return SIM_REJECT(CUBLAS_STATUS_NOT_INITIALIZED, "not a handle of the current device");
    for (int i = 0; i < SIM_MATRICES; i++) SIM_TRY(check_layout(layouts[i], NAMES[i]));
    SIM_TRY(check_types(matmul, layouts));
    SIM_TRY(check_epilogue(matmul->epilogue, layouts[SIM_D]));
    *p = (product){.epilogue = matmul->epilogue,
                   .tf32 = matmul->compute_type == CUBLAS_COMPUTE_32F_FAST_TF32};
    sim_array *operand = p->operand;
    operand[SIM_A] = as_array(layouts[SIM_A], matmul->transpose_a != CUBLAS_OP_N);
    operand[SIM_B] = as_array(layouts[SIM_B], matmul->transpose_b == CUBLAS_OP_N);
    operand[SIM_C] = as_array(layouts[SIM_C], false);
    operand[SIM_D] = as_array(layouts[SIM_D], false);
    const int64_t batch = operand[SIM_D].dims[0], k = operand[SIM_A].dims[2];
    const int64_t m = operand[SIM_D].dims[1], n = operand[SIM_D].dims[2];
    if (!has_dims(&operand[SIM_A], batch, m, k) || !has_dims(&operand[SIM_B], batch, n, k) ||
        !has_dims(&operand[SIM_C], batch, m, n))
        return SIM_REJECT(CUBLAS_STATUS_INVALID_VALUE, "the shapes or batch counts disagree");
    if (batch > 1 && operand[SIM_D].strides[0] == 0) sim_fault("the batches of D overlap");
    operand[BIAS] = (sim_array){
        matmul->bias, operand[SIM_D].element, 3, {batch, m, n}, {matmul->bias_batch_stride, 1, 0}};
    if (!(matmul->epilogue & CUBLASLT_EPILOGUE_BIAS)) operand[BIAS].data = NULL;
    return CUBLAS_STATUS_SUCCESS;
}

/* The largest power of two that divides the number, up to the width of a vector load. */
static uint32_t useful_alignment(uintptr_t number) {
    return 1u << __builtin_ctzl(number | VECTOR_BYTES);
}

static bool favours_split(const product *p, const sim_preference *preference) {
    const sim_array *a = &p->operand[SIM_A];
    return sim_setting.card->major >= 9 && a->element == SIM_FLOAT16 &&
           a->dims[2] >= SPLIT_FROM_DEPTH && preference->workspace_bytes >= WORKSPACE_USED &&
           preference->reduction_schemes & CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t handle, cublasLtMatmulDesc_t matmul,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t descriptor, int capacity,
                                              cublasLtMatmulHeuristicResult_t results[],
                                              int *count) {
    SIM_LIBRARY_CALL(CUBLAS_STATUS_INTERNAL_ERROR);
    const sim_layout *layouts[] = {(void *)a, (void *)b, (void *)c, (void *)d};
    const sim_preference *preference = (void *)descriptor;
    product p;
    *count = 0;
    if (capacity < 1 || !preference)
        return SIM_REJECT(CUBLAS_STATUS_INVALID_VALUE, "needs a preference and room for results");
    SIM_TRY(describe(handle, (void *)matmul, layouts, &p));
    algorithm found = {ALGORITHM_TAG};
    for (int i = 0; i < SIM_MATRICES; i++)
        found.alignment[i] = useful_alignment(preference->alignment[i]);
    found.alignment[BIAS] = useful_alignment((uintptr_t)p.operand[BIAS].data);
    found.workspace_bytes = preference->workspace_bytes >= WORKSPACE_USED ? WORKSPACE_USED : 0;
    for (; *count < capacity && *count < ALGORITHMS; found.workspace_bytes = 0, ++*count) {
        const bool splits = *count == 0 && favours_split(&p, preference);
        found.place = *count;
        found.id = splits ? SPLIT_ID : *count;
        found.splits = splits ? 4 : 1;
        results[*count] = (cublasLtMatmulHeuristicResult_t){.workspaceSize = found.workspace_bytes};
        memcpy(&results[*count].algo, &found, sizeof found);
    }
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulAlgoConfigGetAttribute(const cublasLtMatmulAlgo_t *algo,
                                                    cublasLtMatmulAlgoConfigAttributes_t name,
                                                    void *value, size_t bytes, size_t *written) {
    SIM_LIBRARY_CALL(CUBLAS_STATUS_INTERNAL_ERROR);
    algorithm chosen;
    memcpy(&chosen, algo, sizeof chosen);
    if (name != CUBLASLT_ALGO_CONFIG_ID && name != CUBLASLT_ALGO_CONFIG_SPLITK_NUM)
        sim_fault("attribute %d is not simulated", name);
    if (chosen.tag != ALGORITHM_TAG || !value || bytes != sizeof(int32_t))
        return SIM_REJECT(CUBLAS_STATUS_INVALID_VALUE, "needs an algorithm and room for an int32");
    memcpy(value, name == CUBLASLT_ALGO_CONFIG_ID ? &chosen.id : &chosen.splits, bytes);
    if (written) *written = bytes;
    return CUBLAS_STATUS_SUCCESS;
}

static void apply_epilogue(const product *p, float *d, int64_t count) {
    float *c = p->operand[SIM_C].data ? sim_gather(&p->operand[SIM_C]) : NULL;
    float *bias = p->operand[BIAS].data ? sim_gather(&p->operand[BIAS]) : NULL;
    for (int64_t i = 0; i < count; i++) {
        d[i] = p->alpha * d[i] + (c ? p->beta * c[i] : 0) + (bias ? bias[i] : 0);
        if (p->epilogue & CUBLASLT_EPILOGUE_RELU) d[i] = sim_maximum(d[i], 0);
        if (p->epilogue & CUBLASLT_EPILOGUE_GELU) d[i] = sim_gelu_tanh(d[i]);
    }
    free(bias);
    free(c);
}

static void run_product(void *payload) {
    const product *p = payload;
    const sim_array *operand = p->operand;
    const int64_t batch = operand[SIM_D].dims[0], k = operand[SIM_A].dims[2];
    const int64_t m = operand[SIM_D].dims[1], n = operand[SIM_D].dims[2];
    sim_open_device(sim_current_device);
    if (operand[WORKSPACE].data)
        sim_poison(operand[WORKSPACE].data, sim_span_bytes(&operand[WORKSPACE]));
    float *a = sim_gather(&operand[SIM_A]), *b = sim_gather(&operand[SIM_B]);
    float *d = sim_new(batch * m * n * sizeof *d);
    sim_clock_ms += p->milliseconds;
    sim_drop_terms(a, batch * m * k, k, p->dropped_terms);
    if (p->tf32) {
        sim_round_to_tf32(a, batch * m * k);
        sim_round_to_tf32(b, batch * n * k);
    }
    for (int64_t i = 0; i < batch; i++) {
        float *packed = sim_pack_columns(b + i * n * k, n, k);
        sim_multiply(a + i * m * k, packed, m, n, k, d + i * m * n, n);
        free(packed);
    }
    apply_epilogue(p, d, batch * m * n);
    sim_scatter(&operand[SIM_D], d);
    free(d);
    free(b);
    free(a);
}

static void require_operands(const product *p, const algorithm *chosen) {
    const bool used[OPERANDS] = {true,
                                 true,
                                 p->beta != 0,
                                 true,
                                 p->epilogue & CUBLASLT_EPILOGUE_BIAS,
                                 p->operand[WORKSPACE].data};
    const sim_array *d = &p->operand[SIM_D];
    for (int i = 0; i < OPERANDS; i++) {
        const sim_array *operand = &p->operand[i];
        if (!used[i]) continue;
        sim_require_array(operand, chosen->alignment[i], NAMES[i]);
        const bool is_d = operand->data == d->data && (i == SIM_C || i == SIM_D) &&
                          memcmp(operand->strides, d->strides, sizeof d->strides) == 0;
        if (!is_d && sim_arrays_overlap(operand, d)) sim_fault("%s overlaps D", NAMES[i]);
    }
}

static cublasStatus_t call_algorithm(product *p, const algorithm *chosen) {
    uint64_t problem = sim_mix(0, &p->epilogue, sizeof p->epilogue);
    for (const sim_array *a = p->operand; a <= &p->operand[SIM_B]; a++)
        problem =
            sim_mix(sim_mix(problem, &a->element, sizeof a->element), a->dims, sizeof a->dims);
    const sim_algorithm called = sim_call_algorithm(problem, chosen->place);
    p->milliseconds = called.milliseconds;
    p->dropped_terms = called.defect == SIM_IS_WRONG;
    if (chosen->id == SPLIT_ID && cublasLtGetVersion() < SPLIT_MENDED_IN)
        p->dropped_terms += p->operand[SIM_A].dims[2] % SPLIT_BLOCK;
    return called.defect == SIM_REFUSES ? CUBLAS_STATUS_NOT_SUPPORTED : CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t handle, cublasLtMatmulDesc_t matmul,
                              const void *alpha, const void *a, cublasLtMatrixLayout_t a_layout,
                              const void *b, cublasLtMatrixLayout_t b_layout, const void *beta,
                              const void *c, cublasLtMatrixLayout_t c_layout, void *d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t *algo,
                              void *workspace, size_t workspace_bytes, cudaStream_t stream_handle) {
    SIM_LIBRARY_CALL(CUBLAS_STATUS_EXECUTION_FAILED);
    const sim_layout *layouts[] = {(void *)a_layout, (void *)b_layout, (void *)c_layout,
                                   (void *)d_layout};
    product p;
    SIM_TRY(describe(handle, (void *)matmul, layouts, &p));
    algorithm chosen = {ALGORITHM_TAG};
    if (algo) memcpy(&chosen, algo, sizeof chosen);
    if (chosen.tag != ALGORITHM_TAG)
        return SIM_REJECT(CUBLAS_STATUS_INVALID_VALUE, "the heuristics gave no such algorithm");
    if (workspace_bytes < chosen.workspace_bytes || (uintptr_t)workspace % WORKSPACE_ALIGNMENT)
        return SIM_REJECT(CUBLAS_STATUS_INVALID_VALUE, "the workspace is short or misaligned");
    if (workspace_bytes > 0) sim_require_device_range(workspace, workspace_bytes, NAMES[WORKSPACE]);
    p.alpha = *(const float *)alpha;
    p.beta = *(const float *)beta;
    p.operand[SIM_A].data = (void *)a;
    p.operand[SIM_B].data = (void *)b;
    p.operand[SIM_C].data = p.beta != 0 ? (void *)c : NULL;
    p.operand[SIM_D].data = d;
    p.operand[WORKSPACE] = sim_workspace_array(workspace, chosen.workspace_bytes);
    require_operands(&p, &chosen);
    SIM_TRY(call_algorithm(&p, &chosen));
    sim_stream *stream = sim_find_stream(stream_handle);
    if (sim_check_stream_device(stream) ||
        sim_submit(
            stream,
            (sim_work){.run = run_product, .payload = sim_clone(&p, sizeof p), .kernels = 1}))
        return CUBLAS_STATUS_EXECUTION_FAILED;
    sim_count.matmuls++;
    return CUBLAS_STATUS_SUCCESS;
}
