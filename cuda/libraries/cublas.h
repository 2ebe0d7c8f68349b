/* Matrix products through cuBLASLt. */
#pragma once

#include "cuda/libraries/libraries.h"

/* In elements: from one row to the next, and from one matrix of the batch to the next. */
typedef struct tc_matrix_steps {
    int64_t row, matrix;
} tc_matrix_steps;

/* Y [rows,columns] = X [rows,depth] times W [depth,columns], all row-major. */
typedef struct tc_cublas_problem {
    tercel_type type;
    int64_t rows, columns, depth, batch;
    bool transpose_w;
    tc_matrix_steps x, w, residual, y;
    int64_t alignment; /* of every address, in bytes */
    tc_fusion fusion;  /* a ReLU at most, and no residual after it */
    const void *bias;
    bool pinned; /* to strict float32 */
} tc_cublas_problem;

typedef struct tc_cublas_plan tc_cublas_plan;

/* Takes the best algorithm but for `skip`, by cuBLASLt's heuristics, that passes its proof and has
 * not refused since. NULL if there is none. */
tc_status tc_cublas_make_plan(tc_cuda_device *device, tc_pool *pool,
                              const tc_cublas_problem *problem, unsigned skip,
                              const tc_cublas_plan **plan);

size_t tc_cublas_workspace(const tc_cublas_plan *plan);

tc_status tc_cublas_execute(tc_cuda_queue *queue, const tc_cublas_plan *plan,
                            const tc_buffers *buffers);
