/* Writes tensors, types and attributes. */
#include "parser/writer.h"

/* Shape inference in other tools reads small tensors, and only from inside the model. */
enum { SMALLEST_EXTERNAL = 1024 };

static tc_status check_size(size_t bytes) {
    if (bytes <= TC_LARGEST_MESSAGE) return TERCEL_OK;
    return TC_FAIL(TERCEL_ERROR_LIMIT, "the model is past the 2 GiB that one ONNX file holds");
}

tc_status tc_pack(tc_writer *writer, const void *message, tc_span *bytes) {
    bytes->len = protobuf_c_message_get_packed_size(message);
    TC_TRY(check_size(bytes->len));
    TC_TRY_MEMORY(bytes->data = tc_pool_uninitialized(writer->pool, bytes->len, 1));
    protobuf_c_message_pack(message, bytes->data);
    return TERCEL_OK;
}

static tc_status list_strings(tc_writer *writer, const tercel_string *strings, size_t count,
                              tc_span **spans) {
    TC_NEW(*spans, writer->pool, count);
    for (size_t i = 0; i < count; i++)
        (*spans)[i] = (tc_span){strings[i].size, (uint8_t *)strings[i].data};
    return TERCEL_OK;
}

/* Types narrower than a byte share bytes in a file. */
static tc_status raw_elements(tc_writer *writer, const tc_tensor *tensor, tc_span *raw) {
    const int bits = tc_type_bits(tensor->type);
    const uint8_t *elements = tensor->data;
    *raw = (tc_span){tc_bytes(tensor), tensor->data};
    if (bits >= 8) return TERCEL_OK;
    raw->len = (size_t)tc_divide_up(tc_count(tensor) * bits, 8);
    TC_NEW(raw->data, writer->pool, raw->len);
    for (int64_t i = 0; i < tc_count(tensor); i++) {
        const unsigned shifted = (elements[i] & ((1U << bits) - 1)) << (i * bits % 8);
        raw->data[i * bits / 8] |= (uint8_t)shifted;
        if (shifted >> 8) raw->data[i * bits / 8 + 1] |= (uint8_t)(shifted >> 8);
    }
    return TERCEL_OK;
}

/* Pieces are aligned so that they can be mapped: large ones to a page, as ONNX advises. */
static tc_status move_outside(tc_writer *writer, Onnx__Tensor *message) {
    enum { EXTERNAL = 1, ENTRIES = 3, PAGE = 4096, LARGE = 1 << 20 };
    tc_data_file *data = writer->data;
    const tc_span raw = message->raw_data;
    const size_t offset =
        (size_t)tc_round_up((int64_t)data->size, raw.len < LARGE ? TC_ALIGNMENT : PAGE);
    TC_PUSH(writer->pool, &data->pieces,
            ((tc_piece){.data = raw.data, .size = raw.len, .offset = offset}));
    data->size = offset + raw.len;
    const tc_metadata entries[ENTRIES] = {{"location", data->location},
                                          {"offset", tc_pool_format(writer->pool, "%zu", offset)},
                                          {"length", tc_pool_format(writer->pool, "%zu", raw.len)}};
    TC_TRY_MEMORY(entries[1].value && entries[2].value);
    TC_TRY(tc_write_entries(writer->pool, entries, ENTRIES, &message->external_data));
    message->n_external_data = ENTRIES;
    message->has_raw_data = false;
    message->has_data_location = true;
    message->data_location = EXTERNAL;
    return TERCEL_OK;
}

tc_status tc_write_tensor(tc_writer *writer, const tc_tensor *tensor, const char *name,
                          const tc_notes *notes, tc_span *bytes) {
    Onnx__Tensor message = ONNX__TENSOR__INIT;
    if (notes) TC_TRY(TC_WRITE_COMMENT(writer->pool, &notes->constant_comment, &message));
    message.name = (char *)name;
    message.has_data_type = true;
    message.data_type = (int32_t)tensor->type;
    message.n_dims = (size_t)tensor->shape.rank;
    message.dims = (int64_t *)tensor->shape.dims;
    if (tensor->type == TERCEL_STRING) {
        message.n_string_data = (size_t)tc_count(tensor);
        TC_TRY(list_strings(writer, tensor->data, message.n_string_data, &message.string_data));
    } else if (tc_count(tensor)) {
        message.has_raw_data = true;
        TC_TRY(raw_elements(writer, tensor, &message.raw_data));
        TC_TRY(writer->data && message.raw_data.len >= SMALLEST_EXTERNAL
                   ? move_outside(writer, &message)
                   : check_size(writer->tensor_bytes += message.raw_data.len));
    }
    return tc_pack(writer, &message, bytes);
}

static tc_status write_shape(tc_writer *writer, const tercel_port *port, const tc_notes *notes,
                             Onnx__Shape *shape) {
    Onnx__Dimension *dims;
    TC_NEW(dims, writer->pool, port->rank);
    TC_NEW(shape->dim, writer->pool, port->rank);
    shape->n_dim = port->rank;
    for (size_t i = 0; i < port->rank; i++) {
        onnx__dimension__init(shape->dim[i] = &dims[i]);
        dims[i].has_value = port->shape[i] >= 0;
        dims[i].value = port->shape[i];
        if (port->shape[i] < 0 && port->dim_names && *port->dim_names[i])
            dims[i].name = (char *)port->dim_names[i];
        if (notes && notes->rank == port->rank)
            dims[i].denotation = (char *)notes->axis_denotations[i];
    }
    return TERCEL_OK;
}

tc_status tc_write_type(tc_writer *writer, const tercel_port *port, const tc_notes *notes,
                        tc_span *bytes) {
    *bytes = (tc_span){0};
    if (!port || !port->type) return TERCEL_OK;
    if (port->optional || tc_type_is(port->type, TC_CONTAINERS)) {
        *bytes = ((const tc_parsed_port *)port)->type;
        return TERCEL_OK;
    }
    Onnx__Type type = ONNX__TYPE__INIT;
    Onnx__TensorType tensor = ONNX__TENSOR_TYPE__INIT;
    Onnx__Shape shape = ONNX__SHAPE__INIT;
    type.tensor_type = &tensor;
    if (notes) type.denotation = (char *)notes->denotation;
    tensor.has_elem_type = true;
    tensor.elem_type = (int32_t)port->type;
    if (port->has_shape) TC_TRY(write_shape(writer, port, notes, tensor.shape = &shape));
    return tc_pack(writer, &type, bytes);
}

tc_status tc_write_attribute(tc_writer *writer, const tc_attribute *a, Onnx__Attribute *m) {
    onnx__attribute__init(m);
    m->name = (char *)a->name;
    m->has_type = true;
    m->type = (int32_t)a->kind;
    m->has_f = a->kind == TC_ATTRIBUTE_FLOAT;
    m->has_i = a->kind == TC_ATTRIBUTE_INT;
    m->has_s = a->kind == TC_ATTRIBUTE_STRING;
    m->has_t = a->kind == TC_ATTRIBUTE_TENSOR;
    m->has_g = a->kind == TC_ATTRIBUTE_GRAPH;
    m->has_tp = a->kind == TC_ATTRIBUTE_TYPE;
    switch (a->kind) {
    case TC_ATTRIBUTE_FLOAT: m->f = a->floats[0]; break;
    case TC_ATTRIBUTE_INT: m->i = a->ints[0]; break;
    case TC_ATTRIBUTE_STRING: m->s = (tc_span){a->strings->size, (void *)a->strings->data}; break;
    case TC_ATTRIBUTE_FLOATS: m->n_floats = a->count, m->floats = (float *)a->floats; break;
    case TC_ATTRIBUTE_INTS: m->n_ints = a->count, m->ints = (int64_t *)a->ints; break;
    case TC_ATTRIBUTE_GRAPH: break;
    case TC_ATTRIBUTE_STRINGS:
        return list_strings(writer, a->strings, m->n_strings = a->count, &m->strings);
    case TC_ATTRIBUTE_TENSOR: return tc_write_tensor(writer, a->tensor, NULL, NULL, &m->t);
    case TC_ATTRIBUTE_TYPE: return tc_write_type(writer, a->type, NULL, &m->tp);
    default: return TC_UNSUPPORTED("attribute '%s' is of a kind that cannot be written", a->name);
    }
    return TERCEL_OK;
}
