/* Cases in ONNX's test layout: a model beside folders of input_N.pb and output_N.pb. */
#pragma once

#include "cli/check/checker.h"

typedef struct tc_case {
    char *folder;
    char *model_path;
} tc_case;

/* Adds the case at `path`, or all below it, in order of name. Finding none is an error. */
tc_exit tc_find_cases(const char *path, tc_list *cases);

/* Takes a tc_case; untyped to suit tc_list_clear(). */
void tc_case_free(void *test_case);

/* Runs every data set, and fills `result` as a tc_checker does. */
tc_exit tc_check_case(const tc_case *test_case, const tc_check_settings *settings, json_t *result);

/* Claims its model and its tensors as inputs. */
tc_exit tc_claim_case(const tc_case *test_case);
