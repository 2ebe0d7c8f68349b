/* What box decoding does in float64 where its exporter was careless: casts, and arithmetic between
 * tensors of one shape or with one number. */
#include "engine/cpu/cpu.h"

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
    const tc_tensor *y = &node->outputs[0]->tensor;
    for (size_t i = 0; i < node->input_count; i++) {
        const int64_t count = tc_count(&node->inputs[i]->tensor);
        if (count != 1 && count != tc_count(y)) return false;
    }
    return y->type == TERCEL_FLOAT64;
}

#define ARITHMETIC(name, operator)                                                                 \
    static tc_status name(const tc_launch *launch) {                                               \
        const tc_operands *o = &launch->operands;                                                  \
        const double *a = o->inputs[0]->data, *b = o->inputs[1]->data;                             \
        const int64_t a_step = tc_count(o->inputs[0]) > 1, b_step = tc_count(o->inputs[1]) > 1;    \
        double *y = o->outputs[0]->data;                                                           \
        for (int64_t i = 0, count = tc_count(o->outputs[0]); i < count; i++)                       \
            y[i] = a[i * a_step] operator b[i * b_step];                                           \
        return TERCEL_OK;                                                                          \
    }
ARITHMETIC(add, +)
ARITHMETIC(subtract, -)
ARITHMETIC(multiply, *)
ARITHMETIC(divide, /)

#define KERNEL(op, function)                                                                       \
    TC_KERNEL(op, "float64", .supports = supports_arithmetic, .run = (function))

TC_CPU_KERNELS(float64, TC_KERNEL(TC_ONNX_Cast, "float64", .supports = supports_cast, .run = cast),
               KERNEL(TC_ONNX_Add, add), KERNEL(TC_ONNX_Sub, subtract),
               KERNEL(TC_ONNX_Mul, multiply), KERNEL(TC_ONNX_Div, divide));
