/* protobuf-c on our pools, and a way round its habit of copying every byte string. */
#include "parser/reader.h"

#include <string.h>

enum { VARINT = 0, FIXED64 = 1, DELIMITED = 2, FIXED32 = 5 };

typedef struct unpacking {
    tc_pool *pool;
    bool out_of_memory;
} unpacking;

static void *allocate(void *argument, size_t bytes) {
    unpacking *u = argument;
    void *memory = tc_pool_uninitialized(u->pool, bytes, 1);
    u->out_of_memory |= !memory;
    return memory;
}

static void leave_in_pool(void *argument TC_UNUSED, void *memory TC_UNUSED) {}

static tc_status damaged(const ProtobufCMessageDescriptor *type) {
    return TC_INVALID("the data is damaged or not ONNX: a %s message is malformed",
                      type->short_name);
}

tc_status tc_unpack(tc_pool *pool, const ProtobufCMessageDescriptor *type, tc_span bytes,
                    void *message) {
    unpacking u = {pool};
    ProtobufCAllocator allocator = {allocate, leave_in_pool, &u};
    ProtobufCMessage *unpacked = protobuf_c_message_unpack(type, &allocator, bytes.len, bytes.data);
    memcpy(message, &unpacked, sizeof unpacked);
    if (unpacked) return TERCEL_OK;
    return u.out_of_memory ? TERCEL_ERROR_MEMORY : damaged(type);
}

static bool read_varint(tc_span bytes, size_t *at, uint64_t *value) {
    *value = 0;
    for (int shift = 0; shift < 64 && *at < bytes.len; shift += 7) {
        const uint8_t byte = bytes.data[(*at)++];
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) return true;
    }
    return false;
}

void tc_put_varint(tc_span *out, uint64_t value) {
    for (; value >= 0x80; value >>= 7) out->data[out->len++] = (uint8_t)(value | 0x80);
    out->data[out->len++] = (uint8_t)value;
}

uint64_t tc_tag_of(const ProtobufCMessageDescriptor *type, const char *field) {
    const uint64_t number = protobuf_c_message_descriptor_get_field_by_name(type, field)->id;
    return number << 3 | DELIMITED;
}

tc_status tc_read_field_header(const ProtobufCMessageDescriptor *type, tc_span head, size_t left,
                               tc_field_header *header) {
    uint64_t tag, size = 0, ignored;
    size_t at = 0;
    bool sound = read_varint(head, &at, &tag) && tag >> 3 != 0;
    const size_t tag_size = at;
    switch (tag & 7) {
    case VARINT: sound = sound && read_varint(head, &at, &ignored); break;
    case DELIMITED: sound = sound && read_varint(head, &at, &size); break;
    case FIXED64: size = 8; break;
    case FIXED32: size = 4; break;
    default: sound = false;
    }
    if (!sound) return damaged(type);
    TC_REQUIRE(size <= left - at,
               "the data is truncated or not ONNX: a %s message needs %zu more bytes",
               type->short_name, (size_t)size - (left - at));
    *header = (tc_field_header){.tag = tag, .tag_size = tag_size, .size = at, .payload_size = size};
    return TERCEL_OK;
}

/* Steps over the field at `at`, giving its tag and its payload. */
static tc_status next_field(const ProtobufCMessageDescriptor *type, tc_span bytes, size_t *at,
                            uint64_t *tag, tc_span *payload) {
    const tc_span rest = {bytes.len - *at, bytes.data + *at};
    tc_field_header header;
    TC_TRY(tc_read_field_header(type, rest, rest.len, &header));
    *tag = header.tag;
    *payload = (tc_span){header.payload_size, rest.data + header.size};
    *at += header.size + header.payload_size;
    return TERCEL_OK;
}

bool tc_next_occurrence(tc_span message, int number, size_t *at, tc_span *payload) {
    uint64_t tag;
    while (*at < message.len &&
           next_field(&onnx__model__descriptor, message, at, &tag, payload) == TERCEL_OK)
        if (tag == ((uint64_t)number << 3 | DELIMITED)) return true;
    return false;
}

/* Lists the fields tagged `wanted`, and the runs of others between those and the
 * `dropped`. */
static tc_status split_fields(tc_pool *pool, const ProtobufCMessageDescriptor *type, tc_span bytes,
                              uint64_t wanted, uint64_t dropped, tc_spans *found,
                              tc_spans *others) {
    size_t run = 0;
    for (size_t at = 0; at < bytes.len;) {
        const size_t start = at;
        uint64_t tag;
        tc_span payload;
        TC_TRY(next_field(type, bytes, &at, &tag, &payload));
        if (tag != wanted && tag != dropped) continue;
        if (tag == wanted) TC_PUSH(pool, found, payload);
        if (start > run) TC_PUSH(pool, others, ((tc_span){start - run, bytes.data + run}));
        run = at;
    }
    if (bytes.len > run) TC_PUSH(pool, others, ((tc_span){bytes.len - run, bytes.data + run}));
    return TERCEL_OK;
}

tc_status tc_unpack_around(tc_pool *pool, const ProtobufCMessageDescriptor *type, tc_span bytes,
                           const char *field, const char *dropped, tc_spans *found, void *message) {
    tc_spans others = {0};
    *found = (tc_spans){0};
    TC_TRY(split_fields(pool, type, bytes, tc_tag_of(type, field),
                        dropped ? tc_tag_of(type, dropped) : 0, found, &others));
    if (others.count == 1) return tc_unpack(pool, type, others.items[0], message);
    size_t size = 0;
    for (size_t i = 0; i < others.count; i++) size += others.items[i].len;
    tc_span rest = {0, tc_pool_uninitialized(pool, size, 1)};
    TC_TRY_MEMORY(rest.data);
    for (size_t i = 0; i < others.count; rest.len += others.items[i++].len)
        memcpy(rest.data + rest.len, others.items[i].data, others.items[i].len);
    return tc_unpack(pool, type, rest, message);
}

tc_status tc_keep_text(tc_reader *reader, const char *text, const char **kept) {
    *kept = text && *text ? tc_pool_text(reader->pool, text, strlen(text)) : "";
    return *kept ? TERCEL_OK : TERCEL_ERROR_MEMORY;
}

tc_status tc_descend(tc_reader *reader) {
    const size_t limit = reader->settings->limits->nesting;
    if (reader->depth++ <= limit) return TERCEL_OK;
    return TC_FAIL(TERCEL_ERROR_LIMIT,
                   "subgraphs, functions or types are nested more than %zu deep, the limit", limit);
}

const char *tc_plain_domain(const char *domain) {
    return !domain || strcmp(domain, "ai.onnx") == 0 ? "" : domain;
}
