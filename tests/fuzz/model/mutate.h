/* Changes that leave a model well-formed on the wire, and so reach its operators. */
#pragma once

#include "tests/fuzz/model/wire.h"

/* Makes every dimension of size `from` one of size `to`, or every tensor of type `from` one of type
 * `to`. Done to all of a graph's tensors, it keeps them consistent with each other. */
typedef struct substitution {
    bool of_type;
    int64_t from, to;
} substitution;

/* ---- tensors.c: each takes and gives a serialized tensor ---- */

wire_bytes mutate_tensor(wire_bytes stored);
wire_bytes invent_tensor(const char *name);
substitution invent_substitution(wire_bytes stored);
wire_bytes substitute(wire_bytes stored, substitution change);

/* ---- attributes.c ---- */

wire_bytes mutate_text(wire_bytes text);
void mutate_attribute(Onnx__Attribute *attribute);
/* Gives it one that some node of its operator has had, or else one of any operator's. */
void add_attribute(Onnx__Node *node);
void remember_attributes(const Onnx__Node *node);

/* ---- graphs.c ---- */

wire_bytes mutate_graph(wire_bytes stored);
