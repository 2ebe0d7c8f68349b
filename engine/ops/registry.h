/* Every operator of every family, by name. */
#ifndef TERCEL_ENGINE_OPS_REGISTRY_H
#define TERCEL_ENGINE_OPS_REGISTRY_H

#include "engine/ops/op.h"

/* The newest opset of ONNX's own domain whose changes the operators know. */
enum { TC_NEWEST_OPSET = 29 };

/* The same for any domain. It is 0 for one that has no built-in operator, and for TensorRT's
 * plugins, whose version is an attribute. */
int64_t tc_newest_opset(const char *domain);

/* By tc_op.name; NULL if there is none. */
const tc_op *tc_find_op(const char *name);

/* As a file names it. */
const tc_op *tc_find_onnx_op(const char *domain, const char *op_type);

/* For a node as written: the user's own operator of that name, or else the built-in one. */
const tc_op *tc_find_node_op(const tc_settings *settings, const tc_node *node);

/* In order of name; NULL past the end. */
const tc_op *tc_op_at(size_t index);

#endif
