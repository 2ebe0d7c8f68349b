/* Writes the nodes as an ONNX model in memory. Its weights are external data that is read where
 * ONNX Runtime has it, which spares a copy, and protobuf's limit of 2 GiB. */
#include "serving/onnxruntime/load.h"

#include "part.pb-c.h"

#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct weight {
    char location[24];
    tercel_string bytes;
} weight;

typedef struct writer {
    tc_arena arena;
    void *weights; /* a tsearch() tree, by location */
    size_t weight_count;
} writer;

/* Makes a message with nothing in it. */
#define START(pointer, w, KIND)                                                                    \
    do {                                                                                           \
        TC_TAKE(pointer, &(w)->arena, 1);                                                          \
        *(pointer) = (__typeof__(*(pointer)))PART__##KIND##__INIT;                                 \
    } while (0)

#define MAKE_ROOM(message, field, w, count)                                                        \
    TC_TAKE((message)->field, &(w)->arena, (message)->n_##field = (count))

static int compare_texts(const void *one, const void *other) {
    return strcmp(one, other);
}

static void keep(void *item) {
    (void)item;
}

/* ---- Tensors --------------------------------------------------------------------------------- */

static ort_status write_tensor(writer *w, const ort_value *value, Part__Tensor **written) {
    tercel_tensor view;
    Part__Tensor *tensor;
    TC_PASS(tc_ort_view(value, &view));
    TC_DEMAND(view.memory == TERCEL_HOST, ORT_NOT_IMPLEMENTED, "a weight is in GPU memory");
    START(tensor, w, TENSOR);
    MAKE_ROOM(tensor, dims, w, view.rank);
    for (size_t axis = 0; axis < view.rank; axis++) tensor->dims[axis] = view.shape[axis];
    tensor->type = (int32_t)view.type;
    tensor->has_data = true;
    tensor->data.data = (uint8_t *)view.data;
    *written = tensor;
    return ort.GetTensorSizeInBytes(value, &tensor->data.len);
}

static ort_status make_external(writer *w, Part__Tensor *tensor) {
    weight *kept;
    TC_TAKE(kept, &w->arena, 1);
    snprintf(kept->location, sizeof kept->location, "%zu", w->weight_count++);
    kept->bytes = (tercel_string){(const char *)tensor->data.data, tensor->data.len};
    TC_DEMAND_MEMORY(tsearch(kept, &w->weights, compare_texts));
    MAKE_ROOM(tensor, external_data, w, 1);
    START(tensor->external_data[0], w, ENTRY);
    tensor->external_data[0]->key = "location";
    tensor->external_data[0]->value = kept->location;
    tensor->has_data = false;
    tensor->is_external = true;
    return NULL;
}

static bool find_weight(void *user, const char *location, tercel_string *bytes) {
    weight *const *found = tfind(location, &((writer *)user)->weights, compare_texts);
    if (found) *bytes = (*found)->bytes;
    return found != NULL;
}

static ort_status write_weights(writer *w, tc_ports weights, Part__Graph *graph) {
    MAKE_ROOM(graph, initializers, w, weights.count);
    for (size_t i = 0; i < weights.count; i++) {
        const ort_value *value = NULL;
        TC_PASS(ort.ValueInfo_GetInitializerValue(weights.items[i], &value));
        TC_DEMAND(value, ORT_FAIL, "'%s' has no value", tc_name_of(weights.items[i]));
        TC_PASS(write_tensor(w, value, &graph->initializers[i]));
        graph->initializers[i]->name = (char *)tc_name_of(weights.items[i]);
        if (graph->initializers[i]->data.len) TC_PASS(make_external(w, graph->initializers[i]));
    }
    return NULL;
}

/* ---- Attributes ------------------------------------------------------------------------------ */

static ort_status copy_tensor(writer *w, const ort_value *value, Part__Tensor **tensor) {
    TC_PASS(write_tensor(w, value, tensor));
    ProtobufCBinaryData *data = &(*tensor)->data;
    uint8_t *copy;
    TC_TAKE(copy, &w->arena, data->len);
    if (data->len) memcpy(copy, data->data, data->len);
    data->data = copy;
    return NULL;
}

static ort_status read_tensor(writer *w, const ort_attribute *given, Part__Tensor **tensor) {
    ort_value *value;
    TC_PASS(ort.OpAttr_GetTensorAttributeAsOrtValue(given, &value));
    const ort_status status = copy_tensor(w, value, tensor);
    ort.ReleaseValue(value);
    return status;
}

/* The first call fails, and gives the size. A zero follows the bytes. */
static ort_status read_bytes(writer *w, const ort_attribute *given, int type,
                             ProtobufCBinaryData *bytes) {
    tc_ort_failed(ort.ReadOpAttr(given, type, NULL, 0, &bytes->len));
    TC_TAKE(bytes->data, &w->arena, bytes->len + sizeof(int64_t));
    return bytes->len ? ort.ReadOpAttr(given, type, bytes->data, bytes->len, &bytes->len) : NULL;
}

/* Each text ends in a zero. */
static ort_status split_texts(writer *w, ProtobufCBinaryData bytes, Part__Attribute *attribute) {
    TC_TAKE(attribute->texts, &w->arena, bytes.len);
    for (char *text = (char *)bytes.data, *end = text + bytes.len; text < end;
         text += strlen(text) + 1)
        attribute->texts[attribute->n_texts++] = text;
    return NULL;
}

static ort_status read_value(writer *w, const ort_attribute *given, int type, Part__Attribute *a) {
    ProtobufCBinaryData bytes = {0};
    TC_PASS(read_bytes(w, given, type, &bytes));
    a->integers = (int64_t *)bytes.data;
    a->reals = (float *)bytes.data;
    a->text = bytes;
    memcpy(&a->integer, bytes.data, sizeof a->integer);
    memcpy(&a->real, bytes.data, sizeof a->real);
    a->has_integer = type == ORT_INT;
    a->has_real = type == ORT_FLOAT;
    a->has_text = type == ORT_STRING;
    a->n_integers = type == ORT_INTS ? bytes.len / sizeof *a->integers : 0;
    a->n_reals = type == ORT_FLOATS ? bytes.len / sizeof *a->reals : 0;
    return type == ORT_STRINGS ? split_texts(w, bytes, a) : NULL;
}

static ort_status write_subgraph(writer *w, const ort_graph *graph, Part__Graph **written);

static ort_status read_subgraph(writer *w, const ort_node *node, Part__Attribute *attribute) {
    size_t count;
    const ort_graph **graphs;
    const char **names;
    TC_PASS(ort.Node_GetNumSubgraphs(node, &count));
    TC_TAKE(graphs, &w->arena, count);
    TC_TAKE(names, &w->arena, count);
    TC_PASS(ort.Node_GetSubgraphs(node, graphs, count, names));
    for (size_t i = 0; i < count; i++)
        if (strcmp(names[i], attribute->name) == 0)
            return write_subgraph(w, graphs[i], &attribute->graph);
    return tc_ort_error(ORT_FAIL, "the subgraph '%s' is missing", attribute->name);
}

static ort_status write_attribute(writer *w, const ort_node *node, const ort_attribute *given,
                                  Part__Attribute *attribute) {
    static const int32_t onnx_types[] = {
        [ORT_FLOAT] = 1, [ORT_INT] = 2,    [ORT_STRING] = 3, [ORT_TENSOR] = 4,
        [ORT_GRAPH] = 5, [ORT_FLOATS] = 6, [ORT_INTS] = 7,   [ORT_STRINGS] = 8};
    int type;
    TC_PASS(ort.OpAttr_GetName(given, (const char **)&attribute->name));
    TC_PASS(ort.OpAttr_GetType(given, &type));
    TC_DEMAND(type >= ORT_INT && type <= ORT_TENSOR, ORT_NOT_IMPLEMENTED,
              "the attribute '%s' cannot be read", attribute->name);
    attribute->type = onnx_types[type];
    if (type == ORT_GRAPH) return read_subgraph(w, node, attribute);
    if (type == ORT_TENSOR) return read_tensor(w, given, &attribute->tensor);
    return read_value(w, given, type, attribute);
}

/* ---- Graphs ---------------------------------------------------------------------------------- */

static ort_status write_names(writer *w, tc_ports ports, char ***names, size_t *count) {
    TC_TAKE(*names, &w->arena, *count = ports.count);
    for (size_t i = 0; i < ports.count; i++) (*names)[i] = (char *)tc_name_of(ports.items[i]);
    return NULL;
}

static ort_status write_node(writer *w, const ort_node *given, Part__Node *node) {
    tc_ports inputs, outputs;
    struct {
        const ort_attribute **items;
        size_t count;
    } attributes;
    TC_PASS(ort.Node_GetName(given, (const char **)&node->name));
    TC_PASS(ort.Node_GetOperatorType(given, (const char **)&node->op_type));
    TC_PASS(ort.Node_GetDomain(given, (const char **)&node->domain));
    TC_LIST(inputs, &w->arena, given, Node, Inputs);
    TC_LIST(outputs, &w->arena, given, Node, Outputs);
    TC_LIST(attributes, &w->arena, given, Node, Attributes);
    TC_PASS(write_names(w, inputs, &node->inputs, &node->n_inputs));
    TC_PASS(write_names(w, outputs, &node->outputs, &node->n_outputs));
    MAKE_ROOM(node, attributes, w, attributes.count);
    for (size_t i = 0; i < attributes.count; i++) {
        START(node->attributes[i], w, ATTRIBUTE);
        TC_PASS(write_attribute(w, given, attributes.items[i], node->attributes[i]));
    }
    return NULL;
}

static ort_status write_ports(writer *w, tc_ports given, Part__Port ***ports, size_t *count) {
    TC_TAKE(*ports, &w->arena, *count = given.count);
    for (size_t i = 0; i < given.count; i++) {
        START((*ports)[i], w, PORT);
        Part__Port *port = (*ports)[i];
        port->name = (char *)tc_name_of(given.items[i]);
        const tercel_type element = tc_element_type(given.items[i]);
        if (!element) continue;
        START(port->type, w, TYPE);
        START(port->type->tensor, w, TENSOR_TYPE);
        port->type->tensor->element = (int32_t)element;
    }
    return NULL;
}

static ort_status write_graph(writer *w, const tc_part *part, tc_ports weights,
                              Part__Graph **written) {
    START(*written, w, GRAPH);
    Part__Graph *graph = *written;
    TC_PASS(write_ports(w, part->inputs, &graph->inputs, &graph->n_inputs));
    TC_PASS(write_ports(w, part->outputs, &graph->outputs, &graph->n_outputs));
    MAKE_ROOM(graph, nodes, w, part->nodes.count);
    for (size_t i = 0; i < part->nodes.count; i++) {
        START(graph->nodes[i], w, NODE);
        TC_PASS(write_node(w, part->nodes.items[i], graph->nodes[i]));
    }
    return write_weights(w, weights, graph);
}

static ort_status write_subgraph(writer *w, const ort_graph *graph, Part__Graph **written) {
    tc_part part = {graph};
    tc_ports weights;
    TC_LIST(part.nodes, &w->arena, graph, Graph, Nodes);
    TC_LIST(part.inputs, &w->arena, graph, Graph, Inputs);
    TC_LIST(part.outputs, &w->arena, graph, Graph, Outputs);
    TC_LIST(weights, &w->arena, graph, Graph, Initializers);
    return write_graph(w, &part, weights, written);
}

/* ---- The model ------------------------------------------------------------------------------- */

static int compare_ports(const void *one, const void *other) {
    return strcmp(tc_name_of(*(const ort_port *const *)one),
                  tc_name_of(*(const ort_port *const *)other));
}

/* The constants that the nodes read, each once. */
static ort_status find_weights(tc_arena *arena, tc_nodes nodes, tc_ports *weights) {
    tc_ports *read;
    size_t total = 0, constants = 0;
    TC_TAKE(read, arena, nodes.count);
    for (size_t i = 0; i < nodes.count; total += read[i++].count)
        TC_PASS(tc_values_read(arena, nodes.items[i], &read[i]));
    TC_TAKE(weights->items, arena, total);
    const ort_port **items = weights->items;
    for (size_t i = 0; i < nodes.count; i++)
        for (size_t k = 0; k < read[i].count; k++)
            if (tc_is_constant(read[i].items[k])) items[constants++] = read[i].items[k];
    qsort(items, constants, sizeof *items, compare_ports);
    weights->count = 0;
    for (size_t i = 0; i < constants; i++)
        if (i == 0 || compare_ports(&items[i], &items[weights->count - 1]) != 0)
            items[weights->count++] = items[i];
    return NULL;
}

static ort_status write_opsets(writer *w, const ort_graph *graph, Part__Model *model) {
    size_t count;
    const char **domains;
    int64_t *versions;
    TC_PASS(ort.Graph_GetNumOperatorSets(graph, &count));
    TC_TAKE(domains, &w->arena, count);
    TC_TAKE(versions, &w->arena, count);
    TC_PASS(ort.Graph_GetOperatorSets(graph, domains, versions, count));
    MAKE_ROOM(model, opsets, w, count);
    for (size_t i = 0; i < count; i++) {
        START(model->opsets[i], w, OPSET);
        model->opsets[i]->domain = (char *)domains[i];
        model->opsets[i]->version = versions[i];
    }
    return ort.Graph_GetOnnxIRVersion(graph, &model->ir_version);
}

static ort_status write_and_load(writer *w, const tc_part *part, tercel_options options,
                                 tercel_model **loaded) {
    Part__Model model = PART__MODEL__INIT;
    tc_ports weights;
    uint8_t *bytes;
    TC_PASS(find_weights(&w->arena, part->nodes, &weights));
    TC_PASS(write_opsets(w, part->graph, &model));
    TC_PASS(write_graph(w, part, weights, &model.graph));
    TC_TAKE(bytes, &w->arena, part__model__get_packed_size(&model));
    const size_t size = part__model__pack(&model, bytes);
    options.find_external_data = find_weight;
    options.external_data_user = w;
    return tc_ort_status(tercel_model_load_memory(bytes, size, &options, loaded));
}

ort_status tc_load_part(const tc_part *part, const tercel_options *options, tercel_model **model) {
    writer w = {0};
    const ort_status status = write_and_load(&w, part, *options, model);
    tdestroy(w.weights, keep);
    tc_arena_free(&w.arena);
    return status;
}
