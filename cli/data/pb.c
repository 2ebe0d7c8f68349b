/* The library decodes tensors. This file unwraps the sequences and optionals around them. */
#include "cli/data/pb.h"

#include <string.h>

#include "cli/base/memory.h"
#include "cli/base/text.h"
#include "container.pb-c.h"

enum { MAX_DEPTH = 8 };

static tc_exit decode_tensor(tc_bytes bytes, tc_array **array) {
    const tercel_tensor *tensor = NULL;
    const char *name = NULL;
    TC_NEED(tc_from_library(tercel_tensor_decode(bytes.data, bytes.size, &tensor, &name)));
    const tc_exit status = tc_array_copy(tensor, array);
    if (status == TC_EXIT_OK && name && *name) (*array)->name = tc_text_copy(name);
    tercel_tensor_free(tensor);
    return status;
}

static tc_exit decode_sequence(tc_bytes bytes, int depth, tc_array **array);

static tc_exit decode_members(const Container *c, int depth, tc_list *elements) {
    if (!c || c->base.n_unknown_fields)
        return TC_REFUSE("it is not a whole ONNX sequence or optional, as the model needs");
    if (c->n_sparse_tensors || c->n_maps || c->n_optionals)
        return TC_REFUSE("it holds maps or sparse tensors, which are not read from files");
    for (size_t i = 0; i < c->n_tensors + c->n_sequences; i++) {
        const bool is_tensor = i < c->n_tensors;
        const ProtobufCBinaryData member =
            is_tensor ? c->tensors[i] : c->sequences[i - c->n_tensors];
        const tc_bytes bytes = {member.data, member.len};
        tc_array *element = NULL;
        TC_NEED(is_tensor ? decode_tensor(bytes, &element)
                          : decode_sequence(bytes, depth + 1, &element));
        tc_list_add(elements, element);
    }
    return TC_EXIT_OK;
}

static tc_exit decode_elements(tc_bytes bytes, int depth, tc_list *elements) {
    if (depth > MAX_DEPTH) return TC_REFUSE("its sequences are nested too deeply");
    Container *container = container__unpack(NULL, bytes.size, bytes.data);
    const tc_exit status = decode_members(container, depth, elements);
    container__free_unpacked(container, NULL);
    return status;
}

static tc_exit decode_sequence(tc_bytes bytes, int depth, tc_array **array) {
    tc_list elements = {0};
    tc_exit status = decode_elements(bytes, depth, &elements);
    const int64_t count = (int64_t)elements.count;
    if (status == TC_EXIT_OK) status = tc_array_new(TERCEL_SEQUENCE, 1, &count, 0, array);
    if (status == TC_EXIT_OK && count)
        memcpy((*array)->data, elements.items, elements.count * sizeof *elements.items);
    tc_list_clear(&elements, status == TC_EXIT_OK ? NULL : tc_array_free);
    return status;
}

static tc_exit decode_optional(tc_bytes bytes, tc_array **array) {
    tc_list elements = {0};
    const tc_exit status = decode_elements(bytes, 0, &elements);
    if (status == TC_EXIT_OK)
        *array = elements.count ? elements.items[--elements.count]
                                : tc_array_outline(TERCEL_UNDEFINED, 0, NULL);
    tc_list_clear(&elements, tc_array_free);
    return status;
}

tc_exit tc_pb_decode(tc_bytes bytes, const tercel_port *port, tc_array **array) {
    if (port && port->optional) return decode_optional(bytes, array);
    if (port && tc_holds_tensors(port->type)) return decode_sequence(bytes, 0, array);
    return decode_tensor(bytes, array);
}
