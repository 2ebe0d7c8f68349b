/* Tensors in each of ONNX's encodings: raw, typed lists, external and sparse. */
#include "parser/reader.h"

#include <inttypes.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "raw tensor data is read as it lies");

static size_t stored_bytes(const tc_tensor *tensor) {
    return (size_t)tc_divide_up(tc_count(tensor) * tc_type_bits(tensor->type), 8);
}

static tc_status read_shape(const tc_reader *reader, const int64_t *dims, size_t rank,
                            tc_tensor *tensor) {
    tensor->shape = (tc_shape){0};
    TC_TRY(tc_rank_check(rank, reader->settings->limits));
    for (size_t i = 0; i < rank; i++) TC_TRY(tc_shape_append(&tensor->shape, dims[i]));
    return tc_tensor_check(tensor, reader->settings->limits->tensor_bytes);
}

static tc_status allocate(tc_reader *reader, tc_tensor *tensor) {
    tensor->data = tc_pool_uninitialized(reader->pool, tc_bytes(tensor), 1);
    return tensor->data ? TERCEL_OK : TERCEL_ERROR_MEMORY;
}

/* Gives each element of a narrow type its own byte. From the end, so that it works in place. */
static void finish_elements(const tc_tensor *tensor) {
    uint8_t *bytes = tensor->data;
    const int bits = tc_type_bits(tensor->type);
    for (int64_t i = tc_count(tensor) - 1; bits < 8 && i >= 0; i--) {
        const int64_t at = i * bits / 8, shift = i * bits % 8;
        const unsigned next = shift + bits > 8 ? bytes[at + 1] : 0;
        bytes[i] = (bytes[at] | next << 8) >> shift & ((1 << bits) - 1);
    }
    for (int64_t i = tc_count(tensor) - 1; tensor->type == TERCEL_BOOL && i >= 0; i--)
        bytes[i] = bytes[i] != 0;
}

static tc_status read_raw(tc_reader *reader, tc_extent raw, bool may_map, tc_tensor *tensor) {
    TC_REQUIRE(tensor->type != TERCEL_STRING, "strings cannot be stored as raw data");
    TC_REQUIRE(raw.size == stored_bytes(tensor), "%s needs %zu bytes of data, but has %zu",
               TC_TENSOR_TEXT(tensor), stored_bytes(tensor), raw.size);
    const void *mapped = may_map ? tc_mapped_extent(raw) : NULL;
    if (mapped && tc_type_bits(tensor->type) >= 8 && tensor->type != TERCEL_BOOL &&
        (uintptr_t)mapped % tc_type_size(tensor->type) == 0) {
        tensor->data = (void *)mapped;
        return TERCEL_OK;
    }
    TC_TRY(allocate(reader, tensor));
    tc_populate(tensor->data, raw.size);
    TC_TRY(tc_read_extent(raw, tensor->data));
    finish_elements(tensor);
    return TERCEL_OK;
}

/* The list that holds a type: each item gives `used` of its `size` bytes. */
typedef struct typed_list {
    const void *items;
    size_t count, size, used;
} typed_list;

static typed_list list_for_type(const Onnx__Tensor *t, tercel_type type) {
    switch (type) {
    case TERCEL_FLOAT32:
    case TERCEL_COMPLEX64: return (typed_list){t->float_data, t->n_float_data, 4, 4};
    case TERCEL_FLOAT64:
    case TERCEL_COMPLEX128: return (typed_list){t->double_data, t->n_double_data, 8, 8};
    case TERCEL_INT64: return (typed_list){t->int64_data, t->n_int64_data, 8, 8};
    case TERCEL_UINT32:
    case TERCEL_UINT64:
        return (typed_list){t->uint64_data, t->n_uint64_data, 8, tc_type_size(type)};
    default: return (typed_list){t->int32_data, t->n_int32_data, 4, tc_type_size(type)};
    }
}

/* In a list, a type of 6 bits has an item for each element, where narrower ones share items. */
static tc_status read_six_bit_list(tc_reader *reader, const Onnx__Tensor *message,
                                   tc_tensor *tensor) {
    TC_REQUIRE(message->n_int32_data == tc_bytes(tensor), "%s needs %zu values, but has %zu",
               TC_TENSOR_TEXT(tensor), tc_bytes(tensor), message->n_int32_data);
    TC_TRY(allocate(reader, tensor));
    for (size_t i = 0; i < message->n_int32_data; i++)
        ((uint8_t *)tensor->data)[i] = message->int32_data[i] & 63;
    return TERCEL_OK;
}

static tc_status read_typed(tc_reader *reader, const Onnx__Tensor *message, tc_tensor *tensor) {
    if (tc_type_bits(tensor->type) == 6) return read_six_bit_list(reader, message, tensor);
    const typed_list list = list_for_type(message, tensor->type);
    TC_REQUIRE(list.count * list.used == stored_bytes(tensor), "%s needs %zu values, but has %zu",
               TC_TENSOR_TEXT(tensor), stored_bytes(tensor) / list.used, list.count);
    tc_memory_source source;
    if (list.used == list.size)
        return read_raw(reader, tc_memory_extent(&source, list.items, stored_bytes(tensor)), false,
                        tensor);
    TC_TRY(allocate(reader, tensor));
    for (size_t i = 0; i < list.count; i++)
        memcpy((char *)tensor->data + i * list.used, (const char *)list.items + i * list.size,
               list.used);
    finish_elements(tensor);
    return TERCEL_OK;
}

static tc_status read_strings(tc_reader *reader, const Onnx__Tensor *message, tc_tensor *tensor) {
    TC_REQUIRE(message->n_string_data == (size_t)tc_count(tensor), "%s has %zu strings",
               TC_TENSOR_TEXT(tensor), message->n_string_data);
    TC_TRY(allocate(reader, tensor));
    tercel_string *strings = tensor->data;
    for (size_t i = 0; i < message->n_string_data; i++) {
        const tc_span text = message->string_data[i];
        strings[i] =
            (tercel_string){tc_pool_text(reader->pool, (char *)text.data, text.len), text.len};
        TC_TRY_MEMORY(strings[i].data);
    }
    return TERCEL_OK;
}

static tc_status read_data(tc_reader *reader, const Onnx__Tensor *message, tc_extent raw,
                           tc_tensor *tensor) {
    enum { EXTERNAL = 1 };
    *tensor = (tc_tensor){(tercel_type)message->data_type};
    TC_REQUIRE(tc_type_is(tensor->type, TC_ELEMENTS), "its element type %d is unknown",
               message->data_type);
    TC_TRY(read_shape(reader, message->dims, message->n_dims, tensor));
    if (message->data_location == EXTERNAL) {
        const char *location;
        TC_TRY(tc_find_external(reader, message, stored_bytes(tensor), &raw, &location));
        TC_TRY_IN(read_raw(reader, raw, true, tensor), "external data '%s'", location);
        return TERCEL_OK;
    }
    if (raw.size) return read_raw(reader, raw, false, tensor);
    if (tensor->type == TERCEL_STRING) return read_strings(reader, message, tensor);
    return read_typed(reader, message, tensor);
}

static tc_status unpack_and_read(tc_reader *reader, tc_pool *scratch, tc_span bytes,
                                 tc_tensor *tensor, const char **name, tc_comment *comment) {
    Onnx__Tensor *message;
    tc_extent raw;
    TC_TRY(tc_unpack_tensor(reader, scratch, bytes, &message, &raw));
    TC_TRY_IN(read_data(reader, message, raw, tensor), "tensor '%s'",
              message->name ? message->name : "");
    if (comment) TC_TRY(TC_READ_COMMENT(reader, message, comment));
    return name ? tc_keep_text(reader, message->name, name) : TERCEL_OK;
}

tc_status tc_read_initializer(tc_reader *reader, tc_span bytes, tc_tensor *tensor,
                              const char **name, tc_comment *comment) {
    tc_pool scratch = {.allocator = reader->settings->allocator};
    const tc_status status = unpack_and_read(reader, &scratch, bytes, tensor, name, comment);
    tc_pool_free(&scratch);
    return status;
}

tc_status tc_read_tensor(tc_reader *reader, tc_span bytes, tc_tensor *tensor, const char **name) {
    return tc_read_initializer(reader, bytes, tensor, name, NULL);
}

/* Indices are flat, [count], or one for each axis, [count,rank]. */
static tc_status sparse_offset(const tc_tensor *indices, int64_t entry, const tc_shape *shape,
                               int64_t *offset) {
    const tc_shape flat = TC_SHAPE(tc_shape_count(shape));
    if (indices->shape.rank == 1) shape = &flat;
    *offset = 0;
    for (int axis = 0; axis < shape->rank; axis++) {
        const int64_t index = tc_integer_at(indices, entry * shape->rank + axis);
        TC_REQUIRE(index >= 0 && index < shape->dims[axis],
                   "a sparse tensor's index %" PRId64 " is out of range", index);
        *offset = *offset * shape->dims[axis] + index;
    }
    return TERCEL_OK;
}

tc_status tc_read_sparse_tensor(tc_reader *reader, const Onnx__SparseTensor *sparse,
                                tc_tensor *tensor, const char **name) {
    tc_tensor values, indices;
    TC_TRY(tc_read_tensor(reader, sparse->values, &values, name));
    TC_TRY(tc_read_tensor(reader, sparse->indices, &indices, NULL));
    *tensor = (tc_tensor){values.type};
    TC_TRY(read_shape(reader, sparse->dims, sparse->n_dims, tensor));
    const int64_t count = tc_count(&values);
    TC_REQUIRE(tc_type_is(indices.type, TC_INTEGERS) &&
                   (tc_shape_equal(&indices.shape, &TC_SHAPE(count)) ||
                    tc_shape_equal(&indices.shape, &TC_SHAPE(count, tensor->shape.rank))),
               "a sparse tensor has %" PRId64 " values, but indices %s", count,
               TC_TENSOR_TEXT(&indices));
    TC_TRY_MEMORY(tensor->data = tc_pool_zeroed(reader->pool, tc_bytes(tensor), 1));
    const size_t size = tc_type_size(tensor->type);
    for (int64_t i = 0; i < count; i++) {
        int64_t offset;
        TC_TRY(sparse_offset(&indices, i, &tensor->shape, &offset));
        memcpy((char *)tensor->data + offset * size, (char *)values.data + i * size, size);
    }
    return TERCEL_OK;
}
