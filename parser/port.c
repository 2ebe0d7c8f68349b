/* Declared types and shapes. */
#include "parser/reader.h"

static tc_status read_shape(tc_reader *reader, const Onnx__Shape *message, tercel_port *port) {
    int64_t *shape;
    const char **names;
    TC_TRY_IN(tc_rank_check(message->n_dim, reader->settings->limits), "'%s'", port->name);
    TC_NEW(shape, reader->pool, message->n_dim);
    TC_NEW(names, reader->pool, message->n_dim);
    for (size_t i = 0; i < message->n_dim; i++) {
        const Onnx__Dimension *dim = message->dim[i];
        shape[i] = dim->has_value && dim->value >= 0 ? dim->value : -1;
        TC_TRY(tc_keep_text(reader, dim->name, &names[i]));
    }
    port->has_shape = true;
    port->rank = message->n_dim;
    port->shape = shape;
    port->dim_names = names;
    return TERCEL_OK;
}

/* The outermost container gives the type, and the innermost tensor the elements. */
static tc_status read_type(tc_reader *reader, tc_span bytes, tercel_port *port) {
    Onnx__Type *type;
    TC_TRY(tc_unpack(&reader->scratch, &onnx__type__descriptor, bytes, &type));
    const Onnx__TensorType *tensor =
        type->tensor_type ? type->tensor_type : type->sparse_tensor_type;
    if (tensor) {
        port->element_type = (tercel_type)tensor->elem_type;
        if (port->type) return TERCEL_OK;
        port->type = port->element_type;
        return tensor->shape ? read_shape(reader, tensor->shape, port) : TERCEL_OK;
    }
    const Onnx__WrapperType *wrapper =
        type->sequence_type ? type->sequence_type : type->optional_type;
    if (!wrapper && !type->map_type) return TERCEL_OK;
    if (!port->type && wrapper && !type->sequence_type)
        port->optional = true;
    else if (!port->type)
        port->type = wrapper ? TERCEL_SEQUENCE : TERCEL_MAP;
    if (!wrapper) port->key_type = (tercel_type)type->map_type->key_type;
    TC_TRY(tc_descend(reader));
    TC_TRY(read_type(reader, wrapper ? wrapper->elem_type : type->map_type->value_type, port));
    reader->depth--;
    return TERCEL_OK;
}

tc_status tc_read_port(tc_reader *reader, const char *name, tc_span type,
                       const tercel_port **port) {
    tc_parsed_port *read;
    TC_NEW(read, reader->pool, 1);
    *read = (tc_parsed_port){{.name = name, .producer = "", .producer_name = ""}, type};
    TC_TRY_MEMORY(read->type.data = tc_pool_copy(reader->pool, type.data, type.len, 1));
    *port = &read->port;
    return read_type(reader, type, &read->port);
}
