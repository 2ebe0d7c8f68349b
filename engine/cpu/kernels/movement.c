/* TC_PRIM_Copy, Concat and constant TC_PRIM_Pad, each as strided copies. */
#include "engine/cpu/kernels/strided.h"
#include "engine/graph/primitives/primitives.h"

/* A copy into a box of `y` that has this shape and starts at `corner`; the source is left unset. */
static tc_strided copy_into(const tc_tensor *y, const tc_shape *shape, const int64_t *corner) {
    tc_strided copy = {*shape, (int64_t)tc_type_size(y->type)};
    tc_tensor_strides(y, copy.strides[TC_TARGET]);
    copy.target =
        (char *)y->data + tc_index_offset(shape->rank, corner, copy.strides[TC_TARGET]) * copy.size;
    return copy;
}

static void place(tc_queue *queue, const tc_tensor *x, const tc_tensor *y, const int64_t *corner) {
    tc_strided copy = copy_into(y, &x->shape, corner);
    copy.source = x->data;
    tc_tensor_strides(x, copy.strides[TC_SOURCE]);
    if (copy.source != copy.target) tc_copy_strided(queue, copy);
}

static tc_status run_copy(const tc_launch *launch) {
    const tc_tensor *x = launch->operands.inputs[0], *y = launch->operands.outputs[0];
    tc_strided copy = copy_into(y, &y->shape, (int64_t[TC_MAX_RANK]){0});
    copy.source = (const char *)x->data +
                  tc_copy_strides(launch->operands.params, x, copy.strides[TC_SOURCE]) * copy.size;
    tc_copy_strided(launch->queue, copy);
    return TERCEL_OK;
}

static tc_status run_concat(const tc_launch *launch) {
    const tc_operands *o = &launch->operands;
    int axis;
    TC_TRY(tc_resolve_axis(((const tc_axis_params *)o->params)->axis, o->outputs[0]->shape.rank,
                           &axis));
    int64_t corner[TC_MAX_RANK] = {0};
    for (size_t i = 0; i < o->input_count; i++) {
        if (tc_count(o->inputs[i]) == 0) continue;
        place(launch->queue, o->inputs[i], o->outputs[0], corner);
        corner[axis] += o->inputs[i]->shape.dims[axis];
    }
    return TERCEL_OK;
}

static bool pads_with_constant(const tc_device *device TC_UNUSED, const tc_node *node) {
    return ((const tc_pad_params *)node->params)->mode == TC_PAD_CONSTANT;
}

/* The border is two slabs for each axis, each inside what the earlier axes have left. */
static tc_status run_pad(const tc_launch *launch) {
    static const max_align_t zero;
    const tc_pad_params *pad = launch->operands.params;
    const tc_tensor *x = launch->operands.inputs[0], *fill = tc_operand(&launch->operands, 1);
    const tc_tensor *y = launch->operands.outputs[0];
    tc_shape slab = y->shape;
    int64_t corner[TC_MAX_RANK] = {0};
    for (int axis = 0; axis < slab.rank; axis++) {
        for (int after = 0; after < 2; after++) {
            slab.dims[axis] = after ? pad->end[axis] : pad->begin[axis];
            corner[axis] = after ? y->shape.dims[axis] - pad->end[axis] : 0;
            tc_strided copy = copy_into(y, &slab, corner);
            copy.source = fill ? fill->data : (const void *)&zero;
            tc_copy_strided(launch->queue, copy);
        }
        slab.dims[axis] = x->shape.dims[axis];
        corner[axis] = pad->begin[axis];
    }
    place(launch->queue, x, y, corner);
    return TERCEL_OK;
}

TC_CPU_KERNELS(movement,
               TC_KERNEL(TC_PRIM_Copy, "copy", .flags = TC_PITCHED_INPUTS | TC_PITCHED_OUTPUT | TC_SKIPS_PADDING,
                         .run = run_copy),
               TC_KERNEL(TC_ONNX_Concat, "concat", .flags = TC_PITCHED_INPUTS | TC_PITCHED_OUTPUT | TC_SKIPS_PADDING,
                         .run = run_concat),
               TC_KERNEL(TC_PRIM_Pad, "pad", .flags = TC_PITCHED_INPUTS | TC_PITCHED_OUTPUT | TC_SKIPS_PADDING,
                         .supports = pads_with_constant, .run = run_pad));
