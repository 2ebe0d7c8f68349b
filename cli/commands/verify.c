/* tercel verify: runs cases and suites, and compares their outputs with the expected ones. */
#include <fnmatch.h>
#include <stdlib.h>

#include "bench/tool/timing.h"
#include "cli/base/claims.h"
#include "cli/base/interrupt.h"
#include "cli/base/text.h"
#include "cli/check/cases.h"
#include "cli/check/export.h"
#include "cli/commands/commands.h"
#include "cli/suite/entry.h"

typedef struct verify_settings {
    tc_check_settings check;
    const char *csv, *junit;
    bool json;
} verify_settings;

#define FIELD(name) offsetof(verify_settings, name)

static const tc_flag verify_flags[] = {
    {"rtol", "X", tc_flag_amount, FIELD(check.tolerance.rtol),
     "an element passes if |got - want| <= rtol * |want| + atol"},
    {"atol", "X", tc_flag_amount, FIELD(check.tolerance.atol),
     "defaults: rtol 1e-3, atol 1e-4 * max(1, max |want|)"},
    {"ptol", "PERCENT", tc_flag_amount, FIELD(check.tolerance.ptol),
     "how many of an output's elements may miss (default 0)"},
    {"shape-only", NULL, tc_flag_switch, FIELD(check.tolerance.shape_only),
     "check types and shapes only"},
    {"perf", NULL, tc_flag_switch, FIELD(check.perf), "time each model too, in ms/inference"},
    {"csv", "FILE", tc_flag_text, FIELD(csv), "save a row for each case"},
    {"junit", "FILE", tc_flag_text, FIELD(junit), "save the results as JUnit XML"},
    {"json", NULL, tc_flag_switch, FIELD(json), "print the results as JSON"},
    {0},
};

/* One path of the command line: either cases or a suite. */
typedef struct source {
    const char *path;
    tc_list cases;
    tc_suite suite;
} source;

typedef struct campaign {
    const verify_settings *settings;
    source *sources;
    size_t source_count, case_count;
    json_t *results;
    tc_exit gravest;
} campaign;

static tc_exit read_source(source *s) {
    if (fnmatch("*.y?(a)ml", s->path, FNM_CASEFOLD | FNM_EXTMATCH) != 0 || tc_is_folder(s->path))
        return tc_find_cases(s->path, &s->cases);
    tc_bytes bytes;
    TC_NEED(tc_read_file(s->path, &bytes));
    const tc_exit status = tc_suite_parse(bytes, &s->suite);
    free(bytes.data);
    return tc_about(s->path, status);
}

/* A model's external data is claimed when it is loaded. */
static tc_exit claim_files(const source *s) {
    for (size_t i = 0; i < s->cases.count; i++) TC_NEED(tc_claim_case(s->cases.items[i]));
    for (size_t i = 0; i < s->suite.count; i++)
        TC_NEED(tc_claim_entry(&s->suite.entries[i], s->path));
    return TC_EXIT_OK;
}

static tc_exit prepare(campaign *c) {
    const char *csv = c->settings->csv, *junit = c->settings->junit;
    if (c->settings->check.tolerance.ptol.value > 100)
        return TC_REFUSE("--ptol: expected a percentage, at most 100");
    TC_NEED(tc_claim_output(csv));
    TC_NEED(tc_claim_output(junit));
    for (source *s = c->sources; s < c->sources + c->source_count; s++) {
        TC_NEED(read_source(s));
        if (csv || junit) TC_NEED(claim_files(s));
        c->case_count += s->cases.count + s->suite.count;
    }
    return TC_EXIT_OK;
}

/* Fails only if interrupted, or if a report would replace one of its files. */
static tc_exit verify_one(campaign *c, const source *s, size_t index) {
    const tc_case *test_case = s->cases.count ? s->cases.items[index] : NULL;
    const tc_suite_entry *entry = test_case ? NULL : &s->suite.entries[index];
    const char *name = test_case ? test_case->folder : entry->name;
    json_t *result = tc_outcome_start(c->results, name);
    if (entry && entry->disabled) {
        tc_outcome_finish(result, TC_DISABLED, 0);
    } else {
        if (c->case_count > 1) tc_show_progress(json_array_size(c->results), c->case_count, name);
        const double start_ms = tc_now_ms();
        const tc_exit status = test_case
                                   ? tc_check_case(test_case, &c->settings->check, result)
                                   : tc_check_entry(entry, s->path, &c->settings->check, result);
        tc_clear_progress();
        TC_NEED(tc_check_interrupt());
        TC_NEED(tc_check_claims());
        const tc_grade grade = status == TC_EXIT_OK          ? TC_PASS
                               : status == TC_EXIT_DIFFERENT ? TC_FAIL
                                                             : TC_ERROR;
        tc_outcome_finish(result, grade, (tc_now_ms() - start_ms) / 1e3);
        if (status > c->gravest) c->gravest = status;
    }
    if (!c->settings->json) tc_print_outcome(result);
    return TC_EXIT_OK;
}

/* Goes on after a failure. The exit status is the gravest of any case. */
static tc_exit verify_all(campaign *c) {
    for (const source *s = c->sources; s < c->sources + c->source_count; s++)
        for (size_t i = 0; i < s->cases.count + s->suite.count; i++) TC_NEED(verify_one(c, s, i));
    tc_print_outcomes(c->results, c->settings->json);
    if (c->settings->csv) TC_NEED(tc_export_csv(c->results, c->settings->csv));
    if (c->settings->junit) TC_NEED(tc_export_junit(c->results, c->settings->junit));
    size_t counts[TC_GRADES];
    tc_count_grades(c->results, counts);
    return TC_STOP(c->gravest, "%zu of %s did not pass", counts[TC_FAIL] + counts[TC_ERROR],
                   tc_counted(c->case_count, "case").text);
}

static tc_exit verify_paths(const verify_settings *settings, const tc_list *paths) {
    campaign c = {settings, tc_zeroed(paths->count, sizeof *c.sources), paths->count,
                  .results = tc_or_exit(json_array())};
    for (size_t i = 0; i < paths->count; i++) c.sources[i].path = paths->items[i];
    tc_exit status = prepare(&c);
    if (status == TC_EXIT_OK) status = verify_all(&c);
    for (size_t i = 0; i < paths->count; i++) {
        tc_list_clear(&c.sources[i].cases, tc_case_free);
        tc_suite_free(&c.sources[i].suite);
    }
    free(c.sources);
    json_decref(c.results);
    return status;
}

static tc_exit verify_main(char **arguments) {
    verify_settings settings = {0};
    tc_engine_settings *engine = &settings.check.engine;
    const tc_flag_group groups[] = {
        {"Options", verify_flags, &settings}, {"Engine", tc_engine_flags, engine}, {0}};
    tc_list paths = {0};
    tc_exit status = tc_parse_flags(&tc_verify_command, groups, arguments, &paths);
    /* Expected outputs are float32 results, so a GPU is held to that unless the user says so. */
    if (!engine->precision) engine->precision = "fp32";
    if (status == TC_EXIT_OK) status = verify_paths(&settings, &paths);
    tc_list_clear(&paths, NULL);
    tc_list_clear(&engine->float32_nodes, NULL);
    return status;
}

const tc_command tc_verify_command = {
    .name = "verify",
    .operands = "PATH...",
    .summary = "Check a suite of models, or cases in ONNX's test layout, against their outputs",
    .examples = "  tercel verify cases/\n"
                "  tercel verify suite.yaml --perf --csv results.csv --junit results.xml\n"
                "  tercel verify cases/yolox --device ref\n"
                "  tercel verify cases/ --rtol 1e-2 --atol 1e-3 --ptol 0.5 --json\n",
    .main = verify_main,
};
