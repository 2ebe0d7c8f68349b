/* Mutating a model: its nodes, their wiring, its tensors and its opsets. */
#include "tests/fuzz/model/mutate.h"

#include <string.h>

static char *fresh_name(void) {
    char *name = wire_zeroed(8, 1);
    snprintf(name, 8, "f%zu", fuzz_below(100000));
    return name;
}

static Onnx__ValueInfo *port(char *name) {
    Onnx__ValueInfo *info = WIRE_NEW(value_info);
    info->name = name;
    return info;
}

static char *any_name(Onnx__Graph *graph) {
    const Onnx__Node *node = WIRE_ANY(graph, node);
    const size_t kind = fuzz_below(8);
    if (kind < 3 && node->n_input) return WIRE_ANY(node, input);
    if (kind < 5 && node->n_output) return WIRE_ANY(node, output);
    if (kind == 5) return (char *)"";
    char *name = fresh_name();
    WIRE_APPEND(graph, initializer, invent_tensor(name));
    if (fuzz_one_in(2)) WIRE_APPEND(graph, input, port(name));
    return name;
}

static void change_operator(Onnx__Node *node) {
    size_t count = 0;
    while (tercel_operator_name(count)) count++;
    const char *name = tercel_operator_name(fuzz_below(count)), *dot = strrchr(name, '.');
    node->op_type = (char *)(dot ? dot + 1 : name);
    node->domain = wire_zeroed(strlen(name) + 1, 1);
    if (dot) memcpy(node->domain, name, (size_t)(dot - name));
    if (fuzz_one_in(2)) node->n_attribute = 0;
    if (fuzz_one_in(2)) add_attribute(node);
}

/* Puts a node between `reader` and one of its inputs. */
static void insert_node(Onnx__Graph *graph, Onnx__Node *reader) {
    if (reader->n_input == 0) return;
    Onnx__Node *node = WIRE_UNPACK(node, wire_pack(WIRE_ANY(graph, node)));
    char **input = &WIRE_ANY(reader, input);
    node->n_output = 0;
    if (fuzz_one_in(2)) node->n_input = 0, change_operator(node);
    WIRE_REMOVE(node, input, 0);
    WIRE_INSERT(node, input, 0, *input);
    WIRE_APPEND(node, output, *input = fresh_name());
    WIRE_APPEND(graph, node, node);
}

static void mutate_wiring(Onnx__Graph *graph, Onnx__Node *node) {
    switch (fuzz_below(8)) {
    case 0: WIRE_REMOVE(node, input, WIRE_ANYWHERE(node, input)); break;
    case 1: WIRE_APPEND(node, input, any_name(graph)); break;
    case 2:
        WIRE_APPEND(node, output, fresh_name());
        WIRE_APPEND(graph, output, port(node->output[node->n_output - 1]));
        break;
    case 3: WIRE_REMOVE(graph, output, WIRE_ANYWHERE(graph, output)); break;
    case 4:
        if (node->n_output) WIRE_APPEND(graph, output, port(WIRE_ANY(node, output)));
        break;
    case 5: insert_node(graph, node); break;
    default: {
        char *name = any_name(graph);
        if (node->n_input) WIRE_ANY(node, input) = name;
    }
    }
}

static void mutate_node(Onnx__Graph *graph) {
    Onnx__Node *node = WIRE_ANY(graph, node);
    const size_t kind = fuzz_below(16);
    if (kind == 0)
        change_operator(node);
    else if (kind == 1)
        WIRE_REMOVE(node, attribute, WIRE_ANYWHERE(node, attribute));
    else if (kind < 6)
        mutate_wiring(graph, node);
    else if (kind < 9 || node->n_attribute == 0)
        add_attribute(node);
    else
        mutate_attribute(WIRE_ANY(node, attribute));
}

/* Makes a constant of a tensor that is fed, or the other way round. */
static void toggle_feeding(Onnx__Graph *graph, wire_bytes stored) {
    const Onnx__Tensor *tensor = WIRE_UNPACK(tensor, stored);
    if (!tensor) return;
    const size_t input = wire_find_input(graph, tensor->name);
    if (input < graph->n_input)
        WIRE_REMOVE(graph, input, input);
    else
        WIRE_APPEND(graph, input, port(tensor->name));
}

static void mutate_tensors(Onnx__Graph *graph) {
    wire_bytes *stored = &WIRE_ANY(graph, initializer);
    const size_t kind = fuzz_below(8);
    if (kind == 0) {
        toggle_feeding(graph, *stored);
    } else if (kind < 4) {
        const substitution change = invent_substitution(*stored);
        for (size_t i = 0; i < graph->n_initializer; i++)
            graph->initializer[i] = substitute(graph->initializer[i], change);
    } else {
        *stored = mutate_tensor(*stored);
    }
}

wire_bytes mutate_graph(wire_bytes stored) {
    Onnx__Graph *graph = WIRE_UNPACK(graph, stored);
    if (!graph || graph->n_node == 0) return mutate_text(stored);
    remember_attributes(WIRE_ANY(graph, node));
    if (graph->n_initializer > 0 && fuzz_one_in(2))
        mutate_tensors(graph);
    else
        mutate_node(graph);
    return wire_pack(graph);
}

static void mutate_model(Onnx__Model *model) {
    static const char *const domains[] = {"ai.onnx.ml", "com.microsoft", "trt.plugins"};
    const size_t kind = fuzz_below(40);
    if (kind == 0) {
        Onnx__Opset *opset = WIRE_NEW(opset);
        opset->domain = (char *)FUZZ_PICK(domains);
        opset->has_version = true, opset->version = 1 + (int64_t)fuzz_below(5);
        WIRE_APPEND(model, opset_import, opset);
    } else if (kind < 3 && model->n_opset_import > 0) {
        WIRE_ANY(model, opset_import)->version = (int64_t)fuzz_below(31);
    } else {
        model->graph = mutate_graph(model->graph);
    }
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
    fuzz_seed(seed);
    if (size > 4 && data[0] == 'P' && fuzz_one_in(2)) return fuzz_mutate_zip(data, size);
    Onnx__Model *model = fuzz_one_in(20) ? NULL : WIRE_UNPACK(model, ((wire_bytes){size, data}));
    if (model) mutate_model(model);
    const wire_bytes packed = model ? wire_pack(model) : (wire_bytes){0};
    if (packed.len > 0 && packed.len <= room)
        memcpy(data, packed.data, size = packed.len);
    else
        size = LLVMFuzzerMutate(data, size, room);
    wire_reset();
    return size;
}
