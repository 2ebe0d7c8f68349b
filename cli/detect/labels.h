/* Class names, from a file or from a model's metadata. */
#pragma once

#include "cli/base/error.h"
#include "cli/base/memory.h"

/* Both fill a list of texts, indexed by class, with NULL in any gaps. docs/command-line.md lists
 * the formats. Text that could be read in two ways is refused. */
tc_exit tc_labels_read(const char *path, tc_list *labels);
tc_exit tc_labels_parse(const char *text, tc_list *labels);

/* NULL if the class has no name. */
const char *tc_label_of(const tc_list *labels, int64_t class_index);

/* "Traffic_light" is "traffic light". */
bool tc_are_one_label(const char *a, const char *b);
