/* Merges chains of copies and reshapes, and drops those that move nothing. */
#include "engine/graph/uniform.h"
#include "engine/passes/match.h"
#include "engine/passes/passes.h"

/* Gives the copy this shape instead, if the two differ only in axes of size 1. */
static bool reshape_copy(const tc_copy_params *copy, const tc_shape *shape,
                         tc_copy_params *reshaped) {
    *reshaped = *copy;
    reshaped->shape = *shape;
    for (int k = 0, j = 0; k < shape->rank; k++) {
        reshaped->source[k] = reshaped->step[k] = 0;
        if (shape->dims[k] == 1) continue;
        while (j < copy->shape.rank && copy->shape.dims[j] == 1) j++;
        if (j == copy->shape.rank || copy->shape.dims[j] != shape->dims[k]) return false;
        reshaped->source[k] = copy->source[j];
        reshaped->step[k] = copy->step[j++];
    }
    return true;
}

static tc_value *reshaped(tc_builder *b, tc_value *x, tc_shape shape) {
    if (tc_made_by(x, TC_PRIM_Reshape)) x = x->producer->inputs[0];
    const tc_node *copier = x->use_count == 1 ? tc_made_by(x, TC_PRIM_Copy) : NULL;
    tc_copy_params copy;
    if (copier && !tc_shape_equal(&x->tensor.shape, &shape) &&
        reshape_copy(copier->params, &shape, &copy))
        return TC_EMIT(b, TC_PRIM_Copy, &copy, copier->inputs[0]);
    return tc_emit_reshape(b, x, shape);
}

static bool keeps_order(const tc_copy_params *copy, const tc_tensor *x) {
    int64_t strides[TC_MAX_RANK] = {0}, dense[TC_MAX_RANK] = {0};
    if (tc_shape_count(&copy->shape) != tc_count(x) || tc_copy_strides(copy, x, strides) != 0)
        return false;
    tc_shape_strides(&copy->shape, dense);
    for (int k = 0; k < copy->shape.rank; k++)
        if (copy->shape.dims[k] > 1 && strides[k] != dense[k]) return false;
    return true;
}

static tc_value *copied(tc_builder *b, tc_value *x, tc_copy_params copy) {
    const tc_node *earlier = tc_made_by(x, TC_PRIM_Copy);
    if (earlier &&
        (x->use_count <= 1 || tc_count(&x->tensor) < tc_count(&earlier->inputs[0]->tensor))) {
        copy = tc_compose_copies(earlier->params, &copy);
        x = earlier->inputs[0];
    }
    return keeps_order(&copy, &x->tensor) ? reshaped(b, x, copy.shape)
                                          : TC_EMIT(b, TC_PRIM_Copy, &copy, x);
}

/* Parts that are copies already can be transposed as they are copied. */
static tc_value *transpose_parts(tc_builder *b, const tc_node *concat, const int *order) {
    for (size_t i = 0; i < concat->input_count; i++)
        if (!tc_made_by(concat->inputs[i], TC_PRIM_Copy) || concat->inputs[i]->use_count > 1)
            return NULL;
    tc_value **parts = tc_pool_zeroed(b->graph->pool, concat->input_count, sizeof *parts);
    if (!parts) return b->status = TERCEL_ERROR_MEMORY, NULL;
    tc_axis_params moved = {0};
    for (size_t i = 0; i < concat->input_count; i++) {
        const tc_shape *shape = &concat->inputs[i]->tensor.shape;
        tc_copy_params copy = tc_copy_whole(shape);
        for (int k = 0; k < shape->rank; k++) {
            copy.source[k] = order[k];
            copy.shape.dims[k] = shape->dims[order[k]];
            if (order[k] == tc_concat_axis(concat)) moved.axis = k;
        }
        parts[i] = copied(b, concat->inputs[i], copy);
    }
    return tc_emit(b, TC_ONNX_Concat, &moved, parts, concat->input_count);
}

static tc_value *simplify_copy(tc_builder *b, const tc_node *node) {
    tc_value *x = node->inputs[0];
    const tc_copy_params *copy = node->params;
    int order[TC_MAX_RANK];
    if (keeps_order(copy, &x->tensor) || tc_made_by(x, TC_PRIM_Copy)) return copied(b, x, *copy);
    if (tc_made_by(x, TC_ONNX_Concat) && x->use_count == 1 && tc_match_transpose(node, order))
        return transpose_parts(b, x->producer, order);
    return NULL;
}

/* The tensor that `part` is a plain slice of along `axis`, or NULL. */
static tc_value *sliced_from(const tc_value *part, int axis, int64_t *start) {
    const tc_node *node = tc_made_by(part, TC_PRIM_Copy);
    if (!node || node->inputs[0]->tensor.shape.rank != part->tensor.shape.rank) return NULL;
    const tc_copy_params *copy = node->params;
    for (int k = 0; k < copy->shape.rank; k++)
        if (copy->source[k] != k || copy->step[k] != 1 ||
            (k != axis && copy->shape.dims[k] != node->inputs[0]->tensor.shape.dims[k]))
            return NULL;
    *start = copy->start[axis];
    return node->inputs[0];
}

/* Two neighbouring slices of one tensor are one slice; this undoes a Split that is joined again. */
static tc_value *joined(tc_builder *b, const tc_value *first, const tc_value *second, int axis) {
    int64_t start = 0, next = 0;
    tc_value *whole = sliced_from(first, axis, &start);
    const int64_t length = first->tensor.shape.dims[axis];
    if (!whole || sliced_from(second, axis, &next) != whole || next != start + length) return NULL;
    return tc_emit_slice(b, whole, axis, start, length + second->tensor.shape.dims[axis]);
}

static tc_value *simplify_concat(tc_builder *b, const tc_node *node) {
    tc_value **parts = tc_pool_zeroed(b->graph->pool, node->input_count, sizeof *parts);
    if (!parts) return b->status = TERCEL_ERROR_MEMORY, NULL;
    size_t count = 0;
    for (size_t i = 0; i < node->input_count; i++) {
        if (tc_count(&node->inputs[i]->tensor) == 0) continue;
        tc_value *both =
            count ? joined(b, parts[count - 1], node->inputs[i], tc_concat_axis(node)) : NULL;
        count += !both;
        parts[count - 1] = both ? both : node->inputs[i];
    }
    if (count == 1) return parts[0];
    return count < node->input_count ? tc_emit(b, TC_ONNX_Concat, node->params, parts, count)
                                     : NULL;
}

/* A product can read its right side transposed. */
static tc_value *simplify_matmul(tc_builder *b, const tc_node *node) {
    const tc_node *transpose = node->inputs[TC_IN_W]->producer;
    const int rank = node->inputs[TC_IN_W]->tensor.shape.rank;
    int order[TC_MAX_RANK] = {0};
    if (!tc_match_transpose(transpose, order) || order[rank - 1] != rank - 2) return NULL;
    for (int k = 0; k < rank - 2; k++)
        if (order[k] != k) return NULL;
    tc_matmul_params params = *(const tc_matmul_params *)node->params;
    params.transpose_w = !params.transpose_w;
    return TC_EMIT(b, TC_PRIM_MatMul, &params, node->inputs[TC_IN_X], transpose->inputs[0],
                   tc_node_input(node, TC_IN_BIAS), NULL, tc_node_input(node, TC_IN_RESIDUAL));
}

static bool hides_nothing(const tc_value *mask) {
    return mask->constant && mask->tensor.data && tc_is_uniform(&mask->tensor) &&
           tc_real_at(&mask->tensor, 0) == 0;
}

/* Adding the mask of a picture without padding only copies the scores. It may change the sign of a
 * zero, which a softmax cannot tell. */
static tc_value *drop_idle_mask(const tc_node *node) {
    const tc_value *sum = node->outputs[0];
    tc_operation add;
    if (!tc_node_is(tc_sole_consumer(sum), TC_PRIM_Softmax) || !tc_match_opcode(sum, TC_ADD, &add))
        return NULL;
    tc_value *scores = hides_nothing(add.b) ? add.a : hides_nothing(add.a) ? add.b : NULL;
    const bool is_whole = scores && scores->tensor.type == sum->tensor.type &&
                          tc_shape_equal(&scores->tensor.shape, &sum->tensor.shape);
    return is_whole ? scores : NULL;
}

static tc_value *simplify(tc_builder *b, const tc_node *node, const void *argument TC_UNUSED) {
    if (tc_node_is(node, TC_PRIM_Reshape))
        return reshaped(b, node->inputs[0], node->outputs[0]->tensor.shape);
    if (tc_node_is(node, TC_PRIM_Copy)) return simplify_copy(b, node);
    if (tc_node_is(node, TC_ONNX_Concat)) return simplify_concat(b, node);
    if (tc_node_is(node, TC_PRIM_Elementwise)) return drop_idle_mask(node);
    return tc_node_is(node, TC_PRIM_MatMul) ? simplify_matmul(b, node) : NULL;
}

TC_PASS(tc_simplify_movement, graph, traits) {
    return tc_rewrite_nodes(graph, simplify, NULL);
}
