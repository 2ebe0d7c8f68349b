/* What the parser's files share. */
#pragma once

#include "parser/notes.h"
#include "parser/source.h"

#include <onnx.pb-c.h>

typedef ProtobufCBinaryData tc_span;

#define TC_LARGEST_MESSAGE ((size_t)INT32_MAX) /* that protobuf allows */

typedef struct tc_spans {
    tc_span *items;
    size_t count, capacity;
} tc_spans;

/* Every port that the parser makes. A tercel_port cannot describe nested containers, so the writer
 * takes those from `type`. */
typedef struct tc_parsed_port {
    tercel_port port;
    tc_span type;
} tc_parsed_port;

typedef struct tc_reader {
    tc_pool *pool;   /* the document's */
    tc_pool scratch; /* for messages, until the parse ends */
    const tc_settings *settings;
    tc_document *document;
    const char *folder;         /* of the model; NULL if it came from memory */
    tc_file *model_file;        /* likewise */
    tc_extent model;            /* the serialized Model */
    struct tc_archive *archive; /* that holds it, if any */
    tc_names data_files;        /* the tc_extent of external data, by location */
    tc_file *open_data_file;    /* only one is open, as a model can have thousands */
    tc_names functions;         /* by tc_function_key() */
    size_t depth, node_count, call_count;
    bool keeps_notes;
} tc_reader;

/* ---- wire.c ---- */

enum { TC_LONGEST_VARINT = 10 };

/* Appends to `out`, which must have room. */
void tc_put_varint(tc_span *out, uint64_t value);

/* The tag of the `bytes` or message field with that name. */
uint64_t tc_tag_of(const ProtobufCMessageDescriptor *type, const char *field);

/* What comes before a field's payload. A varint counts as part of it. */
typedef struct tc_field_header {
    uint64_t tag;
    size_t tag_size, size, payload_size;
} tc_field_header;

/* `head` is the start of the `left` bytes that remain of a message. */
tc_status tc_read_field_header(const ProtobufCMessageDescriptor *type, tc_span head, size_t left,
                               tc_field_header *header);

tc_status tc_unpack(tc_pool *pool, const ProtobufCMessageDescriptor *type, tc_span bytes,
                    void *message);

/* The same, except that occurrences of one `bytes` field are left out of the message and listed
 * where they lie in the input. Those of `dropped`, unless it is NULL, are only left out. */
tc_status tc_unpack_around(tc_pool *pool, const ProtobufCMessageDescriptor *type, tc_span bytes,
                           const char *field, const char *dropped, tc_spans *found, void *message);

/* Finds the next `bytes` or message field with that number from `*at` on, and moves past it. False
 * at the end, and where the message is malformed. */
bool tc_next_occurrence(tc_span message, int number, size_t *at, tc_span *payload);

/* A copy in the document's pool; "" for NULL. */
tc_status tc_keep_text(tc_reader *reader, const char *text, const char **kept);

/* Counts one level against the limit on nesting. The caller decrements `depth` afterwards. */
tc_status tc_descend(tc_reader *reader);

/* "" for each way of naming ONNX's own domain. */
const char *tc_plain_domain(const char *domain);

/* ---- files.c ---- */

/* Each sets `model`, and looks inside an archive for it. */
tc_status tc_open_model_file(tc_reader *reader, const char *path);
tc_status tc_open_model_memory(tc_reader *reader, const void *bytes, size_t size);

/* Fails if a file changed while it was read. Those that are closed were checked then. */
tc_status tc_check_files(const tc_reader *reader);

/* Where a tensor lies in another file, and the location that it gives for that file. */
tc_status tc_find_external(tc_reader *reader, const Onnx__Tensor *tensor, size_t size,
                           tc_extent *data, const char **location);

/* ---- outline.c ---- */

/* A serialized Model that lacks the content of large tensors. Only tc_unpack_tensor() can read
 * those. */
tc_status tc_outline_model(tc_reader *reader, tc_span *bytes);

/* All but the raw data, which is left where it lies. */
tc_status tc_unpack_tensor(const tc_reader *reader, tc_pool *pool, tc_span bytes,
                           Onnx__Tensor **message, tc_extent *raw);

/* ---- archive.c ---- */

/* Finds the model inside. From then on, external data comes from the archive alone. */
tc_status tc_open_archive(tc_reader *reader, tc_extent archive, tc_extent *model);
tc_status tc_archive_entry(tc_reader *reader, const char *location, tc_extent *data);

/* Checks the entries whose end no tensor has reached. */
tc_status tc_finish_archive(const tc_reader *reader);

/* ---- node_count.c ---- */

/* Applies the limit on nodes to a serialized Model, without unpacking it. */
tc_status tc_count_nodes_ahead(tc_reader *reader, tc_span model);
tc_status tc_check_node_count(const tc_reader *reader, size_t count);

/* ---- notes.c ---- */

/* Leaves alone what the message does not give. */
tc_status tc_read_comment(tc_reader *reader, const char *doc, Onnx__Entry *const *entries,
                          size_t count, tc_comment *comment);
#define TC_READ_COMMENT(reader, message, comment)                                                  \
    tc_read_comment((reader), (message)->doc_string, (message)->metadata_props,                    \
                    (message)->n_metadata_props, (comment))

tc_status tc_note_constant(tc_reader *reader, tc_value *value, tc_comment comment);

struct tc_scope;
tc_status tc_read_node_notes(const struct tc_scope *scope, const Onnx__Node *message,
                             tc_node *node);
/* Those of the graph and of its values, once all of them are defined. */
tc_status tc_read_graph_notes(const struct tc_scope *scope, const Onnx__Graph *message);

/* ---- tensor.c, port.c ---- */

/* `name` may be NULL. */
tc_status tc_read_tensor(tc_reader *reader, tc_span bytes, tc_tensor *tensor, const char **name);
/* Likewise, and so may `comment`. */
tc_status tc_read_initializer(tc_reader *reader, tc_span bytes, tc_tensor *tensor,
                              const char **name, tc_comment *comment);
tc_status tc_read_sparse_tensor(tc_reader *reader, const Onnx__SparseTensor *sparse,
                                tc_tensor *tensor, const char **name);

/* `type` is a serialized Type, and may be empty. */
tc_status tc_read_port(tc_reader *reader, const char *name, tc_span type, const tercel_port **port);
