/* A model's inputs and outputs as users see them. */
#include "engine/api/handles.h"

#include <inttypes.h>
#include <string.h>

static tc_status describe_output(tc_pool *pool, const tc_value *value,
                                 const tercel_port **described) {
    tercel_port *port = tc_pool_copy(pool, value->declared, 1, sizeof *port);
    TC_TRY_MEMORY(port);
    *described = port;
    while (tc_made_by(value, TC_ONNX_Identity) && tc_node_input(value->producer, 0))
        value = value->producer->inputs[0];
    if (!value->producer) return TERCEL_OK;
    port->producer = value->producer->op_type;
    port->producer_name = value->producer->name;
    while (value->producer->outputs[port->producer_output] != value) port->producer_output++;
    return TERCEL_OK;
}

tc_status tc_list_ports(const tc_graph *graph, tc_ports *ports) {
    *ports =
        (tc_ports){.input_count = graph->inputs.count, .output_count = graph->sink->input_count};
    TC_NEW(ports->inputs, graph->pool, ports->input_count);
    TC_NEW(ports->outputs, graph->pool, ports->output_count);
    for (size_t i = 0; i < ports->input_count; i++)
        ports->inputs[i] = graph->inputs.items[i]->declared;
    for (size_t i = 0; i < ports->output_count; i++)
        TC_TRY(describe_output(graph->pool, graph->sink->inputs[i], &ports->outputs[i]));
    return TERCEL_OK;
}

tc_status tc_find_port(const tercel_port *const *ports, size_t count, const char *kind,
                       const char *name, size_t *index) {
    for (*index = 0; *index < count; ++*index)
        if (strcmp(ports[*index]->name, name) == 0) return TERCEL_OK;
    tc_message_set("the model has no %s '%s'; its %ss are%s", kind, name, kind,
                   count ? "" : " none");
    for (size_t i = 0; i < count; i++) tc_message_append("%s '%s'", i ? "," : "", ports[i]->name);
    return TERCEL_ERROR_ARGUMENT;
}

static bool has_declared_shape(const tc_tensor *tensor, const tercel_port *port) {
    if (!port->has_shape) return true;
    if (port->rank != (size_t)tensor->shape.rank) return false;
    for (size_t i = 0; i < port->rank; i++)
        if (port->shape[i] >= 0 && port->shape[i] != tensor->shape.dims[i]) return false;
    return true;
}

tc_status tc_check_against_port(const tc_tensor *tensor, const tercel_port *port) {
    if (port->optional && tensor->type == TERCEL_UNDEFINED) return TERCEL_OK;
    TC_REQUIRE(tensor->type == port->type || (!port->type && tensor->type),
               "its type must be %s, but is %s", tc_type_name(port->type),
               tc_type_name(tensor->type));
    if (has_declared_shape(tensor, port)) return TERCEL_OK;
    tc_message_set("its shape must be [");
    for (size_t i = 0; i < port->rank; i++) {
        const char *comma = i ? "," : "", *name = port->dim_names[i];
        if (port->shape[i] >= 0)
            tc_message_append("%s%" PRId64, comma, port->shape[i]);
        else
            tc_message_append("%s%s", comma, *name ? name : "?");
    }
    tc_message_append("], but is %s", TC_SHAPE_TEXT(&tensor->shape));
    if (port->rank == (size_t)tensor->shape.rank)
        tc_message_append("; resize it, export the model with free sizes, or change the model's "
                          "with `tercel edit --shapes` or `--batch`");
    return TERCEL_ERROR_INVALID;
}

tc_status tc_side_of(const tercel_model *model, tercel_memory memory, tc_side *side) {
    TC_REQUIRE_ARGUMENT(
        memory == TERCEL_HOST || (memory == TERCEL_DEVICE && model->devices.on[TC_DEVICE]),
        "it must be in host memory, since the model runs on %s", model->devices.main->info.name);
    *side = memory == TERCEL_HOST ? TC_HOST : TC_DEVICE;
    return TERCEL_OK;
}
