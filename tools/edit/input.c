/* Puts a change of type, normalisation and a change of layout in front of an input. */
#include "engine/graph/onnx_shorthand.h"
#include "parser/notes.h"
#include "tools/edit/inference.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum { MOST_COLOURS = 4, FIRST_BROADCASTING_OPSET = 7 };

static const tc_shape to_first = {4, {0, 3, 1, 2}}, to_last = {4, {0, 2, 3, 1}};

static bool could_be_channels(int64_t size, size_t count) {
    return count > 1 ? size == (int64_t)count : size >= 1 && size <= MOST_COLOURS;
}

/* Where the sizes do not tell, the input is taken to be in the layout that was not asked for. */
static bool has_channels_last(const tercel_port *port, const tercel_input_form *form) {
    const size_t count = TC_MAX(form->mean_count, form->scale_count);
    const bool first = could_be_channels(port->shape[1], count);
    const bool last = could_be_channels(port->shape[3], count);
    return first == last ? form->layout == TERCEL_LAYOUT_NCHW : last;
}

static tc_status check_numbers(const char *what, const double *numbers, size_t count,
                               int64_t channels) {
    if (count && !numbers) return TC_BAD_EDIT("the %s is NULL", what);
    if (count > 1 && channels >= 0 && count != (size_t)channels)
        return TC_BAD_EDIT("it has %" PRId64 " channels, but the %s has %zu numbers", channels,
                           what, count);
    for (size_t i = 0; i < count; i++)
        if (!isfinite(numbers[i])) return TC_BAD_EDIT("the %s is not finite", what);
    return TERCEL_OK;
}

static tc_status check_form(const tercel_port *port, const tercel_input_form *form) {
    if (form->layout > TERCEL_LAYOUT_NHWC) return TC_BAD_EDIT("the layout is unknown");
    if (!tc_type_is(port->type, TC_NUMBERS) || !port->has_shape || port->optional)
        return TC_BAD_EDIT("it must be a numeric tensor of known rank");
    if (form->type && !tc_type_is(form->type, TC_FLOATS | TC_INTEGERS))
        return TC_BAD_EDIT("its type cannot become %s", tc_type_name(form->type));
    if (port->rank != 4 && (form->layout || form->mean_count > 1 || form->scale_count > 1))
        return TC_BAD_EDIT("a layout and channels need 4 axes, but it has %zu", port->rank);
    if ((form->mean_count || form->scale_count) && !tc_type_is(port->type, TC_FLOATS))
        return TC_BAD_EDIT("it is %s, so it cannot be normalised", tc_type_name(port->type));
    const int64_t channels =
        port->rank == 4 ? port->shape[has_channels_last(port, form) ? 3 : 1] : 1;
    TC_TRY(check_numbers("mean", form->mean, form->mean_count, channels));
    return check_numbers("scale", form->scale, form->scale_count, channels);
}

static tc_value *apply(tc_builder *b, tc_op_id op, tc_value *x, tercel_type type,
                       const double *numbers, size_t count, bool channels_last) {
    if (count == 0) return x;
    void *data = tc_pool_zeroed(b->graph->pool, count, tc_type_size(type));
    if (data)
        tc_convert(TERCEL_FLOAT64, numbers, type, data, (int64_t)count);
    else
        b->status = TERCEL_ERROR_MEMORY;
    tc_shape shape = TC_SHAPE((int64_t)count, 1, 1);
    if (channels_last || count == 1) shape.rank = count > 1;
    return TC_OP(b, op, x, tc_emit_constant(b, type, shape, data));
}

/* A model that starts by transposing to the new layout need not any more. */
static void skip_transposes(tc_graph *graph, const tc_value *old, const tc_shape *order,
                            tc_value *transposed) {
    TC_FOR_NODES (node, graph) {
        const tc_attribute *perm = tc_node_attribute(node, "perm");
        if (!tc_node_is(node, TC_ONNX_Transpose) || tc_node_input(node, 0) != old ||
            node->output_count != 1 || tc_is_output(graph, node->outputs[0]) || !perm ||
            !perm->ints || perm->count != 4 ||
            memcmp(perm->ints, order->dims, 4 * sizeof(int64_t)) != 0)
            continue;
        tc_value_replace(node->outputs[0], transposed);
        tc_node_remove(graph, node);
    }
}

static tc_status declare_input(tc_graph *graph, tc_value *input, const tercel_port *old,
                               tercel_type type, const tc_shape *order) {
    tc_shape shape;
    const char *names[TC_MAX_RANK];
    TC_TRY(tc_shape_from(old->shape, old->rank, &shape));
    for (int k = 0; k < shape.rank; k++) {
        const int64_t from = order ? order->dims[k] : k;
        shape.dims[k] = old->shape[from];
        names[k] = old->dim_names[from];
    }
    return tc_declare(graph, input, type, &shape, names);
}

/* A quantization annotation describes the old values, so it goes if they change. */
static tc_status move_notes(tc_pool *pool, tc_value *input, const tc_notes *old,
                            const tc_shape *order, bool values_change) {
    if (!old) return TERCEL_OK;
    tc_notes *notes = tc_pool_copy(pool, old, 1, sizeof *old);
    TC_TRY_MEMORY(input->notes = notes);
    for (int k = 0; order && k < order->rank; k++)
        notes->axis_denotations[k] = old->axis_denotations[order->dims[k]];
    if (values_change) notes->quantization.count = 0;
    return TERCEL_OK;
}

static tc_status convert(tc_builder *b, tc_value **slot, const tercel_input_form *form) {
    tc_value *old = *slot, *x = *slot = tc_value_create(b->graph, old->name);
    const tercel_port *port = old->declared;
    TC_TRY_MEMORY(x);
    TC_TRY(check_form(port, form));
    if (tc_is_output(b->graph, old)) return TC_BAD_EDIT("it is an output too");
    const bool was_last = port->rank == 4 && has_channels_last(port, form);
    const bool last = form->layout ? form->layout == TERCEL_LAYOUT_NHWC : was_last;
    const tc_shape *order = last ? &to_last : &to_first;
    const tercel_type type = form->type ? form->type : port->type;
    TC_TRY(declare_input(b->graph, x, port, type, last == was_last ? NULL : order));
    TC_TRY(move_notes(b->graph->pool, x, old->notes, last == was_last ? NULL : order,
                      form->mean_count || form->scale_count));
    x = tc_emit_onnx_convert(b, x, type, port->type);
    x = apply(b, TC_ONNX_Sub, x, port->type, form->mean, form->mean_count, last);
    x = apply(b, TC_ONNX_Mul, x, port->type, form->scale, form->scale_count, last);
    tc_value *restored =
        last == was_last ? x : tc_emit_onnx_transpose(b, x, last ? to_first : to_last);
    TC_TRY(b->status);
    if (last != was_last) skip_transposes(b->graph, old, order, x);
    tc_value_replace(old, restored);
    tc_prune(b->graph, restored->producer);
    return TERCEL_OK;
}

tc_status tc_edit_convert_input(tc_edit *edit, const tercel_input_form *form) {
    tc_graph *graph = edit->document.graph;
    size_t index;
    TC_TRY(tc_find_input(graph, form->name, &index));
    const char *name = graph->inputs.items[index]->name;
    tc_builder b = {.graph = graph,
                    .before = graph->first,
                    .name = name,
                    .opset = tc_opset_version(&edit->document, "")};
    if (b.opset < FIRST_BROADCASTING_OPSET)
        return TC_UNSUPPORTED("changing an input needs opset %d, but the file has %" PRId64,
                              FIRST_BROADCASTING_OPSET, b.opset);
    TC_TRY_IN(convert(&b, &graph->inputs.items[index], form), "input '%s'", name);
    return TERCEL_OK;
}
