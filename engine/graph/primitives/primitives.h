/* The primitives: the few operators that passes rewrite and tuned backends implement. ONNX's
 * operators reach them through `expand`, with every default, axis and padding resolved.
 *
 * Images are channels-last, [N,H,W,C]. "Float" is float32; a backend that asks for half precision
 * also meets float16 there. Primitives marked (no reference) must be supported by every tuned
 * backend, for floats and with no empty input or output, and are never folded. */
#pragma once

#include "engine/base/tensor.h"

#include <math.h>

/* ---- Elementwise arithmetic ------------------------------------------------------------------ */

/* Operands are a and b; alpha and beta are the instruction's. */
typedef enum tc_opcode {
    TC_COPY,       /* as an activation: none */
    TC_CLAMP,      /* min(max(a, alpha), beta); ReLU is 0 and infinity; NaN stays NaN */
    TC_LEAKY_RELU, /* a < 0 ? alpha * a : a */
    TC_SIGMOID,
    TC_SILU,
    TC_HARD_SIGMOID, /* clamp(alpha * a + beta, 0, 1) */
    TC_HARD_SWISH,   /* a times that */
    TC_GELU,
    TC_GELU_TANH,
    TC_TANH,
    TC_SOFTPLUS,
    TC_ERF,
    TC_EXP,
    TC_EXPM1,
    TC_LOG,
    TC_SQRT,
    TC_HALF_POWER, /* pow(a, 0.5): the root, but +0 for -0 and infinity for -infinity */
    TC_RECIPROCAL,
    TC_NEGATE,
    TC_ABS,
    TC_FLOOR,
    TC_CEIL,
    TC_ROUND, /* half to even */
    TC_SIN,
    TC_COS,
    TC_REPLACE_NAN, /* alpha where a is NaN */
    TC_AS_INTEGER,  /* rounded as TC_ROUND, but never -0, and alpha where a is NaN */
    TC_ADD,
    TC_SUBTRACT,
    TC_MULTIPLY,
    TC_DIVIDE,
    TC_MINIMUM, /* NaN if either is */
    TC_MAXIMUM,
    TC_POWER,
    TC_PRELU, /* a < 0 ? a * b : a */
    TC_OPCODE_COUNT
} tc_opcode;

/* Sets of opcodes have a bit for each. */
#define TC_OPCODE_BIT(code) (UINT64_C(1) << (code))

static inline bool tc_opcode_is_binary(tc_opcode code) {
    switch (code) {
    case TC_ADD:
    case TC_SUBTRACT:
    case TC_MULTIPLY:
    case TC_DIVIDE:
    case TC_MINIMUM:
    case TC_MAXIMUM:
    case TC_POWER:
    case TC_PRELU: return true;
    default: return false;
    }
}

/* All zeros is no activation. */
typedef struct tc_activation {
    tc_opcode code; /* unary */
    float alpha, beta;
} tc_activation;

static inline bool tc_is_relu(tc_activation activation) {
    return activation.code == TC_CLAMP && activation.alpha == 0 && activation.beta == INFINITY;
}

enum { TC_PROGRAM_INPUTS = 8, TC_PROGRAM_LENGTH = 24 };

/* Registers 0 to TC_PROGRAM_INPUTS - 1 hold the inputs; instruction i writes the register
 * TC_PROGRAM_INPUTS + i. */
typedef struct tc_instruction {
    tc_opcode code;
    uint8_t a, b;
    float alpha, beta;
} tc_instruction;

/* TC_PRIM_Elementwise: runs a program in float32 on each element of its broadcast inputs, which
 * are floats, uint8 or int8. The last instruction gives the output. */
typedef struct tc_program {
    tercel_type output_type; /* a float */
    int length;
    tc_instruction code[TC_PROGRAM_LENGTH];
} tc_program;

/* What an opcode means, in double precision. */
double tc_apply_opcode(tc_opcode code, double a, double b, double alpha, double beta);

/* A program of one instruction with a float32 output. `y` is NULL for a unary opcode. */
struct tc_builder;
struct tc_value *tc_emit_opcode(struct tc_builder *b, tc_opcode code, float alpha, float beta,
                                struct tc_value *x, struct tc_value *y);

/* The parameters of QuantizeLinear and DequantizeLinear, and of TC_PRIM_Weights. */
typedef struct tc_quantization_params {
    int64_t axis, block_size;
    tercel_type output_type, precision; /* undefined: as the inputs imply */
    bool saturate;
} tc_quantization_params;

/* ---- Convolution, pooling and matrix products ------------------------------------------------ */

/* Index 0 is vertical and 1 horizontal. The output size is given, so the end padding is implied;
 * `pad_end` is what the model asked for, which ceil_mode may overshoot. */
typedef struct tc_window2d {
    int64_t kernel[2], stride[2], dilation[2], pad_begin[2], pad_end[2], output[2];
} tc_window2d;

/* The pixels, padding included, from the first window's start to the last one's end. */
static inline int64_t tc_window_reach(const tc_window2d *w, int axis) {
    return (w->output[axis] - 1) * w->stride[axis] + (w->kernel[axis] - 1) * w->dilation[axis] + 1;
}

static inline bool tc_is_pointwise(const tc_window2d *w) {
    bool is = true;
    for (int axis = 0; axis < 2; axis++)
        is &= w->kernel[axis] == 1 && w->stride[axis] == 1 && !w->pad_begin[axis] &&
              !w->pad_end[axis];
    return is;
}

/* Inputs of TC_PRIM_Conv, TC_PRIM_ConvTranspose and TC_PRIM_MatMul. The last three are optional:
 *     y = activation(product(X, W) * SCALE + BIAS + RESIDUAL)
 * SCALE and BIAS are float32 vectors along the output's last axis. SCALE is constant and comes
 * only with constant W, to be multiplied in while packing. RESIDUAL is like the output. */
enum { TC_IN_X, TC_IN_W, TC_IN_BIAS, TC_IN_SCALE, TC_IN_RESIDUAL, TC_LINEAR_INPUTS };

typedef struct tc_epilogue {
    tc_activation activation;
    bool residual_last; /* added after the activation instead */
    /* The rest is zero unless the device has the trait `finishes_layers` or `drops_channels`. */
    bool rescales;      /* the activation's result becomes result * gain + offset */
    bool gives_float32; /* from float16 operands; a residual may then have either type */
    float gain, offset;
    int64_t channels; /* the output keeps only so many; 0 for all */
} tc_epilogue;

/* Turns the type and shape of a layer's sums into those of its output. */
static inline void tc_finish_output(const tc_epilogue *epilogue, tc_tensor *y) {
    if (epilogue->gives_float32) y->type = TERCEL_FLOAT32;
    if (epilogue->channels) y->shape.dims[y->shape.rank - 1] = epilogue->channels;
}

/* TC_PRIM_Conv (no reference). W is as in ONNX, [M,C/groups,kH,kW], and need not be constant.
 * TC_PRIM_ConvTranspose (no reference) likewise, with W [C,M/groups,kH,kW] and pads >= 0:
 * input pixel i adds tap k to output pixel i * stride + k * dilation - pad_begin. */
typedef struct tc_conv_params {
    tc_epilogue epilogue; /* first here and in tc_matmul_params, so that passes treat them alike */
    tc_window2d window;
    int64_t groups;
} tc_conv_params;

/* TC_PRIM_ConvChain (no reference; only for backends with tc_device_traits.band_bytes): a depthwise
 * convolution with the dense one before it, the pointwise one after it, or both. Layer i has the
 * inputs from i * TC_LINEAR_INPUTS on. All W are constant, only the first layer has an X, and only
 * the last a residual. */
enum { TC_CHAIN_LAYERS = 3 };
typedef struct tc_chain_params {
    int count, depthwise; /* of layers, and which one that is */
    tc_conv_params layers[TC_CHAIN_LAYERS];
} tc_chain_params;

/* TC_PRIM_MatMul (no reference): X [...,M,K] times W [...,K,N], both of rank 2 or more, with the
 * leading axes broadcast. */
typedef struct tc_matmul_params {
    tc_epilogue epilogue;
    bool transpose_w; /* W is [...,N,K] */
} tc_matmul_params;

typedef enum tc_pooling_kind {
    TC_POOLING_MAX,
    TC_POOLING_AVERAGE,    /* over the pixels inside the image */
    TC_POOL_AVERAGE_PADDED /* over those inside the image and its stated padding */
} tc_pooling_kind;

/* TC_PRIM_Pool (no reference). Every window holds at least one pixel of the image. */
typedef struct tc_pooling_params {
    tc_pooling_kind kind;
    tc_window2d window;
} tc_pooling_params;

/* TC_PRIM_Resize (no reference): inputs X, then the constants ROWS int32 [OH,2] and COLUMNS int32
 * [OW,2], the two source positions of each output position, then ROW_WEIGHTS [OH] and
 * COLUMN_WEIGHTS [OW], float32, the share of the second. */
enum { TC_IN_ROWS = 1, TC_IN_COLUMNS, TC_IN_ROW_WEIGHTS, TC_IN_COLUMN_WEIGHTS };
typedef struct tc_resize_params {
    bool nearest; /* only the first position counts */
} tc_resize_params;

/* ---- Along axes ------------------------------------------------------------------------------ */

/* The parameters of "Concat", "Gather" and "GatherElements" (the axis may be negative), and of
 * TC_PRIM_Softmax and TC_PRIM_LogSoftmax (no reference; the axis is not negative). */
typedef struct tc_axis_params {
    int64_t axis;
} tc_axis_params;

typedef enum tc_reduce_kind {
    TC_REDUCE_SUM,
    TC_REDUCE_MEAN,
    TC_REDUCE_MAX,
    TC_REDUCE_MIN
} tc_reduce_kind;

/* TC_PRIM_Reduce (no reference): the axes [first, end) each shrink to size 1. */
typedef struct tc_reduce_params {
    tc_reduce_kind kind;
    int first, end;
} tc_reduce_params;

/* TC_PRIM_Normalize (no reference): over the last axis,
 *     activation((X - mean) / max(sqrt(variance + epsilon) + offset, least) * SCALE + BIAS)
 * SCALE and BIAS are optional float32 vectors along that axis. ADDEND is like X, and is added to it
 * first; only an offered fusion has one. */
enum { TC_NORM_X, TC_NORM_SCALE, TC_NORM_BIAS, TC_NORM_ADDEND, TC_NORM_INPUTS };
typedef struct tc_normalize_params {
    float epsilon, offset, least;
    bool uncentered;       /* the mean is taken as zero: RMS normalization */
    bool sums;             /* the squares are summed, not averaged: L2 normalization */
    bool squares_overflow; /* it stands for separate nodes, whose squares were float32 */
    tc_activation activation;
    /* Zero except for devices with tc_device_traits.normalizes_groups. X is then an image, whose
     * channels fall into so many groups, each with one mean and variance over all its pixels. */
    int groups;
} tc_normalize_params;

/* ---- Movement, for any element type ---------------------------------------------------------- */

/* TC_PRIM_Reshape has a tc_shape as its parameters. It is a view and never becomes a step. */

/* TC_PRIM_Copy: a transpose, a slice, a broadcast, or all at once. Output axis k walks input axis
 * source[k] by step[k], and repeats if step[k] is 0. The walk begins at input position `start`.
 * No two axes with a step share a source, and no step is longer than its source axis. */
typedef struct tc_copy_params {
    tc_shape shape;
    int source[TC_MAX_RANK];
    int64_t step[TC_MAX_RANK];
    int64_t start[TC_MAX_RANK];
} tc_copy_params;

/* Sets the input's stride along each output axis, and returns the first element's offset. */
static inline int64_t tc_copy_strides(const tc_copy_params *copy, const tc_tensor *input,
                                      int64_t *strides) {
    int64_t own[TC_MAX_RANK] = {0};
    tc_tensor_strides(input, own);
    for (int k = 0; k < copy->shape.rank; k++) strides[k] = copy->step[k] * own[copy->source[k]];
    return tc_index_offset(input->shape.rank, copy->start, own);
}

/* The copy that leaves a tensor of this shape as it is. */
static inline tc_copy_params tc_copy_whole(const tc_shape *shape) {
    tc_copy_params copy = {*shape};
    for (int k = 0; k < shape->rank; k++) {
        copy.source[k] = k;
        copy.step[k] = 1;
    }
    return copy;
}

typedef enum tc_pad_mode { TC_PAD_CONSTANT, TC_PAD_REFLECT, TC_PAD_EDGE, TC_PAD_WRAP } tc_pad_mode;

/* TC_PRIM_Pad: amounts are not negative. Input 1, optional, is the one-element fill. */
typedef struct tc_pad_params {
    tc_pad_mode mode;
    int64_t begin[TC_MAX_RANK], end[TC_MAX_RANK];
} tc_pad_params;

/* The position in an axis of `size` elements that padded position `at` shows; -1 for the fill. */
static inline int64_t tc_pad_source(tc_pad_mode mode, int64_t at, int64_t size) {
    if (at >= 0 && at < size) return at;
    if (mode == TC_PAD_CONSTANT) return -1;
    if (mode == TC_PAD_EDGE || size == 1) return at < 0 ? 0 : size - 1;
    const int64_t period = mode == TC_PAD_WRAP ? size : 2 * size - 2;
    const int64_t phase = (at % period + period) % period;
    return phase < size ? phase : period - phase;
}
