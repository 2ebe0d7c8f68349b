/* The builder's shorthands for constants and data movement. */
#include "engine/graph/builder.h"

#include "engine/graph/op.h"
#include "engine/graph/primitives/primitives.h"

static tc_status make_constant(const tc_builder *b, tc_tensor tensor, tc_value **constant) {
    tc_graph *graph = b->graph;
    TC_TRY(tc_tensor_check(&tensor, graph->settings->limits->tensor_bytes));
    if (tensor.data)
        TC_TRY(tc_tensor_clone(graph->pool, &tensor, &tensor));
    else
        TC_TRY_MEMORY(tensor.data = tc_pool_zeroed(graph->pool, tc_bytes(&tensor), 1));
    TC_TRY_MEMORY(*constant = tc_constant_create(graph, &tensor));
    if (graph->form == TC_AS_WRITTEN)
        TC_TRY_MEMORY((*constant)->name =
                          tc_pool_format(graph->pool, "%s/constant_%zu", b->name, (*constant)->id));
    return TERCEL_OK;
}

tc_value *tc_emit_constant(tc_builder *b, tercel_type type, tc_shape shape, const void *data) {
    tc_value *constant = NULL;
    if (b->status == TERCEL_OK)
        b->status = make_constant(b, (tc_tensor){type, shape, (void *)data}, &constant);
    return b->status == TERCEL_OK ? constant : &b->failed;
}

tc_value *tc_emit_scalar(tc_builder *b, tercel_type type, double value) {
    tc_value *scalar = tc_emit_constant(b, type, (tc_shape){0}, NULL);
    if (b->status == TERCEL_OK) b->status = tc_expect_type(&scalar->tensor, "the data", TC_SCALARS);
    if (b->status == TERCEL_OK) tc_set_real(&scalar->tensor, 0, value);
    return scalar;
}

tc_value *tc_emit_integers(tc_builder *b, const int64_t *values, size_t count) {
    return tc_emit_constant(b, TERCEL_INT64, TC_SHAPE((int64_t)count), values);
}

tc_value *tc_emit_reshape(tc_builder *b, tc_value *x, tc_shape shape) {
    return tc_shape_equal(&x->tensor.shape, &shape) ? x : TC_EMIT(b, TC_PRIM_Reshape, &shape, x);
}

tc_value *tc_emit_transpose(tc_builder *b, tc_value *x, const int *order) {
    const tc_shape *shape = &x->tensor.shape;
    tc_copy_params copy = tc_copy_whole(shape);
    bool moves = false;
    for (int k = 0; k < shape->rank; k++) {
        copy.source[k] = order[k];
        copy.shape.dims[k] = shape->dims[order[k]];
        moves |= order[k] != k;
    }
    return moves ? TC_EMIT(b, TC_PRIM_Copy, &copy, x) : x;
}

tc_value *tc_emit_slice(tc_builder *b, tc_value *x, int axis, int64_t start, int64_t count) {
    if (start == 0 && count == x->tensor.shape.dims[axis]) return x;
    tc_copy_params copy = tc_copy_whole(&x->tensor.shape);
    copy.start[axis] = start;
    copy.shape.dims[axis] = count;
    return TC_EMIT(b, TC_PRIM_Copy, &copy, x);
}

tc_value *tc_emit_broadcast(tc_builder *b, tc_value *x, tc_shape shape) {
    const tc_shape *from = &x->tensor.shape;
    if (b->status == TERCEL_OK && !tc_shape_broadcasts_to(from, &shape))
        b->status =
            TC_INVALID("%s does not broadcast to %s", TC_SHAPE_TEXT(from), TC_SHAPE_TEXT(&shape));
    if (b->status != TERCEL_OK) return &b->failed;
    if (tc_shape_count(from) == tc_shape_count(&shape)) return tc_emit_reshape(b, x, shape);
    tc_copy_params copy = {shape};
    for (int axis = 0; axis < from->rank; axis++) {
        const int k = axis + shape.rank - from->rank;
        copy.source[k] = axis;
        copy.step[k] = from->dims[axis] == shape.dims[k];
    }
    return TC_EMIT(b, TC_PRIM_Copy, &copy, x);
}

tc_value *tc_emit_cast(tc_builder *b, tc_value *x, tercel_type type) {
    return x->tensor.type == type
               ? x
               : TC_OP_WITH(b, TC_ONNX_Cast, TC_ATTRIBUTES(TC_INT("to", type)), x);
}

tc_value *tc_emit_channels_last(tc_builder *b, tc_value *x) {
    const int rank = x->tensor.shape.rank;
    int order[TC_MAX_RANK] = {0};
    for (int k = 1; k < rank; k++) order[k] = k == rank - 1 ? 1 : k + 1;
    return tc_emit_transpose(b, x, order);
}

tc_value *tc_emit_channels_first(tc_builder *b, tc_value *x) {
    const int rank = x->tensor.shape.rank;
    int order[TC_MAX_RANK] = {0};
    for (int k = 1; k < rank; k++) order[k] = k == 1 ? rank - 1 : k - 1;
    return tc_emit_transpose(b, x, order);
}
