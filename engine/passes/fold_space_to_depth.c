/* YOLOX and early YOLOv5 begin by stacking the four pixels of each 2x2 square as channels. The
 * convolution after that equals one of twice the size and stride on the picture itself. */
#include "engine/passes/match.h"
#include "engine/passes/passes.h"

#include <string.h>

enum { CORNERS = 4, MOST_CHANNELS = 4 }; /* with more, the layer as written suits Winograd */

typedef struct stack {
    tc_value *source;
    tc_copy_params picture; /* the copy that would give the whole picture, channels-last */
    int parts[CORNERS];     /* for each corner, row by row: its place in the stack */
} stack;

/* Which corner of each square the copy takes, or -1. `whole` gets the copy that takes them all. */
static int corner_taken(const tc_node *copy, tc_copy_params *whole) {
    *whole = *(const tc_copy_params *)copy->params;
    if (whole->shape.rank != 4) return -1;
    int corner = 0;
    for (int axis = 1; axis <= 2; axis++) {
        const int source = whole->source[axis];
        if (whole->step[axis] != 2 || whole->start[source] > 1 ||
            copy->inputs[0]->tensor.shape.dims[source] != 2 * whole->shape.dims[axis])
            return -1;
        corner = 2 * corner + (int)whole->start[source];
        whole->shape.dims[axis] *= 2;
        whole->step[axis] = 1;
        whole->start[source] = 0;
    }
    return corner;
}

static bool are_one_copy(const tc_copy_params *a, const tc_copy_params *b) {
    return tc_shape_equal(&a->shape, &b->shape) &&
           !memcmp(a->source, b->source, sizeof a->source) &&
           !memcmp(a->step, b->step, sizeof a->step) &&
           !memcmp(a->start, b->start, sizeof a->start);
}

static bool match_stack(const tc_value *value, stack *s) {
    const tc_node *concat = tc_made_by(value, TC_ONNX_Concat);
    const int64_t channels = tc_shape_last(&value->tensor.shape);
    if (!concat || concat->input_count != CORNERS || value->use_count != 1 ||
        channels > CORNERS * MOST_CHANNELS)
        return false;
    unsigned seen = 0;
    for (int part = 0; part < CORNERS; part++) {
        const tc_node *copy = tc_made_by(concat->inputs[part], TC_PRIM_Copy);
        tc_copy_params whole;
        const int corner = copy ? corner_taken(copy, &whole) : -1;
        if (corner < 0 || CORNERS * whole.shape.dims[3] != channels) return false;
        if (part == 0) *s = (stack){copy->inputs[0], whole};
        if (copy->inputs[0] != s->source || !are_one_copy(&whole, &s->picture)) return false;
        s->parts[corner] = part;
        seen |= TC_BIT(corner);
    }
    return seen == TC_BIT(CORNERS) - 1;
}

/* [M, 4C, H, W] to [M, C, 2H, 2W]. */
static tc_value *spread_weights(tc_builder *b, tc_value *w, const stack *s) {
    const int64_t *dims = w->tensor.shape.dims, channels = dims[1] / CORNERS;
    tc_value *corners[CORNERS];
    for (int i = 0; i < CORNERS; i++)
        corners[i] = tc_emit_slice(b, w, 1, s->parts[i] * channels, channels);
    w = tc_emit(b, TC_ONNX_Concat, &(tc_axis_params){1}, corners, CORNERS);
    w = tc_emit_reshape(b, w, TC_SHAPE(dims[0], 2, 2, channels, dims[2], dims[3]));
    w = tc_emit_transpose(b, w, (const int[]){0, 3, 4, 1, 5, 2});
    return tc_emit_reshape(b, w, TC_SHAPE(dims[0], channels, 2 * dims[2], 2 * dims[3]));
}

static tc_value *fold(tc_builder *b, const tc_node *node, const void *argument TC_UNUSED) {
    if (!tc_node_is(node, TC_PRIM_Conv) || !node->inputs[TC_IN_W]->constant) return NULL;
    tc_conv_params params = *(const tc_conv_params *)node->params;
    tc_window2d *w = &params.window;
    stack s;
    if (params.groups > 1 || w->dilation[0] * w->dilation[1] > 1 ||
        !match_stack(node->inputs[TC_IN_X], &s))
        return NULL;
    for (int axis = 0; axis < 2; axis++) {
        w->kernel[axis] *= 2;
        w->stride[axis] *= 2;
        w->pad_begin[axis] *= 2;
        w->pad_end[axis] *= 2;
    }
    tc_value *inputs[TC_LINEAR_INPUTS] = {0};
    memcpy(inputs, node->inputs, node->input_count * sizeof *inputs);
    inputs[TC_IN_X] = TC_EMIT(b, TC_PRIM_Copy, &s.picture, s.source);
    inputs[TC_IN_W] = spread_weights(b, inputs[TC_IN_W], &s);
    return tc_emit(b, TC_PRIM_Conv, &params, inputs, TC_LINEAR_INPUTS);
}

TC_PASS(tc_fold_space_to_depth, graph, traits) {
    return traits->avx512 || traits->discrete ? tc_rewrite_nodes(graph, fold, NULL) : TERCEL_OK;
}
