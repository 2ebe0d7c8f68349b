/* Class names, from a file or from a model's metadata. docs/command-line.md lists the formats. Text
 * that could be read in two ways is refused. */
#pragma once

#include "vision/text/yaml.h"

/* The caller gives the arena, and the functions below fill in the rest. */
typedef struct tc_class_names {
    tc_arena *arena;
    tc_items names; /* texts, indexed by class, with NULL in any gaps */
} tc_class_names;

/* `path` may also name a built-in list, unless there is such a file. Of `options`, which may be
 * NULL, only the log matters. */
TERCEL_API tercel_status tc_class_names_read(const char *path, const tercel_options *options,
                                             tc_class_names *labels);
TERCEL_API tercel_status tc_class_names_parse(const char *text, tc_class_names *labels);

/* From a list, or a mapping of class numbers to names. */
TERCEL_API tercel_status tc_class_names_from_yaml(const tc_yaml *names, tc_class_names *labels);

/* "coco" has 80 classes in a row, and "coco91" the same ones under the data set's own ids. */
bool tc_is_built_in_names(const char *name);
TERCEL_API tercel_status tc_class_names_built_in(const char *name, tc_class_names *labels);
