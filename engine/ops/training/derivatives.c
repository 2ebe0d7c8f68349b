/* A rule for each operator that Gradient can see through. */
#include "engine/ops/training/derivatives.h"

#include "engine/graph/op.h"

tc_value *tc_emit_sum_to(tc_builder *b, tc_value *x, const tc_shape *shape) {
    const tc_shape *wide = &x->tensor.shape;
    const int missing = wide->rank - shape->rank;
    int64_t axes[TC_MAX_RANK];
    size_t count = 0;
    for (int axis = 0; axis < wide->rank; axis++)
        if (axis < missing || shape->dims[axis - missing] != wide->dims[axis]) axes[count++] = axis;
    if (count) x = TC_OP(b, TC_ONNX_ReduceSum, x, tc_emit_integers(b, axes, count));
    return tc_emit_reshape(b, x, *shape);
}

static tc_value *number(tc_builder *b, const tc_backward_step *s, double value) {
    return tc_emit_scalar(b, s->y->tensor.type, value);
}

static tc_value *of_sum(tc_builder *b TC_UNUSED, const tc_backward_step *s,
                        size_t input TC_UNUSED) {
    return s->dy;
}

static tc_value *of_difference(tc_builder *b, const tc_backward_step *s, size_t input) {
    return input == 0 ? s->dy : TC_OP(b, TC_ONNX_Neg, s->dy);
}

static tc_value *of_product(tc_builder *b, const tc_backward_step *s, size_t input) {
    return TC_OP(b, TC_ONNX_Mul, s->dy, s->inputs[1 - input]);
}

static tc_value *of_quotient(tc_builder *b, const tc_backward_step *s, size_t input) {
    tc_value *scaled = TC_OP(b, TC_ONNX_Div, s->dy, s->inputs[1]);
    return input == 0 ? scaled : TC_OP(b, TC_ONNX_Neg, TC_OP(b, TC_ONNX_Mul, scaled, s->y));
}

static tc_value *of_reshape(tc_builder *b, const tc_backward_step *s, size_t input) {
    return input == 0 ? tc_emit_reshape(b, s->dy, s->inputs[0]->tensor.shape) : NULL;
}

static tc_value *swap_last_axes(tc_builder *b, tc_value *x) {
    const int rank = x->tensor.shape.rank;
    int order[TC_MAX_RANK] = {0};
    for (int axis = 0; axis < rank; axis++)
        order[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
    return tc_emit_transpose(b, x, order);
}

static tc_value *of_matmul(tc_builder *b, const tc_backward_step *s, size_t input) {
    if (s->inputs[0]->tensor.shape.rank < 2 || s->inputs[1]->tensor.shape.rank < 2) {
        if (b->status == TERCEL_OK)
            b->status = TC_UNSUPPORTED("the derivative of a MatMul of vectors is not known");
        return NULL;
    }
    tc_value *other = swap_last_axes(b, s->inputs[1 - input]);
    return input == 0 ? TC_OP(b, TC_ONNX_MatMul, s->dy, other)
                      : TC_OP(b, TC_ONNX_MatMul, other, s->dy);
}

/* For an operator of one input, whose slope is written in terms of x and y. */
#define SLOPE(name, slope)                                                                         \
    static tc_value *name(tc_builder *b, const tc_backward_step *s, size_t input) {                \
        tc_value *x = s->inputs[input], *y = s->y;                                                 \
        (void)x, (void)y;                                                                          \
        return TC_OP(b, TC_ONNX_Mul, s->dy, slope);                                                \
    }

SLOPE(of_negation, number(b, s, -1))
SLOPE(of_abs, TC_OP(b, TC_ONNX_Sign, x))
SLOPE(of_relu, TC_OP(b, TC_ONNX_Sign, y))
SLOPE(of_exp, y)
SLOPE(of_log, TC_OP(b, TC_ONNX_Reciprocal, x))
SLOPE(of_sqrt, TC_OP(b, TC_ONNX_Div, number(b, s, 0.5), y))
SLOPE(of_tanh, TC_OP(b, TC_ONNX_Sub, number(b, s, 1), TC_OP(b, TC_ONNX_Mul, y, y)))
SLOPE(of_sigmoid, TC_OP(b, TC_ONNX_Sub, y, TC_OP(b, TC_ONNX_Mul, y, y)))

tc_gradient_rule *tc_find_derivative(const tc_op *op) {
    static const struct {
        tc_op_id op;
        tc_gradient_rule *rule;
    } rules[] = {
        {TC_ONNX_Add, of_sum},      {TC_ONNX_Sum, of_sum},        {TC_ONNX_Sub, of_difference},
        {TC_ONNX_Mul, of_product},  {TC_ONNX_Div, of_quotient},   {TC_ONNX_MatMul, of_matmul},
        {TC_ONNX_Neg, of_negation}, {TC_ONNX_Abs, of_abs},        {TC_ONNX_Relu, of_relu},
        {TC_ONNX_Exp, of_exp},      {TC_ONNX_Log, of_log},        {TC_ONNX_Sqrt, of_sqrt},
        {TC_ONNX_Tanh, of_tanh},    {TC_ONNX_Sigmoid, of_sigmoid}};
    for (size_t i = 0; i < TC_COUNT(rules); i++)
        if (op->id == rules[i].op) return rules[i].rule;
    return op->traits & TC_OP_RESHAPES ? of_reshape : NULL;
}
