/* ONNX messages in one pool, which is emptied for each input. */
#pragma once

#include "engine/base/tensor.h"
#include "tests/fuzz/fuzz.h"

#include <onnx.pb-c.h>

typedef ProtobufCBinaryData wire_bytes;

void wire_reset(void);
void *wire_zeroed(size_t count, size_t size);

/* NULL if the bytes are damaged. */
void *wire_unpack(const ProtobufCMessageDescriptor *type, wire_bytes bytes);
wire_bytes wire_pack(const void *message);
void *wire_new(const ProtobufCMessageDescriptor *type);
#define WIRE_UNPACK(type, bytes) wire_unpack(&onnx__##type##__descriptor, (bytes))
#define WIRE_NEW(type) wire_new(&onnx__##type##__descriptor)

/* On a repeated field: WIRE_INSERT(node, input, 0, "x"). */
void *wire_with_gap(const void *items, size_t count, size_t size, size_t at);
void wire_close_gap(void *items, size_t count, size_t size, size_t at);
#define WIRE_INSERT(message, field, position, item)                                                \
    do {                                                                                           \
        const __typeof__(*(message)->field) item_ = (item);                                        \
        const size_t at_ = (position);                                                             \
        (message)->field =                                                                         \
            wire_with_gap((message)->field, (message)->n_##field++, sizeof item_, at_);            \
        (message)->field[at_] = item_;                                                             \
    } while (0)
#define WIRE_APPEND(message, field, item) WIRE_INSERT(message, field, (message)->n_##field, item)
#define WIRE_REMOVE(message, field, position)                                                      \
    do {                                                                                           \
        const size_t at_ = (position);                                                             \
        if (at_ < (message)->n_##field)                                                            \
            wire_close_gap((message)->field, (message)->n_##field--, sizeof *(message)->field,     \
                           at_);                                                                   \
    } while (0)

/* An item of a repeated field that has some, and the position of one. */
#define WIRE_ANY(message, field) ((message)->field[WIRE_ANYWHERE(message, field)])
#define WIRE_ANYWHERE(message, field) fuzz_below((message)->n_##field)

/* The index of the graph's input of that name, or the count of inputs. */
size_t wire_find_input(const Onnx__Graph *graph, const char *name);
