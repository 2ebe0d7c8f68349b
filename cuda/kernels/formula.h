/* The kernels of TC_PRIM_Formula, and of TC_PRIM_Bound and TC_PRIM_Position outside one. */
#pragma once

#include "cuda/kernels/kernels.h"

#ifdef __cplusplus
extern "C" {
#endif

#include "engine/graph/primitives/bounded.h"
#include "engine/graph/primitives/formula.h"

enum { TC_FORMULA_THREADS = 128 };

/* What one block computes: some elements of one output. */
typedef struct tc_formula_block {
    uint32_t first_element, end_element;
    uint32_t first_instruction;
    uint16_t length, team;
} tc_formula_block;

typedef struct tc_formula_arguments {
    const tc_formula_block *blocks;
    const tc_formula_instruction *code;
    tc_fault_word *fault;
    int *overflow;
    void *operands[TC_FORMULA_OPERANDS];
} tc_formula_arguments;

cudaError_t tc_launch_formula(const tc_formula_arguments *arguments, uint32_t blocks,
                              cudaStream_t stream);

/* `inputs` has an entry for each of TC_BOUND_X and its kin, which is NULL where there is none. */
cudaError_t tc_launch_bound(const tc_bound_params *bound, const tc_tensor *const *inputs,
                            const tc_tensor *y, cudaStream_t stream);
cudaError_t tc_launch_position(const tc_bound_params *bound, const tc_tensor *const *inputs,
                               const tc_tensor *y, tc_fault_word *fault, cudaStream_t stream);

#ifdef __cplusplus
}
#endif
