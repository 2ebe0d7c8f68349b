/* Movement, gathers, pointwise operators, bounded axes and short reductions of integers. */
#include "engine/passes/fusions/formulas/translatable.h"

#include "engine/graph/primitives/formula.h"
#include "engine/ops/math/scalar_code.h"
#include "engine/passes/match.h"

enum { LONGEST_REDUCTION = 8 * TC_FORMULA_TEAM };

static bool is_gather(const tc_node *node) {
    return TC_NODE_IS_ANY(node, TC_ONNX_Gather, TC_ONNX_GatherElements, TC_ONNX_GatherND);
}

static bool is_addressable(const tc_value *value) {
    const int64_t count = tc_count(&value->tensor);
    return count > 0 && count <= INT32_MAX && tc_is_scalar_operand(value->tensor.type);
}

/* Of floats, the order of the terms would show. */
static bool is_short_reduction(const tc_node *node) {
    const tc_tensor *x = &node->inputs[0]->tensor;
    return !tc_type_is(x->type, TC_FLOATS) &&
           tc_count(x) / LONGEST_REDUCTION <= tc_count(&node->outputs[0]->tensor);
}

static bool has_translation(const tc_node *node) {
    tc_scalar_code code;
    switch (tc_op_of(node)) {
    case TC_PRIM_Bound:
    case TC_PRIM_Copy:
    case TC_PRIM_Elementwise:
    case TC_PRIM_Position: return true;
    case TC_PRIM_Pad: return ((const tc_pad_params *)node->params)->mode == TC_PAD_CONSTANT;
    case TC_ONNX_Concat: return node->input_count <= TC_TRANSLATED_PARTS;
    case TC_ONNX_ReduceMax:
    case TC_ONNX_ReduceMin:
    case TC_ONNX_ReduceProd:
    case TC_ONNX_ReduceSum: return is_short_reduction(node);
    default: return is_gather(node) || tc_find_scalar_code(node, &code);
    }
}

bool tc_is_translatable(const tc_node *node) {
    if (node->live.factor || !has_translation(node) || !is_addressable(node->outputs[0]))
        return false;
    for (size_t i = 0; i < node->input_count; i++) {
        const tc_value *input = node->inputs[i];
        const bool is_absent =
            !input || (tc_node_is(node, TC_ONNX_Concat) && tc_count(&input->tensor) == 0);
        if (!is_absent && !is_addressable(input)) return false;
    }
    return true;
}

bool tc_is_plain(const tc_node *node) {
    const tercel_type from = node->inputs[0]->tensor.type;
    if (tc_node_is(node, TC_ONNX_Cast) && !tc_type_is(from, TC_FLOATS) && tc_type_size(from) > 1)
        return false;
    return tc_type_is(node->outputs[0]->tensor.type, TC_FLOATS) &&
           TC_NODE_IS_ANY(node, TC_PRIM_Copy, TC_PRIM_Pad, TC_PRIM_Elementwise, TC_ONNX_Concat,
                          TC_ONNX_Cast);
}

static bool may_hold_zero(const tc_value *value) {
    if (!value->constant || !value->tensor.data) return true;
    for (int64_t i = 0; i < tc_count(&value->tensor); i++)
        if (tc_integer_at(&value->tensor, i) == 0) return true;
    return false;
}

bool tc_may_fault(const tc_node *node) {
    if (is_gather(node)) return !tc_made_by(tc_before_reshapes(node->inputs[1]), TC_PRIM_Position);
    if (TC_NODE_IS_ANY(node, TC_ONNX_Div, TC_ONNX_Mod))
        return !tc_type_is(node->inputs[1]->tensor.type, TC_FLOATS) &&
               may_hold_zero(node->inputs[1]);
    return tc_node_is(node, TC_PRIM_Position);
}

static bool copies_all(const tc_copy_params *copy, const tc_tensor *input) {
    int64_t distinct = 1;
    for (int k = 0; k < copy->shape.rank; k++) distinct *= copy->step[k] ? copy->shape.dims[k] : 1;
    return distinct == tc_count(input);
}

bool tc_reads_all_of(const tc_node *node, size_t input) {
    if (tc_node_is(node, TC_PRIM_Copy)) return copies_all(node->params, &node->inputs[0]->tensor);
    return input > 0 || !is_gather(node);
}
