/* Seeded inputs, the same on every machine and in every release. */
#pragma once

#include "cli/base/flags.h"
#include "cli/data/array.h"

typedef enum tc_distribution {
    TC_UNSPECIFIED, /* taken as uniform */
    TC_UNIFORM,
    TC_NORMAL,
    TC_RAMP,
    TC_ZEROS,
    TC_ONES
} tc_distribution;

typedef struct tc_generator {
    tc_distribution kind;
    int64_t seed;
    tc_amount low, high; /* uniform and ramp; `high` is excluded */
    tc_amount mean, std; /* normal */
} tc_generator;

/* Fills a tc_distribution from its name. */
tc_exit tc_parse_distribution(const char *text, void *field);

bool tc_generator_is_set(const tc_generator *generator);

/* Refuses settings that its distribution would ignore. */
tc_exit tc_check_generator(const tc_generator *generator);

/* `stream` tells apart the inputs of one model that share a seed. */
tc_exit tc_generate(const tc_generator *generator, size_t stream, const tercel_tensor *outline,
                    tc_array **array);
