/* Describes a node's operands as a tc_nms_problem. The CUDA library shares no object code with the
 * core, so this is all in a header. */
#pragma once

#include "engine/backend/backend.h"
#include "plugins/nms/nms.h"

/* A kernel table's entries for the operators that take tc_nms_params on a tuned backend. */
#define TC_NMS_KERNELS(...)                                                                        \
    TC_KERNEL(TC_TRT_EfficientNMS_TRT, __VA_ARGS__),                                               \
        TC_KERNEL(TC_TRT_EfficientIdxNMS_TRT, __VA_ARGS__),                                        \
        TC_KERNEL(TC_TRT_EfficientRotatedNMS_TRT, __VA_ARGS__),                                    \
        TC_KERNEL(TC_TRT_EfficientNMS_ONNX_TRT, __VA_ARGS__),                                      \
        TC_KERNEL(TC_PRIM_Select, __VA_ARGS__), TC_KERNEL(TC_PRIM_BatchedNMS, __VA_ARGS__),        \
        TC_KERNEL(TC_PRIM_PaddedNMS, __VA_ARGS__)

static inline bool tc_nms_supports(const tc_device *device TC_UNUSED, const tc_node *node) {
    for (size_t i = 0; i < node->input_count; i++) {
        const tercel_type type = node->inputs[i] ? node->inputs[i]->tensor.type : TERCEL_FLOAT32;
        if (type != TERCEL_FLOAT32 && tc_type_is(type, TC_FLOATS)) return false;
    }
    return true;
}

/* NULL for an empty input too, whose address need not be one of the device's. */
static inline const float *tc_nms_floats(const tc_operands *operands, size_t index) {
    const tc_tensor *tensor = tc_operand(operands, index);
    return tensor && tc_count(tensor) ? tensor->data : NULL;
}

static inline void tc_nms_describe_scores(const tc_tensor *scores, tc_nms_problem *p) {
    const int box_axis = p->params.class_major ? 2 : 1, class_axis = 3 - box_axis;
    int64_t strides[TC_MAX_RANK];
    tc_tensor_strides(scores, strides);
    p->images = (int32_t)scores->shape.dims[0];
    p->box_count = (int32_t)scores->shape.dims[box_axis];
    p->classes = (int32_t)scores->shape.dims[class_axis];
    if (p->params.sliced_classes) p->classes = p->params.sliced_classes;
    p->groups = tc_nms_by_class(p) ? p->images * p->classes : p->images;
    p->candidates = tc_nms_by_class(p) ? p->box_count : p->box_count * p->classes;
    p->image_stride = strides[0];
    p->class_stride = strides[class_axis];
    p->row_stride = strides[box_axis];
    const bool one_class = tc_nms_by_class(p) || p->classes == 1;
    p->column_stride = one_class ? p->row_stride : p->class_stride;
    p->columns =
        one_class || p->row_stride == p->classes * p->class_stride ? p->candidates : p->classes;
}

/* All but `kept` and `counts`. The shape rule has checked that every count fits its field. */
static inline tc_nms_problem tc_nms_describe(const tc_operands *operands) {
    tc_nms_problem p;
    memset(&p, 0, sizeof p);
    p.params = *(const tc_nms_params *)operands->params;
    tc_nms_describe_scores(operands->inputs[TC_NMS_SCORES], &p);
    const tc_tensor *boxes = operands->inputs[TC_NMS_BOXES];
    p.scores = tc_nms_floats(operands, TC_NMS_SCORES);
    p.boxes = tc_nms_floats(operands, TC_NMS_BOXES);
    p.box_sets = boxes->shape.rank == 4 ? (int32_t)boxes->shape.dims[2] : 1;
    p.box_stride = tc_pitch(boxes);
    const tc_tensor *anchors = tc_operand(operands, TC_NMS_ANCHORS);
    if (p.params.form == TC_NMS_SELECTED) {
        const int64_t rows = operands->outputs[0]->shape.dims[0];
        p.params.most_kept = p.groups ? (int32_t)(rows / p.groups) : 0;
        p.iou_threshold = tc_nms_floats(operands, TC_NMS_IOU_THRESHOLD);
        p.score_threshold = tc_nms_floats(operands, TC_NMS_SCORE_THRESHOLD);
    } else if (anchors) {
        p.anchors = tc_nms_floats(operands, TC_NMS_ANCHORS);
        p.anchor_stride = tc_pitch(anchors);
        p.anchor_image_stride = anchors->shape.dims[0] > 1 ? p.box_count * p.anchor_stride : 0;
    }
    p.capacity = TC_MIN(TC_MIN(p.params.most_kept, p.params.most_considered), p.candidates);
    for (size_t i = 0; i < operands->output_count; i++)
        if (tc_count(operands->outputs[i])) p.outputs[i] = operands->outputs[i]->data;
    return p;
}

/* The room for `kept` and `counts`, in a multiple of TC_ALIGNMENT. */
static inline size_t tc_nms_list_bytes(const tc_nms_problem *p) {
    const int64_t group_bytes = p->capacity * (int64_t)sizeof(tc_key) + (int64_t)sizeof(int32_t);
    return (size_t)tc_round_up(p->groups * group_bytes + 1, TC_ALIGNMENT);
}

/* Puts them at the start of a workspace, and returns the rest of it. */
static inline void *tc_nms_place_lists(tc_nms_problem *p, void *workspace) {
    p->kept = workspace;
    p->counts = (int32_t *)(p->kept + (int64_t)p->groups * p->capacity);
    return (char *)workspace + tc_nms_list_bytes(p);
}
