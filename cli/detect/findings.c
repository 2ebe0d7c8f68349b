/* Puts a detector's result in the forms that `run` uses, and adds what only a detector gives. */
#include "cli/detect/findings.h"

#include <stdlib.h>

#include "cli/base/text.h"
#include "cli/detect/run_length.h"
#include "cli/model/results.h"
#include "vision/sources/source.h"

tc_findings tc_findings_of(const tercel_source_frame *frame, const tercel_detections *result,
                           const tc_list *labels) {
    tc_detection *items = tc_zeroed(result->count, sizeof *items);
    for (size_t i = 0; i < result->count; i++) {
        const float *box = result->boxes + 4 * i;
        items[i] = (tc_detection){.class_index = result->classes[i],
                                  .score = result->scores[i],
                                  .box = {box[0], box[1], box[2], box[3]}};
    }
    return (tc_findings){.frame = frame,
                         .detections = {.items = items, .count = result->count, .result = result},
                         .labels = labels};
}

static tc_photo photo_of(const tercel_source_frame *frame) {
    return (tc_photo){.path = frame->path, .picture = tc_source_frame_of(frame)->picture};
}

void tc_print_findings(const tc_findings *findings) {
    const tercel_source_frame *frame = findings->frame;
    const tc_photo photo = photo_of(frame);
    char *title = tc_text_copy(frame->path);
    if (tc_source_frame_of(frame)->is_numbered)
        tc_text_join(&title, ", ", "frame %zu", frame->index);
    if (frame->is_video) tc_text_join(&title, " ", "at %.3f s", frame->seconds);
    tc_print_detections(&findings->detections, findings->labels, &photo, title);
    free(title);
}

static json_t *numbers_to_json(const float *numbers, size_t count) {
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) json_array_append_new(list, tc_json_number(numbers[i]));
    return list;
}

static void add_points(const tercel_detections *result, size_t index, json_t *row) {
    if (result->rotated_boxes)
        json_object_set_new(row, "rotated_box",
                            numbers_to_json(result->rotated_boxes + 5 * index, 5));
    if (!result->keypoints) return;
    const float *first = result->keypoints + 3 * result->keypoint_count * index;
    json_t *points = json_array();
    for (size_t k = 0; k < result->keypoint_count; k++)
        json_array_append_new(points, numbers_to_json(first + 3 * k, 3));
    json_object_set_new(row, "keypoints", points);
}

static tc_exit add_masks(const tercel_detections *result, json_t *rows) {
    uint8_t *mask = malloc(result->width * result->height);
    tc_exit status = mask ? TC_EXIT_OK : TC_STOP(TC_EXIT_DEVICE, "out of memory for a mask");
    for (size_t i = 0; i < result->count && status == TC_EXIT_OK; i++) {
        status = tc_from_library(tercel_detections_mask(result, i, mask));
        if (status == TC_EXIT_OK)
            json_object_set_new(json_array_get(rows, i), "mask",
                                tc_mask_to_json(mask, result->width, result->height));
    }
    free(mask);
    return status;
}

tc_exit tc_findings_to_json(const tc_findings *findings, json_t **line) {
    const tercel_source_frame *frame = findings->frame;
    const tercel_detections *result = findings->detections.result;
    const tc_photo photo = photo_of(frame);
    *line = tc_or_exit(json_pack("{so}", "file", tc_json_text(frame->path)));
    if (tc_source_frame_of(frame)->is_numbered)
        json_object_set_new(*line, "frame", tc_json_count(frame->index));
    if (frame->is_video) json_object_set_new(*line, "seconds", tc_json_number(frame->seconds));
    json_t *as_in_run = tc_detections_to_json(&findings->detections, findings->labels, &photo);
    json_object_update(*line, as_in_run);
    json_decref(as_in_run);
    json_object_del(*line, "hidden");
    json_t *rows = json_object_get(*line, "detections");
    for (size_t i = 0; i < result->count; i++) add_points(result, i, json_array_get(rows, i));
    return result->has_masks ? add_masks(result, rows) : TC_EXIT_OK;
}
