/* Changes the sizes of inputs, in steps (resizing.h). A size that the file leaves free is only
 * declared, since the model takes any. */
#include "tools/edit/resizing.h"

#include <inttypes.h>
#include <string.h>

/* Where inference does not reach an output, its declared sizes can no longer be trusted. */
tc_status tc_redeclare_outputs(tc_edit *edit, bool fixed_sizes_changed) {
    tc_graph *graph = edit->document.graph;
    for (size_t i = 0; fixed_sizes_changed && i < graph->sink->input_count; i++)
        if (graph->sink->inputs[i]->producer) TC_TRY(tc_free_sizes(graph, graph->sink->inputs[i]));
    return tc_declare_inferred(edit, graph->sink->inputs, NULL, graph->sink->input_count);
}

static tc_status unchanged_shapes(tc_edit *edit, tc_shape **shapes) {
    const size_t count = edit->document.graph->inputs.count;
    TC_NEW(*shapes, &edit->scratch, count);
    for (size_t i = 0; i < count; i++) (*shapes)[i].rank = -1;
    return TERCEL_OK;
}

/* `shapes` is by input, and has a negative rank for one that stays. */
typedef struct request {
    tc_edit *edit;
    const tc_shape *shapes;
    bool is_batch; /* axis 0 is the batch, whatever it looks like */
} request;

/* A change of one axis. `from` is negative for a free size. */
typedef struct change {
    int axis;
    int64_t from, to;
} change;

static change change_at(const request *q, size_t input, int axis) {
    const tercel_port *port = q->edit->document.graph->inputs.items[input]->declared;
    return (change){.axis = axis,
                    .from = port->has_shape ? port->shape[axis] : -1,
                    .to = q->shapes[input].dims[axis]};
}

typedef bool change_test(change c, change like);

static bool is_free_side(change c, change like TC_UNUSED) {
    return c.axis > 0 && c.from < 0;
}

static bool is_same_batch(change c, change like) {
    return c.axis == 0 && c.from == like.from && c.to == like.to;
}

static bool has_same_ratio(change c, change like) {
    return c.from > 0 && (double)c.from * (double)like.to == (double)like.from * (double)c.to;
}

/* The inputs' shapes with only those changes made that pass the test. */
static tc_status shapes_after(const request *q, change_test *passes, change like,
                              tc_shape **shapes) {
    TC_TRY(unchanged_shapes(q->edit, shapes));
    for (size_t i = 0; i < q->edit->document.graph->inputs.count; i++) {
        tc_shape shape = q->shapes[i];
        for (int k = 0; k < shape.rank; k++) {
            const change c = change_at(q, i, k);
            if (passes(c, like))
                (*shapes)[i].rank = shape.rank;
            else
                shape.dims[k] = c.from;
        }
        if ((*shapes)[i].rank >= 0) (*shapes)[i] = shape;
    }
    return TERCEL_OK;
}

/* Whether the outputs that share the name of the input's free batch have the batch's size. */
static bool outputs_hold_batch(const tc_inference *inference, const tercel_port *input,
                               int64_t batch) {
    const tc_node *sink = inference->graph->sink;
    for (size_t i = 0; input->has_shape && *input->dim_names[0] && i < sink->input_count; i++) {
        const tercel_port *port = sink->inputs[i]->declared;
        const tc_tensor *output = tc_inferred(inference, sink->inputs[i]);
        if (port && output && port->rank && output->shape.rank && port->shape[0] < 0 &&
            strcmp(port->dim_names[0], input->dim_names[0]) == 0 && output->shape.dims[0] != batch)
            return false;
    }
    return true;
}

/* A batch that was made free by hand may still be hard-coded inside. */
static tc_status fix_free_batch(const request *q, size_t input, int64_t batch,
                                const tc_shape *shapes) {
    tc_graph *graph = q->edit->document.graph, *trial;
    tc_inference inference;
    TC_TRY(tc_graph_copy_to(&q->edit->scratch, graph->settings, graph, &trial));
    TC_TRY(tc_redeclare_inputs(trial, shapes));
    TC_TRY(tc_infer_graph(&inference, &q->edit->scratch, trial, TC_SMALL_STAND_INS));
    const bool takes_it =
        !inference.culprit &&
        outputs_hold_batch(&inference, graph->inputs.items[input]->declared, batch);
    if (takes_it || batch == 1) return tc_redeclare_inputs(graph, shapes);
    return tc_resize_in_step(q->edit, (tc_resize_step){.old_batch = 1, .new_batch = batch}, shapes);
}

/* The batch changes alone, since it is followed by its factor rather than by its axis. Other axes
 * change together only if in one ratio: height and width could otherwise make up for each other,
 * and a flattened grid for the old map would fit the new one. */
static tc_status make_change(const request *q, size_t input, change c) {
    enum { PICTURE_RANK = 4 };
    const bool is_batch =
        c.axis == 0 && (q->is_batch || c.from <= 1 || q->shapes[input].rank >= PICTURE_RANK);
    tc_shape *shapes;
    TC_TRY(shapes_after(q, is_batch ? is_same_batch : has_same_ratio, c, &shapes));
    if (c.from <= 0 && is_batch) return fix_free_batch(q, input, c.to, shapes);
    const tc_resize_step step = {.old_batch = is_batch ? c.from : 0,
                                 .new_batch = is_batch ? c.to : 0};
    return tc_resize_in_step(q->edit, step, shapes);
}

static tc_status make_changes(const request *q, bool *fixed_sizes_changed) {
    tc_graph *graph = q->edit->document.graph;
    tc_shape *shapes;
    tc_inference inference;
    TC_TRY(shapes_after(q, is_free_side, (change){0}, &shapes));
    TC_TRY(tc_redeclare_inputs(graph, shapes));
    for (int axis = 0; axis < TC_MAX_RANK; axis++)
        for (size_t i = 0; i < graph->inputs.count; i++) {
            if (axis >= q->shapes[i].rank) continue;
            const change c = change_at(q, i, axis);
            *fixed_sizes_changed |= c.from >= 0 && c.from != c.to;
            if (c.from != c.to) TC_TRY(make_change(q, i, c));
        }
    TC_TRY(tc_redeclare_inputs(graph, q->shapes));
    TC_TRY(tc_infer_graph(&inference, &q->edit->scratch, graph, TC_SMALL_STAND_INS));
    return inference.culprit && !tc_inference_is_guessing(&inference)
               ? tc_inference_fail(&inference)
               : TERCEL_OK;
}

static tc_status change_shapes(const request *q) {
    bool fixed_sizes_changed = false;
    const tc_status status = make_changes(q, &fixed_sizes_changed);
    if (status == TERCEL_OK) return tc_redeclare_outputs(q->edit, fixed_sizes_changed);
    tc_message_prefix("the model cannot take the new size");
    if (status == TERCEL_ERROR_INVALID) tc_message_append("; export the model again at that size");
    return status;
}

tc_status tc_shapes_with_batch(tc_edit *edit, int64_t batch, tc_shape **shapes) {
    const tc_graph *graph = edit->document.graph;
    size_t first;
    TC_TRY(tc_find_input(graph, NULL, &first));
    const tercel_port *leader = graph->inputs.items[first]->declared;
    if (leader->rank == 0) return TC_BAD_EDIT("input '%s' declares no batch axis", leader->name);
    TC_TRY(unchanged_shapes(edit, shapes));
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const tercel_port *port = graph->inputs.items[i]->declared;
        if (port->rank == 0 || port->shape[0] != leader->shape[0]) continue;
        TC_TRY(tc_shape_from(port->shape, port->rank, &(*shapes)[i]));
        (*shapes)[i].dims[0] = batch;
    }
    return TERCEL_OK;
}

tc_status tc_edit_set_batch(tc_edit *edit, int64_t batch) {
    tc_shape *shapes;
    if (batch < 1) return TC_BAD_EDIT("the batch must be at least 1, but is %" PRId64, batch);
    TC_TRY(tc_shapes_with_batch(edit, batch, &shapes));
    return change_shapes(&(request){.edit = edit, .shapes = shapes, .is_batch = true});
}

static tc_status read_shape(const tercel_tensor_spec *spec, const tercel_port *port,
                            tc_shape *shape) {
    if (!spec->has_shape) return TC_BAD_EDIT("no shape is given");
    if (port->has_shape && port->rank != spec->rank)
        return TC_BAD_EDIT("it has %zu axes, but the new shape has %zu", port->rank, spec->rank);
    TC_TRY(tc_shape_from(spec->shape, spec->rank, shape));
    for (int k = 0; k < shape->rank; k++)
        if (shape->dims[k] < 1 && !(port->has_shape && port->shape[k] == shape->dims[k]))
            return TC_BAD_EDIT("each new size must be at least 1");
    return TERCEL_OK;
}

tc_status tc_edit_set_shapes(tc_edit *edit, tc_specs inputs) {
    const tc_graph *graph = edit->document.graph;
    tc_shape *shapes;
    TC_TRY(unchanged_shapes(edit, &shapes));
    for (size_t i = 0; i < inputs.count; i++) {
        size_t index;
        TC_TRY(tc_find_input(graph, inputs.items[i].name, &index));
        const tc_value *input = graph->inputs.items[index];
        TC_TRY_IN(read_shape(&inputs.items[i], input->declared, &shapes[index]), "input '%s'",
                  input->name);
    }
    return change_shapes(&(request){.edit = edit, .shapes = shapes});
}
