/* Finds the rule for a node, and looks after what every rule's outputs need. */
#include "engine/bounds/rules.h"

static tc_rule *const rules[TC_OP_COUNT] = {
    [TC_ONNX_Shape] = tc_carry_shape,
    [TC_ONNX_Size] = tc_carry_size,
    [TC_ONNX_If] = tc_carry_if,

    [TC_PRIM_PaddedNonZero] = tc_carry_non_zero,
    [TC_PRIM_PaddedNMS] = tc_carry_nms,
    [TC_PRIM_Select] = tc_carry_fixed_nms,
    [TC_TRT_EfficientNMS_TRT] = tc_carry_fixed_nms,
    [TC_TRT_EfficientIdxNMS_TRT] = tc_carry_fixed_nms,
    [TC_TRT_EfficientRotatedNMS_TRT] = tc_carry_fixed_nms,
    [TC_PRIM_DistinctRegions] = tc_carry_counted,
    [TC_ONNX_TopK] = tc_carry_top_k,

    [TC_ONNX_Reshape] = tc_carry_reshape,
    [TC_ONNX_Flatten] = tc_carry_flatten,
    [TC_ONNX_Squeeze] = tc_carry_squeeze,
    [TC_ONNX_Unsqueeze] = tc_carry_unsqueeze,
    [TC_ONNX_Transpose] = tc_carry_transpose,
    [TC_ONNX_Expand] = tc_carry_expand,
    [TC_ONNX_Tile] = tc_carry_tile,
    [TC_ONNX_ConstantOfShape] = tc_carry_constant,
    [TC_ONNX_Range] = tc_carry_range,
    [TC_ONNX_Slice] = tc_carry_slice,
    [TC_ONNX_Split] = tc_carry_split,
    [TC_ONNX_Pad] = tc_carry_pad,
    [TC_ONNX_Concat] = tc_carry_concat,

    [TC_ONNX_Gather] = tc_carry_gather,
    [TC_ONNX_GatherElements] = tc_carry_gather_elements,
    [TC_ONNX_GatherND] = tc_carry_gather_nd,
    [TC_ONNX_Scatter] = tc_carry_scatter_elements,
    [TC_ONNX_ScatterElements] = tc_carry_scatter_elements,
    [TC_ONNX_ScatterND] = tc_carry_scatter_nd,

    [TC_ONNX_Identity] = tc_carry_pointwise,
    [TC_ONNX_ReduceSum] = tc_carry_reduction,
    [TC_ONNX_ReduceMean] = tc_carry_reduction,
    [TC_ONNX_ReduceProd] = tc_carry_reduction,
    [TC_ONNX_ReduceMax] = tc_carry_reduction,
    [TC_ONNX_ReduceMin] = tc_carry_reduction,
    [TC_ONNX_ReduceL1] = tc_carry_reduction,
    [TC_ONNX_ReduceL2] = tc_carry_reduction,
    [TC_ONNX_ReduceSumSquare] = tc_carry_reduction,
    [TC_ONNX_ReduceLogSum] = tc_carry_reduction,
    [TC_ONNX_ReduceLogSumExp] = tc_carry_reduction,
    [TC_ONNX_ArgMax] = tc_carry_arg_extreme,
    [TC_ONNX_ArgMin] = tc_carry_arg_extreme,
    [TC_ONNX_Softmax] = tc_carry_softmax,
    [TC_ONNX_LogSoftmax] = tc_carry_softmax,
    [TC_ONNX_CumSum] = tc_carry_cumulative_sum,
    [TC_ONNX_LayerNormalization] = tc_carry_layer_norm,
    [TC_ONNX_RMSNormalization] = tc_carry_layer_norm,

    [TC_ONNX_MatMul] = tc_carry_matmul,
    [TC_ONNX_Gemm] = tc_carry_gemm,
    [TC_ONNX_Conv] = tc_carry_batch,
    [TC_ONNX_ConvTranspose] = tc_carry_batch,
    [TC_ONNX_QLinearConv] = tc_carry_batch,
    [TC_ONNX_MaxPool] = tc_carry_batch,
    [TC_ONNX_AveragePool] = tc_carry_batch,
    [TC_ONNX_GlobalMaxPool] = tc_carry_batch,
    [TC_ONNX_GlobalAveragePool] = tc_carry_batch,
    [TC_ONNX_BatchNormalization] = tc_carry_batch,
    [TC_ONNX_InstanceNormalization] = tc_carry_batch,
    [TC_ONNX_GroupNormalization] = tc_carry_batch,
    [TC_ONNX_DepthToSpace] = tc_carry_batch,
    [TC_ONNX_SpaceToDepth] = tc_carry_batch,
    [TC_ONNX_QuantizeLinear] = tc_carry_batch,
    [TC_ONNX_DequantizeLinear] = tc_carry_batch,
    [TC_ONNX_Resize] = tc_carry_resize,
    [TC_ONNX_Upsample] = tc_carry_resize,

    [TC_ONNX_GridSample] = tc_carry_regions,
    [TC_ONNX_RoiAlign] = tc_carry_regions,
    [TC_ONNX_MaxRoiPool] = tc_carry_regions,
    [TC_TRT_ROIAlign_TRT] = tc_carry_regions,
    [TC_MM_MMCVRoiAlign] = tc_carry_regions,
    [TC_MM_MMCVRoIAlignRotated] = tc_carry_regions,
    [TC_MS_CropAndResize] = tc_carry_regions,
    [TC_PRIM_CropAndResize] = tc_carry_regions,
    [TC_PRIM_RoiAlignLevels] = tc_carry_regions,
    [TC_PRIM_PasteMasks] = tc_carry_regions,
    [TC_PRIM_FindKeypoints] = tc_carry_regions,
};

tc_status tc_emit_padded(tc_carry *c) {
    const tc_node *source = c->source;
    tc_value **values;
    TC_TRY(c->b->status);
    TC_NEW(values, c->sizes->pool, source->output_count);
    TC_TRY(tc_add_clone(c->b, source, c->operands, values));
    for (size_t i = 0; i < source->output_count; i++) c->outputs[i] = (tc_bounded){values[i]};
    return TERCEL_OK;
}

tc_status tc_expect_bounded_only(const tc_carry *c, unsigned allowed) {
    for (size_t i = 0; i < c->source->input_count; i++)
        if (c->inputs[i] && c->inputs[i]->extents && !(i < 32 && allowed & TC_BIT(i)))
            return TC_UNSUPPORTED("the size of its input %zu depends on data", i);
    return TERCEL_OK;
}

tc_status tc_expect_guarded(const tc_carry *c, tc_size *elements) {
    tc_size *guard = c->bounds->guard;
    if (!guard || tc_size_at_most(c->sizes, elements, tc_size_scale(c->sizes, guard, INT32_MAX)))
        return TERCEL_OK;
    return TC_DECLINE("it could fail in a branch that is not taken");
}

int64_t tc_carry_integer(const tc_carry *c, const char *name, int64_t otherwise) {
    const tc_attribute *attribute = tc_node_attribute(c->source, name);
    return attribute && attribute->ints && attribute->count == 1 ? attribute->ints[0] : otherwise;
}

static bool needs_rule(const tc_carry *c) {
    const tc_node *source = c->source;
    for (size_t i = 0; i < source->input_count; i++) {
        const tc_bounded *input = c->inputs[i];
        const bool decides_shape = i < 32 && source->op->shape_inputs & TC_BIT(i);
        if (input && (input->extents || (decides_shape && !input->value->constant))) return true;
    }
    return tc_node_has_trait(source, TC_OP_COUNTS | TC_OP_DYNAMIC);
}

static bool cannot_fail(const tc_node *node) {
    if (TC_NODE_IS_ANY(node, TC_ONNX_Div, TC_ONNX_Mod))
        return tc_type_is(node->outputs[0]->tensor.type, TC_REALS);
    return tc_node_has_trait(node, TC_OP_POINTWISE | TC_OP_RESHAPES) ||
           TC_NODE_IS_ANY(node, TC_PRIM_Copy, TC_ONNX_Concat);
}

static tc_status copy_ordinary(tc_carry *c) {
    const tc_node *last = c->b->graph->last;
    TC_TRY(tc_emit_padded(c));
    for (const tc_node *added = c->b->graph->last; added != last; added = added->previous)
        if (!cannot_fail(added)) TC_TRY(tc_expect_guarded(c, tc_size_fixed(c->sizes, 1)));
    return TERCEL_OK;
}

static tc_size *base_of_prefix(tc_sizes *s, const tc_bounded *x) {
    int64_t factor;
    if (!x || !tc_is_prefix(x) || x->value->constant) return NULL;
    return tc_size_base(s, x->extents[tc_sole_bounded_axis(x)], &factor);
}

/* The planner follows padding from row to row by itself, and must only be told where it begins. */
static bool begins_padding(const tc_carry *c, const tc_bounded *output) {
    const tc_size *base = base_of_prefix(c->sizes, output);
    for (size_t i = 0; base && i < c->source->input_count; i++)
        if (base_of_prefix(c->sizes, c->inputs[i]) == base) return false;
    return base != NULL;
}

static tc_status finish_output(const tc_carry *c, tc_bounded *output) {
    size_t *largest = &c->bounds->largest_ordinary;
    if (!output->extents) {
        if (!output->value->constant) *largest = TC_MAX(*largest, tc_bytes(&output->value->tensor));
        return TERCEL_OK;
    }
    if (tc_is_disabled(c->b->graph->settings, "untouched-padding"))
        output->value = tc_emit_poisoned(c->bounds, output);
    else if (begins_padding(c, output))
        output->value = tc_emit_marked(c->bounds, output);
    return c->b->status;
}

static tc_status apply_rule(tc_carry *c) {
    const tc_node *source = c->source;
    bool done = false;
    if (!needs_rule(c)) {
        TC_TRY(tc_follow_elements(c, &done));
        return done ? TERCEL_OK : copy_ordinary(c);
    }
    tc_rule *rule = rules[source->op->id];
    if (!rule && tc_node_has_trait(source, TC_OP_POINTWISE)) rule = tc_carry_pointwise;
    return rule ? rule(c) : TC_DECLINE("it cannot take a size that depends on data");
}

tc_status tc_carry_node(tc_bounds *bounds, const tc_node *source, tc_bounded *const *inputs,
                        tc_bounded *outputs) {
    tc_carry c = {.bounds = bounds,
                  .b = &bounds->b,
                  .sizes = &bounds->sizes,
                  .source = source,
                  .inputs = inputs,
                  .outputs = outputs};
    TC_NEW(c.operands, c.sizes->pool, source->input_count);
    for (size_t i = 0; i < source->input_count; i++)
        c.operands[i] = inputs[i] ? inputs[i]->value : NULL;
    const tc_status status = apply_rule(&c);
    TC_TRY(c.b->status != TERCEL_OK ? c.b->status : status);
    for (size_t i = 0; i < source->output_count; i++) TC_TRY(finish_output(&c, &outputs[i]));
    return TERCEL_OK;
}
