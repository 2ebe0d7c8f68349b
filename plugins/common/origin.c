/* Following a value back through the nodes that keep its type, or all of it. */
#include "plugins/common/origin.h"

#include "engine/ops/control/loop.h"
#include "engine/ops/math/params.h"
#include "engine/passes/match.h"

/* The Loop's input behind one of its body's: a capture or, if `carried`, a first value too. */
static tc_value *outer_value(const tc_node *loop, const tc_value *value, bool carried) {
    if (!loop) return NULL;
    const tc_loop_params *params = loop->params;
    const tc_graph *body = params->graph;
    const size_t count = body->capture_count + (carried ? params->carried_count : 0);
    for (size_t back = 1; back <= count; back++)
        if (body->inputs.items[body->inputs.count - back] == value)
            return loop->inputs[loop->input_count - back];
    return NULL;
}

/* The input whose type the node's outputs have, or NULL. A layer's weights are the shortest way. */
static const tc_value *typical_input(const tc_node *node) {
    if (TC_NODE_IS_ANY(node, TC_ONNX_Conv, TC_ONNX_ConvTranspose, TC_ONNX_Gemm, TC_ONNX_MatMul,
                       TC_ONNX_Where))
        return node->inputs[1];
    if (tc_node_is(node, TC_ONNX_DequantizeLinear))
        return tc_node_attribute(node, "output_dtype") ? NULL : node->inputs[1];
    const bool moves = TC_NODE_IS_ANY(
        node, TC_ONNX_Concat, TC_ONNX_Expand, TC_ONNX_Flatten, TC_ONNX_Gather, TC_ONNX_GatherND,
        TC_ONNX_Identity, TC_ONNX_Pad, TC_ONNX_Reshape, TC_ONNX_ScatterElements, TC_ONNX_ScatterND,
        TC_ONNX_Slice, TC_ONNX_Split, TC_ONNX_Squeeze, TC_ONNX_Transpose, TC_ONNX_Unsqueeze);
    const bool computes = TC_NODE_IS_ANY(
        node, TC_ONNX_Add, TC_ONNX_BatchNormalization, TC_ONNX_Ceil, TC_ONNX_Clip, TC_ONNX_Div,
        TC_ONNX_Floor, TC_ONNX_LeakyRelu, TC_ONNX_Max, TC_ONNX_MaxPool, TC_ONNX_Min, TC_ONNX_Mod,
        TC_ONNX_Mul, TC_ONNX_Range, TC_ONNX_ReduceMax, TC_ONNX_ReduceMin, TC_ONNX_Relu,
        TC_ONNX_Resize, TC_ONNX_RoiAlign, TC_ONNX_Sigmoid, TC_ONNX_Sub);
    return moves || (computes && node->output_count == 1) ? node->inputs[0] : NULL;
}

/* For a node that sets the type itself. */
static tercel_type stated_type(const tc_node *node) {
    if (tc_node_is(node, TC_ONNX_Cast)) return ((const tc_cast_params *)node->params)->to;
    if (TC_NODE_IS_ANY(node, TC_ONNX_ArgMax, TC_ONNX_NonZero, TC_ONNX_Shape)) return TERCEL_INT64;
    if (!tc_node_is(node, TC_ONNX_ConstantOfShape)) return TERCEL_UNDEFINED;
    const tc_attribute *filling = tc_node_attribute(node, "value");
    return filling && filling->tensor ? filling->tensor->type : TERCEL_FLOAT32;
}

tercel_type tc_known_type(const tc_node *loop, const tc_value *value) {
    enum { MOST_STEPS = 256 }; /* so that asking of every node is not quadratic */
    for (int step = 0; step < MOST_STEPS && !value->constant; step++) {
        const tc_node *node = value->producer;
        const tc_value *earlier = node ? typical_input(node) : outer_value(loop, value, true);
        if (!earlier && node) return stated_type(node);
        if (!earlier) return value->declared ? value->declared->type : TERCEL_UNDEFINED;
        value = earlier;
    }
    return value->constant ? value->tensor.type : TERCEL_UNDEFINED;
}

static bool slices_everything(const tc_node *slice) {
    const tc_value *steps = tc_node_input(slice, 4);
    return TC_CONSTANT_IS(slice->inputs[1], 0) &&
           TC_CONSTANT_IS(slice->inputs[2], (double)INT64_MAX) &&
           (!steps || TC_CONSTANT_IS(steps, 1));
}

static bool changes_nothing(const tc_node *loop, const tc_node *node) {
    switch (tc_op_of(node)) {
    case TC_ONNX_Identity: return true;
    case TC_ONNX_Concat: return node->input_count == 1;
    case TC_ONNX_Slice: return slices_everything(node);
    case TC_ONNX_Cast: return tc_known_type(loop, node->inputs[0]) == stated_type(node);
    default: return false;
    }
}

tc_value *tc_origin(const tc_node *loop, tc_value *value) {
    while (value) {
        const tc_node *node = value->producer;
        if (node && !changes_nothing(loop, node)) break;
        tc_value *earlier = node ? node->inputs[0] : outer_value(loop, value, false);
        if (!earlier) break;
        value = earlier;
    }
    return value;
}
