/* What a file says about its graphs, nodes and tensors without changing what they compute. It is
 * kept so that an edited model can be saved with it. Texts that the file lacks are NULL. */
#pragma once

#include "parser/parser.h"

/* A doc_string and metadata_props. */
typedef struct tc_comment {
    const char *doc;
    const tc_metadata *metadata;
    size_t metadata_count;
} tc_comment;

/* One entry of a quantization annotation, such as SCALE_TENSOR. */
typedef struct tc_quantization_parameter {
    const char *key, *name;
    const tc_tensor *tensor; /* of that name, if it is a constant; no node need use it */
} tc_quantization_parameter;

struct tc_notes {
    tc_comment comment; /* of a graph or a node, or of a value as a port or in value_info */
    /* Of a node: */
    TC_LIST(tc_metadata) attribute_docs;
    /* Of a value: */
    tc_comment constant_comment; /* of its initializer or Constant node */
    tercel_type type;
    const char *denotation;
    const char *axis_denotations[TC_MAX_RANK];
    size_t rank; /* 0 unless an axis has a denotation */
    TC_LIST(tc_quantization_parameter) quantization;
};

static inline bool tc_has_comment(const tc_comment *comment) {
    return comment->doc || comment->metadata_count;
}
