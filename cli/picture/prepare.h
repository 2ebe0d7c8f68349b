/* From a photo to a model's input: size, layout and type from the model, the rest from flags. */
#pragma once

#include "cli/base/flags.h"
#include "cli/data/array.h"
#include "cli/picture/files.h"
#include "vision/resize.h"

typedef struct tc_size_flag {
    bool given;
    bool single;      /* one number, which fills both sides */
    int64_t sides[2]; /* width and height; zeros for --crop without a size */
} tc_size_flag;

typedef struct tc_channel_flag {
    bool given;
    double values[3];
} tc_channel_flag;

typedef struct tc_picture_settings {
    tc_size_flag resize;
    tc_size_flag crop;
    bool letterbox;
    bool bgr;
    tc_channel_flag mean;
    tc_channel_flag std;
    tc_channel_flag scale;
} tc_picture_settings;

extern const tc_flag tc_picture_flags[];

/* How an input takes pictures. Sizes are -1 where the model leaves them free. */
typedef struct tc_picture_form {
    tercel_type type;
    bool has_batch_axis;
    bool channels_last;
    int64_t batch;
    int64_t channels;
    int64_t sides[2];
    int64_t stride; /* that the model declares, or 0 */
} tc_picture_form;

/* False if no picture fits the input. */
bool tc_picture_form_of(const tercel_port *port, tc_picture_form *form);

tc_exit tc_plan_placement(const tc_picture_settings *settings, const tc_picture_form *form,
                          const tc_picture *photo, tc_placement *placement);

/* Writes the photo as item `index` of a batch of `form->batch`, which the first call allocates. */
tc_exit tc_fill_batch(const tc_picture_settings *settings, const tc_picture_form *form,
                      const tc_picture *photo, const tc_placement *placement, size_t index,
                      tc_array **batch);
