/* The user's own operators, from plugin.h, as operators and kernels of the engine. */
#ifndef TERCEL_ENGINE_CUSTOM_CUSTOM_H
#define TERCEL_ENGINE_CUSTOM_CUSTOM_H

#include "engine/backend/backend.h"
#include "engine/ops/op.h"
#include "tercel/plugin.h"

/* NULL if there is no such operator, or no registry. */
const tc_op *tc_find_custom_op(const tercel_registry *registry, const char *domain,
                               const char *op_type);

/* Keeps the registry, if there is one, for as long as `holder`. */
tc_status tc_keep_registry(tc_pool *holder, const tercel_registry *registry);

bool tc_is_custom(const tc_op *op);

/* For a shaped node of a custom operator. A host device always has one. */
const tc_kernel *tc_custom_kernel(const tc_device *device, const tc_node *node);

#endif
