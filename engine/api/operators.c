/* The catalog as users see it: without the primitives, which no file can name. */
#include "engine/api/handles.h"
#include "engine/graph/catalog.h"
#include "engine/graph/evaluate.h"

static const tc_op *public_op_at(size_t index) {
    const tc_catalog *catalog = tc_builtin_catalog();
    for (size_t i = 0; i < TC_COUNT(catalog->by_name); i++)
        if (catalog->by_name[i]->domain != TC_DOMAIN_PRIM && index-- == 0)
            return catalog->by_name[i];
    return NULL;
}

const char *tercel_operator_name(size_t index) {
    const tc_op *op = public_op_at(index);
    return op ? op->name : NULL;
}

int64_t tercel_operator_first_opset(size_t index) {
    const tc_op *op = public_op_at(index);
    return op ? op->since : 0;
}

static bool has_kernel(const tc_device *device, const tc_op *op) {
    for (const tc_kernel *const *list = device->kernels; *list; list++)
        for (const tc_kernel *kernel = *list; kernel->run; kernel++)
            if (kernel->op == op->id) return true;
    return false;
}

tercel_support tercel_operator_support(size_t index, const tercel_model *model) {
    const tc_op *op = public_op_at(index);
    if (!op || !model) return TERCEL_SUPPORT_NONE;
    const tc_device *device = model->devices.main;
    if (op->traits & (TC_OP_SHAPE_ONLY | TC_OP_RESHAPES)) return TERCEL_SUPPORT_PLANNED;
    if (has_kernel(device, op)) return TERCEL_SUPPORT_KERNEL;
    const bool rewritten = op->expand || (op->traits & TC_OP_REPLACED);
    if (rewritten && (device->traits.tuned || !tc_has_reference(op)))
        return TERCEL_SUPPORT_EXPANDED;
    return TERCEL_SUPPORT_REFERENCE;
}
