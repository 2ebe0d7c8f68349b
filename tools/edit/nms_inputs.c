/* Finds the tensors that an appended NMS reads, and gives them the plugin's layout: a row for each
 * candidate. Many heads give a column for each instead, and boxes and scores in one tensor. */
#include "engine/graph/onnx_shorthand.h"
#include "plugins/nms/nms.h"
#include "tools/edit/inference.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { CORNERS = 4 };

/* The axis of a [B,?,?] tensor along which one candidate's numbers lie. */
enum { UNKNOWN_AXIS = 0, MIDDLE_AXIS = 1, LAST_AXIS = 2 };

typedef struct range {
    int64_t first, end;
} range;

typedef struct operand {
    const char *text;
    tc_value *value;
    tc_shape shape; /* of rank 0 if it is unknown */
    int axis;
    bool sliced;
    range columns;
} operand;

/* ---- NAME[FIRST:END] ---- */

static int64_t scan_bound(const char **text, int64_t fallback) {
    char *end;
    const int64_t bound = strtoll(*text, &end, 10);
    const bool given = end != *text;
    *text = end + strspn(end, " ");
    return given ? bound : fallback;
}

static bool scan_range(const char **text, range *r) {
    r->first = scan_bound(text, 0);
    if (**text != ':') return false;
    ++*text;
    r->end = scan_bound(text, INT64_MAX);
    return true;
}

static bool is_whole(range r) {
    return r.first == 0 && r.end == INT64_MAX;
}

/* Reads "[0:4]", or NumPy's "[:,0:4]", "[:,0:4,:]" and "[:,:,0:4]", which give the axis too. */
static bool scan_columns(const char *text, operand *o) {
    range ranges[3];
    int count = 0;
    do {
        text++;
        if (!scan_range(&text, &ranges[count++])) return false;
    } while (*text == ',' && count < 3);
    if (strcmp(text, "]") != 0) return false;
    o->axis = count == 3 && !is_whole(ranges[MIDDLE_AXIS]) ? MIDDLE_AXIS : count - 1;
    o->columns = ranges[o->axis];
    for (int k = 0; k < count; k++)
        if (k != o->axis && !is_whole(ranges[k])) return false;
    return true;
}

static tc_status find_operand(tc_edit *edit, const tc_inference *inference, const char *text,
                              operand *o) {
    const tc_graph *graph = edit->document.graph;
    const char *bracket = strrchr(text, '[');
    *o = (operand){.text = text};
    const tc_status status = tc_find_value(graph, text, &o->value);
    if (status != TERCEL_OK) {
        if (!bracket || !scan_columns(bracket, o)) return status;
        const char *name = tc_pool_format(&edit->scratch, "%.*s", (int)(bracket - text), text);
        TC_TRY_MEMORY(name);
        TC_TRY(tc_find_value(graph, name, &o->value));
        o->sliced = true;
    }
    const tc_tensor *tensor = tc_inferred(inference, o->value);
    if (tensor) o->shape = tensor->shape;
    if (o->sliced && tensor && o->shape.rank != 3)
        return TC_BAD_EDIT("'%s': columns need a tensor of three axes, but it is %s", text,
                           TC_SHAPE_TEXT(&o->shape));
    return TERCEL_OK;
}

/* ---- Layouts ---- */

/* A head that joins boxes to scores shows the axis, however few its candidates are. */
static int axis_of_joining(const tc_inference *inference, const tc_value *value) {
    const tc_node *concat = tc_made_by(value, TC_ONNX_Concat);
    const tc_tensor *first = concat ? tc_inferred(inference, tc_node_input(concat, 0)) : NULL;
    if (!first || first->shape.rank != 3) return UNKNOWN_AXIS;
    const int axis = ((int)tc_written_number(concat, "axis", 0) + 3) % 3;
    return first->shape.dims[axis] == CORNERS ? axis : UNKNOWN_AXIS;
}

/* Otherwise the candidates are those whose number is free, or the greater. */
static int axis_of_columns(const tc_inference *inference, const operand *o) {
    const int joined = axis_of_joining(inference, o->value);
    if (joined) return joined;
    const tercel_port *port = o->value->declared;
    if (port && port->has_shape && port->rank == 3 && (port->shape[1] < 0) != (port->shape[2] < 0))
        return port->shape[1] < 0 ? LAST_AXIS : MIDDLE_AXIS;
    const int64_t *dims = o->shape.dims;
    return dims[1] == dims[2] ? UNKNOWN_AXIS : dims[1] < dims[2] ? MIDDLE_AXIS : LAST_AXIS;
}

static int axis_of_whole_boxes(const operand *boxes, const operand *scores) {
    const int64_t *dims = boxes->shape.dims;
    if (boxes->shape.rank != 3 || dims[1] != CORNERS) return LAST_AXIS;
    if (dims[2] != CORNERS) return MIDDLE_AXIS;
    /* With four candidates, the plugin's own layout holds unless the scores rule it out. */
    return scores->shape.rank == 3 && scores->shape.dims[1] != CORNERS ? MIDDLE_AXIS : LAST_AXIS;
}

static tc_status refuse_layout(const operand *boxes) {
    const char *name = boxes->value->name;
    tc_message_set("cannot tell which axis of '%s' holds a box's numbers, since ", name);
    if (boxes->shape.rank)
        tc_message_append("it is %s", TC_SHAPE_TEXT(&boxes->shape));
    else
        tc_message_append("its shape is unknown");
    tc_message_append("; write '%s[:,0:4,:]' for the middle one, or '%s[:,:,0:4]' for the last",
                      name, name);
    return TERCEL_ERROR_ARGUMENT;
}

/* Scores and anchors have as many candidates as the boxes, and where both axes do, their layout. */
static int axis_beside(const operand *boxes, const operand *o) {
    if (o->value == boxes->value || !o->shape.rank || !boxes->shape.rank) return boxes->axis;
    const int64_t candidates = boxes->shape.dims[boxes->axis == LAST_AXIS ? 1 : 2];
    if (o->shape.rank != 3 || o->shape.dims[2] != candidates) return LAST_AXIS;
    return o->shape.dims[1] == candidates ? boxes->axis : MIDDLE_AXIS;
}

static tc_status check_columns(const operand *o) {
    if (!o->sliced || !o->shape.rank) return TERCEL_OK;
    const int64_t size = o->shape.dims[o->axis];
    const range r = o->columns;
    const int64_t first = r.first < 0 ? r.first + size : r.first;
    const int64_t end = r.end == INT64_MAX ? size : r.end < 0 ? r.end + size : r.end;
    if (first >= 0 && first < end && end <= size) return TERCEL_OK;
    return TC_BAD_EDIT("'%s' is not a part of the %" PRId64 " columns of '%s', which is %s",
                       o->text, size, o->value->name, TC_SHAPE_TEXT(&o->shape));
}

static tc_value *emit_rows(tc_builder *b, const operand *o) {
    tc_value *x = o->value;
    if (o->sliced) x = tc_emit_onnx_slice(b, x, o->axis, o->columns.first, o->columns.end);
    return o->axis == MIDDLE_AXIS ? tc_emit_onnx_transpose(b, x, TC_SHAPE(0, 2, 1)) : x;
}

tc_status tc_find_nms_inputs(tc_edit *edit, const tercel_nms_spec *spec, tc_value *inputs[3]) {
    const char *const texts[] = {[TC_NMS_BOXES] = spec->boxes,
                                 [TC_NMS_SCORES] = spec->scores,
                                 [TC_NMS_ANCHORS] = spec->anchors};
    const size_t count = spec->anchors ? 3 : 2;
    tc_graph *graph = edit->document.graph;
    tc_inference inference;
    operand operands[3], *boxes = &operands[TC_NMS_BOXES];
    TC_TRY(tc_infer_graph(&inference, &edit->scratch, graph, TC_SMALL_STAND_INS));
    for (size_t i = 0; i < count; i++)
        TC_TRY(find_operand(edit, &inference, texts[i], &operands[i]));
    if (!boxes->axis)
        boxes->axis = boxes->sliced ? axis_of_columns(&inference, boxes)
                                    : axis_of_whole_boxes(boxes, &operands[TC_NMS_SCORES]);
    if (!boxes->axis) return refuse_layout(boxes);
    tc_builder b = {.graph = graph, .name = "nms", .opset = tc_opset_version(&edit->document, "")};
    for (size_t i = 0; i < count; i++) {
        operand *o = &operands[i];
        if (!o->axis) o->axis = axis_beside(boxes, o);
        TC_TRY(check_columns(o));
        inputs[i] = emit_rows(&b, o);
    }
    return b.status;
}
