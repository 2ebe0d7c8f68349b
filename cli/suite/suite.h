/* A suite file: models to verify, each with its inputs, expected outputs and tolerance. The format
 * is in docs/command-line.md. Reading one opens no other file, and leaves paths as written. */
#pragma once

#include "cli/base/file.h"
#include "cli/check/tolerance.h"
#include "cli/data/array.h"
#include "cli/picture/prepare.h"
#include "cli/suite/generator.h"
#include "vision/text/yaml.h"

typedef struct tc_suite_shape {
    const int64_t *dims; /* NULL if none is forced */
    size_t rank;
} tc_suite_shape;

/* At most one of `file`, `values` and the generator is given. */
typedef struct tc_suite_input {
    const char *name;
    const char *file;
    const char *values; /* numbers with commas between */
    tc_generator generator;
    tc_suite_shape shape;
} tc_suite_input;

typedef struct tc_suite_output {
    const char *name;
    const char *file;
} tc_suite_output;

typedef struct tc_suite_inputs {
    const tc_suite_input *items;
    size_t count;
    const char *file; /* instead: one file, whose arrays go to inputs by name */
} tc_suite_inputs;

typedef struct tc_suite_outputs {
    const tc_suite_output *items;
    size_t count;
    const char *file; /* likewise */
} tc_suite_outputs;

typedef struct tc_suite_entry {
    size_t line;
    const char *name;
    const char *model;
    tc_suite_inputs inputs;
    tc_picture_settings pictures;
    tc_suite_outputs outputs;  /* only names; none means all */
    tc_suite_outputs expected; /* none means that `ref` computes them */
    tc_tolerance tolerance;
    bool disabled;
} tc_suite_entry;

typedef struct tc_suite {
    tc_suite_entry *entries;
    size_t count;
    /* What the entries point into: */
    tc_arena tree;
    tc_list blocks;
} tc_suite;

/* A failure's message starts with the line. Free the suite even then. */
tc_exit tc_suite_parse(tc_bytes bytes, tc_suite *suite);
void tc_suite_free(tc_suite *suite);
