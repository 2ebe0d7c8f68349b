/* Takes each picture's detections and its labels to the scorers. */
#include <math.h>
#include <stdlib.h>

#include "cli/base/claims.h"
#include "cli/base/interrupt.h"
#include "cli/base/text.h"
#include "cli/detect/pipeline.h"
#include "cli/eval/state.h"

enum { MOST_SIZE_WARNINGS = 10 };

/* ---- Labels ---- */

static void check_size(tc_eval_state *eval, const tc_labelled_picture *picture,
                       const tercel_frame *frame) {
    const double width = (double)frame->width, height = (double)frame->height;
    if (!(picture->width > 0 && picture->height > 0) ||
        (picture->width == width && picture->height == height) ||
        ++eval->misfits > MOST_SIZE_WARNINGS)
        return;
    const bool is_turned = picture->width == height && picture->height == width;
    tc_note("warning: %s is %gx%g, but was labelled as %gx%g%s", picture->path, width, height,
            picture->width, picture->height,
            is_turned ? ", perhaps without the rotation in its EXIF data" : "");
}

static void scale_to_pixels(tc_labelled_picture *picture, const tercel_frame *frame) {
    const double width = (double)frame->width, height = (double)frame->height;
    for (tc_true_box *box = picture->objects; box < picture->objects + picture->count; box++) {
        box->extent = (tc_extent){.x = box->extent.x * width,
                                  .y = box->extent.y * height,
                                  .width = box->extent.width * width,
                                  .height = box->extent.height * height};
        box->area = box->extent.width * box->extent.height;
    }
}

/* ---- Detections ---- */

/* `found` has room for them all. */
static tc_exit list_found(const tc_class_map *classes, const tercel_detections *result,
                          tc_found_box *found, size_t *count) {
    for (size_t i = 0; i < result->count; i++) {
        const float *box = result->boxes + 4 * i;
        tc_found_box next = {.extent = {.x = box[0],
                                        .y = box[1],
                                        .width = (double)box[2] - box[0],
                                        .height = (double)box[3] - box[1]},
                             .score = result->scores[i]};
        TC_NEED(tc_category_of(classes, result->classes[i], &next.category));
        /* JSON could not hold the rest, which only a broken model gives. */
        if (next.category != TC_NO_CATEGORY &&
            isfinite(next.extent.width + next.extent.height + next.score))
            found[(*count)++] = next;
    }
    return TC_EXIT_OK;
}

/* With every digit, so that scoring the file gives the same figures. */
static void save_found(tc_eval_state *eval, const tc_labelled_picture *picture,
                       const tc_found_box *found) {
    const tc_extent *box = &found->extent;
    json_t *entry =
        tc_or_exit(json_pack("{sO sO s[ffff] sf}", "image_id", picture->id, "category_id",
                             tc_category_at(&eval->set, found->category)->id, "bbox", box->x,
                             box->y, box->width, box->height, "score", found->score));
    fputs(eval->saved++ ? ",\n" : "\n", eval->coco.stream);
    json_dumpf(entry, eval->coco.stream, JSON_COMPACT);
    json_decref(entry);
}

static tc_exit score_side(tc_eval_state *eval, tc_eval_side *side,
                          const tercel_detections *result) {
    const tc_labelled_picture *picture = eval->set.pictures.items[eval->scored];
    tc_found_box *found = tc_zeroed(result->count, sizeof *found);
    size_t count = 0;
    tc_exit status = list_found(&eval->classes, result, found, &count);
    if (status == TC_EXIT_OK)
        status = tc_from_library(
            tc_scorer_add(side->scorer, picture->objects, picture->count, found, count));
    for (size_t i = 0; side == &eval->subject && eval->coco.stream && i < count; i++)
        save_found(eval, picture, &found[i]);
    free(found);
    return status;
}

/* ---- Pictures ---- */

static tc_exit score_next(tc_eval_state *eval, const tercel_detections *subject,
                          const tercel_detections *reference) {
    TC_NEED(score_side(eval, &eval->subject, subject));
    if (tc_is_comparing(eval)) TC_NEED(score_side(eval, &eval->reference, reference));
    eval->scored++;
    return TC_EXIT_OK;
}

static tc_exit score_as_missed(tc_eval_state *eval, const char *error) {
    static const tercel_detections nothing;
    const tc_labelled_picture *picture = eval->set.pictures.items[eval->scored];
    tc_note("%s", error);
    json_array_append_new(eval->errors, json_pack("{so so}", "file", tc_json_text(picture->path),
                                                  "error", tc_json_text(error)));
    return score_next(eval, &nothing, &nothing);
}

/* For those before `end` that gave nothing at all, as an empty folder does. */
static tc_exit catch_up(tc_eval_state *eval, size_t end) {
    tc_exit status = TC_EXIT_OK;
    while (status == TC_EXIT_OK && eval->scored < end) {
        const tc_labelled_picture *picture = eval->set.pictures.items[eval->scored];
        char *error = tc_text("%s: it is not a picture", picture->path);
        status = score_as_missed(eval, error);
        free(error);
    }
    return status;
}

static tc_exit score_frame(tc_eval_state *eval, const tc_outcome_of_frame *outcome) {
    tc_labelled_picture *picture = eval->set.pictures.items[eval->scored];
    const tercel_frame *frame = &outcome->frame->frame;
    check_size(eval, picture, frame);
    if (eval->set.in_fractions) scale_to_pixels(picture, frame);
    const tercel_detections *reference = NULL;
    tc_exit status = TC_EXIT_OK;
    if (tc_is_comparing(eval))
        status =
            tc_about(picture->path,
                     tc_from_library(tercel_detect(eval->reference.detector, frame, &reference)));
    if (tc_check_interrupt() != TC_EXIT_OK) status = TC_EXIT_INTERRUPTED;
    if (status == TC_EXIT_OK) status = score_next(eval, outcome->result, reference);
    tercel_detections_free(reference);
    return status;
}

/* Of a file with several frames, such as a GIF, the first is the picture. */
static tc_exit take_outcome(void *user, const tc_outcome_of_frame *outcome) {
    tc_eval_state *eval = user;
    if (outcome->file < eval->scored) return TC_EXIT_OK;
    TC_NEED(catch_up(eval, outcome->file));
    return outcome->result ? score_frame(eval, outcome) : score_as_missed(eval, outcome->error);
}

static tc_exit detect_all(tc_eval_state *eval) {
    tc_list files = {0};
    tc_exit status = TC_EXIT_OK;
    for (size_t i = 0; i < eval->set.pictures.count && status == TC_EXIT_OK; i++) {
        tc_list_add(&files, ((tc_labelled_picture *)eval->set.pictures.items[i])->path);
        status = tc_claim_input(files.items[i]);
    }
    if (status == TC_EXIT_OK)
        status = tc_detect_files(eval->subject.detector, &files, take_outcome, eval);
    tc_list_clear(&files, NULL);
    tc_clear_progress();
    return status == TC_EXIT_OK ? catch_up(eval, eval->set.pictures.count) : status;
}

tc_exit tc_score_pictures(tc_eval_state *eval) {
    tc_eval_side *sides[] = {&eval->subject, &eval->reference};
    const size_t count = 1 + tc_is_comparing(eval), categories = eval->set.categories.count;
    for (size_t i = 0; i < count; i++)
        TC_NEED(tc_from_library(tc_scorer_create(categories, &sides[i]->scorer)));
    if (eval->coco.stream) fputc('[', eval->coco.stream);
    TC_NEED(detect_all(eval));
    eval->set.in_fractions = false;
    if (eval->coco.stream) fputs("\n]\n", eval->coco.stream);
    if (eval->misfits)
        tc_note("warning: the labels of %s are for another size, and cannot be expected to match",
                tc_counted(eval->misfits, "picture").text);
    for (size_t i = 0; i < count; i++) {
        sides[i]->by_category = tc_zeroed(categories, sizeof *sides[i]->by_category);
        tc_scorer_summarise(sides[i]->scorer, &sides[i]->overall, sides[i]->by_category);
    }
    return TC_EXIT_OK;
}

void tc_free_eval_side(tc_eval_side *side) {
    tercel_detector_free(side->detector);
    tc_scorer_free(side->scorer);
    free(side->by_category);
    *side = (tc_eval_side){0};
}
