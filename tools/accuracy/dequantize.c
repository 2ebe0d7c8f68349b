/* Finds the scale and zero point of a quantized tensor, from the nodes that make or read it. */
#include "engine/graph/builder.h"
#include "engine/graph/catalog.h"
#include "tools/accuracy/watch.h"

/* Where an operator has a quantized operand, and where its scale is. The zero point follows. */
typedef struct operand {
    tc_op_id op;
    int input; /* or RESULT */
    size_t scale;
    int axis; /* of a scale that is a list, or AS_THE_NODE_SAYS */
} operand;

enum { RESULT = -1, AS_THE_NODE_SAYS = 100 };

static const operand operands[] = {
    {TC_ONNX_QuantizeLinear, RESULT, 1, AS_THE_NODE_SAYS},
    {TC_ONNX_DequantizeLinear, 0, 1, AS_THE_NODE_SAYS},
    {TC_ONNX_QLinearConv, 0, 1, 1},
    {TC_ONNX_QLinearConv, 3, 4, 0},
    {TC_ONNX_QLinearConv, RESULT, 6, 1},
    {TC_ONNX_QLinearMatMul, 0, 1, -2},
    {TC_ONNX_QLinearMatMul, 3, 4, -1},
    {TC_ONNX_QLinearMatMul, RESULT, 6, -2},
    /* ONNX Runtime's: */
    {TC_MS_QGemm, RESULT, 7},
    {TC_MS_QLinearAdd, RESULT, 6},
    {TC_MS_QLinearAveragePool, RESULT, 3},
    {TC_MS_QLinearConcat, RESULT, 0},
    {TC_MS_QLinearGlobalAveragePool, RESULT, 3},
    {TC_MS_QLinearLeakyRelu, RESULT, 3},
    {TC_MS_QLinearMul, RESULT, 6},
    {TC_MS_QLinearReduceMean, RESULT, 3},
    {TC_MS_QLinearSigmoid, RESULT, 3},
    {TC_MS_QLinearSoftmax, RESULT, 3},
    {TC_MS_QLinearWhere, RESULT, 7},
};

/* These only move or pick elements of their first input, so one scale for all still holds. */
static const tc_op_id carriers[] = {TC_ONNX_Flatten, TC_ONNX_Gather,    TC_ONNX_Identity,
                                    TC_ONNX_MaxPool, TC_ONNX_Reshape,   TC_ONNX_Slice,
                                    TC_ONNX_Squeeze, TC_ONNX_Transpose, TC_ONNX_Unsqueeze};

typedef struct coding {
    tc_value *scale, *zero_point;
    int64_t axis, block_size;
} coding;

static int64_t integer_or(const tc_node *node, const char *name, int64_t fallback) {
    const tc_attribute *attribute = tc_node_attribute(node, name);
    return attribute && attribute->kind == TC_ATTRIBUTE_INT ? attribute->ints[0] : fallback;
}

/* ONNX Runtime has its own copies of three of ONNX's operators. */
static tc_op_id onnx_twin(tc_op_id op) {
    switch (op) {
    case TC_MS_QuantizeLinear: return TC_ONNX_QuantizeLinear;
    case TC_MS_DequantizeLinear: return TC_ONNX_DequantizeLinear;
    case TC_MS_QLinearConv: return TC_ONNX_QLinearConv;
    default: return op;
    }
}

static bool read_coding(const tc_node *node, int input, coding *c) {
    for (const operand *o = operands; o < operands + TC_COUNT(operands); o++) {
        if (o->input != input || onnx_twin(tc_op_of(node)) != o->op) continue;
        *c = (coding){.scale = tc_node_input(node, o->scale),
                      .zero_point = tc_node_input(node, o->scale + 1),
                      .axis = o->axis == AS_THE_NODE_SAYS ? integer_or(node, "axis", 1) : o->axis,
                      .block_size = integer_or(node, "block_size", 0)};
        return c->scale != NULL;
    }
    return false;
}

static bool find_own_coding(const tc_value *value, coding *c) {
    const tc_node *maker = value->producer;
    if (maker && tc_node_is(maker, TC_ONNX_DynamicQuantizeLinear) && maker->output_count == 3) {
        *c = (coding){maker->outputs[1], maker->outputs[2]};
        return maker->outputs[0] == value;
    }
    if (maker && read_coding(maker, RESULT, c)) return true;
    TC_FOR_USES (use, value)
        if (read_coding(use->node, (int)use->index, c)) return true;
    return false;
}

static const tc_value *carried_from(const tc_value *value) {
    const tc_node *maker = value->producer;
    for (size_t i = 0; maker && maker->outputs[0] == value && i < TC_COUNT(carriers); i++)
        if (tc_node_is(maker, carriers[i])) return tc_node_input(maker, 0);
    return NULL;
}

static bool find_coding(const tc_value *value, coding *c) {
    if (find_own_coding(value, c)) return true;
    while ((value = carried_from(value)))
        if (find_own_coding(value, c))
            return c->scale->constant && tc_count(&c->scale->tensor) == 1;
    return false;
}

/* The first place at which all three are computed. */
static tc_node *node_after(const tc_graph *graph, tc_value *const *inputs) {
    for (const tc_node *node = graph->last; node; node = node->previous)
        for (int i = 0; i < 3; i++)
            if (inputs[i] && inputs[i]->producer == node) return node->next;
    return graph->first;
}

tc_status tc_dequantize_value(tc_graph *graph, tc_value **value) {
    coding c;
    if (!find_coding(*value, &c)) return TERCEL_OK;
    tc_value *const inputs[] = {*value, c.scale, c.zero_point};
    tc_builder b = {.graph = graph,
                    .before = node_after(graph, inputs),
                    .name = (*value)->name,
                    .opset = TC_NEWEST_OPSET};
    *value = tc_emit_onnx(&b, TC_ONNX_DequantizeLinear,
                          TC_ATTRIBUTES(TC_INT("axis", c.axis), TC_INT("block_size", c.block_size)),
                          inputs, TC_COUNT(inputs));
    return b.status;
}
