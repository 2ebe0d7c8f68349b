/* With batching, Triton's `dims` leave axis 0 out. */
#include "serving/triton/ports.h"

#include "serving/triton/translate.h"

#include <string.h>

typedef struct side {
    const char *kind; /* "input" or "output", which is also the configuration's key */
    const tercel_port *const *ports;
    size_t count;
    json_t *entries;
    json_int_t most_rows; /* 0 without batching */
} side;

static side side_of(const json_t *config, const tercel_graph_info *graph, bool inputs) {
    const char *kind = inputs ? "input" : "output";
    return (side){.kind = kind,
                  .ports = inputs ? graph->inputs : graph->outputs,
                  .count = inputs ? graph->input_count : graph->output_count,
                  .entries = json_object_get(config, kind),
                  .most_rows = json_integer_value(json_object_get(config, "max_batch_size"))};
}

static triton_error check_type(const side *s, const tercel_port *port) {
    TC_DEMAND(tc_triton_type_name(port->type), TRITON_UNSUPPORTED,
              "%s '%s' is %s, but the backend carries only numeric and bool tensors", s->kind,
              port->name, tercel_type_name(port->type));
    return NULL;
}

static triton_error add_entry(const side *s, const tercel_port *port) {
    TC_DEMAND(port->type && port->has_shape, TRITON_BAD_ARGUMENT,
              "the model leaves the type or rank of %s '%s' open: list the %ss in config.pbtxt",
              s->kind, port->name, s->kind);
    TC_PASS(check_type(s, port));
    json_t *entry = json_pack("{ss ss+ s[]}", "name", port->name, "data_type", "TYPE_",
                              tc_triton_type_name(port->type), "dims");
    TC_DEMAND(json_array_append_new(s->entries, entry) == 0, TRITON_BAD_ARGUMENT,
              "%s '%s' cannot be listed", s->kind, port->name);
    json_t *dims = json_object_get(entry, "dims");
    for (size_t axis = s->most_rows > 0; axis < port->rank; axis++)
        TC_DEMAND_MEMORY(json_array_append_new(dims, json_integer(port->shape[axis])) == 0);
    if (json_array_size(dims) > 0) return NULL;
    /* Triton wants at least one axis on the wire. Without batching it cannot even reshape to none,
     * so then tensors.c does that. */
    TC_DEMAND_MEMORY(json_array_append_new(dims, json_integer(1)) == 0);
    if (s->most_rows > 0)
        TC_DEMAND_MEMORY(json_object_set_new(entry, "reshape", json_pack("{s[]}", "shape")) == 0);
    return NULL;
}

static triton_error complete(side s) {
    if (json_array_size(s.entries) > 0) return NULL;
    for (size_t i = 0; i < s.count; i++) TC_PASS(add_entry(&s, s.ports[i]));
    return NULL;
}

triton_error tc_complete_ports(json_t *config, const tercel_graph_info *graph) {
    TC_PASS(complete(side_of(config, graph, true)));
    return complete(side_of(config, graph, false));
}

static const char *text_of(const json_t *entry, const char *key) {
    const char *text = json_string_value(json_object_get(entry, key));
    return text ? text : "";
}

static triton_error check_entry(const side *s, const json_t *entry) {
    const char *name = text_of(entry, "name"), *type = text_of(entry, "data_type");
    const tercel_port *port = NULL;
    for (size_t i = 0; i < s->count; i++)
        if (strcmp(s->ports[i]->name, name) == 0) port = s->ports[i];
    TC_DEMAND(port, TRITON_BAD_ARGUMENT, "the model has no %s '%s'", s->kind, name);
    if (!port->type) return NULL;
    TC_PASS(check_type(s, port));
    const char *wanted = tc_triton_type_name(port->type), *suffix = strchr(type, '_');
    TC_DEMAND(suffix && strcmp(suffix + 1, wanted) == 0, TRITON_BAD_ARGUMENT,
              "%s '%s' is TYPE_%s in the model, not %s", s->kind, name, wanted, type);
    return NULL;
}

static triton_error check_entries(const side *s) {
    for (size_t i = 0; i < json_array_size(s->entries); i++)
        TC_PASS(check_entry(s, json_array_get(s->entries, i)));
    return NULL;
}

static bool takes_batches(const tercel_port *port, json_int_t most_rows) {
    if (most_rows == 0 || !port->has_shape) return true;
    return port->rank > 0 && (port->shape[0] < 0 || (port->shape[0] == 1 && most_rows == 1));
}

triton_error tc_check_ports(const json_t *config, const tercel_graph_info *graph) {
    const side inputs = side_of(config, graph, true), outputs = side_of(config, graph, false);
    TC_PASS(check_entries(&inputs));
    TC_PASS(check_entries(&outputs));
    TC_DEMAND(json_array_size(inputs.entries) == inputs.count, TRITON_BAD_ARGUMENT,
              "the model has %zu inputs, but config.pbtxt lists %zu", inputs.count,
              json_array_size(inputs.entries));
    for (size_t i = 0; i < inputs.count; i++)
        TC_DEMAND(takes_batches(inputs.ports[i], inputs.most_rows), TRITON_BAD_ARGUMENT,
                  "axis 0 of input '%s' is not free, so max_batch_size must be 0",
                  inputs.ports[i]->name);
    return NULL;
}
