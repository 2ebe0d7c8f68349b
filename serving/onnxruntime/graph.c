/* Small questions about a graph. */
#include "serving/onnxruntime/graph.h"

#include <stdlib.h>

typedef struct tc_block {
    struct tc_block *previous;
    max_align_t data[];
} tc_block;

void *tc_arena_take(tc_arena *arena, size_t count, size_t size) {
    if (count > PTRDIFF_MAX / size) return NULL;
    tc_block *block = calloc(1, sizeof *block + count * size);
    if (!block) return NULL;
    block->previous = arena->last;
    arena->last = block;
    return block->data;
}

void tc_arena_free(tc_arena *arena) {
    for (tc_block *block; (block = arena->last); free(block)) arena->last = block->previous;
}

ort_status tc_values_read(tc_arena *arena, const ort_node *node, tc_ports *read) {
    tc_ports lists[2];
    TC_LIST(lists[0], arena, node, Node, Inputs);
    TC_LIST(lists[1], arena, node, Node, ImplicitInputs);
    read->count = 0;
    TC_TAKE(read->items, arena, lists[0].count + lists[1].count);
    for (const tc_ports *list = lists; list < lists + 2; list++)
        for (size_t i = 0; i < list->count; i++)
            if (list->items[i]) read->items[read->count++] = list->items[i];
    return NULL;
}

const char *tc_name_of(const ort_port *port) {
    const char *name;
    return !port || tc_ort_failed(ort.GetValueInfoName(port, &name)) ? "" : name;
}

bool tc_is_constant(const ort_port *port) {
    bool constant;
    return !tc_ort_failed(ort.ValueInfo_IsConstantInitializer(port, &constant)) && constant;
}

tercel_type tc_element_type(const ort_port *port) {
    enum { DENSE_TENSOR = 1 };
    const ort_type *type;
    const ort_tensor_type *tensor;
    int kind, element;
    if (tc_ort_failed(ort.GetValueInfoTypeInfo(port, &type)) || !type ||
        tc_ort_failed(ort.GetOnnxTypeFromTypeInfo(type, &kind)) || kind != DENSE_TENSOR ||
        tc_ort_failed(ort.CastTypeInfoToTensorInfo(type, &tensor)) || !tensor ||
        tc_ort_failed(ort.GetTensorElementType(tensor, &element)))
        return TERCEL_UNDEFINED;
    return (tercel_type)element;
}
