/* Turns the files on the command line into the inputs of one run after another.
 *
 * Files given with --input serve every run. The other files go to the inputs that remain: all in
 * one run if there are as many files as inputs, else one run each, or a batch of pictures. */
#pragma once

#include "cli/model/ports.h"
#include "cli/picture/prepare.h"

typedef struct tc_input_settings {
    tc_list files;  /* of const char *, as are the next two */
    tc_list inputs; /* NAME=FILE */
    tc_list shapes;
    tc_list names; /* each NAME that `inputs` may mean */
    tc_picture_settings pictures;
} tc_input_settings;

extern const tc_flag tc_input_flags[];

void tc_input_settings_free(tc_input_settings *settings);

/* What becomes of an input that no file gives. */
typedef enum tc_missing { TC_MISSING_REFUSED, TC_MISSING_RANDOM, TC_MISSING_SHAPE_ONLY } tc_missing;

typedef struct tc_photo {
    const char *path;
    size_t file; /* its place among the files */
    tc_picture picture;
    tc_placement placement;
} tc_photo;

typedef struct tc_input {
    tc_array *array;  /* NULL for an optional that is left unset */
    bool is_constant; /* the same in every run */
    bool invented;
    tc_list photos; /* of tc_photo, in the order of the batch */
    tc_picture_form form;
} tc_input;

typedef struct tc_feed {
    const tercel_model *model;
    const tc_input_settings *settings;
    tc_missing missing;
    tc_port_list ports;
    tc_input *inputs;  /* one for each port */
    size_t first_file; /* this run took the files from here ... */
    size_t next_file;  /* ... up to here */
    tc_list files;     /* the paths of those, less any that were passed over */
    /* If this is set, a picture that is one of several and cannot be read is passed over. It is
     * called with that file's index, while tc_problem() says why. */
    void (*skip)(void *user, size_t file);
    void *skip_user;
    bool runs_singly; /* a free batch size gets one picture */
} tc_feed;

/* Reads the files of --input. Close the feed even after a failure; a zeroed one may be closed. */
tc_exit tc_feed_open(const tercel_model *model, const tc_input_settings *settings,
                     tc_missing missing, tc_feed *feed);
void tc_feed_close(tc_feed *feed);

/* What --input does for one input: `path` is a file, or numbers with commas between. */
tc_exit tc_feed_give(tc_feed *feed, size_t index, const char *path);

/* Makes the inputs of the next run. Call it once, then again while the feed has more. */
tc_exit tc_feed_next(tc_feed *feed);
bool tc_feed_has_more(const tc_feed *feed);

/* Whether all the files that remained were passed over, so that there is nothing to run. */
bool tc_feed_is_empty(const tc_feed *feed);

tc_exit tc_feed_bind(const tc_feed *feed, tercel_context *context);

/* The first input that came from photos, or NULL. */
const tc_input *tc_feed_photos(const tc_feed *feed);

/* Frees the photos once only the tensors are needed. */
void tc_feed_drop_photos(tc_feed *feed);
