/* One model under test, whether it comes from a case folder or a suite, and what was found. */
#pragma once

#include "cli/check/tolerance.h"
#include "cli/data/array.h"
#include "cli/model/session.h"
#include "tercel/accuracy.h"

typedef struct tc_check_settings {
    tc_engine_settings engine;
    tc_tolerance tolerance;
    bool perf;
} tc_check_settings;

typedef struct tc_checker {
    const tc_check_settings *settings;
    tercel_model *model;
    tercel_context *context;
    tercel_tolerance tolerance;
    /* Gets the device, `ms_per_inference`, and `outputs`: a list of {data_set, name, passed,
     * max_error, mean_error, missed, elements, remark}. */
    json_t *result;
    bool differs;
} tc_checker;

/* Loads the model. Close the checker even after a failure. */
tc_exit tc_checker_open(const char *model_path, const tc_check_settings *settings, json_t *result,
                        tc_checker *check);

/* Runs on the inputs that are bound, and judges each output whose place in `want` is not NULL.
 * `data_set` may be NULL. With `perf`, the first run is then repeated and timed. */
tc_exit tc_checker_run(tc_checker *check, const char *data_set, const tercel_tensor *const *want);

/* Passes on a failure; otherwise TC_EXIT_DIFFERENT if any output did not pass. */
tc_exit tc_checker_close(tc_checker *check, tc_exit status);
