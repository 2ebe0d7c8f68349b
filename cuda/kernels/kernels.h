/* The functions that queue our kernels. Tensors hold device addresses, and no output is empty.
 * "Float" is float32 or float16; arithmetic is in float32 either way. */
#pragma once

#include "cuda/kernels/fault.h"

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {
#endif

#include "engine/graph/primitives/primitives.h"
#include "engine/graph/primitives/scalar.h"
#include "engine/ops/math/params.h"
#include "engine/ops/tensor/indexing.h"

/* The opcodes that our kernels can apply in an epilogue. */
#define TC_CUDA_ACTIVATIONS                                                                        \
    (TC_OPCODE_BIT(TC_COPY) | TC_OPCODE_BIT(TC_CLAMP) | TC_OPCODE_BIT(TC_LEAKY_RELU) |             \
     TC_OPCODE_BIT(TC_SIGMOID) | TC_OPCODE_BIT(TC_SILU) | TC_OPCODE_BIT(TC_HARD_SIGMOID) |         \
     TC_OPCODE_BIT(TC_HARD_SWISH) | TC_OPCODE_BIT(TC_GELU) | TC_OPCODE_BIT(TC_GELU_TANH) |         \
     TC_OPCODE_BIT(TC_TANH))

/* ---- Elementwise programs; any tensor may have a pitch --------------------------------------- */

typedef enum tc_origin {
    TC_FROM_PREVIOUS, /* the last instruction's result, which stays in registers */
    TC_FROM_INPUT,
    TC_FROM_NUMBER,
    TC_FROM_SAVED
} tc_origin;

typedef struct tc_operand_source {
    tc_origin origin;
    int index; /* of the input, or of the saved result */
    float number;
} tc_operand_source;

typedef struct tc_cuda_instruction {
    tc_activation operation; /* any opcode */
    tc_operand_source a, b;
    int save; /* where a later instruction finds the result, or -1 */
} tc_cuda_instruction;

typedef struct tc_cuda_program {
    int length;
    unsigned read_inputs; /* a bit for each input that is not folded into a number */
    tc_cuda_instruction code[TC_PROGRAM_LENGTH];
} tc_cuda_program;

cudaError_t tc_launch_program(const tc_cuda_program *program, const tc_tensor *const *inputs,
                              const tc_tensor *y, int *overflow, cudaStream_t stream);

/* ---- Exact operations on scalars ------------------------------------------------------------- */

/* The operands broadcast, may have pitches, and are NULL where there is none. */
cudaError_t tc_launch_scalar(tc_scalar_code code, const tc_tensor *const *operands,
                             const tc_tensor *y, tc_fault_word *fault, int *overflow,
                             cudaStream_t stream);

/* ---- Convolutions and products; any tensor may have a pitch ---------------------------------- */

/* What is done to a product's sums. All zeros does nothing. */
typedef struct tc_epilogue_operands {
    tc_epilogue epilogue;
    const float *bias;
    const tc_tensor *residual;
    int *overflow; /* see tc_cuda_overflow() */
} tc_epilogue_operands;

/* `sums` may be `y` itself, or have more channels. */
cudaError_t tc_launch_finish(const tc_epilogue_operands *finish, const tc_tensor *sums,
                             const tc_tensor *y, cudaStream_t stream);

/* One filter for each channel, with weights [kH,kW,C]. */
cudaError_t tc_launch_depthwise(const tc_window2d *window, const tc_epilogue_operands *finish,
                                const tc_tensor *x, const float *weights, const tc_tensor *y,
                                cudaStream_t stream);

/* A thread for each output, for what the libraries refuse or would round. The weights are of the
 * type of `x`; a convolution's are as in ONNX with axis 1 moved to the end. */
cudaError_t tc_launch_direct_conv(const tc_conv_params *conv, bool transposed,
                                  const tc_epilogue_operands *finish, const tc_tensor *x,
                                  const void *weights, const tc_tensor *y, cudaStream_t stream);
cudaError_t tc_launch_direct_matmul(bool transpose_w, const tc_epilogue_operands *finish,
                                    const tc_tensor *x, const tc_tensor *w, const tc_tensor *y,
                                    cudaStream_t stream);

/* ---- Images; `x` and `y` may have a pitch ---------------------------------------------------- */

cudaError_t tc_launch_pool(const tc_pooling_params *pool, const tc_tensor *x, const tc_tensor *y,
                           cudaStream_t stream);
cudaError_t tc_launch_resize(const tc_resize_params *resize, const tc_tensor *const *inputs,
                             const tc_tensor *y, cudaStream_t stream);

/* ---- Along axes ------------------------------------------------------------------------------ */

/* These two take any scalar type. axes.h has those for floats. */
cudaError_t tc_launch_arg_extreme(int axis, bool largest, bool last, const tc_tensor *x, int64_t *y,
                                  cudaStream_t stream);
cudaError_t tc_launch_cumulative(int axis, tc_scalar_code fold, const tc_cumulative_params *params,
                                 const tc_tensor *x, const tc_tensor *y, cudaStream_t stream);

/* ---- Movement, for any type; all but tc_launch_pad() take pitches ---------------------------- */

cudaError_t tc_launch_copy(const tc_copy_params *copy, const tc_tensor *x, const tc_tensor *y,
                           cudaStream_t stream);
cudaError_t tc_launch_concat(int axis, const tc_tensor *const *inputs, size_t count,
                             const tc_tensor *y, cudaStream_t stream);
/* `fill` may be NULL for zero. */
cudaError_t tc_launch_pad(const tc_pad_params *pad, const tc_tensor *x, const void *fill,
                          const tc_tensor *y, cudaStream_t stream);

/* These two take no pitches. `diagonal` is an integer, or NULL for zero. */
cudaError_t tc_launch_one_hot(int axis, bool wraps, const tc_tensor *indices,
                              const tc_tensor *values, const tc_tensor *y, cudaStream_t stream);
cudaError_t tc_launch_triangle(bool upper, const tc_tensor *x, const tc_tensor *diagonal,
                               const tc_tensor *y, cudaStream_t stream);

/* ---- Gathers and scatters -------------------------------------------------------------------- */

cudaError_t tc_launch_gather(const tc_indexing *indexing, const tc_tensor *data,
                             const tc_tensor *indices, void *y, tc_fault_word *fault,
                             cudaStream_t stream);
/* Updates `data` in place. A reduction needs a float, int32 or int64; replacing needs a workspace
 * of 8 bytes for each element of `data`. */
cudaError_t tc_launch_scatter(const tc_indexing *indexing, tc_scatter_reduction reduction,
                              const tc_tensor *data, const tc_tensor *indices, const void *updates,
                              void *workspace, tc_fault_word *fault, cudaStream_t stream);

#ifdef __cplusplus
}
#endif
