/* A load pass. tf2onnx writes tf.image.crop_and_resize as a Loop that resizes one region a trip;
 * this makes it one crop of all regions. Trip i of the loop is, with either Transpose optional:
 *
 *     image = Transpose(X[indices[i] : indices[i] + 1])
 *     box   = Reshape(boxes[i : i + 1], [4])
 *     roi   = Concat(Concat([0,0], box[0:2]), Concat([1,1], box[2:4]))
 *     item  = Squeeze(Transpose(Resize(image, roi, sizes = Concat(Shape(image)[0:2], size))))
 *
 * Matching goes backwards from the item. Every step passes NULL on, so a mismatch needs no test
 * until the end. */
#include "engine/graph/attributes.h"
#include "engine/ops/control/loop.h"
#include "engine/passes/match.h"
#include "engine/passes/passes.h"
#include "plugins/common/region_loop.h"
#include "plugins/crop/crop.h"

static const tc_shape TO_CHANNELS_FIRST = {4, {0, 3, 1, 2}}, TO_CHANNELS_LAST = {4, {0, 2, 3, 1}};

typedef struct match {
    const tc_node *loop;
    const tc_graph *body;
    tc_value *x, *boxes, *indices, *size; /* as the enclosing graph has them, or constants */
    bool reads_channels_last, gives_channels_last;
    tc_crop_params crop;
} match;

static tc_value *input_of(const tc_node *node, size_t index) {
    return node ? tc_node_input(node, index) : NULL;
}

/* What a value of the body is on every trip: a constant or an outer value. Otherwise NULL. */
static tc_value *invariant(const match *m, tc_value *value) {
    if (!value || value->constant) return value;
    for (size_t back = 1; back <= m->body->capture_count; back++)
        if (m->body->inputs.items[m->body->inputs.count - back] == value)
            return m->loop->inputs[m->loop->input_count - back];
    return NULL;
}

#define INPUT_IS(m, node, index, ...)                                                              \
    TC_CONSTANT_IS(invariant(m, input_of(node, index)), __VA_ARGS__)

/* Steps back over a Transpose with this order, if there is one. */
static tc_value *skip_transpose(tc_value *value, const tc_shape *order, bool *found) {
    const tc_node *transpose = tc_made_by(value, TC_ONNX_Transpose);
    *found = transpose && tc_shape_equal(transpose->params, order);
    return *found ? transpose->inputs[0] : value;
}

/* A Slice along axis 0 alone, in steps of 1. */
static const tc_node *leading_slice(const match *m, const tc_value *value) {
    const tc_node *slice = tc_made_by(value, TC_ONNX_Slice);
    const bool plain = (!input_of(slice, 3) || INPUT_IS(m, slice, 3, 0)) &&
                       (!input_of(slice, 4) || INPUT_IS(m, slice, 4, 1));
    return plain ? slice : NULL;
}

/* The `whole` of whole[first:end]. */
static tc_value *whole_of_range(const match *m, const tc_value *value, double first, double end) {
    const tc_node *slice = leading_slice(m, value);
    return INPUT_IS(m, slice, 1, first) && INPUT_IS(m, slice, 2, end) ? input_of(slice, 0) : NULL;
}

/* The invariant `whole` of whole[at : at + 1]. */
static tc_value *whole_of_item(const match *m, const tc_value *value, const tc_value *at) {
    const tc_node *slice = leading_slice(m, value),
                  *end = tc_made_by(input_of(slice, 2), TC_ONNX_Add);
    const bool one = input_of(slice, 1) == at && input_of(end, 0) == at && INPUT_IS(m, end, 1, 1);
    return one ? invariant(m, input_of(slice, 0)) : NULL;
}

static const tc_node *pair(const tc_value *value) {
    const tc_node *concat = tc_made_by(value, TC_ONNX_Concat);
    return concat && concat->input_count == 2 ? concat : NULL;
}

static tc_value *match_boxes(const match *m, const tc_value *roi) {
    const tc_node *starts = pair(input_of(pair(roi), 0)), *ends = pair(input_of(pair(roi), 1));
    const tc_value *box = whole_of_range(m, input_of(starts, 1), 0, 2);
    const tc_node *reshape = tc_made_by(box, TC_ONNX_Reshape);
    if (!INPUT_IS(m, starts, 0, 0, 0) || !INPUT_IS(m, ends, 0, 1, 1) ||
        box != whole_of_range(m, input_of(ends, 1), 2, 4) || !INPUT_IS(m, reshape, 1, 4))
        return NULL;
    return whole_of_item(m, input_of(reshape, 0), m->body->inputs.items[0]);
}

/* The image's shape may be taken before its Transpose, and then permuted. */
static tc_value *match_size(const match *m, const tc_value *sizes, const tc_value *image,
                            const tc_value *slice) {
    const tc_value *shape = whole_of_range(m, input_of(pair(sizes), 0), 0, 2);
    const tc_node *gather = tc_made_by(shape, TC_ONNX_Gather);
    const bool permuted = m->reads_channels_last && INPUT_IS(m, gather, 1, 0, 3, 1, 2);
    const tc_node *measure = tc_made_by(permuted ? input_of(gather, 0) : shape, TC_ONNX_Shape);
    if (!measure || measure->attribute_count || measure->inputs[0] != (permuted ? slice : image))
        return NULL;
    return invariant(m, input_of(pair(sizes), 1));
}

/* The attributes were checked when the Resize was bound. */
static bool match_sampling(match *m, tc_node *resize) {
    tc_parse p = {.node = resize};
    const char *mode = tc_attribute_string(&p, "mode", "nearest");
    const char *rule = tc_attribute_string(&p, "nearest_mode", "round_prefer_floor");
    m->crop.kind = TC_CROP_RESIZE;
    m->crop.outside = tc_attribute_float(&p, "extrapolation_value", 0);
    if (strcmp(mode, "nearest") == 0 && strcmp(rule, "round_prefer_floor") == 0)
        m->crop.rounding = TC_CROP_HALF_DOWN;
    else if (strcmp(mode, "nearest") == 0 && strcmp(rule, "round_prefer_ceil") == 0)
        m->crop.rounding = TC_CROP_HALF_UP;
    else if (strcmp(mode, "linear") != 0)
        return false;
    /* The ROI is dropped at binding unless the mode is tf_crop_and_resize. */
    const tc_value *scales = input_of(resize, 2), *known = invariant(m, input_of(resize, 2));
    return (!scales || (known && known->constant && tc_count(&known->tensor) == 0)) &&
           !tc_attribute_int(&p, "antialias", 0) && !tc_has_attribute(&p, "axes") &&
           !tc_has_attribute(&p, "keep_aspect_ratio_policy");
}

static bool match_item(match *m, const tc_value *item) {
    const tc_node *squeeze = tc_made_by(item, TC_ONNX_Squeeze);
    tc_node *resize =
        tc_made_by(skip_transpose(input_of(squeeze, 0), &TO_CHANNELS_LAST, &m->gives_channels_last),
                   TC_ONNX_Resize);
    if (!resize || !INPUT_IS(m, squeeze, 1, 0) || !match_sampling(m, resize)) return false;
    const tc_value *slice =
        skip_transpose(resize->inputs[0], &TO_CHANNELS_FIRST, &m->reads_channels_last);
    const tc_value *index = input_of(leading_slice(m, slice), 1);
    m->x = whole_of_item(m, slice, index);
    m->indices = whole_of_item(m, index, m->body->inputs.items[0]);
    m->boxes = match_boxes(m, input_of(resize, 1));
    m->size = match_size(m, input_of(resize, 3), resize->inputs[0], slice);
    const bool whole = item->declared && tc_type_is(item->declared->type, TC_INTEGERS | TC_BOOLS);
    return m->x && m->indices && m->boxes && m->size && !whole;
}

static bool runs_once_for_each_index(const match *m) {
    const tc_value *trips = input_of(m->loop, TC_LOOP_TRIP_COUNT);
    const tc_value *condition = input_of(m->loop, TC_LOOP_CONDITION);
    const tc_value *going = m->body->sink->inputs[0];
    if (tc_made_by(going, TC_ONNX_Identity)) going = going->producer->inputs[0];
    if (!TC_CONSTANT_IS(condition, 1) || going != m->body->inputs.items[TC_LOOP_CONDITION])
        return false;
    if (m->indices->constant) return TC_CONSTANT_IS(trips, (double)tc_count(&m->indices->tensor));
    return input_of(tc_made_by(trips, TC_ONNX_Size), 0) == m->indices;
}

static tc_status replace(tc_graph *graph, tc_node *loop, const match *m) {
    tc_builder b = tc_builder_at(graph, loop);
    tc_value *x = tc_hoist(&b, m->x);
    if (m->reads_channels_last) x = TC_EMIT(&b, TC_ONNX_Transpose, &TO_CHANNELS_FIRST, x);
    tc_value *crops = TC_EMIT(&b, TC_PRIM_CropAndResize, &m->crop, x, tc_hoist(&b, m->boxes),
                              tc_hoist(&b, m->indices), tc_hoist(&b, m->size));
    if (m->gives_channels_last) crops = TC_EMIT(&b, TC_ONNX_Transpose, &TO_CHANNELS_LAST, crops);
    return tc_replace_unshaped_node(&b, loop, crops);
}

TC_PASS(tc_batch_crop_loops, graph, traits) {
    TC_FOR_NODES (node, graph) {
        if (!tc_node_is(node, TC_ONNX_Loop) || node->output_count != 1) continue;
        const tc_loop_params *loop = node->params;
        match m = {node, loop->graph};
        if (loop->carried_count == 0 && match_item(&m, m.body->sink->inputs[1]) &&
            runs_once_for_each_index(&m))
            TC_TRY(replace(graph, node, &m));
    }
    return TERCEL_OK;
}
