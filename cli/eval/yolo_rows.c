/* Reads the lines of one label file. */
#include "cli/eval/yolo_rows.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/base/text.h"
#include "vision/text/scan.h"

enum { BOX_NUMBERS = 4, LEAST_POLYGON_NUMBERS = 6, MOST_CLASSES = 100000, MOST_QUOTED = 40 };

/* An object may reach out of its picture, but a number beyond this is in pixels. */
static const double max_fraction = 2;

typedef struct row {
    const double *numbers; /* after the class */
    size_t count;
} row;

/* Also the spaces that come with text that was pasted. */
static const char *skip_blanks(const char *text) {
    static const char no_break[] = "\xc2\xa0";
    while (strncmp(text += strspn(text, " \t"), no_break, strlen(no_break)) == 0)
        text += strlen(no_break);
    return text;
}

static tc_exit scan_numbers(const char *line, double *numbers, size_t *count) {
    for (line = skip_blanks(line); *line && *line != '#'; line = skip_blanks(line)) {
        const char *word = line;
        if (tc_scan_number(&line, &numbers[(*count)++]) && (!*line || skip_blanks(line) != line))
            continue;
        const size_t length = strcspn(word, " \t");
        return TC_REFUSE("'%.*s' is not a number%s",
                         length < MOST_QUOTED ? (int)length : MOST_QUOTED, word,
                         memchr(word, ',', length) ? "; numbers need a decimal point, and spaces "
                                                     "between them"
                                                   : "");
    }
    return TC_EXIT_OK;
}

/* Without a known count, a pose shows in its keypoints' visibilities, which are 0, 1 or 2. */
static bool is_pose(row r, size_t keypoint_count) {
    const size_t extra = r.count - BOX_NUMBERS;
    if (extra == 2 * keypoint_count || extra == 3 * keypoint_count) return true;
    bool flagged = extra % 3 == 0;
    for (size_t k = BOX_NUMBERS + 2; flagged && r.count % 2 == 0 && k < r.count; k += 3)
        flagged = r.numbers[k] == 0 || r.numbers[k] == 1 || r.numbers[k] == 2;
    return flagged;
}

static tc_extent enclose(row r) {
    double low[2] = {INFINITY, INFINITY}, high[2] = {-INFINITY, -INFINITY};
    for (size_t k = 0; k < r.count; k++) {
        low[k % 2] = fmin(low[k % 2], r.numbers[k]);
        high[k % 2] = fmax(high[k % 2], r.numbers[k]);
    }
    return (tc_extent){
        .x = low[0], .y = low[1], .width = high[0] - low[0], .height = high[1] - low[1]};
}

static tc_exit read_extent(row r, size_t keypoint_count, tc_extent *extent) {
    const bool is_box =
        r.count == BOX_NUMBERS || (r.count > BOX_NUMBERS && is_pose(r, keypoint_count));
    if (!is_box && (r.count < LEAST_POLYGON_NUMBERS || r.count % 2))
        return TC_REFUSE("the class is followed by %s, which is no box, polygon or pose%s",
                         tc_counted(r.count, "number").text,
                         r.count == BOX_NUMBERS + 1 ? "; these may be detections with a score"
                                                    : "");
    if (is_box) r.count = BOX_NUMBERS;
    for (size_t k = 0; k < r.count; k++)
        if (fabs(r.numbers[k]) > max_fraction)
            return TC_REFUSE("%g is not a fraction of the picture's size", r.numbers[k]);
    const double *n = r.numbers;
    *extent =
        is_box
            ? (tc_extent){.x = n[0] - n[2] / 2, .y = n[1] - n[3] / 2, .width = n[2], .height = n[3]}
            : enclose(r);
    return extent->width < 0 || extent->height < 0 ? TC_REFUSE("the box has a negative size")
                                                   : TC_EXIT_OK;
}

static tc_exit read_class(double number, tc_data_set *set, size_t *category) {
    if (number < 0 || number >= MOST_CLASSES || number != floor(number))
        return TC_REFUSE("%g is not the number of a class", number);
    *category = (size_t)number;
    if (set->is_open_ended) tc_number_categories(set, *category + 1);
    if (*category < set->categories.count) return TC_EXIT_OK;
    return TC_REFUSE("it has class %zu, but the data set names only classes 0 to %zu", *category,
                     set->categories.count - 1);
}

static tc_exit read_line(const char *line, double *numbers, size_t keypoint_count, tc_data_set *set,
                         tc_labelled_picture *picture) {
    size_t count = 0;
    tc_true_box object = {.area = NAN};
    TC_NEED(scan_numbers(line, numbers, &count));
    if (!count) return TC_EXIT_OK;
    TC_NEED(read_extent((row){.numbers = numbers + 1, .count = count - 1}, keypoint_count,
                        &object.extent));
    TC_NEED(read_class(numbers[0], set, &object.category));
    tc_add_object(set, picture, &object);
    return TC_EXIT_OK;
}

/* Ends the line in place, and moves `*text` to the next. */
static char *take_line(char **text) {
    char *line = *text, *end = line + strcspn(line, "\r\n");
    *text = end + (*end != 0) + (end[0] == '\r' && end[1] == '\n');
    *end = 0;
    return line;
}

tc_exit tc_read_yolo_rows(const char *path, size_t keypoint_count, tc_data_set *set,
                          tc_labelled_picture *picture) {
    char *text = NULL;
    TC_NEED(tc_read_labels_text(path, &text));
    double *numbers = tc_zeroed(strlen(text) / 2 + 1, sizeof *numbers);
    tc_exit status = TC_EXIT_OK;
    size_t line = 0;
    for (char *rest = text; *rest && status == TC_EXIT_OK; line++)
        status = read_line(take_line(&rest), numbers, keypoint_count, set, picture);
    free(numbers);
    free(text);
    return status == TC_EXIT_OK ? status
                                : TC_STOP(status, "%s: line %zu: %s", path, line, tc_problem());
}
