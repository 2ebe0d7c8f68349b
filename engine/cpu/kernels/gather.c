/* Gather, by whole blocks where the axis is not the last. */
#include "engine/cpu/cpu.h"
#include "engine/graph/primitives/primitives.h"

#include <inttypes.h>
#include <string.h>

typedef struct gather {
    const char *source;
    char *target;
    const int64_t *positions;                  /* checked, and not negative */
    int64_t count;                             /* of positions */
    int64_t source_pitch, target_pitch, block; /* bytes */
} gather;

static tc_status prepare(tc_setup *setup) {
    setup->workspace_bytes = (size_t)tc_count(setup->operands.inputs[1]) * sizeof(int64_t);
    return TERCEL_OK;
}

static tc_status read_positions(const tc_tensor *indices, int64_t size, int64_t *positions) {
    const int64_t count = tc_count(indices);
    for (int64_t i = 0; i < count; i++) {
        const int64_t index = tc_integer_at(indices, i);
        TC_REQUIRE(index >= -size && index < size,
                   "index %" PRId64 " is out of range for an axis of size %" PRId64, index, size);
        positions[i] = index < 0 ? index + size : index;
    }
    return TERCEL_OK;
}

static void gather_words(const void *argument, size_t thread TC_UNUSED, int64_t begin,
                         int64_t end) {
    const gather g = *(const gather *)argument;
    for (int64_t row = begin; row < end; row++) {
        const char *source = g.source + row * g.source_pitch;
        char *target = g.target + row * g.target_pitch;
        for (int64_t i = 0; i < g.count; i++)
            memcpy(target + 4 * i, source + 4 * g.positions[i], 4);
    }
}

static void gather_blocks(const void *argument, size_t thread TC_UNUSED, int64_t begin,
                          int64_t end) {
    const gather g = *(const gather *)argument;
    for (int64_t item = begin; item < end; item++) {
        const int64_t row = item / g.count, i = item % g.count;
        memcpy(g.target + row * g.target_pitch + i * g.block,
               g.source + row * g.source_pitch + g.positions[i] * g.block, (size_t)g.block);
    }
}

static tc_status run(const tc_launch *launch) {
    const tc_tensor *x = launch->operands.inputs[0], *indices = launch->operands.inputs[1];
    int axis;
    TC_TRY(tc_resolve_axis(((const tc_axis_params *)launch->operands.params)->axis, x->shape.rank,
                           &axis));
    TC_TRY(read_positions(indices, x->shape.dims[axis], launch->workspace));
    const int64_t rows = tc_shape_span(&x->shape, 0, axis), count = tc_count(indices);
    const int64_t block =
        tc_shape_span(&x->shape, axis + 1, x->shape.rank) * (int64_t)tc_type_size(x->type);
    const gather g = {.source = x->data,
                      .target = launch->operands.outputs[0]->data,
                      .positions = launch->workspace,
                      .count = count,
                      .source_pitch = x->shape.dims[axis] * block,
                      .target_pitch = count * block,
                      .block = block};
    if (block == 4)
        tc_parallel(launch->queue, rows, (double)count, gather_words, &g);
    else
        tc_parallel(launch->queue, rows * count, 20 + (double)block / 8, gather_blocks, &g);
    return TERCEL_OK;
}

TC_CPU_KERNELS(gather, TC_KERNEL(TC_ONNX_Gather, "gather", .flags = TC_SKIPS_PADDING, .prepare = prepare, .run = run));
