/* Digests of parameters and operands. */
#include "engine/graph/identity.h"

#include "engine/graph/op.h"
#include "engine/graph/primitives/primitives.h"

static bool digest_attributes(const tc_node *node, tc_digest *digest) {
    for (size_t i = 0; i < node->attribute_count; i++) {
        const tc_attribute *a = &node->attributes[i];
        if (!a->ints && !a->floats) return false;
        tc_digest_add_text(digest, a->name);
        if (a->ints) tc_digest_add(digest, a->ints, a->count * sizeof *a->ints);
        if (a->floats) tc_digest_add(digest, a->floats, a->count * sizeof *a->floats);
    }
    return true;
}

/* Field by field, since padding and pointers say nothing of what the node computes. */
bool tc_digest_params(const tc_node *node, tc_digest *digest) {
    const int rank = node->outputs[0]->tensor.shape.rank;
    if (node->attributes) return digest_attributes(node, digest);
    if (tc_node_is(node, TC_PRIM_Copy)) {
        const tc_copy_params *copy = node->params;
        for (int k = 0; k < rank; k++) TC_DIGEST_INTEGERS(digest, copy->source[k], copy->step[k]);
        tc_digest_add(digest, copy->start,
                      (size_t)node->inputs[0]->tensor.shape.rank * sizeof *copy->start);
    } else if (tc_node_is(node, TC_PRIM_Pad)) {
        const tc_pad_params *pad = node->params;
        for (int k = 0; k < rank; k++) TC_DIGEST_INTEGERS(digest, pad->mode, pad->begin[k]);
    } else if (tc_node_is(node, TC_PRIM_Elementwise)) {
        const tc_program *program = node->params;
        for (const tc_instruction *i = program->code; i < program->code + program->length; i++) {
            TC_DIGEST_INTEGERS(digest, i->code, i->a, i->b);
            tc_digest_add(digest, (const float[]){i->alpha, i->beta}, 2 * sizeof(float));
        }
    } else if (tc_node_is(node, TC_ONNX_Concat)) {
        TC_DIGEST_INTEGERS(digest, ((const tc_axis_params *)node->params)->axis);
    } else if (tc_node_is(node, TC_ONNX_DequantizeLinear)) {
        const tc_quantization_params *linear = node->params;
        TC_DIGEST_INTEGERS(digest, linear->axis, linear->block_size, linear->precision);
    } else {
        return node->op->params_size == 0;
    }
    return true;
}

/* Exporters give each node its own copy of a scalar, so small constants count by their content. */
static void digest_input(const tc_value *input, tc_digest *digest) {
    enum { SMALL_BYTES = 64 };
    const bool is_small =
        input && input->tensor.data && !input->weight && tc_bytes(&input->tensor) <= SMALL_BYTES;
    tc_digest_add_constant(digest, is_small ? &(tc_value){.tensor = input->tensor} : input);
}

void tc_digest_operands(const tc_node *node, tc_digest *digest) {
    TC_DIGEST_INTEGERS(digest, (intptr_t)node->op);
    for (size_t i = 0; i < node->input_count; i++) digest_input(node->inputs[i], digest);
    for (size_t i = 0; i < node->output_count; i++) {
        const tc_tensor *output = &node->outputs[i]->tensor;
        TC_DIGEST_INTEGERS(digest, output->type);
        tc_digest_add(digest, output->shape.dims, (size_t)output->shape.rank * sizeof(int64_t));
    }
}
