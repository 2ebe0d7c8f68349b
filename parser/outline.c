/* Reads a model without its weights. In this outline each large tensor is a stub that says where
 * the tensor lies, so its data goes from the file straight to its place, and a load holds one copy
 * of the weights whether they are initializers, Constant nodes or inside subgraphs. */
#include "parser/reader.h"

#include <string.h>

/* A smaller field is copied whole, without a look inside. */
enum { LARGE_FIELD = 4096, WINDOW_BYTES = 4096 };

/* The way from a model down to its tensors. */
static const struct nesting {
    const ProtobufCMessageDescriptor *outer;
    const char *field;
    const ProtobufCMessageDescriptor *inner;
} nestings[] = {
    {&onnx__model__descriptor, "graph", &onnx__graph__descriptor},
    {&onnx__model__descriptor, "functions", &onnx__function__descriptor},
    {&onnx__function__descriptor, "node", &onnx__node__descriptor},
    {&onnx__graph__descriptor, "node", &onnx__node__descriptor},
    {&onnx__graph__descriptor, "initializer", &onnx__tensor__descriptor},
    {&onnx__node__descriptor, "attribute", &onnx__attribute__descriptor},
    {&onnx__attribute__descriptor, "g", &onnx__graph__descriptor},
    {&onnx__attribute__descriptor, "t", &onnx__tensor__descriptor},
};

/* No message starts with a zero. */
typedef struct __attribute__((packed)) stub {
    uint8_t zero;
    size_t offset, size;
} stub;

/* Bytes of the input, then bytes of our own. */
typedef struct piece {
    size_t offset, size;
    uint8_t added[TC_LONGEST_VARINT + sizeof(stub)];
    size_t added_size;
} piece;

typedef struct outliner {
    tc_pool *pool;
    tc_extent input;
    size_t levels_left; /* of subgraphs */
    TC_LIST(piece) pieces;
    size_t copied;      /* the input up to here is among the pieces, or left out */
    size_t output_size; /* of the pieces */
    size_t window_start, window_end;
    uint8_t *window;
} outliner;

typedef struct field {
    uint64_t tag;
    size_t tag_end, start, end; /* the last two of its payload */
} field;

static tc_status start_outline(outliner *o, tc_pool *pool, tc_extent input) {
    *o = (outliner){.pool = pool, .input = input};
    TC_TRY_MEMORY(o->window = tc_pool_uninitialized(pool, TC_MIN(input.size, WINDOW_BYTES), 1));
    return TERCEL_OK;
}

static tc_status read_field(outliner *o, const ProtobufCMessageDescriptor *type, size_t at,
                            size_t end, field *f) {
    const size_t head_size = TC_MIN(end - at, (size_t)2 * TC_LONGEST_VARINT);
    if (at + head_size > o->window_end) {
        o->window_start = at;
        o->window_end = TC_MIN(at + WINDOW_BYTES, o->input.size);
        TC_TRY(tc_read_extent(tc_extent_part(o->input, at, o->window_end - at), o->window));
    }
    tc_field_header header;
    const tc_span head = {.len = head_size, .data = o->window + (at - o->window_start)};
    TC_TRY(tc_read_field_header(type, head, end - at, &header));
    *f = (field){.tag = header.tag,
                 .tag_end = at + header.tag_size,
                 .start = at + header.size,
                 .end = at + header.size + header.payload_size};
    return TERCEL_OK;
}

/* Copies the input up to `end`, and goes on from `resume`. */
static tc_status copy_until(outliner *o, size_t end, size_t resume) {
    TC_PUSH(o->pool, &o->pieces, ((piece){.offset = o->copied, .size = end - o->copied}));
    o->output_size += end - o->copied;
    o->copied = resume;
    return TERCEL_OK;
}

static void add_length(outliner *o, piece *p, size_t length) {
    tc_span added = {.data = p->added};
    tc_put_varint(&added, length);
    o->output_size += p->added_size = added.len;
}

static tc_status put_stub(outliner *o, const field *f) {
    TC_TRY(copy_until(o, f->tag_end, f->end));
    piece *p = &o->pieces.items[o->pieces.count - 1];
    add_length(o, p, sizeof(stub));
    memcpy(p->added + p->added_size, &(stub){.offset = f->start, .size = f->end - f->start},
           sizeof(stub));
    p->added_size += sizeof(stub);
    o->output_size += sizeof(stub);
    return TERCEL_OK;
}

static tc_status outline_message(outliner *o, const ProtobufCMessageDescriptor *type, size_t at,
                                 size_t end);

/* What is nested too deeply is copied whole, and refused by the reading that follows. */
static tc_status outline_nested(outliner *o, const ProtobufCMessageDescriptor *type,
                                const field *f) {
    const size_t levels = type == &onnx__graph__descriptor;
    if (levels > o->levels_left) return TERCEL_OK;
    TC_TRY(copy_until(o, f->tag_end, f->start));
    const size_t header = o->pieces.count - 1, size_before = o->output_size;
    o->levels_left -= levels;
    TC_TRY(outline_message(o, type, f->start, f->end));
    o->levels_left += levels;
    add_length(o, &o->pieces.items[header], o->output_size - size_before);
    return TERCEL_OK;
}

static const ProtobufCMessageDescriptor *nested_type(const ProtobufCMessageDescriptor *type,
                                                     const field *f) {
    if (f->end - f->start < LARGE_FIELD) return NULL;
    for (const struct nesting *n = nestings; n < nestings + TC_COUNT(nestings); n++)
        if (n->outer == type && f->tag == tc_tag_of(type, n->field)) return n->inner;
    return NULL;
}

static tc_status outline_message(outliner *o, const ProtobufCMessageDescriptor *type, size_t at,
                                 size_t end) {
    for (field f; at < end; at = f.end) {
        TC_TRY(read_field(o, type, at, end, &f));
        const ProtobufCMessageDescriptor *inner = nested_type(type, &f);
        if (inner == &onnx__tensor__descriptor)
            TC_TRY(put_stub(o, &f));
        else if (inner)
            TC_TRY(outline_nested(o, inner, &f));
    }
    return copy_until(o, end, end);
}

static tc_status read_piece(const outliner *o, const piece *p, uint8_t *target) {
    if (p->offset < o->window_start || p->offset + p->size > o->window_end)
        return tc_read_extent(tc_extent_part(o->input, p->offset, p->size), target);
    memcpy(target, o->window + (p->offset - o->window_start), p->size);
    return TERCEL_OK;
}

static tc_status join_pieces(const outliner *o, tc_span *bytes) {
    uint8_t *next = tc_pool_uninitialized(o->pool, o->output_size, 1);
    TC_TRY_MEMORY(next);
    *bytes = (tc_span){.len = o->output_size, .data = next};
    for (const piece *p = o->pieces.items; p < o->pieces.items + o->pieces.count; p++) {
        TC_TRY(read_piece(o, p, next));
        memcpy(next + p->size, p->added, p->added_size);
        next += p->size + p->added_size;
    }
    return TERCEL_OK;
}

tc_status tc_outline_model(tc_reader *reader, tc_span *bytes) {
    outliner o;
    TC_TRY(start_outline(&o, &reader->scratch, reader->model));
    o.levels_left = reader->settings->limits->nesting;
    TC_TRY(outline_message(&o, &onnx__model__descriptor, 0, reader->model.size));
    return join_pieces(&o, bytes);
}

static tc_status find_tensor(const tc_reader *reader, tc_pool *pool, tc_span bytes,
                             tc_extent *tensor) {
    stub s = {.zero = 1};
    if (bytes.len == sizeof s) memcpy(&s, bytes.data, sizeof s);
    if (s.zero == 0 && s.size >= LARGE_FIELD && tc_extent_holds(reader->model, s.offset, s.size)) {
        *tensor = tc_extent_part(reader->model, s.offset, s.size);
        return TERCEL_OK;
    }
    tc_memory_source *source;
    TC_NEW(source, pool, 1);
    *tensor = tc_memory_extent(source, bytes.data, bytes.len);
    return TERCEL_OK;
}

tc_status tc_unpack_tensor(const tc_reader *reader, tc_pool *pool, tc_span bytes,
                           Onnx__Tensor **message, tc_extent *raw) {
    const ProtobufCMessageDescriptor *type = &onnx__tensor__descriptor;
    const uint64_t raw_tag = tc_tag_of(type, "raw_data");
    tc_extent tensor;
    outliner o;
    TC_TRY(find_tensor(reader, pool, bytes, &tensor));
    TC_TRY(start_outline(&o, pool, tensor));
    *raw = (tc_extent){0};
    field f;
    for (size_t at = 0; at < tensor.size; at = f.end) {
        TC_TRY(read_field(&o, type, at, tensor.size, &f));
        if (f.tag != raw_tag) continue;
        *raw = tc_extent_part(tensor, f.start, f.end - f.start);
        TC_TRY(copy_until(&o, at, f.end));
    }
    TC_TRY(copy_until(&o, tensor.size, tensor.size));
    TC_TRY(join_pieces(&o, &bytes));
    return tc_unpack(pool, type, bytes, message);
}
