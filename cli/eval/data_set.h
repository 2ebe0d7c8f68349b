/* Labelled pictures, from COCO's JSON or from YOLO's text files. */
#pragma once

#include "cli/base/report.h"
#include "vision/scoring/scoring.h"

typedef struct tc_category {
    json_t *id;     /* as the data set writes it: a number or a string */
    char *name;     /* or NULL */
    size_t objects; /* crowds included */
} tc_category;

typedef struct tc_labelled_picture {
    json_t *id;
    char *path;
    double width, height; /* as the data set states them, or 0 */
    tc_true_box *objects;
    size_t count, capacity;
} tc_labelled_picture;

typedef struct tc_data_set {
    tc_list categories; /* of tc_category, in the order of their ids */
    tc_list pictures;   /* of tc_labelled_picture, likewise */
    bool in_fractions;  /* boxes are fractions of their picture, and have no area yet */
    bool is_open_ended; /* it lists no categories, so there may be more than its objects show */
} tc_data_set;

typedef struct tc_data_set_request {
    const char *annotations; /* a JSON file, a YAML file, a folder, or NULL */
    const char *images;
    size_t keypoint_count; /* of the model, which helps to tell YOLO's poses from polygons */
} tc_data_set_request;

/* Free the data set even after a failure. */
tc_exit tc_data_set_read(const tc_data_set_request *request, tc_data_set *set);
void tc_data_set_free(tc_data_set *set);

/* Adds nameless categories until there are `count`. */
void tc_number_categories(tc_data_set *set, size_t count);

/* For the caller to free. */
char *tc_id_text(const json_t *id);

/* The id if it is a whole number without a sign, even in a string; otherwise -1. */
int64_t tc_id_number(const json_t *id);

static inline tc_category *tc_category_at(const tc_data_set *set, size_t index) {
    return set->categories.items[index];
}

/* ---- For the readers ---- */

tc_exit tc_read_coco(const char *path, const char *text, const char *images, tc_data_set *set);

/* `yaml` is the text of the request's `annotations`, if that is a file. */
tc_exit tc_read_yolo(const tc_data_set_request *request, const char *yaml, tc_data_set *set);

/* These take the id and the path. */
tc_category *tc_add_category(tc_data_set *set, json_t *id, const char *name);
tc_labelled_picture *tc_add_picture(tc_data_set *set, json_t *id, char *path);
void tc_add_object(tc_data_set *set, tc_labelled_picture *picture, const tc_true_box *object);

/* UTF-8 from any encoding that people save in, for the caller to free. */
tc_exit tc_read_labels_text(const char *path, char **text);
