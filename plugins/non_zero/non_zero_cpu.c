/* TC_PRIM_PaddedNonZero on the CPU, for masks: runs of zero bytes are skipped eight at a time. */
#include "engine/cpu/cpu.h"
#include "plugins/non_zero/non_zero.h"

#include <string.h>

static bool supports(const tc_device *device TC_UNUSED, const tc_node *node) {
    const tc_tensor *x = &node->inputs[0]->tensor;
    return !((const tc_non_zero_params *)node->params)->by_row && x->shape.rank > 0 &&
           tc_type_size(x->type) == 1 && tc_type_is(x->type, TC_BOOLS | TC_INTEGERS);
}

/* Writes the flat index of each nonzero byte, and returns their count. */
static int64_t find_set_bytes(const uint8_t *bytes, int64_t total, int64_t *indices) {
    int64_t count = 0;
    for (int64_t first = 0; first < total; first += 8) {
        uint64_t word = 1;
        if (first + 8 <= total) memcpy(&word, bytes + first, sizeof word);
        for (int64_t i = first; word && i < TC_MIN(first + 8, total); i++) {
            indices[count] = i;
            count += bytes[i] != 0;
        }
    }
    return count;
}

static tc_status run(const tc_launch *launch) {
    const tc_tensor *x = launch->operands.inputs[0];
    const int64_t total = tc_count(x);
    int64_t *positions = launch->operands.outputs[0]->data;
    const int64_t count = find_set_bytes(x->data, total, positions);
    for (int axis = x->shape.rank - 1; axis > 0; axis--) {
        for (int64_t i = 0; i < count; i++) {
            positions[axis * total + i] = positions[i] % x->shape.dims[axis];
            positions[i] /= x->shape.dims[axis];
        }
    }
    *(int64_t *)launch->operands.outputs[1]->data = count;
    return TERCEL_OK;
}

TC_CPU_KERNELS(non_zero,
               TC_KERNEL(TC_PRIM_PaddedNonZero, "non_zero", .supports = supports, .run = run));
