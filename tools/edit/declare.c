/* Gives inputs and outputs their types and shapes. A size counts as fixed if it is the same under
 * two different stand-ins for the free ones. */
#include "tools/edit/inference.h"

#include <string.h>

typedef struct inference {
    tc_edit *edit;
    tc_inference small, large;
    const char *batch_name;
} inference;

tc_status tc_shape_from(const int64_t *sizes, size_t rank, tc_shape *shape) {
    *shape = (tc_shape){0};
    for (size_t i = 0; i < rank; i++) TC_TRY(tc_shape_append(shape, TC_MAX(sizes[i], -1)));
    return TERCEL_OK;
}

tc_status tc_declare(tc_graph *graph, tc_value *value, tercel_type type, const tc_shape *shape,
                     const char *const *dim_names) {
    if (!tc_type_is(type, TC_ELEMENTS))
        return TC_UNSUPPORTED("'%s' must be a tensor, but its type is %s", value->name,
                              tc_type_name(type));
    const size_t rank = (size_t)shape->rank;
    const int64_t *sizes = tc_pool_copy(graph->pool, shape->dims, rank, sizeof *sizes);
    const char **names;
    tercel_port *port;
    TC_TRY_MEMORY(sizes);
    TC_NEW(names, graph->pool, rank);
    TC_NEW(port, graph->pool, 1);
    for (size_t i = 0; i < rank; i++)
        names[i] = sizes[i] < 0 && dim_names && dim_names[i] ? dim_names[i] : "";
    *port = (tercel_port){.name = value->name,
                          .type = type,
                          .element_type = type,
                          .has_shape = true,
                          .rank = rank,
                          .shape = sizes,
                          .dim_names = names,
                          .producer = "",
                          .producer_name = ""};
    value->declared = port;
    return TERCEL_OK;
}

/* Keeps the type, and the names of free sizes. */
static tc_status redeclare(tc_graph *graph, tc_value *value, const tc_shape *shape) {
    const tercel_port *port = value->declared;
    const bool same_rank = port->rank == (size_t)shape->rank;
    return tc_declare(graph, value, port->type, shape, same_rank ? port->dim_names : NULL);
}

tc_status tc_free_sizes(tc_graph *graph, tc_value *value) {
    const tercel_port *port = value->declared;
    if (!port || !port->has_shape || port->optional || !tc_type_is(port->type, TC_ELEMENTS))
        return TERCEL_OK;
    tc_shape shape = {.rank = (int)port->rank};
    for (int k = 0; k < shape.rank; k++) shape.dims[k] = -1;
    return redeclare(graph, value, &shape);
}

tc_status tc_redeclare_inputs(tc_graph *graph, const tc_shape *shapes) {
    for (size_t i = 0; i < graph->inputs.count; i++)
        if (shapes[i].rank >= 0) TC_TRY(redeclare(graph, graph->inputs.items[i], &shapes[i]));
    return TERCEL_OK;
}

/* The name that every free axis 0 of the inputs has, or "". */
static const char *batch_name(const tc_graph *graph) {
    const char *name = NULL;
    for (size_t i = 0; i < graph->inputs.count; i++) {
        const tercel_port *port = graph->inputs.items[i]->declared;
        if (port->rank == 0 || port->shape[0] >= 0) continue;
        if (name && strcmp(name, port->dim_names[0]) != 0) return "";
        name = port->dim_names[0];
    }
    return name ? name : "";
}

static bool is_complete(const tercel_port *port) {
    return port && (tc_type_is(port->type, TC_CONTAINERS) || port->optional ||
                    (port->type && port->has_shape));
}

static bool is_given(const tercel_tensor_spec *spec) {
    return spec && spec->type && spec->has_shape;
}

static void free_sizes(const inference *in, const tc_value *value, tc_shape *shape,
                       const char **names) {
    const bool inferred = tc_inferred(&in->small, value);
    if (inferred && !tc_depends_on_stand_in(&in->small, value)) return;
    const tc_tensor *large = inferred ? tc_inferred(&in->large, value) : NULL;
    for (int i = 0; i < shape->rank; i++) {
        const int64_t other = large && large->shape.rank == shape->rank ? large->shape.dims[i] : -1;
        if (shape->dims[i] == 1 && other == 2) names[i] = in->batch_name;
        if (shape->dims[i] != other) shape->dims[i] = -1;
    }
}

/* `sample` has the type and rank, unless the spec gives both or the file has declared them. */
static tc_status declare_one(const inference *in, tc_value *value, const tercel_tensor_spec *spec,
                             const tc_tensor *sample) {
    const char *names[TC_MAX_RANK] = {0};
    const tercel_port *old = value->declared;
    tc_tensor result = sample ? *sample : (tc_tensor){0};
    const bool keep_old = is_complete(old) && (!sample || !value->producer);
    if (keep_old && !(spec && (spec->type || spec->has_shape))) return TERCEL_OK;
    if (keep_old) {
        result.type = old->type;
        TC_TRY(tc_shape_from(old->shape, old->rank, &result.shape));
    } else {
        free_sizes(in, value, &result.shape, names);
    }
    for (size_t i = 0; old && old->rank == (size_t)result.shape.rank && i < old->rank; i++)
        if (*old->dim_names[i]) names[i] = old->dim_names[i];
    if (spec && spec->type) result.type = spec->type;
    if (spec && spec->has_shape) TC_TRY(tc_shape_from(spec->shape, spec->rank, &result.shape));
    return tc_declare(in->edit->document.graph, value, result.type, &result.shape, names);
}

tc_status tc_declare_inferred(tc_edit *edit, tc_value *const *values,
                              const tercel_tensor_spec *specs, size_t count) {
    const tc_graph *graph = edit->document.graph;
    inference in = {edit, .batch_name = batch_name(graph)};
    TC_LIST(tc_value *) hidden = {0};
    tc_tensor *seen;
    TC_TRY(tc_infer_graph(&in.small, &edit->scratch, graph, TC_SMALL_STAND_INS));
    TC_TRY(tc_infer_graph(&in.large, &edit->scratch, graph, TC_LARGE_STAND_INS));
    for (size_t i = 0; i < count; i++)
        if (!tc_inferred(&in.small, values[i]) && !is_complete(values[i]->declared) &&
            !is_given(specs ? &specs[i] : NULL))
            TC_PUSH(&edit->scratch, &hidden, values[i]);
    TC_NEW(seen, &edit->scratch, hidden.count);
    if (hidden.count)
        TC_TRY_IN(tc_observe(edit, hidden.items, hidden.count, seen),
                  "the type and shape of '%s' must be given, as they cannot be inferred",
                  hidden.items[0]->name);
    for (size_t i = 0, next = 0; i < count; i++) {
        const bool observed = next < hidden.count && hidden.items[next] == values[i];
        TC_TRY(declare_one(&in, values[i], specs ? &specs[i] : NULL,
                           observed ? &seen[next++] : tc_inferred(&in.small, values[i])));
    }
    return TERCEL_OK;
}

tc_status tc_edit_complete_outputs(tc_edit *edit) {
    const tc_node *sink = edit->document.graph->sink;
    TC_LIST(tc_value *) lacking = {0};
    for (size_t i = 0; i < sink->input_count; i++)
        if (!is_complete(sink->inputs[i]->declared))
            TC_PUSH(&edit->scratch, &lacking, sink->inputs[i]);
    return lacking.count ? tc_declare_inferred(edit, lacking.items, NULL, lacking.count)
                         : TERCEL_OK;
}
