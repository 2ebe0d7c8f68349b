/* Reads ONNX into a graph as written: sorted, with functions inlined, Constant nodes turned into
 * constants, and what subgraphs read from outside made explicit. Nothing points into the input. */
#pragma once

#include "engine/graph/graph.h"

typedef struct tc_opset {
    const char *domain; /* "" for ONNX's own */
    int64_t version;
} tc_opset;

typedef struct tc_metadata {
    const char *key, *value;
} tc_metadata;

typedef struct tc_source_file {
    const char *path; /* absolute, and free of links */
    uint64_t device, inode;
} tc_source_file;

typedef struct tc_document {
    tc_graph *graph;
    int64_t ir_version, model_version;
    const char *producer_name, *producer_version, *domain, *doc_string, *graph_doc_string;
    TC_LIST(tc_opset) opsets; /* the model's, then those that only its functions import */
    TC_LIST(tc_metadata) metadata;
    TC_LIST(const tercel_port *) defaults; /* inputs that are initializers too, and so constants */
    TC_LIST(tc_source_file) files; /* the model's, then its external data; none if from memory */
} tc_document;

/* The notes on nodes and tensors matter only to a document that may be written again. */
typedef enum tc_purpose { TC_TO_RUN, TC_TO_EDIT } tc_purpose;

tc_status tc_parse_file(tc_pool *pool, const tc_settings *settings, const char *path,
                        tc_purpose purpose, tc_document *document);
/* As for TC_TO_RUN. */
tc_status tc_parse_memory(tc_pool *pool, const tc_settings *settings, const void *bytes,
                          size_t size, tc_document *document);

/* A serialized TensorProto on its own. */
tc_status tc_parse_tensor(tc_pool *pool, const tc_settings *settings, const void *bytes,
                          size_t size, tc_tensor *tensor, const char **name);

/* The reverse of parsing, for a graph as written. The bytes are in `pool`. */
tc_status tc_write_memory(tc_pool *pool, const tc_document *document, tercel_string *bytes);
/* `path` is replaced only by a complete file. Past ONNX's 2 GiB, the weights go into a second
 * one, named like it with ".data" added. */
tc_status tc_write_file(const tc_document *document, const char *path);

/* The version imported for a domain, or 0. */
int64_t tc_opset_version(const tc_document *document, const char *domain);

/* NULL if there is none. */
const char *tc_find_metadata(const tc_document *document, const char *key);
/* Leaves other copies of the document as they are. The texts are copied. */
tc_status tc_set_metadata(tc_document *document, const char *key, const char *value);
