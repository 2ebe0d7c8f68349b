/* From the groups' kept lists to the outputs, one row at a time. */
#pragma once

#include "plugins/nms/boxes.h"

TC_SHARED tc_key *tc_nms_kept(const tc_nms_problem *p, int32_t group) {
    return p->kept + (int64_t)group * p->capacity;
}

/* Row `row` of the detections, counted over all images. TC_NO_KEY writes padding. */
TC_SHARED void tc_nms_write_detection(const tc_nms_problem *p, int64_t row, int32_t group,
                                      tc_key key) {
    const bool merged = p->params.form == TC_NMS_MERGED;
    tc_candidate candidate = {0, -1, merged ? -1 : 0};
    tc_box box = {{0, 0}, {0, 0}};
    const int columns = tc_nms_box_columns(&p->params);
    float score = 0, angle = 0;
    if (key != TC_NO_KEY) {
        candidate = tc_nms_candidate(p, group, tc_key_index(key));
        box = tc_nms_decode(p, candidate);
        if (columns > 4) angle = tc_nms_raw_box(p, candidate)[4];
        score = tc_score_of(tc_key_order(key));
        if (p->params.activation == TC_SCORES_SIGMOID_AFTER) score = tc_nms_sigmoid(score);
    }
    const float numbers[5] = {box.first.low, box.second.low, box.first.high, box.second.high,
                              angle};
    for (int k = 0; k < 5; k++)
        if (k < columns)
            ((float *)p->outputs[1])[columns * row + k] =
                p->params.clip ? tc_confine(numbers[k], 0, 1) : numbers[k];
    ((float *)p->outputs[2])[row] = score;
    if (merged)
        ((float *)p->outputs[3])[row] = (float)candidate.label;
    else
        ((int32_t *)p->outputs[3])[row] = candidate.label;
    if (p->outputs[4]) ((int32_t *)p->outputs[4])[row] = candidate.box;
}

/* All the detections of one image, by workers that each start at `first` and advance by `step`. */
TC_SHARED void tc_nms_write_image(const tc_nms_problem *p, int32_t image, int32_t count,
                                  int32_t first, int32_t step) {
    const int64_t rows = p->params.most_kept;
    if (first == 0) ((int32_t *)p->outputs[0])[image] = count;
    for (int64_t slot = first; slot < rows; slot += step)
        tc_nms_write_detection(p, image * rows + slot, image,
                               slot < count ? tc_nms_kept(p, image)[slot] : TC_NO_KEY);
}

/* How many of a group's kept scores have at least this order. */
TC_SHARED int32_t tc_nms_kept_from(const tc_nms_problem *p, int32_t group, uint32_t order) {
    int32_t low = 0, high = p->counts[group];
    while (low < high) {
        const int32_t middle = low + (high - low) / 2;
        if (tc_key_order(tc_nms_kept(p, group)[middle]) >= order)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* TC_NMS_MERGED: each of a group's boxes finds its own rank in the image. Ties go to the lower
 * class. */
TC_SHARED void tc_nms_merge_group(const tc_nms_problem *p, int32_t group, int32_t first,
                                  int32_t step) {
    const int32_t image = group / p->classes;
    for (int64_t slot = first; slot < p->counts[group]; slot += step) {
        const tc_key key = tc_nms_kept(p, group)[slot];
        int64_t rank = slot;
        for (int32_t other = image * p->classes;
             other < (image + 1) * p->classes && rank < p->params.most_kept; other++)
            if (other != group)
                rank += tc_nms_kept_from(p, other, tc_key_order(key) + (other > group));
        if (rank >= p->params.most_kept) return;
        tc_nms_write_detection(p, (int64_t)image * p->params.most_kept + rank, group, key);
    }
}

/* TC_NMS_MERGED: an image's count and padding. */
TC_SHARED void tc_nms_pad_image(const tc_nms_problem *p, int32_t image, int32_t first,
                                int32_t step) {
    const int64_t rows = p->params.most_kept;
    int64_t count = 0;
    for (int32_t label = 0; label < p->classes; label++)
        count += p->counts[image * p->classes + label];
    if (first == 0) ((int32_t *)p->outputs[0])[image] = (int32_t)(count < rows ? count : rows);
    for (int64_t slot = count + first; slot < rows; slot += step)
        tc_nms_write_detection(p, image * rows + slot, 0, TC_NO_KEY);
}

/* A row of image, class and box. TC_NO_KEY writes -1 three times. */
TC_SHARED void tc_nms_write_triple(const tc_nms_problem *p, int64_t row, int32_t group,
                                   tc_key key) {
    tc_candidate candidate = {-1, -1, -1};
    if (key != TC_NO_KEY) {
        candidate = tc_nms_candidate(p, group, tc_key_index(key));
        /* Not the box's index, but what EfficientNMS_ONNX_TRT gives. */
        if (p->box_sets > 1) candidate.box = tc_key_index(key) % p->box_count;
    }
    const int32_t triple[3] = {candidate.image, candidate.label, candidate.box};
    for (int k = 0; k < 3; k++) {
        if (p->params.form == TC_NMS_SELECTED)
            ((int64_t *)p->outputs[0])[3 * row + k] = triple[k];
        else
            ((int32_t *)p->outputs[0])[3 * row + k] = triple[k];
    }
}

/* A group's triples, after the `before` rows of the groups ahead of it. */
TC_SHARED void tc_nms_list_group(const tc_nms_problem *p, int32_t group, int64_t before,
                                 int32_t first, int32_t step) {
    for (int64_t slot = first; slot < p->counts[group]; slot += step)
        tc_nms_write_triple(p, before + slot, group, tc_nms_kept(p, group)[slot]);
}

/* Ends a list of `total` triples with their count, or with copies of the last one. */
TC_SHARED void tc_nms_end_list(const tc_nms_problem *p, int64_t total, int32_t first,
                               int32_t step) {
    if (p->params.form == TC_NMS_SELECTED) {
        if (first == 0) *(int64_t *)p->outputs[1] = total;
        return;
    }
    int32_t last = p->groups - 1;
    while (last > 0 && p->counts[last] == 0) last--;
    const tc_key key = total ? tc_nms_kept(p, last)[p->counts[last] - 1] : TC_NO_KEY;
    for (int64_t row = total + first; row < (int64_t)p->images * p->params.most_kept; row += step)
        tc_nms_write_triple(p, row, last, key);
}
