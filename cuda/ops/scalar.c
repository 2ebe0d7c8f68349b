/* The pointwise operators that are no float32 program: casts, tests, logic, integer arithmetic. */
#include "cuda/ops/support.h"

#define SCALAR_OPERATORS(X)                                                                        \
    X(TC_ONNX_Cast, CAST)                                                                          \
    X(TC_ONNX_Neg, NEGATE)                                                                         \
    X(TC_ONNX_Abs, ABS)                                                                            \
    X(TC_ONNX_Sign, SIGN)                                                                          \
    X(TC_ONNX_Not, NOT)                                                                            \
    X(TC_ONNX_IsNaN, IS_NAN)                                                                       \
    X(TC_ONNX_IsInf, IS_INFINITE)                                                                  \
    X(TC_ONNX_Equal, EQUAL)                                                                        \
    X(TC_ONNX_Less, LESS)                                                                          \
    X(TC_ONNX_LessOrEqual, LESS_OR_EQUAL)                                                          \
    X(TC_ONNX_Greater, GREATER)                                                                    \
    X(TC_ONNX_GreaterOrEqual, GREATER_OR_EQUAL)                                                    \
    X(TC_ONNX_Min, MINIMUM)                                                                        \
    X(TC_ONNX_Max, MAXIMUM)                                                                        \
    X(TC_ONNX_Clip, CLIP)                                                                          \
    X(TC_ONNX_Where, WHERE)                                                                        \
    X(TC_ONNX_Add, ADD)                                                                            \
    X(TC_ONNX_Sum, ADD)                                                                            \
    X(TC_ONNX_Sub, SUBTRACT)                                                                       \
    X(TC_ONNX_Mul, MULTIPLY)                                                                       \
    X(TC_ONNX_Div, DIVIDE)                                                                         \
    X(TC_ONNX_Mod, MODULO)                                                                         \
    X(TC_ONNX_Exp, EXP)                                                                            \
    X(TC_ONNX_Log, LOG)                                                                            \
    X(TC_ONNX_Sqrt, SQRT)                                                                          \
    X(TC_ONNX_And, BIT_AND)                                                                        \
    X(TC_ONNX_Or, BIT_OR)                                                                          \
    X(TC_ONNX_Xor, BIT_XOR)                                                                        \
    X(TC_ONNX_BitwiseNot, BIT_NOT)                                                                 \
    X(TC_ONNX_BitwiseAnd, BIT_AND)                                                                 \
    X(TC_ONNX_BitwiseOr, BIT_OR)                                                                   \
    X(TC_ONNX_BitwiseXor, BIT_XOR)                                                                 \
    X(TC_ONNX_BitShift, SHIFT_LEFT)

static tc_scalar_code listed_code(const tc_node *node) {
#define ROW(op, code) {op, TC_SCALAR_##code},
    static const struct {
        tc_op_id op;
        tc_scalar_code code;
    } rows[] = {SCALAR_OPERATORS(ROW)};
    size_t i = 0;
    while (i + 1 < TC_COUNT(rows) && !tc_node_is(node, rows[i].op)) i++;
    return rows[i].code;
}

static tc_scalar_code code_of(const tc_node *node) {
    const tc_scalar_code code = listed_code(node);
    if (code == TC_SCALAR_MODULO && ((const tc_mod_params *)node->params)->fmod)
        return TC_SCALAR_REMAINDER;
    if (code == TC_SCALAR_SHIFT_LEFT && ((const tc_bit_shift_params *)node->params)->right)
        return TC_SCALAR_SHIFT_RIGHT;
    if (code != TC_SCALAR_IS_INFINITE) return code;
    const tc_is_inf_params *detect = node->params;
    if (detect->negative == detect->positive) return code;
    return detect->negative ? TC_SCALAR_IS_NEGATIVE_INFINITY : TC_SCALAR_IS_POSITIVE_INFINITY;
}

static bool supports_scalar(const tc_device *device, const tc_node *node) {
    if (!tc_supports_scalars(device, node)) return false;
    const tc_scalar_code code = code_of(node);
    if (code == TC_SCALAR_IS_INFINITE) return ((const tc_is_inf_params *)node->params)->positive;
    const bool variadic =
        code == TC_SCALAR_MINIMUM || code == TC_SCALAR_MAXIMUM || code == TC_SCALAR_ADD;
    return !variadic || node->input_count == 2;
}

static tc_status prepare_scalar(tc_setup *setup) {
    const tc_scalar_code code = code_of(setup->operands.node);
    TC_TRY_MEMORY(setup->state = tc_pool_copy(setup->pool, &code, 1, sizeof code));
    return TERCEL_OK;
}

static tc_status run_scalar(const tc_launch *launch) {
    const tc_tensor *operands[TC_SCALAR_OPERANDS];
    for (size_t i = 0; i < TC_SCALAR_OPERANDS; i++) operands[i] = tc_operand(&launch->operands, i);
    return tc_cuda_launched(tc_launch_scalar(*(const tc_scalar_code *)launch->state, operands,
                                             launch->operands.outputs[0], tc_cuda_fault(launch),
                                             tc_cuda_overflow(launch), tc_cuda_stream(launch)));
}

#define KERNEL(op, code)                                                                           \
    TC_KERNEL(op, "scalar", .flags = TC_PITCHED, .supports = supports_scalar,                      \
              .prepare = prepare_scalar, .run = run_scalar),
TC_CUDA_KERNELS(scalar, SCALAR_OPERATORS(KERNEL){0});
