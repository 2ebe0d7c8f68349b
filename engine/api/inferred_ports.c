/* Completes the outputs' ports. The shape rules take only concrete shapes, so the graph is shaped
 * a few times, with other stand-ins for the free sizes. A size that never changes is fixed, and one
 * that always equals a free size of an input takes its name. */
#include "engine/api/handles.h"
#include "engine/graph/inference.h"

#include <string.h>

/* The last is tiny, to show a size that is only capped. Many networks cannot take it. */
enum { TRIALS = 3, NEEDED_TRIALS = 2 };

typedef struct trials {
    const tc_graph *graph;
    tc_inference of[TRIALS];
    int count;
} trials;

/* Free sizes of one name get one stand-in. Sides are multiples of every usual stride. */
static int64_t stand_in(const tc_graph *graph, size_t input, size_t axis, int trial) {
    static const int64_t batches[TRIALS] = {2, 3, 1}, sides[TRIALS] = {256, 448, 32};
    const char *name = graph->inputs.items[input]->declared->dim_names[axis];
    int64_t earlier = 0;
    for (size_t i = 0; *name && i <= input; i++) {
        const tercel_port *port = graph->inputs.items[i]->declared;
        for (size_t k = 0; k < port->rank; k++) {
            if (port->shape[k] >= 0) continue;
            if (strcmp(port->dim_names[k], name) == 0)
                return k == 0 ? batches[trial] + earlier : sides[trial] + 64 * earlier * !trial;
            earlier++;
        }
    }
    return axis == 0 ? batches[trial] : sides[trial];
}

/* Sets `varies` if any input has a free size. */
static tc_status run_trial(trials *t, tc_pool *pool, bool *varies) {
    tc_inference *inference = &t->of[t->count];
    TC_TRY(tc_inference_start(inference, pool, t->graph, TC_SMALL_STAND_INS));
    for (size_t i = 0; i < t->graph->inputs.count; i++) {
        const tc_value *input = t->graph->inputs.items[i];
        const tc_fact *fact = &inference->facts[input->id];
        *varies |= fact->varies;
        for (size_t axis = 0; fact->varies && axis < input->declared->rank; axis++)
            if (input->declared->shape[axis] < 0)
                fact->shaped->tensor.shape.dims[axis] = stand_in(t->graph, i, axis, t->count);
        if (fact->varies && tc_tensor_check(&fact->shaped->tensor, INT64_MAX) != TERCEL_OK)
            inference->facts[input->id].shaped = NULL;
    }
    t->count++;
    TC_FOR_NODES (node, t->graph) TC_TRY(tc_infer_node(inference, node));
    return TERCEL_OK;
}

/* Whether that axis of `value` is, in every trial that reached it, that axis of `other` or else
 * what it was in the first. */
static bool always_equals(const trials *t, const tc_value *value, size_t axis,
                          const tc_value *other, size_t other_axis) {
    const tc_tensor *first = tc_inferred(&t->of[0], value);
    for (int trial = 0; trial < t->count; trial++) {
        const tc_tensor *own = tc_inferred(&t->of[trial], value);
        const tc_tensor *model = other ? tc_inferred(&t->of[trial], other) : first;
        if (!own && trial >= NEEDED_TRIALS) continue;
        if (!own || !model || own->shape.rank != first->shape.rank ||
            own->shape.dims[axis] != model->shape.dims[other_axis])
            return false;
    }
    return true;
}

static const char *find_name(const trials *t, const tc_value *value, size_t axis) {
    for (size_t i = 0; i < t->graph->inputs.count; i++) {
        const tc_value *input = t->graph->inputs.items[i];
        for (size_t k = 0; k < input->declared->rank; k++)
            if (*input->declared->dim_names[k] && always_equals(t, value, axis, input, k))
                return input->declared->dim_names[k];
    }
    return "";
}

static bool is_open(const tercel_port *port) {
    if (port->optional || tc_type_is(port->type, TC_CONTAINERS)) return false;
    for (size_t axis = 0; axis < port->rank; axis++)
        if (port->shape[axis] < 0) return true;
    return !port->has_shape || !port->type;
}

/* What the file has declared stays, unless a free size turns out to be fixed. */
static tc_status complete(const trials *t, const tc_value *value, tercel_port *port) {
    const tc_tensor *found = tc_inferred(&t->of[0], value);
    if (!found || !tc_type_is(found->type, TC_ELEMENTS)) return TERCEL_OK;
    const size_t rank = (size_t)found->shape.rank;
    if (port->has_shape && port->rank != rank) return TERCEL_OK;
    int64_t *sizes;
    const char **names;
    TC_NEW(sizes, t->graph->pool, rank);
    TC_NEW(names, t->graph->pool, rank);
    for (size_t axis = 0; axis < rank; axis++) {
        sizes[axis] = port->has_shape ? port->shape[axis] : -1;
        if (sizes[axis] < 0 && always_equals(t, value, axis, NULL, axis))
            sizes[axis] = found->shape.dims[axis];
        names[axis] = port->has_shape && sizes[axis] < 0 ? port->dim_names[axis] : "";
        if (sizes[axis] < 0 && !*names[axis]) names[axis] = find_name(t, value, axis);
    }
    if (!port->type) port->type = port->element_type = found->type;
    port->has_shape = true;
    port->rank = rank;
    port->shape = sizes;
    port->dim_names = names;
    return TERCEL_OK;
}

static tc_status infer(const tc_graph *graph, const tc_ports *ports, tc_pool *scratch) {
    trials t = {.graph = graph};
    bool varies = false;
    for (size_t i = 0; i < ports->output_count; i++) {
        if (!is_open(ports->outputs[i])) continue;
        while (t.count < (varies ? TRIALS : 1)) TC_TRY(run_trial(&t, scratch, &varies));
        TC_TRY(complete(&t, graph->sink->inputs[i], (tercel_port *)ports->outputs[i]));
    }
    return TERCEL_OK;
}

tc_status tc_infer_ports(const tc_graph *graph, const tc_ports *ports) {
    tc_pool scratch = {.allocator = graph->settings->allocator};
    const tc_status status = infer(graph, ports, &scratch);
    tc_pool_free(&scratch);
    return status;
}
