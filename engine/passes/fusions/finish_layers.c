/* Moves into a layer the rarer things that an epilogue can do: a scale and a shift after the
 * activation, and on a GPU a float32 output from float16 operands, and dropping the channels that
 * padding added. Each would be a step of its own, and a library needs no more than one pass of ours
 * for all of them. */
#include "engine/graph/primitives/products.h"
#include "engine/passes/match.h"
#include "engine/passes/passes.h"

#include <string.h>

typedef struct layer {
    const tc_node *node;
    union {
        tc_epilogue epilogue;
        tc_conv_params conv;
        tc_matmul_params matmul;
    } params;
    tc_value *inputs[TC_LINEAR_INPUTS];
    tc_shape shape;
} layer;

/* Whether the node keeps the first channels of a dense convolution. */
static bool drops_channels(const tc_node *node) {
    if (!tc_node_is(node, TC_PRIM_Copy) || !tc_is_channel_slice(node->outputs[0])) return false;
    const tc_node *conv = tc_made_by(node->inputs[0], TC_PRIM_Conv);
    return conv && ((const tc_conv_params *)conv->params)->groups == 1 &&
           ((const tc_copy_params *)node->params)->start[3] == 0;
}

static bool read_layer(const tc_value *value, layer *l) {
    const tc_node *node = value->producer;
    if (!node) return false;
    const bool drops = drops_channels(node);
    if (drops && node->inputs[0]->use_count != 1) return false;
    if (drops) node = node->inputs[0]->producer;
    if (!node || !TC_NODE_IS_ANY(node, TC_PRIM_Conv, TC_PRIM_MatMul) || tc_is_light_product(node))
        return false;
    *l = (layer){.node = node, .shape = value->tensor.shape};
    memcpy(&l->params, node->params, node->op->params_size);
    for (size_t i = 0; i < TC_LINEAR_INPUTS; i++) l->inputs[i] = tc_node_input(node, i);
    if (drops) l->params.epilogue.channels = tc_shape_last(&l->shape);
    return true;
}

/* The layer whose result only this value's one reader sees, perhaps under another shape. */
static bool match_layer(const tc_value *value, layer *l) {
    if (value->use_count == 1 && tc_made_by(value, TC_PRIM_Reshape))
        value = value->producer->inputs[0];
    return value->use_count == 1 && read_layer(value, l);
}

static tc_value *emit_layer(tc_builder *b, const layer *l, tc_shape shape) {
    b->name = l->node->name;
    b->float32 = l->node->float32;
    return tc_emit_reshape(b, tc_emit(b, l->node->op->id, &l->params, l->inputs, TC_LINEAR_INPUTS),
                           shape);
}

/* ---- Programs -------------------------------------------------------------------------------- */

static bool is_activated(const tc_epilogue *e) {
    return e->activation.code != TC_COPY || e->rescales;
}

static bool absorb_number(tc_epilogue *e, tc_opcode code, float number) {
    const bool shifts = code == TC_ADD || code == TC_SUBTRACT;
    if (shifts ? e->rescales && e->offset != 0 : code != TC_MULTIPLY || e->rescales) return false;
    if (!e->rescales) e->gain = shifts ? 1 : number;
    e->offset = !shifts ? -0.0F : code == TC_ADD ? number : -number; /* adding -0 changes nothing */
    return e->rescales = true;
}

/* `operand` is the instruction's other one, or NULL. */
static bool absorb(tc_builder *b, layer *l, const tc_instruction *step, tc_value *operand,
                   const tc_device_traits *traits) {
    tc_epilogue *e = &l->params.epilogue;
    float number;
    if (e->residual_last && l->inputs[TC_IN_RESIDUAL]) return false;
    if (tc_match_scalar(operand, &number)) return absorb_number(e, step->code, number);
    if (!operand) {
        const bool fits =
            !is_activated(e) && (traits->fused_activations & TC_OPCODE_BIT(step->code));
        e->activation = (tc_activation){step->code, step->alpha, step->beta};
        return fits;
    }
    if (step->code != TC_ADD || l->inputs[TC_IN_RESIDUAL] ||
        !tc_type_is(operand->tensor.type, TC_FLOATS) ||
        tc_count(&operand->tensor) != tc_shape_count(&l->shape))
        return false;
    l->inputs[TC_IN_RESIDUAL] = tc_emit_reshape(b, operand, l->shape);
    e->residual_last = is_activated(e);
    return true;
}

/* The program must be a plain chain that starts from input `first`. */
static bool absorb_program(tc_builder *b, layer *l, const tc_node *node, int first,
                           const tc_device_traits *traits) {
    const tc_program *program = node->params;
    for (int i = 0, latest = first; i < program->length; latest = TC_PROGRAM_INPUTS + i++) {
        const tc_instruction *step = &program->code[i];
        const bool is_binary = tc_opcode_is_binary(step->code);
        const bool is_swapped = step->a != latest && step->b == latest &&
                                (step->code == TC_ADD || step->code == TC_MULTIPLY);
        const int other = is_swapped ? step->a : step->b;
        if ((step->a != latest && !is_swapped) ||
            (is_binary && (other >= TC_PROGRAM_INPUTS || other == first)) ||
            !absorb(b, l, step, is_binary ? node->inputs[other] : NULL, traits))
            return false;
    }
    return true;
}

static bool can_give(layer *l, tercel_type type) {
    const tercel_type own = l->node->inputs[TC_IN_X]->tensor.type;
    const tc_value *residual = l->inputs[TC_IN_RESIDUAL];
    tc_epilogue *e = &l->params.epilogue;
    if (own == TERCEL_FLOAT16 && type == TERCEL_FLOAT32) return e->gives_float32 = true;
    return type == own && !e->gives_float32 && (!residual || residual->tensor.type == own);
}

static tc_value *finish_program(tc_builder *b, const tc_node *node,
                                const tc_device_traits *traits) {
    const tc_tensor *y = &node->outputs[0]->tensor;
    for (size_t i = 0; i < node->input_count; i++) {
        layer l;
        if (match_layer(node->inputs[i], &l) &&
            (traits->drops_channels || !l.params.epilogue.channels) &&
            tc_shape_count(&l.shape) == tc_count(y) &&
            absorb_program(b, &l, node, (int)i, traits) && can_give(&l, y->type))
            return emit_layer(b, &l, y->shape);
    }
    return NULL;
}

/* ---- Casts and slices ------------------------------------------------------------------------ */

static tc_value *widened(tc_builder *b, const tc_value *value) {
    layer l;
    return match_layer(value, &l) && can_give(&l, TERCEL_FLOAT32)
               ? emit_layer(b, &l, value->tensor.shape)
               : NULL;
}

/* The scores of all levels, on their way to NMS. Other readers take float16 as it is. */
static tc_value *widened_parts(tc_builder *b, const tc_node *cast) {
    const tc_node *concat = tc_made_by(cast->inputs[0], TC_ONNX_Concat);
    layer l;
    if (!concat || cast->inputs[0]->use_count != 1 ||
        !tc_node_has_trait(tc_sole_consumer(cast->outputs[0]), TC_OP_RANKS))
        return NULL;
    for (size_t i = 0; i < concat->input_count; i++)
        if (!match_layer(concat->inputs[i], &l)) return NULL;
    tc_value **parts = tc_pool_zeroed(b->graph->pool, concat->input_count, sizeof *parts);
    if (!parts) return b->status = TERCEL_ERROR_MEMORY, NULL;
    for (size_t i = 0; i < concat->input_count; i++) parts[i] = widened(b, concat->inputs[i]);
    b->name = concat->name;
    return tc_emit(b, TC_ONNX_Concat, concat->params, parts, concat->input_count);
}

static tc_value *finish_cast(tc_builder *b, const tc_node *node) {
    if (node->inputs[0]->tensor.type != TERCEL_FLOAT16 ||
        node->outputs[0]->tensor.type != TERCEL_FLOAT32)
        return NULL;
    tc_value *whole = widened(b, node->inputs[0]);
    return whole ? whole : widened_parts(b, node);
}

/* Other readers take a slice as a view, with a pitch. */
static tc_value *finish_slice(tc_builder *b, const tc_node *node) {
    const tc_value *y = node->outputs[0];
    bool needs_dense = tc_is_output(b->graph, y);
    TC_FOR_USES (use, y) needs_dense |= tc_node_is(use->node, TC_PRIM_Reshape);
    layer l;
    return needs_dense && drops_channels(node) && read_layer(y, &l) ? emit_layer(b, &l, l.shape)
                                                                    : NULL;
}

static tc_value *finish(tc_builder *b, const tc_node *node, const void *argument) {
    const tc_device_traits *traits = argument;
    if (tc_node_is(node, TC_PRIM_Elementwise)) return finish_program(b, node, traits);
    if (!traits->drops_channels) return NULL;
    return tc_node_is(node, TC_ONNX_Cast) ? finish_cast(b, node) : finish_slice(b, node);
}

TC_PASS(tc_finish_layers, graph, traits) {
    return traits->finishes_layers ? tc_rewrite_nodes(graph, finish, traits) : TERCEL_OK;
}
