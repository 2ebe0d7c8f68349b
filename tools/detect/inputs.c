/* Gives a network's inputs their values: its picture from frames, and the rest from its size. */
#include "plugins/pixels/pixels.h"
#include "tools/detect/pipeline.h"

#include <string.h>

#define LEVELS(name, levels) TC_ATTRIBUTE(name, FLOATS, 3, .floats = (levels))

static tc_value *detector_input(tc_pipeline *p, size_t index, tercel_type type, tc_shape shape) {
    return tc_new_pipeline_input(p, tc_pipeline_input_names[index], type, shape, NULL);
}

/* float32 [B,H,W,C]. */
static tc_value *detector_picture(tc_pipeline *p) {
    tc_builder *b = p->b;
    const tc_picture_rule *rule = &p->preset->picture;
    tc_value *table =
        detector_input(p, TC_IN_TABLE, TERCEL_UINT8, TC_SHAPE(p->batch, sizeof(tc_pixel_source)));
    tc_value *canvas = detector_input(p, TC_IN_CANVAS, TERCEL_UINT8,
                                      TC_SHAPE(rule->sides[TC_Y], rule->sides[TC_X], 0));
    p->offsets = detector_input(p, TC_IN_OFFSETS, TERCEL_FLOAT32, TC_SHAPE(p->batch, 1, 4));
    p->scales = detector_input(p, TC_IN_SCALES, TERCEL_FLOAT32, TC_SHAPE(p->batch, 1, 4));
    p->sides = detector_input(p, TC_IN_SIDES, TERCEL_FLOAT32, TC_SHAPE(p->batch, 1, 4));
    tc_value *shape = TC_OP(b, TC_ONNX_Shape, canvas);
    p->canvas = TC_OP(b, TC_ONNX_Gather, shape, TC_EMIT_LIST(b, 1, 0));
    return TC_OP_WITH(b, TC_PRIM_Pixels,
                      TC_ATTRIBUTES(TC_INT("filter", rule->filter),
                                    TC_INT("grey", rule->channels == 1),
                                    LEVELS("padding", rule->padding), LEVELS("mean", rule->mean),
                                    LEVELS("std", rule->std)),
                      table, tc_emit_onnx_slice(b, shape, 0, 0, 2));
}

/* With a batch axis. */
static tc_value *picture_in_layout(tc_pipeline *p) {
    tc_builder *b = p->b;
    const bool channels_last = p->preset->picture.channels_last;
    if (!p->is_standard) {
        tc_value *x = detector_picture(p);
        return channels_last ? x : tc_emit_onnx_transpose(b, x, TC_SHAPE(0, 3, 1, 2));
    }
    tc_value *x = tc_emit_standard_picture(
        p, tc_new_pipeline_input(p, "frames", TERCEL_UINT8, TC_SHAPE(p->batch, -1, -1, 3),
                                 (const char *[]){"batch", "height", "width", ""}));
    return channels_last ? tc_emit_onnx_transpose(b, x, TC_SHAPE(0, 2, 3, 1)) : x;
}

static tc_value *as_network_takes(tc_builder *b, const tc_picture_rule *rule, tc_value *picture) {
    if (!rule->has_batch_axis) picture = TC_OP(b, TC_ONNX_Squeeze, picture, TC_EMIT_LIST(b, 0));
    if (tc_type_is(rule->type, TC_INTEGERS) && rule->filter == TC_FILTER_TORCH)
        picture = TC_OP(b, TC_ONNX_Round, picture);
    return tc_emit_onnx_convert(b, picture, TERCEL_FLOAT32, rule->type);
}

static tc_value *canvas_side(const tc_pipeline *p, int axis) {
    return tc_emit_onnx_slice(p->b, p->canvas, 0, axis, axis + 1);
}

static tc_value *picture_sizes(const tc_pipeline *p, const tercel_port *port, tc_value *batch) {
    tc_builder *b = p->b;
    const int first = p->preset->size_is_height_first ? TC_Y : TC_X;
    tc_value *sizes = TC_EMIT_ONNX_CONCAT(b, 0, canvas_side(p, first), canvas_side(p, !first));
    if (port->has_shape && port->rank == 1) return sizes;
    return TC_OP(b, TC_ONNX_Expand, sizes, TC_EMIT_ONNX_CONCAT(b, 0, batch, TC_EMIT_LIST(b, 2)));
}

/* [batch,height,width]. Exporters often fix the two sides, as the model resizes the mask anyway. */
static tc_value *mask_of_ones(const tc_pipeline *p, const tercel_port *port, tc_value *batch) {
    tc_builder *b = p->b;
    tc_value *sides[2];
    for (int axis = 0; axis < 2; axis++) {
        const int64_t declared = port->rank == 3 ? port->shape[2 - axis] : -1;
        sides[axis] = declared >= 0 ? TC_EMIT_LIST(b, declared) : canvas_side(p, axis);
    }
    return TC_OP(b, TC_ONNX_Expand, tc_emit_integer(b, 1),
                 TC_EMIT_ONNX_CONCAT(b, 0, batch, sides[TC_Y], sides[TC_X]));
}

static tc_value *value_for(tc_pipeline *p, size_t index, const tc_value *input, tc_value *picture) {
    tc_builder *b = p->b;
    const tc_preset *preset = p->preset;
    if (index == preset->picture.input) return as_network_takes(b, &preset->picture, picture);
    const bool is_size = tc_is_chosen_port(preset->size_input, index);
    if (!is_size && !tc_is_chosen_port(preset->mask_input, index)) {
        if (b->status == TERCEL_OK)
            b->status = TC_BAD_EDIT("the preset has nothing for input '%s'", input->name);
        return &b->failed;
    }
    tc_value *batch = tc_emit_onnx_size(b, picture, 0);
    tc_value *integers = (is_size ? picture_sizes : mask_of_ones)(p, input->declared, batch);
    return tc_emit_onnx_convert(b, integers, TERCEL_INT64, input->declared->type);
}

tc_status tc_add_pipeline_inputs(tc_pipeline *p, bool as_outputs) {
    tc_builder *b = p->b;
    tc_value **const old = b->graph->inputs.items;
    const size_t count = b->graph->inputs.count;
    memset(&b->graph->inputs, 0, sizeof b->graph->inputs);
    b->before = b->graph->first;
    tc_value *picture = picture_in_layout(p);
    for (size_t i = 0; i < count; i++) {
        tc_value *value = TC_OP(b, TC_ONNX_Identity, value_for(p, i, old[i], picture));
        TC_TRY(b->status);
        value->name = old[i]->name;
        value->declared = old[i]->declared;
        tc_value_replace(old[i], value);
        if (as_outputs) TC_PUSH(b->graph->pool, &p->outputs, value);
    }
    b->before = NULL;
    return b->status;
}
