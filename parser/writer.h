/* What the writer's files share. */
#pragma once

#include "engine/base/draft.h"
#include "parser/reader.h"

/* The layout of an external data file. Its pieces are in order, and point to the weights. */
typedef struct tc_data_file {
    const char *location;
    TC_LIST(tc_piece) pieces;
    size_t size;
} tc_data_file;

typedef struct tc_writer {
    tc_pool *pool;
    tc_data_file *data;  /* NULL to keep all tensors inside the model */
    size_t tensor_bytes; /* so far */
    size_t serial;       /* for names that have to be made up */
    tc_document imports; /* only its opsets: the document's, and those that its nodes lack */
} tc_writer;

/* ---- write_values.c ---- */

tc_status tc_pack(tc_writer *writer, const void *message, tc_span *bytes);
/* `notes` may be NULL, in both. */
tc_status tc_write_tensor(tc_writer *writer, const tc_tensor *tensor, const char *name,
                          const tc_notes *notes, tc_span *bytes);
/* A serialized Type, which is empty if `port` is NULL or has no type. */
tc_status tc_write_type(tc_writer *writer, const tercel_port *port, const tc_notes *notes,
                        tc_span *bytes);
/* All but the graph of a graph attribute. */
tc_status tc_write_attribute(tc_writer *writer, const tc_attribute *attribute,
                             Onnx__Attribute *message);

/* ---- write_notes.c ---- */

tc_status tc_write_entries(tc_pool *pool, const tc_metadata *metadata, size_t count,
                           Onnx__Entry ***entries);

/* `comment` may be NULL. */
tc_status tc_write_comment(tc_pool *pool, const tc_comment *comment, char **doc,
                           Onnx__Entry ***entries, size_t *count);
#define TC_WRITE_COMMENT(pool, comment, message)                                                   \
    tc_write_comment((pool), (comment), &(message)->doc_string, &(message)->metadata_props,        \
                     &(message)->n_metadata_props)

static inline const tc_comment *tc_comment_in(const tc_notes *notes) {
    return notes ? &notes->comment : NULL;
}

/* NULL if it has none. */
char *tc_attribute_doc(const tc_node *node, const char *name);

tc_status tc_write_annotation(tc_pool *pool, const tc_notes *notes, const char *name,
                              Onnx__TensorAnnotation **annotation);

/* ---- write_graph.c ---- */

tc_status tc_write_graph(tc_writer *writer, const tc_graph *graph, tc_span *bytes);

/* ---- write_model.c ---- */

/* With `data`, all but small tensors are listed there instead. */
tc_status tc_write_model(tc_pool *pool, const tc_document *document, tc_data_file *data,
                         tc_span *bytes);
