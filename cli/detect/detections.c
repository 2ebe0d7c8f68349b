/* Works out how a model writes its boxes, and takes them back to the photo. */
#include "cli/detect/detections.h"
#include "tercel/accuracy.h"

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

/* DETR's descendants take the photo's size as a second input, and scale their boxes to it. */
static bool model_knows_photo_size(const tc_feed *feed, const tc_photo *photo, size_t item) {
    const double width = photo->picture.width, height = photo->picture.height;
    bool knows = false;
    for (size_t i = 0; i < feed->ports.count; i++) {
        const tc_array *array = feed->inputs[i].array;
        tc_array *sizes = NULL;
        if (!array || !array->view.rank || array->shape[array->view.rank - 1] != 2 ||
            tercel_tensor_count(&array->view) < 2 * (item + 1) ||
            tc_array_convert(&array->view, TERCEL_FLOAT64, &sizes) != TC_EXIT_OK)
            continue;
        const double *size = (const double *)sizes->data + 2 * item;
        knows |= (size[0] == width && size[1] == height) || (size[0] == height && size[1] == width);
        tc_array_free(sizes);
    }
    return knows;
}

static box_format format_of_boxes(const tc_detection_settings *settings, const tc_feed *feed,
                                  const char *name, row_list rows, size_t item) {
    const tc_photo *photo = tc_photo_of_item(feed, item);
    box_format format = {0};
    if (photo && settings->box_units) {
        format.fractions = strcmp(settings->box_units, "fractions") == 0;
        format.in_photo = strcmp(settings->box_units, "photo") == 0;
    } else if (photo) {
        format.fractions =
            boxes_are_fractions(rows, tc_amount_or(settings->min_score, default_min_score));
        format.in_photo = !format.fractions && model_knows_photo_size(feed, photo, item);
    }
    /* TensorFlow puts y first. Its models show in their layout, or in the name of their boxes. */
    const bool tensorflow = photo && (tc_feed_photos(feed)->form.channels_last ||
                                      (format.fractions && strstr(name, "detection_boxes")));
    format.y_first = settings->box_order ? settings->box_order[0] == 'y' : tensorflow;
    return format;
}

static void place_box(const double *corners, box_format format, const tc_photo *photo,
                      double box[4]) {
    for (int k = 0; k < 4; k++) {
        box[k] = corners[format.y_first ? k ^ 1 : k];
        if (!photo || format.in_photo) continue;
        const tc_pixel_range *span = &photo->placement.axes[k % 2];
        box[k] = tc_frame_to_photo(span, box[k] * (format.fractions ? (double)span->frame : 1));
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
    const box_format format = format_of_boxes(settings, feed, outputs->boxes_name, rows, item);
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
            found->boxes_name = tercel_model_output(model, i)->name;
        if (role != TERCEL_ROLE_MASKS) continue;
        const tercel_tensor *masks = tercel_context_output(context, i);
        found->mask_height = masks->shape[masks->rank - 2];
        found->mask_width = masks->shape[masks->rank - 1];
        TC_NEED(tc_array_convert(masks, TERCEL_FLOAT32, &found->masks));
    }
    return TC_EXIT_OK;
}
