/* Works out how a model writes its boxes, and takes them back to the photo. */
#include "cli/detect/detections.h"
#include "cli/model/sizes.h"
#include "tercel/accuracy.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

static const double default_min_score = 0.25;

/* Fractions stray a little outside 0..1, and no box in pixels stays this near the corner. */
static const float max_fraction = 2;

#define FIELD(name) offsetof(tc_detection_settings, name)

const tc_flag tc_detection_flags[] = {
    {"min-score", "X", tc_flag_amount, FIELD(min_score),
     "show detections from this score up (default 0.25)"},
    {"box-order", "xyxy|yxyx", tc_flag_text, FIELD(box_order),
     "how the model writes boxes, if misjudged"},
    {"box-units", "pixels|fractions|photo", tc_flag_text, FIELD(box_units),
     "the input's pixels, fractions of it, or the photo's pixels"},
    {0},
};

typedef struct box_format {
    bool y_first;
    bool fractions;
    bool in_photo;
    double extent[2]; /* otherwise, the input's width and height in the boxes' units */
} box_format;

const tc_photo *tc_photo_of_item(const tc_feed *feed, size_t item) {
    const tc_input *input = tc_feed_photos(feed);
    return input && item < input->photos.count ? input->photos.items[item] : NULL;
}

typedef struct row_list {
    tercel_detection_row *items;
    size_t count;
} row_list;

static bool boxes_are_fractions(row_list rows, double min_score) {
    for (const tercel_detection_row *row = rows.items; row < rows.items + rows.count; row++)
        for (int k = 0; k < 4; k++)
            if (!(row->score < min_score) && fabs(row->box[k]) > max_fraction) return false;
    return true;
}

static bool model_knows_photo_size(const tc_feed *feed, const tc_photo *photo, size_t item) {
    const double width = photo->picture.width, height = photo->picture.height;
    double size[2];
    for (size_t i = 0; i < feed->ports.count; i++)
        if (tc_size_in_input(feed, i, item, size) &&
            ((size[0] == width && size[1] == height) || (size[0] == height && size[1] == width)))
            return true;
    return false;
}

static box_format units_named(const char *name, const tc_photo *photo) {
    const tc_pixel_range *axes = photo->placement.axes;
    if (strcmp(name, "photo") == 0) return (box_format){.in_photo = true};
    if (strcmp(name, "fractions") == 0) return (box_format){.fractions = true, .extent = {1, 1}};
    return (box_format){.extent = {(double)axes[TC_X].frame, (double)axes[TC_Y].frame}};
}

static box_format work_out_units(const tc_feed *feed, const tc_photo *photo, size_t item,
                                 row_list rows, double min_score) {
    if (boxes_are_fractions(rows, min_score)) return units_named("fractions", photo);
    /* These models stretch the whole input, padding included, to the size that they are given. */
    box_format scaled = {0};
    if (tc_size_in_input(feed, tc_find_size_input(feed), item, scaled.extent) &&
        scaled.extent[TC_X] > 0 && scaled.extent[TC_Y] > 0)
        return scaled;
    return units_named(model_knows_photo_size(feed, photo, item) ? "photo" : "pixels", photo);
}

/* `tercel edit` calls its node "nms", and the nodes that this is lowered to "nms/Where_7" and so
 * on. NVIDIA's conversions of TensorFlow's models have "nms/non_maximum_suppression". */
static bool is_appended_by_edit(const tercel_port *boxes) {
    const char *node = boxes->producer_name;
    return strcmp(node, "nms") == 0 ||
           (strncmp(node, "nms/", 4) == 0 && isupper((unsigned char)node[4]));
}

/* TensorFlow puts y first. Its models show in their layout, or in the name of their boxes. */
static bool is_from_tensorflow(const tc_feed *feed, const tercel_port *boxes, bool fractions) {
    return tc_feed_photos(feed)->form.channels_last ||
           (fractions && strstr(boxes->name, "detection_boxes") && !is_appended_by_edit(boxes));
}

/* As `edit --preset` saves it. */
static bool is_pipeline(const tc_feed *feed, const tercel_port *boxes) {
    const tc_picture_form *form = &tc_feed_photos(feed)->form;
    return tercel_model_metadata(feed->model, "tercel_preset") && form->type == TERCEL_UINT8 &&
           form->channels_last && strcmp(boxes->name, "boxes") == 0;
}

static box_format format_of_boxes(const tc_detection_settings *settings, const tc_feed *feed,
                                  const tercel_port *boxes, row_list rows, size_t item) {
    const tc_photo *photo = tc_photo_of_item(feed, item);
    box_format format = {0};
    if (photo) {
        const bool pipeline = is_pipeline(feed, boxes);
        const char *units = settings->box_units ? settings->box_units : pipeline ? "pixels" : NULL;
        const double min_score = tc_amount_or(settings->min_score, default_min_score);
        format =
            units ? units_named(units, photo) : work_out_units(feed, photo, item, rows, min_score);
        format.y_first = !pipeline && is_from_tensorflow(feed, boxes, format.fractions);
    }
    if (settings->box_order) format.y_first = settings->box_order[0] == 'y';
    return format;
}

static void place_box(const double *corners, box_format format, const tc_photo *photo,
                      double box[4]) {
    for (int k = 0; k < 4; k++) {
        box[k] = corners[format.y_first ? k ^ 1 : k];
        if (!photo || format.in_photo) continue;
        const tc_pixel_range *span = &photo->placement.axes[k % 2];
        box[k] = tc_frame_to_photo(span, box[k] * ((double)span->frame / format.extent[k % 2]));
    }
}

/* A mask of the input's own size covers all of it, as in torchvision. Any other covers its box. */
static void place_on_photo(const tc_photo *photo, const tc_detections *list,
                           tc_detection *detection) {
    const tc_pixel_range *axes = photo->placement.axes;
    const bool full = list->mask_width == axes[TC_X].frame && list->mask_height == axes[TC_Y].frame;
    for (int axis = 0; axis < 2; axis++) {
        const double low = fmin(detection->box[axis], detection->box[axis + 2]);
        const double high = fmax(detection->box[axis], detection->box[axis + 2]);
        const tc_pixel_range *span = &axes[axis];
        detection->mask_area[axis] = full ? tc_frame_to_photo(span, 0) : low;
        detection->mask_area[axis + 2] = full ? tc_frame_to_photo(span, (double)span->frame) : high;
        detection->box[axis] = fmin(fmax(low, 0), (double)span->photo);
        detection->box[axis + 2] = fmin(fmax(high, 0), (double)span->photo);
    }
}

/* Most models give the best first already, so this rarely moves anything. Ties keep their order. */
static void insert_by_score(tc_detections *list, const tc_detection *detection) {
    size_t place = list->count++;
    for (; place && list->items[place - 1].score < detection->score; place--)
        list->items[place] = list->items[place - 1];
    list->items[place] = *detection;
}

tc_detections tc_list_detections(const tc_detection_settings *settings, const tc_feed *feed,
                                 const tc_detector_outputs *outputs, size_t item) {
    row_list rows = {.count = tercel_context_detections(outputs->context, item, NULL, 0)};
    rows.items = tc_zeroed(rows.count, sizeof *rows.items);
    tercel_context_detections(outputs->context, item, rows.items, rows.count);
    const tc_photo *photo = tc_photo_of_item(feed, item);
    const box_format format = format_of_boxes(settings, feed, outputs->boxes, rows, item);
    tc_detections list = {.items = tc_zeroed(rows.count, sizeof *list.items),
                          .min_score = tc_amount_or(settings->min_score, default_min_score),
                          .mask_width = outputs->mask_width,
                          .mask_height = outputs->mask_height};
    for (const tercel_detection_row *row = rows.items; row < rows.items + rows.count; row++) {
        if (!((float)row->score >= (float)list.min_score)) {
            list.hidden++;
            continue;
        }
        tc_detection detection = {.class_index = llrint(row->class_index), .score = row->score};
        if (outputs->masks)
            detection.mask = (float *)outputs->masks->data +
                             row->row * (size_t)(list.mask_width * list.mask_height);
        place_box(row->box, format, photo, detection.box);
        if (photo) place_on_photo(photo, &list, &detection);
        insert_by_score(&list, &detection);
    }
    free(rows.items);
    return list;
}

tc_exit tc_recognise_outputs(const tercel_model *model, const tercel_context *context,
                             tc_detector_outputs *found) {
    *found =
        (tc_detector_outputs){.context = context, .items = tercel_context_image_count(context)};
    for (size_t i = 0; i < tercel_model_output_count(model); i++) {
        const tercel_role role = tercel_context_output_role(context, i);
        if (role == TERCEL_ROLE_BOXES || role == TERCEL_ROLE_PACKED)
            found->boxes = tercel_model_output(model, i);
        if (role != TERCEL_ROLE_MASKS) continue;
        const tercel_tensor *masks = tercel_context_output(context, i);
        found->mask_height = masks->shape[masks->rank - 2];
        found->mask_width = masks->shape[masks->rank - 1];
        TC_NEED(tc_array_convert(masks, TERCEL_FLOAT32, &found->masks));
    }
    return TC_EXIT_OK;
}
