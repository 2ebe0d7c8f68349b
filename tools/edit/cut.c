/* Chooses a graph's inputs and outputs. */
#include "engine/passes/passes.h"
#include "tools/edit/inference.h"

#include <string.h>

static tc_status find_all(tc_edit *edit, tc_specs specs, tc_value ***values) {
    TC_NEW(*values, &edit->scratch, specs.count);
    for (size_t i = 0; i < specs.count; i++) {
        const char *name = specs.items[i].name;
        if (!name) return TC_BAD_EDIT("a tensor has no name");
        TC_TRY(tc_find_value(edit->document.graph, name, &(*values)[i]));
        for (size_t k = 0; k < i; k++)
            if ((*values)[k] == (*values)[i]) return TC_BAD_EDIT("'%s' is named twice", name);
    }
    return TERCEL_OK;
}

tc_status tc_edit_add_outputs(tc_edit *edit, tc_specs outputs) {
    tc_graph *graph = edit->document.graph;
    tc_value **added;
    TC_LIST(tc_value *) all = {0};
    TC_TRY(find_all(edit, outputs, &added));
    TC_TRY(tc_declare_inferred(edit, added, outputs.items, outputs.count));
    for (size_t i = 0; i < graph->sink->input_count; i++)
        TC_PUSH(&edit->scratch, &all, graph->sink->inputs[i]);
    for (size_t i = 0; i < outputs.count; i++)
        if (!tc_is_output(graph, added[i])) TC_PUSH(&edit->scratch, &all, added[i]);
    return tc_node_set_inputs(graph, graph->sink, all.items, all.count);
}

/* The old value may live on, as a spare output of a node that is still needed. */
static tc_status detach(tc_graph *graph, tc_value **value) {
    tc_value *input = tc_value_create(graph, (*value)->name);
    TC_TRY_MEMORY(input);
    tc_take_identity(input, *value);
    tc_value_replace(*value, input);
    *value = input;
    return TERCEL_OK;
}

static tc_status list_inputs(tc_graph *graph, tc_value *const *chosen, size_t count) {
    tc_value *const *old = graph->inputs.items;
    const size_t old_count = graph->inputs.count;
    graph->inputs.items = NULL;
    graph->inputs.count = graph->inputs.capacity = 0;
    for (size_t i = 0; i < count; i++) {
        if (chosen[i]->use_count == 0)
            return TC_BAD_EDIT("no output depends on '%s'", chosen[i]->name);
        TC_PUSH(graph->pool, &graph->inputs, chosen[i]);
    }
    for (size_t i = 0; i < old_count; i++)
        if (old[i]->use_count) TC_PUSH(graph->pool, &graph->inputs, old[i]);
    return TERCEL_OK;
}

/* Some exporters declare an output of unknown rank as a scalar, which ONNX's checker refuses. */
static tc_status correct_false_scalars(tc_edit *edit) {
    const tc_node *sink = edit->document.graph->sink;
    for (size_t i = 0; i < sink->input_count; i++) {
        tc_value *output = sink->inputs[i];
        const tercel_port *declared = output->declared;
        if (!output->producer || !declared || !declared->has_shape || declared->rank > 0 ||
            declared->optional || !tc_type_is(declared->type, TC_ELEMENTS))
            continue;
        output->declared = NULL;
        const tc_status status = tc_declare_inferred(edit, &output, NULL, 1);
        if (status == TERCEL_ERROR_MEMORY) return status;
        if (status != TERCEL_OK) output->declared = declared;
    }
    return TERCEL_OK;
}

static bool any_is_given(tc_specs specs) {
    for (size_t i = 0; i < specs.count; i++)
        if (specs.items[i].type || specs.items[i].has_shape) return true;
    return false;
}

/* Shapes that the user gave must suit the nodes, and decide those of the outputs. */
static tc_status follow_given_inputs(tc_edit *edit, tc_specs outputs) {
    const tc_graph *graph = edit->document.graph;
    tc_inference inference;
    TC_TRY(tc_infer_graph(&inference, &edit->scratch, graph, TC_SMALL_STAND_INS));
    if (inference.culprit && !tc_inference_is_guessing(&inference))
        return tc_inference_fail(&inference);
    return tc_declare_inferred(edit, graph->sink->inputs, outputs.count ? outputs.items : NULL,
                               graph->sink->input_count);
}

/* Splits the specs in two: what the inputs are declared with, and the changes of fixed sizes, which
 * the graph is checked for as in any other change of size. */
static tc_status set_resizing_aside(tc_edit *edit, tc_value *const *values, tc_specs *inputs,
                                    tc_specs *resized) {
    tercel_tensor_spec *first = tc_pool_copy(&edit->scratch, inputs->items, inputs->count,
                                             sizeof *first),
                       *later;
    tc_inference inference;
    TC_TRY_MEMORY(first);
    TC_NEW(later, &edit->scratch, inputs->count);
    TC_TRY(tc_infer_graph(&inference, &edit->scratch, edit->document.graph, TC_SMALL_STAND_INS));
    *resized = (tc_specs){.items = later};
    for (size_t i = 0; i < inputs->count; i++) {
        const tc_tensor *old = tc_inferred(&inference, values[i]);
        if (!old || !first[i].has_shape || first[i].rank != (size_t)old->shape.rank ||
            tc_depends_on_stand_in(&inference, values[i]))
            continue;
        int64_t *sizes = tc_pool_copy(&edit->scratch, first[i].shape, first[i].rank, sizeof *sizes);
        TC_TRY_MEMORY(sizes);
        for (size_t k = 0; k < first[i].rank; k++)
            if (sizes[k] > 0) sizes[k] = old->shape.dims[k];
        if (memcmp(sizes, first[i].shape, first[i].rank * sizeof *sizes) != 0)
            later[resized->count++] = first[i];
        first[i].shape = sizes;
    }
    inputs->items = first;
    return TERCEL_OK;
}

tc_status tc_edit_cut(tc_edit *edit, tc_specs inputs, tc_specs outputs) {
    tc_graph *graph = edit->document.graph;
    tc_value **starts, **ends;
    TC_TRY(find_all(edit, inputs, &starts));
    TC_TRY(find_all(edit, outputs, &ends));
    tc_specs resized = {0};
    if (any_is_given(inputs)) TC_TRY(set_resizing_aside(edit, starts, &inputs, &resized));
    if (inputs.count) TC_TRY(tc_declare_inferred(edit, starts, inputs.items, inputs.count));
    if (outputs.count) TC_TRY(tc_node_set_inputs(graph, graph->sink, ends, outputs.count));
    TC_TRY(correct_false_scalars(edit));
    /* Until the cut, more is known of the outputs; unless the inputs change, or fill a gap. */
    const bool given = any_is_given(inputs);
    if (!given) TC_TRY(tc_declare_inferred(edit, ends, outputs.items, outputs.count));
    for (size_t i = 0; i < inputs.count; i++) TC_TRY(detach(graph, &starts[i]));
    TC_TRY(tc_remove_dead_nodes(graph, NULL));
    TC_TRY(list_inputs(graph, starts, inputs.count));
    if (resized.count) {
        TC_TRY(tc_declare_inferred(edit, graph->sink->inputs, outputs.count ? outputs.items : NULL,
                                   graph->sink->input_count));
        TC_TRY(tc_edit_set_shapes(edit, resized));
    }
    return given ? follow_given_inputs(edit, outputs) : TERCEL_OK;
}
