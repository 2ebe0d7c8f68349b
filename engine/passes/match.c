/* Pattern matching for passes. */
#include "engine/passes/match.h"

bool tc_match_operation(const tc_value *value, tc_operation *operation) {
    const tc_node *node = tc_made_by(value, TC_PRIM_Elementwise);
    const tc_program *program = node ? node->params : NULL;
    if (!program || program->length != 1 || program->output_type != TERCEL_FLOAT32) return false;
    const tc_instruction *only = &program->code[0];
    *operation = (tc_operation){{only->code, only->alpha, only->beta},
                                node->inputs[only->a],
                                tc_opcode_is_binary(only->code) ? node->inputs[only->b] : NULL};
    return operation->a->tensor.type == TERCEL_FLOAT32 &&
           (!operation->b || operation->b->tensor.type == TERCEL_FLOAT32);
}

bool tc_match_opcode(const tc_value *value, tc_opcode code, tc_operation *operation) {
    return tc_match_operation(value, operation) && operation->f.code == code;
}

bool tc_match_scalar(const tc_value *value, float *scalar) {
    if (!value || !value->constant || value->tensor.type != TERCEL_FLOAT32 ||
        tc_count(&value->tensor) != 1)
        return false;
    *scalar = *(const float *)value->tensor.data;
    return true;
}

bool tc_match_with_scalar(const tc_value *value, tc_opcode code, tc_value **x, float *scalar) {
    tc_operation o;
    if (!tc_match_opcode(value, code, &o)) return false;
    *x = tc_match_scalar(o.b, scalar) ? o.a : tc_match_scalar(o.a, scalar) ? o.b : NULL;
    return *x && (*x)->tensor.shape.rank == value->tensor.shape.rank;
}

bool tc_match_scaled(const tc_value *value, tc_value **x, float *factor) {
    if (tc_match_with_scalar(value, TC_MULTIPLY, x, factor)) return true;
    tc_operation o;
    if (!tc_match_with_scalar(value, TC_DIVIDE, x, factor) || !tc_match_operation(value, &o) ||
        *x != o.a)
        return false;
    *factor = 1 / *factor;
    return true;
}

bool tc_is_per_channel(const tc_value *value, const tc_shape *shape) {
    if (!value || !value->constant || value->tensor.type != TERCEL_FLOAT32) return false;
    const tc_shape *own = &value->tensor.shape;
    return tc_shape_count(own) == tc_shape_last(own) && tc_shape_broadcasts_to(own, shape);
}

bool tc_is_all_zeros(const tc_value *value) {
    if (!value || !value->constant || !tc_type_is(value->tensor.type, TC_SCALARS)) return false;
    const size_t bytes = tc_bytes(&value->tensor);
    for (size_t i = 0; i < bytes; i++)
        if (((const char *)value->tensor.data)[i]) return false;
    return true;
}

bool tc_match_transpose(const tc_node *node, int *order) {
    if (!tc_node_is(node, TC_PRIM_Copy)) return false;
    const tc_copy_params *copy = node->params;
    const tc_shape *from = &node->inputs[0]->tensor.shape;
    if (from->rank != copy->shape.rank) return false;
    for (int k = 0; k < from->rank; k++) {
        order[k] = copy->source[k];
        if (copy->step[k] != 1 || copy->shape.dims[k] != from->dims[order[k]]) return false;
    }
    return true;
}

bool tc_is_free_transpose(const tc_shape *shape, const int *order) {
    int last = -1;
    for (int k = 0; k < shape->rank; k++) {
        if (shape->dims[order[k]] == 1) continue;
        if (order[k] < last) return false;
        last = order[k];
    }
    return true;
}

tc_copy_params tc_compose_copies(const tc_copy_params *first, const tc_copy_params *second) {
    tc_copy_params both = *first;
    both.shape = second->shape;
    for (int j = 0; j < first->shape.rank; j++)
        both.start[first->source[j]] += second->start[j] * first->step[j];
    for (int k = 0; k < both.shape.rank; k++) {
        const int j = second->source[k];
        const bool walks = second->step[k] != 0 && first->step[j] != 0;
        both.source[k] = walks ? first->source[j] : 0;
        both.step[k] = walks && both.shape.dims[k] > 1 ? first->step[j] * second->step[k] : walks;
    }
    return both;
}

tc_status tc_rewrite_nodes(tc_graph *graph, tc_rewrite *rewrite, const void *argument) {
    TC_FOR_NODES (node, graph) {
        if (node->output_count != 1 || tc_count(&node->outputs[0]->tensor) == 0) continue;
        tc_builder b = tc_builder_at(graph, node);
        tc_value *replacement = rewrite(&b, node, argument);
        TC_TRY(
            tc_node_blame(node, replacement ? tc_replace_node(&b, node, &replacement) : b.status));
    }
    return TERCEL_OK;
}

bool tc_constant_is(const tc_value *value, const double *numbers, size_t count) {
    if (!value || !value->constant || !tc_type_is(value->tensor.type, TC_SCALARS)) return false;
    bool same = (size_t)tc_count(&value->tensor) == count;
    for (size_t i = 0; same && i < count; i++)
        same = tc_real_at(&value->tensor, (int64_t)i) == numbers[i];
    return same;
}

bool tc_is_channel_slice(const tc_value *value) {
    const tc_node *node = tc_made_by(value, TC_PRIM_Copy);
    if (!node || node->inputs[0]->tensor.shape.rank != 4 || value->tensor.shape.rank != 4)
        return false;
    const tc_copy_params *copy = node->params;
    for (int k = 0; k < 4; k++)
        if (copy->source[k] != k || copy->step[k] != 1 ||
            (k < 3 && copy->shape.dims[k] != node->inputs[0]->tensor.shape.dims[k]))
            return false;
    return true;
}
