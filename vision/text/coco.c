/* The classes of the COCO data set. */
#include "vision/text/labels.h"

#include <strings.h>

/* By id. The gaps are classes that were planned and never labelled. */
// clang-format off
static const char *const by_id[] = {
    [1] = "person", "bicycle", "car", "motorcycle", "airplane", "bus", "train", "truck", "boat",
          "traffic light", "fire hydrant",
    [13] = "stop sign", "parking meter", "bench", "bird", "cat", "dog", "horse", "sheep", "cow",
           "elephant", "bear", "zebra", "giraffe",
    [27] = "backpack", "umbrella",
    [31] = "handbag", "tie", "suitcase", "frisbee", "skis", "snowboard", "sports ball", "kite",
           "baseball bat", "baseball glove", "skateboard", "surfboard", "tennis racket", "bottle",
    [46] = "wine glass", "cup", "fork", "knife", "spoon", "bowl", "banana", "apple", "sandwich",
           "orange", "broccoli", "carrot", "hot dog", "pizza", "donut", "cake", "chair", "couch",
           "potted plant", "bed",
    [67] = "dining table",
    [70] = "toilet",
    [72] = "tv", "laptop", "mouse", "remote", "keyboard", "cell phone", "microwave", "oven",
           "toaster", "sink", "refrigerator",
    [84] = "book", "clock", "vase", "scissors", "teddy bear", "hair drier", "toothbrush"};
// clang-format on

bool tc_is_built_in_names(const char *name) {
    return strcasecmp(name, "coco") == 0 || strcasecmp(name, "coco91") == 0;
}

tercel_status tc_class_names_built_in(const char *name, tc_class_names *labels) {
    const bool keeps_gaps = strcasecmp(name, "coco91") == 0;
    for (size_t id = 0; id < sizeof by_id / sizeof *by_id; id++)
        if (by_id[id] || keeps_gaps) tc_items_add(labels->arena, &labels->names, by_id[id]);
    return tc_arena_check(labels->arena, TERCEL_OK);
}
