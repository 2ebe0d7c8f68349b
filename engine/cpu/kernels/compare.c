/* Comparisons of float32, such as that of every score with a threshold. */
#include "engine/cpu/cpu.h"
#include "engine/cpu/kernels/repeats.h"

static bool supports(const tc_device *device TC_UNUSED, const tc_node *node) {
    return node->inputs[0]->tensor.type == TERCEL_FLOAT32 && tc_inputs_only_repeat(node);
}

TC_REPEATING_KERNEL(less, float, <, uint8_t)
TC_REPEATING_KERNEL(less_or_equal, float, <=, uint8_t)
TC_REPEATING_KERNEL(greater, float, >, uint8_t)
TC_REPEATING_KERNEL(greater_or_equal, float, >=, uint8_t)
TC_REPEATING_KERNEL(equal, float, ==, uint8_t)

#define KERNEL(op, function) TC_KERNEL(op, "compare", .supports = supports, .run = (function))

TC_CPU_KERNELS(compare, KERNEL(TC_ONNX_Less, less), KERNEL(TC_ONNX_LessOrEqual, less_or_equal),
               KERNEL(TC_ONNX_Greater, greater), KERNEL(TC_ONNX_GreaterOrEqual, greater_or_equal),
               KERNEL(TC_ONNX_Equal, equal));
