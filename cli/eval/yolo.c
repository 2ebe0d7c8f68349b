/* Reads a YOLO data set: a folder of pictures, and a text file of the same name for each. */
#include <fts.h>
#include <stdlib.h>
#include <string.h>

#include "cli/base/claims.h"
#include "cli/base/file.h"
#include "cli/base/interrupt.h"
#include "cli/base/text.h"
#include "cli/eval/yolo_rows.h"
#include "cli/picture/listing.h"
#include "vision/sources/source.h"
#include "vision/text/labels.h"
#include "vision/text/scan.h"

/* Where LabelImg and others keep the names. */
#define NAMES_FILE "classes"

typedef struct reader {
    const char *images;
    char *labels; /* their folder */
    size_t keypoint_count;
    tc_data_set *set;
    json_t *files; /* a hash table from stems to the paths of label files */
    json_t *used;  /* the stems of those that have a picture */
    tc_arena arena;
} reader;

/* ---- The labels' folder ---- */

/* "set/images/val" has its labels in "set/labels/val". NULL if it is not of that form. */
static char *swap_images_for_labels(const char *images) {
    static const char name[] = "images";
    const size_t length = strlen(name);
    for (size_t at = strlen(images); at-- > 0;)
        if ((at == 0 || images[at - 1] == '/') && strncmp(images + at, name, length) == 0 &&
            (!images[at + length] || images[at + length] == '/'))
            return tc_text("%.*slabels%s", (int)at, images, images + at + length);
    return NULL;
}

static tc_exit find_labels_folder(reader *r) {
    char *whole = tc_final_path(r->images);
    char *guesses[] = {swap_images_for_labels(r->images), swap_images_for_labels(whole),
                       tc_text("%s/../labels", r->images)};
    for (size_t i = 0; i < TC_LENGTH(guesses); i++) {
        if (!r->labels && guesses[i] && tc_is_folder(guesses[i]))
            r->labels = tc_text_copy(guesses[i]);
        free(guesses[i]);
    }
    free(whole);
    if (r->labels) return TC_EXIT_OK;
    return TC_REFUSE("there is no folder 'labels' beside %s; give COCO's JSON or the folder of "
                     "YOLO's text files with --annotations",
                     r->images);
}

/* The path inside the folder without its extension, for the caller to free. */
static char *stem_of(const char *folder, const char *path) {
    path += strlen(folder);
    path += strspn(path, "/");
    const char *dot = strrchr(path, '.');
    return tc_text("%.*s", (int)(dot && !strchr(dot, '/') ? dot - path : (long)strlen(path)), path);
}

static tc_exit consider(reader *r, FTS *walk, FTSENT *entry) {
    if (entry->fts_level > FTS_ROOTLEVEL && *entry->fts_name == '.') {
        fts_set(walk, entry, FTS_SKIP);
    } else if (entry->fts_info == FTS_DNR) {
        return TC_REFUSE("cannot read %s: %s", entry->fts_path, strerror(entry->fts_errno));
    } else if (entry->fts_info != FTS_D && tc_has_extension(entry->fts_name, ".txt")) {
        char *stem = stem_of(r->labels, entry->fts_path);
        if (json_object_set_new_nocheck(r->files, stem, json_string_nocheck(entry->fts_path)) != 0)
            tc_or_exit(NULL);
        free(stem);
    }
    return tc_check_interrupt();
}

static tc_exit list_label_files(reader *r) {
    FTS *walk = tc_or_exit(fts_open((char *[]){r->labels, NULL}, FTS_LOGICAL, NULL));
    tc_exit status = TC_EXIT_OK;
    for (FTSENT *entry; status == TC_EXIT_OK && (entry = fts_read(walk));)
        status = consider(r, walk, entry);
    fts_close(walk);
    return status;
}

/* ---- Names ---- */

static void add_categories(tc_data_set *set, const tc_class_names *names) {
    for (size_t i = 0; i < names->names.count; i++)
        tc_add_category(set, tc_json_count(i), names->names.items[i]);
}

static tc_exit read_yaml(reader *r, const char *path, const char *text) {
    const tc_yaml *root = NULL;
    const tercel_string bytes = {.data = text, .size = strlen(text)};
    TC_NEED(tc_about(path, tc_from_library(tc_yaml_parse(&r->arena, bytes, &root))));
    const tc_yaml *shape = tc_yaml_find(root, "kpt_shape");
    const char *count = shape && shape->items.count ? tc_yaml_item(shape, 0)->text : NULL;
    int64_t keypoints = 0;
    if (count && tc_scan_whole(&count, &keypoints)) r->keypoint_count = (size_t)keypoints;
    const tc_yaml *listed = tc_yaml_find(root, "names");
    if (!listed) return TC_EXIT_OK;
    tc_class_names names = {.arena = &r->arena};
    const tercel_status status = tc_class_names_from_yaml(listed, &names);
    if (r->arena.exhausted) tc_or_exit(NULL);
    add_categories(r->set, &names);
    return tc_about(path, tc_from_library(status));
}

static tc_exit read_names_file(reader *r) {
    const char *path = json_string_value(json_object_get(r->files, NAMES_FILE));
    if (!path || r->set->categories.count) return TC_EXIT_OK;
    char *text = NULL;
    TC_NEED(tc_read_labels_text(path, &text));
    tc_class_names names = {.arena = &r->arena};
    const tc_exit status = tc_from_library(tc_class_names_parse(text, &names));
    add_categories(r->set, &names);
    free(text);
    return tc_about(path, status);
}

/* ---- Pictures ---- */

/* As in a COCO file that is made from such a data set. */
static json_t *id_of(const char *stem) {
    const char *rest = stem;
    int64_t number = 0;
    return tc_scan_whole(&rest, &number) && !*rest ? json_integer(number) : tc_json_text(stem);
}

static tc_exit read_picture(reader *r, const char *path) {
    char *stem = stem_of(r->images, path);
    tc_labelled_picture *picture = tc_add_picture(r->set, id_of(stem), tc_text_copy(path));
    const char *labels = json_string_value(json_object_get(r->files, stem));
    if (labels && json_object_set_new_nocheck(r->used, stem, json_true()) != 0) tc_or_exit(NULL);
    free(stem);
    TC_NEED(tc_check_interrupt());
    return labels ? tc_read_yolo_rows(labels, r->keypoint_count, r->set, picture) : TC_EXIT_OK;
}

static tc_exit read_pictures(reader *r) {
    tc_list paths = {0};
    tc_exit status = tc_list_pictures(r->images, &paths);
    for (size_t i = 0; i < paths.count && status == TC_EXIT_OK; i++)
        status = read_picture(r, paths.items[i]);
    tc_list_clear(&paths, free);
    return status;
}

static tc_exit check_pairing(reader *r) {
    if (!json_object_size(r->used))
        return TC_REFUSE("no picture in %s has a .txt file of its name in %s", r->images,
                         r->labels);
    json_object_del(r->files, NAMES_FILE);
    const char *stem, *example = NULL;
    json_t *path;
    size_t spare = 0;
    json_object_foreach(r->files, stem, path) {
        if (json_object_get(r->used, stem)) continue;
        example = json_string_value(path);
        spare++;
    }
    if (spare)
        tc_note("warning: ignoring %s with no picture in %s, such as %s",
                tc_counted(spare, "label file").text, r->images, example);
    return TC_EXIT_OK;
}

static tc_exit read_all(reader *r, const char *annotations, const char *yaml) {
    if (yaml) TC_NEED(read_yaml(r, annotations, yaml));
    if (annotations && !yaml) r->labels = tc_text_copy(annotations);
    if (!r->labels) TC_NEED(find_labels_folder(r));
    TC_NEED(list_label_files(r));
    TC_NEED(read_names_file(r));
    r->set->in_fractions = true;
    r->set->is_open_ended = !r->set->categories.count;
    TC_NEED(read_pictures(r));
    return check_pairing(r);
}

tc_exit tc_read_yolo(const tc_data_set_request *request, const char *yaml, tc_data_set *set) {
    reader r = {.images = request->images,
                .keypoint_count = request->keypoint_count,
                .set = set,
                .files = tc_or_exit(json_object()),
                .used = tc_or_exit(json_object())};
    const tc_exit status = read_all(&r, request->annotations, yaml);
    json_decref(r.files);
    json_decref(r.used);
    tc_arena_free(&r.arena);
    free(r.labels);
    return status;
}
