/* cuBLASLt is column-major, so it is asked for the transposed product, W' X', which lies in memory
 * just as the row-major Y does. Its bias then runs along Y's last axis, as ours does. */
#include "cuda/libraries/cublas.h"

#include "cuda/handles.h"
#include "cuda/libraries/imports.h"
#include "cuda/libraries/proof.h"

#include <cublasLt.h>

enum { MAX_RESULTS = 8, MAX_BATCH = 65535 };

struct tc_cublas_plan {
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t w, x, residual, y;
    cublasLtMatmulPreference_t preference;
    cublasLtMatmulHeuristicResult_t choice;
    tc_plain_product product;
    const void *bias;
    atomic_bool *refused; /* in a run, after its proof; shared by the model's like products */
};

static tc_status status_of(cublasStatus_t status, const char *doing) {
    if (status == CUBLAS_STATUS_SUCCESS) return TERCEL_OK;
    TC_TRY(tc_check_device(doing));
    return TC_FAIL(status == CUBLAS_STATUS_ALLOC_FAILED ? TERCEL_ERROR_MEMORY
                                                        : TERCEL_ERROR_UNSUPPORTED,
                   "cuBLASLt failed while %s: %s", doing, tc_nvidia.cublasLtGetStatusName(status));
}

#define PLAN(call) TC_TRY(status_of((call), "planning a matrix product"))
#define SET(kind, object, name, type, value)                                                       \
    PLAN(tc_nvidia.cublasLt##kind##SetAttribute((object), CUBLASLT_##name, &(type){(value)},       \
                                                sizeof(type)))

size_t tc_cublas_version(void) {
    return tc_nvidia.cublasLtGetVersion();
}

static tc_status create_handle(void **handle) {
    cublasLtHandle_t made = NULL;
    const tc_status status = status_of(tc_nvidia.cublasLtCreate(&made), "starting");
    *handle = made;
    return status == TERCEL_ERROR_UNSUPPORTED ? TERCEL_ERROR_DEVICE : status;
}

tc_status tc_cublas_open(tc_pool *pool, tc_cuda_device *device) {
    const size_t major = tc_cublas_version() / 10000;
    if (major != CUBLAS_VER_MAJOR)
        return TC_FAIL(TERCEL_ERROR_DEVICE, "cuBLASLt %d is needed, but the library found is %zu",
                       CUBLAS_VER_MAJOR, major);
    if (device->properties.major >= 10 && tc_cublas_version() < 120800)
        return TC_FAIL(TERCEL_ERROR_DEVICE, "%s needs the libraries of CUDA 12.8 or later",
                       device->properties.name);
    void *borrowed;
    TC_TRY(tc_cuda_borrow_handle(pool, device, create_handle, &borrowed));
    device->cublas = borrowed;
    return TERCEL_OK;
}

static void destroy_plan(void *argument) {
    const tc_cublas_plan *plan = argument;
    const cublasLtMatrixLayout_t layouts[] = {plan->w, plan->x, plan->residual, plan->y};
    for (size_t i = 0; i < TC_COUNT(layouts); i++)
        if (layouts[i]) (void)tc_nvidia.cublasLtMatrixLayoutDestroy(layouts[i]);
    if (plan->preference) (void)tc_nvidia.cublasLtMatmulPreferenceDestroy(plan->preference);
    if (plan->operation) (void)tc_nvidia.cublasLtMatmulDescDestroy(plan->operation);
}

/* For a row-major matrix of `count` rows of `length` elements. */
static tc_status describe_matrix(const tc_cublas_problem *p, int64_t count, int64_t length,
                                 tc_matrix_steps steps, cublasLtMatrixLayout_t *layout) {
    const cudaDataType type = p->type == TERCEL_FLOAT16 ? CUDA_R_16F : CUDA_R_32F;
    PLAN(tc_nvidia.cublasLtMatrixLayoutCreate(layout, type, (uint64_t)length, (uint64_t)count,
                                              steps.row));
    if (p->batch == 1) return TERCEL_OK;
    SET(MatrixLayout, *layout, MATRIX_LAYOUT_BATCH_COUNT, int32_t, (int32_t)p->batch);
    SET(MatrixLayout, *layout, MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t, steps.matrix);
    return TERCEL_OK;
}

static tc_status describe_matrices(const tc_cublas_problem *p, tc_cublas_plan *plan) {
    TC_TRY(describe_matrix(p, p->transpose_w ? p->columns : p->depth,
                           p->transpose_w ? p->depth : p->columns, p->w, &plan->w));
    TC_TRY(describe_matrix(p, p->rows, p->depth, p->x, &plan->x));
    TC_TRY(describe_matrix(p, p->rows, p->columns, p->fusion.residual ? p->residual : p->y,
                           &plan->residual));
    return describe_matrix(p, p->rows, p->columns, p->y, &plan->y);
}

static tc_status point_at_bias(const tc_cublas_plan *plan, const void *bias) {
    if (plan->product.fusion.bias)
        SET(MatmulDesc, plan->operation, MATMUL_DESC_BIAS_POINTER, const void *, bias);
    return TERCEL_OK;
}

static tc_status describe_operation(const tc_cuda_device *device, const tc_cublas_problem *p,
                                    tc_cublas_plan *plan) {
    const bool tf32 = p->type == TERCEL_FLOAT32 && tc_cuda_may_round(device, p->type, p->pinned);
    const bool relu = tc_is_relu(p->fusion.epilogue.activation);
    const cublasLtEpilogue_t biased = relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS;
    const cublasLtEpilogue_t plain = relu ? CUBLASLT_EPILOGUE_RELU : CUBLASLT_EPILOGUE_DEFAULT;
    PLAN(tc_nvidia.cublasLtMatmulDescCreate(
        &plan->operation, tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F));
    SET(MatmulDesc, plan->operation, MATMUL_DESC_TRANSA, int32_t,
        p->transpose_w ? CUBLAS_OP_T : CUBLAS_OP_N);
    SET(MatmulDesc, plan->operation, MATMUL_DESC_EPILOGUE, uint32_t,
        p->fusion.bias ? biased : plain);
    return point_at_bias(plan, p->bias);
}

static tc_status describe_preference(const tc_cuda_device *device, const tc_cublas_problem *p,
                                     tc_cublas_plan *plan) {
    const uint64_t workspace = device->properties.major >= 9 ? 32 << 20 : 4 << 20;
    const uint32_t alignment = (uint32_t)p->alignment;
    PLAN(tc_nvidia.cublasLtMatmulPreferenceCreate(&plan->preference));
    cublasLtMatmulPreference_t wish = plan->preference;
    SET(MatmulPreference, wish, MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t, workspace);
    /* The other ways of splitting a sum add its parts in the output's type. */
    SET(MatmulPreference, wish, MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t,
        CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE);
    SET(MatmulPreference, wish, MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, uint32_t, alignment);
    SET(MatmulPreference, wish, MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, uint32_t, alignment);
    SET(MatmulPreference, wish, MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, uint32_t, alignment);
    SET(MatmulPreference, wish, MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, uint32_t, alignment);
    return TERCEL_OK;
}

static tc_images rows_as_pixels(const tc_cublas_problem *p, tc_matrix_steps steps) {
    return (tc_images){
        .height = 1, .width = p->rows, .image_step = steps.matrix, .pixel_step = steps.row};
}

static tc_plain_product plain_product_of(const tc_cublas_problem *p) {
    return (tc_plain_product){.type = p->type,
                              .output_type = p->type,
                              .images = p->batch,
                              .groups = 1,
                              .group_inputs = p->depth,
                              .group_outputs = p->columns,
                              .window = {.kernel = {1, 1}, .stride = {1, 1}, .dilation = {1, 1}},
                              .x = rows_as_pixels(p, p->x),
                              .y = rows_as_pixels(p, p->y),
                              .residual = rows_as_pixels(p, p->residual),
                              .w_step = {.image = p->w.matrix,
                                         .output = p->transpose_w ? p->w.row : 1,
                                         .input = p->transpose_w ? 1 : p->w.row},
                              .fusion = p->fusion};
}

/* ---- Running --------------------------------------------------------------------------------- */

static tc_status call(const tc_cuda_device *device, const tc_cublas_plan *plan,
                      const tc_buffers *buffers, cudaStream_t stream) {
    const bool adds_residual = plan->product.fusion.residual;
    const float alpha = 1, beta = adds_residual ? 1 : 0;
    return status_of(tc_nvidia.cublasLtMatmul(
                         device->cublas, plan->operation, &alpha, buffers->w, plan->w, buffers->x,
                         plan->x, &beta, adds_residual ? buffers->residual : buffers->y,
                         plan->residual, buffers->y, plan->y, &plan->choice.algo,
                         buffers->workspace, plan->choice.workspaceSize, stream),
                     "running a matrix product");
}

tc_status tc_cublas_execute(tc_cuda_queue *queue, const tc_cublas_plan *plan,
                            const tc_buffers *buffers) {
    tc_cuda_device *device = tc_cuda_device_of(&queue->base);
    if (tc_only_count_call(&queue->base)) return TERCEL_OK;
    cudaStream_t stream;
    TC_TRY(tc_cuda_lend_stream(queue, &stream));
    if (!*plan->refused && call(device, plan, buffers, stream) == TERCEL_OK) return TERCEL_OK;
    tc_buffers with_bias = *buffers;
    with_bias.bias = plan->bias;
    return tc_stand_in(device, &plan->product, &with_bias, stream, plan->refused);
}

/* ---- Choosing an algorithm ------------------------------------------------------------------- */

typedef struct search_state {
    tc_cuda_device *device;
    const tc_cublas_problem *problem;
    tc_cublas_plan *plan;
    unsigned disproved;
} search_state;

/* Before 13.8, algorithm 66 can drop the last depth % 64 terms when it splits a float16
 * sum. */
static tc_status is_known_to_be_wrong(const search_state *s, bool *wrong) {
    enum { MENDED_IN = 130800, FAULTY_ID = 66, BLOCK = 64 };
    *wrong = false;
    if (s->problem->type != TERCEL_FLOAT16 || s->problem->depth % BLOCK == 0 ||
        tc_cublas_version() >= MENDED_IN)
        return TERCEL_OK;
    const cublasLtMatmulAlgo_t *algorithm = &s->plan->choice.algo;
    int32_t id, splits;
    size_t written;
    PLAN(tc_nvidia.cublasLtMatmulAlgoConfigGetAttribute(algorithm, CUBLASLT_ALGO_CONFIG_ID, &id,
                                                        sizeof id, &written));
    PLAN(tc_nvidia.cublasLtMatmulAlgoConfigGetAttribute(algorithm, CUBLASLT_ALGO_CONFIG_SPLITK_NUM,
                                                        &splits, sizeof splits, &written));
    *wrong = id == FAULTY_ID && splits > 1;
    return TERCEL_OK;
}

static tc_status call_for_proof(const void *argument, const tc_buffers *buffers,
                                cudaStream_t stream) {
    const search_state *s = argument;
    TC_TRY(point_at_bias(s->plan, buffers->bias));
    return call(s->device, s->plan, buffers, stream);
}

/* The item is the algorithm's `refused`. */
static tc_status build_verdict(void *argument, tc_cached *cached) {
    search_state *s = argument;
    atomic_bool *refused;
    TC_NEW(refused, &cached->pool, 1);
    cached->item = refused;
    const tc_proof trial = {.product = &s->plan->product,
                            .workspace_bytes = s->plan->choice.workspaceSize,
                            .rounds =
                                tc_cuda_may_round(s->device, s->problem->type, s->problem->pinned),
                            .call = call_for_proof,
                            .algorithm = s};
    const tc_status status = tc_prove(s->device, &trial);
    *refused = status == TERCEL_ERROR_UNSUPPORTED;
    if (*refused && s->disproved++ == 0) tc_warn_of_algorithm(s->device, &s->plan->product);
    return *refused ? TERCEL_OK : status;
}

static int64_t bit_length(int64_t count) {
    return 64 - __builtin_clzll((unsigned long long)count);
}

/* Rows and batches may count regions, which vary from run to run. So one proof of an algorithm
 * stands for all counts up to the next power of two. */
static tc_status find_verdict(search_state *s, tc_pool *holder) {
    const tc_cublas_problem *p = s->problem;
    tc_digest key = {0};
    tc_digest_add_text(&key, "cublaslt verdict");
    tc_digest_add(&key, &s->plan->choice.algo, sizeof s->plan->choice.algo);
    TC_DIGEST_INTEGERS(&key, p->type, bit_length(p->rows), bit_length(p->batch), p->columns,
                       p->depth, p->transpose_w, p->x.row, p->y.row, p->residual.row, p->alignment,
                       p->fusion.bias, p->fusion.residual, p->fusion.epilogue.activation.code,
                       p->pinned);
    void *item = NULL;
    TC_TRY(tc_cache_get(s->device->base.cache, holder, key, build_verdict, s, &item));
    s->plan->refused = item;
    return TERCEL_OK;
}

/* TERCEL_ERROR_UNSUPPORTED past the end of the list. The first place is the quickest to ask for. */
static tc_status take_result(const search_state *s, unsigned rank) {
    tc_cublas_plan *plan = s->plan;
    cublasLtMatmulHeuristicResult_t results[MAX_RESULTS] = {0};
    int count = 0;
    PLAN(tc_nvidia.cublasLtMatmulAlgoGetHeuristic(
        s->device->cublas, plan->operation, plan->w, plan->x, plan->residual, plan->y,
        plan->preference, rank ? MAX_RESULTS : 1, results, &count));
    if (rank >= (unsigned)count) return TC_UNSUPPORTED("cuBLASLt has no further algorithm");
    plan->choice = results[rank];
    return TERCEL_OK;
}

static tc_status choose(search_state *s, tc_pool *pool, unsigned skip) {
    TC_TRY(describe_matrices(s->problem, s->plan));
    TC_TRY(describe_operation(s->device, s->problem, s->plan));
    TC_TRY(describe_preference(s->device, s->problem, s->plan));
    for (unsigned rank = skip;; rank++) {
        bool wrong;
        TC_TRY(take_result(s, rank));
        if (s->plan->choice.state != CUBLAS_STATUS_SUCCESS) continue;
        TC_TRY(is_known_to_be_wrong(s, &wrong));
        if (wrong) continue;
        TC_TRY(find_verdict(s, pool));
        TC_TRY(point_at_bias(s->plan, s->problem->bias)); /* a proof points at its own */
        if (!*s->plan->refused) return TERCEL_OK;
    }
}

tc_status tc_cublas_make_plan(tc_cuda_device *device, tc_pool *pool,
                              const tc_cublas_problem *problem, unsigned skip,
                              const tc_cublas_plan **plan) {
    *plan = NULL;
    const int64_t longest = TC_MAX(problem->rows, TC_MAX(problem->x.row, problem->y.row));
    if (problem->batch > MAX_BATCH || longest > INT32_MAX) return TERCEL_OK;
    search_state s = {.device = device, .problem = problem};
    TC_NEW(s.plan, pool, 1);
    *s.plan = (tc_cublas_plan){.product = plain_product_of(problem), .bias = problem->bias};
    TC_TRY(tc_pool_defer(pool, destroy_plan, s.plan));
    const tc_status status = choose(&s, pool, skip);
    if (status == TERCEL_OK) *plan = s.plan;
    return status == TERCEL_ERROR_UNSUPPORTED ? TERCEL_OK : status;
}

size_t tc_cublas_workspace(const tc_cublas_plan *plan) {
    return plan->choice.workspaceSize;
}
