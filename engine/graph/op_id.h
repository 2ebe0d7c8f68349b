/* The built-in operators as an enum, and the traits that passes ask of an operator. */
#pragma once

/* TC_ONNX_Conv is ONNX's Conv, and TC_PRIM_Conv the primitive that it expands to. */
typedef enum tc_op_id {
    TC_OP_UNLISTED, /* a user's own, or one that a single file keeps to itself */
#define OPERATOR(domain, type, sensitivity, traits) TC_##domain##_##type,
#include "engine/graph/operators.def"
#undef OPERATOR
    TC_OP_COUNT
} tc_op_id;

typedef enum tc_domain {
    TC_DOMAIN_CUSTOM,
    TC_DOMAIN_PRIM, /* the primitives, which no file can name */
    TC_DOMAIN_ONNX,
    TC_DOMAIN_ML,
    TC_DOMAIN_PREVIEW,
    TC_DOMAIN_TRAINING,
    TC_DOMAIN_MS,
    TC_DOMAIN_TRT, /* a file may also put these in the domains "" and "TRT" */
    TC_DOMAIN_MM   /* and these in "mmcv" */
} tc_domain;

#define TC_PREFIX_PRIM "tercel."
#define TC_PREFIX_ONNX ""
#define TC_PREFIX_ML "ai.onnx.ml."
#define TC_PREFIX_PREVIEW "ai.onnx.preview."
#define TC_PREFIX_TRAINING "ai.onnx.preview.training."
#define TC_PREFIX_MS "com.microsoft."
#define TC_PREFIX_TRT "trt.plugins."
#define TC_PREFIX_MM "mmdeploy."

enum {
    /* The output's shape depends on the data. There is no `infer`: `run` sets each output's type
     * and shape and calls tc_allocate_output(). Such a node cuts the plan into segments. */
    TC_OP_DYNAMIC = 1 << 0,
    /* Reads only its inputs' types and shapes, so it folds away in every plan. */
    TC_OP_SHAPE_ONLY = 1 << 1,
    /* Its one output is input 0 under another shape. It needs neither `run` nor `expand`. */
    TC_OP_RESHAPES = 1 << 2,
    /* Never folded: it is random, or runs subgraphs. */
    TC_OP_NO_FOLD = 1 << 3,
    /* Output i depends on element i of each broadcast input, and no attribute names an axis. */
    TC_OP_POINTWISE = 1 << 4,
    /* Its `parse` finds earlier nodes by name, so they must be there even if nothing uses them. */
    TC_OP_READS_GRAPH = 1 << 5,
    /* For the tuned backends, a load pass replaces it by operators that have kernels. */
    TC_OP_REPLACED = 1 << 6,
    /* A convolution or a matrix product among the primitives. Its inputs are TC_IN_X and so on, and
     * its parameters start with a tc_epilogue. */
    TC_OP_PRODUCT = 1 << 7,
    /* It changes or depends on how numbers are stored, so its operands must keep their types. */
    TC_OP_CONVERTS = 1 << 8,
    /* It rounds its result to quantized levels. */
    TC_OP_QUANTIZES = 1 << 9,
    /* Two runs on the same inputs may give other results. */
    TC_OP_RANDOM = 1 << 10,
    /* It only shows its input to the caller. So it runs on the host without a warning, and takes
     * that input in whatever precision it has. */
    TC_OP_OBSERVES = 1 << 11,
    /* A network's layer as a file has it: a convolution, a matrix product, attention or a cell. */
    TC_OP_LAYER = 1 << 12,
    /* It orders or selects by score, so the least error can swap rows whose scores nearly tie. */
    TC_OP_RANKS = 1 << 13,
    /* It multiplies quantized levels, and gives sums. */
    TC_OP_READS_LEVELS = 1 << 14,
    /* Several convolutions or matrix products, with their weights among its inputs. */
    TC_OP_FUSED_LAYERS = 1 << 15,
    /* Its first output is padded, and its last one counts the rows that are in use. */
    TC_OP_COUNTS = 1 << 16
};

/* How an operator treats small errors in its inputs. engine/passes/needs.h says why it matters. */
typedef enum tc_sensitivity {
    TC_SENSITIVITY_SMOOTH,     /* it rounds in its own way, and tiny inputs may give tiny results */
    TC_SENSITIVITY_SELECTS,    /* it moves or picks elements, and at most changes their sign */
    TC_SENSITIVITY_CONVERTS,   /* a cast, which selects or steps according to its type */
    TC_SENSITIVITY_AVERAGES,   /* it can be exact, and its result is tiny if its inputs are */
    TC_SENSITIVITY_ADDS,       /* the same, unless a constant swamps tiny inputs */
    TC_SENSITIVITY_MULTIPLIES, /* the same, and it may scale tiny inputs up */
    TC_SENSITIVITY_DIVIDES,
    TC_SENSITIVITY_QUANTIZES,
    TC_SENSITIVITY_BATCH_NORM,
    TC_SENSITIVITY_LAYER,
    TC_SENSITIVITY_SATURATES, /* a tiny input counts as zero, yet a result may be tiny */
    TC_SENSITIVITY_MAGNIFIES, /* it is steep at zero */
    TC_SENSITIVITY_COMPARES,
    TC_SENSITIVITY_STEPS,  /* it jumps, as Floor and ArgMax do */
    TC_SENSITIVITY_IGNORES /* it reads no real numbers, or any finite one is as good as another */
} tc_sensitivity;

/* The list's last two columns, for TC_OPERATOR(). */
enum {
#define OPERATOR(domain, type, sensitivity, traits)                                                \
    TC_SENSITIVITY_OF_##domain##_##type = TC_SENSITIVITY_##sensitivity,                            \
    TC_TRAITS_OF_##domain##_##type = (traits),
#include "engine/graph/operators.def"
#undef OPERATOR
};
