/* What the indices of a gather or a scatter select, as strides, so that one piece of code can serve
 * all of them. The shape rule has checked the operands. */
#pragma once

#include "engine/graph/primitives/primitives.h"
#include "engine/ops/tensor/indexing.h"

static inline tc_indexing tc_selected_slices(const tc_shape *data, const tc_shape *indices,
                                             int axis) {
    const int64_t size = data->dims[axis], inner = tc_shape_span(data, axis + 1, data->rank);
    return (tc_indexing){TC_SHAPE(tc_shape_span(data, 0, axis), tc_shape_count(indices), inner),
                         .data_strides = {size * inner, 0, 1},
                         .index_strides = {0, 1, 0},
                         .depth = 1,
                         .sizes = {size},
                         .steps = {inner}};
}

static inline tc_indexing tc_selected_elements(const tc_shape *data, const tc_shape *indices,
                                               int axis) {
    tc_indexing indexing = {*indices, .depth = 1, .sizes = {data->dims[axis]}};
    tc_shape_strides(indices, indexing.index_strides);
    tc_shape_strides(data, indexing.data_strides);
    indexing.steps[0] = indexing.data_strides[axis];
    indexing.data_strides[axis] = 0;
    return indexing;
}

static inline tc_indexing tc_selected_tuples(const tc_shape *data, const tc_shape *indices,
                                             int batch_axes) {
    const int depth = (int)tc_shape_last(indices);
    const int64_t tuples = tc_shape_span(indices, batch_axes, indices->rank - 1);
    tc_indexing indexing = {TC_SHAPE(tc_shape_span(data, 0, batch_axes), tuples,
                                     tc_shape_span(data, batch_axes + depth, data->rank)),
                            .data_strides = {tc_shape_span(data, batch_axes, data->rank), 0, 1},
                            .index_strides = {tuples * depth, depth, 0}, .depth = depth};
    for (int k = 0; k < depth; k++) {
        indexing.sizes[k] = data->dims[batch_axes + k];
        indexing.steps[k] = tc_shape_span(data, batch_axes + k + 1, data->rank);
    }
    return indexing;
}

/* For Gather, GatherElements, GatherND, ScatterElements and ScatterND. */
static inline tc_indexing tc_selected_by(const tc_node *node) {
    const tc_tensor *x = &node->inputs[0]->tensor;
    const tc_shape *data = &x->shape;
    const tc_shape *indices = &node->inputs[1]->tensor.shape;
    const void *params = node->params;
    switch (tc_op_of(node)) {
    case TC_ONNX_Gather:
        return tc_selected_slices(data, indices,
                                  tc_axis_in(x, ((const tc_axis_params *)params)->axis));
    case TC_ONNX_GatherElements:
        return tc_selected_elements(data, indices,
                                    tc_axis_in(x, ((const tc_axis_params *)params)->axis));
    case TC_ONNX_ScatterElements:
        return tc_selected_elements(data, indices,
                                    tc_axis_in(x, ((const tc_scatter_params *)params)->axis));
    case TC_ONNX_GatherND:
        return tc_selected_tuples(data, indices,
                                  (int)((const tc_gather_nd_params *)params)->batch_dims);
    default: return tc_selected_tuples(data, indices, 0);
    }
}
