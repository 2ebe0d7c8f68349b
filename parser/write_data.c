/* Tensors, and the sequences and optionals around them. */
#include "parser/data.h"
#include "parser/writer.h"

#include <string.h>

/* SequenceProto and OptionalProto number their fields and their kinds of element alike. */
enum { FIELD_NAME = 1, FIELD_KIND = 2, FIELD_TENSOR = 3, FIELD_SEQUENCE = 5 };
enum { KIND_NONE = 0, KIND_TENSOR = 1, KIND_SEQUENCE = 3, WIRE_BYTES = 2 };

static void put_bytes(tc_span *out, unsigned field, const void *bytes, size_t size) {
    tc_put_varint(out, field << 3 | WIRE_BYTES);
    tc_put_varint(out, size);
    memcpy(out->data + out->len, bytes, size);
    out->len += size;
}

static tc_status write_value(tc_writer *writer, const tc_tensor *value, const char *name,
                             tc_span *bytes);

static tc_status write_container(tc_writer *writer, const tc_tensor *const *members, size_t count,
                                 unsigned kind_if_empty, const char *name, tc_span *bytes) {
    tc_span *parts;
    size_t room = strlen(name) + (count + 2) * (1 + TC_LONGEST_VARINT);
    TC_NEW(parts, writer->pool, count);
    for (size_t i = 0; i < count; i++) {
        TC_TRY(write_value(writer, members[i], "", &parts[i]));
        room += parts[i].len;
    }
    *bytes = (tc_span){0, tc_pool_uninitialized(writer->pool, room, 1)};
    TC_TRY_MEMORY(bytes->data);
    const bool nested = count && members[0]->type == TERCEL_SEQUENCE;
    put_bytes(bytes, FIELD_NAME, name, strlen(name));
    tc_put_varint(bytes, FIELD_KIND << 3);
    tc_put_varint(bytes, nested ? KIND_SEQUENCE : count ? KIND_TENSOR : kind_if_empty);
    for (size_t i = 0; i < count; i++)
        put_bytes(bytes, nested ? FIELD_SEQUENCE : FIELD_TENSOR, parts[i].data, parts[i].len);
    return TERCEL_OK;
}

static tc_status write_value(tc_writer *writer, const tc_tensor *value, const char *name,
                             tc_span *bytes) {
    if (value->type == TERCEL_MAP) return TC_UNSUPPORTED("a map cannot be written to a file");
    if (value->type != TERCEL_SEQUENCE) return tc_write_tensor(writer, value, name, NULL, bytes);
    return write_container(writer, value->data, (size_t)tc_count(value), KIND_TENSOR, name, bytes);
}

tc_status tc_write_data_file(const tercel_allocator *allocator, const tercel_port *port,
                             const tc_tensor *value, const char *path) {
    tc_pool pool = {.allocator = allocator};
    tc_writer writer = {&pool};
    tc_span bytes;
    tc_status status = port->optional
                           ? write_container(&writer, &value, value->type != TERCEL_UNDEFINED,
                                             KIND_NONE, port->name, &bytes)
                           : write_value(&writer, value, port->name, &bytes);
    if (status == TERCEL_OK) status = tc_replace_file(&pool, path, bytes.data, bytes.len);
    tc_pool_free(&pool);
    return status;
}
