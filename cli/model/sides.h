/* Two ways of running one model: a reference, and the subject that is held to it. */
#pragma once

#include "cli/model/session.h"

typedef struct tc_name_pair {
    char *reference; /* NULL if the flag was not given */
    const char *subject;
} tc_name_pair;

typedef struct tc_side_settings {
    tc_name_pair devices, precisions;
} tc_side_settings;

/* Parsers of "A,B", for a tc_name_pair. */
tc_exit tc_flag_devices(const char *text, void *field);
tc_exit tc_flag_precisions(const char *text, void *field);

void tc_side_settings_free(tc_side_settings *sides);

static inline bool tc_sides_are_given(const tc_side_settings *sides) {
    return sides->devices.reference || sides->precisions.reference;
}

/* Refuses a device or a precision that is given twice. */
tc_exit tc_check_sides(const tc_side_settings *sides, const tc_engine_settings *engine);

tc_engine_settings tc_subject_of(const tc_side_settings *sides, const tc_engine_settings *engine);

/* It shares what changes the model's meaning, and not what is under test. */
tc_engine_settings tc_reference_of(const tc_side_settings *sides, const tc_engine_settings *engine);
