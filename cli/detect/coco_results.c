/* One JSON list, with a line for each detection. */
#include "cli/detect/coco_results.h"

#include <stdlib.h>
#include <string.h>

#include "cli/base/drafts.h"
#include "cli/base/text.h"
#include "cli/detect/labels.h"
#include "vision/sources/source.h"
#include "vision/text/labels.h"

enum { COCO_CLASSES = 80 };

struct tc_coco_results {
    tc_new_file file;
    bool has_coco_classes;
    json_int_t category_ids[COCO_CLASSES];
    json_t *image_ids; /* those of the files so far, as keys */
    size_t frames, detections;
    bool has_warned;
};

static bool names_class(const char *label, const char *coco_name) {
    static const char *const darknet_names[][2] = {{"aeroplane", "airplane"},
                                                   {"motorbike", "motorcycle"},
                                                   {"sofa", "couch"},
                                                   {"tvmonitor", "tv"}};
    for (size_t i = 0; label && i < TC_LENGTH(darknet_names); i++)
        if (tc_are_one_label(label, darknet_names[i][0])) label = darknet_names[i][1];
    return label && tc_are_one_label(label, coco_name);
}

static tc_exit find_category_ids(tc_coco_results *r, const tc_list *labels) {
    if (labels->count != COCO_CLASSES) return TC_EXIT_OK;
    tc_class_names by_id = {.arena = &(tc_arena){0}};
    const tc_exit status = tc_from_library(tc_class_names_built_in("coco91", &by_id));
    size_t found = 0;
    for (size_t id = 0; id < by_id.names.count && found < COCO_CLASSES; id++)
        if (by_id.names.items[id] && names_class(labels->items[found], by_id.names.items[id]))
            r->category_ids[found++] = (json_int_t)id;
    r->has_coco_classes = found == COCO_CLASSES;
    tc_arena_free(by_id.arena);
    return status;
}

tc_exit tc_coco_results_open(const char *path, const tc_list *labels, tc_coco_results **results) {
    tc_coco_results *r = *results = tc_zeroed(1, sizeof *r);
    r->image_ids = tc_or_exit(json_object());
    TC_NEED(find_category_ids(r, labels));
    TC_NEED(tc_new_file_open(path, &r->file));
    putc('[', r->file.stream);
    return TC_EXIT_OK;
}

static json_t *image_id_of(const tercel_source_frame *frame) {
    enum { MOST_DIGITS = 18 };
    const char *slash = strrchr(frame->path, '/'), *name = slash ? slash + 1 : frame->path;
    if (strcmp(frame->path, "-") == 0) name = "stdin";
    const char *dot = strrchr(name, '.');
    char *stem =
        tc_text("%.*s", (int)(dot && dot > name ? (size_t)(dot - name) : strlen(name)), name);
    if (tc_source_frame_of(frame)->is_numbered) tc_text_join(&stem, "-", "%06zu", frame->index);
    const char *digits = stem + strspn(stem, "0");
    const bool is_number = !digits[strspn(digits, "0123456789")] && strlen(digits) <= MOST_DIGITS;
    json_t *id = is_number ? json_integer(strtoll(stem, NULL, 10)) : tc_json_text(stem);
    free(stem);
    return tc_or_exit(id);
}

static void warn_of_shared_id(tc_coco_results *r, const json_t *id, const char *path) {
    char *key = tc_or_exit(json_dumps(id, JSON_ENCODE_ANY));
    if (json_object_get(r->image_ids, key) && !r->has_warned) {
        tc_note("warning: --coco: %s is not the first file whose name gives the image_id %s", path,
                key);
        r->has_warned = true;
    }
    json_object_set_new(r->image_ids, key, json_true());
    free(key);
}

static json_t *extent_of(const json_t *box) {
    json_t *extent = json_array();
    for (size_t k = 0; k < 4; k++) {
        const double origin = k < 2 ? 0 : json_number_value(json_array_get(box, k - 2));
        json_array_append_new(extent,
                              tc_json_number(json_number_value(json_array_get(box, k)) - origin));
    }
    return extent;
}

static json_t *flattened(const json_t *points) {
    json_t *numbers = points ? json_array() : NULL;
    for (size_t k = 0; k < json_array_size(points); k++)
        json_array_extend(numbers, json_array_get(points, k));
    return numbers;
}

static json_t *entry_for(const tc_coco_results *r, json_t *image_id, const json_t *detection) {
    json_int_t category = json_integer_value(json_object_get(detection, "class"));
    if (r->has_coco_classes && category >= 0 && category < COCO_CLASSES)
        category = r->category_ids[category];
    return tc_or_exit(json_pack("{sO sI so sO sO* so*}", "image_id", image_id, "category_id",
                                category, "bbox", extent_of(json_object_get(detection, "box")),
                                "score", json_object_get(detection, "score"), "segmentation",
                                json_object_get(detection, "mask"), "keypoints",
                                flattened(json_object_get(detection, "keypoints"))));
}

void tc_coco_results_add(tc_coco_results *r, const tercel_source_frame *frame, const json_t *line) {
    const json_t *detections = json_object_get(line, "detections");
    json_t *image_id = image_id_of(frame);
    if (!frame->index) warn_of_shared_id(r, image_id, frame->path);
    for (size_t i = 0; i < json_array_size(detections); i++) {
        json_t *entry = entry_for(r, image_id, json_array_get(detections, i));
        fputs(r->detections++ ? ",\n" : "\n", r->file.stream);
        json_dumpf(entry, r->file.stream, JSON_REAL_PRECISION(9) | JSON_ENSURE_ASCII);
        json_decref(entry);
    }
    json_decref(image_id);
    r->frames++;
}

tc_exit tc_coco_results_close(tc_coco_results *r, tc_exit status) {
    if (!r) return status;
    if (r->file.stream) {
        fputs("\n]\n", r->file.stream);
        const tc_exit closing = tc_new_file_close(&r->file, r->frames ? TC_EXIT_OK : status);
        if (closing != TC_EXIT_OK) status = closing;
    }
    json_decref(r->image_ids);
    free(r);
    return status;
}
