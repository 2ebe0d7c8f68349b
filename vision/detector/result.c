/* A result owns a copy of its frame's rows. */
#include "vision/detector/result.h"

#include "vision/detector/mask.h"
#include "vision/status.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct owned_result {
    tercel_detections view;
    tc_mask *masks;
    float numbers[]; /* the view's arrays, one after another */
} owned_result;

static const tercel_tensor *output_named(const tercel_model *model, const tercel_context *context,
                                         const char *name) {
    for (size_t i = 0; i < tercel_model_output_count(model); i++)
        if (strcmp(tercel_model_output(model, i)->name, name) == 0)
            return tercel_context_output(context, i);
    return NULL;
}

tercel_status tc_find_outputs(const tercel_model *model, const tercel_context *context,
                              size_t batch, tc_pipeline_outputs *outputs) {
    for (size_t i = 0; i < tercel_model_output_count(model); i++) {
        const int64_t items = tercel_context_output(context, i)->shape[0];
        if (items != (int64_t)batch)
            return TC_VISION_FAIL(TERCEL_ERROR_INVALID,
                                  "the model was given %zu frames, but has results for %" PRId64,
                                  batch, items);
    }
    *outputs =
        (tc_pipeline_outputs){.count = output_named(model, context, TC_OUTPUT_COUNT),
                              .boxes = output_named(model, context, TC_OUTPUT_BOXES),
                              .scores = output_named(model, context, TC_OUTPUT_SCORES),
                              .classes = output_named(model, context, TC_OUTPUT_CLASSES),
                              .keypoints = output_named(model, context, TC_OUTPUT_KEYPOINTS),
                              .rotated_boxes = output_named(model, context, TC_OUTPUT_ROTATED),
                              .masks = output_named(model, context, TC_OUTPUT_MASKS),
                              .mask_rows = output_named(model, context, TC_OUTPUT_MASK_ROWS),
                              .mask_terms = output_named(model, context, TC_OUTPUT_MASK_TERMS),
                              .mask_boxes = output_named(model, context, TC_OUTPUT_MASK_BOXES)};
    return TERCEL_OK;
}

static size_t row_length(const tercel_tensor *output) {
    size_t length = output != NULL;
    for (size_t axis = 2; output && axis < output->rank; axis++)
        length *= (size_t)output->shape[axis];
    return length;
}

const void *tc_output_row(const tercel_tensor *output, size_t item, size_t row) {
    return (const float *)output->data +
           (item * (size_t)output->shape[1] + row) * row_length(output);
}

/* Takes room for `count` rows of the output, if there is one. */
static void *take_room(float **room, const tercel_tensor *output, size_t count) {
    void *start = output ? *room : NULL;
    *room += count * row_length(output);
    return start;
}

static owned_result *allocate(const tc_pipeline_outputs *from, size_t count) {
    const size_t row = row_length(from->boxes) + row_length(from->scores) +
                       row_length(from->classes) + row_length(from->keypoints) +
                       row_length(from->rotated_boxes);
    owned_result *made = malloc(sizeof *made + count * row * sizeof(float));
    if (!made) return NULL;
    float *room = made->numbers;
    *made = (owned_result){.view.keypoint_count = row_length(from->keypoints) / 3};
    made->view.boxes = take_room(&room, from->boxes, count);
    made->view.scores = take_room(&room, from->scores, count);
    made->view.classes = take_room(&room, from->classes, count);
    made->view.keypoints = take_room(&room, from->keypoints, count);
    made->view.rotated_boxes = take_room(&room, from->rotated_boxes, count);
    return made;
}

static void append(tercel_detections *result, const tc_pipeline_outputs *from, size_t item,
                   size_t row) {
    const struct {
        const tercel_tensor *output;
        const void *array;
    } parts[] = {{from->boxes, result->boxes},
                 {from->scores, result->scores},
                 {from->classes, result->classes},
                 {from->keypoints, result->keypoints},
                 {from->rotated_boxes, result->rotated_boxes}};
    for (size_t i = 0; i < sizeof parts / sizeof *parts; i++) {
        if (!parts[i].output || !parts[i].array) continue;
        const size_t bytes = row_length(parts[i].output) * sizeof(float);
        memcpy((char *)parts[i].array + result->count * bytes,
               tc_output_row(parts[i].output, item, row), bytes);
    }
    result->count++;
}

tercel_status tc_make_result(const tc_preset *preset, const tc_pipeline_outputs *outputs,
                             size_t item, const tc_frame_view *view,
                             const tercel_detections **result) {
    /* A simulated GPU that only checks its work leaves any number there. */
    const size_t counted = (size_t)((const int32_t *)outputs->count->data)[item];
    const size_t count = counted <= (size_t)outputs->boxes->shape[1] ? counted : 0;
    owned_result *made = allocate(outputs, count);
    if (!made) return TC_VISION_NO_MEMORY();
    *result = &made->view;
    made->view.width = view->frame->width;
    made->view.height = view->frame->height;
    made->view.has_masks = outputs->masks != NULL;
    if (outputs->masks && !(made->masks = calloc(count + 1, sizeof *made->masks)))
        return TC_VISION_NO_MEMORY();
    for (size_t row = 0; row < count; row++) {
        bool is_wanted = true;
        if (outputs->masks)
            TC_VISION_TRY(tc_make_mask(&(tc_mask_request){preset, outputs, view, item, row},
                                       &made->masks[made->view.count], &is_wanted));
        if (is_wanted) append(&made->view, outputs, item, row);
    }
    return TERCEL_OK;
}

void tercel_detections_free(const tercel_detections *result) {
    owned_result *owned = (owned_result *)result;
    for (size_t i = 0; owned && owned->masks && i < result->count; i++) free(owned->masks[i].cells);
    if (owned) free(owned->masks);
    free(owned);
}

tercel_status tercel_detections_mask(const tercel_detections *result, size_t index, uint8_t *mask) {
    TC_VISION_REQUIRE_POINTER(result);
    TC_VISION_REQUIRE_POINTER(mask);
    TC_VISION_REQUIRE(result->has_masks, "the model gives no masks");
    TC_VISION_REQUIRE(index < result->count, "there is no detection %zu, as there are %zu", index,
                      result->count);
    memset(mask, 0, result->width * result->height);
    tc_paint_mask(&((const owned_result *)result)->masks[index], result->width, mask);
    return TERCEL_OK;
}
