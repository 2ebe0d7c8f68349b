/* Has TC_PRIM_Pixels write the first layer's input as that layer takes it on a GPU. It takes over
 * the model's own normalization, the cast to float16 and the padding of the channels. */
#include "engine/passes/match.h"
#include "engine/passes/passes.h"
#include "plugins/pixels/pixels.h"

typedef struct draft {
    tc_pixels_params params;
    bool is_exact; /* it would round as the nodes do, if the result were float32 */
} draft;

/* Whether the result holds only whole numbers from 0 to 255. */
static bool gives_bytes(const tc_pixels_params *p) {
    bool whole = p->filter != TC_FILTER_TORCH;
    for (int c = 0; c < 3; c++)
        whole &= p->mean[c] == 0 && p->std[c] == 1 &&
                 p->padding[c] == tc_confine(rintf(p->padding[c]), 0, UINT8_MAX);
    return whole;
}

static bool absorb_cast(draft *d, const tc_node *cast) {
    const tercel_type type = cast->outputs[0]->tensor.type;
    d->is_exact &= type != TERCEL_FLOAT16;
    return type == TERCEL_UINT8 ? gives_bytes(&d->params)
                                : type == TERCEL_FLOAT16 || type == TERCEL_FLOAT32;
}

static bool absorb_pad(draft *d, const tc_node *node) {
    const tc_pad_params *pad = node->params;
    for (int axis = 0; axis < 4; axis++)
        if (pad->begin[axis] || (axis < 3 && pad->end[axis])) return false;
    if (pad->mode != TC_PAD_WRAP || d->params.spare_channels || pad->end[3] > INT8_MAX)
        return false;
    d->params.spare_channels = (int32_t)pad->end[3];
    return true;
}

/* Makes (level - mean) / std stand for itself combined with `operand`. */
static bool fold_number(tc_opcode code, float operand, float *mean, float *std) {
    switch (code) {
    case TC_ADD: *mean -= operand * *std; break;
    case TC_SUBTRACT: *mean += operand * *std; break;
    case TC_MULTIPLY: *std /= operand; break;
    case TC_DIVIDE: *std *= operand; break;
    default: return false;
    }
    return isfinite(*mean) && isnormal(*std);
}

/* `picture` is the register that holds the result so far. */
static bool absorb_instruction(draft *d, const tc_node *node, tc_instruction step, int picture) {
    if (step.code == TC_COPY) return step.a == picture;
    const bool is_swapped = step.b == picture && (step.code == TC_ADD || step.code == TC_MULTIPLY);
    const tc_value *operand = tc_node_input(node, is_swapped ? step.a : step.b);
    if ((!is_swapped && step.a != picture) || !operand ||
        !tc_is_per_channel(operand, &node->outputs[0]->tensor.shape))
        return false;
    for (int c = 0; c < d->params.channels; c++) {
        const double number = tc_real_at(&operand->tensor, tc_count(&operand->tensor) > 1 ? c : 0);
        if (!fold_number(step.code, (float)number, &d->params.mean[c], &d->params.std[c]))
            return false;
    }
    return true;
}

static bool absorb_program(draft *d, const tc_use *use) {
    const tc_node *node = use->node;
    const tc_program *program = node->params;
    if (d->params.spare_channels ||
        !tc_shape_equal(&node->inputs[use->index]->tensor.shape, &node->outputs[0]->tensor.shape))
        return false;
    d->is_exact = false;
    for (int i = 0; i < program->length; i++)
        if (!absorb_instruction(d, node, program->code[i],
                                i ? TC_PROGRAM_INPUTS + i - 1 : (int)use->index))
            return false;
    return true;
}

/* Folding a space-to-depth into the first layer leaves such a copy. */
static bool changes_nothing(const tc_node *copy) {
    const tc_shape *shape = &copy->inputs[0]->tensor.shape;
    int order[TC_MAX_RANK];
    return tc_match_transpose(copy, order) && tc_is_free_transpose(shape, order) &&
           tc_shape_equal(shape, &copy->outputs[0]->tensor.shape);
}

static bool absorb(draft *d, const tc_use *use) {
    switch (tc_op_of(use->node)) {
    case TC_ONNX_Cast: return absorb_cast(d, use->node);
    case TC_PRIM_Copy: return changes_nothing(use->node);
    case TC_PRIM_Pad: return use->index == 0 && absorb_pad(d, use->node);
    case TC_PRIM_Elementwise: return absorb_program(d, use);
    default: return false;
    }
}

/* The last of the nodes that `pixels` can stand for with these parameters, or NULL. */
static tc_node *find_last_absorbed(const tc_node *pixels, tc_pixels_params *params) {
    draft d = {.params = *(const tc_pixels_params *)pixels->params, .is_exact = true};
    tc_node *last = NULL;
    for (const tc_value *x = pixels->outputs[0]; tc_sole_consumer(x) && absorb(&d, x->uses);) {
        x = x->uses->node->outputs[0];
        d.params.is_half = x->tensor.type == TERCEL_FLOAT16;
        if (!d.params.is_half && !(x->tensor.type == TERCEL_FLOAT32 && d.is_exact)) continue;
        last = x->producer;
        *params = d.params;
    }
    return last;
}

TC_PASS(tc_finish_pixels, graph, traits) {
    if (!traits->discrete) return TERCEL_OK;
    TC_FOR_NODES (node, graph) {
        tc_pixels_params params;
        tc_node *last = tc_node_is(node, TC_PRIM_Pixels) ? find_last_absorbed(node, &params) : NULL;
        if (!last) continue;
        tc_builder b = tc_builder_at(graph, node);
        tc_value *picture = tc_emit(&b, TC_PRIM_Pixels, &params, node->inputs, node->input_count);
        TC_TRY(tc_replace_node(&b, last, &picture));
    }
    return TERCEL_OK;
}
