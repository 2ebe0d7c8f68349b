/* What the rig keeps behind cuBLASLt's opaque descriptors. */
#pragma once

#include <cublasLt.h>

struct cublasLtContext {
    int device;
};

enum { SIM_A, SIM_B, SIM_C, SIM_D, SIM_MATRICES };

/* Each field has the size that cublasLt.h gives for its attribute. */
typedef struct sim_layout {
    int32_t type, order, batch_count;
    int64_t rows, columns, leading, batch_stride;
} sim_layout;

typedef struct sim_matmul {
    int32_t compute_type, scale_type, pointer_mode, transpose_a, transpose_b, epilogue, bias_type;
    void *bias;
    int64_t bias_batch_stride;
} sim_matmul;

typedef struct sim_preference {
    uint64_t workspace_bytes;
    uint32_t alignment[SIM_MATRICES], reduction_schemes;
} sim_preference;
