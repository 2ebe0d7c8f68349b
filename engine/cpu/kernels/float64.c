/* What box decoding does in float64 where its exporter was careless: casts and arithmetic. */
#include "engine/cpu/cpu.h"
#include "engine/cpu/kernels/repeats.h"

static bool supports_cast(const tc_device *device TC_UNUSED, const tc_node *node) {
    const tercel_type from = node->inputs[0]->tensor.type, to = node->outputs[0]->tensor.type;
    return (from == TERCEL_FLOAT32 && to == TERCEL_FLOAT64) ||
           (from == TERCEL_FLOAT64 && to == TERCEL_FLOAT32);
}

static tc_status cast(const tc_launch *launch) {
    const tc_tensor *x = launch->operands.inputs[0], *y = launch->operands.outputs[0];
    const int64_t count = tc_count(y);
    if (y->type == TERCEL_FLOAT64)
        for (int64_t i = 0; i < count; i++) ((double *)y->data)[i] = ((const float *)x->data)[i];
    else
        for (int64_t i = 0; i < count; i++)
            ((float *)y->data)[i] = (float)((const double *)x->data)[i];
    return TERCEL_OK;
}

static bool supports_arithmetic(const tc_device *device TC_UNUSED, const tc_node *node) {
    return node->outputs[0]->tensor.type == TERCEL_FLOAT64 && tc_inputs_only_repeat(node);
}

TC_REPEATING_KERNEL(add, double, +, double)
TC_REPEATING_KERNEL(subtract, double, -, double)
TC_REPEATING_KERNEL(multiply, double, *, double)
TC_REPEATING_KERNEL(divide, double, /, double)

#define KERNEL(op, function)                                                                       \
    TC_KERNEL(op, "float64", .supports = supports_arithmetic, .run = (function))

TC_CPU_KERNELS(float64, TC_KERNEL(TC_ONNX_Cast, "float64", .supports = supports_cast, .run = cast),
               KERNEL(TC_ONNX_Add, add), KERNEL(TC_ONNX_Sub, subtract),
               KERNEL(TC_ONNX_Mul, multiply), KERNEL(TC_ONNX_Div, divide));
